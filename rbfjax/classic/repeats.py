"""Tell copies of a row from new observations at the same inputs, which a criterion must treat differently."""

import numpy as np

from rbfjax.classic.rows import TrainingSet, distinct


def held_out_groups(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row, the number of the group that it is left out with.

    A row predicts its own copy perfectly, which would reward a spread of 0, so equal inputs leave together.
    But where inputs take few values, new rows will meet old ones too, and each row leaves alone. That shows
    in repeats whose targets differ, or in more repeats of an input than any column has values.
    """
    first, groups = distinct(x)
    if len(first) == len(x):
        return groups
    counts = np.bincount(groups)
    differing = np.bincount(groups, (y != y[first][groups]).any(axis=1)) > 0
    levels = max(len(np.unique(column)) for column in x[first].T)
    observations = differing[counts > 1].mean() > 0.1 or counts.mean() > levels
    return np.arange(len(x)) if observations else groups


def merge_copies(rows: TrainingSet) -> TrainingSet:
    """The rows with each set of copies replaced by one row of their total weight."""
    groups = held_out_groups(rows.x, rows.y)
    if groups.max() + 1 == len(groups):
        return rows
    first, copies = distinct(np.column_stack([groups, rows.y]))
    return rows.take(first)._replace(weight=np.bincount(copies, rows.weight))
