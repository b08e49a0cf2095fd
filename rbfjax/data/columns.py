"""Read one column of a table: numbers, dates or text."""

import bisect
import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from rbfjax.data import cells
from rbfjax.data.dates import DateError, is_date, read_dates
from rbfjax.records import storable

MAX_LEVELS = 256
"""A text column's most frequent levels get an indicator each. The others count as no level."""

# Where levels can have effects, a column of more than a few keeps indicators only for those with many rows.
_FEW_LEVELS, _MANY_ROWS = 64, 50

_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "timedelta", "empty"}
_DATES = {"datetime64", "datetime", "date", "period"}


@storable("estimators.Column")
class Column(NamedTuple):
    """How one of a table's columns is read."""

    name: str
    kind: str  # "number", "date", "text" or "ignored"
    fill: float = 0.0  # stands in for a missing number or date
    gaps: bool = False  # whether an indicator marks the missing values
    levels: tuple[str, ...] = ()  # each has an indicator
    rare: tuple[str, ...] = ()  # seen in training, but without an indicator
    decimal: str | None = None  # the decimal mark of numbers that training held as text
    effects: Any = None  # (rare, effects): the numbers that stand for each rare level

    @property
    def outputs(self) -> list[str]:
        """The names of the matrix's columns that come from this one."""
        own = [self.name] if self.kind in ("number", "date") else [f"{self.name}={v}" for v in self.levels]
        count = 0 if self.effects is None else self.effects.shape[1]
        effects = [f"{self.name} effect {index + 1}" for index in range(count)]
        return [*own, *[f"{self.name} is missing"] * self.gaps, *effects]


def _kind(values: Any) -> str:
    if values.dtype.kind in "biufm":
        return "number"
    inferred = pd.api.types.infer_dtype(values, skipna=True)
    if inferred == "complex":
        raise ValueError(f'Column "{values.name}" is complex. Pass real and imaginary parts as columns.')
    if inferred in _NUMERIC | _DATES:
        return "date" if inferred in _DATES else "number"
    if inferred == "categorical":
        return "text"
    # Many different numbers or dates held as text are measurements, and a stray word among them is a typo.
    distinct = _sample(values)
    if len(distinct) > cells.MAX_CODES:
        for kind, fits in (("number", cells.is_number), ("date", is_date)):
            if sum(map(fits, distinct)) > 0.9 * len(distinct):
                return kind
    return "text"


