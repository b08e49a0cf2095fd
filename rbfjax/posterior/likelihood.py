"""The marginal likelihood, with a gradient that takes one inverse."""

from typing import Any, NamedTuple

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, custom_rules, jax_linalg, jnp
from rbfjax._runtime.precision import dot
from rbfjax.batches import Rows
from rbfjax.posterior.prior import Prior, observations, with_noise
from rbfjax.ridge import stable_cholesky


@custom_rules("custom_jvp")
def cholesky(matrix: Array) -> Array:
    """The factor from `stable_cholesky`, with its derivative (Murray, 2016)."""
    return stable_cholesky(matrix)[0]


@cholesky.defjvp
def _cholesky_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    factor = cholesky(*primals)
    whitened = whiten(factor, whiten(factor, tangents[0]).T)
    return factor, dot(factor, jnp.tril(whitened) - jnp.diag(jnp.diag(whitened)) / 2)


def whiten(factor: Array, values: Array) -> Array:
    """L⁻¹ values, for a lower factor L."""
    return jax_linalg.solve_triangular(factor, values, lower=True)


class Solution(NamedTuple):
    """Generalized least squares for the level, with K = LLᵀ."""

    trend: Array  # L⁻¹ 1, of length 1; all 0 without a bias
    precision: Array  # 1ᵀ K⁻¹ 1; 1 without a bias
    level: Array  # (outputs,)
    residuals: Array  # L⁻¹ (y − level)
    weights: Array  # K⁻¹ (y − level)


def solve(factor: Array, y: Array, ones: Array) -> Solution:
    """Solve for the level and the weights. `ones` is 1 on the rows that have the level, and else 0."""
    first = y[jnp.argmax(ones)] * ones.max()  # Measured from one of them, targets far from 0 do not cancel.
    whitened = whiten(factor, jnp.column_stack([ones, y - ones[:, None] * first]))
    precision = jnp.sum(whitened[:, 0] ** 2) + (1 - ones.max())
    trend = whitened[:, 0] / jnp.sqrt(precision)
    along = dot(trend, whitened[:, 1:])
    residuals = whitened[:, 1:] - trend[:, None] * along
    weights = jax_linalg.solve_triangular(factor, residuals, lower=True, trans=1)
    return Solution(trend, precision, first + along / jnp.sqrt(precision), residuals, weights)


def precision_root(factor: Array, trend: Array) -> Array:
    """R such that RᵀR is the inverse covariance once the level is integrated out."""
    inverse = whiten(factor, jnp.eye(len(factor), dtype=factor.dtype))
    return inverse - trend[:, None] * dot(trend, inverse)


def measures(factor: Array, solution: Solution) -> tuple[Array, Array]:
    """The misfit of all the outputs, and the log determinant of one."""
    log_determinant = 2 * jnp.sum(jnp.log(jnp.diag(factor))) + jnp.log(solution.precision)
    return jnp.sum(solution.residuals**2), log_determinant


@custom_rules("custom_jvp")
def _misfit_and_volume(matrix: Array, y: Array, ones: Array) -> tuple[Array, Array]:
    factor = cholesky(matrix)
    return measures(factor, solve(factor, y, ones))


@_misfit_and_volume.defjvp
def _misfit_and_volume_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Any, Any]:
    (matrix, y, ones), (d_matrix, d_y, _) = primals, tangents
    factor = cholesky(matrix)
    solution = solve(factor, y, ones)
    root, weights = precision_root(factor, solution.trend), solution.weights
    d_misfit = 2 * jnp.sum(weights * d_y) - jnp.sum(dot(weights, weights.T) * d_matrix)
    return measures(factor, solution), (d_misfit, jnp.sum(dot(root.T, root) * d_matrix))


class Evidence(NamedTuple):
    """The parts of the likelihood that do not depend on the amplitude. Those of separate blocks add up."""

    misfit: Array  # yᵀ K⁻¹ y
    log_determinant: Array
    freedom: Array  # the number of values, less one for each level

    @classmethod
    def of(cls, misfit: Array, log_determinant: Array, y: Array, weight: Array, prior: Prior) -> "Evidence":
        """The evidence of targets (rows, outputs), from their `measures`."""
        used, outputs = (weight > 0).astype(y.dtype), y.shape[1]
        return cls(misfit, outputs * log_determinant, outputs * (used.sum() - prior.bias * used.max()))

    @property
    def amplitude(self) -> Array:
        """The most likely amplitude."""
        return self.misfit / jnp.maximum(self.freedom, 1) + jnp.finfo(self.misfit.dtype).tiny ** 0.5

    def log_likelihood(self, amplitude: Any) -> Array:
        """The log likelihood at this amplitude."""
        volume = self.log_determinant + self.freedom * jnp.log(2 * jnp.pi * amplitude)
        return -(self.misfit / amplitude + volume) / 2


def evidence(prior: Prior, rows: Rows) -> Evidence:
    """The evidence of rows from `observations`."""
    x, y, weight = rows
    matrix, ones = with_noise(prior.correlations(x), prior.noise, weight), (weight > 0) * prior.bias
    misfit, log_determinant = _misfit_and_volume(matrix, y, ones.astype(x.dtype))
    return Evidence.of(misfit, log_determinant, y, weight, prior)


@jit
def log_likelihood(prior: Prior, x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Array:
    """ln p(y | x), with any unknown level integrated out (the restricted likelihood)."""
    return evidence(prior, observations(x, y, sample_weight)).log_likelihood(prior.amplitude)
