"""The classes that a model file may hold, each under a name that never changes and with declared fields."""

import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

STORABLE: dict[str, type] = {}
NAMES: dict[type, str] = {}


def storable(name: str) -> Callable[[T], T]:
    """Let `rbfjax.save` write instances of a class under `name`, as in ``"classic.RadialModel"``.

    The part before the dot is the module or package of rbfjax whose import defines the class.
    """

    def register(cls: T) -> T:
        STORABLE[name], NAMES[cls] = cls, name
        return cls

    return register


def _is_record(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or issubclass(cls, tuple)


@cache
def declared(cls: Any) -> tuple[str, ...]:
    """The names that a file may hold: the fields of a dataclass or a named tuple.

    Any other class declares its constructor's parameters, and the attributes annotated in it or its bases.
    """
    if _is_record(cls):
        return cls._fields if issubclass(cls, tuple) else tuple(f.name for f in dataclasses.fields(cls))
    own = [base for base in reversed(cls.__mro__) if base.__module__.startswith("rbfjax")]
    annotated = [name for base in own for name in inspect.get_annotations(base)]
    return tuple(dict.fromkeys([*inspect.signature(cls).parameters, *annotated]))


def fields(value: Any) -> dict[str, Any]:
    """What a file holds of an instance. An estimator has its fitted attributes only after a fit.

    A class whose settings may be functions leaves them out in a method `without_code`.
    """
    cls: Any = type(value)
    if hasattr(cls, "without_code"):
        value = value.without_code()
    names = declared(cls) if _is_record(cls) else [name for name in declared(cls) if name in vars(value)]
    return {name: getattr(value, name) for name in names}


def lookup(name: str) -> Any:
    """A registered class, found by importing nothing but a part of rbfjax."""
    if name not in STORABLE:
        package, _, attribute = name.partition(".")
        if package in {
            part.name for part in pkgutil.iter_modules(importlib.import_module("rbfjax").__path__)
        }:
            module = importlib.import_module(f"rbfjax.{package}")
            getattr(module, attribute, None)  # A package may load its modules on first use.
            for part in pkgutil.iter_modules(getattr(module, "__path__", [])):
                if name not in STORABLE:
                    importlib.import_module(f"{module.__name__}.{part.name}")
    if name not in STORABLE:
        raise ValueError(f"unknown class {name}")
    return STORABLE[name]


@cache
def _defaults(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def build(name: str, /, **stored: Any) -> Any:
    """An instance with these fields, and defaults for the rest. A constructor would fit all over again."""
    cls: Any = lookup(name)
    if issubclass(cls, tuple):
        return cls(**stored)
    names = declared(cls)
    if unknown := stored.keys() - names:
        raise ValueError(f"{name} has no field {min(unknown)}")
    instance = object.__new__(cls)
    if not dataclasses.is_dataclass(cls):
        stored = _defaults(cls) | stored
    elif len(stored) < len(names):
        for field in dataclasses.fields(cls):
            if field.name not in stored and field.default_factory is not dataclasses.MISSING:
                stored[field.name] = field.default_factory()
            elif field.name not in stored and field.default is dataclasses.MISSING:
                raise ValueError(f"{name} lacks its field {field.name}")
    for key, value in stored.items():
        object.__setattr__(instance, key, value)
    return instance
