"""The one reader of dates written as text.

`is_date(cell)` tells whether a cell was meant as a date, and `read_dates(cells)` reads a column of them or
raises `DateError`, which says which row is at fault and why. `read_clocks` reads times of day.
Labels of time that are numbers, or lie in several columns, are read by `times`, which builds on this.
"""

import contextlib
import datetime
import functools
import itertools
import re
import zoneinfo
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

_MONTH_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"
}
"""The number of each month by its name or abbreviation, in lower case and in seven languages."""

_HOURS_EAST = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_HOURS_EAST |= {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_CLOCK = r"\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?| ?[ap]\.?m\.?)"
_OFFSET = rf"(?:utc|gmt)? ?[+-]\d\d?(?::?\d\d)?|{'|'.join(_HOURS_EAST)}"
_STAMP = re.compile(rf"(.*?)(?:(?:t|,? |_| at )({_CLOCK}) ?({_OFFSET})?)?")
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_FILLER = re.compile(rf"^{_WEEKDAY}|(?<=\d)(?:st|nd|rd|th)\b|\b(?:of|de) ")
_YEAR, _NAME, _GAP = r"(?P<y>\d{4}|\d\d)", r"(?P<m>[^\W\d_]{3,10})", r"[-/., ']{0,2}"
_PART = r"(?P<unit>[qhsmw]|qtr|quarter|week|wk|kw|cw) ?(?P<k>\d\d?)"
# A name, d, is the day; a and b are the day and the month in either order; k counts parts of a year.
_SHAPES = [
    re.compile(shape)
    for shape in (
        r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)",  # 2024-01-31
        rf"(?P<a>\d\d?)(?P<mark>[-/]|\. ?)(?P<b>\d\d?)(?P=mark){_YEAR}",  # 31.01.2024, 1/31/24
        r"(?P<y>[12]\d{3})[-/](?P<m>0?[1-9]|1[0-2])",  # 2024-01
        r"(?P<m>\d\d?)[-/](?P<y>[12]\d{3})",  # 01/2024
        rf"(?P<y>\d{{4}}){_GAP}{_NAME}\.?(?:{_GAP}(?P<d>\d\d?))?",  # 2024 Jan, 2024-Jan-31
        rf"(?:(?P<d>\d\d?){_GAP})?{_NAME}{_GAP}{_YEAR}",  # 31 Jan 2024, Jan-24
        rf"{_NAME}{_GAP}(?P<d>\d\d?)[-/., ]{{1,2}}{_YEAR}",  # Jan 31, 2024
        rf"(?P<y>\d\d)-{_NAME}",  # 24-Jan
        rf"(?P<y>[12]\d{{3}}){_GAP}{_PART}(?:-(?P<d>[1-7]))?",  # 2024Q1, 2024M01, 2024-W05
        rf"{_PART}[-/, ']{{1,2}}(?P<y>[12]\d{{3}})",  # Q1 2024
        rf"(?P<unit>q)(?P<k>[1-4])[-/ ']{{1,2}}{_YEAR}",  # Q1-24
        rf"(?P<k>[1-4])\.? ?(?P<unit>q|quarter|quartal){_GAP}{_YEAR}",  # 1Q24
    )
]
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?")
_MONTHS_IN = {"q": 3, "h": 6, "s": 6, "m": 1}
_LONGEST = 64  # characters
_NO_DAY = np.datetime64("NaT", "D")


class DateError(ValueError):
    """The cell at `row` cannot be read; `reason` is a clause such as "which is no date".

    If it is `ambiguous`, the argument `day_first` settles it.
    """

    def __init__(self, row: int, cell: Any, reason: str, ambiguous: bool = False) -> None:
        super().__init__(row, cell, reason, ambiguous)
        self.row, self.cell, self.reason, self.ambiguous = row, cell, reason, ambiguous

    def __str__(self) -> str:
        return f"Row {self.row} holds {self.cell!r}, {self.reason}."


def is_date(cell: str) -> bool:
    """Whether a cell has the shape of a date or of a period, with or without a time of day.

    >>> [is_date(cell) for cell in ("31.01.2024 8:00", "Jan-24", "2024-W05", "2024", "Model 24")]
    [True, True, True, False, False]
    """
    return _fields(_split(cell)[0]) is not None


def is_clock(cell: str) -> bool:
    """Whether a cell has the shape of a time of day."""
    return bool(re.fullmatch(rf"{_CLOCK} ?(?:{_OFFSET})?", _plain(cell)))


