"""Sites that repeat, exactly or nearly, become one site."""

import dataclasses

import numpy as np

from rbfjax.data.repeats import distinct, means
from rbfjax.interpolate.checks import listing
from rbfjax.interpolate.neighbors import kd_tree
from rbfjax.interpolate.surface import Problem
from rbfjax.validation import warn

# Sites this close, as a share of the even spacing, cannot be told apart by a smooth kernel in float64.
_CLOSE = 1e-6
# They are one site only if the next is this much farther off. Otherwise the spacing is simply graded.
_ISOLATED = 1e3


def find_groups(sites: np.ndarray, mergeable: np.ndarray) -> np.ndarray | None:
    """For each row, the first row at the same site; None if all the sites differ."""
    n, d = sites.shape
    # A few stray sites must not make all the others look like one.
    sample = np.sort(sites[:: -(-n // 1000)], axis=0)
    low, high = sample[len(sample) // 10], sample[-1 - len(sample) // 10]
    extent = np.minimum(np.ptp(sites, axis=0), np.where(high > low, 10 * (high - low), np.inf))
    points = (sites - low) / np.maximum(extent, 1e-6 * extent.max() or 1)
    reach = _CLOSE / n ** (1 / d)
    # Close points are close along any direction, which one sort checks. Few rows pass this sieve.
    direction = np.cos(np.arange(1, d + 1))
    along = np.einsum("ij,j->i", points, direction)
    order = along.argsort()
    close = np.flatnonzero(np.diff(along[order]) <= reach * d)
    if not len(close):
        return None
    rows = np.union1d(order[close], order[close + 1])
    rows = rows[mergeable[rows]]
    if len(rows) < 2:
        return None
    from scipy.sparse import coo_array, csgraph

    # Rounding first keeps a site that repeats a thousand times from making a million pairs.
    cells, cell = np.unique(np.round(points[rows] / reach), axis=0, return_inverse=True)
    pairs = kd_tree(cells).query_pairs(1, p=np.inf, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(cells),) * 2)
    group = csgraph.connected_components(links, directed=False)[1][cell.ravel()]
    first = np.arange(n)
    first[rows] = rows[np.unique(group, return_index=True)[1]][group]
    if (graded := _graded(points, first)).any():
        rows = np.flatnonzero(graded)
        leaders, group = distinct(sites[rows])
        first[rows] = rows[leaders][group]
    return first if (first != np.arange(n)).any() else None


def _graded(points: np.ndarray, first: np.ndarray) -> np.ndarray:
    """The rows of groups that are not much tighter than the gap to the next site."""
    spread = np.zeros(len(points))
    np.maximum.at(spread, first, np.linalg.norm(points - points[first], axis=1))
    loose = np.flatnonzero(spread)
    if len(loose):
        gaps = kd_tree(points[np.unique(first)]).query(points[loose], [2])[0][:, 0]
        loose = loose[gaps < _ISOLATED * spread[loose]]
    return np.isin(first, loose)


def merge(problem: Problem, first: np.ndarray) -> tuple[Problem, np.ndarray, np.ndarray]:
    """The problem with one row for each site, the rows that were kept, and each old row's new number.

    Repeats are averaged with weights 1 / smoothing, which leaves a smoothed surface as it was.
    Repeats that were all to be met exactly, and disagree, are averaged with a warning.
    """
    kept, group = np.unique(first, return_inverse=True)
    exact = problem.smoothing == 0
    pinned = np.bincount(group, exact) > 0
    weight = np.where(pinned[group], exact, 1 / np.where(exact, 1, problem.smoothing))
    values, total = means(group, problem.values, weight), np.bincount(group, weight)
    clashing = np.unique(group[exact & (abs(problem.values - values[group]).max(axis=1) > 1e-6)])
    if len(clashing):
        others = f" This happens at {len(clashing):,} sites." if len(clashing) > 1 else ""
        warn(
            f"Rows {listing(np.flatnonzero(group == clashing[0]))} give different values at the same site."
            f'{others} Their mean is used. If the values are noisy, use smoothing="auto".'
        )
    smoothing = np.where(pinned, 0, 1 / total)
    merged = dataclasses.replace(problem, sites=problem.sites[kept], values=values, smoothing=smoothing)
    return merged, kept, group
