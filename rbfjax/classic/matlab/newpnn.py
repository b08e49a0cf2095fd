"""MATLAB's `newpnn`: a unit on every input, and the class with the largest sum wins."""

from typing import Any

from rbfjax.classic.matlab import conventions
from rbfjax.classic.matlab.newgrnn import kernel_means
from rbfjax.classic.models import ProbabilisticClassifier, one_hot
from rbfjax.classic.smoother import with_priors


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
    rows = conventions.read(x, indicators, spread, rescale, sample_weight)
    # A narrow spread gives the nearest neighbor's class, which is sound. At 33, MATLAB's units underflow.
    conventions.check_spread(rows, spread, gaps=33, diagonals=2)
    rows = rows._replace(weight=with_priors(rows.y, rows.weight, priors, classes))
    return ProbabilisticClassifier(kernel_means("newpnn", rows, spread), classes)
