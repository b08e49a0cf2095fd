"""Scores other than a sweep's own: scikit-learn's by name, and functions."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, log_loss, make_scorer

from rbfjax.sweeps.grid import own_label


class _Regressor(RegressorMixin, BaseEstimator):
    """A fitted model with the tags that scikit-learn's scorers ask for."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)


class _Classifier(ClassifierMixin, _Regressor):
    """The same for classes."""


class Scorer(NamedTuple):
    """A score's name, and `function(model, x, y)`, of which more is better."""

    name: str
    function: Callable[..., float]

    @classmethod
    def of(cls, scoring: Any, y: np.ndarray) -> "Scorer":
        """From a name, a scorer, or a metric of (y_true, y_pred), which is negated if it is an error."""
        if not callable(scoring):
            return cls(scoring, get_scorer(scoring))
        name = own_label(scoring) or "score"
        parameters = inspect.signature(scoring).parameters.values()
        required = [p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
        if len(required) != 2:
            return cls(name, scoring)
        if scoring is log_loss or required[1].startswith(("y_score", "y_prob")):
            raise ValueError(
                f"{name} needs probabilities, but a function gets predicted labels. Give a name such as "
                '"roc_auc" or "neg_log_loss", or a scorer from make_scorer.'
            )
        perfect, shuffled = scoring(y, y), scoring(y, np.random.default_rng(0).permutation(y))
        gain = not perfect < shuffled
        return cls(name if gain else f"−{name}", make_scorer(scoring, greater_is_better=gain))

    def __call__(self, model: Any, x: Any, y: np.ndarray, weight: np.ndarray) -> float:
        if not isinstance(model, BaseEstimator):
            model = (_Regressor if getattr(model, "classes_", None) is None else _Classifier)(model)
        return float(self.function(model, x, y, **{"sample_weight": weight} if np.ptp(weight) else {}))
