"""A sum of Gaussian processes between warps of its inputs and its output, in NumPy or JAX alike.

Output warps are from Snelson et al. (2004), and input warps from Snoek et al. (2014). Rows and targets come
standardized. To predict from several processes at once, stack their arrays along a new first axis.
"""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from rbfjax._runtime.factoring import inverse_factor, on_default_device
from rbfjax._runtime.precision import dot, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.tiling import map_rows
from rbfjax.records import storable

# With fewer rows, the host has finished long before a program for an accelerator has compiled.
FEW_ROWS = 200
_LEAST_AMPLITUDE = 1e-32  # for a constant target


@storable("posterior.Arcsinh")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Arcsinh:
    """z ↦ (asinh(bend · cosh(skew) · z + sinh(skew)) − skew) / bend, which has slope 1 at 0.

    A small bend leaves it straight. A large skew makes it a logarithm, but one that takes every number.
    """

    bend: Any
    skew: Any

    def _argument(self, z: Any) -> Any:
        xp = namespace(z, self.skew)
        return self.bend * xp.cosh(self.skew) * z + xp.sinh(self.skew)

    def __call__(self, z: Any) -> Any:
        return (namespace(z, self.skew).arcsinh(self._argument(z)) - self.skew) / self.bend

    def inverse(self, u: Any) -> Any:
        """The z that maps to u."""
        xp = namespace(u, self.skew)
        return (xp.sinh(self.bend * u + self.skew) - xp.sinh(self.skew)) / (self.bend * xp.cosh(self.skew))

    def inverse_variance(self, mean: Any, variance: Any) -> Any:
        """The variance of a normal distribution whose central 68% is as wide as that of the inverse."""
        xp, bend, skew = namespace(mean, self.skew), self.bend, self.skew
        return (xp.cosh(bend * mean + skew) * xp.sinh(bend * variance**0.5) / (bend * xp.cosh(skew))) ** 2

    def slope(self, z: np.ndarray) -> np.ndarray:
        """The derivative at z."""
        return np.cosh(self.skew) / np.sqrt(1 + self._argument(z) ** 2)

    def tangents(self, z: np.ndarray) -> np.ndarray:
        """The value at z, and its derivatives by ln bend and by skew, along a new first axis."""
        u, slope = self(z), self.slope(z)
        return np.array([u, z * slope - u, z * slope * np.tanh(self.skew) + (slope - 1) / self.bend])


def _gaussian(exponent: Any) -> tuple[Any, Any, float]:
    value = namespace(exponent).exp(exponent)
    return value, value, -1.0


def _matern32(exponent: Any) -> tuple[Any, Any, float]:
    xp = namespace(exponent)
    a = xp.sqrt(xp.maximum(-9 * exponent, 1e-30))  # The root of 0 has no derivative.
    decay = xp.exp(-a)
    a += 1
    a *= decay
    return a, decay, -4.5


# Each takes −r². It gives φ, and dφ/dr² as a matrix that it has anyway times a number.
PROFILES = _gaussian, _gaussian, _matern32


@storable("posterior.WarpedPrior")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class WarpedPrior:
    """output(y) is a level, plus a function for each of `PROFILES`, plus noise, up to a common amplitude.

    Attributes:
        inputs: The warp of each feature, (1, features).
        direction: One more coordinate is the rows times this, (features, 1), to follow oblique ridges.
        metrics: One over each function's spread along each coordinate, (functions, features + 1).
        shares: The functions' variances, which add up to 1, (functions,). That of the level is 1.
        noise: The variance of a row of weight 1.
        rounding: The variance that rounding may have lost, which is added to each row's.
        output: The warp of the target, (1,).
    """

    inputs: Arcsinh
    direction: Any
    metrics: Any
    shares: Any
    noise: Any
    rounding: Any
    output: Arcsinh

    def coordinates(self, x: Any) -> Any:
        """The rows as the functions take them."""
        return namespace(x, self.direction).concatenate([self.inputs(x), dot(x, self.direction)], axis=-1)

    def units(self, u: Any) -> Any:
        """For each function, the matrix that takes (v², v, 1) to −r² from v to each row of u."""
        xp, u = namespace(u), u.mT[..., None, :, :]
        squares = xp.broadcast_to(self.metrics[..., None] ** 2, (*self.metrics.shape, u.shape[-1]))
        return xp.concatenate([-squares, 2 * squares * u, -(squares * u * u).sum(-2, keepdims=True)], axis=-2)

    def parts(self, units: Any, u: Any) -> Iterator[tuple[Any, Any, float]]:
        """What each of `PROFILES` gives between these coordinates and the units."""
        xp = namespace(u)
        powers = xp.concatenate([u * u, u, xp.ones_like(u[..., :1])], axis=-1)
        return (profile(dot(powers, units[..., c, :, :])) for c, profile in enumerate(PROFILES))

    def covariances(self, units: Any, u: Any) -> Any:
        """The sum of the level and the `parts`."""
        total = 1
        for c, part in enumerate(self.parts(units, u)):
            total += self.shares[..., c, None, None] * part[0]
        return total


@storable("posterior.WarpedPosterior")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class WarpedPosterior:
    """A warped prior conditioned on rows. Calling it gives the median of y.

    Attributes:
        prior: What it was conditioned from.
        units: From `prior.units`, one on each row.
        weights: K⁻¹ output(y), (rows, 1).
        root: The inverse of the lower Cholesky factor of K. It is NaN if there is none.
        amplitude: The most likely factor on the prior's covariance, (1,).
    """

    prior: WarpedPrior
    units: Any
    weights: Any
    root: Any
    amplitude: Any

    def _covariances(self, x: Any) -> Any:
        return self.prior.covariances(self.units, self.prior.coordinates(x))

    def __call__(self, x: Any) -> Any:
        return self.prior.output.inverse(dot(self._covariances(x), self.weights)[..., 0])

    def moments(self, x: Any) -> tuple[Any, Any, Any]:
        """The median, the function's variance and the noise's, once the warp is undone."""
        across, output = self._covariances(x), self.prior.output
        mean, left = dot(across, self.weights)[..., 0], 2 - (dot(across, self.root.mT) ** 2).sum(axis=-1)
        shares = namespace(left).maximum(left, self.prior.rounding[..., None]), self.prior.noise[..., None]
        function, noise = (output.inverse_variance(mean, self.amplitude * share) for share in shares)
        return output.inverse(mean), function, noise

    def precisions(self) -> np.ndarray:
        """The diagonal of K⁻¹."""
        return np.einsum("ij,ij->j", self.root, self.root)

    def leave_one_out(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The error at each row given all the others, and the variance that is expected of it."""
        precision, output = self.precisions(), self.prior.output
        mean = output(y) - self.weights[:, 0] / precision
        return y - output.inverse(mean), output.inverse_variance(mean, self.amplitude / precision)


def _condition(x: Any, y: Any, weight: Any, prior: WarpedPrior) -> WarpedPosterior:
    u, targets = prior.coordinates(x), prior.output(y)
    units = prior.units(u)
    matrix = map_rows(partial(prior.covariances, units), u, len(x))
    root, weights = inverse_factor(matrix, prior.noise / weight + prior.rounding, targets[:, None])
    return WarpedPosterior(prior, units, weights, root, dot(targets, weights) / len(y) + _LEAST_AMPLITUDE)


condition_warped = on_default_device(_condition, FEW_ROWS)
"""The posterior of rows, targets and weights under a prior, with the most likely amplitude."""
