"""Scalings of columns, and the shift that keeps those far from 0 right in float32."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from rbfjax._runtime.deferred import Array, jax
from rbfjax._runtime.precision import namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax.pipeline.chain import Chain, Formula
from rbfjax.records import storable

_BLOCK = 2**16
_ROUNDING = 1e-15
# This many scales from 0, a column keeps only 14 of float32's 24 bits.
_FAR = 2**10


@storable("pipeline.Scaling")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Scaling(Formula):
    """x ↦ (x − origin) · gain + level, column by column. A constant column has gain 0, and so no effect."""

    origin: Any
    gain: Any
    level: Any

    @classmethod
    def of(cls, origin: Any, scale: Any) -> "Scaling":
        """x ↦ (x − origin) / scale. A scale of 0 marks a constant column."""
        return cls(np.asarray(origin), _reciprocal(scale), np.zeros(np.shape(scale)))

    def __call__(self, x: Any) -> Any:
        return (x - self.origin) * self.gain + self.level

    def in_place(self, x: np.ndarray) -> "Scaling":
        """Scale `x` without a copy, and return the scaling."""
        x -= self.origin
        x *= self.gain
        x += self.level
        return self

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.origin)

    @property
    def scale(self) -> Any:
        """What a scaled step of 1 is in each column's own units; 0 for a constant column."""
        return _reciprocal(self.gain)

    @property
    def inverse(self) -> "Scaling":
        """The way back. A constant column gets its constant."""
        return Scaling(self.level, self.scale, self.origin)

    def slope(self, x: Any) -> Any:
        """The derivative at `x`, which is the same everywhere."""
        return self.gain


def _reciprocal(values: Any) -> Any:
    xp = namespace(values)
    return xp.where(values != 0, 1 / xp.where(values != 0, values, 1), 0.0)


def by_range(x: np.ndarray) -> Scaling:
    """The scaling of each column to [−1, 1]."""
    half = np.ptp(x, axis=0) / 2
    return Scaling.of(x.min(axis=0) + half, half)


def by_deviation(x: np.ndarray, weight: np.ndarray | None = None, *, two_valued: bool = False) -> Scaling:
    """The scaling of each column to a weighted mean of 0 and a standard deviation of 1.

    A column that is constant but for rounding gets gain 0. With `two_valued`, a column of only two values
    gets a distance of 1 between them, so that a rare category does not lie far from all the others.

    >>> by_deviation(np.array([[1e15 + 8, 0.1], [1e15 - 8, 0.1]])).scale.tolist()
    [8.0, 0.0]
    """
    if weight is not None and not weight.all():
        x, weight = x[weight > 0], weight[weight > 0]
    share = np.full(len(x), 1 / len(x)) if weight is None else weight / weight.sum()
    low, span = x.min(axis=0), np.ptp(x, axis=0)
    step = max(1, _BLOCK // max(1, x[0].size))

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        # Measured from the least value in units of the range, nothing cancels and no square overflows.
        for start in range(0, len(x), step):
            yield share[start : start + step], (x[start : start + step] - low) / np.where(span > 0, span, 1)

    mean = sum(part @ z for part, z in blocks())
    deviation = np.sqrt(sum(part @ (z - mean) ** 2 for part, z in blocks()))
    varies = span * deviation > _ROUNDING * np.abs(low)
    if two_valued:
        deviation = np.where(sum((z * (1 - z)).sum(axis=0) for _, z in blocks()) == 0, 1, deviation)
    return Scaling.of(low + span * mean, span * deviation * varies)


def deviations(x: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """The columns' standard deviations, with 1 for a constant column."""
    scale = by_deviation(x, weight).scale
    return np.where(scale > 0, scale, 1)


@storable("pipeline.Shift")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Shift(Formula):
    """x ↦ x − offset, without the rounding of float32, in which the offsets are exact.

    With `encoded` it also takes rows from `encode`, and leaves their shifted values as they are. Those are
    told by their size: under an eighth of the offset, which the data that it was made for lie close to.
    """

    offset: Any
    encoded: bool = dataclasses.field(default=False, metadata={"static": True})

    def __call__(self, x: Any) -> Any:
        remainder = 0
        if not isinstance(x, Array):  # JAX would round NumPy's rows before it subtracts.
            rounded = np.asarray(x, np.float32).astype(float)
            x, remainder = rounded, x - rounded
        x = x - (self.offset * self._is_raw(x) if self.encoded else self.offset)
        # Without the barrier, XLA adds the two parts together first.
        return (jax.lax.optimization_barrier(x) if isinstance(x, Array) else x) + remainder

    def _is_raw(self, x: Any) -> Any:
        return x * namespace(self.offset).sign(self.offset) > abs(self.offset) / 8

    def encode(self, x: np.ndarray) -> np.ndarray:
        """Rows that keep their digits in float32. A value so large that it would read as raw stays raw."""
        return np.where(self._is_raw((x - self.offset).astype(np.float32)), x, x - self.offset)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.offset)


def far_offsets(origin: Any, gain: Any) -> np.ndarray:
    """The part of each origin that float32 holds, for columns that lie far from 0; and 0 for the others."""
    far = (np.abs(origin * gain) > _FAR) & (np.abs(origin) < np.finfo(np.float32).max)
    return np.where(far, origin, 0).astype(np.float32).astype(float)


def for_float32(chain: Chain, *, encoded: bool = False) -> Chain:
    """The same function, with the origins of columns such as Unix times in two parts that float32 holds."""
    first = chain.stages[0]
    if isinstance(first, Scaling):
        offset = far_offsets(first.origin, first.gain)
        first = dataclasses.replace(first, origin=first.origin - offset)
    else:
        basis = first.basis
        # However narrow the units, a column whose centers reach anywhere near 0 is left as it is.
        scale = np.maximum(np.exp(np.min(basis.log_spreads, axis=0)), np.ptp(basis.centers, axis=0) / 64)
        offset = far_offsets(np.mean(basis.centers, axis=0), 1 / scale)
        first = dataclasses.replace(first, basis=dataclasses.replace(basis, centers=basis.centers - offset))
    return Chain((Shift(offset, encoded), first, *chain.stages[1:]), chain.vector) if offset.any() else chain
