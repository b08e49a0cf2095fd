"""A bank of structural time series models (Harvey, 1989), filtered side by side.

Each model reads a series as level + design · coefficients + noise. The level moves by a damped slope, a
constant drift and a shock; the design holds seasonal harmonics and regressors. A state is laid out as
(level, slope, drift, coefficients...), and variances are relative to one common, unknown scale.

NumPy filters a hundred series in less time than it takes to compile a filter for one.
"""

from typing import NamedTuple

import numpy as np

LEVEL, SLOPE, DRIFT = range(3)
TREND_STATES = 3


class Bank(NamedTuple):
    """The settings of each model, along the last axis."""

    initial: np.ndarray  # (states, models): variances before the first value
    shocks: np.ndarray  # (states, models): variances added at each step
    noise: np.ndarray  # (models,): variance of the observation
    damping: np.ndarray  # (models,): the share of the slope that one step keeps


def _advance(state: np.ndarray, damping: np.ndarray) -> None:
    """Move states, laid along the first axis, one step on."""
    state[LEVEL] += state[SLOPE] + state[DRIFT]
    state[SLOPE] *= damping


def gains(bank: Bank, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Kalman gains (times, states, models) and one-step variances (times, models).

    `design` is (times, states), with a row of zeros for a missing value. Neither result depends on the
    values, so series of one period share them.
    """
    (times, states), models = design.shape, len(bank.noise)
    gain, variance = np.empty((times, states, models), np.float32), np.empty((times, models), np.float32)
    covariance, diagonal = np.eye(states)[:, :, None] * bank.initial, np.diag_indices(states)
    for t, row in enumerate(design):
        along = (row @ covariance.reshape(states, -1)).reshape(states, models)
        variance[t] = total = row @ along + bank.noise
        gain[t] = step = along / total
        covariance -= step[:, None] * along
        _advance(covariance, bank.damping)
        _advance(covariance.swapaxes(0, 1), bank.damping)
        covariance[diagonal] += bank.shocks
    return gain, variance


def run(
    gain: np.ndarray, damping: np.ndarray, design: np.ndarray, values: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Filter `values` (times, versions) with every model.

    Returns the states (kept, states, versions, models) that follow each of the `kept` times, and the
    one-step errors (times, versions, models).
    """
    (_, states, models), (times, versions) = gain.shape, values.shape
    design, values = design.astype(gain.dtype), values.astype(gain.dtype)[:, :, None]
    state, errors = (np.zeros((n, versions, models), gain.dtype) for n in (states, times))
    flat, wanted = state.reshape(states, -1), dict.fromkeys(kept.tolist(), state)
    for t in range(times):
        errors[t] = error = values[t] - (design[t] @ flat).reshape(versions, models)
        state += gain[t, :, None] * error
        _advance(state, damping)
        if t in wanted:
            wanted[t] = state.copy()
    return np.array([wanted[t] for t in kept]), errors
