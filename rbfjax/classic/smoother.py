"""Kernel-weighted means of the training targets: the computation behind the GRNN and the PNN."""

import dataclasses
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, jnp
from rbfjax._runtime.precision import dot, is_numpy, namespace, stop_gradient
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.tiling import map_rows
from rbfjax.basis import Basis, as_rows, map_tiles, squared_distances
from rbfjax.records import storable

_MANY_ROWS = 4096
# Up to this squared distance from the mean, in spreads, float32 gives predictions to about five digits.
_REACH = 2000


@storable("classic.Smoother")
@pytree
@dataclasses.dataclass(frozen=True)
class Smoother:
    """f(x) = Σⱼ massⱼ exp(−rⱼ²) weightsⱼ / Σⱼ massⱼ exp(−rⱼ²) (Nadaraya, 1964; Specht, 1991).

    Attributes:
        basis: A Gaussian unit on each training row.
        weights: The rows' targets, with shape (centers,) or (centers, outputs).
        mass: Their sample weights, all positive.
        single: Whether to sum in float32, after centering and scaling, which is three times as fast.
    """

    basis: Basis
    weights: Any
    mass: Any
    single: bool = dataclasses.field(default=False, metadata={"static": True})

    def __call__(self, x: Any) -> Array:
        """The outputs for a matrix of rows, or for one row given as a vector."""
        run = _smooth if is_numpy() else smooth
        return run(self, x[None])[0] if x.ndim == 1 else run(self, x)

    @property
    def suits_numpy(self) -> bool:
        """As for a `pipeline.Chain`."""
        return not self.single

    @property
    def dense_units(self) -> int:
        """As for a `pipeline.Chain`."""
        return len(self.mass)


def kernel_mean(r2: Array, values: Array, mass: Array) -> Array:
    """For each row of r², the mean of `values` (centers, outputs) weighted by mass · exp(−r²)."""
    # Relative to the nearest unit, so that it still answers where every unit underflows.
    xp = namespace(r2)
    kernels = xp.exp(stop_gradient(r2.min(axis=1, keepdims=True)) - r2)
    sums = dot(kernels, xp.column_stack([values * mass[:, None], mass]))
    return sums[:, :-1] / sums[:, -1:]


def _in_float32(smoother: Smoother, values: Array, x: Array) -> Array:
    basis, span = smoother.basis, jnp.ptp(values, axis=0)
    # The point of the range nearest 0, so that one huge target cannot round away the others.
    level = jnp.clip(0, values.min(axis=0), values.max(axis=0))
    origin, span = jnp.mean(basis.centers, axis=0), jnp.where(span > 0, span, 1)
    scaled = [(rows - origin) / basis.spreads for rows in (x, basis.centers)]
    x, centers, shares, mass = (
        a.astype(jnp.float32) for a in (*scaled, (values - level) / span, smoother.mass)
    )
    # ‖x‖² is the same for every unit and cancels in the mean. Left out, it costs a far row no digits.
    squares = jnp.sum(centers**2, axis=1)
    means = map_rows(lambda x: kernel_mean(squares - dot(2 * x, centers.T), shares, mass), x, len(centers))
    return level + span * means.astype(values.dtype)


def suits_float32(centers: np.ndarray, spreads: np.ndarray) -> bool:
    """Whether there are enough rows for speed to matter, and none so far out that r² would cancel."""
    reach = np.sum(((centers - centers.mean(axis=0)) / spreads) ** 2, axis=1).max()
    return bool(len(centers) > _MANY_ROWS and reach < _REACH)


def _smooth(smoother: Smoother, x: Any) -> Array:
    """The smoother's outputs for a matrix of rows. They never leave the range of its targets."""
    x = x if is_numpy() else as_rows(x, smoother.basis)
    values = smoother.weights.reshape(len(smoother.weights), -1)

    def tile(basis: Basis, x: Array) -> Array:
        return kernel_mean(squared_distances(basis, x), values, smoother.mass)

    means = _in_float32(smoother, values, x) if smoother.single else map_tiles(tile, smoother.basis, x)
    # Only rounding can leave the range, so the correction has no slope.
    means += stop_gradient(means.clip(values.min(axis=0), values.max(axis=0)) - means)
    return means.reshape(len(x), *smoother.weights.shape[1:])


smooth = jit(_smooth)


def with_priors(indicators: np.ndarray, weight: np.ndarray, priors: Any, classes: np.ndarray) -> np.ndarray:
    """Row weights under which each class's total is its prior: "observed", "equal", a list or a dict."""
    if isinstance(priors, str):
        validation.one_of("priors", priors, ("observed", "equal"))
        if priors == "observed":
            return weight
        priors = np.ones(len(classes))
    elif hasattr(priors, "keys"):  # A pandas series, such as the labels' counts, has an order of its own.
        priors = [priors[label] for label in classes.tolist() if label in priors]
    if np.shape(priors) != classes.shape:
        raise ValueError(f"priors needs one value for each of the classes {classes.tolist()}.")
    validation.positive("priors", priors)
    return weight * (indicators @ np.asarray(priors, float)) / (indicators @ (weight @ indicators))
