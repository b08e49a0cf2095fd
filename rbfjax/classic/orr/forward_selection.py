"""Orr's regularized forward selection: `newrb`'s loop with a ridge, stopped by a criterion."""

import dataclasses
import math
from typing import Any

import numpy as np
import scipy.linalg

from rbfjax import selection, validation
from rbfjax._runtime.memory import require_memory
from rbfjax.classic import orthogonal_least_squares
from rbfjax.classic.models import RadialModel, fitted
from rbfjax.classic.placing import place, search_spreads
from rbfjax.classic.rows import TrainingSet, design, gaussians, merge_copies, one_number, read_rows

N_CANDIDATES = 1024
MAX_CENTERS = 256
# As shares of the total weight. The smallest keeps the weights of nearly dependent units within reach.
_RIDGES = np.logspace(0, -16, 33)
_PATIENCE = 8
# The extended criterion's 2γ. Below 2, because neighboring candidates are hardly separate chances.
_SEARCH = 1.5


def select_units(
    rows: TrainingSet, basis: Any, criterion: str, ridge: float | None, max_centers: int | None
) -> tuple[float, dict[str, Any]]:
    """The criterion's lowest value over subsets of `basis`, and the arguments of `models.fitted` for it.

    The penalty is on the weights of the orthogonalized units, so each is shrunk on its own by
    ‖u‖² / (‖u‖² + ridge), and the errors at every ridge of a grid can be kept up to date.
    """
    validation.one_of("criterion", criterion, selection.CRITERIA)
    one_number("ridge", 1 if ridge is None else ridge)
    n, m = len(rows.x), len(basis.centers)
    if max_centers is None:
        max_centers = min(MAX_CENTERS, max(n // 2, 2))  # Near interpolation no criterion means much.
    limit = min(validation.count("max_centers", max_centers), m)
    require_memory(32 * n * m, f"Selecting among {m:,} units on {n:,} rows", "Pass fewer centers.")
    total = rows.weight.sum()
    ridges = total * _RIDGES if ridge is None else np.array([ridge])
    candidates, means = rows.centered(design(basis, rows.x))
    y, level = rows.centered(rows.y)

    tally = _Tally(ridges, y, rows.weight / total, criterion == "loo")
    values = selection.score(criterion, tally.errors())
    steps: list[orthogonal_least_squares.Step] = []
    scores, picks = [values.min()], [-1]  # At each size: the lowest criterion, and which ridge gives it.

    def merit(correlations: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return np.sum(correlations / (squares + ridges[picks[-1]]), axis=1)

    for step in orthogonal_least_squares.select(candidates.T, y, merit, limit):
        steps.append(step)
        tally.add(step)
        values = selection.score(criterion, tally.errors())
        # The best of many subsets fits noise too, which no criterion sees (Chen and Chen, 2008).
        scores.append(values.min() * math.exp(_SEARCH * math.log(math.comb(m, len(steps))) / n))
        picks.append(int(values.argmin()))
        if len(steps) - np.argmin(scores) >= _PATIENCE:
            break

    size = int(np.argmin(scores))
    # A network needs a unit, so if none helps, one stays with no weight.
    chosen = [step.column for step in steps[:size]] or [0]
    weights = _weights(steps[:size], y, ridges[picks[size]]) if size else np.zeros_like(y[:1])
    log_spreads = basis.log_spreads if len(basis.log_spreads) == 1 else basis.log_spreads[chosen]
    return scores[size], {
        "basis": dataclasses.replace(basis, centers=basis.centers[chosen], log_spreads=log_spreads),
        "weights": weights,
        "bias": level - means[chosen] @ weights,
        "ridge": float(ridges[picks[size]]),
        "criterion": criterion,
        "score": float(scores[size] * n / total),
        "scores": np.array(scores) * n / total,
    }


def _weights(steps: list[orthogonal_least_squares.Step], y: np.ndarray, ridge: float) -> np.ndarray:
    """The chosen units' weights, from the shrunken weights of their orthogonal directions."""
    triangle = np.column_stack([np.pad(s.coordinates, (0, len(steps) - len(s.coordinates))) for s in steps])
    shrink = 1 / (1 + ridge / np.diag(triangle) ** 2)
    explained = np.array([step.direction @ y for step in steps])
    return scipy.linalg.solve_triangular(triangle, shrink[:, None] * explained)


class _Tally:
    """The `selection.Errors` at each ridge, as orthogonal directions are added to a bias."""

    def __init__(self, ridges: np.ndarray, y: np.ndarray, leverage: np.ndarray, by_row: bool) -> None:
        self.ridges = ridges
        self.left = y.copy()  # What no direction explains.
        self.by_row = by_row  # Only leave-one-out needs each row's residual and leverage.
        self.forgone, self.penalized, self.parameters, self.log_volume = np.zeros((4, len(ridges)))
        if by_row:
            self.residuals = np.tile(y, (len(ridges), 1, 1))
            self.leverage = np.tile(leverage, (len(ridges), 1))

    def add(self, step: orthogonal_least_squares.Step) -> None:
        ratios = step.coordinates[-1] ** 2 / self.ridges
        kept = ratios / (1 + ratios)
        explained = step.direction @ self.left
        part = np.outer(step.direction, explained)
        self.left -= part
        self.forgone += np.mean(explained**2) / (1 + ratios) ** 2
        self.penalized += np.mean(explained**2) / (1 + ratios)
        self.parameters += kept
        self.log_volume += np.log1p(ratios)
        if self.by_row:
            self.residuals -= kept[:, None, None] * part
            self.leverage += np.outer(kept, step.direction**2)

    def errors(self) -> selection.Errors:
        left = np.sum(self.left**2) / self.left.shape[1]
        left_out = None
        if self.by_row:
            left_out = np.sum(
                np.mean(self.residuals**2, axis=2) / np.maximum(1 - self.leverage, 1e-15) ** 2, axis=1
            )
        n = np.float64(len(self.left))
        return selection.Errors(
            n, left + self.forgone, left_out, 1 + self.parameters, left + self.penalized, self.log_volume
        )


def forward_selection(
    x: Any,
    y: Any,
    *,
    centers: Any = "sample",
    spread: Any = None,
    ridge: float | None = None,
    criterion: str = "evidence",
    max_centers: int | None = None,
    rescale: bool = True,
    sample_weight: Any = None,
    random_state: int = 0,
) -> RadialModel:
    """Add the unit that most lowers the penalized error, until the criterion stops falling (Orr, 1995a).

    The ridge is chosen again after each unit. `centers` gives the candidates, by default up to 1,024 of the
    inputs; `max_centers` defaults to half the rows, or 256. The other arguments are those of `global_ridge`.
    The model's `scores[k]` is the criterion with k units.
    """
    rows = merge_copies(read_rows(x, y, sample_weight, rescale=rescale))
    candidates = place(rows, centers, None, N_CANDIDATES, random_state)

    def fit(spread: float) -> tuple[float, dict[str, Any]]:
        score, parts = select_units(
            rows, gaussians(candidates, spread * rows.scales), criterion, ridge, max_centers
        )
        return score, {"spread": spread} | parts

    return fitted("forward_selection", rows, **search_spreads(fit, spread, candidates / rows.scales))
