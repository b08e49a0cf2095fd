"""Classification on tables."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from rbfjax import validation
from rbfjax.estimators.calibration import fit_link, fit_pool
from rbfjax.estimators.ensemble import MergedMembers
from rbfjax.estimators.layers import Layers
from rbfjax.estimators.rbf import CalibrationRows, RBFEstimator
from rbfjax.fitted import Probabilistic
from rbfjax.pipeline import Chain, Scaling, Skip
from rbfjax.records import storable


def read_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes and each row's place among them, refusing what looks like a quantity."""
    column_or_1d(np.asarray(y), warn=True)
    classes, labels = validation.as_labels(y, n_rows)
    if classes.dtype.kind == "f":
        check_classification_targets(classes)
    validation.enough_of_each(classes, n_rows)
    return classes, labels


@storable("estimators.RBFClassifier")
class RBFClassifier(ClassifierMixin, RBFEstimator, Probabilistic):
    """`RBFRegressor`'s ensemble, fitted to indicators of the classes and calibrated on held-out rows.

    A logistic regression is pooled with it, as far as those rows favor that.
    It has the regressor's parameters and attributes, with accuracy in place of R², and `classes_`.

    >>> x = np.linspace(-3, 3, 60)[:, None]
    >>> RBFClassifier().fit(x, np.where(abs(x[:, 0]) < 1, "in", "out")).predict([[0.0], [2.0]]).tolist()
    ['in', 'out']
    """

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities, with a column for each of `classes_`."""
        return super().predict_proba(X)

    def _read_targets(self, y: Any, n_rows: int) -> np.ndarray:
        self.classes_, labels = read_labels(y, n_rows)
        return (labels[:, None] == np.arange(len(self.classes_) == 2, len(self.classes_))).astype(float)

    def _target_scaling(self, y: np.ndarray) -> Scaling:
        # One scale for all classes keeps a rare class from weighing as much as a common one.
        return Scaling.of(y.mean(axis=0), np.full(y.shape[1], np.sqrt(y.var(axis=0).mean()) or 1.0))

    def _classes(self, y: np.ndarray) -> np.ndarray:
        return _labels(y)

    def _calibrate(self, held_out: CalibrationRows, merged: MergedMembers) -> np.ndarray:
        (inputs, body, back), (_, y, predicted, weight, some, _) = self.form_.stages, held_out
        labels = _labels(back(y))
        link, pool = fit_link(back(predicted), labels, weight), None
        if (logits := merged.logits) is not None:
            columns = np.hstack([back(predicted), logits.held_out[some]])
            pool = fit_pool(link, columns, labels, weight)
        if pool is None or logits is None:
            self.form_ = Chain((inputs, body, back, link))
            return link(back(merged.held_out))
        more = (0, logits.coefficients.shape[1])
        layers = Layers(merged.network, merged.fine, logits.coefficients)
        body = Skip(Chain((merged.warp, layers)), np.pad(body.slopes, ((0, 0), more)), body.limits)
        wider = Scaling(
            np.pad(back.origin, more), np.pad(back.gain, more, constant_values=1), np.pad(back.level, more)
        )
        self.form_ = Chain((inputs, body, wider, pool))
        return pool(np.hstack([back(merged.held_out), logits.held_out]))

    def _score(self, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
        return float(np.average(_labels(predicted) == _labels(y), weights=weight))


def _labels(indicators: np.ndarray) -> np.ndarray:
    return indicators.argmax(axis=1) if indicators.shape[1] > 1 else (indicators[:, 0] > 0.5).astype(int)
