"""The one table reader. Columns are interpreted when asked for, so a fault in an unused one does no harm."""

import difflib
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from rbfjax.data import cells
from rbfjax.data.cells import Kind
from rbfjax.data.hints import DAY_FIRST
from rbfjax.data.layout import read_delimited
from rbfjax.files import PARQUET
from rbfjax.validation import warn

SAMPLE = 1000  # Cells from which the kind of a column and the decimal mark are judged.


def read_table(path: Path) -> "Table":
    """Read a CSV, TSV or Parquet file. What is skipped is reported through `warnings`."""
    if path.suffix.lower() in PARQUET:
        columns = _read_parquet(path)
        return Table(path, columns, 1 + np.arange(len(next(iter(columns.values())))), separator="")
    header, grid, lines, separator = read_delimited(path)
    columns = {
        name or f"column_{index + 1}": grid[:, index]
        for index, name in enumerate(header)
        if name or (grid[:, index] != "").any()
    }
    return Table(path, columns, lines, separator)


def _read_parquet(path: Path) -> dict[str, np.ndarray]:
    import duckdb

    path.stat()
    try:
        with duckdb.connect() as database:
            file = str(path.absolute())
            frame = database.read_parquet(file).df()
            query = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'"
            schemas = [json.loads(text) for (text,) in database.execute(query, [file]).fetchall()]
    except duckdb.Error as error:
        raise ValueError(f"{path} is not a whole Parquet file: {str(error).splitlines()[0]}") from None
    # pandas writes a duration as a count of ticks, whose length only its own schema gives.
    for entry in (entry for schema in schemas for entry in schema["columns"]):
        if entry["numpy_type"].startswith("timedelta64[") and (name := entry["field_name"]) in frame:
            frame[name] = pd.to_timedelta(frame[name], unit=np.datetime_data(entry["numpy_type"])[0])
    return {
        cells.clean(name): column.to_numpy()
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufmM"
        else np.array(column.astype("string").fillna("").tolist(), cells.TEXT)
        for name, column in frame.items()
    }


