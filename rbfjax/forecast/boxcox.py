"""The Box-Cox transform (Box and Cox, 1964), and the choice of its λ (Guerrero, 1993)."""

from typing import Any

import numpy as np

from rbfjax._runtime.precision import namespace


def transform(y: np.ndarray, power: float | None) -> np.ndarray:
    """ln y for λ = 0, otherwise sign(y) |y|^λ / λ. `None` leaves y as it is.

    The customary shift of -1/λ is left out: no model here notices it, and it would round tiny powers away.
    """
    if power is None:
        return y
    return np.log(y) if power == 0 else np.sign(y) * np.abs(y) ** power / power


def inverse(z: Any, power: float | None) -> Any:
    """Undo `transform`, in NumPy or in JAX. For λ < 0, values past its limit of 0 give infinity."""
    if power is None:
        return z
    xp = namespace(z)
    with np.errstate(divide="ignore", over="ignore"):
        if power == 0:
            return xp.exp(z)
        size = xp.abs(power * z) ** (1 / power)
    return xp.sign(z) * size if power > 0 else xp.where(z < 0, size, np.inf)


def expectation(z: Any, deviation: Any, power: float | None, bounds: Any) -> Any:
    """The mean of `inverse(z + error)` for normal errors, by Gauss-Hermite quadrature, within the bounds."""
    xp, median = namespace(z, bounds), inverse(z, power)
    if power is not None and power >= 0:  # With λ < 0 the mean is infinite, and the median stands for it.
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        around = inverse(z[..., None] + deviation * nodes, power) - median[..., None]
        median = median + (around * (weights / weights.sum())).sum(axis=-1)
    return xp.clip(median, *bounds)


def reach(y: np.ndarray, power: float | None) -> np.ndarray:
    """The transformed values that lie just under the range of y below and above it."""
    low, high = np.nanmin(y), np.nanmax(y)
    margin = 0.99 * (high - low)
    ends = np.array([low - margin, high + margin])
    with np.errstate(all="ignore"):
        return np.where((ends <= 0) & (power is not None and power <= 0), -np.inf, transform(ends, power))


def guerrero(y: np.ndarray, period: int = 1, lower: float = -0.9, upper: float = 2.0) -> float:
    """The λ that makes sd / mean^(1 - λ) most nearly the same in every block of one period.

    The default range is that of R's ``lambda="auto"``; ``BoxCox.lambda`` has ``lower=-1``. A series too
    short or too flat to show how its spread follows its level gets λ = 1.
    """
    from scipy.optimize import minimize_scalar

    width = max(2, period)
    blocks = y[len(y) % width :].reshape(-1, width)
    blocks = blocks[np.isfinite(blocks).sum(axis=1) > 1]
    means, spreads = np.nanmean(blocks, axis=1), np.nanstd(blocks, axis=1, ddof=1)
    means, spreads = means[means > 0], spreads[means > 0]
    if len(y) <= 2 * period or len(means) < 2 or not spreads.any():
        return 1.0
    means = means / means.mean()

    def variation(power: float) -> float:
        ratios = spreads / means ** (1 - power)
        return ratios.std(ddof=1) / ratios.mean()

    bounds = (max(lower, 0.0) if np.nanmin(y) <= 0 else lower, upper)
    return float(minimize_scalar(variation, bounds=bounds, method="bounded").x)
