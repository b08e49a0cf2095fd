"""Regression on tables."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from rbfjax import validation
from rbfjax.estimators.intervals import ErrorBars, fit_error_bars, nearest_distance
from rbfjax.estimators.rbf import HeldOut, RBFEstimator
from rbfjax.pipeline import Scaling, by_deviation
from rbfjax.records import storable


@storable("estimators.RBFRegressor")
class RBFRegressor(RegressorMixin, RBFEstimator):
    """A smooth model of a table that needs no tuning: an ensemble of networks of ellipsoidal units.

    Args:
        n_centers: The units in each network. By default they are added, 64 at a time, while they help.
        n_members: The networks to average, by default from 2 to 6. One, with a few centers, can be read.
        steps: The most Adam steps for each group of units. Held-out rows usually stop them sooner.
        kernel: A kernel that decays with distance, by name or as a function of r².
        random_state: The seed for the folds and for where the centers start.

    Attributes:
        validation_score_: R² on rows that were held out of the member that predicts them.
        baseline_score_: The leave-one-out R² of ridge regression, on the same rows.
        validation_predictions_: The predictions behind `validation_score_`; NaN for rows never held out.
        learning_curve_: The first member's "training" and "validation" errors at each "step", as shares
            of the target's variance.
        linear_share_: The weight of ridge regression in the final blend.

    >>> x = np.linspace(0, 3, 60)[:, None]
    >>> model = RBFRegressor().fit(x, np.sin(x[:, 0]))
    >>> round(float(model.predict([[np.pi / 2]])[0]), 2)
    1.0
    """

    error_bars_: ErrorBars
    has_intervals = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of intervals that hold this share of new targets.

        Their width follows the noise from row to row, and grows with the distance from the training data.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, as in 0.95, not {level}.")
        x, (inputs, body, back) = self._rows(X), self.form_.stages
        predicted, z = self._outputs(x), inputs(x)
        half = self.error_bars_.half_width(
            body.inner.stages[0].apply_in_bulk(z),
            back.inverse(predicted.reshape(len(x), back.width)),
            nearest_distance(z, self.landmarks_),
            level,
        )
        half = (half * back.gain).reshape(predicted.shape)
        return predicted - half, predicted + half

    def _read_targets(self, y: Any, n_rows: int) -> np.ndarray:
        return validation.as_targets(y, n_rows)

    def _target_scaling(self, y: np.ndarray) -> Scaling:
        return by_deviation(y)

    def _calibrate(self, held_out: HeldOut) -> None:
        z, y, predicted, weight = held_out
        u = self.form_.stages[1].inner.stages[0].apply_in_bulk(z)
        self.error_bars_ = fit_error_bars(u, predicted, y, weight, self.landmarks_)

    def _score(self, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
        errors = weight @ (y - predicted.reshape(y.shape)) ** 2
        variation = weight @ (y - np.average(y, axis=0, weights=weight)) ** 2
        return float(np.mean(1 - errors / np.where(variation > 0, variation, np.inf)))
