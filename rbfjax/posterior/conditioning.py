"""A Gaussian process given its rows: mean, variance, leave-one-out and updates."""

import dataclasses
from typing import Any

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, jnp
from rbfjax._runtime.precision import as_float, dot
from rbfjax._runtime.pytrees import pytree
from rbfjax.basis import Basis, map_points, map_tiles, units
from rbfjax.network import Network
from rbfjax.posterior.likelihood import cholesky, precision_root, solve, whiten
from rbfjax.posterior.prior import Prior, observations, with_noise
from rbfjax.records import storable


@storable("posterior.Posterior")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Posterior:
    """A prior conditioned on rows. Calling it gives the mean, for inputs of shape (…, features).

    Attributes:
        prior: What it was conditioned from.
        network: The mean, with a unit on each row. It takes `prior.inputs(x)`, which is x itself unless
            the metric is a matrix.
        x: The rows.
        y: Their targets.
        weight: Their weights.
        factor: The Cholesky factor of their covariance over the amplitude.
        trend: The factor's inverse times a column of ones, over that product's squared length.
    """

    prior: Prior
    network: Network
    x: Any
    y: Any
    weight: Any
    factor: Any
    trend: Any

    def __call__(self, x: ArrayLike) -> Array:
        return self.network(self.prior.inputs(as_float(x)))

    def variance(self, x: ArrayLike) -> Array:
        """The function's variance, the same for each output. A new row's noise adds amplitude · noise."""
        return _variance(self, x)

    def leave_one_out(self) -> tuple[Array, Array]:
        """The mean and the variance of each row's target, noise included, given all the other rows."""
        return _leave_one_out(self)

    def update(self, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> "Posterior":
        """The posterior given more rows, under the same prior. It extends the factor, in quadratic time."""
        return _update(self, x, y, sample_weight)


def _posterior(prior: Prior, x: Array, y: Array, weight: Array, factor: Array, shape: tuple) -> Posterior:
    solution = solve(factor, y, (weight > 0).astype(x.dtype) * prior.bias)
    weights, level = solution.weights.reshape(len(x), *shape), solution.level.reshape(shape)
    network = Network(prior.basis(x, weight), weights, level if prior.bias else None)
    trend = solution.trend / jnp.sqrt(solution.precision)
    return Posterior(prior, network, x, y.reshape(weights.shape), weight, factor, trend)


def _covariance(prior: Prior, x: Array, weight: Array) -> Array:
    return with_noise(map_tiles(units, prior.basis(x, weight), prior.inputs(x)), prior.noise, weight)


@jit
def condition(prior: Prior, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Posterior:
    """The posterior given these rows. Time is cubic in their number, and memory quadratic."""
    shape, (x, y, weight) = jnp.shape(y)[1:], observations(x, y, sample_weight)
    return _posterior(prior, x, y, weight, cholesky(_covariance(prior, x, weight)), shape)


@jit
def _update(old: Posterior, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Posterior:
    prior, (x, y, weight) = old.prior, observations(x, y, sample_weight)
    across = map_tiles(units, old.network.basis, prior.inputs(x))
    left = whiten(old.factor, across.T * (weight > 0)).T
    # Where the old rows already fix the new ones, only rounding is left of their variance.
    rounding = len(old.x) * jnp.finfo(x.dtype).eps * jnp.diag(weight > 0)
    corner = cholesky(_covariance(prior, x, weight) - dot(left, left.T) + rounding)
    factor = jnp.block([[old.factor, jnp.zeros_like(left.T)], [left, corner]])
    pairs = (old.x, x), (old.y.reshape(len(old.y), -1), y), (old.weight, weight)
    x, y, weight = map(jnp.concatenate, pairs)
    return _posterior(prior, x, y, weight, factor, old.y.shape[1:])


@jit
def _variance(posterior: Posterior, x: ArrayLike) -> Array:
    prior, trend = posterior.prior, posterior.trend

    def tile(basis: Basis, rows: Array) -> Array:
        whitened = whiten(posterior.factor, units(basis, rows).T)
        share = 1 - jnp.sum(whitened**2, axis=0)
        if prior.bias:
            length = jnp.sum(trend**2)
            share += (length - dot(trend, whitened)) ** 2 / length
        # Rounding can leave less than nothing, and the root of 0 has no derivative.
        return prior.amplitude * jnp.maximum(share, jnp.finfo(share.dtype).eps)

    return map_points(tile, posterior.network.basis, prior.inputs(as_float(x)))


@jit
def _leave_one_out(posterior: Posterior) -> tuple[Array, Array]:
    prior, trend = posterior.prior, posterior.trend
    root = precision_root(posterior.factor, trend / jnp.linalg.norm(trend) if prior.bias else trend)
    precision = jnp.sum(root**2, axis=0)
    return posterior.y - (posterior.network.weights.T / precision).T, prior.amplitude / precision
