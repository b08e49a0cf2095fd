"""The one table reader. Columns are interpreted when asked for, so a fault in an unused one does no harm."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from rbfjax.data import cells, hints, sources
from rbfjax.data.cells import Kind
from rbfjax.data.dates import DateError, read_dates
from rbfjax.data.dialect import split
from rbfjax.data.layout import find_table
from rbfjax.data.names import find, listing
from rbfjax.files import PARQUET, WORKBOOKS
from rbfjax.validation import warn

SAMPLE = 1000  # Cells from which the kind of a column is judged.


def read_table(path: Path) -> "Table":
    """Read a text file, a workbook or a Parquet file. What is skipped is reported through `warnings`."""
    separator, missing = "", list(hints.MISSING.get() or ())
    if path.suffix.lower() in PARQUET:
        from rbfjax.data import parquet

        written = {cells.clean(name): column for name, column in parquet.read_parquet(path).items()}
        columns = {name: parquet.to_numpy(column) for name, column in written.items()}
        return Table(path, columns, 1 + np.arange(max(map(len, columns.values()))), "", missing, written)
    if path.suffix.lower() in WORKBOOKS:
        rows: Any = enumerate(sources.read_workbook(path), 1)
    else:
        rows, separator = split(path, sources.read_text(path))
    written, lines, declared = find_table(path, rows, separator)
    return Table(path, dict(written), lines, separator, missing + declared, written)


@dataclass
class Table:
    """The cells of a file by column, and the line (without a `separator`, the row) on which each row stands.

    `missing` has the marks for gaps besides the usual ones, and `written` the columns for copying.
    """

    path: Path
    columns: dict[str, np.ndarray] = field(repr=False)
    lines: np.ndarray = field(repr=False)
    separator: str
    missing: list[str]
    written: dict[str, Any] = field(repr=False)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        """The column names, in the file's order."""
        return list(self.columns)

    def find(self, name: str) -> str:
        """The file's spelling of a column name, which may differ in case."""
        return self.find_all([name])[0]

    def find_all(self, names: Iterable[str]) -> list[str]:
        """The file's spellings of several names. One column never stands in for two."""
        return find(list(map(cells.clean, names)), self.columns, self.path)

    def where(self, row: int) -> str:
        """The place of a row, to open a message with."""
        return f"{self.path}, {'line' if self.separator else 'row'} {self.lines[row]}"

    def rows(self, keep: np.ndarray) -> "Table":
        """The rows that a mask or an index selects, with their line numbers."""
        columns = {name: column[keep] for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[keep], written=columns)

    def kind(self, name: str) -> Kind:
        """What most of a column holds. A stray word among numbers leaves them numbers, and fails later."""
        column = self.columns[self.find(name)]
        if column.dtype != cells.TEXT:
            return "number"
        sample = [cell for cell in _sample(column, SAMPLE) if cell not in self.missing]
        kind = cells.kind_of(sample)
        if kind == "text" and (words := cells.words_among_codes(sample)):
            mixed = f'{self.path}: column "{name}" has {listing(words)} among its numbers'
            warn(f"{mixed}, and is read as categories.")
        return kind

    def text(self, name: str) -> np.ndarray:
        """A column as strings, with None in its gaps."""
        codes, distinct = self._distinct(name)
        labels = [None if cells.is_missing(cell) else cell for cell in distinct]
        if "NA" in distinct and all(re.fullmatch("[A-Z]{2}", label) for label in filter(None, labels)):
            labels = ["NA" if cell == "NA" else label for cell, label in zip(distinct, labels, strict=True)]
            warn(f'{self.path}: among the codes of "{name}", NA is read as one. If not, give --missing NA.')
        return np.array(labels, object)[codes]

    def numbers(self, name: str, *, complete: bool = False) -> np.ndarray:
        """A column as float64, with NaN in its gaps, which are errors if it must be `complete`."""
        values = self._plain_numbers(self.columns[self.find(name)])
        if values is None:
            values = self._written_numbers(name)
        for mark in self.missing:
            values[values == cells.number(mark.replace(",", "."), ".")] = np.nan
        if np.isinf(values).any():
            self._refuse(name, int(np.isinf(values).argmax()), "which is infinite")
        if complete and np.isnan(values).any():
            place = self.where(int(np.argmax(np.isnan(values))))
            raise ValueError(f'{place}: column "{name}" has no value. Fill it in or remove the row.')
        return values

    def dates(self, name: str) -> np.ndarray:
        """A column as datetime64, with NaT in its gaps. Dates that can be read in two ways are an error."""
        codes, distinct = self._distinct(name)
        texts = np.array(["" if cells.is_gap(cell) else cell for cell in distinct], object)[codes]
        try:
            return read_dates(texts, hints.DAY_FIRST.get()).to_numpy()
        except DateError as error:
            remedy = "Give --day-first or --month-first" if error.ambiguous else None
            self._refuse(name, error.row, error.reason, remedy)

    def column(self, name: str, kind: Kind | None = None) -> np.ndarray:
        """A column as the given kind, or as the kind that it appears to be."""
        return {"number": self.numbers, "date": self.dates, "text": self.text}[kind or self.kind(name)](name)

    def frame(self, kinds: Iterable[str] | dict[str, Kind] | None = None) -> pd.DataFrame:
        """All columns, those named, or those named with their kinds, as a data frame."""
        wanted = kinds if isinstance(kinds, dict) else dict.fromkeys(self.names if kinds is None else kinds)
        found = zip(wanted.items(), self.find_all(wanted), strict=True)
        return pd.DataFrame({name: self.column(own, kind) for (name, kind), own in found})

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """Columns of numbers without gaps, side by side."""
        return np.column_stack([self.numbers(name, complete=True) for name in self.find_all(names)])

    def copies(self, taken: Iterable[str], *, typed: bool) -> dict[str, Any]:
        """The columns as written, under names that are not `taken`; if `typed`, in a Parquet file's types."""
        copied, taken = {}, set(taken)
        for name, column in (self.written if typed else self.columns).items():
            label = name
            while label in taken or (label != name and label in self.columns):
                label = f"input_{label}"
            is_text = isinstance(column, np.ndarray) and column.dtype == cells.TEXT
            copied[label] = pd.Series(column.astype(object), dtype=object) if is_text else column
        return copied

    @cached_property
    def _decimal(self) -> str | None:
        """The file's decimal mark, if it is known. Those of workbooks and Parquet are points."""
        if not self.separator:
            return "."
        columns = [column for column in self.columns.values() if column.dtype == cells.TEXT]
        texts = (cell for column in columns for cell in _sample(column, SAMPLE // 5))
        return hints.DECIMAL.get() or cells.decimal_mark(
            [cell for cell in texts if "," in cell or "." in cell]
        )

    def _distinct(self, name: str) -> tuple[np.ndarray, list[str]]:
        codes, distinct = pd.factorize(self.columns[self.find(name)].astype(cells.TEXT).astype(object))
        return codes, ["" if cell in self.missing else cell for cell in map(cells.clean, distinct)]

    def _plain_numbers(self, column: np.ndarray) -> np.ndarray | None:
        """The quick way, for a column in which nothing needs a decision."""
        if column.dtype.kind in "iuf":
            return column.astype(float)
        if column.dtype.kind == "m":
            return column / np.timedelta64(1, "D")
        if self._decimal != "." and (np.strings.find(column, ".") >= 0).any():
            return None
        if (np.strings.find(column, "_") >= 0).any():  # Python would read 1_5 as 15.
            return None
        column = np.strings.replace(column, ",", ".") if self._decimal == "," else column.copy()
        column[(column == "") | (column == "NA")] = "nan"
        try:
            return column.astype(float)
        except ValueError:
            return None

    def _written_numbers(self, name: str) -> np.ndarray:
        try:
            return cells.read_numbers(
                *self._distinct(name), self._decimal, "," if self.separator == ";" else "."
            )
        except cells.NumberError as error:
            remedy = "Correct it, leave it empty, or name it in --missing"
            if error.reason.startswith("which"):
                remedy = "Write numbers alone, with any unit in the header"
            if error.ambiguous:
                remedy = "Give the decimal mark, as --decimal point or --decimal comma"
            self._refuse(name, error.row, error.reason, remedy)

    def _refuse(self, name: str, row: int, reason: str, remedy: str | None = None) -> NoReturn:
        cell = str(self.columns[self.find(name)][row]).strip()[:60]
        remedy = remedy or "Correct it or leave it empty"
        raise ValueError(f'{self.where(row)}: column "{name}" holds "{cell}", {reason}. {remedy}.') from None


def _sample(column: np.ndarray, size: int) -> list[str]:
    filled = np.flatnonzero(column != "")
    return [cell.strip() for cell in column[filled[:: max(1, len(filled) // size)]].tolist()]
