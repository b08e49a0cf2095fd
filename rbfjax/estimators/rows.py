"""The rows to fit: in an order of their own, merged where they repeat, and dealt into folds."""

from typing import NamedTuple

import numpy as np

FOLDS = 6

# So few different inputs are the cells of a designed experiment, and repeats are its replicates.
_FEW_CELLS = 64


class Arrangement(NamedTuple):
    """Which of the given rows to use, and how."""

    source: np.ndarray  # the index of each among the given rows
    weight: np.ndarray  # with mean 1
    fold: np.ndarray
    stand_in: np.ndarray  # for each given row, the position of the row that represents it
    distinct_inputs: int


def arrange(x: np.ndarray, y: np.ndarray, weight: np.ndarray, rng: np.random.Generator) -> Arrangement:
    """Arrange rows so that neither their order, nor writing a weight as repeats, changes the fit.

    Equal rows merge into one, for a copy in another fold would reward learning it by heart. Replicates are
    the exception: where an input comes with several targets, every fold should see their true proportions.
    """
    x_key, y_key = _key(x), _key(y)
    order = np.lexsort((y_key, x_key))
    new_input = _changes(x, order, x_key)
    first = new_input | _changes(y, order, y_key)
    merged, cell = np.cumsum(first) - 1, np.cumsum(new_input)[first] - 1
    index, total = order[first], np.bincount(merged, weight[order])

    replicated = (np.bincount(cell)[cell] > 1) | (cell[-1] < _FEW_CELLS)
    copies = np.where(replicated, np.clip(total, 1, FOLDS), 1).astype(int)
    stand_in = np.empty(len(x), int)
    stand_in[order] = (np.cumsum(copies) - copies)[merged]
    index, total = np.repeat(index, copies), np.repeat(total / copies, copies)

    # Each run of rows with neighboring targets is dealt to all the folds, which stratifies them.
    fold = np.empty(len(index), int)
    deals = rng.random((-(-len(index) // FOLDS), FOLDS)).argsort(axis=1)
    fold[np.argsort(y_key[index], kind="stable")] = deals.ravel()[: len(index)]
    return Arrangement(index, total / total.mean(), fold, stand_in, int(cell[-1]) + 1)


def _key(a: np.ndarray) -> np.ndarray:
    """One number for each row, which equal rows share and which does not depend on the columns' units."""
    low, span = a.min(axis=0), np.ptp(a, axis=0)
    factors = np.random.default_rng(0).uniform(1, 2, a.shape[1]) / np.where(span > 0, span, 1)
    blocks = range(0, len(a), 8192)
    return np.concatenate([((a[start : start + 8192] - low) * factors).sum(axis=1) for start in blocks])


def _changes(a: np.ndarray, order: np.ndarray, key: np.ndarray) -> np.ndarray:
    """Whether each row, taken in this order, differs from the one before it."""
    changes = np.diff(key[order], prepend=np.nan) != 0
    ties = np.flatnonzero(~changes)
    changes[ties] = (a[order[ties]] != a[order[ties - 1]]).any(axis=1)
    return changes
