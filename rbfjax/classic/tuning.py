"""Choose the spreads of a GRNN or a PNN by leave-one-out, which needs no refitting."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from rbfjax.basis import Basis, make_basis, squared_distances, with_distances
from rbfjax.classic.repeats import held_out_groups
from rbfjax.classic.rows import deviations, shared_size
from rbfjax.classic.smoother import Smoother, kernel_mean
from rbfjax.padding import pad_rows
from rbfjax.precision import in_float64
from rbfjax.tiling import map_rows, sum_rows
from rbfjax.training.loop import minimize

STEPS = 16
# Every row predicts, but only this many are predicted, so the time grows linearly with the rows.
_QUERIES = 1024
_SCAN_QUERIES = 256
# Shared spreads to start from, as shares of the root mean square distance to the mean.
_SCAN = np.geomspace(8, 1e-3, 14)
# The prior standard deviation of the logarithm of one feature's spread about the others'.
_PRIOR = 0.7


def _left_out(smoother: Smoother, groups: Array, x: Array, own: Array) -> Array:
    """The means at a tile of rows, each without the units in its `own` group. Padding has group −1."""
    r2 = squared_distances(smoother.basis, x)
    return kernel_mean(
        jnp.where((own[:, None] == groups) | (groups < 0), jnp.inf, r2), smoother.weights, smoother.mass
    )


@jax.jit
def left_out_means(smoother: Smoother, groups: Array) -> Array:
    """Each training row's prediction from the rows outside its group, with shape (rows, outputs)."""
    rows, values = (smoother.basis.centers, groups), smoother.weights.reshape(len(groups), -1)

    def predict(basis: Basis) -> Array:
        others = Smoother(basis, values, smoother.mass)
        return map_rows(lambda tile: _left_out(others, groups, *tile), rows, basis.width)

    return with_distances(predict, smoother.basis, len(groups))


def _error(log_spreads: Array, data: tuple[Array, ...], queries: Array) -> Array:
    """The logarithm of the weighted mean squared leave-one-out error at the rows numbered `queries`."""

    def tile(params: tuple[Array, tuple[Array, ...]], queries: Array, share: Array) -> Array:
        log_spreads, (x, y, mass, groups) = params
        scaled = x * jnp.exp(-log_spreads)
        smoother = Smoother(make_basis(scaled, distances="product"), y, mass)
        return jnp.sum(
            share[:, None] * (_left_out(smoother, groups, scaled[queries], groups[queries]) - y[queries]) ** 2
        )

    mass = data[2]
    total = sum_rows(tile, (log_spreads, data), queries, mass[queries], len(mass))
    # The floor ends the search once the targets, which have variance 1, are predicted all but exactly.
    return jnp.log(total / jnp.sum(mass[queries]) + 1e-8)


@partial(jax.jit, static_argnames=("per_feature", "steps"))
def _search(
    data: tuple[Array, ...], queries: Array, scan: Array, pull: Array, per_feature: bool, steps: int
) -> Array:
    errors = jax.lax.map(lambda level: _error(level, data, queries[:_SCAN_QUERIES]), scan)
    start = scan[jnp.argmin(jnp.nan_to_num(errors, nan=jnp.inf))]

    def objective(log_spreads: Array) -> Array:
        return _error(log_spreads, data, queries) + pull * jnp.sum((log_spreads - jnp.mean(log_spreads)) ** 2)

    rate = optax.linear_schedule(0.4 if per_feature else 0.2, 0.01, max(steps, 1))
    starts = jnp.full(data[0].shape[1] if per_feature else 1, start)
    return minimize(objective, starts, optax.adam(rate, b1=0.5, b2=0.8), steps).params


def tune_spreads(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    *,
    per_feature: bool = True,
    steps: int = STEPS,
    random_state: int | None = 0,
) -> np.ndarray:
    """Spreads, (features,) or (1,), that minimize the leave-one-out squared error of `y` (rows, outputs).

    A scan finds the best shared spread, and descent on the logarithms goes on from there and keeps its best
    step. A normal prior holds the features' spreads together, so that few rows cannot scatter them.
    """
    groups = held_out_groups(x, y)
    n, n_groups, size = len(x), groups.max() + 1, shared_size(len(x))
    x = x - np.average(x, 0, weight)
    radius = np.sqrt(np.average(np.sum(x**2, axis=1), weights=weight)) or 1.0
    if n_groups < 2 or not np.ptp(x, axis=0).any():
        return np.full(x.shape[1] if per_feature else 1, radius)
    y = (y - y[0]) / np.sqrt(np.mean(deviations(y, weight) ** 2))
    padding = (0, size - n)
    data = (
        pad_rows(x, size),
        pad_rows(y, size),
        np.pad(weight / weight.mean(), padding),
        np.pad(groups, padding, constant_values=-1),
    )
    queries = np.append(np.random.default_rng(random_state).permutation(n), np.arange(n, size))[:_QUERIES]
    # The negative log posterior is n/2 · ln(error) + Σδ² / 2 prior², divided here by n/2.
    pull = 1 / (min(n_groups, _QUERIES) * _PRIOR**2)
    return np.exp(in_float64(_search, data, queries, np.log(radius * _SCAN), pull, per_feature, steps))
