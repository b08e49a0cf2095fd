"""From a table with text, dates and gaps to a matrix of numbers, in the table's own units."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rbfjax import validation
from rbfjax.records import storable

MAX_LEVELS = 256
"""A text column's most frequent levels get an indicator each. The others count as no level."""

_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime64", "datetime", "date"}


@storable("estimators.Column")
class Column(NamedTuple):
    """How one of a table's columns is read."""

    name: str
    kind: str  # "number", "date", "text" or "ignored"
    fill: float = 0.0  # stands in for a missing number or date
    gaps: bool = False  # whether an indicator marks the missing values
    levels: tuple[str, ...] = ()  # each has an indicator
    rare: tuple[str, ...] = ()  # seen in training, but without an indicator

    @property
    def outputs(self) -> list[str]:
        """The names of the matrix's columns that come from this one."""
        own = [self.name] if self.kind in ("number", "date") else [f"{self.name}={v}" for v in self.levels]
        return [*own, f"{self.name} is missing"] if self.gaps else own


@storable("estimators.Encoder")
@dataclasses.dataclass(frozen=True)
class Encoder:
    """Numbers stay, dates become days since 1970, text becomes indicators, and gaps get the median.

    >>> table = pd.DataFrame({"size": [1.0, None, 3.0], "color": ["red", "blue", "red"]})
    >>> encoder = Encoder.fit(table)
    >>> encoder.outputs
    ['size', 'size is missing', 'color=blue', 'color=red']
    >>> encoder.transform(table)[1].tolist()
    [2.0, 1.0, 1.0, 0.0]
    """

    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def fit(cls, x: Any) -> "Encoder":
        """Learn how to read a data frame or a matrix. Warns of the columns that it will ignore."""
        x = as_table(x)
        names = validation.column_names(x)
        labels = names or [f"x{index}" for index in range(x.shape[1])]
        encoder = cls(tuple(map(_learn, labels, _columns(x))), names is not None)
        if not encoder.outputs:
            raise ValueError("Every column of x is empty or names its rows, so there is nothing to fit.")
        if encoder.ignored:
            validation.warn(f"Ignoring {encoder.ignored}: empty, or different text in nearly every row.")
        return encoder

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the table's columns; x0, x1… if it had none."""
        return tuple(column.name for column in self.columns)

    @cached_property
    def outputs(self) -> list[str]:
        """The names of the matrix's columns."""
        return [name for column in self.columns for name in column.outputs]

    @cached_property
    def sources(self) -> np.ndarray:
        """For each column of the matrix, the index of the table's column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [len(column.outputs) for column in self.columns])

    @property
    def ignored(self) -> list[str]:
        """The names of the columns that carry nothing to learn from."""
        return [column.name for column in self.columns if column.kind == "ignored"]

    def transform(self, x: Any, *, owner: str = "the model", warn: bool = True) -> np.ndarray:
        """A new, finite float64 matrix. A level that training did not see counts as no level."""
        x = self._matched(x, owner)
        if isinstance(x, np.ndarray) and self._all_plain and np.isfinite(x).all():
            return x.astype(np.float64, order="C")
        matrix, start, unseen = np.zeros((len(x), len(self.outputs))), 0, {}
        for column, values in zip(self.columns, _columns(x), strict=True):
            block = matrix[:, start : start + len(column.outputs)]
            start += block.shape[1]
            if column.kind == "text":
                unseen[column.name] = _write_text(block, column, values)
            elif column.kind != "ignored":
                _write_numbers(block, column, values)
        if warn and (notes := [f'"{name}" ({_some(new)})' for name, new in unseen.items() if new]):
            validation.warn(
                f"Categories that training did not see count as none of the known: {'; '.join(notes)}."
            )
        return matrix

    def unseen(self, x: Any) -> dict[str, list[str]]:
        """For each text column that has any, the levels that training did not see."""
        pairs = zip(self.columns, _columns(self._matched(x, "the model")), strict=True)
        found = {c.name: _new_levels(c, _levels(values)[1]) for c, values in pairs if c.kind == "text"}
        return {name: levels for name, levels in found.items() if levels}

    @cached_property
    def _all_plain(self) -> bool:
        return all(column.kind == "number" and not column.gaps for column in self.columns)

    def _matched(self, x: Any, owner: str) -> Any:
        if self.named and tuple(getattr(x, "columns", self.names)) != self.names:
            x = validation.select_columns(x, self.names)
        x = as_table(x)
        if x.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {x.shape[1]} features, but {owner} is expecting {len(self.names)} features as input."
            )
        return x


def as_table(x: Any) -> Any:
    """A matrix of real numbers, or else a data frame. Nothing is copied unless it must be."""
    if isinstance(x, pd.DataFrame):
        plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in x.dtypes)
        return x if not plain or validation.column_names(x) else x.to_numpy(np.float64)
    if hasattr(x, "to_pandas"):
        return x.to_pandas()
    if hasattr(x, "toarray"):
        raise TypeError("Sparse input is not supported. Convert it with x.toarray().")
    array = np.ma.filled(x.astype(float), np.nan) if np.ma.isMaskedArray(x) else np.asarray(x)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass real and imaginary parts as separate columns.")
    if array.ndim != 2:
        raise ValueError(
            f"x has shape {array.shape}, but needs shape (samples, features). Reshape your data with "
            "x.reshape(-1, 1) for one feature, or x.reshape(1, -1) for one sample."
        )
    if array.shape[1] == 0:
        raise ValueError(f"x has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")
    if array.dtype.kind in "biuf":
        return array
    # NumPy would turn the numbers in a list of mixed rows into text.
    return pd.DataFrame(array if isinstance(x, np.ndarray) else np.asarray(x, dtype=object))


def _columns(x: Any) -> Iterator[Any]:
    return iter(x.T) if isinstance(x, np.ndarray) else (values for _, values in x.items())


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
    # Many different numbers held as text are measurements, and a stray word among them is a typo.
    distinct = pd.Series(_levels(values)[1], dtype=object)
    numeric = pd.to_numeric(distinct, errors="coerce").notna()
    return "number" if len(distinct) > 20 and numeric.mean() > 0.9 else "text"


def _learn(name: str, values: Any) -> Column:
    kind = _kind(values)
    if kind != "text":
        numbers = _numbers(Column(name, kind), values)
        known = numbers[~np.isnan(numbers)]
        if not len(known):
            return Column(name, "ignored")
        return Column(name, kind, float(np.median(known)), gaps=len(known) < len(numbers))
    codes, distinct = _levels(values)
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(distinct)), distinct)
    counts = counts.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
    if not len(counts) or len(counts) > max(10, 0.95 * counts.sum()):
        return Column(name, "ignored")
    levels, rare = sorted(counts.index[:MAX_LEVELS]), counts.index[MAX_LEVELS:]
    return Column(name, kind, gaps=bool((codes < 0).any()), levels=tuple(levels), rare=tuple(rare))


def _levels(values: Any) -> tuple[np.ndarray, list[str]]:
    """Each row's index among the distinct values, or −1 for a gap, and those values as text."""
    try:
        codes, distinct = pd.factorize(getattr(values, "array", values))
    except TypeError as error:
        raise TypeError(f"Each cell of the argument must be a string, a date or a number: {error}.") from None
    # A gap turns a column of codes from 1, 2 into 1.0, 2.0, which are still the same levels.
    return codes, [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in distinct.tolist()]


