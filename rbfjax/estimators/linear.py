"""Least squares whose size differs from table to table: in float64, and on a CPU by NumPy."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from rbfjax import ridge, selection
from rbfjax._runtime.factoring import on_default_device
from rbfjax._runtime.precision import dot

_BLOCK = 4096
_RIDGES: Any = np.logspace(-6, 4, 21)
_moments = on_default_device(ridge.moments)


class Linear(NamedTuple):
    """A ridge regression, with a column for each target."""

    slopes: np.ndarray
    bias: np.ndarray
    ridge: float
    held_out: np.ndarray  # each row's prediction from a fit to the other rows
    evidence: np.ndarray  # each slope's size in standard errors, for the target where that is most


def _blocks(n: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, n, _BLOCK))


@on_default_device
def _products(block: Any) -> Any:
    return dot(block.T, block)


def gram(design: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Σ weight · zᵀz over the rows z of the design."""
    total = np.zeros((design.shape[1], design.shape[1]))
    for rows in _blocks(len(design)):
        block = design[rows] * np.sqrt(weight[rows, None])
        total += _products(block)
    return total


def fit_linear(x: Any, y: Any, weight: Any, least_ridge: float = 0.0) -> Linear:
    """Ridge regression with the penalty that has the least leave-one-out error (Allen, 1974)."""
    if x.shape[1] > len(x):
        # The slopes lie in the span of the rows, which is the smaller space.
        axes, triangle = np.linalg.qr(x.T)
        within = fit_linear(triangle.T, y, weight, least_ridge)
        return within._replace(slopes=axes @ within.slopes, evidence=np.zeros(x.shape[1]))
    parts = (_moments(x[rows], y[rows], weight[rows]) for rows in _blocks(len(x)))
    path = selection.ridge_path(reduce(ridge.merge, parts))

    def left_out(rows: slice, ridges: Any) -> Any:
        return selection.path_residuals(path, ridges, x[rows], y[rows], weight[rows])[1]

    sample = slice(None, None, -(-len(x) // _BLOCK))
    allowed = np.maximum(_RIDGES, least_ridge)
    best = allowed[np.argmin(weight[sample] @ (left_out(sample, allowed) ** 2).sum(axis=2))]
    errors = np.concatenate([left_out(rows, best[None])[:, 0] for rows in _blocks(len(x))])
    slopes, bias = map(np.asarray, selection.solve_path(path, best))
    variances = np.outer(path.directions**2 @ (1 / (path.eigenvalues + best)), np.mean(errors**2, axis=0))
    return Linear(
        slopes, bias, float(best), y - errors, (abs(slopes) / np.sqrt(variances + 1e-24)).max(axis=1)
    )
