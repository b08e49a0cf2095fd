"""MATLAB's `newrbe`: a unit on every input, and no error on the training data."""

from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax._runtime.memory import require_memory
from rbfjax.classic.matlab import conventions
from rbfjax.classic.models import RadialModel, fitted
from rbfjax.classic.rows import TrainingSet, design
from rbfjax.data.repeats import distinct, means


def newrbe(x: Any, y: Any, spread: float = 1.0, *, rescale: bool = False) -> RadialModel:
    """Design an exact network (Broomhead and Lowe, 1988).

    Args:
        x: Inputs, a sample in each row.
        y: Targets, with shape (rows,) or (rows, outputs). Those of a repeated input are averaged.
        spread: The distance at which a unit gives ½.
        rescale: Measure each input, and `spread`, in standard deviations.

    >>> newrbe([1, 2, 3], [2.0, 4.1, 5.9]).predict([1.5, 2]).round(4)
    array([2.7808, 4.1   ])
    """
    rows = _merge_repeats(conventions.read(x, y, spread, rescale))
    n = len(rows.x)
    require_memory(48 * n**2, f"newrbe on {n:,} rows", "Use global_ridge, two_stage or newgrnn.")
    basis = conventions.layer(rows, np.arange(n), spread)
    model = fitted(
        "newrbe", rows, basis, *conventions.output_layer(design(basis, rows.x), rows.y), spread=spread
    )
    missed = (
        f"the fit misses its targets by {model.mse**0.5:.2g}" if conventions.misses(rows, model.mse) else ""
    )
    conventions.check_spread(rows, spread, missed=missed)
    return model


def _merge_repeats(rows: TrainingSet) -> TrainingSet:
    first, groups = distinct(rows.x)
    offsets = rows.y - rows.y[first][groups]
    if offsets.any():
        row = np.flatnonzero(offsets.any(axis=1))[0]
        validation.warn(
            f"Rows {first[groups[row]]} and {row} have equal inputs. Such rows' targets are averaged."
        )
    elif len(first) < len(groups):
        validation.warn(
            f"There are only {len(first)} distinct inputs in {len(groups)} rows; each gets one center."
        )
    return rows.take(first)._replace(y=means(groups, rows.y))
