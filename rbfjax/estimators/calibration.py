"""From a classifier's least-squares scores to probabilities."""

import dataclasses
from typing import Any

import jax
import numpy as np
import scipy.optimize

from rbfjax._runtime.precision import namespace
from rbfjax.records import storable

_START = np.array([0.0, 2.5, 0.1, 0.0])
_PRIOR = np.array([1.0, 1.0, 5.0, 1.0])


@storable("estimators.Link")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Link:
    """p ∝ softplus(sharpness · (score − floor))^power, times exp(tilt) for the second of two classes.

    Least squares on indicators estimates probabilities, but strays below 0 and above 1. A sharp link only
    clips the scores, and a soft one is the softmax of Platt (1999).
    """

    parameters: Any  # ln power, ln sharpness, floor, tilt

    def logarithms(self, scores: Any) -> Any:
        """Log probabilities, from a score for each class or one for the second of two."""
        xp = namespace(scores)
        log_power, log_sharpness, floor, tilt = self.parameters
        binary = scores.shape[1] == 1
        scores = xp.concatenate([1 - scores, scores], axis=1) if binary else scores
        lifted = xp.logaddexp(0, xp.maximum(xp.exp(log_sharpness) * (scores - floor), -60))
        logits = xp.exp(log_power) * xp.log(lifted) + (tilt * xp.arange(2) if binary else 0)
        logits -= logits.max(axis=1, keepdims=True)
        return logits - xp.log(xp.exp(logits).sum(axis=1, keepdims=True))

    def __call__(self, scores: Any) -> Any:
        """Probabilities, with a column for each class."""
        return namespace(scores).exp(self.logarithms(scores))


def fit_link(scores: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> Link:
    """The link with the least log loss on held-out scores, under a weak prior for when they are few."""
    every = -(-scores.size // 20_000)
    scores, labels, weight = scores[::every], labels[::every], weight[::every]

    def loss(parameters: np.ndarray) -> float:
        chosen = Link(parameters).logarithms(scores)[np.arange(len(labels)), labels]
        return (_PRIOR @ (parameters - _START) ** 2 - weight @ chosen) / max(len(labels), 1)

    bounds = [(-3, 3), (-1, 5), (-1, 1), (-5, 5)]
    return Link(scipy.optimize.minimize(loss, _START, bounds=bounds, tol=1e-6).x)
