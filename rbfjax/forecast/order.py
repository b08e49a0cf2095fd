"""How many lags an autoregression needs, chosen step for step as R's `nnetar` chooses."""

import math

import numpy as np

from rbfjax.forecast.stl import stl_season


def choose_order(y: np.ndarray, period: int) -> int:
    """The order p by AIC of the series without its gaps and its season, and at least 1."""
    y = fill_gaps(y, period)
    if period > 1 and len(y) > 2 * period:
        y = y - stl_season(y, period)
    return max(aic_order(y), 1)


def lag_set(p: int, seasonal_lags: int, period: int) -> tuple[int, ...]:
    """The lags 1 … p, and the first few multiples of the period.

    >>> lag_set(2, 2, 12)
    (1, 2, 12, 24)
    """
    return tuple(sorted({*range(1, p + 1), *range(period, seasonal_lags * period + 1, period)}))


def autocorrelations(y: np.ndarray, longest: int) -> np.ndarray:
    """Correlations of a series with its own past, at lags 0 … `longest` and with divisor n."""
    spectrum = np.abs(np.fft.rfft(y - y.mean(), 2 * len(y))) ** 2
    covariances = np.fft.irfft(spectrum)[: longest + 1]
    return covariances / (covariances[0] or 1.0)


def aic_order(y: np.ndarray) -> int:
    """The k up to 10 log₁₀ n that minimizes n ln vₖ + 2k, vₖ being the Yule-Walker innovation variance."""
    n = len(y)
    longest = min(n - 1, int(10 * math.log10(n)))
    rho = autocorrelations(y, longest)
    if rho[0] == 0:
        return 0
    # The squared diagonal of this Cholesky factor is what Levinson's recursion yields one order at a time.
    lags = np.arange(longest + 1)
    variances = np.diag(np.linalg.cholesky(rho[np.abs(lags[:, None] - lags)])) ** 2
    return int(np.argmin(n * np.log(variances) + 2 * lags))


def fill_gaps(y: np.ndarray, period: int) -> np.ndarray:
    """Interpolate missing values linearly, around the season where there is one (R's `na.interp`)."""
    known = ~np.isnan(y)
    if known.all():
        return y
    t = np.arange(len(y))
    linear = np.interp(t, t[known], y[known])
    if period == 1 or known.sum() <= 2 * period:
        return linear
    angles = 2 * np.pi * np.outer(t, np.arange(1, min(period // 2, 5) + 1)) / period
    powers = np.vander(np.linspace(-1, 1, len(y)), min(max(len(y) // 10, 1), 6) + 1)
    design = np.hstack([np.cos(angles), np.sin(angles), powers])
    rough = np.where(known, y, design @ np.linalg.lstsq(design[known], y[known], rcond=1e-9)[0])
    season = stl_season(rough, period, robust=True)
    filled = np.where(known, y, np.interp(t, t[known], (y - season)[known]) + season)
    margin = np.ptp(linear) / 2
    return (
        filled if linear.min() - margin <= filled.min() <= filled.max() <= linear.max() + margin else linear
    )
