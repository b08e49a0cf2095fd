"""Time series in a table: which columns hold the values, the dates, the series' names and the regressors."""

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rbfjax import validation
from rbfjax.data.dates import MONTHS, DateError
from rbfjax.data.hints import DAY_FIRST
from rbfjax.data.names import listing
from rbfjax.data.table import Table, read_table
from rbfjax.data.times import (
    holds_dates,
    join_times,
    named_steps,
    names_time,
    part_of,
    time_columns,
    week_codes,
)

_IDENTIFIER = re.compile(r"(.*[_ ])?id|series", re.IGNORECASE)
_VALUE = re.compile(r"y|value", re.IGNORECASE)


@dataclasses.dataclass
class Roles:
    """The columns of each kind. Those `within` refine the `date`, as months do years and hours do days."""

    targets: list[str]
    date: str | None
    identifier: str | None
    regressors: list[str]
    within: Sequence[str] = ()

    @property
    def times(self) -> list[str]:
        """All the columns that tell the time."""
        return [self.date, *self.within] if self.date else []

    def time_name(self, forecasts: pd.DataFrame) -> str:
        """A heading for the forecasts' times."""
        return "date" if self.within else forecasts.index.names[-1] or "row"

    def __str__(self) -> str:
        parts = {
            "Values": self.targets,
            "times": self.times,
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
        return index.dtype.kind not in "if" or part_of(index.name) == "year" or week_codes(index) is not None


def read_collection(path: Path, given: Roles, future: Path | None) -> Collection:
    """Read the series of a table, finding the columns whose roles are not `given`."""
    table = _read(path) if given.targets else _stack_months(_read(path))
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
        roles = dataclasses.replace(roles, date=None, within=())
    frames = _split(table, roles, roles.regressors)
    return {
        _key(name, target, roles): rows for name, rows in frames.items() for target in roles.targets or [""]
    }


def _read(path: Path) -> Table:
    table = read_table(path)
    if not len(table):
        raise ValueError(f"{path} has a header but no rows.")
    return table


def _stack_months(table: Table) -> Table:
    """A table with a row for each year and a column for each month, as one with a row for each month."""
    months = [name for name in table.names if name.lower() in MONTHS]
    years = [name for name in table.names if part_of(name) == "year"]
    if len({MONTHS[name.lower()] for name in months}) < 12 or not years:
        return table
    values = np.column_stack([table.numbers(name) for name in months])
    rows, places = np.nonzero(~np.isnan(values))
    table = table.rows(rows)
    kept = {
        name: table.columns[name] for name in table.names if name == years[0] or table.kind(name) == "text"
    }
    return dataclasses.replace(
        table,
        columns=kept
        | {"month": np.array([MONTHS[m.lower()] for m in months])[places], "value": values[rows, places]},
    )


def _key(name: str | None, target: str, roles: Roles) -> str:
    return target if name is None else name if len(roles.targets) == 1 else f"{name}: {target}"


def _find_roles(table: Table, given: Roles, future_names: list[str]) -> Roles:
    untimed = given.date == "none" and given.date not in table.names
    targets, regressors, times = (
        [table.find(name) for name in names]
        for names in (given.targets, given.regressors, given.times * (not untimed))
    )
    identifier = given.identifier and table.find(given.identifier)
    named = [name for name in (*targets, *regressors, *times, identifier) if name]
    if len(set(named)) < len(named):
        raise ValueError(f'Column "{max(named, key=named.count)}" is given two roles. Give it one.')
    free = {name: table.kind(name) for name in table.names if name not in named}

    def take(candidates: list[str]) -> str | None:
        """Give the first candidate its role, unless that would leave no column for the values."""
        name = next((n for n in candidates if targets or "number" in (free[o] for o in free if o != n)), None)
        free.pop(name or "", None)
        return name

    cells = {
        name: _cells(table, name) for name in [*times, *free] if not _VALUE.fullmatch(name) or name in times
    }
    counters = [name for name in free if name in cells and _steps_evenly(cells[name], name == table.names[0])]
    if not times and not untimed and len(dates := [n for n in cells if holds_dates(cells[n])]) > 1:
        raise ValueError(f"{table.path} has dates in {listing(dates)}. Choose one with --date.")
    if len(times) < 2 and not untimed:
        found = time_columns(cells, *times) or counters[:1]
        times += filter(None, (take([name]) for name in found[len(times) :]))
    roles = Roles(targets, times[0] if times else None, identifier, regressors, times[1:])

    if not identifier:
        index = _times(table, roles)
        index = pd.RangeIndex(len(table)) if named_steps(index) else index
        likely = [name for name, kind in free.items() if kind == "text" or _IDENTIFIER.fullmatch(name)]
        # Any other column, such as one of shop numbers, must account for every repeated time.
        codes = [name for name in free if name not in likely and index.has_duplicates]
        codes = [name for name in codes if not names_time(name)]  # Weeks of a year are no series.
        roles.identifier = take([n for n in likely + codes if _separates(table.text(n), index, n in codes)])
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


def _cells(table: Table, name: str) -> pd.Index:
    """A column as numbers if it holds them, and otherwise as text."""
    with contextlib.suppress(ValueError):
        if table.kind(name) == "number":
            return pd.Index(table.numbers(name))
    text = pd.Index(table.text(name), dtype=object)
    if part_of(name) == "hour" and text.str.fullmatch(r"\d\d?\.\d\d\.00", na=False).all():
        return text.str.replace(".", ":")  # Italian and Finnish times of day.
    return text


def _steps_evenly(values: pd.Index, first: bool) -> bool:
    """Whether a column counts the rows or, if it is the first or may hold years, moves in even steps."""
    if values.dtype.kind != "f" or len(values) < 3:
        return False
    steps = np.diff(values[:1000])
    loose = first or 1000 <= values.min() <= values.max() < 2200
    return bool((steps == 1).all() or (loose and np.ptp(steps) < 0.1 * abs(steps[0]) and steps.all()))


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
    try:
        return join_times({name: _cells(table, name) for name in roles.times}, DAY_FIRST.get())
    except DateError as error:
        for name in roles.times:
            if table.kind(name) == "number":
                table.numbers(name, complete=True)  # It names a typo among numbers.
        remedy = "Correct it, name the times with --date, or take the rows in order with --date none"
        if error.ambiguous:
            remedy = "Give --day-first or --month-first"
        held = f'the time in {listing(roles.times)} holds "{str(error.cell)[:60]}"'
        raise ValueError(f"{table.where(error.row)}: {held}, {error.reason}. {remedy}.") from None


def _split(table: Table, roles: Roles, columns: list[str]) -> dict[Any, pd.DataFrame]:
    """The rows of each series in order of time. A table of one series has it under None."""
    frame = pd.DataFrame({name: table.numbers(name) for name in columns}, _times(table, roles))

    def in_order(rows: pd.DataFrame) -> pd.DataFrame:
        return rows if named_steps(rows.index) else rows.sort_index(kind="stable")

    if roles.identifier is None:
        return {None: in_order(frame)}
    labels = table.text(roles.identifier)
    if (blank := pd.isna(labels)).any():
        raise ValueError(
            f'{table.where(int(blank.argmax()))}: column "{roles.identifier}" names no series. Fill it in.'
        )
    return {name: in_order(rows) for name, rows in frame.groupby(labels, sort=False)}
