"""From a classifier's least-squares scores to probabilities."""

import numpy as np
import scipy.optimize

from rbfjax.pipeline import Link

_START = np.array([0.0, 2.5, 0.1, 0.0])
_PRIOR = np.array([1.0, 1.0, 5.0, 1.0])


def fit_link(scores: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> Link:
    """The link with the least log loss on held-out scores, under a weak prior for when they are few."""
    every = -(-scores.size // 20_000)
    scores, labels, weight = scores[::every], labels[::every], weight[::every]

    def loss(parameters: np.ndarray) -> float:
        chosen = Link(parameters).logarithms(scores)[np.arange(len(labels)), labels]
        return (_PRIOR @ (parameters - _START) ** 2 - weight @ chosen) / max(len(labels), 1)

    bounds = [(-3, 3), (-1, 5), (-1, 1), (-5, 5)]
    return Link(scipy.optimize.minimize(loss, _START, bounds=bounds, tol=1e-6).x)
