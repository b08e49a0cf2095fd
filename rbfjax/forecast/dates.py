"""The regular grid behind a series' dates. It gives the period, shows the gaps and dates the forecasts."""

from __future__ import annotations

import dataclasses
import re
from datetime import timezone
from typing import TYPE_CHECKING, Any

import numpy as np

from rbfjax.records import storable

if TYPE_CHECKING:
    import pandas as pd

_SECOND = 10**6  # Times are counted in microseconds.
_DAY = 86_400 * _SECOND
# A step's season is the first of these cycles (minute, hour, day, week, year) that holds this many steps.
_CYCLES = {60 * _SECOND: 30, 3600 * _SECOND: 30, _DAY: 2, 7 * _DAY: 2, 365.25 * _DAY: 2}
_ONE_DAY = np.timedelta64(1, "D")
_MONDAY = np.datetime64("1970-01-05")
# Dates that fill less of their grid than this are taken to be irregular.
_LEAST_FILLED = 0.25


@storable("forecast.Calendar")
@dataclasses.dataclass(frozen=True)
class Calendar:
    """Position i of a series falls at tick `first` + i · `step`.

    Attributes:
        unit: What a tick counts: "number", "month", "weekday", or microseconds of "time" or "elapsed" time.
        first: The tick of the first value.
        step: The ticks from one value to the next.
        day: For months, the day on which dates fall; a shorter month has its last day.
        zone: The time zone. Steps shorter than a day run in UTC, and longer ones on the local clock.
        spans: The frequency of a `PeriodIndex`.
        name: The index's name.
    """

    unit: str
    first: int
    step: int
    day: int = 1
    zone: str | None = None
    spans: str | None = None
    name: str | None = None

    @property
    def period(self) -> float:
        """The usual number of steps in a season."""
        if self.unit in ("time", "elapsed"):
            return next((cycle / self.step for cycle, n in _CYCLES.items() if cycle >= n * self.step), 1.0)
        return max({"month": 12, "weekday": 5, "number": 1}[self.unit] / self.step, 1.0)

    def at(self, positions: np.ndarray) -> pd.Index:
        """The dates of positions in the series or after it."""
        import pandas as pd

        ticks = self.first + self.step * positions
        if self.unit in ("number", "elapsed"):
            return pd.Index(ticks if self.unit == "number" else ticks.astype("m8[us]"), name=self.name)
        if self.unit == "month":
            starts, nexts = ((ticks + k).astype("M8[M]").astype("M8[D]") for k in (0, 1))
            stamps = np.minimum(starts + self.day * _ONE_DAY, nexts) - _ONE_DAY
        else:
            stamps = np.busday_offset(_MONDAY, ticks) if self.unit == "weekday" else ticks
        dates = pd.DatetimeIndex(stamps.astype("M8[us]"), name=self.name)
        if self.spans:
            return dates.to_period(self.spans)
        if self.zone and self.unit == "time" and self.step < _DAY:
            return dates.tz_localize("UTC").tz_convert(self.zone)
        return dates.tz_localize(self.zone, ambiguous=np.ones(len(dates), bool), nonexistent="shift_forward")


def as_dates(index: pd.Index) -> pd.Index | None:
    """An index as dates, periods or counts such as years; None if it only numbers or names the rows."""
    import pandas as pd

    if isinstance(index, pd.CategoricalIndex):
        index = index.astype(index.categories.dtype)
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return index
    if index.inferred_type == "floating" and index.name is not None and not index.hasnans:
        years = index.to_numpy(float)
        if (years % 1 == 0).all():
            return as_dates(index.astype(np.int64))
        # R writes the times of a monthly or quarterly series as fractions of years.
        months = np.rint(12 * years)
        if np.abs(12 * years - months).max() < 0.1 and 1000 <= years.min() <= years.max() < 3000:
            months = (months - 12 * 1970).astype(np.int64)
            return pd.DatetimeIndex(months.astype("M8[M]").astype("M8[s]"), name=index.name)
    # Filtering and sorting leave holes in a table's row numbers, so only a named index counts time.
    if index.inferred_type == "integer":
        if index.name is None:
            return None
        for form, first, last in (("%Y%m", 1800_01, 2199_12), ("%Y%m%d", 1800_01_01, 2199_12_31)):
            if first <= index.min() <= index.max() <= last:
                dates = pd.to_datetime(index.astype(str), format=form, errors="coerce")
                return index if dates.hasnans else dates
        return index
    if index.inferred_type in ("date", "datetime") or index.dtype.kind == "M":
        return pd.DatetimeIndex(index.to_numpy(object), name=index.name)
    if index.inferred_type == "string" and index.str.match(r"\d{4}-\d\d").all():
        return pd.to_datetime(index, format="ISO8601")
    return None


