"""The half of the default estimators that predicts. It needs no scikit-learn, which takes long to import.

Importing `encoding` and `layers` registers what a model holds. A search would import the other half.
"""

from functools import partial
from typing import Any

import numpy as np

from rbfjax.data import encoding as encoding
from rbfjax.estimators import layers as layers
from rbfjax.estimators.intervals import ErrorBars, nearest_distance
from rbfjax.fitted import Probabilistic, TableModel
from rbfjax.records import build


class IntervalModel(TableModel):
    """A regression whose `form_` standardizes, applies a network to warped rows, and restores the units."""

    error_bars_: ErrorBars
    landmarks_: np.ndarray
    has_intervals = True

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of intervals that hold this share of new targets.

        Their width follows the noise from row to row, and grows with the distance from the training data.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, as in 0.95, not {level}.")
        x, (inputs, _, back, *floor) = self._rows(X), self.form_.stages
        predicted, z, aging = self._outputs(x), inputs(x), self.error_bars_.aging
        values = predicted.reshape(len(x), back.width)
        half = self._half_width(z, back.inverse(values), level)
        half = back.gain * (np.hypot(half, aging.half_width(z, level)) if aging else half)
        lower = np.maximum(values - half, np.where(floor[0].knee > 0, 0, -np.inf) if floor else -np.inf)
        return lower.reshape(predicted.shape), (values + half).reshape(predicted.shape)

    def _half_width(self, z: np.ndarray, predicted: np.ndarray, level: float) -> np.ndarray:
        u = self.form_.stages[1].inner.stages[0].apply_in_bulk(z)
        return self.error_bars_.half_width(u, predicted, nearest_distance(z, self.landmarks_), level)


def _predictor(name: str, bases: tuple[type, ...], /, **fields: Any) -> Any:
    if "form_" not in fields:
        return build(f"estimators.{name}", **fields)
    model = type(name, bases, {})()
    vars(model).update(fields)
    return model


_BASES = {"RBFRegressor": (IntervalModel,), "RBFClassifier": (TableModel, Probabilistic)}
PREDICTORS = {f"estimators.{name}": partial(_predictor, name, bases) for name, bases in _BASES.items()}
"""What `storage.read` can build in place of a stored estimator, for a job that only predicts."""
