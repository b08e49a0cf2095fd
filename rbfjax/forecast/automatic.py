"""The recommended forecaster, which takes every choice from the training data."""

import dataclasses
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax.forecast import boxcox as box_cox
from rbfjax.forecast import dynamics
from rbfjax.forecast.adjustment import Adjustment
from rbfjax.forecast.autoregression import Autoregression, Inputs, LinearLags
from rbfjax.forecast.blend import ModelBlend, blend
from rbfjax.forecast.demand import intermittent_sizes
from rbfjax.forecast.dynamics import CLEAR_GAIN
from rbfjax.forecast.forecaster import Forecaster, Smoother
from rbfjax.forecast.intervals import FREEDOM, calibrate
from rbfjax.forecast.limits import read_bounds
from rbfjax.forecast.notes import announce, check_domain, data_notes, outlier_notes
from rbfjax.forecast.order import autocorrelations, fill_gaps
from rbfjax.forecast.outliers import find_outliers
from rbfjax.forecast.season import SHORT, find_periods, whole_steps
from rbfjax.forecast.series import Series, read_series
from rbfjax.forecast.smoother import smooth

_CLEAR_EVIDENCE = 18  # twice the log likelihood ratio that an autoregression needs over the smoother
_WIDTH_EVIDENCE = 6  # the same for each width of the radial units: about what BIC asks of a parameter


def fit(
    y: Any,
    period: Any = None,
    *,
    xreg: Any = None,
    boxcox: Any = "auto",
    bounds: Any = "auto",
    outliers: bool = True,
    autoregression: bool = True,
    random_state: int = 0,
) -> Forecaster:
    """Fit a forecaster that chooses its transform, seasons and trend. Print it to see how.

    A smoother follows the level, trend and seasons. An autoregression takes over a series that cycles around
    a fixed level, with radial units where its dynamics are nonlinear.

    Args:
        y: The series, with NaN in its gaps. A pandas series with dates gets dated results.
        period: The steps in a season, or in several, as in (24, 168); 1 for none. Others are found from the
            dates or the data.
        xreg: Regressors, with a row for each value.
        boxcox: "auto" chooses among no transform, square roots and logarithms. Or give λ, or None.
        bounds: The least and the greatest possible value, as in (0, 100) or (0, None); None for no bounds.
            With "auto", a series that was never negative stays so.
        outliers: Whether to find outliers, shocks and codes such as -999, and treat them as gaps.
        autoregression: False gives the smoother alone, with no autoregression of its errors or in its place.
        random_state: The seed of the paths.
    """
    series = read_series(y, period, xreg)
    seed, periods = validation.count("random_state", random_state, 0), find_periods(series)
    marked = find_outliers(series, periods) if outliers else np.zeros(len(series), bool)
    clean = series.without(marked)
    periods = find_periods(clean) if marked.any() else periods
    notes = data_notes(series) + outlier_notes(series, marked)
    notes += tuple(
        f"The series is too short to show a season of {season:.4g}; the model leaves it out."
        for season in series.seasons
        if series.known.sum() < season + 4 and season > 1
    )
    limits, sizes = read_bounds(clean, bounds), intermittent_sizes(clean, periods)
    powers = _powers(clean, boxcox, limits[0] >= 0 and sizes is None)
    smoother: Smoother
    if sizes is not None or len(periods) > 1 or max(periods, default=1) > SHORT:
        smoother = blend(clean, powers, whole_steps(periods), by_squares=sizes is not None)
    else:
        smoother = smooth(clean, powers, max(periods, default=1))
    model = Forecaster(
        "Smoother" if sizes is None else "Rate of intermittent demand",
        series,
        smoother.power,
        smoother,
        _of_errors(smoother, clean, autoregression),
        notes,
        seed,
        limits,
        bounds if isinstance(bounds, str) else "given",
        np.flatnonzero(marked) if outliers else None,
        sizes,
    )
    declared = smoother.seasonal and series.season > 1
    replaceable = autoregression and sizes is None and not declared
    return announce(_or_autoregression(model, clean) if replaceable else model)


def _powers(series: Series, boxcox: Any, positive: bool) -> list[float | None]:
    """The transforms to compare."""
    if boxcox != "auto":
        check_domain(series, boxcox)
        return [boxcox]
    low, high = np.nanmin(series.values), np.nanmax(series.values)
    # Among many zeros, errors under a transform would be far from normal.
    if not positive or low == high or np.mean(series.values == 0) > 0.1:
        return [None]
    return [None, 0.5] if low == 0 else [None, 0.5, 0.0]


