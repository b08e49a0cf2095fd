"""The methods that ``rbfjax fit --method`` reaches."""

from typing import NamedTuple


class Method(NamedTuple):
    """Where to find the method for each task, as ``"module:name"``.

    A class is an estimator: ``cls(**settings).fit(frame, y)``. A function takes columns of numbers, as they
    are, and returns a model with `predict`: ``function(x, y, **settings)``.
    """

    regression: str | None = None
    classification: str | None = None


METHODS = {
    "rbf": Method("rbfjax.estimators:RBFRegressor", "rbfjax.estimators:RBFClassifier"),
}
