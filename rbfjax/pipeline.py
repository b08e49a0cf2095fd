"""Callable pytrees that compose: scalings and warps before a network, and links after it.

A stage maps a matrix of rows to another. Those defined here compute in NumPy unless given JAX's arrays.
"""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from rbfjax import mlp
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, jax
from rbfjax._runtime.padding import call_padded
from rbfjax._runtime.precision import as_float, dot, fresh_views, in_numpy, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.threads import in_threads, on_accelerator
from rbfjax.records import NAMES, storable

_BLOCK = 2**16
_ROUNDING = 1e-15
# This many scales from 0, a column keeps only 14 of float32's 24 bits.
_FAR = 2**10
_SLOPES_REACH = 4
_NUMPY_ROWS = 2**13  # that a thread takes at a time
_WORTH_COMPILING = 2**22  # rows × units

_call = jit(lambda chain, x: chain(x))
# Kept outside the chains, which must not change when they predict, nor pickle float64 JAX arrays.
_on_device: WeakKeyDictionary["Chain", "Chain"] = WeakKeyDictionary()


class Formula:
    """A stage that is written for NumPy's arrays and JAX's alike."""

    suits_numpy = True


@storable("pipeline.Chain")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Chain:
    """Stages applied one after another. With `vector`, a single column of outputs loses its axis.

    The last axis of `x` is the features, after any leading axes. For one feature it may be left out.
    """

    stages: tuple[Any, ...]
    vector: bool = dataclasses.field(default=False, metadata={"static": True})

    def __call__(self, x: Any) -> Any:
        x, width = x if isinstance(x, Array) else np.asarray(x), self.width
        if x.ndim != 2 or x.shape[1] != width:
            if x.shape[-1:] != (width,) and (width != 1 or x.ndim > 1):
                raise ValueError(f"x has shape {x.shape}, but its last axis must hold {width} features.")
            leading = x.shape[:-1] if x.shape[-1:] == (width,) else x.shape
            outputs = self(x.reshape(-1, width))
            return outputs if len(leading) == 1 else outputs.reshape(leading + outputs.shape[1:])
        for stage in fresh_views(self.stages):
            x = stage(x)
        return x[:, 0] if self.vector else x

    def __getitem__(self, part: slice) -> "Chain":
        return Chain(self.stages[part], self.vector and part.stop is None)

    @property
    def width(self) -> int:
        """The number of features."""
        first = self.stages[0]
        if isinstance(first, mlp.MLP):
            return len(first.weights[0])
        return first.basis.centers.shape[1] if hasattr(first, "basis") else first.width

    @property
    def suits_numpy(self) -> bool:
        """Whether every stage computes without JAX, which then need not be imported nor compile."""
        return all(getattr(stage, "suits_numpy", False) for stage in self.stages)

    def _numpy_is_sooner(self, n_rows: int) -> bool:
        """It follows from the sizes alone, so that any process gives the same bits.

        A stage's `dense_units` are those that every row meets, in sums that JAX takes many times as fast.
        """
        small = n_rows * sum(getattr(stage, "dense_units", 0) for stage in self.stages) <= _WORTH_COMPILING
        return small and self.suits_numpy and (n_rows <= _NUMPY_ROWS or not on_accelerator())

    def evaluate(self, x: np.ndarray, function: Callable[["Chain", Any], Any] = _call) -> Any:
        """The outputs, or a jitted `function(chain, x)`, for any number of rows, as float64 NumPy."""
        if function is _call and self._numpy_is_sooner(len(x)):
            if len(x) <= _NUMPY_ROWS:
                return in_numpy(self, x)
            parts = np.array_split(x, -(-len(x) // _NUMPY_ROWS))
            return np.concatenate(list(in_threads(partial(in_numpy, self), parts)))
        with jax.enable_x64():
            if (held := _on_device.get(self)) is None:
                held = _on_device[self] = jax.device_put(fresh_views(self))
            return call_padded(partial(function, held), x)


@storable("pipeline.Skip")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Skip:
    """x ↦ inner(x) + x · slopes, with x `fenced` by any limits. The slopes are followed further out."""

    inner: Chain
    slopes: Any
    limits: Any = None

    def __call__(self, x: Any) -> Array:
        x = as_float(x)
        if self.limits is None:
            return self.inner(x) + dot(x, self.slopes)
        return self.inner(fenced(x, self.limits)) + dot(fenced(x, _SLOPES_REACH * self.limits), self.slopes)

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.slopes)

    @property
    def suits_numpy(self) -> bool:
        """As for a `Chain`."""
        return self.inner.suits_numpy


def fenced(x: Any, limits: Any) -> Any:
    """x between each column's lower and upper limit. Beyond them it levels off smoothly, within 1."""
    inside = namespace(x, limits).clip(x, limits[0], limits[1])
    return inside + namespace(inside).tanh(x - inside)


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


@storable("pipeline.Warp")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Warp(Formula):
    """u = (1 − s) z + s (asinh(z/2) + gain · rank(z)), for each column of standardized inputs z.

    The strength s is 0 for columns that are about uniform or normal, or have two values, and 1 for heavily
    skewed ones. The map is smooth and increasing, and never saturates.
    """

    strength: Any  # (bent,)
    gain: Any  # (bent,)
    knots: Any  # (knots, bent)
    widths: Any  # (knots, bent)
    bent: Any  # The columns whose strength is not 0. The others cost nothing.
    places: Any  # Where each column's result lies in the concatenation of z and the bent columns.

    def __call__(self, z: Any) -> Any:
        xp = namespace(z, self.bent)
        part = xp.take(z, self.bent, axis=-1)
        even = xp.arcsinh(part / 2) + self.gain * smooth_rank(part, self.knots, self.widths)
        both = xp.concatenate([z, (1 - self.strength) * part + self.strength * even], axis=-1)
        return xp.take(both, self.places, axis=-1)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.places)

    def inverse(self, u: np.ndarray) -> np.ndarray:
        """The z that maps to u, by bisection on asinh z."""
        middle = np.zeros(u.shape)
        for half in 64 * 0.5 ** np.arange(1, 56):
            middle += np.where(self(np.sinh(middle)) < u, half, -half)
        return np.sinh(middle)

    def slope(self, z: np.ndarray, step: float = 1e-6) -> np.ndarray:
        """du/dz, by central differences."""
        step = step * np.maximum(1, np.abs(z))
        return (self(z + step) - self(z - step)) / (2 * step)

    def apply_in_bulk(self, z: np.ndarray) -> np.ndarray:
        """The warp as float32, a block of rows at a time."""
        u = np.empty(z.shape, np.float32)
        for start in range(0, len(u), 1024):
            u[start : start + 1024] = self(z[start : start + 1024])
        return u


