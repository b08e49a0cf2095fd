"""Logistic regression, for the classes that least squares serves badly: rare ones, and very many."""

from typing import NamedTuple

import numpy as np
import scipy.optimize
from scipy.special import log_softmax

_RIDGES = 100 * 0.2 ** np.arange(6)
_MOST_NUMBERS = 2**21


class Logits(NamedTuple):
    """Coefficients with the intercepts last, and each row's logits from a fit without its fold."""

    coefficients: np.ndarray
    held_out: np.ndarray


def _fit(x: np.ndarray, y: np.ndarray, ridge: float, start: np.ndarray) -> np.ndarray:
    """`y` holds weighted indicators. The intercepts' faint ridge keeps an absent class finite."""
    weight, ridges = y.sum(axis=1, keepdims=True), np.r_[np.full(len(start) - 1, ridge), 0.01][:, None]
    # Whitening by a typical curvature saves most of the steps.
    curvature = (x.T @ (weight * x)) * 0.25 / y.shape[1] + np.diag(ridges[:, 0])
    root = np.linalg.inv(np.linalg.cholesky(curvature)).T

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = start + root @ step.reshape(start.shape)
        logarithms = log_softmax(x @ coefficients.astype(x.dtype), axis=1)
        slope = x.T @ (weight * np.exp(logarithms) - y) + ridges * coefficients
        return np.sum(ridges * coefficients**2) / 2 - np.sum(y * logarithms, dtype=float), (
            root.T @ slope
        ).ravel()

    options = {"maxiter": 40, "ftol": 1e-4}
    found = scipy.optimize.minimize(
        objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
    )
    return start + root @ found.x.reshape(start.shape)


def fit_logistic(
    u: np.ndarray, labels: np.ndarray, count: int, weight: np.ndarray, fold: np.ndarray
) -> Logits:
    """Lower the ridge for as long as the folds' log loss falls. A large table is fitted on a sample.

    Rows of fold −1 are never held out.
    """
    x = np.column_stack([u, np.ones(len(u), np.float32)])
    y = ((labels[:, None] == np.arange(count)) * weight[:, None]).astype(np.float32)
    sampled = np.arange(len(x)) % -(-max(x.size, y.size) // _MOST_NUMBERS) == 0
    folds, starts = np.unique(fold[fold >= 0]), np.zeros((x.shape[1], y.shape[1]))
    starts[-1] = np.log(y.sum(axis=0) + 0.5) - np.log(y.sum(axis=0) + 0.5).mean()
    least, held_out, best = np.inf, np.zeros(y.shape), _RIDGES[0]
    fits = dict.fromkeys(folds, starts)
    for ridge in _RIDGES:
        trial = np.full(y.shape, np.nan)
        for number in folds:
            rest = sampled & (fold != number)
            fits[number] = _fit(x[rest], y[rest], ridge, fits[number])
            trial[fold == number] = x[fold == number] @ fits[number]
        if (loss := -np.sum(y[fold >= 0] * log_softmax(trial[fold >= 0], axis=1))) > 0.995 * least:
            break
        least, held_out, best = loss, trial, ridge
    return Logits(_fit(x[sampled], y[sampled], best, fits[folds[0]]), held_out)
