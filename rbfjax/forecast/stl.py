"""The season of a series by STL (Cleveland et al., 1990), with the settings of R's `mstl`.

R's choice of lags depends on these exact settings, and statsmodels' STL refuses them for odd periods.
"""

import math

import numpy as np

SEASONAL_WINDOW = 11


def stl_season(y: np.ndarray, period: int, robust: bool = False) -> np.ndarray:
    """Alternate between smoothing each season's own subseries and smoothing what is left as the trend."""
    trend_window = math.ceil(1.5 * period / (1 - 1.5 / SEASONAL_WINDOW)) | 1
    trend, weights = np.zeros_like(y), np.ones_like(y)
    for _ in range(16 if robust else 2):
        cycles = np.empty(len(y) + 2 * period)
        for phase in range(period):
            values, trust = (y - trend)[phase::period], weights[phase::period]
            cycles[phase::period] = _loess(values, trust, SEASONAL_WINDOW, linear=False, beyond=1)
        slow = cycles
        for width in (period, period, 3):
            slow = np.convolve(slow, np.ones(width) / width, mode="valid")
        season = cycles[period:-period] - _loess(slow, np.ones_like(y), period | 1)
        trend = _loess(y - season, weights, trend_window)
        misses = np.abs(y - season - trend)
        if robust and np.median(misses) > 0:
            # The floor leaves a window of nothing but outliers with an average.
            weights = np.maximum(1 - (misses / (6 * np.median(misses))) ** 2, 1e-6) ** 2
    return season


def _loess(
    y: np.ndarray, weights: np.ndarray, window: int, linear: bool = True, beyond: int = 0
) -> np.ndarray:
    """Local lines or means under tricube weights, at each time and `beyond` times past both ends."""
    n, width = len(y), min(window, len(y))
    at = np.unique([-beyond, *range(0, n, math.ceil(window / 10)), n - 1, n - 1 + beyond])
    near = np.clip(at - window // 2, 0, n - width)[:, None] + np.arange(width)
    offsets = near - at[:, None]
    reach = np.abs(offsets).max(axis=1, keepdims=True) + (window - width) // 2
    shares = (1 - np.abs(offsets / reach) ** 3) ** 3 * weights[near]
    shares /= shares.sum(axis=1, keepdims=True)
    if linear:
        middle = (shares * offsets).sum(axis=1, keepdims=True)
        variance = (shares * (offsets - middle) ** 2).sum(axis=1, keepdims=True)
        variance[np.sqrt(variance) <= 0.001 * (n - 1)] = np.inf
        shares *= 1 - middle * (offsets - middle) / variance
    return np.interp(np.arange(-beyond, n + beyond), at, (shares * y[near]).sum(axis=1))
