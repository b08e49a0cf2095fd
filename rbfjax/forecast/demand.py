"""Intermittent demand: zeros that no season foretells, and paths of sales that have the forecast rate."""

import numpy as np

from rbfjax.forecast.outliers import is_sparse
from rbfjax.forecast.series import Series

_REMEMBERED = 256  # the last sales, whose sizes the paths draw from


def intermittent_sizes(series: Series, periods: tuple[float, ...]) -> np.ndarray | None:
    """The sizes of recent sales if demand is intermittent. Nights, closed days and a late start are not."""
    values = series.values
    if not is_sparse(values):
        return None
    sold = np.where(np.isnan(values), np.nan, values > 0)
    by_chance = 2 * np.nanvar(sold)
    for lag in (round(period) for period in periods or (1,)):
        changes = np.abs(sold[lag:] - sold[:-lag])
        if np.nansum(changes) < 0.3 * by_chance * np.isfinite(changes).sum():
            return None
    return values[values > 0][-_REMEMBERED:]


def draw_sales(rng: np.random.Generator, rates: np.ndarray, sizes: np.ndarray, n_paths: int) -> np.ndarray:
    """Paths on which a sale comes by chance, with a size from the past. Their mean is the rate."""
    sales = rates / sizes.mean()
    drawn = rng.choice(sizes, (len(rates), n_paths)).T * np.maximum(sales, 1)
    return drawn * (sales > rng.random((len(rates), n_paths)).T)
