"""Which rows are held out together.

`groups` has a label for each row, and rows with the same label are never parted. Without labels from the
user, pass `repeats.copy_groups`. `strata` has a number for each row: its class, or its target.
"""

from typing import Any

import numpy as np


def group_numbers(groups: Any, n_rows: int) -> np.ndarray:
    """A user's labels, of any type, as numbers from 0."""
    import pandas as pd

    labels = np.asarray(groups, object)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups needs one label for each of the {n_rows:,} rows, not shape {labels.shape}.")
    numbers = pd.factorize(labels.ravel())[0]
    if (numbers < 0).any():
        raise ValueError(f"groups has no label at row {np.argmin(numbers)}. Give each row one.")
    if not numbers.any():
        raise ValueError("groups has only one label, so no group can be held out. Leave it out.")
    return numbers


def _shuffled(groups: np.ndarray, strata: np.ndarray | None, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place when the groups are shuffled and sorted by stratum, and the strata in that order."""
    _, first, members = np.unique(groups, return_index=True, return_inverse=True)
    kinds = np.zeros(len(first)) if strata is None else strata[first]
    order = np.random.default_rng(seed).permutation(len(first))
    order = order[np.argsort(kinds[order], kind="stable")]
    return np.argsort(order)[members], kinds[order]


def deal(groups: np.ndarray, strata: np.ndarray | None, seed: int) -> np.ndarray:
    """Each row's place in a deal of the groups like cards, class by class. Its fold is that modulo k."""
    return _shuffled(groups, strata, seed)[0]


def hold_out(groups: np.ndarray, strata: np.ndarray | None, share: float, seed: int) -> np.ndarray:
    """Mark a random `share` of the groups of each class, but never all of a class."""
    place, kinds = _shuffled(groups, strata, seed)
    start, end = (np.searchsorted(kinds, kinds, side) for side in ("left", "right"))  # type: ignore[call-overload]
    quota = np.minimum(np.floor(share * end) - np.floor(share * start), end - start - 1)
    return (np.arange(len(kinds)) - start < quota)[place]


def stratified_folds(groups: np.ndarray, strata: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold, when every run of k groups with neighboring mean targets is dealt to all k folds."""
    members = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(members)
    fold = np.empty(len(sizes), int)
    deals = rng.random((-(-len(sizes) // k), k)).argsort(axis=1).ravel()
    fold[np.argsort(np.bincount(members, strata) / sizes, kind="stable")] = deals[: len(sizes)]
    return fold[members]
