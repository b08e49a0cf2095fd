"""Orr's local ridge regression: each unit has its own ridge, and an infinite one removes it."""

from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax.classic.models import RadialModel, fitted
from rbfjax.classic.placing import place
from rbfjax.classic.regularized import N_CENTERS, fit_ridge
from rbfjax.classic.repeats import merge_copies
from rbfjax.classic.rows import design, gaussians, read_rows

# A ridge below this share of what its unit explains could not be taken out again accurately.
_SMALLEST = 1e-6
_SETTLED = 1e-3


def local_ridge(
    x: Any,
    y: Any,
    n_centers: int | None = None,
    *,
    centers: Any = "kmeans",
    spread: Any = None,
    sweeps: int = 20,
    rescale: bool = True,
    sample_weight: Any = None,
    random_state: int = 0,
) -> RadialModel:
    """Start from `global_ridge`, then give each unit in turn the ridge that minimizes GCV (Orr, 1995b).

    The smoothing then varies over the input space. `sweeps` limits the passes over the units; the other
    arguments are those of `global_ridge`. The model has `ridges`, one for each unit that is left, and
    `scores`, GCV before the first sweep and after each.
    """
    rows = merge_copies(read_rows(x, y, sample_weight, rescale=rescale))
    # With a unit on every row, that many free ridges could drive GCV to 0 by interpolating.
    placed = place(rows, centers, n_centers, min(N_CENTERS, max(len(rows.x) // 2, 3)), random_state)
    m = len(placed)
    start = fit_ridge(rows, placed, spread, None, "loo")

    table, means = rows.centered(np.column_stack([design(start["basis"], rows.x), rows.y]))
    # The triangular factor has the same inner products as the columns, in fewer rows.
    units, targets = np.hsplit(np.linalg.qr(table, mode="r"), [m])
    ridges = np.full(m, start["ridge"])
    scores = minimize_gcv(units, targets, ridges, len(rows.x), validation.count("sweeps", sweeps))

    if (kept := np.flatnonzero(np.isfinite(ridges))).size:
        weights = np.linalg.pinv(_augmented(units, ridges))[:, : len(units)] @ targets
    else:  # A network needs a unit, so one stays with no weight.
        kept, weights = np.arange(1), np.zeros_like(targets[:1])
    return fitted(
        "local_ridge",
        rows,
        gaussians(placed[kept], start["spread"] * rows.scales),
        weights,
        means[m:] - means[kept] @ weights,
        spread=start["spread"],
        criterion="gcv",
        score=float(scores[-1] / rows.weight.mean()),
        scores=scores / rows.weight.mean(),
        ridges=ridges[kept],
    )


def _augmented(units: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """The matrix whose plain least squares is ridge regression on the units that are left."""
    kept = np.isfinite(ridges)
    return np.vstack([units[:, kept], np.diag(np.sqrt(ridges[kept]))])


def minimize_gcv(units: np.ndarray, y: np.ndarray, ridges: np.ndarray, n: int, sweeps: int) -> np.ndarray:
    """Improve `ridges` in place, for centered columns from `n` rows, and return GCV after each sweep.

    Let P map targets to residuals without unit h, and v = Ph. With the unit it is P − t vvᵀ, where
    t = 1 / (ridge + hᵀv). So GCV is n (a − 2bt + ct²) / (α − βt)², which has one stationary point in t.
    """
    scores: list[float] = []
    while True:
        fit = np.linalg.qr(_augmented(units, ridges))[0][: len(units)]
        projection = np.eye(len(units)) - fit @ fit.T
        spare = max(n - 1 - np.sum(fit**2), 1e-9)  # n − γ, the trace of P over all the rows.
        residuals = projection @ y
        scores.append(n * np.sum(residuals**2) / y.shape[1] / spare**2)
        if len(scores) > sweeps or (len(scores) > 1 and scores[-1] >= (1 - _SETTLED) * scores[-2]):
            return np.array(scores)
        for j, unit in enumerate(units.T):
            v = projection @ unit
            if unit @ v <= 0 or unit @ v >= ridges[j]:
                continue  # Only rounding is left of this unit.
            v /= 1 - unit @ v / ridges[j]
            own, beta, along = unit @ v, v @ v, v @ y
            old = 1 / (ridges[j] + own)
            without, alpha = residuals + old * np.outer(v, along), spare + old * beta
            a, b, c = np.sum(without**2), v @ without @ along, beta * along @ along
            with np.errstate(all="ignore"):
                most = 1 / (own * (1 + _SMALLEST))
                t = np.array(
                    [0, old, most, np.clip((b * alpha - a * beta) / (c * alpha - b * beta), 0, most)]
                )
                gcv = (a - 2 * b * t + c * t**2) / (alpha - beta * t) ** 2
                new = t[np.argmin(np.where(np.isfinite(gcv), gcv, np.inf))]
                ridges[j] = ridges[j] if new == old else 1 / new - own
            if new != old:
                projection += np.outer((old - new) * v, v)
                residuals, spare = without - new * np.outer(v, along), alpha - new * beta
