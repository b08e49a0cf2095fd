"""The classes that a model file may hold, each under a name that never changes."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

STORABLE: dict[str, type] = {}


def storable(name: str) -> Callable[[T], T]:
    """Let `rbfjax.save` write instances of a class under `name`, as in ``"classic.RadialNetwork"``.

    The part before the dot is the module or package of rbfjax whose import defines the class.
    A file holds the fields of a dataclass or named tuple, and the attributes of any other object.
    """

    def register(cls: T) -> T:
        STORABLE[name] = cls
        return cls

    return register