def _numbers(column: Column, values: Any) -> np.ndarray:
    """A column as float64 with NaN in its gaps; dates and durations in days."""
    if column.kind == "date":
        if _kind(values) == "number" and pd.notna(values).any():
            raise ValueError(f'Column "{column.name}" held dates in training, and now holds numbers.')
        values = pd.to_datetime(pd.Series(values), utc=True, format="ISO8601") - pd.Timestamp(0, tz="UTC")
    elif values.dtype.kind == "M":
        raise ValueError(f'Column "{column.name}" held numbers in training, and now holds dates.')
    if values.dtype.kind == "m":
        values = values / pd.Timedelta(days=1)
    if values.dtype.kind not in "biuf":
        read = pd.to_numeric(values.astype(object), errors="coerce")
        if (unread := (read.isna() & values.notna()).to_numpy()).any():
            row = int(np.argmax(unread))
            raise ValueError(
                f'Column "{column.name}" of x holds numbers, but row {row} has {values.iloc[row]!r}. '
                'Correct it, or give the column the dtype "category".'
            )
        values = read
    numbers = np.asarray(values, np.float64)
    if (infinite := np.isinf(numbers)).any():
        raise ValueError(
            f'x holds inf at row {np.argmax(infinite)}, column "{column.name}". Use NaN for a missing value.'
        )
    return numbers


def _write_numbers(block: np.ndarray, column: Column, values: Any) -> None:
    numbers = _numbers(column, values)
    missing = np.isnan(numbers)
    block[:, 0] = np.where(missing, column.fill, numbers)
    if column.gaps:
        block[:, 1] = missing


def _write_text(block: np.ndarray, column: Column, values: Any) -> list[str]:
    """Set the indicators, and return the levels that are new."""
    codes, distinct = _levels(values)
    position = {level: index for index, level in enumerate(column.levels)}
    gap = len(column.levels) if column.gaps else -1
    places = np.array([*(position.get(level, -1) for level in distinct), gap])[codes]
    rows = np.flatnonzero(places >= 0)
    block[rows, places[rows]] = 1
    return _new_levels(column, [level for level in distinct if level not in position])


def _new_levels(column: Column, levels: Sequence[str]) -> list[str]:
    return sorted(set(levels).difference(column.levels, column.rare)) if levels else []


def _some(levels: Sequence[str]) -> str:
    return ", ".join(levels[:5]) + (f" and {len(levels) - 5} more" if len(levels) > 5 else "")