def read_calendar(dates: Any) -> tuple[Calendar, np.ndarray]:
    """The coarsest grid that holds all the dates, and the position of each on it."""
    import pandas as pd

    if dates.hasnans:
        raise ValueError(f"Row {np.argmax(dates.isna())} has no date. Give it one or remove it.")
    if dates.has_duplicates:
        raise ValueError(
            f"The date {dates[dates.duplicated()][0]} occurs more than once. Combine its values, "
            "or separate the series that the table holds."
        )
    details: dict[str, Any] = {"name": None if dates.name is None else str(dates.name)}
    if isinstance(dates, pd.PeriodIndex):
        details["spans"], dates = dates.freqstr, dates.to_timestamp()
    if isinstance(dates, pd.DatetimeIndex):
        unit, ticks, details["day"] = _ticks(dates)
        details["zone"] = None if dates.tz is None else _zone(dates)
    elif isinstance(dates, pd.TimedeltaIndex):
        unit, ticks = "elapsed", dates.as_unit("us").asi8
    else:
        unit, ticks = "number", dates.to_numpy(np.int64)
    step = int(np.gcd.reduce(ticks - ticks.min())) or 1
    positions = (ticks - ticks.min()) // step
    if (
        len(dates) < _LEAST_FILLED * positions.max()
        or np.diff(np.sort(positions)).min(initial=2) > 1
        or (unit == "time" and np.mean(np.diff(np.sort(positions)) == 1) < _LEAST_FILLED)
    ):
        raise ValueError(
            f"The dates from {dates.min()} to {dates.max()} are not evenly spaced, even allowing for gaps. "
            "Resample them to one frequency, or pass the values alone to treat them as consecutive."
            + (" If they are a spreadsheet's day numbers, format them as dates." if unit == "number" else "")
        )
    return Calendar(unit, int(ticks.min()), step, **details), positions


def _zone(dates: pd.DatetimeIndex) -> str:
    """A name by which pandas finds the time zone again, whichever library it came from."""
    if "(" not in (name := str(dates.tz)):
        return name
    path = re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(.*)'\)", name)
    return path[1] if path else str(timezone(dates.max().utcoffset()))


def _ticks(dates: pd.DatetimeIndex) -> tuple[str, np.ndarray, int]:
    """The unit in which dates are regular, each date as a count of it, and their day of the month."""
    local = dates.tz_localize(None).to_numpy()
    days, months = local.astype("M8[D]"), local.astype("M8[M]").astype(np.int64)
    apart = np.diff(np.sort(days)).astype(int)
    if not apart.all():
        return "time", dates.as_unit("us").asi8, 1
    # Months differ in length, and their first or last working days wander.
    monthly = apart.min() >= 26 and (apart % 28).any() and len(set(months)) == len(dates)
    if monthly and np.ptp(dates.day) <= 6:
        return "month", months, 31 if dates.is_month_end.mean() > 0.5 else int(np.median(dates.day))
    if apart.min() == 1 and apart.max() >= 3 and np.is_busday(days).all():
        return "weekday", np.busday_count(_MONDAY, days), 1
    return "time", (days + (local - days).min()).astype("M8[us]").astype(np.int64), 1
