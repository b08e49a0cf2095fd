"""Choose the spreads of a GRNN or a PNN by leave-one-out, which needs no refitting."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rbfjax._runtime.compiling import quick_jit
from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax._runtime.padding import pad_rows
from rbfjax._runtime.precision import in_float64
from rbfjax._runtime.tiling import map_rows, sum_rows
from rbfjax.basis import Basis, make_basis, squared_distances, with_distances
from rbfjax.classic.rows import shared_size
from rbfjax.classic.smoother import Smoother, kernel_mean
from rbfjax.data.repeats import copy_groups, distinct
from rbfjax.pipeline import deviations

STEPS = 16
# Every row predicts, but only this many are predicted, so the time grows linearly with the rows.
_QUERIES = 1024
_SCAN_QUERIES = 256
# Shared spreads to start from, as shares of the root mean square distance to the mean.
_SCAN = np.geomspace(8, 1e-3, 14)
# The prior standard deviation of the logarithm of one feature's spread about the others'.
_PRIOR = 0.7
# An error below this share of the targets' variance is as good as none.
_EXACT = 1e-8
_TAIL = 0.02


def _left_out(smoother: Smoother, groups: Array, x: Array, own: Array) -> Array:
    """The means at a tile of rows, each without the units in its `own` group. Padding has group −1."""
    r2 = squared_distances(smoother.basis, x)
    return kernel_mean(
        jnp.where((own[:, None] == groups) | (groups < 0), jnp.inf, r2), smoother.weights, smoother.mass
    )


@quick_jit
def left_out_means(smoother: Smoother, groups: Array) -> Array:
    """Each training row's prediction from the rows outside its group, with shape (rows, outputs)."""
    rows, values = (smoother.basis.centers, groups), smoother.weights.reshape(len(groups), -1)

    def predict(basis: Basis) -> Array:
        others = Smoother(basis, values, smoother.mass)
        return map_rows(lambda tile: _left_out(others, groups, *tile), rows, basis.width)

    return with_distances(predict, smoother.basis, len(groups))


class _Data(NamedTuple):
    """Standardized rows, padded with mass 0 and group −1."""

    x: Any
    y: Any
    mass: Any
    groups: Any


def _error(log_spreads: Array, data: _Data, queries: Array) -> Array:
    """The logarithm of the weighted mean squared leave-one-out error at the rows numbered `queries`."""

    def tile(params: tuple[Array, _Data], queries: Array, share: Array) -> Array:
        log_spreads, data = params
        scaled = data.x * jnp.exp(-log_spreads)
        smoother = Smoother(make_basis(scaled, distances="product"), data.y, data.mass)
        means = _left_out(smoother, data.groups, scaled[queries], data.groups[queries])
        return jnp.sum(share[:, None] * (means - data.y[queries]) ** 2)

    share = data.mass[queries]
    total = sum_rows(tile, (log_spreads, data), queries, share, len(data.x))
    return jnp.log(total / jnp.sum(share) + _EXACT)


@partial(quick_jit, static_argnames=("per_feature", "steps"))
def _search(data: _Data, queries: Array, scan: Array, pull: Array, per_feature: bool, steps: int) -> Array:
    import optax  # A model with given spreads needs no optimizer.

    from rbfjax.training.loop import minimize

    errors = jax.lax.map(lambda level: _error(level, data, queries[:_SCAN_QUERIES]), scan)
    start = scan[jnp.argmin(jnp.nan_to_num(errors, nan=jnp.inf))]

    def objective(log_spreads: Array) -> Array:
        return _error(log_spreads, data, queries) + pull * jnp.sum((log_spreads - jnp.mean(log_spreads)) ** 2)

    rate = optax.linear_schedule(0.4 if per_feature else 0.2, 0.01, max(steps, 1))
    starts = jnp.full(data.x.shape[1] if per_feature else 1, start)
    return minimize(objective, starts, optax.adam(rate, b1=0.5, b2=0.8), steps).params


def _scales(x: np.ndarray) -> np.ndarray:
    """Each column's standard deviation without its tails, so that an outlier cannot squeeze the rest."""
    ordered = np.sort(x, axis=0)
    tail = math.ceil(_TAIL * len(x))
    inner = ordered[tail : len(x) - tail] if len(x) > 2 * tail else ordered
    scales = np.where(inner[-1] > inner[0], deviations(inner), deviations(x))
    # Standardizing an indicator would put a rare category far from all the others.
    return np.where(np.isin(x, (0, 1)).all(axis=0), 0.5, scales)[None]


def tune_spreads(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    *,
    per_feature: bool = True,
    steps: int = STEPS,
    random_state: int | None = 0,
) -> np.ndarray:
    """Spreads, shaped (1, features), that minimize the leave-one-out squared error of `y` (rows, outputs).

    A scan finds the best shared spread, and descent on the logarithms goes on from there and keeps its best
    step. A normal prior holds the features' spreads together, so that few rows cannot scatter them.
    """
    groups = copy_groups(x, y)
    n, n_groups = len(x), groups.max() + 1
    scales = _scales(x[distinct(x)[0]])
    varying = np.count_nonzero(np.ptp(x, axis=0))
    if not varying:
        return scales
    size = shared_size(n)
    data = _Data(
        pad_rows((x - x[0]) / scales, size),
        pad_rows((y - y[0]) / np.sqrt(np.mean(deviations(y, weight) ** 2)), size),
        np.pad(weight / weight.mean(), (0, size - n)),
        np.pad(groups, (0, size - n), constant_values=-1),
    )
    queries = np.append(np.random.default_rng(random_state).permutation(n), np.arange(n, size))[:_QUERIES]
    # The negative log posterior is n/2 · ln(error) + Σδ² / 2 prior², divided here by n/2.
    pull = 1 / (min(n_groups, _QUERIES) * _PRIOR**2)
    scan = np.log(varying**0.5 * _SCAN)
    return scales * np.exp(in_float64(_search, data, queries, scan, pull, per_feature, steps))
