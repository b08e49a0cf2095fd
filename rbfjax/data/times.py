"""Labels of time: which columns hold them, and what they mean when they are codes or come in parts."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rbfjax.data.dates import MONTHS, DateError, is_clock, is_date, read_clocks, read_dates, week_starts

_PARTS = {
    "year": "year|yr|yyyy|yy|jahr|ann[ée]e|a[ñn]o|anno|jaar",
    "quarter": "quarter|qtr|quartal|trimestre",
    "month": "month|mon?|mm|monat|mois|mes|mese|maand",
    "week": "(iso|epi|calendar)?week|wk|kw|woche|semaine|semana",
    "day": "day|dy|dd|dayofmonth|tag|jour|d[ií]a",
    "day of year": "doy|dayofyear|yday",
    "period": "period|half|semester",
    "hour": "hour|hr|hh|hourending|stunde|heure|hora|time|uhrzeit|zeit",
    "minute": "minute|min|mn",
    "second": "second|sec|ss",
}
_TIME = re.compile(
    r"(.*[ _.])?(date(time)?|timestamp|datum|fecha)([ _.(].*)?|(time|t)([ _]?\(.*|_m?s)?|ds|step|index"
)
# What may follow a year to make up a day or a period.
_CHAINS = [("month", "day"), ("month",), ("day of year",), ("day",), ("week",), ("quarter",), ("period",), ()]
_SPAN = re.compile(r"\d{4}[-/]\d\d")
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_CODES = {6: "%Y%m", 7: "%Y%j", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_WEEKDAYS = {name: day for day, name in enumerate(["mon", "tue", "wed", "thu", "fri", "sat", "sun"])}


def part_of(name: Any) -> str | None:
    """The part of a date after which a column is named, such as "year"."""
    plain = re.sub(r"[\W_]|(?<=.)(?:no|nr|num|number|name)\.?$", "", str(name).lower())
    whole = re.sub(r"[\W_]", "", str(name).lower())
    return next(
        (p for p, names in _PARTS.items() if any(re.fullmatch(names, n) for n in (plain, whole))), None
    )


def names_time(name: Any) -> bool:
    """Whether a column is named as one of times would be."""
    return part_of(name) not in (None, "minute", "second") or bool(_TIME.fullmatch(str(name).lower()))


def as_times(index: Any, day_first: bool | None = None) -> Any:
    """An index as dates, periods, durations or numbers that count time; None if it only labels the rows.

    >>> as_times(pd.Index([202312, 202401])).astype(str).tolist()
    ['2023-12-01', '2024-01-01']
    >>> as_times(pd.Index(["FY19", "FY20"])).tolist()
    [19, 20]
    """
    if index.nlevels > 1:
        levels = {str(name): index.get_level_values(level) for level, name in enumerate(index.names)}
        names = time_columns(levels)
        return join_times({n: levels[n] for n in names}, day_first) if len(names) == index.nlevels else None
    if isinstance(index, pd.CategoricalIndex):
        index = index.astype(index.categories.dtype)
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return index
    if index.dtype.kind == "M":
        return pd.DatetimeIndex(index.to_numpy(object), name=index.name)
    if index.inferred_type in ("integer", "floating") and len(index) and not index.hasnans:
        return _from_numbers(index)
    # 2009-10, 2010-11, 2011-12 are years that begin in the middle of another.
    if _mostly(_SPAN.fullmatch, index) and (years := _from_numbered(index)) is not None:
        return years
    if _mostly(is_date, index):
        return read_dates(_texts(index), day_first, local=True).rename(index.name)
    if _mostly(is_clock, index):
        return read_clocks(_texts(index)).rename(index.name)
    return _from_numbered(index)


def week_codes(codes: Any) -> list[np.ndarray] | None:
    """The first days of weeks coded as 202251, if they start on Monday or on Sunday. None for other codes."""
    years, weeks = np.divmod(np.asarray(codes, np.int64), 100)
    if not (years.min() >= 1800 and years.max() < 2200 and weeks.max() <= 54):
        return None
    readings = (week_starts(years, weeks, weekday) for weekday in ("Mon", "Sun"))
    return [starts for starts in readings if not np.isnat(starts).any()]


def named_steps(index: Any) -> tuple[np.ndarray, int] | None:
    """The positions of rows that bear only the names of months or of days, and how many make a season."""
    if len(index) < 2 or not str(index[0])[:3].isalpha():
        return None
    names = index.astype(str).str.lower().str.strip(". ")
    for numbers, cycle in ((names.map(MONTHS), 12), (names.str[:3].map(_WEEKDAYS), 7)):
        if not numbers.hasnans:
            used, ranks = np.unique(numbers, return_inverse=True)
            cycle = len(used) if len(index) >= 2 * len(used) else cycle  # The others are closed.
            apart = np.diff(ranks if cycle == len(used) else numbers) % cycle
            backward = np.median(apart) > cycle / 2
            positions = np.r_[0, np.cumsum(cycle - apart if backward else apart)].astype(int)
            return ((positions[-1] - positions if backward else positions), cycle) if apart.all() else None
    return None


def time_columns(columns: Mapping[str, Any], first: str | None = None) -> list[str]:
    """The columns that together tell the time, from the coarsest to the finest, starting at `first` if given.

    They hold numbers, text or dates. Raises `ValueError` if several columns of dates compete.
    """
    columns = {name: pd.Index(values, name=name) for name, values in columns.items()}
    parts = {part_of(name): name for name in reversed(columns) if name != first}
    if first is None:
        dates = [name for name, values in columns.items() if holds_dates(values)]
        if len(dates) > 1:
            raise ValueError(f"There are dates in the columns {dates}. Make one of them the index.")
        named = sorted(filter(names_time, columns), key=lambda name: -columns[name].nunique())
        coded = [name for name, values in columns.items() if _holds_codes(values)]
        year = [parts["year"]] if "year" in parts else []
        labels = [name for name, values in columns.items() if name not in dates and _labels_time(values)]
        named.sort(key=lambda name: (name not in coded, named_steps(columns[name]) is not None))
        first = next(iter(dates + [n for n in named if n in coded] + year + coded + named + labels), None)
        if first is None:
            return []

    def repeats(names: Sequence[str]) -> int:
        return int(pd.DataFrame({name: columns[name] for name in names}).duplicated().sum())

    names, numeric = [first], {name for name, values in columns.items() if values.dtype.kind in "iuf"}
    if part_of(first) == "year" and first in numeric and not (columns[first] % 1).any():
        usable = {part: name for part, name in parts.items() if part != "day" or name in numeric}
        chains = [[usable[part] for part in chain] for chain in _CHAINS if set(chain) <= set(usable)]
        names += min(chains, key=lambda chain: repeats([first, *chain]))
    if not (holds_dates(columns[first]) or _holds_codes(columns[first]) or "day" in str(part_of(names[-1]))):
        return names
    # A time of day joins its date if it tells rows apart. Where names do so, it may be each town's sunrise.
    clocks = [name for name, values in columns.items() if _mostly(is_clock, values)]
    rivals = [repeats([*names, name]) for name in columns.keys() - {*numeric, *clocks}] if clocks else []
    clocks = [name for name in clocks if part_of(name)][:1] or clocks[: all(rivals)]
    for part, most in {} if clocks else {"hour": 2400, "minute": 59, "second": 59}.items():
        if parts.get(part) not in numeric or not columns[parts[part]].dropna().isin(range(most + 1)).all():
            break
        clocks.append(parts[part])
    return names + clocks * (repeats(names + clocks) < repeats(names))


def with_times(table: Any) -> Any:
    """A data frame with the columns that tell its time as the index, unless its index does."""
    if table.shape[1] < 2 or not table.columns.is_unique or as_times(table.index) is not None:
        return table
    names = time_columns(dict(table.items()))
    if not 0 < len(names) < table.shape[1]:
        return table
    return table.drop(columns=names).set_axis(join_times({name: table[name] for name in names}))


def join_times(columns: Mapping[str, Any], day_first: bool | None = None) -> Any:
    """The times that these columns tell together. Raises `DateError` for a row that tells none."""
    (name, first), *rest = ((name, pd.Index(values, name=name)) for name, values in columns.items())
    clocks = [(n, values) for n, values in rest if part_of(n) in _SECONDS or _mostly(is_clock, values)]
    within = rest[: len(rest) - len(clocks)]
    for values in (first, *(values for _, values in rest)):
        _refuse(values, values.isna(), "so there is no date")
    if not rest and named_steps(first):
        return first
    times = _within_years(first, within) if within else as_times(first, day_first)
    if times is None or (clocks and times.dtype.kind != "M"):
        _refuse(first, np.ones(len(first), bool), "which is no date or time that can be read")
    for part, values in clocks:
        if values.dtype.kind not in "iuf":
            since = read_clocks(_texts(values))
        elif part_of(part) == "hour" and values.max() > 59:  # 1330 is half past one.
            since = read_clocks([f"{value // 100:.0f}:{value % 100:02.0f}" for value in values])
        else:
            _refuse(
                values, (values < 0) | (values > (24 if part_of(part) == "hour" else 60)), "which is no time"
            )
            since = pd.to_timedelta(values * _SECONDS[part_of(part) or "hour"], "s")
        times = (times.tz_localize(None) + since).tz_localize(times.tz, ambiguous="NaT", nonexistent="NaT")
    return times.rename("date" if within else name)


def holds_dates(values: Any) -> bool:
    """Whether a column holds dates or periods, or text that looks like them."""
    return values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype) or _mostly(is_date, values)


def _holds_codes(values: Any) -> bool:
    """Whether numbers spell dates, as 20240131 does. Few measurements would all do so by chance."""
    if values.dtype.kind not in "iuf" or values.hasnans:
        return False
    steps = np.diff(values)
    # Prices in quarters of a point may look like years, but they go up and down.
    wavers = min(np.sum(steps > 0), np.sum(steps < 0)) > len(steps) / 5
    if not names_time(values.name) and (wavers or values.nunique() < 6):
        return False
    times = _from_numbers(values.rename(None))
    return times is not None and (times.dtype.kind == "M" or week_codes(times) is not None)


def _labels_time(values: Any) -> bool:
    """Whether text gives each row a time of day or a numbered period of its own."""
    if values.inferred_type not in ("string", "time") or values.hasnans or not values.is_unique:
        return False
    return _mostly(is_clock, values) or _from_numbered(values.astype(str).rename(None)) is not None


def _texts(values: Any) -> np.ndarray:
    return np.where(values.isna(), "", values.astype(object).map(str))


def _mostly(test: Any, values: Any) -> bool:
    if values.dtype.kind in "biufmM":
        return False
    known = values.dropna()
    sample = list(pd.Index(known)[:: len(known) // 50 + 1])
    return 2 * sum(bool(test(str(cell))) for cell in sample) > len(sample)


def _refuse(values: Any, bad: Any, reason: str) -> None:
    if (bad := np.asarray(bad)).any():
        raise DateError(int(bad.argmax()), _texts(values)[bad.argmax()], reason)


def _from_numbers(index: Any) -> Any:
    numbers, name = index.to_numpy(float), index.name
    low, high, whole = numbers.min(), numbers.max(), not (numbers % 1).any()
    if np.abs(numbers).max() > 2**62:
        return None
    if (
        re.search("date|datum", str(name).lower())
        and 10_000 < low <= high < 70_000
        and not _quarters(numbers)
    ):
        # A spreadsheet's dates, when they lose their format, are days since 1899.
        return pd.to_datetime(numbers, unit="D", origin="1899-12-30").round("s").rename(name)
    if not whole:
        return _from_years(numbers, name) if 1000 <= low <= high < 3000 else index.astype(float)
    index, digits = index.astype(np.int64), len(str(int(low)))
    if _quarters(numbers):
        return _months(numbers // 10, 3 * (numbers % 10) - 2, name)
    if digits in _CODES and 1800 <= low // 10 ** (digits - 4) <= high // 10 ** (digits - 4) < 2200:
        dates = pd.to_datetime(index.astype(str), format=_CODES[digits], errors="coerce")
        if not dates.hasnans and not (digits == 6 and re.search("week|wk|kw", str(name).lower())):
            return dates
    for unit, scale in (("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9)):
        if names_time(name) and 3e8 * scale < low <= high < 4e9 * scale:
            return pd.to_datetime(index, unit=unit)
    # Filtering and sorting leave holes in a table's row numbers, so only a named index counts time.
    return index if name is not None or week_codes(index) else None


def _quarters(codes: np.ndarray) -> bool:
    """Whether numbers are like 20234, over more than one year."""
    return bool(np.isin(codes % 10, (1, 2, 3, 4)).all() and 18e3 < codes.min() < codes.max() - 4 < 22e3)


def _months(years: np.ndarray, months: np.ndarray, name: Any) -> Any:
    counts = np.rint(12 * (years - 1970) + months - 1).astype(np.int64)
    return pd.DatetimeIndex(counts.astype("M8[M]").astype("M8[s]"), name=name)


def _from_years(years: np.ndarray, name: Any) -> Any:
    """Fractions of years, as R and NOAA write them, or a year and its month or quarter, as in 2023.12."""
    for middle in (0, 0.5):
        months = 12 * years - middle
        if np.abs(months - np.rint(months)).max() < 0.1 and len(set(np.rint(months))) == len(set(years)):
            return _months(np.zeros(1), np.rint(months) + 1, name)
    hundredths = np.round(100 * (years % 1), 6)
    if np.ptp(years // 1) and _quarters(np.round(10 * years, 6)):
        return _months(years // 1, 0.3 * hundredths - 2, name)
    if np.ptp(years // 1) and np.isin(hundredths, range(1, 13)).all():
        return _months(years // 1, hundredths, name)
    return pd.Index(years, name=name)


def _from_numbered(index: Any) -> Any:
    """Text that differs only in one number, such as "Week 7", or in a span of years, such as "2019/20"."""
    if index.inferred_type != "string" or index.hasnans:
        return None
    found = index.str.extract(r"^(\D*?)(\d{1,15}(?:\.\d+)?)(\D*?)(?:[-/–](\d\d|\d{4}))?$")
    if found[1].isna().any() or found[0].nunique() > 1 or found[2].nunique() > 1:
        return None
    numbers, ends = pd.to_numeric(found[1]), pd.to_numeric(found[3])
    if ends.notna().any() and ((ends - numbers) % 100 != 1).any():
        return None
    word = found[0].iloc[0].strip(" _-.").lower()
    timed = names_time(word) or word in ("fy", "w", "d", "m", "q", "y") or ends.notna().any()
    name = index.name or (word or "year" if timed or numbers.between(1800, 2199).all() else None)
    return _from_numbers(pd.Index(numbers.to_numpy(), name=name)) if name else None


def _within_years(years: Any, parts: list[tuple[str, Any]]) -> Any:
    """Years joined with their months and days, weeks, quarters or other periods."""
    (name, values), *days = parts
    part, texts = part_of(name), _texts(years.astype(int) if years.dtype.kind == "f" else years)
    if years.dtype.kind in "iuf" and years.max() < 100:
        texts = read_dates([f"Q1-{int(year):02}" for year in years]).year.astype(str).to_numpy(object)
    if values.dtype.kind in "iuf":
        _refuse(values, values % 1 != 0, f"which is no {part or 'period'}")
        values, most = values.astype(np.int64), values.max()
        if part in ("day", "day of year"):
            dates = pd.to_datetime(texts + "-" + _texts(values), format="%Y-%j", errors="coerce")
            _refuse(values, dates.isna(), "which is no day of that year")
            return dates
        letter = {"month": "M", "quarter": "Q", "week": "W"}.get(part or "") or {2: "H", 4: "Q", 12: "M"}.get(
            most
        )
        codes = pd.Index(100 * texts.astype(np.int64) + values.to_numpy())
        if letter is None or (letter == "W" and (weeks := week_codes(codes)) is not None):
            return pd.DatetimeIndex(weeks[0]) if letter and weeks else codes
        values = letter + values.astype(str)
    dates = read_dates(texts + " " + _texts(values))
    for _, day in days:
        _refuse(
            day, (day % 1 != 0) | (day < 1) | (day > dates.days_in_month), "which is no day of that month"
        )
        dates = dates + pd.to_timedelta(day - 1, "D")
    return dates
