"""Cascades of exponential smoothers. Each stage follows, phase by phase, what the stages before it leave.

A stage of period 168 and then one of 24 and one of 1 make a double seasonal model in the manner of Taylor
(2003). One stage with a gain of 1 repeats the last season. The cost grows with the series and not with the
season, and a forecast from any origin is a look-up, so thousands of backtests are cheap.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rbfjax.records import storable

if TYPE_CHECKING:
    from rbfjax.data.calendar import Calendar


@storable("forecast.Stage")
class Stage(NamedTuple):
    """An exponentially weighted mean of each phase."""

    period: int
    gain: float  # the weight of the newest value; 0 for the plain mean of all
    width: int = 1  # how many neighboring phases are averaged
    trend: bool = False  # whether its forecast feeds the stage before it, so that it adds up step by step


Cascade = tuple[Stage, ...]


def candidates(periods: Sequence[int], brief: bool = False) -> list[Cascade]:
    """Every combination of ways to follow each season, from the longest down, and then the level."""
    ways: list[list[Cascade]] = []
    for shorter, period in reversed(list(itertools.pairwise([1, *periods]))):
        gains = (0.3,) if brief else (0.0, 0.15, 0.45, 1.0) if shorter == 1 else (0.0, 0.4, 1.0)
        ways.append([(), *((Stage(period, gain),) for gain in gains)])
        if period % shorter and not brief:  # 52 weeks keep the day of the week, and 365 days the date.
            ways[-1] += [(Stage(shorter * round(period / shorter), gain),) for gain in gains[1:]]
        # A width of whole shorter seasons leaves their pattern to the next stage.
        if (width := shorter * round(period / 15 / shorter)) > 1 and not brief:
            ways[-1].append((Stage(period, 0.1, width | (shorter == 1)),))
    cycle = 2 / (max(periods[:1], default=12) + 1)
    slopes = [Stage(1, 0.0, trend=True), Stage(1, cycle, trend=True)]
    levels: list[Cascade] = [
        (),
        *((Stage(1, gain),) for gain in (1.0, 0.35, cycle, cycle / 4, cycle / 16, 0.0)),
    ]
    found: list[Cascade] = []
    for parts in itertools.product(*ways):
        seasons = sum(parts, ())
        if seasons and seasons[-1].gain > 0.1:
            trends: list[Cascade] = [(slope,) for slope in slopes]
        else:
            trends = [(Stage(1, gain), slopes[0]) for gain in (1.0, cycle)]
        found += [seasons + rest for rest in (levels[1:4:2] + trends[:1] if brief else levels + trends)]
    return [cascade for cascade in found if cascade]


def forecasts(
    z: np.ndarray, cascades: Sequence[Cascade], origins: np.ndarray, steps: np.ndarray
) -> Iterator[np.ndarray]:
    """What each cascade in turn expects so many `steps` past each of the `origins`.

    Each forecast reads z up to its origin and no further.
    """
    latest = _carried_forward(z)[origins]
    # Neighbors in the list begin alike, so the stages of the last one are kept: (stage, remainder, forecast).
    done: list[tuple[Stage, np.ndarray, np.ndarray]] = []
    for cascade in cascades:
        shared = sum(
            1
            for _ in itertools.takewhile(lambda pair: pair[0] == pair[1][0], zip(cascade, done, strict=False))
        )
        del done[shared:]
        for stage in cascade[shared:]:
            before, left, so_far = done[-1] if done else (None, z, 0.0)
            means, (period, _, width, trend) = follow(left, stage), stage
            lead = steps + width // 2
            sources = origins if period == 1 else origins - -lead % period
            ahead = means[sources + period]
            if trend and before:
                ahead = ahead * (1 + before.gain * ((steps - 1) // before.period))
            ahead = np.where(np.isnan(ahead), 0.0 if done else latest, ahead)
            done.append((stage, left - means[width // 2 : width // 2 + len(z)], so_far + ahead))
        yield done[-1][2]


def follow(values: np.ndarray, stage: Stage) -> np.ndarray:
    """The stage's mean of each time's phase before that time, and for one period past the end.

    It is NaN until the phase has had a value.
    """
    period, count = stage.period, len(values) + stage.period
    cycles = np.full((-(-count // period), period), np.nan)
    cycles.reshape(-1)[period:count] = values
    known = ~np.isnan(cycles)
    sums, weights = _discounted_sums(np.array([np.where(known, cycles, 0), known]), 1 - stage.gain)
    with np.errstate(invalid="ignore"):
        means = sums / weights
    if (known[:-1] > known[1:]).any():
        means = _carried_forward(np.where(known, means, np.nan))
    means = means.ravel()[:count]
    return means if stage.width == 1 else trailing_mean(means, stage.width)


def trailing_mean(values: np.ndarray, width: int) -> np.ndarray:
    """The mean of the known values among the last `width` up to each time, or NaN."""
    known = ~np.isnan(values)
    totals = np.cumsum([np.where(known, values, 0), known], axis=1)
    totals[:, width:] = totals[:, width:] - totals[:, :-width]
    return np.where(totals[1] > 0, totals[0] / np.maximum(totals[1], 1), np.nan)


def local_times(calendar: "Calendar | None", positions: np.ndarray) -> np.ndarray:
    """Positions on the local clock, where an hour keeps its phase when the clocks change."""
    return calendar.on_the_clock(positions) if calendar else positions


def by_local_time(values: np.ndarray, calendar: "Calendar | None") -> np.ndarray:
    """The values on the local clock, up to the last that is known."""
    known = np.flatnonzero(~np.isnan(values))
    times = local_times(calendar, known).clip(0)
    moved = np.full(times.max() + 1, np.nan)
    moved[times] = values[known]
    return moved


def local_pairs(
    calendar: "Calendar | None", origins: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Origins and steps on the local clock. An hour that it repeats is forecast from the hour before."""
    starts, ends = np.split(local_times(calendar, np.r_[origins, origins + steps]), 2)
    starts = np.minimum(starts, ends - 1).clip(0)
    return starts, np.maximum(ends - starts, 1)


def _discounted_sums(terms: np.ndarray, discount: float) -> np.ndarray:
    """sₜ = termₜ + discount · sₜ₋₁ along the second axis, by doubling. SciPy's filters are slow to import."""
    if discount == 1:
        return terms.cumsum(axis=1)
    lag = 1
    while lag < terms.shape[1] and discount > 1e-30:
        terms[:, lag:] += discount * terms[:, :-lag]
        lag, discount = 2 * lag, discount**2
    return terms


def _carried_forward(values: np.ndarray) -> np.ndarray:
    """Each gap takes the last value before it, along the first axis."""
    rows = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    return np.take_along_axis(values, np.maximum.accumulate(rows * ~np.isnan(values)), axis=0)
