"""Rows that repeat, and which of them must be held out together.

A score should hold for new rows. So a held-out row may leave a twin among the fitted rows only if new rows
will meet their twins too. Repeats of that kind are replicates. All others are copies.
"""

import numpy as np

# Fewer different inputs than this cannot be judged by one another.
_FEW_INPUTS = 12
# Targets that differ by less than this share of their variance are near copies.
_NEAR = 0.01
_BLOCK = 8192
_SURVEYED_ROWS = 2**17


def sort_key(a: np.ndarray) -> np.ndarray:
    """One number for each row, which equal rows share and which does not depend on the columns' units."""
    low = a.min(axis=0)
    span = a.max(axis=0) - low.astype(float)
    factors = np.random.default_rng(0).uniform(1, 2, a.shape[1]) / np.where(span > 0, span, 1)
    return np.concatenate(
        [((a[i : i + _BLOCK] - low) * factors).sum(axis=1) for i in range(0, len(a), _BLOCK)]
    )


def distinct(x: np.ndarray, key: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each set of equal rows, in order, and for every row the number of its set.

    `key` is their `sort_key`, if that is at hand.
    """
    # Rows sort much faster as bytes than column by column, and faster still as one number.
    with np.errstate(all="ignore"):
        key = sort_key(x) if key is None else key
        order = np.argsort(key)
        tied = ~(np.diff(key[order]) > 0)
    equal = np.arange(len(x))
    if not tied.any():
        return equal, equal.copy()
    doubtful = np.sort(order[np.r_[tied, False] | np.r_[False, tied]])
    rows = np.ascontiguousarray(x[doubtful] + 0)  # Adding zero turns −0 into 0.
    keys = rows.view(f"V{rows.itemsize * x.shape[1]}").ravel()
    _, first, sets = np.unique(keys, return_index=True, return_inverse=True)
    equal[doubtful] = doubtful[first][sets]
    return np.unique(equal, return_inverse=True)


def means(sets: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """The weighted mean of the rows of `y` in each numbered set. It is exact where they agree."""
    weight = np.ones(len(y)) if weight is None else weight
    base = y[np.unique(sets, return_index=True)[1]]
    share = weight / np.bincount(sets, weight)[sets]
    return base + np.column_stack([np.bincount(sets, share * offset) for offset in (y - base[sets]).T])


def are_replicates(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether rows with equal inputs are separate observations, of inputs that new rows will have too.

    They are not if two columns each nearly identify the inputs, as measurements do. Otherwise they are if
    their targets differ as independent draws would, or if the inputs are few or fill the grid of their
    columns' values while the targets take few values too. Writing any row again changes nothing.
    """
    first, inputs = distinct(x)
    some = first[:: -(-len(first) // _SURVEYED_ROWS)]
    levels = np.array([len(np.unique(column)) for column in x[some].T])
    identifying = np.count_nonzero(2 * levels > len(some))
    if identifying > 1 or len(first) < _FEW_INPUTS:
        return bool(identifying < 2)
    rows = distinct(np.column_stack([inputs, y]))[0]
    y = (y - y[0]) / np.where(np.ptp(y, axis=0) > 0, np.ptp(y, axis=0), 1)
    scatter = ((y[rows] - means(inputs[rows], y[rows])[inputs[rows]]) ** 2).sum(axis=0)
    # Pooled over all inputs, so that a few rows that meet by chance do not speak for a table of copies.
    if (scatter > _NEAR * len(rows) * y[rows].var(axis=0)).any():
        return True
    fills_grid = np.log(levels).sum() <= np.log(2 * len(first))
    return bool(fills_grid and not identifying and 2 * len(distinct(y)[0]) <= len(first))


def times_written(counts: np.ndarray) -> float:
    """The k for which distinct rows with these counts, or total weights, are a table written k times."""
    whole = (counts % 1 == 0).all() and counts.max() < 2**53
    return float(np.gcd.reduce(counts.astype(int)) if whole else counts.min())


def copy_groups(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row, a number from 0 that it shares with its copies."""
    (first, inputs), y = distinct(x), y.reshape(len(y), -1)
    if len(first) == len(x) or not are_replicates(x, y):
        return inputs
    rows = distinct(np.column_stack([inputs, y]))[1]
    counts, order = np.bincount(rows), np.argsort(rows, kind="stable")
    k = times_written(counts)
    if len(x) < k * _FEW_INPUTS:
        return np.arange(len(x))
    return distinct(np.argsort(order)[:, None] // k)[1]
