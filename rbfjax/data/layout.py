"""Find the table in a delimited text file: its separator, its header and its rows."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rbfjax.data import cells
from rbfjax.validation import warn

SEPARATORS = "\t;|,"  # A tie goes to the first, since commas also occur in numbers and in prose.
TOP = 200  # Lines in which the separator and the header are sought.
CHUNK = 4096  # Rows held as Python strings at a time.

Row = tuple[int, list[str]]


class Layout(NamedTuple):
    """A header, the rows below it as text, and the line on which each row starts."""

    names: list[str]
    grid: np.ndarray
    lines: np.ndarray
    separator: str


def read_delimited(path: Path) -> Layout:
    """Split a UTF-8 text file into cells. A row that does not fit the header is an error, never shifted."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            top = list(itertools.islice(file, TOP))
            separator = _separator(top)
            rows = _rows(path, itertools.chain(top, file), separator)
            first = list(itertools.islice(rows, TOP))
            names, start = _header(path, first)
            grid, lines = _grid(path, itertools.chain(first[start:], rows), len(names))
        except UnicodeDecodeError:
            raise ValueError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8" or as Parquet.') from None
    return Layout(names, *_without_padding(path, grid, lines), separator)


def _separator(top: list[str]) -> str:
    """The separator that splits the most lines into one same number of fields."""
    lines = [line.strip() for line in top if line.strip()]
    if lines and not set(lines[0]) & set(SEPARATORS) and all(map(cells.COMMA.fullmatch, lines[1:])):
        return "\t"  # One column, perhaps with decimal commas.
    unquoted = re.sub(r'"[^"]*"', "text", "".join(top)).splitlines()

    def agreement(separator: str) -> int:
        width, count = _usual_width(line.split(separator) for line in unquoted)
        return count if width > 1 else 0

    best = max(SEPARATORS, key=agreement)
    if agreement(best):
        return best
    last = lines[-1].split() if lines else []
    spaced = len(last) > 1 and all(map(cells.is_number, last)) and not cells.is_number(lines[-1])
    return " " if spaced else ","


def _usual_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """The commonest number of fields and how many rows have it, not counting lines of plain prose."""
    widths = Counter(len(row) for row in rows if len(row) > 1 or any(map(cells.is_value, row)))
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _rows(path: Path, lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for fields in reader:
            yield line, fields
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: a quotation mark is out of place ({error}).") from None


def _header(path: Path, top: list[Row]) -> tuple[list[str], int]:
    """The column names, and the index in `top` of the first row of data."""
    filled = [[field.strip() for field in fields if field.strip()] for _, fields in top]
    if not any(filled):
        raise ValueError(f"{path} is empty. It needs a row of column names and rows of values.")
    index = _first_row([fields for _, fields in top], filled)
    line, names = top[index]
    if index and len(filled[index - 1]) > 1 and any(map(cells.is_value, names)):
        # That row holds data, so the short one above it is the header and not a title.
        width, index = len(names), index - 1
        if len(top[index][1]) != width:
            raise ValueError(
                f"{path}, line {top[index][0]}: the header has {len(top[index][1])} names, but line {line} "
                f"has {width} fields. Give every column a name."
            )
        line, names = top[index]
    if any(filled[:index]):
        warn(f"{path}: the table starts on line {line}; the text above is skipped.")
    numbered = len(names) > 1 and names == list(map(str, range(len(names))))  # As pandas names an array's.
    if all(map(cells.is_value, filled[index])) and not numbered:
        warn(f"{path} has no header, so its columns are called column_1 and so on.")
        return [""] * len(names), index
    names = list(map(cells.clean, names))
    for place, name in enumerate(names):
        if name and names.index(name) < place:
            both = f'columns {names.index(name) + 1} and {place + 1} are both called "{name}"'
            raise ValueError(f"{path}, line {line}: {both}. Give each its own name.")
    return names, index + 1


def _first_row(rows: list[list[str]], filled: list[list[str]]) -> int:
    """Where the table starts. Titles above it are narrower, or are set apart by an empty row."""
    width, _ = _usual_width(row for row, texts in zip(rows, filled, strict=True) if texts)
    most = max(len(texts) for row, texts in zip(rows, filled, strict=True) if len(row) == width)
    # A column of row names may lack a name of its own.
    least = max(most - 1, min(most, 2))
    wide = [index for index, row in enumerate(rows) if len(row) >= most and len(filled[index]) >= least]
    for index in wide:
        if index + 1 == len(rows) or cells.is_value(filled[index][0]):
            break
        words = not any(
            cells.is_value(text) or text.lower() in cells.MISSING_NUMBER for text in rows[index][:most]
        )
        if index and not filled[index - 1] and words and any(map(cells.is_value, rows[index + 1])):
            return index
    return wide[0]


def _grid(path: Path, rows: Iterator[Row], width: int) -> tuple[np.ndarray, np.ndarray]:
    blocks, lines = [np.empty((0, width), cells.TEXT)], []
    while chunk := list(itertools.islice(rows, CHUNK)):
        for line, fields in chunk:
            if len(fields) != width:
                if any(field.strip() for field in (fields[width:] if len(fields) > width else fields)):
                    raise ValueError(
                        f"{path}, line {line}: {len(fields)} fields, but the header has {width}. Remove the "
                        "line, or look for a missing separator or one that needs quotation marks."
                    )
                fields[:] = (fields + [""] * width)[:width]
            lines.append(line)
        blocks.append(np.strings.strip(np.array([fields for _, fields in chunk], cells.TEXT)))
    return np.concatenate(blocks), np.array(lines, int)


def _without_padding(path: Path, grid: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop empty rows and a closing row of totals. In a single column, an empty row is a gap and stays."""
    keep = (grid != "").any(axis=1)
    if keep.any():
        last = np.flatnonzero(keep)[-1]
        if grid.shape[1] == 1:
            keep[:last] = True
        if (inner := np.flatnonzero(~keep[:last] & (keep.cumsum()[:last] > 0))).size:
            warn(f"{path}: empty rows are skipped, {len(inner):,} in all, first line {lines[inner[0]]}.")
        column = np.argmax(grid[last] != "")
        label = grid[last, column]
        if re.fullmatch(r"(?i)(grand )?totals?:?|sum:?", label) and (grid[:, column] == label).sum() == 1:
            warn(f'{path}, line {lines[last]}: the row "{label}" is skipped.')
            keep[last] = False
    return (grid, lines) if keep.all() else (grid[keep], lines[keep])