def _sample(values: Any) -> list[str]:
    """Some of the different cells that are no gaps."""
    distinct = read_levels(values)[1]
    return [cell for cell in distinct[:: max(1, len(distinct) // 1000)] if not cells.is_gap(cell.strip())]


def learn_column(name: str, values: Any, n_effects: int = 0) -> Column:
    """Decide how to read a column, from its training values. Any effects only number the rare levels."""
    kind = _kind(values)
    if kind != "text":
        written = kind == "number" and values.dtype.kind not in "biufm"
        column = Column(name, kind, decimal=cells.decimal_mark(_sample(values)) if written else None)
        numbers = _numbers(column, values)
        known = numbers[~np.isnan(numbers)]
        if not len(known) or (kind == "number" and _numbers_rows(name, values, known)):
            return Column(name, "ignored")
        return column._replace(fill=float(np.median(known)), gaps=len(known) < len(numbers))
    codes, distinct = read_levels(values)
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(distinct)), distinct)
    counts = counts.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
    if not len(counts) or cells.names_rows(name, len(counts), counts.sum(), words=True):
        return Column(name, "ignored")
    many = n_effects and len(counts) > _FEW_LEVELS
    kept = min(MAX_LEVELS, np.count_nonzero(counts >= _MANY_ROWS) if many else len(counts))
    levels, rare = tuple(sorted(counts.index[:kept])), tuple(sorted(counts.index[kept:]))
    effects = np.tile(np.arange(1.0, len(rare) + 1)[:, None], n_effects) if many and rare else None
    return Column(name, kind, gaps=bool((codes < 0).any()), levels=levels, rare=rare, effects=effects)


def _numbers_rows(name: str, values: Any, known: np.ndarray) -> bool:
    """Whether numbers are an identifier. Floats never are, which gives users a way to keep a column."""
    if values.dtype.kind == "f" or not cells.IDENTIFIER.fullmatch(name) or (known % 1).any():
        return False
    return cells.names_rows(name, len(np.unique(known)), len(known), words=False)


def read_levels(values: Any) -> tuple[np.ndarray, list[str]]:
    """Each row's index among the distinct values, or −1 for a gap, and those values as text."""
    try:
        codes, distinct = pd.factorize(np.asarray(values, object))
    except TypeError as error:
        raise TypeError(f"Each cell of the argument must be a string, a date or a number: {error}.") from None
    # A gap turns a column of codes from 1, 2 into 1.0, 2.0, which are still the same levels.
    return codes, [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in distinct.tolist()]


def _numbers(column: Column, values: Any) -> np.ndarray:
    """A column as float64 with NaN in its gaps; dates and durations in days."""
    if column.kind == "date":
        if _kind(values) == "number" and pd.notna(values).any():
            raise ValueError(f'Column "{column.name}" held dates in training, and now holds numbers.')
        values = pd.Series(values).infer_objects()
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.to_timestamp()
        try:
            read = pd.Series(pd.to_datetime(_dates(values), utc=True))
        except DateError as error:
            _refuse(column, values, error, "Write it as 2024-01-31, convert it with pandas.to_datetime")
        values = read - pd.Timestamp(0, tz="UTC").as_unit("s")  # Nanoseconds reach only from 1677 to 2262.
    elif values.dtype.kind == "M":
        raise ValueError(f'Column "{column.name}" held numbers in training, and now holds dates.')
    elif values.dtype == object and pd.api.types.infer_dtype(values, skipna=True) == "timedelta":
        values = pd.to_timedelta(values)
    if values.dtype.kind == "m":
        values = values / pd.Timedelta(days=1).as_unit("s")
    if values.dtype.kind not in "biuf":
        values = _written_numbers(column, values)
    numbers = np.asarray(values, np.float64)
    if (infinite := np.isinf(numbers)).any():
        raise ValueError(
            f'x holds inf at row {np.argmax(infinite)}, column "{column.name}". Use NaN for a missing value.'
        )
    return numbers


def _dates(values: Any) -> Any:
    if pd.api.types.infer_dtype(values, skipna=True) in _DATES:
        return values
    codes, distinct = read_levels(values)
    return read_dates(
        np.array(["" if cells.is_gap(cell.strip()) else cell for cell in [*distinct, ""]], object)[codes]
    )


def _written_numbers(column: Column, values: Any) -> Any:
    if column.decimal != "," or pd.api.types.infer_dtype(values, skipna=True) in _NUMERIC:
        with contextlib.suppress(TypeError, ValueError):
            return pd.to_numeric(values.astype(object))
    codes, distinct = read_levels(values)
    try:
        return cells.read_numbers(codes, [*map(cells.clean, distinct), ""], column.decimal)
    except cells.NumberError as error:
        _refuse(column, values, error, "Convert the column to floats" if error.ambiguous else "Correct it")


def _refuse(column: Column, values: Any, error: cells.NumberError | DateError, remedy: str) -> NoReturn:
    raise ValueError(
        f'Column "{column.name}" of x holds {column.kind}s, but row {error.row} has '
        f'{values.iloc[error.row]!r}, {error.reason}. {remedy}, or give the column the dtype "category".'
    ) from None


def write_numbers(block: np.ndarray, column: Column, values: Any) -> None:
    """Fill the column's block of the matrix."""
    numbers = _numbers(column, values)
    missing = np.isnan(numbers)
    block[:, 0] = np.where(missing, column.fill, numbers)
    if column.gaps:
        block[:, 1] = missing


def write_text(block: np.ndarray, column: Column, values: Any) -> list[str]:
    """Set the indicators and any effects, and return the levels that are new."""
    codes, distinct = read_levels(values)
    position = {level: index for index, level in enumerate(column.levels)}
    gap = len(column.levels) if column.gaps else -1
    places = np.array([*(position.get(level, -1) for level in distinct), gap])[codes]
    rows = np.flatnonzero(places >= 0)
    block[rows, places[rows]] = 1
    if column.effects is not None:
        places = np.array([*(_place(column.rare, level) for level in distinct), -1])[codes]
        block[places >= 0, -column.effects.shape[1] :] = column.effects[places[places >= 0]]
        return sorted(
            {level for level in distinct if level not in position and _place(column.rare, level) < 0}
        )
    return new_levels(column, [level for level in distinct if level not in position])


def _place(levels: tuple[str, ...], level: str) -> int:
    """The index among sorted levels, or −1."""
    index = bisect.bisect_left(levels, level)
    return index if levels[index : index + 1] == (level,) else -1


def new_levels(column: Column, levels: Sequence[str]) -> list[str]:
    """Those of the levels that training did not see."""
    return sorted(set(levels).difference(column.levels, column.rare)) if levels else []
