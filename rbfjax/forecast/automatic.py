"""The recommended forecaster, which takes every choice from the training data."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from rbfjax import validation
from rbfjax._runtime.padding import padded_size
from rbfjax.forecast.autoregression import FOLDS, Autoregression, Inputs, blocks, fit_members
from rbfjax.forecast.boxcox import transform
from rbfjax.forecast.committee import Architecture, Committee
from rbfjax.forecast.forecaster import Forecaster
from rbfjax.forecast.notes import announce, check_domain, data_notes
from rbfjax.forecast.order import aic_order, autocorrelations
from rbfjax.forecast.season import has_season
from rbfjax.forecast.series import Series, read_series
from rbfjax.forecast.smoother import MEMORY, smooth


class _CommitteePlan(NamedTuple):
    shape: Architecture
    members: int
    fewest_lags: int
    decays: tuple[float, ...]  # from the strongest down
    error_scale: float  # over the root mean square error; below 1, as Student's t is wider than its scale


_CORRECTION = _CommitteePlan(
    Architecture(size=4, skip=True, steps=60), FOLDS, 4, (10.0, 1.0, 0.1, 0.01), 0.82
)
_CYCLE = _CommitteePlan(Architecture(size=6, steps=60), 4 * FOLDS, 12, (0.3, 0.03, 0.003), 0.85)
# Real errors have heavier tails than normal ones: about those of Student's t with this many degrees.
_FREEDOM = 5.0
# Quarterly series strayed this much further than their one-step errors implied, in M1 and in R's packages.
_QUARTERLY = 1.15
# A freer model must bring the held-out squared error down to this share.
_CLEAR_GAIN = 0.9


def fit(
    y: Any, period: float | None = None, *, xreg: Any = None, boxcox: Any = "auto", random_state: int = 0
) -> Forecaster:
    """Fit a forecaster that chooses its transform, season, trend and shrinkage. Print it to see how.

    A smoother follows the level, trend and season, and five networks with a skip connection predict its
    next error from its last ones. Decay shrinks them toward "no change" as far as held-out rows advise.
    A series that cycles around a fixed level is modeled by networks alone.

    Args:
        y: The series, with NaN in its gaps. A pandas series with dates gets dated results.
        period: The steps in a season. The default comes from the dates, and is otherwise 1.
        xreg: Regressors, with a row for each value.
        boxcox: "auto" chooses among no transform, square roots and logarithms. Or give λ, or None.
        random_state: The seed.
    """
    series = read_series(y, period, xreg)
    seed, notes = validation.count("random_state", random_state, 0), data_notes(series)
    if series.period > 1 and not has_season(series):
        notes += (f"The series is too short to show a season of {series.period}; the model has none.",)
    smoother = smooth(series, _powers(series, boxcox))
    networks = _fit_networks(smoother.errors, series, _CORRECTION, seed)
    model = Forecaster("Smoother with networks", series, smoother.power, smoother, networks, notes, seed)

    # Where networks find a pattern that the smoother misses, they may do better without it.
    z, alone = transform(series.values, smoother.power), np.nanmean(smoother.errors**2)
    if networks.error**2 < _CLEAR_GAIN * alone and not smoother.seasonal and _returns_to_mean(z):
        cycle = _fit_networks(z, series, _CYCLE, seed)
        if cycle.error**2 < min(_CLEAR_GAIN**2 * alone, (networks.error / _CLEAR_GAIN) ** 2):
            model = dataclasses.replace(model, method="Networks alone", smoother=None, autoregression=cycle)
    return announce(model)


def _powers(series: Series, boxcox: Any) -> list[float | None]:
    """The transforms to compare."""
    if boxcox != "auto":
        check_domain(series, boxcox)
        return [boxcox]
    low, high = np.nanmin(series.values), np.nanmax(series.values)
    # Among many zeros, as in intermittent demand, a transform would pull the forecast far below the mean.
    if low < 0 or low == high or np.mean(series.values == 0) > 0.1:
        return [None]
    return [None, 0.5] if low == 0 else [None, 0.5, 0.0]


def _returns_to_mean(z: np.ndarray) -> bool:
    """Whether a long and nearly whole series crosses its mean too often to have a trend."""
    known = z[~np.isnan(z)]
    return len(known) >= max(40, 0.9 * len(z)) and autocorrelations(known, len(known) // 6).min() < -0.05


def _lags(values: np.ndarray, period: int, fewest: int) -> tuple[int, ...]:
    """Lags up to the order by AIC, and one season. Their number is rounded up, so that few shapes compile."""
    known = values[~np.isnan(values)]
    count = 4 * min(max(aic_order(known) // 4 + 1, fewest // 4), max(len(known) // 24, 1))
    return (*range(1, count), period if count < period < len(known) / 3 else count)


def _fit_networks(values: np.ndarray, series: Series, plan: _CommitteePlan, seed: int) -> Autoregression:
    """Networks that each leave out a block of rows, under the decay that suits those rows."""
    inputs = Inputs.measure(values, series.regressors, _lags(values, series.period, plan.fewest_lags))
    correcting, lead = plan is _CORRECTION, 0
    if correcting:
        # The errors before the start were as likely up as down, so taking them as 0 costs no rows.
        lead = max(inputs.lags)
        inputs = inputs._replace(center=0.0, scale=float(np.sqrt(np.nanmean(values**2))) or 1.0)
    filled = np.pad(np.nan_to_num(values, nan=inputs.center), (lead, 0))
    table = inputs.table(filled, np.pad(series.regressors, ((lead, 0), (0, 0))))
    x, y, times = (part[~np.isnan(values[table[2] - lead])][-2 * MEMORY :] for part in table)
    hidden = blocks(len(y), plan.members)

    tried: list[tuple[float, float, Any, np.ndarray]] = []
    for decay in plan.decays:
        rows = padded_size(len(y), smallest=128)
        networks, outputs = fit_members((seed, 0), x, y, hidden, decay, plan.shape, rows)
        guesses = outputs.mean(axis=0, where=hidden)
        error = np.mean((y - guesses) ** 2)
        if tried and error >= _CLEAR_GAIN**0.5 * tried[-1][0]:
            break
        tried.append((error, decay, networks, guesses))
        if error >= _CLEAR_GAIN * np.mean(y**2):
            break
    _, decay, networks, guesses = tried[-1]

    share = _share(y, guesses) if correcting else 1.0
    errors = inputs.scale * (y - share * guesses).astype(float)
    typical = _coming_error(errors, times, series.period) if correcting else np.sqrt(np.mean(errors**2))
    # Few rows understate the errors, because the same rows chose the model.
    sigma = float(plan.error_scale * (1 + 7 / len(y)) * typical)
    ensemble = Committee(networks, np.float32(share), y.min() - np.ptp(y) / 4, y.max() + np.ptp(y) / 4)
    return Autoregression(inputs, ensemble, plan.shape.size, decay, errors, sigma, _FREEDOM)


def _coming_error(errors: np.ndarray, times: np.ndarray, period: int) -> float:
    """A root mean square that counts the last season most, as errors grow and shrink with the series."""
    weights = 0.08 + 0.5 ** ((times[-1] - times) / (2 + 0.75 * period))
    return float(np.sqrt(np.average(errors**2, weights=weights))) * (_QUARTERLY if period == 4 else 1)


def _share(y: np.ndarray, guesses: np.ndarray) -> float:
    """The slope b of the targets on their held-out predictions, shrunk by 1 - 2 var(b) / b²."""
    terms = y * guesses
    if terms.sum() <= 1e-12:
        return 0.0
    chance = np.sum((terms - terms.mean()) ** 2) / terms.sum() ** 2
    return float(min(terms.sum() / (guesses @ guesses), 1) * max(1 - 2 * chance, 0))
