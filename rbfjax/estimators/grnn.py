"""The generalized regression neural network."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from rbfjax import validation
from rbfjax.estimators.smoothing import SmoothingEstimator
from rbfjax.pipeline import deviations
from rbfjax.records import storable


@storable("estimators.GRNN")
class GRNN(RegressorMixin, SmoothingEstimator):
    """Predict the mean of the training targets, weighted by exp(−‖(x − xⱼ) / spread‖²) (Specht, 1991).

    Predictions never leave the targets' range.

    Args:
        spread: A number, or one for each column by position or name, in the table's units; √2 σ for a
            normal kernel of deviation σ. By default leave-one-out chooses, whatever the columns' units.
        per_feature: Choose a spread for each column, rather than one for all in standard deviations.
        steps: The steps of descent on the leave-one-out error. The best step is kept.
        random_state: Beyond 256 rows the choice looks at samples of them; this is their seed.

    >>> GRNN(spread=2**0.5).fit([[0], [1], [2]], [10, 20, 30]).predict([[0], [100]]).round(6).tolist()
    [15.035986, 30.0]
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def leave_one_out(self) -> np.ndarray:
        """The prediction for each training row of positive weight, without it and its copies."""
        return self._left_out()[0]

    def _scored(self, y: np.ndarray) -> np.ndarray:
        """Several targets count alike in the choice of spreads, whatever their units."""
        return y / deviations(y) if y.shape[1] > 1 else y

    def _read_targets(self, y: Any, n_rows: int) -> np.ndarray:
        return validation.as_targets(y, n_rows)
