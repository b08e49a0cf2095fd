"""Orr's local ridge regression: each unit has its own ridge, and an infinite one removes it."""

from typing import Any

import numpy as np
import scipy.linalg

from rbfjax import validation
from rbfjax.classic.models import RadialModel, fitted
from rbfjax.classic.orr.global_ridge import N_CENTERS, fit_ridge
from rbfjax.classic.placing import place
from rbfjax.classic.rows import design, gaussians, merge_copies, read_rows

# The smallest ridge, as a share of the squared length that its unit adds. Less would change nothing.
_SMALLEST = 1e-6
_SETTLED = 1e-3
# A unit that adds less than this share of its squared length adds only rounding error.
_ROUNDING = 1e-20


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
    """Improve the finite `ridges` in place, for centered columns from `n` rows. Returns GCV after each sweep.

    Each unit leaves a QR factorization and returns with its new ridge. Updating the projection itself
    would be cheaper, but loses all its digits on data with little noise.
    """
    size, m = units.shape
    # A column of its own in front keeps the factorization from ever being empty.
    q, r = scipy.linalg.qr(np.roll(scipy.linalg.block_diag(_augmented(units, ridges), 1), 1, axis=1))
    order = [-1, *range(m)]

    def leftover() -> tuple[np.ndarray, float]:
        """S, for which SSᵀ maps targets to residuals, and n − γ."""
        root = q[:size, len(order) :]
        return root, max(n - 1 - size + np.sum(root**2), 1e-9)

    scores: list[float] = []
    while True:
        root, spare = leftover()
        scores.append(n * np.sum((root @ (root.T @ y)) ** 2) / y.shape[1] / spare**2)
        if len(scores) > sweeps or (len(scores) > 1 and scores[-1] >= (1 - _SETTLED) * scores[-2]):
            return np.array(scores)
        for j, unit in enumerate(units.T):
            if j in order:
                q, r = scipy.linalg.qr_delete(q, r, order.index(j), which="col", overwrite_qr=True)
                order.remove(j)
            ridges[j] = _best_ridge(unit, y, *leftover())
            if np.isfinite(ridges[j]):
                column = np.append(unit, ridges[j] ** 0.5 * (np.arange(m + 1) == j))
                q, r = scipy.linalg.qr_insert(q, r, column, len(order), which="col", overwrite_qru=True)
                order.append(j)


def _best_ridge(unit: np.ndarray, y: np.ndarray, root: np.ndarray, alpha: float) -> float:
    """The ridge for unit h that minimizes GCV, given P = root · rootᵀ and α = n − γ without it.

    With v = Ph the unit turns P into P − t vvᵀ, where t = 1 / (ridge + hᵀv). So GCV is
    n (a − 2bt + ct²) / (α − βt)², which has one stationary point in t.
    """
    own = np.sum((unit @ root) ** 2)
    if own <= _ROUNDING * (unit @ unit):
        return np.inf
    v = root @ (unit @ root)
    residuals = root @ (root.T @ y)
    beta, along = v @ v, v @ y
    a, b, c = np.sum(residuals**2), v @ residuals @ along, beta * along @ along
    most = 1 / (own * (1 + _SMALLEST))
    with np.errstate(all="ignore"):
        t = np.array([0, most, np.clip((b * alpha - a * beta) / (c * alpha - b * beta), 0, most)])
        gcv = (a - 2 * b * t + c * t**2) / (alpha - beta * t) ** 2
        return 1 / t[np.argmin(np.nan_to_num(gcv, nan=np.inf))] - own
