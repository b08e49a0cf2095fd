"""Pad rows to a few sizes, so that a new row count rarely compiles a new program."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rbfjax._runtime.deferred import jax

_BATCH_ROWS = 2**16


def padded_size(n: int, *, smallest: int = 8, steps: int = 1) -> int:
    """The next size on a ladder with `steps` rungs (1, 2, 4…) to each doubling.

    >>> [padded_size(n) for n in (1, 9, 100)], padded_size(70, steps=4)
    ([8, 16, 128], 80)
    """
    n = max(n, smallest)
    rung = max(1, 2 ** (n - 1).bit_length() // (2 * steps))
    return -(-n // rung) * rung


def pad_rows(array: np.ndarray, size: int) -> np.ndarray:
    """The array with its first row repeated at the end, up to `size` rows. Give those rows weight 0."""
    if len(array) == size:
        return array
    padded = np.empty((size, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    padded[len(array) :] = array[0] if len(array) else 0
    return padded


def call_padded(function: Callable[[np.ndarray], Any], x: np.ndarray) -> Any:
    """A jitted row-by-row `function(x)` as NumPy, for any number of rows, from a few compiled shapes."""
    parts = []
    for start in range(0, max(len(x), 1), _BATCH_ROWS):
        batch = x[start : start + _BATCH_ROWS]
        n = len(batch)
        size = padded_size(n, smallest=16, steps=1 if n < 1024 else 4)
        parts.append(jax.tree.map(lambda a, n=n: np.asarray(a)[:n], function(pad_rows(batch, size))))
    return jax.tree.map(lambda *pieces: np.concatenate(pieces), *parts)
