"""Find the table in a delimited text file: its separator, its header and its rows."""

import csv
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rbfjax.cli import cells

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
    lines = [line.strip("\r\n") for line in top if line.strip()]
    if lines and not set(lines[0]) & set(SEPARATORS) and all(cells.COMMA.fullmatch(x) for x in lines[1:]):
        return ";"  # One column, perhaps with decimal commas.

    def agreement(separator: str) -> int:
        widths = Counter(re.sub(r'"[^"]*"', "", line).count(separator) for line in lines)
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        return count if width else 0

    best = max(SEPARATORS, key=agreement)
    return best if agreement(best) else ","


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
    filled = [sum(bool(field.strip()) for field in fields) for _, fields in top]
    if not any(filled):
        raise ValueError(f"{path} is empty. It needs a row of column names and rows of values.")
    widths = Counter(len(fields) for (_, fields), count in zip(top, filled, strict=True) if count)
    width = max(widths, key=lambda width: (widths[width], width))
    # Titles are narrower than the table, or padded with empty fields. One column may lack a name.
    most = max(count for (_, fields), count in zip(top, filled, strict=True) if len(fields) == width)
    wide = [index for index, count in enumerate(filled) if count >= max(most - 1, min(most, 2))]
    candidates = [index for index in wide if len(top[index][1]) >= most]

    def values(index: int) -> list[bool]:
        return [cells.is_value(field) for field in top[index][1] if field.strip()]

    # In a narrow table, notes above it are as wide as the header; an empty row sets them apart.
    apart = [
        index
        for index in candidates
        if 0 < index < min(len(top) - 1, 30)
        and not filled[index - 1]
        and not any(values(index))
        and any(values(index + 1))
        and not any(all(values(above)) for above in candidates if above < index)
        and not any(cells.is_number(top[above][1][0]) for above in candidates if above < index)
        and _names_columns(top[index][1], [fields for _, fields in top[index + 1 :]])
    ]
    index = (apart or candidates)[0]
    line, names = top[index]
    if index and filled[index - 1] > 1 and any(values(index)):
        above, fields = top[index - 1]
        if len(fields) == len(names):
            index, line, names = index - 1, above, fields  # A header with several unnamed columns.
        else:
            raise ValueError(
                f"{path}, line {above}: the header has {len(fields)} names, but line {line} has "
                f"{len(names)} fields. Give every column a name."
            )
    if any(filled[:index]):
        warnings.warn(f"{path}: the table starts on line {line}; the text above is skipped.", stacklevel=2)
    if all(values(index)) and names[:2] != ["0", "1"]:  # pandas numbers the columns of a bare array.
        warnings.warn(f"{path} has no header, so its columns are called column_1 and so on.", stacklevel=2)
        return [""] * len(names), index
    return names, index + 1


def _names_columns(fields: list[str], below: list[list[str]]) -> bool:
    """Whether a row has a word above every column of values, where a row of data could only have a gap."""
    columns = [index for index, field in enumerate(below[0][: len(fields)]) if cells.is_value(field)]
    return not any(fields[index].strip().lower() in cells.MISSING_NUMBER for index in columns)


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
        column = np.argmax(grid[last] != "")
        label = grid[last, column]
        if re.fullmatch(r"(?i)(grand )?totals?:?|sum:?", label) and (grid[:, column] == label).sum() == 1:
            warnings.warn(f'{path}, line {lines[last]}: the row "{label}" is skipped.', stacklevel=2)
            keep[last] = False
    return (grid, lines) if keep.all() else (grid[keep], lines[keep])
