"""The rows to fit: in an order of their own, merged where they repeat, and dealt into folds."""

from typing import NamedTuple

import numpy as np

from rbfjax.data.folds import stratified_folds
from rbfjax.data.repeats import are_replicates, distinct, sort_key, times_written

FOLDS = 6


class Arrangement(NamedTuple):
    """Which of the given rows to use, and how."""

    source: np.ndarray  # the index of each among the given rows
    weight: np.ndarray  # with mean 1
    fold: np.ndarray
    stand_in: np.ndarray  # for each given row, the position of the row that represents it
    distinct_inputs: int

    def only(self, some: np.ndarray) -> "Arrangement":
        """Some of the rows, to fit on their own."""
        weight = self.weight[some] / self.weight[some].mean()
        return self._replace(source=self.source[some], weight=weight, fold=self.fold[some])


def arrange(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    rng: np.random.Generator,
    groups: np.ndarray | None = None,
) -> Arrangement:
    """Arrange rows so that neither their order, nor writing a weight as repeats, changes the fit.

    Equal rows merge into one, and copies share a fold, as do rows with the same number in `groups`.
    Replicates are shared out again, so that every fold sees their targets in the true proportions.
    """
    first, inputs = distinct(x, x_key := sort_key(x))
    y_key, labels = sort_key(y), inputs if groups is None else groups
    index, merged = distinct(np.column_stack([inputs, labels, y]))
    order = np.lexsort((labels[index], y_key[index], x_key[index]))
    index, merged = index[order], np.argsort(order)[merged]
    total = np.bincount(merged, weight)

    copies = np.ones(len(index), int)
    repeated = total.max() >= 2 or len(first) < len(index)
    if replicates := groups is None and repeated and are_replicates(x, y):
        copies = np.clip(total / times_written(total), 1, FOLDS).astype(int)
    stand_in = (np.cumsum(copies) - copies)[merged]
    index, total = np.repeat(index, copies), np.repeat(total / copies, copies)
    together = np.arange(len(index)) if replicates else distinct(labels[index, None])[1]
    # Numbered without gaps, since there may be fewer groups than folds.
    fold = np.unique(stratified_folds(together, y_key[index], FOLDS, rng), return_inverse=True)[1]
    return Arrangement(index, total / total.mean(), fold, stand_in, len(first))
