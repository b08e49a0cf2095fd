"""Find the table among the rows of a file. Whatever is skipped is reported, and a row is never shifted."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rbfjax.data import cells, hints
from rbfjax.data.dialect import Row, head, is_rule
from rbfjax.data.header import Top, count_filled
from rbfjax.validation import warn

CHUNK = 2048  # Rows that are packed into an array at a time. As many again wait, since notes may end them.
_NOTES = 100  # Lines that the notes below a table may have.

_may_be_remark = re.compile(r"#|[-=_+:]{2}").match
_is_source = re.compile(r"(?i)(?:sources?|notes?|quelle|stand|last updated) ?:|©").match
_is_total = re.compile(r"(?i)(grand )?totals?:?|sum:?").fullmatch
_DECLARED_GAP = re.compile(r"(?i)missing[\w ]{0,99}[:=]\W{0,3}?(-9{2,}(?:\.9*0*)?)(?![\d.])")


class Layout(NamedTuple):
    """A table's columns as written, the line on which each row starts, and its own marks for gaps."""

    columns: dict[str, np.ndarray]
    lines: np.ndarray
    missing: list[str]


def find_table(path: Path, rows: Iterator[Row], separator: str) -> Layout:
    """The table among titles, comments, rules and notes. Exports that were joined become one."""
    given = hints.HEADER_LINE.get() or 0
    first = head(rows, lambda row: " ".join(row[1]) * (row[0] >= given))
    top = Top(path, first, separator)
    header, start = top.find_header()
    names = [""] * top.width if header is None else top.names(header)
    names = [*map(cells.clean, names), *[""] * (top.width - len(names))]
    if header is not None and not top.fits(top.names(header)):
        counts = f"{len(top.names(header))} names, but the rows have {top.width} fields"
        raise ValueError(f"{path}, line {top.lines[header]}: the header has {counts}.")
    above = {index: row for index, row in enumerate(top.rows[:start]) if index != header and any(row)}
    if above:
        line = top.lines[min(start, len(first) - 1) if header is None else header]
        if not given and _hold_a_table([row for row in above.values() if not top.is_remark(row)]):
            raise ValueError(
                f"{path} has a table on line {line}, and one with other columns above it. Keep one in the "
                f"file, or give --header-line {line} to read the lower one."
            )
        warn(
            f"{path}: titles, comments and units are skipped, {len(above):,} in all, first line "
            f"{top.lines[min(above)]}. If the table does not start on line {line}, give --header-line."
        )
    missing = [mark for row in above.values() for mark in _DECLARED_GAP.findall(" ".join(row))]
    if missing:
        warn(f"{path}: {missing[0]} is read as missing, as the text above the table says.")
    body = _Body(top, [] if header is None else top.rows[header], list(above.values()))
    grid, lines = body.read(itertools.chain(first[start:], rows))

    columns: dict[str, np.ndarray] = {}
    for index, (name, column) in enumerate(zip(names, grid.T, strict=False)):
        if name or (np.strings.strip(column) != "").any():
            name = name or f"column_{index + 1}"
            # A wide table may give its years again at the right.
            if name in columns and not np.array_equal(columns[name], column):
                both = f'columns {[*names, name].index(name) + 1} and {index + 1} are both called "{name}"'
                raise ValueError(f"{path}, line {top.lines[header or 0]}: {both}. Give each its own name.")
            columns.setdefault(name, column)
    if not columns:
        raise ValueError(f"{path} has no column that holds anything.")
    return Layout(columns, lines, missing)


