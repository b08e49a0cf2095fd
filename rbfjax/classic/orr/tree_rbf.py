"""Orr's tree method: the boxes of a regression tree propose centers and spreads."""

from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax.classic.models import RadialModel, fitted
from rbfjax.classic.orr.forward_selection import N_CANDIDATES, select_units
from rbfjax.classic.rows import TrainingSet, gaussians, merge_copies, read_rows


def tree_boxes(rows: TrainingSet, min_leaf: int) -> tuple[np.ndarray, np.ndarray]:
    """The middle and the half-widths of every node's box in a regression tree, the root's first."""
    from sklearn.tree import DecisionTreeRegressor

    # The tree works in float32 with absolute thresholds, so it needs standardized data.
    x, y = rows.standardized, (rows.y - rows.y.mean(axis=0)) / (rows.y.std(axis=0).max() or 1)
    grower = DecisionTreeRegressor(
        min_samples_leaf=min_leaf, max_leaf_nodes=N_CANDIDATES // 2, random_state=0
    )
    tree = grower.fit(x, y, rows.weight).tree_
    lows, highs = (np.tile(bound, (tree.node_count, 1)) for bound in (x.min(axis=0), x.max(axis=0)))
    for node in np.flatnonzero(tree.children_left >= 0):
        left, right, feature = tree.children_left[node], tree.children_right[node], tree.feature[node]
        lows[[left, right]], highs[[left, right]] = lows[node], highs[node]
        highs[left, feature] = lows[right, feature] = tree.threshold[node]
    return rows.restore((lows + highs) / 2), np.where(
        highs - lows > 1e-9, (highs - lows) / 2, 1
    ) * rows.scales


def tree_rbf(
    x: Any,
    y: Any,
    *,
    scale: Any = (1, 1.5, 2, 3, 4, 6, 9),
    min_leaf: int = 3,
    ridge: float | None = None,
    criterion: str = "evidence",
    max_centers: int | None = None,
    sample_weight: Any = None,
) -> RadialModel:
    """Give each node of a regression tree a unit, and keep some by forward selection (Orr and others, 2000).

    A unit sits in the middle of its node's box, with spreads `scale` times the box's half-widths, so units
    are narrow only where, and along the inputs in which, the target changes. The criterion chooses among the
    values of `scale`. A leaf holds at least `min_leaf` rows. The rest is as in `forward_selection`.
    """
    validation.positive("scale", scale)
    rows = merge_copies(read_rows(x, y, sample_weight, rescale=True))
    centers, halves = tree_boxes(rows, min(validation.count("min_leaf", min_leaf), max(len(rows.x) // 4, 1)))
    fits = {
        float(value): select_units(rows, gaussians(centers, value * halves), criterion, ridge, max_centers)
        for value in np.ravel(scale)
    }
    best = min(fits, key=lambda value: fits[value][0])
    return fitted("tree_rbf", rows, scale=best, **fits[best][1])
