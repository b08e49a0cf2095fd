"""From a forecaster to its pure forms. A smoother is linear, so differences give its exact derivatives."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from rbfjax.forecast import boxcox
from rbfjax.forecast.order import fill_gaps
from rbfjax.forecast.pure import ForecastPath, SmoothedStep

if TYPE_CHECKING:
    from rbfjax.forecast.forecaster import Forecaster


def path(model: "Forecaster", horizon: int) -> ForecastPath:
    """The forecast of so many steps."""
    networks, inputs = model.autoregression.ensemble, model.autoregression.inputs
    given = model.series.regressors[model.end() :]
    steps = len(given) + horizon
    baseline, effects = _linear_part(model, steps)
    response = model.smoother.response(steps) if model.smoother else np.ones(1)
    chosen = np.eye(len(inputs.varying))[:, inputs.varying]
    lagged = np.array(model.lags), _window(model, model.past()), inputs.scale
    regressors = given, chosen @ inputs.regressor_centers, chosen / inputs.regressor_scales, effects
    ends = model.limits(), model.deviation()
    return ForecastPath(networks, *lagged, *regressors, baseline, response, *ends, model.boxcox)


def step(model: "Forecaster") -> SmoothedStep:
    """The next value of a model with a smoother, as a function of the values at its lags."""
    assert model.smoother
    inputs, lags, end = model.autoregression.inputs, np.array(model.lags), model.end()
    z, usual = boxcox.transform(model.cleaned.values, model.boxcox), _usual(model, 1)
    smoother, nudge = dataclasses.replace(model.smoother, power=None), float(np.nanstd(z)) or 1.0

    def outcome(lag: int | None) -> np.ndarray:
        nudged = z + nudge * (np.arange(len(z)) == (-1 if lag is None else end - lag))
        moved = smoother.refilter(dataclasses.replace(model.series, values=nudged))
        errors = np.r_[np.zeros(lags.max()), np.nan_to_num(moved.errors[:end])]
        return np.r_[moved.expect(usual), errors[-lags]]

    derivatives = (np.array([outcome(lag) for lag in lags]) - outcome(None)) / nudge
    baseline, effects = _linear_part(model, 1)
    mixing = np.eye(len(lags) + len(effects))
    mixing[: len(lags), : len(lags)] = derivatives[:, 1:]
    row, errors = (
        np.r_[_window(model, past)[-lags], 0 * effects]
        for past in (fill_gaps(z[:end], model.period), model.past())
    )
    slopes = np.r_[derivatives[:, 0], effects / inputs.scale]
    return SmoothedStep(
        model.autoregression.ensemble, row, inputs.standard(baseline[0]), slopes, errors, mixing
    )


def _usual(model: "Forecaster", steps: int) -> np.ndarray:
    """The regressors at their means."""
    inputs = model.autoregression.inputs
    usual = np.zeros((steps, len(inputs.varying)))
    usual[:, inputs.varying] = inputs.regressor_centers
    return usual


def _linear_part(model: "Forecaster", steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The path if the networks gave 0, and each standardized regressor's effect."""
    inputs = model.autoregression.inputs
    if not model.smoother:
        return np.full(steps, inputs.center), np.zeros(inputs.varying.sum())
    baseline = model.baseline(_usual(model, steps))
    moves = np.eye(len(inputs.varying))[inputs.varying] * inputs.regressor_scales[:, None]
    return baseline, np.array([model.baseline(_usual(model, 1) + move).item() for move in moves]) - baseline[
        0
    ]


def _window(model: "Forecaster", past: np.ndarray) -> np.ndarray:
    """The last values as far back as the lags reach, standardized."""
    return np.r_[np.zeros(max(model.lags)), model.autoregression.inputs.standard(past)][-max(model.lags) :]
