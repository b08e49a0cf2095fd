"""Near copies: rows that were measured on one thing, such as a patient, and so must be held out together."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from rbfjax.data.repeats import distinct, means, sort_key

_FEW = 12  # A column of fewer values is no measurement, and fewer clumps cannot judge one another.
_PROBES, _LARGEST = 64, 64
# A clump's nearest outsider is this many times as far as its own rows, for at least this share of the rows.
_GAPS = ((4, 0.5), (12, 0.2))
_AGREEMENT = 0.95


def near_copies(x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """A number for each row that it shares with its near copies; None if the table has none.

    They have the same or nearly the same measurements in two or more columns, and nearly the same targets.
    """
    first, inputs = distinct(x)
    levels = np.array([len(np.unique(column)) for column in x[first].T])
    measured, repeating = levels >= _FEW, (levels >= _FEW) & (2 * levels <= len(first))
    if measured.sum() < 2:
        return None
    if repeating.sum() > 1:
        clumps = distinct(x[:, repeating])[1]
        # A grid's points are no individuals: its columns need each other to tell them apart.
        if clumps.max() < 2 * np.sort(levels[repeating])[-2] and _agree(clumps, inputs, y):
            return clumps
    points = x[first][:, measured]
    linked = _linked(points / points.std(axis=0))
    if linked is None or 3 * linked.max() > np.prod(levels[measured], dtype=float):
        return None  # So many clumps fill much of the grid of the columns' values.
    return linked[inputs] if _agree(linked[inputs], inputs, y) else None


def _agree(clumps: np.ndarray, inputs: np.ndarray, y: np.ndarray) -> bool:
    """Whether clumps are many, even for each class, and explain most of the targets' variance."""
    rows, count = distinct(np.column_stack([inputs, y]))[0], clumps.max() + 1
    clumps, y = clumps[rows], y[rows]
    if not _FEW * max(2, y.shape[1]) <= count <= 0.9 * (inputs.max() + 1):
        return False
    within = ((y - means(clumps, y)[clumps]) ** 2).sum(axis=0) / (len(y) - count)
    return bool((within < (1 - _AGREEMENT) * y.var(axis=0)).any())


def _linked(points: np.ndarray) -> np.ndarray | None:
    """Clusters by single linkage, if the distances to the nearest points have a gap."""
    probes = points[np.argsort(sort_key(points))[:: -(-len(points) // _PROBES)]]
    count = min(_LARGEST, len(points) // _FEW) + 1
    if count < 2:
        return None
    near = np.sort(np.partition(cdist(probes, points), count, axis=1)[:, 1 : count + 1], axis=1) + 1e-3
    ratios = near[:, 1:] / near[:, :-1]
    for gap, share in _GAPS:
        if (clumped := ratios.max(axis=1) > gap).mean() > share:
            radius = np.median(
                (near[np.arange(len(near)), ratios.argmax(axis=1)] * ratios.max(axis=1) ** 0.5)[clumped]
            )
            found = KDTree(points).query(points, min(count, 16), distance_upper_bound=radius)[1]
            pairs = np.nonzero(found < len(points))[0], found[found < len(points)]
            return connected_components(coo_array((np.ones(len(pairs[0])), pairs), (len(points),) * 2))[1]
    return None
