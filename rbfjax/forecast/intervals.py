"""Student's t as the law of forecast errors: its scale and its tails, as backtests show them."""

import numpy as np

# Real errors have heavier tails than normal ones: about those of Student's t with this many degrees.
FREEDOM = 5.0
_PRIOR_WINDOWS = 15  # A series' own intervals count for as much as backtests of this many horizons.
_LEVELS = np.array([0.8, 0.95])


def student_scale(errors: np.ndarray, freedom: float = FREEDOM) -> float:
    """The scale at which 80% and 95% intervals come nearest to covering these errors; 0 if there are none."""
    from scipy.special import stdtrit

    if not len(errors):
        return 0.0
    return float(np.mean(np.quantile(np.abs(errors), _LEVELS) / stdtrit(freedom, (1 + _LEVELS) / 2)))


def calibrate(
    errors: np.ndarray, steps: np.ndarray, owners: np.ndarray, ages: np.ndarray, horizon: int
) -> tuple[np.ndarray, float]:
    """The scale at each step, as a power of the step, and the degrees of freedom.

    `errors` are backtests in units of the scale that their own models expected. `owners` numbers their
    series, and `ages` counts horizons before its end. Few of them move the scale little from 1.
    """
    from scipy.special import stdtrit

    evidence = len(np.unique(owners * 2**20 + ages.astype(int)))
    rows = np.r_[
        np.arange(len(errors)), np.flatnonzero(ages < 1).repeat(2)
    ]  # The last horizon counts thrice.
    errors, steps = errors[rows], steps[rows]
    if not errors.any():
        return np.ones(horizon), FREEDOM
    parts = np.array_split(np.argsort(steps, kind="stable"), min(6, len(steps)))
    places = np.array([np.log(steps[part]).mean() for part in parts])
    sizes = np.log([student_scale(errors[part]) + 1e-3 for part in parts])
    slope = np.cov(places, sizes, bias=True)[0, 1] / (places.var() + 0.01)
    scales = np.exp(
        sizes.mean() + slope * (np.log(np.arange(1, horizon + 1)).clip(max=places.max()) - places.mean())
    )

    relative, options = errors / scales[steps - 1], np.geomspace(2.5, 40, 24)
    (inner, outer), ends = (
        np.quantile(np.abs(relative), _LEVELS),
        stdtrit(options[:, None], (1 + _LEVELS) / 2),
    )
    freedom = options[np.argmin(np.abs(inner * ends[:, 1] / ends[:, 0] - outer))]
    trust = evidence / (evidence + _PRIOR_WINDOWS)
    scales = (scales * max(student_scale(relative, freedom), 1e-3)) ** trust
    return scales, float(1 / (trust / freedom + (1 - trust) / FREEDOM))


def lattice(count: int, start: int = 0) -> np.ndarray:
    """Points (2, count) that cover the unit square more evenly than random ones, from the plastic number."""
    return np.outer([0.7548776662, 0.5698402910], start + np.arange(count)) % 1
