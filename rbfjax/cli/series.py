"""Time series in a table: which columns hold the values, the dates, the series' names and the regressors."""

import dataclasses
import re
from calendar import month_abbr
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rbfjax import validation
from rbfjax.data.table import Table, listing, read_table
from rbfjax.forecast.dates import as_dates

_TIME = re.compile(
    r"date|ds|time(stamp)?|t|year|quarter|month|week|day|hour|period|step|index", re.IGNORECASE
)
_IDENTIFIER = re.compile(r"(.*[_ ])?id|series", re.IGNORECASE)
_VALUE = re.compile(r"y|value", re.IGNORECASE)


@dataclasses.dataclass
class Roles:
    """The columns of each kind. `within` is a month or quarter column that goes with a `date` of years."""

    targets: list[str]
    date: str | None
    identifier: str | None
    regressors: list[str]
    within: str | None = None

    def time_name(self, forecasts: pd.DataFrame) -> str:
        """A heading for the forecasts' times."""
        return "date" if self.within else self.date or forecasts.index.names[-1] or "row"

    def __str__(self) -> str:
        parts = {
            "Values": self.targets,
            "times": [name for name in (self.date, self.within) if name],
            "series": [self.identifier] if self.identifier else [],
            "regressors": self.regressors,
        }
        return "; ".join(f"{role}: {listing(names)}" for role, names in parts.items() if names) + "."


@dataclasses.dataclass
class Collection:
    """The series of a table by name, each with its past and future regressors if there are any."""

    roles: Roles
    series: dict[Any, pd.Series]
    regressors: dict[Any, pd.DataFrame]
    future: dict[Any, pd.DataFrame]

    @property
    def dated(self) -> bool:
        """Whether the times tell the period, as dates and years do."""
        index = next(iter(self.series.values())).index
        return isinstance(index, pd.DatetimeIndex) or str(index.name).lower() == "year"


def read_collection(path: Path, given: Roles, future: Path | None) -> Collection:
    """Read the series of a table, finding the columns whose roles are not `given`."""
    table = _read(path)
    roles = _find_roles(table, given, read_table(future).names if future else [])
    collection = Collection(roles, {}, {}, read_future(future, roles) if future else {})
    for name, rows in _split(table, roles, [*roles.targets, *roles.regressors]).items():
        for target in roles.targets:
            key, past = _key(name, target, roles), rows
            if roles.regressors:
                end = len(rows) - int(np.argmax(rows[target].notna().to_numpy()[::-1]))
                if not future and end < len(rows):
                    past, collection.future[key] = rows[:end], rows[end:][roles.regressors]
                collection.regressors[key] = past[roles.regressors]
            collection.series[key] = past[target]
    return collection


def read_future(path: Path, roles: Roles) -> dict[Any, pd.DataFrame]:
    """Each series' future regressors. The table may leave out the dates."""
    table = _read(path)
    if not roles.regressors:
        raise ValueError(
            f"{path} has no regressor that the series' table also has. Give both the same columns."
        )
    if str(roles.date).lower() not in map(str.lower, table.names):
        roles = dataclasses.replace(roles, date=None, within=None)
    frames = _split(table, roles, roles.regressors)
    return {
        _key(name, target, roles): rows for name, rows in frames.items() for target in roles.targets or [""]
    }


def _read(path: Path) -> Table:
    table = read_table(path)
    if not len(table):
        raise ValueError(f"{path} has a header but no rows.")
    return table


def _key(name: str | None, target: str, roles: Roles) -> str:
    return target if name is None else name if len(roles.targets) == 1 else f"{name}: {target}"


