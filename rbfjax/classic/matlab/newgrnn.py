"""MATLAB's `newgrnn`: a unit on every input, and nothing to solve."""

from typing import Any

import numpy as np

from rbfjax.classic.matlab import conventions
from rbfjax.classic.models import RadialModel
from rbfjax.classic.rows import TrainingSet
from rbfjax.classic.smoother import Smoother


def kernel_means(method: str, rows: TrainingSet, spread: float) -> RadialModel:
    """The model that gives the mean of the rows' targets, weighted by their units."""
    basis = conventions.layer(rows, np.arange(len(rows.x)), spread)
    smoother = Smoother(basis, rows.y.reshape(-1, *rows.output_shape), rows.weight)
    return RadialModel(method, smoother, rows.columns, {"spread": spread})


def newgrnn(
    x: Any, y: Any, spread: float = 1.0, *, rescale: bool = False, sample_weight: Any = None
) -> RadialModel:
    """Design a generalized regression network, a kernel-weighted mean of the targets (Specht, 1991).

    Args:
        x: Inputs, a sample in each row.
        y: Targets, with shape (rows,) or (rows, outputs).
        spread: The distance at which a unit gives ½. `rbfjax.estimators.GRNN` chooses it from the data.
        rescale: Measure each input, and `spread`, in standard deviations.
        sample_weight: One weight for each row.

    >>> newgrnn([1, 2, 3], [2.0, 4.1, 5.9]).predict([1.5]).round(4)
    array([3.3667])
    """
    rows = conventions.read(x, y, spread, rescale, sample_weight)
    conventions.check_spread(rows, spread, gaps=5, diagonals=2)
    return kernel_means("newgrnn", rows, spread)
