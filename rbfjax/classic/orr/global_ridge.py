"""Orr's global ridge regression: many fixed units, with the ridge and the spread chosen by a criterion."""

from functools import partial
from typing import Any

import numpy as np

from rbfjax import selection, validation
from rbfjax._runtime.compiling import quick_jit
from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.precision import in_float64
from rbfjax.basis import Basis, units
from rbfjax.classic.models import RadialModel, fitted
from rbfjax.classic.placing import place, search_spreads
from rbfjax.classic.rows import TrainingSet, gaussians, merge_copies, one_number, pad_basis, read_rows
from rbfjax.ridge import basis_moments

N_CENTERS = 256
# As shares of the largest eigenvalue. Below the last, the Gram matrix holds only rounding error.
_RIDGES = np.logspace(2, -12, 57)


@quick_jit
def _path(basis: Basis, x: Array, y: Array, weight: Array, given: Array) -> tuple[Any, ...]:
    """Ridges, with the weights, bias and `Errors` at each. A `given` ridge that is not NaN fills the grid."""
    path = selection.ridge_path(basis_moments(basis, x, y, weight))
    largest = jnp.maximum(path.eigenvalues[-1], 1e-30)
    ridges = jnp.where(jnp.isnan(given), largest * _RIDGES, jnp.maximum(given, 1e-15 * largest))
    solutions = jax.vmap(partial(selection.solve_path, path))(ridges)
    return ridges, *solutions, selection.path_errors(path, ridges, x, y, weight, partial(units, basis))


def fit_ridge(
    rows: TrainingSet, centers: np.ndarray, spread: Any, ridge: float | None, criterion: str, unit: Any = 1.0
) -> dict[str, Any]:
    """The arguments of `models.fitted` for the best ridge and spread on these centers.

    `unit` multiplies the spread, and may have a row for each center.
    """
    validation.one_of("criterion", criterion, selection.CRITERIA)
    one_number("ridge", 1 if ridge is None else ridge, zero=True)
    require_memory(64 * len(centers) ** 2, f"A ridge path of {len(centers):,} units", "Use fewer.")
    data, given = rows.padded(), np.float64(np.nan if ridge is None else ridge)

    def fit(spread: float) -> tuple[float, dict[str, Any]]:
        basis = gaussians(centers, spread * unit * rows.scales)
        ridges, weights, biases, errors = in_float64(_path, pad_basis(basis), *data, given)
        scores = {name: selection.score(name, errors) / rows.weight.mean() for name in selection.CRITERIA}
        best = int(np.argmin(scores[criterion]))
        return scores[criterion][best], {
            "basis": basis,
            "weights": weights[best, : len(centers)].copy(),
            "bias": biases[best],
            "spread": spread,
            "ridge": float(ridges[best] if ridge is None else ridge),
            "parameters": float(errors.parameters[best]),
            "criterion": criterion,
            "score": float(scores[criterion][best]),
            "path": {"ridge": ridges, "parameters": errors.parameters, **scores},
        }

    return search_spreads(fit, spread, centers / rows.scales)


def global_ridge(
    x: Any,
    y: Any,
    n_centers: int | None = None,
    *,
    centers: Any = "kmeans",
    spread: Any = None,
    ridge: float | None = None,
    criterion: str = "loo",
    rescale: bool = True,
    sample_weight: Any = None,
    random_state: int = 0,
) -> RadialModel:
    """Fit Gaussian units under one ridge, trying every ridge for the price of one factorization (Orr, 1996).

    Args:
        x: Inputs, a sample in each row.
        y: Targets, with shape (rows,) or (rows, outputs).
        n_centers: By default every distinct input is a center, up to 256 of them.
        centers: "kmeans", "som" or "sample"; or an array of centers, or a model that has them.
        spread: The distance at which a unit gives 1/e: a number, a list to choose from, or None to search.
        ridge: The penalty on the weights; None chooses it.
        criterion: "loo", "gcv", "bic" or "evidence".
        rescale: Measure each input, and `spread`, in standard deviations.
        sample_weight: One weight for each row.
        random_state: The seed for placing centers.

    Returns:
        A model with its `spread`, `ridge`, effective `parameters` and `score`. Its `path` holds all four
        criteria against the ridge.
    """
    rows = merge_copies(read_rows(x, y, sample_weight, rescale=rescale))
    placed = place(rows, centers, n_centers, N_CENTERS, random_state)
    return fitted("global_ridge", rows, **fit_ridge(rows, placed, spread, ridge, criterion))
