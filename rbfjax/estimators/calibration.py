"""From a classifier's least-squares scores to probabilities."""

import numpy as np
import scipy.optimize

from rbfjax.pipeline import Link, Pool

_START = np.array([0.0, 2.5, 0.1, 0.0])
_PRIOR = np.array([1.0, 1.0, 5.0, 1.0])


def fit_link(scores: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> Link:
    """The link with the least log loss on held-out scores, under a weak prior for when they are few."""
    every = -(-scores.size // 20_000)
    # Mistakes decide how sure the link may be, so where they are rare a sample must not miss them.
    wrong = (scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0.5) != labels
    strides = np.where(wrong, int(np.ceil(every * wrong.mean())) or 1, every)
    kept = np.arange(len(labels)) % strides == 0
    scores, labels, weight = scores[kept], labels[kept], (weight * strides)[kept]

    def loss(parameters: np.ndarray) -> float:
        chosen = Link(parameters).logarithms(scores)[np.arange(len(labels)), labels]
        return (_PRIOR @ (parameters - _START) ** 2 - weight @ chosen) / max(len(labels), 1)

    bounds = [(-3, 3), (-1, 5), (-1, 1), (-5, 5)]
    return Link(scipy.optimize.minimize(loss, _START, bounds=bounds, tol=1e-6).x)


def fit_pool(link: Link, columns: np.ndarray, labels: np.ndarray, weight: np.ndarray) -> Pool | None:
    """The pool with held-out logits that has the least log loss; None if they add nothing.

    The logistic regression is the simpler model, so it gets the most that costs under one nat in all.
    """
    every = -(-columns.size // 200_000)
    columns, labels, weight = columns[::every], labels[::every], weight[::every]
    pools = [Pool(link, np.array([1 - share, share])) for share in np.linspace(0, 1, 11)]
    losses = np.array([-weight @ pool.logarithms(columns)[np.arange(len(labels)), labels] for pool in pools])
    best = np.flatnonzero(losses <= losses.min() + 1).max()
    return pools[best] if best and losses[best] < losses[0] else None
