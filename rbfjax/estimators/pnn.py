"""The probabilistic neural network."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from rbfjax.classic import tuning
from rbfjax.classic.smoother import with_priors
from rbfjax.estimators.classifier import read_labels
from rbfjax.estimators.smoothing import SmoothingEstimator
from rbfjax.fitted import Probabilistic
from rbfjax.records import storable


@storable("estimators.PNN")
class PNN(ClassifierMixin, SmoothingEstimator, Probabilistic):
    """Apply Bayes' rule to a kernel estimate of each class's density (Specht, 1990).

    `priors` is "observed", "equal", or a value for each class, as a dict or in the order of `classes_`.
    The other parameters are the `GRNN`'s; the spreads minimize the leave-one-out Brier score.

    >>> model = PNN(spread=1.0, priors="equal").fit([[0], [0], [1]], ["a", "a", "b"])
    >>> model.predict_proba([[0.5]]).round(3).tolist(), model.predict([[100]]).tolist()
    ([[0.5, 0.5]], ['b'])
    """

    def __init__(
        self,
        spread: Any = None,
        *,
        priors: Any = "observed",
        per_feature: bool = True,
        steps: int = tuning.STEPS,
        random_state: int = 0,
    ) -> None:
        super().__init__(spread, per_feature=per_feature, steps=steps, random_state=random_state)
        self.priors = priors

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities, with a column for each of `classes_`."""
        return super().predict_proba(X)

    def leave_one_out(self) -> np.ndarray:
        """The probabilities for each training row of positive weight, without it and its copies."""
        shares, groups = self._left_out()
        if not (isinstance(self.priors, str) and self.priors == "observed"):
            # A refit would hand the weight of the rows left out to the rest of their class.
            removed = np.zeros((groups.max() + 1, len(self.classes_)))
            np.add.at(removed, groups, self._mean.mass[:, None] * self._mean.weights)
            totals = removed.sum(axis=0)
            shares = shares * totals / (totals - removed[groups]).clip(1e-300)
        return shares / shares.sum(axis=1, keepdims=True)

    def _read_targets(self, y: Any, n_rows: int) -> np.ndarray:
        self.classes_, labels = read_labels(y, n_rows)
        return 1.0 * (labels[:, None] == np.arange(len(self.classes_)))

    def _mass(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return with_priors(y, weight, self.priors, self.classes_)