def _find_roles(table: Table, given: Roles, future_names: list[str]) -> Roles:
    targets, regressors = (
        [table.find(name) for name in names] for names in (given.targets, given.regressors)
    )
    date, identifier = (name and table.find(name) for name in (given.date, given.identifier))
    named = [name for name in (*targets, *regressors, date, identifier) if name]
    if len(set(named)) < len(named):
        raise ValueError(f'Column "{max(named, key=named.count)}" is given two roles. Give it one.')
    free = {name: table.kind(name) for name in table.names if name not in named}

    def take(candidates: list[str]) -> str | None:
        """Give the first candidate its role, unless that would leave no column for the values."""
        name = next((n for n in candidates if targets or "number" in (free[o] for o in free if o != n)), None)
        free.pop(name or "", None)
        return name

    dates = [name for name, kind in free.items() if kind == "date"]
    if not date and len(dates) > 1:
        raise ValueError(f"{table.path} has dates in {listing(dates)}. Choose one with --date.")
    counts = [name for name, kind in free.items() if kind == "number" and _TIME.fullmatch(name)]
    counters = [name for name in free if not _VALUE.fullmatch(name) and _counts_up(table, name)]
    date = date or take(dates or sorted(counts, key=lambda name: name.lower() != "year") or counters[:1])
    within = take([n for n in free if n.lower() in ("month", "quarter") and str(date).lower() == "year"])
    roles = Roles(targets, date, identifier, regressors, within)

    if not identifier:
        times = _times(table, roles)
        likely = [name for name, kind in free.items() if kind == "text" or _IDENTIFIER.fullmatch(name)]
        # Any other column, such as one of shop numbers, must account for every repeated time.
        codes = [name for name in free if name not in likely and times.has_duplicates]
        codes = [name for name in codes if not _TIME.fullmatch(name)]  # Weeks of a year are no series.
        roles.identifier = take([n for n in likely + codes if _separates(table.text(n), times, n in codes)])
    numbers = [name for name, kind in free.items() if kind == "number"]
    numbers = [name for name in numbers if name not in counters] or numbers
    shared = [name for name in numbers if name.lower() in map(str.lower, future_names)]
    if not targets:
        options = [name for name in numbers if name not in shared] or numbers
        roles.targets = options if len(options) == 1 else [name for name in options if _VALUE.fullmatch(name)]
        if len(roles.targets) != 1:
            raise ValueError(
                f"{table.path} has the columns {listing(table.names, 30)}. Name the values with --target."
            )
    roles.regressors = regressors or [name for name in shared if name not in roles.targets]
    if unused := [name for name in free if name not in (*roles.targets, *roles.regressors)]:
        validation.warn(f"Not used: {listing(unused)}. See --regressor, --id and --date.")
    return roles


def _counts_up(table: Table, name: str) -> bool:
    """Whether a column numbers the rows."""
    values = pd.to_numeric(table.columns[name][:1000].astype(object), errors="coerce")
    return len(values) > 2 and bool((np.diff(values) == 1).all())


def _separates(labels: np.ndarray, times: pd.Index, wholly: bool) -> bool:
    """Whether labels tell series apart: they explain repeated times or, without times, come in long runs."""
    codes, distinct = pd.factorize(labels)
    if not 1 < len(distinct) <= len(labels) / 3:
        return False
    if times.name is None:
        return np.count_nonzero(np.diff(codes)) == len(distinct) - 1
    repeats = pd.MultiIndex.from_arrays([codes, times]).duplicated().sum()
    return repeats < (1 if wholly else times.duplicated().sum() / 2)


def _times(table: Table, roles: Roles) -> pd.Index:
    """Each row's date or count, named after its column; without one, the unnamed row numbers."""
    if roles.date is None:
        return pd.RangeIndex(len(table))
    if table.kind(roles.date) != "number":
        dates = pd.DatetimeIndex(table.dates(roles.date), name=roles.date)
        if dates.hasnans:
            raise ValueError(
                f"{table.where(int(dates.isna().argmax()))}: there is no date. Fill it in or remove the row."
            )
        return dates
    numbers = table.numbers(roles.date, complete=True)
    if roles.within:
        numbers = numbers + _months_into_year(table, roles.within) / 12
    if "date" in roles.date.lower() and 10_000 < numbers.min() <= numbers.max() < 70_000:
        # A spreadsheet's dates, when they lose their format, are days since 1899.
        return pd.to_datetime(numbers, unit="D", origin="1899-12-30").round("s").rename(roles.date)
    if (times := as_dates(pd.Index(numbers, name=roles.date))) is not None:
        return times
    step = np.median(np.diff(np.unique(numbers))) if np.ptp(numbers) else 1
    return pd.Index(np.rint((numbers - numbers.min()) / step).astype(np.int64), name=roles.date)


def _months_into_year(table: Table, name: str) -> np.ndarray:
    """A column of months (1 or Jan) or of quarters (1 or Q1), as the months since January."""
    quarters, cells = name.lower() == "quarter", pd.Series(table.text(name), dtype=str).str.lower()
    numbers = pd.to_numeric(cells.str.lstrip("qtr"), errors="coerce")
    numbers = numbers.fillna(cells.str[:3].map({month.lower(): i for i, month in enumerate(month_abbr)}))
    if (bad := ~numbers.isin(range(1, 5 if quarters else 13))).any():
        raise ValueError(
            f'{table.where(int(bad.argmax()))}: column "{name}" holds no {name.lower()}. Correct it.'
        )
    return (numbers.to_numpy(float) - 1) * (3 if quarters else 1)


def _split(table: Table, roles: Roles, columns: list[str]) -> dict[Any, pd.DataFrame]:
    """The rows of each series in order of time. A table of one series has it under None."""
    frame = pd.DataFrame({name: table.numbers(name) for name in columns}, _times(table, roles))
    if roles.identifier is None:
        return {None: frame.sort_index(kind="stable")}
    labels = table.text(roles.identifier)
    if (blank := pd.isna(labels)).any():
        raise ValueError(
            f'{table.where(int(blank.argmax()))}: column "{roles.identifier}" names no series. Fill it in.'
        )
    return {name: rows.sort_index(kind="stable") for name, rows in frame.groupby(labels, sort=False)}