def _of_errors(smoother: Smoother, series: Series, wanted: bool) -> Autoregression:
    """A linear autoregression of the smoother's errors if they clearly follow each other, and else none."""
    errors, fixed = smoother.errors, np.zeros_like(series.regressors)
    known = errors[~np.isnan(errors)]
    tried = wanted and not isinstance(smoother, ModelBlend)
    found = dynamics.linear(errors, fixed, centered=False) if tried else None
    if found and _clearly_better(found, known):
        inputs = Inputs.measure(errors, series.regressors)._replace(
            lags=found.inputs.lags, center=0.0, scale=found.inputs.scale
        )
        lags = LinearLags(np.pad(found.ensemble.weights, (0, inputs.varying.sum())), 0.0)  # type: ignore[union-attr]
        return dataclasses.replace(found, inputs=inputs, ensemble=lags, sigma=smoother.scale_of(found.errors))
    inputs = Inputs.measure(errors, series.regressors, (1, 2, 3, max(series.period, 4)))
    inputs = inputs._replace(center=0.0, scale=float(np.sqrt(np.mean(known**2))) or 1.0)
    none = LinearLags(np.zeros(4 + inputs.varying.sum()), 0.0)
    return Autoregression(inputs, none, 0, 0.0, known, smoother.scale_of(errors), FREEDOM)


def _clearly_better(model: Autoregression, errors: np.ndarray) -> bool:
    """Whether its held-out errors are below these by more than the luck of a short series."""
    count, other = len(model.errors), np.mean(errors[~np.isnan(errors)][-len(model.errors) :] ** 2)
    return bool(
        model.error**2 < other * min(CLEAR_GAIN, np.exp(-_CLEAR_EVIDENCE / count))
        and count > 2 * _CLEAR_EVIDENCE
    )


def _or_autoregression(model: Forecaster, series: Series) -> Forecaster:
    """An autoregression in the smoother's place, if it errs less at once and over the horizon."""
    smoother, z = model.smoother, box_cox.transform(series.values, model.boxcox)
    # A smoother that is exact but for rounding leaves nothing to learn.
    if not (smoother and _returns_to_mean(z)) or np.nanmedian(np.abs(smoother.errors)) < 1e-4 * np.nanstd(z):
        return model
    alone, held_out = float(np.sqrt(np.nanmean(smoother.errors**2))), min(len(z) // 4, 256)
    best = early = dynamics.linear(z, series.regressors)
    error = min(best.error if best else np.inf, alone)
    # Learning widths takes seconds, and calendar series are seldom nonlinear, so those must promise more.
    needed = min(error, alone * np.exp(-_CLEAR_EVIDENCE / 2 / len(z))) * (0.93 if series.season > 1 else 1)
    if dynamics.looks_nonlinear(z, series.regressors, needed):
        whole, without_last = dynamics.radial(z, series.regressors, held_out)
        # The widths were fitted to the rows that are left out, so each must pay for itself.
        share = min(CLEAR_GAIN, np.exp(-_WIDTH_EVIDENCE * len(whole.inputs.lags) / len(whole.errors)))
        best, early = (whole, without_last) if whole.error**2 < share * error**2 else (best, early)
    if not (best and early and _clearly_better(best, smoother.errors)):
        return model

    horizon, filled = min(max([16, *map(round, smoother.periods)]), held_out // 2), fill_gaps(z, 1)
    origins = np.unique(np.linspace(smoother.end - held_out, smoother.end - horizon, 24).astype(int))
    ahead, rng = origins[:, None] + np.arange(horizon), np.random.default_rng(0)
    shocks = np.vstack([np.zeros(horizon), early.draw(rng, "normal", 63, horizon)])
    paths = np.array([early.simulate(filled[: rows[0]], series.regressors[rows], shocks) for rows in ahead])
    misses = filled[ahead] - paths[:, 0]
    others = [smoother.refilter(series.head(rows[0])).expect(series.regressors[rows]) for rows in ahead[::2]]
    if np.abs(misses[::2]).mean() >= np.abs(filled[ahead[::2]] - others).mean() * (
        1 if smoother.seasonal else 1.1
    ):
        return model
    # Noise of measurement does not drive the dynamics, so simulated paths can part too fast.
    scales = np.quantile(np.abs(paths[:, 1:] - paths[:, :1]), 0.64, axis=1) + 1e-30
    steps, ages = (ahead - ahead[:, :1] + 1).ravel(), ((smoother.end - ahead) / min(horizon, 4)).ravel()
    stretches = calibrate((misses / scales).ravel(), steps, 0 * steps, ages, horizon)[0]
    return dataclasses.replace(
        model,
        method="RBF autoregression" if best.size else "Linear autoregression",
        smoother=None,
        autoregression=best,
        gain=1 - best.error / alone,
        adjustment=Adjustment(np.zeros(horizon), stretches, 1) if best.size else None,
    )


def _returns_to_mean(z: np.ndarray) -> bool:
    """Whether a long and nearly whole series crosses its mean too often to have a trend."""
    known = z[~np.isnan(z)]
    return len(known) >= max(40, 0.9 * len(z)) and autocorrelations(known, len(known) // 6).min() < -0.05
