"""A table's encoded rows, read only when they are asked for, so that a memory-mapped one is never held."""

from functools import cached_property
from typing import Any

import numpy as np

from rbfjax.data.encoding import Encoder

_BLOCK_NUMBERS = 2**20


class EncodedRows:
    """Stands for the matrix `encoder.transform(table[used])` wherever it is only indexed by rows."""

    def __init__(self, encoder: Encoder, table: Any, used: np.ndarray) -> None:
        self.encoder, self.table, self.used = encoder, table, used
        self.shape = len(used), len(encoder.outputs)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        wanted = self.used[rows]
        if isinstance(rows, slice):
            return self._encoded(wanted)
        order = np.argsort(wanted)  # A file is read fastest from its start to its end.
        return self._encoded(wanted[order])[np.argsort(order)]

    def _encoded(self, rising: np.ndarray) -> np.ndarray:
        whole = len(rising) == len(self.table) and (np.diff(rising) > 0).all()
        return self.encoder.transform(self.table if whole else self.table.take(rising, axis=0), warn=False)

    @cached_property
    def _bounds(self) -> np.ndarray:
        step = max(1, _BLOCK_NUMBERS // self.shape[1])
        blocks = (self[start : start + step] for start in range(0, len(self), step))
        return np.concatenate([[block.min(axis=0), block.max(axis=0)] for block in blocks])

    def min(self, axis: int) -> np.ndarray:
        """Each column's least value, for axis 0."""
        return self._bounds.min(axis)

    def max(self, axis: int) -> np.ndarray:
        """Each column's greatest value, for axis 0."""
        return self._bounds.max(axis)
