"""What the user has said about the running command's files, where a file alone leaves a doubt."""

from contextvars import ContextVar

DAY_FIRST: ContextVar[bool | None] = ContextVar("day_first", default=None)
"""Whether 01/02/2024 is the first of February."""

HEADER: ContextVar[bool | None] = ContextVar("header", default=None)
"""Whether the first row of a table holds names."""

HEADER_LINE: ContextVar[int | None] = ContextVar("header_line", default=None)
"""The line that holds the names, counted from 1."""

DECIMAL: ContextVar[str | None] = ContextVar("decimal", default=None)
"""The decimal mark."""

SEPARATOR: ContextVar[str | None] = ContextVar("separator", default=None)
"""The character between cells."""

MISSING: ContextVar[list[str] | None] = ContextVar("missing", default=None)
"""Marks for a missing value, besides the usual ones."""

SHEET: ContextVar[str | None] = ContextVar("sheet", default=None)
"""The sheet of a workbook, or the file in a ZIP archive."""

ENCODING: ContextVar[str | None] = ContextVar("encoding", default=None)
"""The encoding of a text file."""
