"""Kernel regression on a patch of rows, with units between them: a subset of regressors (Silverman, 1985)."""

from typing import Any, NamedTuple

import numpy as np

from rbfjax._runtime.factoring import on_default_device, raised, solve_lower
from rbfjax._runtime.padding import padded_size
from rbfjax._runtime.precision import dot, namespace
from rbfjax.basis import map_distances, round_units
from rbfjax.kernels import Kernel
from rbfjax.ridge import stable_cholesky

_UNITS_PER_NAT = 4.0
_FEWEST_UNITS = 32
_ROUNDING = 1e-13


class PatchFit(NamedTuple):
    """The centers that a patch uses, by number, their weights, its level, and its held-out predictions."""

    units: np.ndarray
    weights: np.ndarray
    level: np.ndarray
    held_out: np.ndarray


def _covariances(kernel: Kernel, x: Any, centers: Any) -> Any:
    return map_distances(kernel, round_units(centers), x)


def _factor(matrix: Any, added: Any = 0) -> Any:
    return stable_cholesky(raised(matrix, added + _ROUNDING * matrix.diagonal()))[0]


@on_default_device
def _surprises(centers: Any, kernel: Kernel, noise: Any) -> tuple[Any, Any]:
    """The variance of a noisy value at each center, given those before it; and the centers' covariance."""
    covariance = _covariances(kernel, centers, centers)
    return _factor(covariance, noise).diagonal() ** 2, covariance


@on_default_device
def _regress(v: Any, centers: Any, y: Any, root: Any, folds: Any, kernel: Kernel, penalty: Any) -> Any:
    """The weights, and for each of `folds` its rows' errors when it is left out. −1 pads a fold."""
    xp, design = namespace(v), _covariances(kernel, v, centers)
    design *= root
    factor = _factor(dot(design.T, design) + penalty)
    weights = solve_lower(factor, solve_lower(factor, dot(design.T, root * y)), transposed=True)
    residuals, errors = root * y - dot(design, weights), []
    for rows in folds:
        # Woodbury's identity leaves a fold out without another large factorization.
        half = solve_lower(factor, (design[rows] * (rows >= 0)[:, None]).T)
        small = stable_cholesky(xp.eye(len(rows)) - dot(half.T, half))[0]
        errors.append(solve_lower(small, solve_lower(small, residuals[rows]), transposed=True) / root[rows])
    return weights, errors


def fit_patch(
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    folds: list[np.ndarray],
    centers: np.ndarray,
    kernel: Kernel,
    noise: float,
) -> PatchFit:
    """Fit (inputs, targets, weights), and predict the rows of each fold without that fold.

    It keeps the most novel centers (Csató and Opper, 2002), as many as the rows' information calls for: all
    for a rough or exact target, and a few for a smooth and noisy one.
    """
    v, y, weight = rows
    order = np.random.default_rng(0).permutation(len(centers))
    centers, typical = centers[order].astype(float), weight.mean()
    variances, covariance = _surprises(centers, kernel, noise / typical)
    nats = np.log(variances * typical / noise).sum() / 2
    count = padded_size(int(_UNITS_PER_NAT * nats), smallest=_FEWEST_UNITS, steps=8)
    kept = np.sort(np.argsort(-variances, kind="stable")[:count])
    # No unit lies on a row. What the units cannot know there counts as noise (Snelson and Ghahramani, 2006),
    # and is about half of what they cannot know at a new point.
    ridge = (noise + typical * variances[-len(variances) // 10 :].mean()) / 2

    level, held_out = np.average(y, axis=0, weights=weight), np.full(y.shape, np.nan)
    padded = np.full((len(folds), padded_size(max(map(len, folds), default=0), steps=8)), -1)
    for places, fold in zip(padded, folds, strict=True):
        places[: len(fold)] = fold
    penalty = ridge * (covariance if count >= len(centers) else covariance[np.ix_(kept, kept)])
    weights, errors = _regress(
        v.astype(float), centers[kept], y - level, np.sqrt(weight)[:, None], padded, kernel, penalty
    )
    for fold, error in zip(folds, errors, strict=True):
        held_out[fold] = y[fold] - error[: len(fold)]
    return PatchFit(order[kept], weights, level, held_out)
