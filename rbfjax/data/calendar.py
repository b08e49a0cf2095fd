"""The regular calendar behind a series' times. It gives the period, shows the gaps and dates the forecasts.

A *ruler* turns times into whole ticks: along the clock, or month by month, counting all days or only some
days of the week. A calendar is a set of slots on a ruler, repeated at a fixed step. Of all the calendars that
hold the times, `read_calendar` takes the one with the shortest description, its gaps included. So a Sunday
that is always absent is closed, and one that is absent once is a gap.
"""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator
from datetime import timezone
from typing import Any

import numpy as np
import pandas as pd

from rbfjax.data.times import week_codes
from rbfjax.records import storable

_MINUTE = 60 * 10**6  # Ticks are microseconds, unless the times are numbers.
_HOUR, DAY = 60 * _MINUTE, 1440 * _MINUTE
MONTH = 31 * DAY  # On a ruler of months, each has room for this many days.
_ALL, WEEKDAYS = "1111111", "1111100"
_MONDAY = np.datetime64("1970-01-05")
_LEAST_FILLED = 0.25  # Times that fill less of their calendar are irregular.
_WANDER = 0.3  # The share of a step by which a time may be off, as a holiday moves the week's last day.


@storable("data.Calendar")
@dataclasses.dataclass(frozen=True)
class Calendar:
    """With k slots, position i of a series falls at tick `first` + (i // k) · `step` + `slots`[i % k].

    Attributes:
        unit: The ruler: "number"; "week", for codes such as 202251; "elapsed" time; "utc"; the local "clock";
            or days from the "month start" or from the "month end".
        first: The tick of the first value.
        step: The ticks after which the slots repeat.
        slots: Their ticks, from the first.
        days: The days of the week that the ruler counts, from Monday on.
        zone: The time zone.
        spans: The frequency of a `PeriodIndex`.
        name: The index's name.
    """

    unit: str
    first: Any
    step: Any
    slots: tuple[int, ...] = (0,)
    days: str = _ALL
    zone: str | None = None
    spans: str | None = None
    name: str | None = None

    @property
    def period(self) -> float:
        """The usual number of steps in a season."""
        if self.unit.startswith("month"):
            return max(12 * MONTH * len(self.slots) / self.step, 1.0)
        if self.unit == "number" and self.step < 1 and 1800 <= self.first < 2200:  # Fractions of years.
            return round(1 / self.step, 2)
        if len(self.slots) > 1 or self.unit == "number":
            return float(len(self.slots))
        # The first of these cycles that holds this many steps.
        week = self.days.count("1") * DAY
        cycles = [(_MINUTE, 30), (_HOUR, 30), (DAY, 2), (week, 2), (week * 365.25 / 7, 2)]
        return next((cycle / self.step for cycle, steps in cycles if cycle >= steps * self.step), 1.0)

    @property
    def periods(self) -> tuple[float, ...]:
        """The usual season, and then the steps in each day, week and year that is longer."""
        if self.unit not in ("clock", "utc", "elapsed"):
            return (self.period,)
        week = self.days.count("1") * DAY
        steps = (cycle * len(self.slots) / self.step for cycle in (DAY, week, week * 365.25 / 7))
        return (self.period, *(count for count in steps if count > self.period * 1.01))

    def on_the_clock(self, positions: np.ndarray) -> np.ndarray:
        """Positions moved by the changes of the clocks, so that a local hour keeps its phase."""
        if not (self.zone and self.unit == "utc"):
            return positions
        dates = self.at(np.r_[0, positions]).as_unit("us")
        offsets = dates.tz_localize(None).asi8 - dates.asi8
        return positions + np.rint((offsets[1:] - offsets[0]) / self.step).astype(int)

    def open_steps(self, period: float) -> float:
        """A period without the closed times that it counts: 7 days are 6 steps if Sundays are closed."""
        if self.unit not in ("clock", "number") or (len(self.slots) == 1 and self.days == _ALL):
            return period
        grain, week = math.gcd(self.step, *self.slots), self.days.count("1") * DAY
        for whole, counted in [(7 * DAY, week), (self.step, self.step)]:
            steps = counted * len(self.slots) / self.step
            if period * grain % whole == 0 and period % steps:
                return period * grain / whole * steps
        return period

    def at(self, positions: np.ndarray) -> Any:
        """The times of positions in the series or after it, as a pandas index."""
        rounds, slots = np.divmod(positions, len(self.slots))
        ticks = self.first + self.step * rounds + np.array(self.slots)[slots]
        if self.unit == "number":
            digits = 9 - math.floor(math.log10(self.step))
            return pd.Index(ticks.round(digits) if ticks.dtype.kind == "f" else ticks, name=self.name)
        if self.unit == "elapsed":
            return pd.Index(ticks.astype("m8[us]"), name=self.name)
        stamps = ticks.astype("M8[us]") if self.unit == "utc" else _stamps(ticks, self.unit, self.days)
        dates = pd.DatetimeIndex(stamps, name=self.name)
        if self.unit == "week":
            middles = dates + pd.Timedelta(days=3)
            return (100 * middles.year + (middles.day_of_year + 6) // 7).astype(np.int64)
        if self.spans:
            return dates.to_period(self.spans)
        if self.zone and self.unit == "utc":
            return dates.tz_localize("UTC").tz_convert(self.zone)
        return dates.tz_localize(self.zone, ambiguous=np.ones(len(dates), bool), nonexistent="shift_forward")


def read_calendar(times: Any) -> tuple[Calendar, np.ndarray]:
    """The calendar of an index from `times.as_times`, and the position of each time in it."""
    if times.hasnans:
        raise ValueError(f"Row {np.argmax(times.isna())} has no date. Give it one or remove it.")
    if times.has_duplicates:
        raise ValueError(
            f"The date {times[times.duplicated()][0]} occurs more than once. Combine its values, "
            "separate the series that the table holds or, if the clocks went back, add offsets from UTC."
        )
    details: dict[str, Any] = {"name": None if times.name is None else str(times.name)}
    if isinstance(times, pd.PeriodIndex):
        details["spans"], times = times.freqstr, times.to_timestamp()
    if getattr(times, "tz", None):
        details["zone"] = _zone(times)
    order = times.argsort()
    best: Candidate = np.inf, Calendar("number", 0, 1), 2 * order
    for candidate in _candidates(times[order]):
        best = candidate if candidate[0] < best[0] else best
        if best[0] == 0:
            break
    _, calendar, positions = best
    neighbors = np.sum(np.diff(positions) == 1)
    if len(times) < _LEAST_FILLED * positions[-1] or neighbors < max(_LEAST_FILLED * (len(times) - 1), 1):
        raise ValueError(
            f"The dates from {times.min()} to {times.max()} are not evenly spaced, even allowing for gaps. "
            "Resample them to one frequency, or pass the values alone to treat them as consecutive."
            + " If they are a spreadsheet's day numbers, format them as dates."
            * (calendar.unit == "number")
        )
    return dataclasses.replace(calendar, **details), positions[np.argsort(order)]


Candidate = tuple[float, Calendar, np.ndarray]  # the bits that describe it, and the times' positions


def _candidates(times: Any) -> Iterator[Candidate]:
    """Calendars that hold the sorted times. Of two that are as simple, the more usual comes first."""
    if times.dtype.kind == "f":
        yield _fractional(times.to_numpy(float))
    elif times.dtype.kind == "m":
        yield from _on_ruler("elapsed", _ALL, times.as_unit("us").asi8, [DAY], [_MINUTE])
    elif times.dtype.kind == "M":
        yield from _dated(times)
    else:
        weeks = week_codes(times)
        for starts in weeks or ():
            yield from _on_ruler("week", _ALL, _ticks(starts, "week", _ALL), [], [])
        yield from _on_ruler("number", _ALL, times.to_numpy(np.int64), [100] * (weeks is not None), [])


def _dated(dates: Any) -> Iterator[Candidate]:
    local = dates.tz_localize(None).to_numpy().astype("M8[us]")
    days = local.astype("M8[D]")
    seen = "".join("1" if count else "0" for count in np.bincount(dates.day_of_week, minlength=7))
    # What it takes to say which days count.
    masks = {seen: 4.0} if days[-1] - days[0] >= np.timedelta64(14, "D") else {}
    masks = (
        {_ALL: 0.0}
        | ({WEEKDAYS: 1.0} if seen.endswith("00") else {})
        | ({} if seen in (_ALL, WEEKDAYS) else masks)
    )
    sparse = len(dates) > 1 and np.median(np.diff(days).astype(int)) > 7
    elapsed = _on_ruler("utc", _ALL, dates.as_unit("us").asi8, [], [_MINUTE, _HOUR]) if dates.tz else iter(())
    # Hours and shorter steps run on through a change of the clocks, even if the series has not met one.
    if len(dates) > 1 and np.median(np.diff(local).astype(np.int64)) <= _HOUR:
        yield from elapsed
    for unit in ["month start", "month end"] * bool(sparse) + ["clock"]:
        for mask, bits in masks.items():
            week = [7 * DAY] * (mask == _ALL)
            cycles, grains = [DAY, *week], [_MINUTE, _HOUR, DAY, *week]
            if unit != "clock":
                cycles, grains = [MONTH, 12 * MONTH], [MONTH]
            for cost, calendar, positions in _on_ruler(unit, mask, _ticks(local, unit, mask), cycles, grains):
                yield cost + bits, calendar, positions
    yield from elapsed


def _on_ruler(
    unit: str, days: str, exact: np.ndarray, cycles: list[int], grains: list[int]
) -> Iterator[Candidate]:
    """The even grid through the ticks and their pattern in each cycle; also once evened out to a grain."""
    for ticks in itertools.chain([exact], (even for grain in grains for even in _evened(exact, grain))):
        if (np.diff(ticks) <= 0).any():
            continue
        moved, offsets = np.count_nonzero(ticks != exact), ticks - ticks[0]
        grain = int(np.gcd.reduce(offsets)) or 1
        for step in [grain, *(step for step in cycles + _repeat(offsets) if step % grain == 0)]:
            if unit.startswith("month") and step % MONTH:
                continue
            slots = np.unique(offsets % step)
            positions = offsets // step * len(slots) + np.searchsorted(slots, offsets % step)
            apart = np.diff(slots, append=step) // grain
            closed = np.flatnonzero(apart > 1)
            # A time counts as closed only if it came round twice, and the open ones are mostly filled.
            if len(closed) and offsets[-1] < step + slots[closed[-1]]:
                continue
            if (len(closed) or days not in (_ALL, WEEKDAYS)) and 2 * len(ticks) <= positions[-1]:
                continue
            # The lengths of the open and closed stretches. One that recurs is spelled out only once.
            kinds = len(np.unique(apart[closed])) + len(
                np.unique(np.diff(closed, append=closed[:1] + len(slots)))
            )
            pattern = kinds and kinds * math.log2(step // grain) + 2 * (len(closed) - 1) * math.log2(kinds)
            calendar = Calendar(unit, int(ticks[0]), step, tuple(slots.tolist()), days)
            yield _bits(positions) + pattern + math.log2(1 + moved), calendar, positions


def _bits(positions: np.ndarray) -> float:
    """What it takes to say where the gaps are: the logarithm of a binomial coefficient."""
    span, gaps = int(positions[-1]), int(positions[-1]) + 1 - len(positions)
    if gaps > 1e9:  # The difference of two such factorials would be lost to rounding.
        return (span - gaps) * math.log2(math.e * span / (span - gaps))
    return (math.lgamma(span + 1) - math.lgamma(gaps + 1) - math.lgamma(span - gaps + 1)) / math.log(2)


def _repeat(ticks: np.ndarray) -> list[int]:
    """The cycle after which the ticks repeat exactly, as shifts of four days on and four off do."""
    lags = range(2, min(len(ticks) // 3, 32))
    return next(([int(ticks[k] - ticks[0])] for k in lags if not np.ptp(ticks[k:] - ticks[:-k])), [])


def _evened(ticks: np.ndarray, grain: int) -> list[np.ndarray]:
    """Ticks moved to their usual place in each minute, day or month, if there are some and none goes far."""
    places, counts = np.unique(ticks % grain, return_counts=True)
    usual = int(np.quantile(places[counts == counts.max()], 0.5, method="lower"))
    even = (ticks if grain == DAY else ticks - usual + grain // 2) // grain * grain + usual
    return (
        [even] if len(places) > 1 and (grain == DAY or np.abs(even - ticks).max() <= _WANDER * grain) else []
    )


def _fractional(numbers: np.ndarray) -> Candidate:
    """Numbers such as 10.0, 10.1, which may have been rounded. Uneven ones get no neighboring positions."""
    apart = np.diff(numbers)
    positions = np.r_[0, np.rint(apart / apart[apart < 1.5 * apart.min()].mean()).cumsum()].astype(np.int64)
    step = float(np.ptp(numbers) / positions[-1])
    even = np.abs(numbers - numbers[0] - step * positions).max() <= _WANDER * step
    return 0.0, Calendar("number", float(numbers[0]), step), positions * (1 if even else 2)


def _ticks(stamps: np.ndarray, unit: str, mask: str) -> np.ndarray:
    """Local times on a ruler."""
    days, months = stamps.astype("M8[D]"), stamps.astype("M8[M]")
    starts, nexts = months.astype("M8[D]"), (months + np.timedelta64(1, "M")).astype("M8[D]")
    if unit == "month end":
        counts = 31 * months.astype(np.int64) + 31 - np.busday_count(days, nexts, mask)
    elif unit == "month start":
        counts, last = np.busday_count(starts, days, mask), np.busday_count(days, nexts, mask) == 1
        # A short month's last day stands for a later one, as 28 February does for the 30th.
        latest = (
            30 if last[counts == counts.max()].all() and last.sum() >= (counts >= 27).sum() else counts.max()
        )
        counts = 31 * months.astype(np.int64) + np.where(last, latest, counts)
    else:
        weeks, weekdays = np.divmod((days - _MONDAY).astype(np.int64), 7)
        counts = weeks * mask.count("1") + np.array([mask[:day].count("1") for day in range(7)])[weekdays]
    return counts * DAY + (stamps - days).astype("m8[us]").astype(np.int64)


def _stamps(ticks: np.ndarray, unit: str, mask: str) -> np.ndarray:
    """The local times of ticks on a ruler."""
    counts, clock = np.divmod(ticks, DAY)
    starts: Any = _MONDAY
    if unit.startswith("month"):
        months, counts = np.divmod(counts, 31)
        starts, nexts = ((months + k).astype("M8[M]").astype("M8[D]") for k in (0, 1))
        lengths = np.busday_count(starts, nexts, mask)
        counts = np.clip(counts if unit == "month start" else lengths - 31 + counts, 0, lengths - 1)
    return np.busday_offset(starts, counts, "forward", mask) + clock.astype("m8[us]")


def _zone(dates: Any) -> str:
    """A name by which pandas finds the time zone again, whichever library it came from."""
    if "(" not in (name := str(dates.tz)):
        return name
    path = re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", name)
    return path[1] if path else str(timezone(dates.max().utcoffset()))
