"""A prior by marginal likelihood, of all the rows at once."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

from rbfjax import kernels, validation
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, flatten_util, jax, jnp
from rbfjax._runtime.threads import solving_often
from rbfjax.batches import Rows
from rbfjax.posterior.likelihood import evidence
from rbfjax.posterior.prior import Prior, observations
from rbfjax.ridge import column_statistics
from rbfjax.training import minimize
from rbfjax.training.bfgs import bfgs

# How far each row of a full metric moves, beside the logarithms.
_MIXING_PACE = 0.2
# The deviations of weak normal priors on the logarithms of the spreads, and on a full metric's entries.
_SPREAD_DOUBT, _MIXING_DOUBT = 2.0, 0.5


class _Parameters(NamedTuple):
    """A prior's distance from the start, in units that suit any data."""

    log_scales: Array
    mixing: Array | None
    kernel: kernels.Kernel
    log_noise: Array
    log_amplitude: Array

    def _shear(self, start: Prior) -> Any:
        return _MIXING_PACE * self.mixing / _varying(start.metric) ** 0.5  # type: ignore[operator]

    def prior(self, start: Prior, least_noise: Array) -> Prior:
        metric = start.metric * jnp.exp(self.log_scales)
        if self.mixing is not None:
            metric = metric[:, None] * (jnp.eye(len(metric), dtype=metric.dtype) + self._shear(start))
        noise = least_noise + start.noise * jnp.exp(self.log_noise)
        return Prior(metric, self.kernel, start.amplitude * jnp.exp(self.log_amplitude), noise, start.bias)

    def penalty(self, start: Prior) -> Array:
        mixing = 0 if self.mixing is None else jnp.sum((self._shear(start) / _MIXING_DOUBT) ** 2)
        return (jnp.sum((self.log_scales / _SPREAD_DOUBT) ** 2) + mixing) / 2


def _varying(scales: Array) -> Array:
    """The number of features that count, so that constant ones, such as padding, change nothing."""
    return jnp.maximum(jnp.sum(scales > 0), 1).astype(scales.dtype)


def _start(rows: Rows, kernel: kernels.Kernel, full: bool, bias: bool) -> tuple[Prior, _Parameters]:
    """Spreads of about the distance between two rows, and a little noise."""
    (x, y, weight), d = rows, rows.x.shape[1]
    deviation, (level, scatter) = column_statistics(x, weight)[1], column_statistics(y, weight)
    metric = (deviation > 0) / jnp.where(deviation > 0, deviation, 1) / jnp.sqrt(2 * _varying(deviation))
    amplitude = jnp.mean(scatter**2 + (0 if bias else level**2))
    noise = 0.02 * weight.sum() / jnp.sum(weight > 0)
    kernel, zero = jax.tree.map(lambda a: jnp.asarray(a, x.dtype), kernel), jnp.zeros((), x.dtype)
    start = Prior(metric, kernel, jnp.where(amplitude > 0, amplitude, 1), noise, bias)
    mixing = jnp.zeros((d, d), x.dtype) if full else None
    return start, _Parameters(jnp.zeros_like(metric), mixing, kernel, zero, zero)


def least_noise(weight: Array, size: int) -> Array:
    """Less noise than this is lost in the rounding of a covariance of so many rows."""
    count = jnp.sum(weight > 0)
    return jnp.minimum(count, size) * jnp.finfo(weight.dtype).eps * weight.sum() / count


def _settings(kernel: kernels.KernelLike, metric: str) -> tuple[kernels.Kernel, bool]:
    validation.one_of("metric", metric, ["diagonal", "full"])
    if (kernel := kernels.get(kernel)).degree >= 0:
        raise ValueError(f"A covariance must be positive definite, and {kernel.name} is not. Try matern52.")
    return kernel, metric == "full"


def learn(
    x: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    kernel: kernels.KernelLike = "mixture",
    metric: str = "diagonal",
    bias: bool = True,
    steps: int = 60,
) -> Prior:
    """The most likely prior for all the rows at once, by BFGS. Each step takes cubic time.

    Args:
        x: Inputs in any units, with shape (rows, features).
        y: Targets, with shape (rows,) or (rows, outputs). Outputs share one amplitude, so scale them alike.
        sample_weight: One weight for each row.
        kernel: A positive definite kernel. Its parameters are learned too: those of "mixture" and
            "smooth_mixture" choose how smooth the function is.
        metric: "diagonal" for a spread along each feature, or "full" for a matrix.
        bias: Whether the function has an unknown level, rather than a level of 0.
        steps: The most updates to take.
    """
    run = partial(_learn, x, y, sample_weight, *_settings(kernel, metric), bias, steps)
    return solving_often(jnp.shape(x)[0], run)


@partial(jit, static_argnames=("full", "bias", "steps"))
def _learn(x: Any, y: Any, weight: Any, kernel: kernels.Kernel, full: bool, bias: bool, steps: int) -> Prior:
    rows = observations(x, y, weight)
    (start, first), least = _start(rows, kernel, full, bias), least_noise(rows.weight, len(rows.x))
    flat, unravel = flatten_util.ravel_pytree(first)

    def objective(flat: Array) -> Array:
        found = evidence(unravel(flat).prior(start, least), rows)
        loss = unravel(flat).penalty(start) - found.log_likelihood(found.amplitude)
        return loss / jnp.maximum(found.freedom, 1)

    best = minimize(objective, flat, bfgs(flat.size, 4.0), steps, patience=3).params
    prior = unravel(best).prior(start, least)
    return dataclasses.replace(prior, amplitude=evidence(prior, rows).amplitude)
