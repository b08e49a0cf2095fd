"""Moving windows: a series laid out as the table of its own past values."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def lagged(series: Any, lags: Sequence[int], start: int | None = None) -> Any:
    """One row for each time t from `start` on, holding ``series[t - lag]`` for each lag.

    `start` defaults to the largest lag, so the rows line up with ``series[max(lags):]``. A series of several
    channels, shaped (n, c), gives the channels of the first lag, then those of the next. NumPy arrays stay
    NumPy arrays, and JAX arrays may be traced.

    >>> lagged(np.arange(5), [1, 3])
    array([[2, 0],
           [3, 1]])
    """
    offsets = np.asarray(lags, dtype=int)
    longest = int(offsets.max(initial=0))
    start = longest if start is None else start
    if offsets.min(initial=0) < 0 or start < longest:
        raise ValueError(f"Lags must lie between 0 and the first row's time, {start}; got {list(lags)}.")
    times = np.arange(start, len(series))
    width = offsets.size * int(np.prod(series.shape[1:]))
    return series[times[:, None] - offsets].reshape(times.size, width)
