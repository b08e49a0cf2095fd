"""Choose a ridge without refitting: the whole path from one factorization, and criteria along it (Orr, 1996).

Each criterion estimates the variance of the error on new data, so lower is better and models of any size
compare. Sample weights scale squared errors; a row counts as one observation, or as none at weight 0.
The path comes from the Gram matrix, so use float64 for ridges below about 1e-5 of its largest eigenvalue.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rbfjax._runtime.deferred import Array, jnp
from rbfjax._runtime.precision import dot, namespace
from rbfjax._runtime.tiling import fold_rows
from rbfjax.ridge import Moments


class Errors(NamedTuple):
    """What the criteria need of a linear smoother with a bias, as NumPy or JAX arrays of any one shape."""

    rows: Any  # n
    residual: Any  # Σw e², averaged over the outputs
    left_out: Any  # Σw (e / (1 − leverage))², likewise
    parameters: Any  # γ, the trace of the hat matrix
    penalized: Any  # `residual` plus the ridge penalty
    log_volume: Any  # ln det(I + Gram / ridge)


def _per_spare_row(errors: Errors) -> Any:
    return 1 / (errors.rows - errors.parameters).clip(1e-9)


def leave_one_out(errors: Errors) -> Any:
    """The mean squared error of predicting each row from all the others."""
    return errors.left_out / errors.rows


def gcv(errors: Errors) -> Any:
    """Generalized cross-validation, n · SSE / (n − γ)² (Golub, Heath and Wahba, 1979)."""
    return errors.rows * errors.residual * _per_spare_row(errors) ** 2


def bic(errors: Errors) -> Any:
    """Schwarz's criterion in Orr's form, (n + (ln n − 1) γ) / (n − γ) · SSE / n."""
    n, log = errors.rows, errors.residual.__array_namespace__().log
    return (n + (log(n) - 1) * errors.parameters) * _per_spare_row(errors) * errors.residual / n


def evidence(errors: Errors) -> Any:
    """The marginal likelihood L at the best noise variance, as L^(−2 / (n − 1)) / 2πe (MacKay, 1992).

    The weights are normal with variance noise / ridge. The bias has a flat prior, which costs one row.
    """
    spare, exp = (errors.rows - 1).clip(1), errors.residual.__array_namespace__().exp
    return errors.penalized / spare * exp(errors.log_volume / spare)


CRITERIA: dict[str, Callable[[Errors], Any]] = {
    "loo": leave_one_out,
    "gcv": gcv,
    "bic": bic,
    "evidence": evidence,
}


def score(criterion: str, errors: Errors) -> Any:
    """The criterion to minimize. GCV and BIC fall again near interpolation, so they are infinite there."""
    values = CRITERIA[criterion](errors)
    trusted = (criterion not in ("gcv", "bic")) | (errors.parameters <= 1 + errors.rows / 2)
    return values.__array_namespace__().where(trusted, values, float("inf"))


class Path(NamedTuple):
    """The eigendecomposition of a centered Gram matrix, which solves for every ridge at once."""

    sums: Moments
    eigenvalues: Array  # (columns,), rising
    directions: Array  # (columns, columns)
    projections: Array  # of the targets on the directions, (columns, outputs)


def ridge_path(sums: Moments) -> Path:
    """Factorize the moments from `ridge.moments` or `ridge.basis_moments`."""
    eigenvalues, directions = namespace(sums.gram).linalg.eigh(sums.gram)
    return Path(sums, eigenvalues.clip(0), directions, dot(directions.T, sums.cross))


def solve_path(path: Path, ridge: Array) -> tuple[Array, Array]:
    """The weights (columns, outputs) and the bias at one ridge, as `ridge.solve` gives them."""
    weights = dot(path.directions, path.projections / (path.eigenvalues + ridge)[:, None])
    return weights, path.sums.target_mean - dot(path.sums.mean, weights)


def path_residuals(path: Path, ridges: Array, design: Array, y: Array, weight: Array) -> tuple[Array, Array]:
    """The residuals and the leave-one-out residuals of training rows, each (rows, ridges, outputs)."""
    rotated, inverse = dot(design - path.sums.mean, path.directions), 1 / (path.eigenvalues[:, None] + ridges)
    coefficients = inverse[:, :, None] * path.projections[:, None, :]
    fitted = dot(rotated, coefficients.reshape(len(inverse), -1)).reshape(len(y), len(ridges), -1)
    residuals = (y - path.sums.target_mean)[:, None, :] - fitted
    leverage = weight[:, None] * (1 / path.sums.weight + dot(rotated**2, inverse))
    return residuals, residuals / (1 - leverage).clip(np.finfo(y.dtype).eps)[:, :, None]


def path_errors(
    path: Path,
    ridges: Array,
    x: Array,
    y: Array,
    weight: Array,
    design: Callable[[Array], Array] = lambda rows: rows,
) -> Errors:
    """The `Errors` at each of the positive `ridges`, from one pass over the training rows.

    `y` has shape (rows, outputs). `design` maps a tile of `x` to its design matrix; by default `x` is that.
    """

    def tile(rows: tuple[Array, Array], weight: Array) -> list[Array]:
        both = path_residuals(path, ridges, design(rows[0]), rows[1], weight)
        return [dot(weight, jnp.mean(residuals**2, axis=2)) for residuals in both]

    residual, left_out = fold_rows(tile, (x, y), weight, len(path.eigenvalues) + len(ridges) * y.shape[1])
    ratios = path.eigenvalues[:, None] / ridges
    penalty = dot(jnp.mean(path.projections**2, axis=1), 1 / (1 + ratios) ** 2) / ridges
    return Errors(
        jnp.sum(weight > 0, dtype=y.dtype),
        residual,
        left_out,
        1 + jnp.sum(ratios / (1 + ratios), axis=0),
        residual + penalty,
        jnp.sum(jnp.log1p(ratios), axis=0),
    )
