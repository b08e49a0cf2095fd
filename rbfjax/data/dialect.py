"""Split text into rows of cells.

The separator is found here because the sniffers of `csv`, DuckDB and CleverCSV each misjudge some ordinary
files: those with a long preamble, empty rows, decimal commas or columns that are set by spaces.
"""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from rbfjax.data import cells, hints
from rbfjax.data.dates import is_date

SEPARATORS = "\t;|,"  # A tie goes to the first, since commas also occur in numbers and in prose.
TOP = 200  # Lines in which the separator and the header are sought, besides remarks.
_WIDE = "  "  # Stands for two spaces or more, between cells that may hold single ones.

Row = tuple[int, list[str]]
T = TypeVar("T")

is_comment = re.compile(r"\s*#(?:#*\s|#*\Z)").match
is_rule = re.compile(r"(?s)(?=.*[-=_]{3})[-=_+:|,;\s]+").fullmatch
_has_digit = re.compile(r"\d").search


def is_content(line: str) -> bool:
    """Whether a line is neither empty, a comment nor a rule."""
    return bool(line.strip()) and not is_comment(line) and not is_rule(line)


def head(items: Iterator[T], text: Callable[[T], str]) -> list[T]:
    """Take the items up to the last of the `TOP` first that have content."""
    taken, left = [], TOP
    for item in items:
        taken.append(item)
        if not (left := left - is_content(text(item))):
            break
    return taken


def usual_width(rows: Iterable[Sequence[str]]) -> int:
    """The commonest number of cells among rows with digits, and then among the others."""
    found = Counter((len(row), any(map(_has_digit, row))) for row in rows if not _is_prose(row))
    return max((w for w, _ in found), key=lambda w: (found[w, True], found[w, False], w), default=1)


def _is_prose(row: Sequence[str]) -> bool:
    return len(row) == 1 and not cells.is_value(row[0])


def split(path: Path, text: str) -> tuple[Iterator[Row], str]:
    """The rows, each with the line on which it starts, and their separator."""
    file = io.TextIOWrapper(io.BytesIO(text.encode(errors="replace")), "utf-8", newline="")
    top = head(file, str)
    for index, line in enumerate(itertools.takewhile(lambda line: not is_content(line), top)):
        if line.count('"') % 2 or '" ' in line:  # In a comment, these open no cell.
            top[index] = line.replace('"', "'")
    separator = hints.SEPARATOR.get() or _separator(list(filter(is_content, top)))
    lines: Iterable[str] = itertools.chain(top, file)
    if separator.startswith(" "):
        gap = re.compile(r"[ \t]{2,}|\t" if separator == _WIDE else "\t")
        separator = "\t" if separator == _WIDE else " "
        lines = (gap.sub(separator, line.strip()) + "\n" for line in lines)
    padded = separator == " " or any(f'{separator} "' in line for line in top)
    return _rows(
        path, csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
    ), separator


def _rows(path: Path, reader: Iterator[list[str]]) -> Iterator[Row]:
    line = 1
    try:
        for fields in reader:
            yield line, fields
            line = reader.line_num + 1  # type: ignore[attr-defined]
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: a quotation mark is out of place ({error}).") from None


def _separator(top: list[str]) -> str:
    """The separator that splits the most lines into one same number of cells."""
    lines = re.sub(r'"[^"]*"', "quotation", "".join(top)).splitlines()
    scores = {separator: _agreement(lines, separator) for separator in SEPARATORS}
    if _has_only_decimal_commas(lines):
        scores = {"\t": 0}
    best = max(scores, key=lambda separator: (scores[separator], not scores[separator] and separator == ","))
    if best == ",":  # The commas of a few titles, with those in numbers, may outvote the table's own mark.
        rivals = [separator for separator in scores if 2 * scores[separator] > len(lines)]
        best = max([best, *rivals], key=lambda separator: _count_values(lines, separator))
    if not lines or _is_one_column(lines):
        return best
    spaced = [line for line in lines if any(map(cells.is_value, line.split()[:50]))]
    spaces = max(" ", _WIDE, key=lambda separator: _agreement(lines, separator))
    if best == "\t" and (tabbed := [line for line in lines if "\t" in line]):
        # Tabs that only help to align leave several numbers in a cell, or differ in number.
        crowded = re.match(r"\s*[-\d.]+ {2,}[-\d.]+", tabbed[-1])
        return " " if crowded or _agreement(tabbed, " ") > _agreement(tabbed, "\t") else best
    agreeing = _agreement(spaced or lines, spaces)
    return spaces if agreeing > 2 * scores[best] and (spaced or agreeing == len(lines) > 2) else best


def _count_values(lines: list[str], separator: str) -> int:
    return sum(cells.is_value(cell.strip()) for line in lines[-20:] for cell in line.split(separator)[:50])


def _is_one_column(lines: list[str]) -> bool:
    """Whether the spaces lie within cells, as in 1 200, 31 Jan 2024 and 12 kg."""
    words, values = (
        len(lines[0].split()),
        [line.strip() for line in lines[len(lines) // 2 :] if _has_digit(line)],
    )
    if words > 2 and all(len(line.split()) == words and not is_date(line) for line in lines):
        return False
    return bool(values) and all(
        map(cells.is_quantity if words == 1 else cells.is_number, itertools.filterfalse(is_date, values))
    )


def _has_only_decimal_commas(lines: list[str]) -> bool:
    """Whether every comma is inside a number, and something shows that it separates no columns."""
    if not lines or any(mark in line for line in lines for mark in "\t;|"):
        return False
    words, first = [word for line in lines for word in line.split() if "," in word], lines[0].split()
    shown = (
        "," not in lines[0] or (first[1:] and all(map(cells.is_number, first))) or hints.DECIMAL.get() == ","
    )
    return bool(words and shown) and all(cells.COMMA.fullmatch(word) and word[-1] != "," for word in words)


def _agreement(lines: list[str], separator: str) -> int:
    if separator == _WIDE:
        rows = [re.split(r"\s{2,}|\t", line.strip()) for line in lines]
    else:
        rows = [line.split(None if separator == " " else separator) for line in lines]
    width = usual_width(rows)
    return sum(len(row) == width for row in rows) if width > 1 else 0