class _Body:
    """Sorts the rows below the header into data and all else."""

    def __init__(self, top: Top, header: list[str], titles: list[list[str]]) -> None:
        self.top = top
        # A header of nothing but numbers may be repeated by chance.
        self.header = () if all(cells.is_value(name) for name in header if name) else _key(header)
        self.titles = {_key(row) for row in titles if self.header}
        self.openings = {key[0] for key in self.titles}
        self.waiting: list[Row] = []
        self.after_break: set[int] = set()
        self.skipped: dict[str, list[int]] = defaultdict(list)

    def read(self, rows: Iterator[Row]) -> tuple[np.ndarray, np.ndarray]:
        """The cells of the data, and their lines."""
        width, waiting, blocks = self.top.width, self.waiting, []
        suspect, apart = {"", *self.header, *self.openings}, False
        for row in rows:
            fields = row[1]
            plain = len(fields) == width and (first := fields[0].strip().casefold()) not in suspect
            if not (plain and not _may_be_remark(first)) and self._skips(*row):
                apart = True
                continue
            if apart:
                self.after_break.add(row[0])
                apart = False
            waiting.append(row)
            if len(waiting) == 2 * CHUNK:
                blocks.append(self._pack(CHUNK))
        self._end_export()
        blocks.append(self._pack(len(waiting)))
        grid, lines = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
        empty = self.skipped["empty rows"]
        empty[:] = [line for line in empty if len(lines) and lines[0] < line < lines[-1]]
        for what, where in self.skipped.items():
            if where:
                warn(f"{self.top.path}: {what} are skipped, {len(where):,} in all, first line {where[0]}.")
        return grid, lines

    def _skips(self, line: int, fields: list[str]) -> bool:
        row = [field.strip() for field in fields]
        if not any(row):
            if self.top.width == 1:  # In a single column, an empty row is a gap.
                fields[:] = [""]
                return False
            what = "empty rows"
        elif (key := _key(row)) == self.header:
            self._end_export()
            what = "repeated headers"
        elif self.top.is_remark(row) or key in self.titles:
            what = "comments and titles"
        elif is_rule(" ".join(row)) and not (self.top.width == 1 and len(row[0]) < 5):
            what = "rules"
        elif self.top.has_values and len(key) == len(self.header) and set(key) == set(self.header):
            raise ValueError(
                f"{self.top.path}, line {line}: the header comes again with its columns in another order. "
                "Give both parts the same order."
            )
        else:
            return False
        self.skipped[what].append(line)
        return True

    def _end_export(self) -> None:
        """Drop the notes and the totals below the last row of data."""
        rows = [(line, [field.strip() for field in fields]) for line, fields in self.waiting[-_NOTES:]]
        tail = list(itertools.takewhile(lambda row: self._may_be_note(row[1]), reversed(rows)))[::-1]
        # Only an empty row or a rule tells some notes from a last row that has gaps or a typo.
        notes = list(
            itertools.dropwhile(lambda r: r[0] not in self.after_break and not self._is_note(r[1]), tail)
        )
        if _hold_a_table([row for _, row in notes]):
            notes = []
        self.skipped["notes below the table"] += [line for line, row in notes if any(row)]
        del self.waiting[len(self.waiting) - len(notes) :]
        while self.waiting and not any(self.waiting[-1][1]):
            self.waiting.pop()
        if self.waiting:
            line, last = self.waiting[-1]
            column, label = next((i, cell) for i, cell in enumerate(last) if cell.strip())
            if (
                _is_total(label.strip())
                and sum(f[column : column + 1] == [label] for _, f in self.waiting) == 1
            ):
                self.skipped["totals"].append(line)
                self.waiting.pop()

    def _may_be_note(self, row: list[str]) -> bool:
        if not any(row) or self._is_note(row):
            return True
        if self.top.fits(row):
            return self.top.has_values and count_filled(row) <= 2 and not self.top.evidence(row)[0]
        words = " ".join(row).split()
        return len(words) > 3 * sum(map(cells.is_value, words))

    def _is_note(self, row: list[str]) -> bool:
        if not any(row):
            return False
        if not self.top.fits(row):
            titled = row[0].casefold() in self.openings
            return bool(
                titled or _is_source(row[0]) or (self.top.has_values and not any(map(cells.is_value, row)))
            )
        sentence = (
            count_filled(row) == 1 < self.top.width and " " in row[0] and self.top.evidence(row) == (0, 1)
        )
        return sentence or bool(self.top.has_values and _is_source(row[0]) and count_filled(row) <= 2)

    def _pack(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows, width = self.waiting[:count], self.top.width
        del self.waiting[:count]
        for line, fields in rows:
            if len(fields) != width:
                if not self.top.fits([field.strip() for field in fields]):
                    raise ValueError(
                        f"{self.top.path}, line {line}: {len(fields)} fields, but the header has {width}. "
                        "Remove the line, or look for a missing separator or one that needs quotation marks."
                    )
                fields[:] = (fields + [""] * width)[:width]
        grid = np.array([fields for _, fields in rows], cells.TEXT).reshape(-1, width)
        return grid, np.array([line for line, _ in rows], int)


def _hold_a_table(rows: list[list[str]]) -> bool:
    """Whether rows in a run have values in the same places. Details like "Latitude,47.3" run only so long."""
    shapes = ([cells.is_value(cell) for cell in row if cell][:50] for row in rows if any(row))
    runs = ((shape, len(list(run))) for shape, run in itertools.groupby(shapes))
    return any(any(shape) and length > (10 if shape == [False, True] else 2) for shape, length in runs)


def _key(row: list[str]) -> tuple[str, ...]:
    return tuple(cell.casefold() for cell in row if cell)
