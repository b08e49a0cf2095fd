"""What the user has said about the running command's files, where a file alone leaves a doubt."""

from contextvars import ContextVar

DAY_FIRST: ContextVar[bool | None] = ContextVar("day_first", default=None)
"""Whether 01/02/2024 is the first of February."""
