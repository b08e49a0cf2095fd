"""MATLAB's `newgrnn` and `newpnn`: a unit on every input, and nothing to solve."""

from typing import Any

import numpy as np

from rbfjax.classic import matlab
from rbfjax.classic.models import RadialClassifier, RadialModel, one_hot
from rbfjax.classic.rows import TrainingSet
from rbfjax.classic.smoother import Smoother, with_priors
from rbfjax.fitted import Probabilistic
from rbfjax.records import storable


@storable("classic.ProbabilisticClassifier")
class ProbabilisticClassifier(RadialClassifier, Probabilistic):
    """A classifier whose scores are probabilities."""


def _smoother(method: str, rows: TrainingSet, spread: float) -> RadialModel:
    basis = matlab.layer(rows, np.arange(len(rows.x)), spread)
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
    rows = matlab.read(x, y, spread, rescale, sample_weight)
    matlab.check_spread(rows, spread, gaps=5, diagonals=2)
    return _smoother("newgrnn", rows, spread)


def newpnn(
    x: Any,
    y: Any,
    spread: float = 0.1,
    *,
    priors: Any = "observed",
    rescale: bool = False,
    sample_weight: Any = None,
) -> ProbabilisticClassifier:
    """Design a probabilistic network, in which the class with the largest sum of units wins (Specht, 1990).

    Args:
        x: Inputs, a sample in each row.
        y: A label for each row, or a row of indicators.
        spread: The distance at which a unit gives ½. `rbfjax.estimators.PNN` chooses it from the data.
        priors: "observed" as in MATLAB, "equal", or a value for each class, as a list or a dict.
        rescale: Measure each input, and `spread`, in standard deviations.
        sample_weight: One weight for each row.

    >>> newpnn([[1, 2], [2, 2], [1, 1]], ["a", "b", "c"], spread=1).predict([[2, 1.5]]).tolist()
    ['b']
    """
    classes, indicators = one_hot(y)
    rows = matlab.read(x, indicators, spread, rescale, sample_weight)
    # A narrow spread gives the nearest neighbor's class, which is sound. At 33, MATLAB's units underflow.
    matlab.check_spread(rows, spread, gaps=33, diagonals=2)
    rows = rows._replace(weight=with_priors(rows.y, rows.weight, priors, classes))
    return ProbabilisticClassifier(_smoother("newpnn", rows, spread), classes)
