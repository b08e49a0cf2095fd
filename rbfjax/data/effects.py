"""Categories of many levels, as each level's effect on the target (Micci-Barreca, 2001)."""

from typing import NamedTuple

import numpy as np


class Effects(NamedTuple):
    """Each level's effects, and each row's as the other folds estimate them."""

    levels: np.ndarray
    cross_fitted: np.ndarray


def _sums(codes: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([np.bincount(codes, column, count) for column in values.T])


def level_effects(
    codes: np.ndarray, count: int, y: np.ndarray, weight: np.ndarray, fold: np.ndarray
) -> Effects:
    """Means of the centered `y` by level, shrunk as random effects (Robinson, 1991). Level 0 has none."""
    weight = weight * (codes > 0)
    table = np.column_stack([weight, weight[:, None] * y])
    sums = _sums(codes, table, count)
    sizes, seen = sums[:, :1], np.count_nonzero(sums[:, 0])
    # The variances within and between levels, by the analysis of variance.
    explained = (sums[:, 1:] ** 2 / np.where(sizes > 0, sizes, 1)).sum(axis=0)
    within = np.maximum(weight @ y**2 - explained, 0) / max(np.count_nonzero(weight) - seen, 1)
    between = (explained - seen * within) / (sizes.sum() or 1)
    ridge = within / np.maximum(between, 1e-3 * within + 1e-300) + 1e-9
    cross_fitted = np.empty(y.shape)
    for number in np.unique(fold):
        others = _sums(codes[fold != number], table[fold != number], count)[codes[fold == number]]
        cross_fitted[fold == number] = others[:, 1:] / (others[:, :1] + ridge)
    return Effects(sums[:, 1:] / (sizes + ridge), cross_fitted)
