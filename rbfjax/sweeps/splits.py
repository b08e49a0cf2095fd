"""Which rows each fold fits, and which it holds out."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax._runtime.memory import require_memory
from rbfjax.data.folds import deal

Split = tuple[np.ndarray, np.ndarray]


def _shuffled(labels: np.ndarray | None, groups: np.ndarray, folds: Any, random_state: int) -> list[Split]:
    position = deal(groups, labels, random_state)
    n = position.max() + 1
    if isinstance(folds, Integral):
        if validation.count("folds", folds, minimum=2) > n:
            raise ValueError(
                f"{folds} folds need as many distinct rows or groups, but there are {n}. Use fewer folds."
            )
        require_memory(8.0 * int(folds) * len(groups), f"Making {folds:,} folds", "Use fewer.")
        held = [position % folds == fold for fold in range(folds)]
    elif 0 < folds < 1:
        held = [np.floor((position + 1) * folds) > np.floor(position * folds)]
    else:
        raise ValueError(f"folds must be a whole number, or a share of rows between 0 and 1, not {folds}.")
    return [(np.flatnonzero(~out), np.flatnonzero(out)) for out in held]


def make_splits(
    folds: Any, x: Any, y: np.ndarray, classification: bool, groups: np.ndarray | None, random_state: int
) -> list[Split]:
    """The splits that `sweep`'s `folds` stands for, as pairs of row indices."""
    rows = np.arange(len(y))
    if isinstance(folds, Real):
        return _shuffled(
            y if classification else None, rows if groups is None else groups, folds, random_state
        )
    given = folds.split(x, y, groups) if hasattr(folds, "get_n_splits") else folds
    try:
        splits = [(rows[np.asarray(fitted)], rows[np.asarray(held)]) for fitted, held in given]
    except (IndexError, TypeError) as error:
        raise ValueError(f"folds must be a number, a splitter, or pairs of lists of rows: {error}.") from None
    if not splits or any(np.isin(held, fitted).any() for fitted, held in splits):
        raise ValueError(
            "folds needs at least one split, and no held-out row may be among its training rows."
        )
    return splits
