"""MATLAB's `newrb`: add units one at a time until the error meets a goal."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rbfjax._runtime.memory import require_memory
from rbfjax.classic import orthogonal_least_squares
from rbfjax.classic.matlab import conventions
from rbfjax.classic.models import RadialModel, fitted
from rbfjax.classic.rows import design, limit_centers, one_number
from rbfjax.data.repeats import distinct


def newrb(
    x: Any,
    y: Any,
    goal: float = 0.0,
    spread: float = 1.0,
    max_neurons: int | None = None,
    *,
    rescale: bool = False,
) -> RadialModel:
    """Design a network by orthogonal least squares, with centers chosen among the inputs.

    Args:
        x: Inputs, a sample in each row.
        y: Targets, with shape (rows,) or (rows, outputs).
        goal: Stop, at two units or more, once the mean squared error is below this. 0 is never met.
        spread: The distance at which a unit gives ½.
        max_neurons: The most units; by default one for each distinct input.
        rescale: Measure each input, and `spread`, in standard deviations.

    Returns:
        A model whose `errors[k]` is the mean squared error with k units, and whose `indices` are the rows
        that became centers, in order.

    >>> newrb([1, 2, 3], [2.0, 4.1, 5.9], goal=0.01).indices
    array([2, 0])
    """
    one_number("goal", goal, zero=True)
    rows = conventions.read(x, y, spread, rescale)
    n = len(rows.x)
    pool = distinct(rows.x)[0]
    limit = limit_centers(max_neurons, len(pool), len(pool), "max_neurons")
    job = f"newrb on {n:,} rows"
    require_memory(
        (8 if len(pool) == n else 16) * n * len(pool),
        job,
        "Use forward_selection, which samples its candidates.",
    )
    units = design(conventions.layer(rows, pool, spread), rows.x)
    candidates = units if len(pool) == n else units.T

    def solve(chosen: list[int]) -> RadialModel:
        require_memory(48 * n * len(chosen), job, "Set a goal, or a lower max_neurons.")
        weights, bias = conventions.output_layer(candidates[chosen].T, rows.y)
        return fitted(
            "newrb",
            rows,
            conventions.layer(rows, pool[chosen], spread),
            weights,
            bias,
            spread=spread,
            goal=goal,
        )

    chosen, errors = [], [np.mean(rows.y.var(axis=0))]
    exhausted = False
    for index, error in _grow(candidates, rows.y, limit):
        chosen.append(index)
        errors.append(error)
        if len(chosen) > 1 and error < goal and (model := solve(chosen)).mse < goal:
            break
    else:
        # MATLAB goes on to the limit even when the remaining units add nothing but rounding error.
        spare = np.setdiff1d(np.arange(len(pool)), chosen)[: limit - len(chosen)].tolist()
        exhausted = bool(spare) or errors[-1] < goal
        chosen, errors = chosen + spare, errors + errors[-1:] * len(spare)
        model = solve(chosen)

    # Weights in floating point may fall short of the projection's error, which is then not claimed.
    model.details.update(
        indices=pool[chosen], errors=np.append(np.maximum(errors[:-1], model.mse), model.mse)
    )
    short = model.mse >= goal if goal else len(chosen) == n and conventions.misses(rows, model.mse)
    failed = exhausted and short and len(pool) == n
    conventions.check_spread(
        rows, spread, missed=f"rounding keeps the error at {model.mse:.2g}" if failed else ""
    )
    return model


def _grow(candidates: np.ndarray, y: np.ndarray, limit: int) -> Iterator[tuple[int, float]]:
    """Each unit in MATLAB's order, and the error once it and a bias are fitted with those before it."""
    energy = np.sum(y**2, axis=0)

    def merit(correlations: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return np.sum((correlations / squares / np.where(energy > 0, energy, 1)) ** 2, axis=1)

    # The bias has no say in the choice, so its column is projected alongside the targets.
    left = np.column_stack([y - y.mean(axis=0), np.ones(len(y))])
    for step in orthogonal_least_squares.select(
        candidates, y, merit, limit, symmetric=len(candidates) == len(y)
    ):
        left -= np.outer(step.direction, step.direction @ left)
        residuals, constant = left[:, :-1], left[:, -1]
        if constant @ constant > 1e-28 * len(y):
            residuals = residuals - np.outer(constant, constant @ residuals / (constant @ constant))
        yield step.column, float(np.mean(residuals**2))
