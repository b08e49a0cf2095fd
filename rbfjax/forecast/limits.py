"""The least and the greatest value that a forecast may take."""

from numbers import Real
from typing import Any

import numpy as np

from rbfjax.forecast.series import Series


def read_bounds(series: Series, bounds: Any) -> tuple[float, float]:
    """A user's `bounds` as two numbers. With "auto", a series that was never negative stays so."""
    if isinstance(bounds, str) and bounds == "auto":
        return 0.0 if np.nanmin(series.values) >= 0 and not _is_line(series.values) else -np.inf, np.inf
    pair = (None, None) if bounds is None else tuple(bounds) if np.iterable(bounds) else ()
    if len(pair) != 2 or not all(end is None or isinstance(end, Real) for end in pair):
        raise ValueError(f'bounds must be "auto", None, or a pair such as (0, None), not {bounds!r}.')
    low, high = (
        float(default if end is None else end) for end, default in zip(pair, (-np.inf, np.inf), strict=True)
    )
    if not low < high:
        raise ValueError(f"bounds must give the least value and then a greater one, not {bounds!r}.")
    series.refuse((series.values < low) | (series.values > high), f"which is outside the bounds {bounds!r}.")
    return low, high


def _is_line(values: np.ndarray) -> bool:
    """Whether the values lie exactly on a line, which is a formula and no measured amount."""
    times = np.flatnonzero(~np.isnan(values))
    slopes = np.diff(values[times]) / np.diff(times)
    return bool(np.ptp(slopes) < 1e-9 * np.abs(slopes).max())
