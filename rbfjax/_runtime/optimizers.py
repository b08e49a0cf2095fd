"""Compare Optax optimizers by how they were made, so that equal ones share a compiled program."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from rbfjax._runtime.deferred import optax


def _signature(value: Any) -> Any:
    """Optax's own closures by their code and contents, plain settings by value, anything else by identity."""
    if isinstance(value, FunctionType) and value.__module__.startswith("optax."):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        inner = [cell for cell in cells if cell is not value]
        return value.__code__, _signature(
            (inner, value.__defaults__, list((value.__kwdefaults__ or {}).values()))
        )
    if isinstance(value, tuple | list):
        return type(value), *map(_signature, value)
    if isinstance(value, bool | int | float | str | None):
        return type(value), value
    return id(value)


class StaticOptimizer:
    """An optimizer as a static argument of `jit`.

    Each call of `optax.adam(0.05)` makes new functions, which `jit` would take for a new optimizer.
    """

    def __init__(self, optimizer: optax.GradientTransformation) -> None:
        self.optimizer = optimizer  # Also keeps alive whatever the signature knows by identity.
        self._signature = _signature((optimizer.init, optimizer.update))

    def __reduce__(self) -> Any:
        return StaticOptimizer, (self.optimizer,)

    def __hash__(self) -> int:
        return hash(self._signature)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StaticOptimizer) and self._signature == other._signature
