"""Autoregressions for `fit`: a linear one, and radial units where the dynamics are nonlinear."""

import dataclasses
from typing import Any

import numpy as np

from rbfjax import kernels, ridge, selection
from rbfjax._runtime.deferred import jax
from rbfjax._runtime.padding import pad_rows, padded_size
from rbfjax.forecast.autoregression import Autoregression, Inputs, LinearLags
from rbfjax.forecast.committee import Committee
from rbfjax.forecast.intervals import FREEDOM

CLEAR_GAIN = 0.9  # A freer model must bring the held-out squared error down to this share.
_MOST_LAGS = 16
_MOST_UNITS = 2048  # The last windows, each of which becomes a unit.
_LEARNING_ROWS = 512  # The last windows, whose marginal likelihood sets the widths.
_RIDGES: Any = np.geomspace(1e-5, 1, 6)
_ERROR_SCALE = 0.85  # over the root mean square error, as Student's t is wider than its scale


def linear(values: np.ndarray, regressors: np.ndarray, centered: bool = True) -> Autoregression | None:
    """The least-squares autoregression whose order has the lowest BIC, or None if that order is 0."""
    inputs, x, y = _windows(values, regressors, centered)
    if len(y) < 3 * x.shape[1] or not y.any():
        return None
    # With the regressors first, one QR factorization gives the fit of every order.
    count, fixed = len(inputs.lags), x.shape[1] - len(inputs.lags) + centered
    design = np.column_stack([np.ones((len(y), int(centered))), x[:, count:], x[:, :count]])
    left = y @ y - np.r_[0, np.cumsum((np.linalg.qr(design)[0].T @ y) ** 2)][fixed:]
    scores = len(y) * np.log(left.clip(0) + 1e-12 * (y @ y)) + np.log(len(y)) * np.arange(count + 1)
    if not (order := int(np.argmin(scores))):
        return None
    solver = np.linalg.pinv(design := design[:, : fixed + order], rcond=1e-7)
    weights, leverage = solver @ y, np.einsum("ij,ji->i", design, solver)
    errors = inputs.scale * (y - design @ weights) / np.maximum(1 - leverage, 1e-3)
    lags = LinearLags(np.r_[weights[fixed:], weights[int(centered) : fixed]], weights[: int(centered)].sum())
    return _model(inputs._replace(lags=inputs.lags[:order]), lags, 0, errors)


def looks_nonlinear(values: np.ndarray, regressors: np.ndarray, error: float) -> bool:
    """Whether a few Gaussian units of one width already beat this error. It takes a millisecond or two."""
    inputs, x, y = _windows(values, regressors)
    x, y, best = x[-_LEARNING_ROWS:], y[-_LEARNING_ROWS:], np.inf
    if len(y) < 40:
        return False
    for count in (1, 3, 8):
        near = np.hstack([x[:, : min(count, len(inputs.lags))], x[:, len(inputs.lags) :]])
        centers = near[:: -(-len(y) // min(len(y) // 5, 48))]
        units = kernels.gaussian(((near[:, None] - centers) ** 2).mean(axis=2) / 3)
        rows: Any = np.hstack([units, x]), y[:, None], np.ones(len(y))
        errors = selection.path_residuals(selection.ridge_path(ridge.moments(*rows)), _RIDGES, *rows)[1]
        best = min(best, np.mean(errors**2, axis=0).min())
    return bool(best * inputs.scale**2 < CLEAR_GAIN * error**2)


def radial(
    values: np.ndarray, regressors: np.ndarray, held_out: int
) -> tuple[Autoregression, Autoregression]:
    """A unit on each window, with widths by marginal likelihood; and the same without the last values."""
    from rbfjax import posterior

    inputs, x, y = _windows(values, regressors)
    rows = padded_size(len(y), smallest=128)
    with jax.enable_x64(False):
        x32, y32, weight = (pad_rows(part[::-1].astype(np.float32), rows) for part in (x, y, np.ones(len(y))))
        prior = posterior.learn(
            *(part[:_LEARNING_ROWS] for part in (x32, y32, weight)), kernel="smooth_mixture"
        )
        earlier = weight * (np.arange(rows) >= min(held_out, len(y) // 2))
        whole, early = (posterior.condition(prior, x32, y32, used) for used in (weight, earlier))
        errors = inputs.scale * (y - np.asarray(whole.leave_one_out()[0], float)[: len(y)][::-1])

    def model(fit: Any) -> Autoregression:
        networks = jax.tree.map(lambda leaf: np.asarray(leaf)[None], fit.network)
        return _model(
            inputs, Committee(networks, *np.array([1, -np.inf, np.inf], np.float32)), len(y), errors
        )

    return model(whole), model(early)


def _windows(values: np.ndarray, regressors: np.ndarray, centered: bool = True) -> tuple[Inputs, Any, Any]:
    count = int(np.clip(np.isfinite(values).sum() // 8, 1, _MOST_LAGS))
    inputs = Inputs.measure(values, regressors, tuple(range(1, count + 1)))
    inputs = inputs if centered else inputs._replace(center=0.0)
    x, y, _ = inputs.table(values, regressors, float)
    return inputs, x[-_MOST_UNITS:], y[-_MOST_UNITS:]


def _model(inputs: Inputs, ensemble: Any, size: int, errors: np.ndarray) -> Autoregression:
    model = Autoregression(inputs, ensemble, size, 0.0, errors, 0.0, FREEDOM)
    # Few rows understate the errors, because the same rows chose the model.
    return dataclasses.replace(model, sigma=_ERROR_SCALE * (1 + 7 / len(errors)) * model.error)