def read_dates(cells: Iterable[Any], day_first: bool | None = None, *, local: bool = False) -> Any:
    """A column of text as a `DatetimeIndex`. A period becomes its first day, and "" or None becomes NaT.

    Args:
        cells: The column. It is read as a whole, since one cell can settle what another leaves open.
        day_first: The order in 01/02/2024. By default, the only one that fits all the cells.
        local: Whether times with an offset get a time zone that keeps their clock. Otherwise they become UTC,
            and the result has no zone.

    >>> read_dates(["Dec-59", "2023Q4", "13/02/2024 1:30 PM"]).astype(str).tolist()
    ['1959-12-01 00:00:00', '2023-10-01 00:00:00', '2024-02-13 13:30:00']
    """
    column = np.array(list(cells), object)
    filled = pd.notna(column)
    filled[filled] = column[filled] != ""
    if all(map(_ISO.fullmatch, map(str, column[filled]))):
        with contextlib.suppress(ValueError):  # The slow way names the cell at fault.
            return pd.DatetimeIndex(np.where(filled, column, "NaT").astype("M8[us]"))
    codes, distinct = pd.factorize(np.where(filled, column, ""))
    day, clock, offset = np.array([_split(str(cell)) for cell in distinct], object).reshape(-1, 3).T
    day_codes, days = pd.factorize(day)
    first, *others = (reading[day_codes][codes] for reading in _readings(days, day_first))
    wall = first + _each(_clock, clock, "m8[us]")[codes]
    _refuse(column, np.isnat(wall) & filled, "which is no date in the form of the others")
    if others:
        _refuse(column, (first != others[0]) & filled, "which may have the day or the month first", True)
    if _lack_years(days):
        _refuse(column, filled, "which seems to be a day without its year")
    if not offset.any():
        return pd.DatetimeIndex(wall)
    east = _each(_offset, offset, "m8[us]")[codes]
    _refuse(column, np.isnat(east), "whose offset from UTC is impossible")
    return _in_zone(wall, east) if local else pd.DatetimeIndex(wall - east)


def read_clocks(cells: Iterable[Any]) -> Any:
    """Times of day such as 13:30 or 1:30 PM, as a `TimedeltaIndex` from midnight."""
    column = np.array(list(cells), object)
    clocks = _each(lambda cell: _clock(_plain(str(cell)) or "none"), column, "m8[us]")
    _refuse(column, np.isnat(clocks), "which is no time of day")
    return pd.TimedeltaIndex(clocks)


def week_starts(years: Any, weeks: Any, weekday: str = "Mon") -> np.ndarray:
    """The first days of numbered weeks, or NaT where a year has no such week. Week 1 holds 4 January."""
    fourths = ((np.asarray(years) - 1970 + k).astype("M8[Y]") + np.timedelta64(3, "D") for k in (0, 1))
    first, end = (np.busday_offset(fourth, 0, "backward", weekday) for fourth in fourths)
    starts = first + (np.asarray(weeks) - 1) * np.timedelta64(7, "D")
    return np.where((first <= starts) & (starts < end), starts, _NO_DAY)


def _refuse(column: np.ndarray, bad: np.ndarray, reason: str, ambiguous: bool = False) -> None:
    if bad.any():
        raise DateError(int(bad.argmax()), column[bad.argmax()], reason, ambiguous)


def _each(read: Callable[[Any], Any], cells: np.ndarray, dtype: str) -> np.ndarray:
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return np.array([read(cell) for cell in distinct], dtype)[codes]


def _plain(cell: str) -> str:
    return " ".join(cell.lower().split()) if len(cell) <= _LONGEST else "too long"


def _split(cell: str) -> tuple[str, ...]:
    """The day, the time of day and the offset, each "" if it is absent."""
    stamp = _STAMP.fullmatch(_plain(cell))
    return stamp.groups("") if stamp else (cell, "", "")


@functools.lru_cache(4096)
def _fields(day: str) -> dict[str, str] | None:
    text = _FILLER.sub("", day)
    for shape in _SHAPES:
        if match := shape.fullmatch(text):
            fields = {name: value for name, value in match.groupdict().items() if value}
            if (month := fields.get("m", "1")).isdecimal() or month in MONTHS:
                return fields
    return None


def _readings(days: np.ndarray, day_first: bool | None) -> list[np.ndarray]:
    """The distinct ways to read the days that leave the fewest unread. Two ways mean ambiguity."""
    fields = [_fields(day) or {} for day in days]
    loose = [f for f in fields if "a" in f]
    dotted = all("." in f["mark"] for f in loose)
    orders = ["dmy", "mdy"] if day_first is None and not dotted else ["mdy" if day_first is False else "dmy"]
    unusual = ["ymd"] if loose and day_first is None and all(len(f["y"]) == 2 for f in loose) else []
    readings = {order: _read_days(fields, order) for order in orders + unusual}
    fewest = min(np.isnat(reading).sum() for reading in readings.values())
    readings = {order: reading for order, reading in readings.items() if np.isnat(reading).sum() == fewest}
    # 1/2/2020, 1/3/2020, ... over several years are months, not twelve days of each January.
    readings = {order: reading for order, reading in readings.items() if _is_steady(reading)} or readings
    usual = [readings[order] for order in orders if order in readings] or [readings["ymd"]]
    return usual[:1] if np.array_equal(usual[0], usual[-1], equal_nan=True) else usual


