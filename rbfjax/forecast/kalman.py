"""A bank of structural time series models (Harvey, 1989), filtered side by side.

Each model reads a series as level + design · coefficients + noise. The level moves by a damped slope, a
constant drift and a shock; the design holds seasonal harmonics and regressors. A state is laid out as
(level, slope, drift, coefficients...), and variances are relative to one common, unknown scale.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.precision import dot

LEVEL, SLOPE, DRIFT = range(3)
TREND_STATES = 3


class Bank(NamedTuple):
    """The settings of each model, along the last axis."""

    initial: Any  # (states, models): variances before the first value
    shocks: Any  # (states, models): variances added at each step
    noise: Any  # (models,): variance of the observation
    damping: Any  # (models,): the share of the slope that one step keeps


def advance(state: Array, damping: Array) -> Array:
    """Move states, laid along the first axis, one step on."""
    place = jnp.arange(len(state)).reshape(-1, *[1] * (state.ndim - 1))
    moved = state + state[SLOPE] + state[DRIFT]
    return jnp.where(place == LEVEL, moved, jnp.where(place == SLOPE, damping * state, state))


@jit
def gains(bank: Bank, design: Array) -> tuple[Array, Array]:
    """The Kalman gains (times, states, models) and one-step variances (times, models).

    `design` is (times, states), with a row of zeros for a missing value. Neither result depends on the
    values, so series of one period share them.
    """
    identity = jnp.eye(len(bank.initial))[:, :, None]

    def step(covariance: Array, row: Array) -> tuple[Array, tuple[Array, Array]]:
        along = jnp.tensordot(row, covariance, 1, precision="highest")
        variance = dot(row, along) + bank.noise
        gain = along / variance
        # Moving on changes only the trend's rows and columns, so the rest is passed over just once.
        covariance = covariance - gain[:, None] * along + identity * coefficient_shocks
        trend = advance(advance(covariance[:TREND_STATES], bank.damping).swapaxes(0, 1), bank.damping)
        trend = trend + identity[:, :TREND_STATES] * bank.shocks[:TREND_STATES]
        covariance = covariance.at[:, :TREND_STATES].set(trend).at[:TREND_STATES].set(trend.swapaxes(0, 1))
        return covariance, (gain.astype(jnp.float32), variance.astype(jnp.float32))

    coefficient_shocks = bank.shocks.at[:TREND_STATES].set(0)
    return jax.lax.scan(step, identity * bank.initial, design)[1]


@jit
def run(gain: Array, damping: Array, design: Array, values: Array, length: Array) -> tuple[Array, Array]:
    """Filter the first `length` rows of `values` (times, versions) with every model.

    Returns the states (states, versions, models) that the next value will meet, and the one-step errors
    (times, versions, models).
    """

    def step(t: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        state, errors = carry
        error = values[t, :, None] - jnp.tensordot(design[t], state, 1, precision="highest")
        return advance(state + gain[t, :, None] * error, damping), errors.at[t].set(error)

    (times, states, models), versions = gain.shape, values.shape[1]
    start = (
        jnp.zeros((states, versions, models), gain.dtype),
        jnp.zeros((times, versions, models), gain.dtype),
    )
    return jax.lax.fori_loop(0, length, step, start)
