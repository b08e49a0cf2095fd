"""The width, the smoothing and the scaling that give the smallest leave-one-out error."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rbfjax import kernels
from rbfjax.interpolate.checks import sizes, spacing
from rbfjax.interpolate.neighbors import Neighborhoods, kd_tree
from rbfjax.interpolate.surface import TOLERANCE, Problem

# Gives a problem's leave-one-out errors, and the misses of the solves behind them.
LeaveOneOut = Callable[[Problem], tuple[np.ndarray, np.ndarray]]
Point = tuple[float, ...]

_SCORED = 1000
# A step must bring the error below this share of the best, so that the search ends on a plateau.
_GAIN = 0.9995


class _Axis(NamedTuple):
    """A direction of the search, in octaves."""

    number: int
    step: float
    low: float
    high: float


def sample_rows(n: int) -> np.ndarray:
    """The sites at which a local method is scored."""
    return np.arange(n) if n <= _SCORED else np.random.default_rng(0).choice(n, _SCORED, replace=False)


def choose(
    problem: Problem, leave_one_out: LeaveOneOut, *, width: bool, smoothing: bool
) -> tuple[float, float]:
    """The best epsilon, and the best factor for `problem.smoothing`; what is not asked for stays as it is.

    The search is in octaves: of epsilon times the sites' spacing, and of the smoothing over the kernel's
    size at that spacing. Settings whose solve is not accurate are never chosen.
    """
    gap = spacing(problem.sites)
    extent = max(float(np.linalg.norm(np.ptp(problem.sites, axis=0))), gap)

    def settings(point: Point) -> tuple[float, float]:
        epsilon = 2 ** point[0] / gap if width else problem.epsilon
        size = sizes(problem.kernel, epsilon * gap * np.arange(3)).max()
        return float(epsilon), float(size * 2 ** point[1]) if smoothing else 1.0

    @functools.cache
    def score(point: Point) -> float:
        epsilon, factor = settings(point)
        trial = dataclasses.replace(problem, epsilon=epsilon, smoothing=factor * problem.smoothing)
        errors, misses = leave_one_out(trial)
        error = float(np.sqrt(np.mean(errors**2)) + misses.max())
        return error if misses.max() <= TOLERANCE / 10 and math.isfinite(error) else math.inf

    point: Point = (0.0, -4.0)
    if len(problem.sites) < 2:
        return settings(point)
    # Kernels narrower than the spacing score well on noise, as spikes on a constant. They are a last resort.
    narrowest = next((octave for octave in range(21) if not width or score((octave, -4)) < math.inf), 0)
    axes = []
    if width:
        axes.append(_Axis(0, step=1, low=math.log2(gap / extent) - 5, high=narrowest))
    if smoothing:
        axes.append(_Axis(1, step=4, low=-48, high=72))
    point = (narrowest, -4.0)
    # The error can have several dips. Where trials are cheap, look for them in smaller steps.
    cheap = len(problem.sites) <= 500 and len(axes) == 1
    for share, patience in ((0.5, 6), (0.25, 1), (0.125, 1)) if cheap else ((1, 3), (0.5, 1), (0.25, 1)):
        while True:
            start = point
            for axis in axes:
                point = _walk(score, point, axis._replace(step=share * axis.step), patience)
            if point == start or len(axes) == 1:
                break
    return settings(point)


def _walk(score: Callable[[Point], float], start: Point, axis: _Axis, patience: int) -> Point:
    """Step each way along an axis until `patience` steps in a row bring no gain."""
    best = start
    for move in (-axis.step, axis.step):
        position, waited = start[axis.number] + move, 0
        while axis.low <= position <= axis.high and waited < patience:
            point = (position, start[1]) if axis.number == 0 else (start[0], position)
            if score(point) < _GAIN * score(best):
                best, waited = point, 0
            elif score(best) < math.inf:
                waited += 2 if score(point) == math.inf else 1
            position += move
    return best


def prefers_rescaling(problem: Problem, scale: np.ndarray) -> bool:
    """Whether axes of very different extents predict clearly better when divided by `scale`."""
    n, d = problem.sites.shape
    if scale.max() < 2 * scale.min() or n < d + 3:
        return False

    def error(sites: np.ndarray) -> float:
        # The linear kernel has no width to choose, and close sites do not upset it.
        plain = Problem(sites, problem.values, np.zeros(n), 1.0, kernels.linear, 0, problem.on_sphere)
        errors, _ = Neighborhoods(plain, min(n - 1, 20)).leave_one_out(sample_rows(n), kd_tree(sites))
        return float(np.mean(errors**2))

    return error(problem.sites / scale) < 0.8 * error(problem.sites)
