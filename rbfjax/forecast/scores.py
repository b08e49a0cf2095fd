"""Scores of forecasts. Each takes arrays of one shape, and passes over missing actual values."""

import numpy as np
from numpy.typing import ArrayLike


def naive_error(history: ArrayLike, period: float = 1) -> float:
    """The mean absolute error of repeating the last season, or the last value if no season repeats."""
    y, period = np.asarray(history, float), max(round(period), 1)
    changes = np.abs(y[period:] - y[:-period])
    return float(np.nanmean(np.abs(np.diff(y[~np.isnan(y)])) if np.isnan(changes).all() else changes))


def mase(actual: ArrayLike, forecast: ArrayLike, history: ArrayLike, period: float = 1) -> float:
    """The mean absolute error over the `naive_error` of the history (Hyndman and Koehler, 2006).

    >>> mase([5, 6], [4, 4], history=[0, 2, 4])
    0.75
    """
    y, f = np.asarray(actual, float), np.asarray(forecast, float)
    return _mean(y, _ratio(np.abs(y - f), naive_error(history, period)))


def smape(actual: ArrayLike, forecast: ArrayLike) -> float:
    """The mean of 200 |y - f| / (|y| + |f|), in percent."""
    y, f = np.asarray(actual, float), np.asarray(forecast, float)
    return _mean(y, _ratio(200 * np.abs(y - f), np.abs(y) + np.abs(f)))


def coverage(actual: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> float:
    """The share of values that lie in their intervals."""
    y = np.asarray(actual, float)
    return _mean(y, (np.asarray(lower) <= y) & (y <= np.asarray(upper)))


def _ratio(error: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    """No error scores 0, even against a scale of 0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(error == 0, 0, error / scale)


def _mean(actual: np.ndarray, terms: np.ndarray) -> float:
    if terms.shape != actual.shape:
        raise ValueError(f"The actual values have shape {actual.shape}, and the forecasts must match it.")
    return float(terms[~np.isnan(actual)].mean())