def smooth_rank(z: Any, knots: Any, widths: Any) -> Any:
    """meanₖ tanh((z − knotₖ) / widthₖ): a smoothed distribution function, from −1 to 1."""
    return namespace(z).tanh((z[..., None, :] - knots) / widths).mean(axis=-2)


@storable("pipeline.Response")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Response:
    """From a network's outputs to what they predict under a loss, such as rates from log rates."""

    loss: Any

    def __call__(self, outputs: Any) -> Any:
        return self.loss.predicted(outputs[:, None] if outputs.ndim == 1 else outputs)

    @property
    def suits_numpy(self) -> bool:
        """As for a `Chain`."""
        return type(self.loss) in NAMES


@storable("pipeline.Floor")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Floor(Formula):
    """y above the knee a, and a² / (2a − y) below it, which is positive. A knee of 0 sets no floor."""

    knee: Any

    def __call__(self, y: Any) -> Any:
        xp, below = namespace(y, self.knee), (y < self.knee) & (self.knee > 0)
        return xp.where(below, self.knee * (self.knee / xp.where(below, 2 * self.knee - y, 1)), y)


@storable("pipeline.Link")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Link(Formula):
    """Class probabilities p ∝ softplus(sharpness · (score − floor))^power, from least-squares scores.

    The second of two classes has a factor of exp(tilt). Least squares on indicators estimates probabilities,
    but strays below 0 and above 1. A sharp link only clips them, and a soft one is Platt's (1999) softmax.
    """

    parameters: Any  # ln power, ln sharpness, floor, tilt

    def logarithms(self, scores: Any) -> Any:
        """Log probabilities, from a score for each class or one for the second of two."""
        xp = namespace(scores)
        log_power, log_sharpness, floor, tilt = self.parameters
        binary = scores.shape[1] == 1
        scores = xp.concatenate([1 - scores, scores], axis=1) if binary else scores
        lifted = xp.logaddexp(0, xp.maximum(xp.exp(log_sharpness) * (scores - floor), -60))
        return _normalized(xp.exp(log_power) * xp.log(lifted) + (tilt * xp.arange(2) if binary else 0))

    def __call__(self, scores: Any) -> Any:
        return namespace(scores).exp(self.logarithms(scores))


@storable("pipeline.Pool")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Pool(Formula):
    """A logarithmic pool (Genest and Zidek, 1986) of a link's probabilities and those of logits.

    The columns are the link's scores, and then a logit for each class.
    """

    link: Link
    powers: Any  # of the two

    def logarithms(self, columns: Any) -> Any:
        """Log probabilities."""
        scores, logits = columns[:, : columns.shape[1] // 2], columns[:, columns.shape[1] // 2 :]
        return _normalized(self.powers[0] * self.link.logarithms(scores) + self.powers[1] * logits)

    def __call__(self, columns: Any) -> Any:
        return namespace(columns).exp(self.logarithms(columns))


def _normalized(logits: Any) -> Any:
    xp, logits = namespace(logits), logits - logits.max(axis=1, keepdims=True)
    return logits - xp.log(xp.exp(logits).sum(axis=1, keepdims=True))


@storable("pipeline.Shares")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Shares(Formula):
    """Class probabilities without calibration: the softmax of `logits`, or else the scores clipped at 0."""

    logits: bool = dataclasses.field(metadata={"static": True})

    def __call__(self, scores: Any) -> Any:
        xp, top = namespace(scores), scores.max(axis=-1, keepdims=True)
        mass = xp.exp(scores - top) if self.logits else xp.where(top > 0, scores.clip(0), scores == top)
        return mass / mass.sum(axis=-1, keepdims=True)