@dataclass
class Table:
    """The cells of a file by column, and the line (in Parquet, the row) on which each row stands."""

    path: Path
    columns: dict[str, np.ndarray] = field(repr=False)
    lines: np.ndarray = field(repr=False)
    separator: str

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def names(self) -> list[str]:
        """The column names, in the file's order."""
        return list(self.columns)

    def find(self, name: str) -> str:
        """The file's spelling of a column name, which may differ in case."""
        name = cells.clean(name)
        matches = [name] if name in self.columns else [n for n in self.columns if n.lower() == name.lower()]
        if len(matches) == 1:
            return matches[0]
        close = difflib.get_close_matches(name, self.names, n=1)
        advice = f'Did you mean "{close[0]}"?' if close else f"Its columns are {listing(self.names, 30)}."
        raise ValueError(f'{self.path} has no column "{name}". {advice}')

    def where(self, row: int) -> str:
        """The place of a row, to open a message with."""
        return f"{self.path}, {'line' if self.separator else 'row'} {self.lines[row]}"

    def rows(self, keep: np.ndarray) -> "Table":
        """The rows that a mask or an index selects, with their line numbers."""
        columns = {name: column[keep] for name, column in self.columns.items()}
        return Table(self.path, columns, self.lines[keep], self.separator)

    def kind(self, name: str) -> Kind:
        """What most of a column holds. A stray word among numbers leaves them numbers, and fails later."""
        column = self.columns[self.find(name)]
        if column.dtype != cells.TEXT:
            return "date" if column.dtype.kind == "M" else "number"
        sample = _sample(column)
        kind = cells.kind_of(sample)
        if kind == "text" and (words := cells.words_among_codes(sample)):
            mixed = f'{self.path}: column "{name}" has {listing(words)} among its numbers'
            warn(f"{mixed}, and is read as categories.")
        return kind

    def text(self, name: str) -> np.ndarray:
        """A column as strings, with None in its gaps."""
        codes, distinct = self._distinct(name)
        return np.array([None if c.lower() in cells.MISSING else c for c in distinct], object)[codes]

    def numbers(self, name: str, *, complete: bool = False) -> np.ndarray:
        """A column as float64, with NaN in its gaps, which are errors if it must be `complete`."""
        values = self._plain_numbers(self.columns[self.find(name)])
        if values is None:
            values = self._written_numbers(name)
        if np.isinf(values).any():
            self._refuse(name, np.isinf(values), "which is infinite")
        if complete and np.isnan(values).any():
            place = self.where(int(np.argmax(np.isnan(values))))
            raise ValueError(f'{place}: column "{name}" has no value. Fill it in or remove the row.')
        return values

    def dates(self, name: str) -> np.ndarray:
        """A column as datetime64, with NaT in its gaps. Dates that can be read in two ways are an error."""
        if (column := self.columns[self.find(name)]).dtype.kind == "M":
            return column
        codes, distinct = self._distinct(name)
        gap = np.array([cell.lower() in cells.MISSING_NUMBER for cell in distinct], bool)
        dates, *others = cells.date_readings(np.where(gap, "", distinct).tolist(), DAY_FIRST.get())
        if (unread := (dates.isna() & ~gap)[codes]).any():
            self._refuse(name, unread, "which is no date in the form of the others")
        if others:
            unclear = ((dates != others[0]) & ~gap)[codes]
            remedy = "Begin the command with rbfjax --day-first or rbfjax --month-first"
            self._refuse(name, unclear, "which may have the day or the month first", remedy)
        return dates.to_numpy()[codes]

    def column(self, name: str, kind: Kind | None = None) -> np.ndarray:
        """A column as the given kind, or as the kind that it appears to be."""
        return {"number": self.numbers, "date": self.dates, "text": self.text}[kind or self.kind(name)](name)

    def frame(self, kinds: Iterable[str] | dict[str, Kind] | None = None) -> pd.DataFrame:
        """All columns, those named, or those named with their kinds, as a data frame."""
        wanted = kinds if isinstance(kinds, dict) else dict.fromkeys(self.names if kinds is None else kinds)
        return pd.DataFrame({name: self.column(name, kind) for name, kind in wanted.items()})

    def matrix(self, names: Iterable[str]) -> np.ndarray:
        """Columns of numbers without gaps, side by side."""
        return np.column_stack([self.numbers(name, complete=True) for name in names])

    def beside(self, results: pd.DataFrame) -> pd.DataFrame:
        """The cells as they were written, then `results`. Decimal commas become points, as in the results."""
        copied = {}
        for name, column in self.columns.items():
            label = name
            while label in results or (label != name and label in self.columns):
                label = f"input_{label}"
            if column.dtype.kind == "T":
                column = column.astype(object)
                if self._decimal == "," and self.kind(name) == "number":
                    column = np.array([_with_point(cell) for cell in column], object)
            copied[label] = pd.Series(column, dtype=column.dtype)
        return pd.concat([pd.DataFrame(copied), results.reset_index(drop=True)], axis=1)

    @cached_property
    def _decimal(self) -> str | None:
        """The decimal mark that most of the file's unambiguous numbers use, if there are any."""
        texts = [column for column in self.columns.values() if column.dtype.kind == "T"]
        marked = [cell for column in texts for cell in _sample(column)[:200] if "," in cell or "." in cell]
        if not any("," in cell for cell in marked):
            return (
                "."
                if any(cells.POINT.fullmatch(c) and not cells.COMMA.fullmatch(c) for c in marked)
                else None
            )
        lead = sum(int(np.isnan(cells.number(c, ","))) - int(np.isnan(cells.number(c, "."))) for c in marked)
        return "." if lead > 0 else "," if lead < 0 or self.separator == ";" else None

    def _distinct(self, name: str) -> tuple[np.ndarray, list[str]]:
        codes, distinct = pd.factorize(self.columns[self.find(name)].astype(cells.TEXT).astype(object))
        return codes, [cells.clean(cell) for cell in distinct]

    def _plain_numbers(self, column: np.ndarray) -> np.ndarray | None:
        """The quick way, for a column in which nothing needs a decision."""
        if column.dtype.kind in "iuf":
            return column.astype(float)
        if column.dtype.kind == "m":
            return column / np.timedelta64(1, "D")
        column = column.astype(cells.TEXT)
        if self._decimal == ",":
            if (np.strings.find(column, ".") >= 0).any():
                return None
            column = np.strings.replace(column, ",", ".")
        if (np.strings.find(column, "_") >= 0).any():  # Python would read 1_5 as 15.
            return None
        column[(column == "") | (column == "NA")] = "nan"
        try:
            return column.astype(float)
        except ValueError:
            return None

    def _written_numbers(self, name: str) -> np.ndarray:
        codes, distinct = self._distinct(name)
        if {cell.lower() for cell in distinct} <= {"true", "false", *cells.MISSING}:
            distinct = [{"true": "1", "false": "0"}.get(cell.lower(), "") for cell in distinct]
        gap = np.array([cell.lower() in cells.MISSING_NUMBER for cell in distinct])[codes]
        point, comma = (np.array([cells.number(cell, mark) for cell in distinct])[codes] for mark in ".,")
        lead = np.isnan(comma).sum() - np.isnan(point).sum()
        values = comma if lead < 0 or (lead == 0 and self._decimal == ",") else point
        units = np.array(["".join(cells.UNIT.findall(cell)) for cell in distinct])[codes]
        usual = Counter(units[~gap].tolist()).most_common(1)
        if usual and (bad := ~gap & (np.isnan(values) | (units != usual[0][0]))).any():
            good = (~gap & ~bad).sum()
            if good > bad.sum():
                self._refuse(name, bad, f"but {good} of its other values are numbers")
            self._refuse(
                name, bad, "which is not a number", "Write numbers alone, with any unit in the header"
            )
        commas = np.array(["," in cell for cell in distinct])[codes]
        if lead == 0 and self._decimal is None and commas.any():
            reason = "where the comma may mark decimals or thousands"
            self._refuse(name, commas, reason, "Save the numbers without thousands separators")
        return values

    def _refuse(
        self, name: str, rows: np.ndarray, reason: str, remedy: str = "Correct it or leave it empty"
    ) -> NoReturn:
        row = int(np.argmax(rows))
        cell = str(self.columns[self.find(name)][row])[:60]
        raise ValueError(f'{self.where(row)}: column "{name}" holds "{cell}", {reason}. {remedy}.')


def listing(items: Iterable[object], limit: int = 5) -> str:
    """The first few items in quotation marks, for a message."""
    quoted = [f'"{item}"' for item in items]
    return ", ".join(quoted[:limit]) + (f" and {len(quoted) - limit} more" if len(quoted) > limit else "")


def _sample(column: np.ndarray) -> list[str]:
    filled = np.flatnonzero(column != "")
    return column[filled[:: max(1, len(filled) // SAMPLE)]].tolist()


def _with_point(cell: str) -> str:
    return cell.replace(".", "").replace(",", ".") if cells.COMMA.fullmatch(cell) else cell
