"""The rows of the shared network: how simple forecasts differ from a series' own, at origins in its past.

Everything is measured in the error that the series' own model expects, so series of any size look alike.
"""

from typing import NamedTuple

import numpy as np

from rbfjax.forecast import boxcox, cascades
from rbfjax.forecast.cascades import Stage
from rbfjax.forecast.forecaster import Forecaster
from rbfjax.forecast.intervals import lattice

_SQUASH = 3.0  # Differences level off at this many errors, so that no row has much leverage.


class SeriesWindows(NamedTuple):
    """One row for each pair of an origin and a step ahead."""

    differences: np.ndarray  # (rows, signals): simple forecasts less the model's, and its last errors
    summaries: np.ndarray  # (rows, 8): the step, and what kind of series this is at the origin
    steps: np.ndarray
    scales: np.ndarray  # of the model's own errors, on the transformed scale
    errors: np.ndarray  # of the model's own forecast, in those scales; NaN in the future
    ages: np.ndarray  # how many horizons before the end the forecast value lies


def horizon_of(model: Forecaster) -> int:
    """The steps that the shared network predicts: two of the shortest seasons, or 10."""
    return max(2 * round(min(model.periods, default=5)), 8)


def windows(model: Forecaster, count: int, start: int) -> tuple[SeriesWindows, SeriesWindows]:
    """Up to `count` backtests, from `start` in a lattice, and then a row for each step of the future."""
    assert model.smoother
    smoother, horizon, series = model.smoother, horizon_of(model), model.cleaned
    z, last = boxcox.transform(series.values, model.boxcox), smoother.end - 1
    room = min(last - smoother.first_origin(), 24 * horizon)
    along, back = lattice(count * (room > 0), start) ** 1.3
    steps = 1 + (along * min(horizon, room)).astype(int)
    targets, steps = np.divmod(
        np.unique((last - ((room - steps + 1) * back).astype(int)) * 2**20 + steps), 2**20
    )
    origins, steps = (part[~np.isnan(z[targets])] for part in (targets - steps, steps))
    means, scales = smoother.backtest(series, origins, steps) if len(steps) else (steps, steps)

    spread = model.autoregression.sigma * np.sqrt(np.cumsum(smoother.response(horizon) ** 2))
    means = np.r_[means, smoother.expect(np.empty((horizon, 0)))]
    scales = np.r_[scales, spread * smoother.stretch(horizon)].clip(1e-3 * spread[0])
    errors = (np.r_[z[origins + steps], np.full(horizon, np.nan)] - means) / scales
    origins, steps = np.r_[origins, np.full(horizon, last)], np.r_[steps, 1 : horizon + 1]
    signals = _signals(model, z, origins, steps, means, scales)
    table = SeriesWindows(*signals, steps, scales, errors, (last - origins - steps) / horizon)
    return SeriesWindows(*(part[:-horizon] for part in table)), SeriesWindows(
        *(part[-horizon:] for part in table)
    )


def _signals(
    model: Forecaster,
    z: np.ndarray,
    origins: np.ndarray,
    steps: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The differences and the summaries. Each reads the values up to its origin."""
    assert model.smoother
    periods, calendar = [round(period) for period in model.periods[:2]] or [1], model.series.calendar
    gain, errors = 2 / (max(periods[0], 4) + 1), model.smoother.errors

    def smoothed(values: np.ndarray, gain: float) -> np.ndarray:
        return np.nan_to_num(cascades.follow(values, Stage(1, gain))[origins + 1])

    usual = smoothed(np.abs(errors), 0) * 1.25 + 1e-3 * scales
    recent = [smoothed(errors, g) * size / usual for g, size in ((1, 1), (0.4, 2), (gain / 2, 4))]
    recent.append(np.nan_to_num(errors[(origins - -steps % periods[0]).clip(0)]) / usual)
    changes = [
        z - cascades.follow(z, stage)[: len(z)] for stage in (Stage(1, 1), Stage(periods[0], 1), Stage(1, 0))
    ]
    sizes = [smoothed(np.abs(change), 0) / usual for change in changes] + [
        smoothed(np.abs(errors), gain) / usual
    ]

    z, (origins, steps) = cascades.by_local_time(z, calendar), cascades.local_pairs(calendar, origins, steps)
    origins = origins.clip(max=len(z) - 1)
    last, level, drift = Stage(1, 1.0), Stage(1, gain), Stage(1, 0.0, trend=True)
    simple = list(cascades.forecasts(z, [(last,), (last, drift), (level,), (Stage(1, 0.0),)], origins, steps))
    for period, cycles in zip(periods, (7, 3), strict=False):
        rests = {
            1.0: [(), (last,), (level,), (Stage(1, gain, trend=True),), (drift,)],
            0.3: [(), (last,), (level,)],
            0.0: [(level,), (Stage(1, 0.5), drift)],
        }
        seasonal = [(Stage(period, g), *rest) for g in rests for rest in rests[g]]
        sources = origins - -steps % period - period * np.arange(cycles)[:, None]
        same = np.where(sources >= 0, z[sources.clip(0, len(z) - 1)], np.nan)
        same = np.where(np.isnan(same), means, same)
        simple += [*cascades.forecasts(z, seasonal, origins, steps), same[1], same[2]]
        simple += [np.median(same[:3], axis=0), np.median(same, axis=0)]
    apart = np.nan_to_num((np.array(simple) - means) / scales)
    summaries = [
        steps,
        origins + 1,
        periods[0],
        *(size + 0.1 for size in (*sizes, np.abs(apart).mean(axis=0))),
    ]
    differences = _SQUASH * np.tanh(np.vstack([recent, apart]).T / _SQUASH)
    return differences.astype(np.float32), np.log(
        np.column_stack(np.broadcast_arrays(*summaries)), dtype=np.float32
    )