def _is_steady(days: np.ndarray) -> bool:
    """Whether there are many days, and no long leap among them."""
    steps = np.diff(np.unique(days[~np.isnat(days)])).astype(int)
    return len(steps) >= 12 and steps.max() <= 7 * np.median(steps)


def _read_days(fields: list[dict[str, str]], order: str) -> np.ndarray:
    fields = [f | dict(zip(order, (f["a"], f["b"], f["y"]), strict=True)) if "a" in f else f for f in fields]
    # Years of two digits end ten years from now, or sooner if that would cut a run of years in two.
    short = {int(f["y"]) for f in fields if f and len(f["y"]) <= 2}
    last = datetime.date.today().year + 10
    while {last % 100, (last + 1) % 100} <= short and len(short) < 100:
        last -= 1
    years = [
        int(f["y"]) if len(f.get("y", "")) > 2 else last - (last - int(f.get("y", 0))) % 100 for f in fields
    ]
    return np.array([_day(year, f) if f else _NO_DAY for year, f in zip(years, fields, strict=True)], "M8[D]")


def _day(year: int, fields: dict[str, str]) -> Any:
    day, unit = int(fields.get("d", 1)), fields.get("unit", " ")[0]
    try:
        if unit in "wkc":
            return datetime.date.fromisocalendar(year, int(fields["k"]), day)
        if unit in _MONTHS_IN:
            return datetime.date(year, (int(fields["k"]) - 1) * _MONTHS_IN[unit] + 1, day)
        return datetime.date(year, MONTHS.get(fields["m"]) or int(fields["m"]), day)
    except ValueError:
        return _NO_DAY


def _lack_years(days: np.ndarray) -> bool:
    """Whether cells like Jan-30, Jan-31, Feb-01 count the days of months, and not the months of years."""
    fields = [_fields(day) or {} for day in days if day]
    if not all(f.keys() == {"m", "y"} and 1 <= int(f["y"]) <= 31 for f in fields):
        return False
    changes = sum(f["m"] != g["m"] for f, g in itertools.pairwise(fields))
    return 0 < changes < len(fields) / 3


def _clock(text: str) -> Any:
    if not re.fullmatch(_CLOCK, text):
        return None if text else 0
    digits = re.findall(r"[\d.]*\d", text.replace(",", "."))
    hours, minutes, seconds = (*map(float, digits), 0.0, 0.0)[:3]
    if "m" in text:
        hours = hours % 12 + 12 * ("p" in text) if hours <= 12 else np.inf
    total = 3600 * hours + 60 * minutes + seconds
    return round(1e6 * total) if total <= 86_400 and minutes < 60 and seconds < 61 else None


def _offset(text: str) -> Any:
    written = re.search(r"([+-])(\d\d?):?(\d\d)?$", text)
    sign, hours, minutes = written.groups("0") if written else ("", _HOURS_EAST.get(text, 0), 0)
    east = datetime.timedelta(hours=int(hours), minutes=int(minutes))
    return None if east.days > 0 else -east if sign == "-" else east


def _in_zone(wall: np.ndarray, east: np.ndarray) -> Any:
    """Times in a zone whose clocks change as their offsets do, or else at the last of their offsets."""
    utc = pd.DatetimeIndex(wall - east, tz="UTC")
    order = np.argsort(wall - east)[: utc.notna().sum()]
    changes = np.flatnonzero(np.diff(east[order]))[-50:]
    last = datetime.timezone(east[order[-1]].item())
    if len(changes) and 1800 < utc.min().year <= utc.max().year < 2200:
        probes = [(utc[i].to_pydatetime(), east[i].item()) for i in order[np.r_[0, changes, changes + 1, -1]]]
        zones = map(zoneinfo.ZoneInfo, sorted(n for n in zoneinfo.available_timezones() if "/" in n))
        fitting = [z for z in zones if all(time.astimezone(z).utcoffset() == e for time, e in probes)]
        # Of the zones that fit, one whose coming year is that of most.
        ahead = [probes[-1][0] + datetime.timedelta(weeks=k) for k in range(53)]
        futures = {zone: tuple(time.astimezone(zone).utcoffset() for time in ahead) for zone in fitting}
        if votes := Counter(futures.values()):
            return utc.tz_convert(max(reversed(fitting), key=lambda zone: votes[futures[zone]]))
    clocks = (wall - wall.astype("M8[D]"))[order]
    return pd.DatetimeIndex(wall).tz_localize(last) if (clocks == clocks[0]).all() else utc.tz_convert(last)
