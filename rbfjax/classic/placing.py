"""Centers by any of the usual rules, and the search over spreads."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from rbfjax import validation
from rbfjax._runtime.deferred import jax
from rbfjax._runtime.padding import pad_rows
from rbfjax._runtime.precision import in_float64
from rbfjax.centers import kmeans, sample
from rbfjax.classic import som
from rbfjax.classic.rows import TrainingSet, extent, limit_centers, shared_size
from rbfjax.data.repeats import distinct
from rbfjax.fitted import Fitted

T = TypeVar("T")

_RUNGS = 8


def place(
    rows: TrainingSet, centers: Any, n_centers: int | None, default: int, random_state: int
) -> np.ndarray:
    """Centers in the units of the data: by "kmeans", "som" or "sample", or those of an array or a model."""
    if not isinstance(centers, str):
        return _given(rows, centers, n_centers)
    validation.one_of("centers", centers, ("kmeans", "som", "sample"))
    seed, pool = validation.count("random_state", random_state, 0), distinct(rows.x)[0]
    m = limit_centers(n_centers, len(pool), default)
    if m == len(pool):
        return rows.x[pool]
    if centers == "sample":
        x = rows.padded()[0]
        return in_float64(
            sample, jax.random.key(seed), x, m, sample_weight=np.bincount(pool, minlength=len(x)) * 1.0
        )
    if centers == "som":
        short = max(side for side in range(1, int(m**0.5) + 1) if m % side == 0)
        return rows.restore(som.organize(rows.standardized, rows.weight, som.grid((short, m // short))))
    x, weight = pad_rows(rows.standardized, shared_size(len(rows.x))), rows.padded()[2]
    return rows.restore(in_float64(kmeans, jax.random.key(seed), x, m, sample_weight=weight))


def _given(rows: TrainingSet, source: Any, n_centers: int | None) -> np.ndarray:
    """The centers in an array or a model, with their columns in the order of the rows'."""
    named = isinstance(source, Fitted) and source.columns
    given = source.centers_table() if named else getattr(source, "centers", source)
    if np.ndim(given) == 0 or np.size(given) == 0:
        raise ValueError("centers takes a rule, an array of points or a model. For a count, use n_centers.")
    centers = validation.as_matrix(given, "centers", n_features=rows.x.shape[1], columns=rows.columns)
    if n_centers not in (None, len(centers)):
        raise ValueError(f"n_centers is {n_centers}, but {len(centers)} centers are given. Leave it out.")
    return centers


def search_spreads(fit: Callable[[float], tuple[float, T]], spread: Any, centers: np.ndarray) -> T:
    """The result of `fit(spread)` with the lowest score, for one spread, a list, or None to search.

    The search climbs from the distance between neighboring `centers` to twice their extent, then refines.
    """
    if spread is not None:
        validation.positive("spread", spread)
        return min((fit(float(value)) for value in np.ravel(spread)), key=lambda pair: pair[0])[1]
    gap, diagonal = extent(centers)
    # An outlier stretches the extent, and must not lift the lowest rung above the other centers' scale.
    bulk = 10 * float(np.linalg.norm(np.ptp(np.quantile(centers, [0.25, 0.75], axis=0), axis=0)))
    lowest = max(gap / 2, min(diagonal, bulk or diagonal) / len(centers) / 4)
    ladder = np.geomspace(2 * diagonal, lowest, max(_RUNGS, 2 + int(np.log2(2 * diagonal / lowest) / 2)))
    tried, ratio = {float(value): fit(float(value)) for value in ladder}, ladder[0] / ladder[1]
    for power in (1 / 2, 1 / 4):
        best = min(tried, key=lambda value: tried[value][0])
        tried |= {value: fit(value) for value in (float(best * ratio**power), float(best / ratio**power))}
    return min(tried.values(), key=lambda pair: pair[0])[1]
