"""The recommended forecaster, which takes every choice from the training data."""

import dataclasses
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax.forecast.autoregression import FOLDS, Autoregression, Inputs, blocks, fit_members
from rbfjax.forecast.boxcox import transform
from rbfjax.forecast.ensemble import Ensemble, Shape
from rbfjax.forecast.model import Forecaster, announce, check_domain, data_notes
from rbfjax.forecast.order import aic_order, autocorrelations
from rbfjax.forecast.series import Series, read_series
from rbfjax.forecast.smoother import Smoother, has_season, smooth, trust
from rbfjax.padding import padded_size

SHAPE = Shape(size=4, skip=True, steps=60)
DECAYS = (10.0, 1.0, 0.1, 0.01)
DOUBT = 1.0
MARGIN = 0.8
FREEDOM = 8
WIDEN = 1.0


def fit(
    y: Any, period: float | None = None, *, xreg: Any = None, boxcox: Any = "auto", random_state: int = 0
) -> Forecaster:
    """Fit a forecaster that chooses its transform, season, trend and shrinkage. Print it to see how.

    A smoother follows the level, trend and season, and five networks with a skip connection predict its
    next error from its last ones. Decay shrinks them toward "no change" as far as held-out rows advise.
    A series that cycles around a fixed level is modeled by the networks alone.

    Args:
        y: The series, with NaN in its gaps. A pandas series with dates gets dated results.
        period: The steps in a season. The default comes from the dates, and is otherwise 1.
        xreg: Regressors, with a row for each value.
        boxcox: "auto" chooses among no transform, square roots and logarithms. Or give λ, or None.
        random_state: The seed.
    """
    return announce(choose(read_series(y, period, xreg), boxcox, random_state))


def choose(series: Series, boxcox: Any = "auto", random_state: int = 0) -> Forecaster:
    """`fit` for a series that has been read. It gives no warnings, so threads may call it."""
    seed, notes = validation.count("random_state", random_state, 0), list(data_notes(series))
    if series.period > 1 and not has_season(series):
        notes.append(f"The series is too short to show a season of {series.period}; the model has none.")
    smoother = smooth(series, _powers(series, boxcox))
    networks = _fit_networks(smoother.errors, series, seed, around_zero=True)
    model = Forecaster(
        "Smoother with networks", series, smoother.power, smoother, networks, tuple(notes), seed
    )
    return _cyclic(model, smoother) or model


def _powers(series: Series, boxcox: Any) -> list[float | None]:
    """The transforms to compare."""
    if boxcox != "auto":
        check_domain(series, boxcox)
        return [boxcox]
    low, high = np.nanmin(series.values), np.nanmax(series.values)
    return [None] if low < 0 or low == high else [None, 0.5] if low == 0 else [None, 0.5, 0.0]


def _cyclic(model: Forecaster, smoother: Smoother) -> Forecaster | None:
    """Networks on the values themselves, if the series keeps returning to its mean and they do clearly better."""
    z = transform(model.series.values, model.boxcox)
    known = z[~np.isnan(z)]
    if len(known) < 40 or np.isnan(z).mean() > 0.1 or autocorrelations(known, len(known) // 6).min() > -0.1:
        return None
    networks = _fit_networks(z, model.series, model.random_state, around_zero=False)
    error, rival = np.mean(networks.errors**2), np.mean(model.autoregression.errors**2)
    if error >= min(MARGIN * np.nanmean(smoother.errors**2), 1.1 * rival):
        return None
    return dataclasses.replace(model, method="Networks on a cycle", smoother=None, autoregression=networks)


def _lags(values: np.ndarray, period: int) -> tuple[int, ...]:
    """Lags up to the order by AIC, and one season. Their number is rounded up, so that few shapes compile."""
    known = values[~np.isnan(values)]
    count = min(aic_order(known) // 4 + 1, max(len(known) // 24, 1)) * 4
    return (*range(1, count), period if count < period < len(known) / 3 else count)


def _fit_networks(values: np.ndarray, series: Series, seed: int, around_zero: bool) -> Autoregression:
    """Five networks, each of which leaves out a block of rows, under the decay that suits those rows."""
    inputs = Inputs.measure(values, series.regressors, _lags(values, series.period))
    if around_zero:
        inputs = inputs._replace(center=0.0, scale=float(np.sqrt(np.nanmean(values**2))) or 1.0)
    # An unknown lag counts as the center, so that neither gaps nor the start cost any rows.
    lead = max(inputs.lags)
    filled = np.concatenate([np.full(lead, inputs.center), np.nan_to_num(values, nan=inputs.center)])
    x, y, times = inputs.table(filled, np.pad(series.regressors, ((lead, 0), (0, 0))))
    real = ~np.isnan(values[times - lead]) & (around_zero | (times >= 2 * lead))
    x, y, times = x[real], y[real], times[real]
    hidden = blocks(len(y), FOLDS)
    rows = max(128, padded_size(len(y)))

    best: Any = None
    for decay in DECAYS:
        networks, outputs = fit_members((seed, 0), x, y, hidden, decay, SHAPE, rows)
        guesses = outputs.mean(axis=0, where=hidden)
        error = np.mean((y - guesses) ** 2)
        if best and error >= best[0]:
            break
        best = error, decay, networks, guesses
        if error >= 0.9 * np.mean(y**2):
            break
    _, decay, networks, guesses = best

    share = _share(y, guesses)
    errors = inputs.scale * (y - share * guesses).astype(float)
    credit = trust(times, series.period) if around_zero else np.ones(len(y))
    sigma = WIDEN * float(np.sqrt(np.average(errors**2, weights=credit)))
    limits = np.float32([y.min() - np.ptp(y) / 4, y.max() + np.ptp(y) / 4])
    ensemble = Ensemble(networks, np.float32(share), *limits)
    return Autoregression(inputs, ensemble, SHAPE.size, decay, errors, sigma, float(min(len(y), FREEDOM)))


def _share(y: np.ndarray, guesses: np.ndarray) -> float:
    """The slope of the targets on their held-out predictions, less what chance could give."""
    terms = y * guesses
    if terms.sum() <= 0:
        return 0.0
    chance = np.sum((terms - terms.mean()) ** 2) / terms.sum() ** 2
    return float(np.clip(terms.sum() / (guesses @ guesses), 0, 1) * max(1 - DOUBT * chance, 0))
