"""Judge a table that has a time column on rows later than all that were fitted (Tashman, 2000)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rbfjax.data.cells import TIME
from rbfjax.data.encoding import Encoder

_ORIGINS, _HORIZON = (0.4, 0.6, 0.8), 0.2
_FEW_TIMES = 20


class LaterRows(NamedTuple):
    """Standardized rows, each predicted from those up to an origin that it lies `ahead` of."""

    column: int
    end: float  # the last time
    z: np.ndarray
    y: np.ndarray
    predicted: np.ndarray
    ahead: np.ndarray


def time_column(encoder: Encoder, x: np.ndarray) -> int | None:
    """The encoded column that holds dates, or numbers in order under a name such as "year"."""
    found = []
    for index, column in enumerate(encoder.columns):
        if column.kind == "date" or (column.kind == "number" and TIME.fullmatch(column.name)):
            steps = np.diff(times := x[:, (place := int(np.searchsorted(encoder.sources, index)))])
            in_order = (steps >= 0).all() or (steps <= 0).all()
            if (in_order or column.kind == "date") and len(np.unique(times)) >= _FEW_TIMES:
                found.append((not in_order, place))
    return min(found)[1] if found else None


def rolling_origins(times: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows up to an origin and those just after it, for a few origins. The last reaches the end."""
    for origin in _ORIGINS:
        start, end = np.quantile(times, [origin, min(origin + _HORIZON, 1)], method="lower")
        if (later := (times > start) & (times <= end)).any():
            yield np.flatnonzero(times <= start), np.flatnonzero(later)
