"""A ratio of two kernel interpolants follows a steep front that one interpolant rings around.

python -m experiments rational    (about 10 seconds)
"""

import warnings
from typing import Any

import numpy as np

from experiments.results import Result, Tolerance
from rbfjax.interpolate import RationalInterpolator, RBFInterpolator, halton

KERNEL, EPSILON, POINTS = "inverse_quadratic", 6.0, 80
SIZES = (20, 30, 40, 50, 60, 70, 80, 100, 120)
LINE = np.linspace(-1, 1, 1000)
PLANE_POINTS = 800


def front(x: np.ndarray) -> np.ndarray:
    return np.tanh(50 * x)


def curved_front(x: np.ndarray) -> np.ndarray:
    return np.tanh(25 * (x[:, 1] - 0.3 - 0.5 * x[:, 0] ** 2))


def errors(function: Any, sites: np.ndarray, x: np.ndarray, epsilon: float | None) -> dict[str, np.ndarray]:
    """Each method's errors at x. Warnings of poles are left to show as errors."""
    values = function(sites)
    with warnings.catch_warnings(action="ignore"):
        plain = RBFInterpolator(sites, values, kernel=KERNEL, epsilon=epsilon, degree=-1)
        ratio = RationalInterpolator(sites, values, KERNEL, epsilon)
        return {"plain": abs(plain(x) - function(x)), "rational": abs(ratio(x) - function(x))}


def largest(*arguments: Any) -> dict[str, float]:
    return {name: float(error.max()) for name, error in errors(*arguments).items()}


def run() -> Result:
    sites = np.linspace(-1, 1, POINTS)
    grid = np.mgrid[0.05:0.95:80j, 0.05:0.95:80j].reshape(2, -1).T
    return Result(
        settings={
            "kernel": KERNEL,
            "epsilon": EPSILON,
            "points": POINTS,
            "sizes": SIZES,
            "plane points": PLANE_POINTS,
        },
        seeds=[],
        numbers={
            "reference": {"plain": 2.5e-2, "rational": 4.1e-4},
            "largest": largest(front, sites, LINE, EPSILON),
        },
        # More or wider kernels are ill-conditioned, so these figures vary with the machine.
        drawing={
            "x": LINE,
            "errors": errors(front, sites, LINE, EPSILON),
            "by size": [largest(front, np.linspace(-1, 1, n), LINE, EPSILON) for n in SIZES],
            "chosen": largest(front, sites, LINE, None),
            "plane": largest(curved_front, halton(PLANE_POINTS), grid, None),
        },
        tolerance=Tolerance(0.05, 1e-6),
    )
