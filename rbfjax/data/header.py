"""Tell names from data in the first rows of a file.

A cell speaks for data if it is a value in a column of values, or a word that recurs in its column. It speaks
for names if it is any other word in a column of values.
"""

import bisect
import itertools
import re
from collections import Counter
from pathlib import Path

import numpy as np

from rbfjax.data import cells, hints
from rbfjax.data.dates import is_date
from rbfjax.data.dialect import Row, is_comment, is_content, is_rule, usual_width
from rbfjax.validation import warn

_DETAILS = 3  # Rows like "Latitude,47.3" that may stand above a header.
_HEADINGS = 20  # Rows of words that a header may have beside it.
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|.*[%°=].{0,4}|\w{1,3}/\w{1,3}|deg.*|utc|yyyy.*|[kcmµ]?[mgslw]|h|k?pa|#?yr|mo|dy"
)


class Top:
    """The first rows of a file, and what they show of its table."""

    def __init__(self, path: Path, rows: list[Row], separator: str) -> None:
        self.path, self.lines, self.written = path, [line for line, _ in rows], [row for _, row in rows]
        self.rows = [[cell.strip() for cell in row] for row in self.written]
        self._spaced, start = separator == " ", bisect.bisect_left(self.lines, hints.HEADER_LINE.get() or 0)
        content = [row for row in self.rows[start:] or self.rows if is_content(" ".join(row))]
        if not content:
            raise ValueError(f"{path} is empty. It needs a row of column names and rows of values.")
        self.width = usual_width(content)
        usual = [row for row in content if len(row) == self.width] or content
        self._used = max(max(i + 1 for i, cell in enumerate(row) if cell) for row in usual)
        self.most = max(map(count_filled, usual))
        self._columns = [i for i in range(self._used) if i < 40 or i >= self._used - 10]
        self._table = table = [row for row in content if self.fits(row)]
        self._seen = {self._key(row): row for row in table}
        late = list(self._seen.values())[len(self._seen) // 2 :]
        self._counts = Counter(pair for key in self._seen for pair in enumerate(key))
        kinds = [Counter(_kind(row[column]) for row in late) for column in self._columns]
        self._kinds = [k if k["number"] + k["date"] + k["unit"] >= max(k["word"], 1) else None for k in kinds]
        self._valued = list(itertools.compress(self._columns, self._kinds))
        self.has_values = bool(self._valued)

    def fits(self, row: list[str]) -> bool:
        """Whether a row has the table's cells, give or take empty ones at its end."""
        return len(row) >= self._used and not any(row[self.width :])

    def _key(self, row: list[str]) -> tuple[str, ...]:
        return tuple(row[column].casefold() for column in self._columns)

    def evidence(self, row: list[str]) -> tuple[int, int]:
        """How many cells of a row that fits speak for data, and how many for names."""
        data = names = 0
        key = self._key(row)
        for place, (column, kinds) in enumerate(zip(self._columns, self._kinds, strict=True)):
            kind = _kind(row[column])
            # Among values, a word that recurs only once may be the name again.
            recurs = self._counts[place, key[place]] > (key in self._seen) + (kinds is not None)
            value = kinds is not None and (kind == "number" or (kind in ("date", "unit") and kinds[kind] > 0))
            data += value or (recurs and kind != "gap")
            names += kinds is not None and kind != "gap" and not (value or recurs)
        return data, names

    def is_remark(self, row: list[str]) -> bool:
        """Whether a row is a comment. One that starts with #1 or #ff0000 may be data."""
        if not row or not row[0].startswith("#") or (cells.is_gap(row[0]) and row[0].strip("#")):
            return False
        if not self.fits(row) or (row[0] != "#" and is_comment(row[0])):
            return True
        data, names = self.evidence(row)
        return names > 0 or (row[0] == "#" and not data)

    def find_header(self) -> tuple[int | None, int]:
        """The index of the row of names, if there is one, and that of the first row below the headings."""
        votes = {
            index: self.evidence(row)
            for index, row in enumerate(self.rows)
            if self.fits(row) and any(row) and not is_rule(" ".join(row)) and not self.is_remark(row)
        }
        votes |= {index: (1, votes[index][1]) for index in votes if self._has_remark_for_value(index, votes)}
        if line := hints.HEADER_LINE.get():
            if line not in self.lines or not any(self.rows[self.lines.index(line)]):
                raise ValueError(f"{self.path} has no names on line {line}. Correct --header-line.")
            return self.lines.index(line), self._below(self.lines.index(line), votes)
        if not votes:
            return self._commented(len(self.rows)), len(self.rows)
        first = self._first_data(votes)
        header = None if hints.HEADER.get() is False else self._header(first, votes)
        if header is not None:
            return header, self._below(header, votes)
        while first - 1 in votes and (votes[first - 1][0] or self._is_full(first - 1, 2)):
            first -= 1
        if hints.HEADER.get():
            return first, first + 1
        if hints.HEADER.get() is None:
            above = self.rows[first - 1] if first else []
            if count_filled(above) > 1 and is_content(" ".join(above)) and not self.is_remark(above):
                raise ValueError(
                    f"{self.path}, line {self.lines[first - 1]}: the header has {len(above)} names, but line "
                    f"{self.lines[first]} has {len(self.rows[first])} fields. Give every column a name, "
                    "or --no-header if that line is a title."
                )
            warn(
                f"{self.path} has no header, so its columns are called column_1 and so on. "
                f"If line {self.lines[first]} holds names, give --header."
            )
        return None, first

    def _has_remark_for_value(self, index: int, votes: dict[int, tuple[int, int]]) -> bool:
        """Whether a row like "Bern,n.d." stands below names, rather than below a title."""
        if not (_only_names(votes[index]) and _only_names(votes.get(index - 1)) and self._is_full(index - 1)):
            return False
        row, words = self.rows[index], {self.rows[index][column] for column in self._valued} - {""}
        titled = " " in self.rows[index - 1][0] or " " in [cell[:1] for cell in self.written[index - 1]]
        return (
            len(words) == 1 and count_filled(row) > votes[index][1] and not (titled or _are_units([*words]))
        )

    def _is_full(self, index: int, enough: int | None = None) -> bool:
        """Whether a row is filled, unlike a title. A column of row labels may lack a name."""
        row = self.rows[index]
        return count_filled(row) >= (enough or max(self.most - 1, 2)) - (not row[0]) * (self.most == 2) or (
            self.most == 1
        )

    def _first_data(self, votes: dict[int, tuple[int, int]]) -> int:
        if not self.has_values:
            return next(filter(self._is_full, votes), min(votes))
        solid = [index for index, (data, names) in votes.items() if data and not names]
        if not solid:
            return max(votes, key=lambda index: votes[index][0])
        # A few details may look like data, until a header follows them.
        for count, (before, after) in enumerate(itertools.pairwise(solid[: _DETAILS + 1]), 1):
            header = self.rows[after - 1]
            apart = count_filled(header) > 2 or not all(map(any, self.rows[before:after]))
            details = all(
                count_filled(self.rows[i]) <= 2 and _kind(self.rows[i][0]) == "word" for i in solid[:count]
            )
            if details and apart and _only_names(votes.get(after - 1)) and header not in self.rows[:before]:
                return after
        return solid[0]

    def _header(self, first: int, votes: dict[int, tuple[int, int]]) -> int | None:
        if not self.has_values:
            row = self.rows[first]
            if 2 * votes[first][0] > count_filled(row) or self._table.count(row) > 2:
                return self._commented(first)
            if votes[first][0] or len(self._counts) > len(self._table) * len(self._columns) / 2:
                self._doubt(first)  # Words that seldom recur say little.
            return first
        data_like = [index for index in votes if index < first and votes[index][0]]
        above = [index for index in votes if index < [*data_like[_DETAILS:], first][0]]
        named = [index for index in above if _only_names(votes[index])]
        if full := list(filter(self._is_full, named)):
            return self._among_headings(full[-1], named)
        for index in [*filter(self._is_full, data_like[:1]), first]:
            if self._has_numbers_for_names(index, *votes[index]):
                self._doubt(index)
                return index
        if partial := [index for index in named if self._is_full(index, 2)]:
            return self._among_headings(partial[-1], named)
        # As in ",name": only the columns of words have names.
        unnamed = [i for i in above if votes[i] == (0, 0) and not self.rows[i][0] and self._is_full(i)]
        return unnamed[-1] if unnamed else self._commented(first)

    def _doubt(self, index: int) -> None:
        if not hints.HEADER.get() and len(self._table) > 1:
            warn(f"{self.path}: line {self.lines[index]} is taken for names. If not, give --no-header.")

    def _among_headings(self, index: int, named: list[int]) -> int:
        """Of adjoining rows of words, the one with the names, rather than a title, a detail or the units."""
        start, end = index, index + 1
        while start - 1 in named:
            start -= 1
        while end in named:
            end += 1
        filled = {i: count_filled(self.rows[i]) for i in range(start, end)}
        last = end - 1
        while last > start and filled[last - 1] >= filled[last] - 1 and _are_units(self.rows[last]):
            del filled[last]
            last -= 1
        fullest = [i for i in filled if filled[i] == max(filled.values())]
        return last if last in fullest and end - start <= _HEADINGS else fullest[0]

    def _has_numbers_for_names(self, index: int, data: int, names: int) -> bool:
        """Whether the numbers in a row are years, wavelengths or 0, 1, 2, rather than measurements."""
        row = self.rows[index]
        valued = [column for column in self._valued if _kind(row[column]) == "number"]
        if names >= data or data > len(valued):  # The latter if a word recurs.
            return names >= data
        rows = [row, *(other for other in self._table if other is not row)]
        numbers = np.array([[cells.number(r[i].replace(",", "."), ".") for i in valued] for r in rows])
        labels = _are_labels(numbers[0], numbers[1:], names, named=count_filled(row) > len(valued))
        if labels is None and not hints.HEADER.get():
            raise ValueError(
                f"{self.path}, line {self.lines[index]}: this row may hold names or values. "
                "Say which, with --header or --no-header."
            )
        return labels is not False

    def _commented(self, first: int) -> int | None:
        """A comment that names the columns, as NumPy and NOAA write it. Their units may follow in another."""
        found = None
        for index in reversed(range(first)):
            row = self.names(index)
            if self.is_remark(self.rows[index]) and self.fits(row) and count_filled(row) >= self.most - 1:
                spaced = any(cell.startswith(" ") for cell in self.written[index][1:])
                prose = spaced and any(" " in cell.lstrip("# ") for cell in row)
                if not (prose or self.evidence(row)[0] or self.width == 1):
                    found = index
                    if not _are_units(row):
                        break
            elif any(row) and not is_rule(" ".join(row)) and row != ["#"]:
                break
        return found

    def names(self, index: int) -> list[str]:
        """A row as names, without a # that only marks it as a comment."""
        row = self.rows[index]
        return row[1:] if row[:1] == ["#"] and self._spaced else row

    def _below(self, header: int, votes: dict[int, tuple[int, int]]) -> int:
        """Pass over the rows of words between the names and the data, such as the units."""
        end = header + 1
        while end < len(self.rows) and (_only_names(votes.get(end)) or self._is_subheading(end)):
            end += 1
        return end if end < len(self.rows) and end - header <= _HEADINGS else header + 1

    def _is_subheading(self, index: int) -> bool:
        row = self.rows[index]
        if self.width > 1 and set(row) - {""} == {"-"}:  # The units of columns that have none.
            return True
        return any(row) and len(row) < self._used and self.has_values and not any(map(cells.is_value, row))


def count_filled(row: list[str]) -> int:
    """The number of cells that are not empty."""
    return len(row) - row.count("")


def _kind(cell: str) -> str:
    if cells.is_gap(cell) or cell in (hints.MISSING.get() or ()):
        return "gap"
    if re.fullmatch(r"\d+ ?[A-Za-z]+", cell):  # A name like 10m or 1st, unless the column has more.
        return "unit"
    return "number" if cells.is_quantity(cell) else "date" if is_date(cell) else "word"


@np.errstate(invalid="ignore", over="ignore")
def _are_labels(row: np.ndarray, others: np.ndarray, words: int, *, named: bool) -> bool | None:
    """Whether a row's numbers run in order and unlike those below; None if that is open.

    Beside them it has so many `words` above numbers, and is `named` if it has any other word.
    """
    steps, unlike = np.diff(row).round(9)[:39], None if words else False
    if not ((steps > 0).all() or (steps < 0).all()):
        return unlike
    low, high = (extreme.reduce(others, initial=np.nan) for extreme in (np.fmin, np.fmax))
    outside = 2 * np.sum((row < 2 * low - high) | (row > 2 * high - low)) > len(row)
    if _are_years(row) and (
        outside or (len(steps) > 0 and max(abs(steps)) <= 10 and not _are_years(others[:1]))
    ):
        return True
    if len(row) > 2 and len(others) and np.allclose(np.diff(others[0])[:39], steps):
        return unlike
    if len(row) > 1 and row[0] == 0 and (steps == 1).all():  # As pandas names the columns of an array.
        continued = (np.diff(others[:, 0], prepend=0) > 0).all() or (others == row).all(axis=1).any()
        return None if continued and not words else True
    even = len(row) > 2 and len(set(steps)) == 1
    if (outside and (even or words)) or (words and len(row) > 2):
        return True
    return None if even and named else unlike


def _are_years(numbers: np.ndarray) -> bool:
    return bool(((numbers % 1 == 0) & (numbers >= 1800) & (numbers <= 2100)).all())


def _only_names(vote: tuple[int, int] | None) -> bool:
    return vote is not None and vote[0] == 0 < vote[1]


def _are_units(row: list[str]) -> bool:
    filled = [cell for cell in row if cell]
    return len(set(filled)) < len(filled) or 2 * sum(bool(_UNIT.fullmatch(c)) for c in filled) >= len(filled)
