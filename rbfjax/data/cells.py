"""What the text of a cell means: a number, a date, a word or a gap. Files and data frames share it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from rbfjax.data.dates import is_date
from rbfjax.files import from_spreadsheet_text

Kind = Literal["number", "date", "text"]

TEXT = np.dtypes.StringDType()
MAX_CODES = 20  # Distinct values up to which a mix of numbers and words, as in 1, 2, 3+, can be categories.

IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?(id|key|no|nr|uuid)\.?|id[ _.-].*|index|row[ _.]?(id|names?|number)?|unnamed.*|#)"
    r"|.*[a-z](Id|ID)|__index_level_\d+__|\.\.\.1"
)
"""What people, pandas and R call a column that numbers the rows."""

TIME = re.compile(
    r"(?i)(.*[ _.-])?(t|time|timestamp|date|datetime|year|quarter|month|week|day|hour|period|step)s?"
)
"""What people call a column that counts time."""

# Na is sodium and Nan a name.
_MISSING = re.compile(r"(?!(?:Na|Nan|Nat|NAT)\Z)(?i:n/?a|n\.a\.|nan|nat|null|<na>|#n/a|\?|\\n)?")
# What statistics offices and spreadsheets write for a number that they lack.
_MARK = re.compile(
    r"(?i)na|nat|-?nan|none|missing|nil|[-–—.…*:/?_#]+|: [a-z]{1,3}|\[[cuwxz]\]"
    r"|#(?:div/0!|value!|ref!|num!|name\?|null!|nv|wert!)"
)


def _number(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


POINT, COMMA = _number(".", ","), _number(",", ".")
_UNIT = re.compile(r"[$€£¥%]")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_QUANTITY = re.compile(
    r"(?:[<>]=?|[≤≥~$€£¥])? ?[+-]?\d[\d.,]*+ ?[^\d\s]{0,6}|[+-]?inf(inity)?", re.IGNORECASE
)


class NumberError(ValueError):
    """The cell at `row` cannot be read; `reason` is a clause. If `ambiguous`, the decimal mark settles it."""

    def __init__(self, row: int, reason: str, ambiguous: bool = False) -> None:
        super().__init__(row, reason, ambiguous)
        self.row, self.reason, self.ambiguous = row, reason, ambiguous


def clean(cell: str) -> str:
    """One spelling for text that looks the same: no outer spaces, and accents joined to their letters."""
    return from_spreadsheet_text(unicodedata.normalize("NFC", cell.strip().strip("\0")))


def is_missing(cell: str) -> bool:
    """Whether a cell is a gap, even among words."""
    return bool(_MISSING.fullmatch(cell))


def is_gap(cell: str) -> bool:
    """Whether a cell is a gap among numbers. Among words, "None" or "***" can be a category."""
    return bool(_MISSING.fullmatch(cell) or _MARK.fullmatch(cell))


def number(cell: str, decimal: str) -> float:
    """The value of a cell whose decimal mark is `decimal`, or NaN if it is no number.

    >>> number("1.234,5", ","), number("($1,200)", "."), number("12%", ".")
    (1234.5, -1200.0, 0.12)
    """
    text = _UNIT.sub("", unicodedata.normalize("NFKC", cell), count=1).replace("−", "-").strip()
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if not (POINT if decimal == "." else COMMA).fullmatch(text):
        return np.nan
    value = float(re.sub(rf"[^\d{decimal}eE+-]", "", text).replace(",", "."))
    return value / 100 if "%" in cell else value


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return bool(POINT.fullmatch(cell)) or not (np.isnan(number(cell, ".")) and np.isnan(number(cell, ",")))


def is_quantity(cell: str) -> bool:
    """Whether a cell was meant as a number, though it may carry a unit, as in "12 kg" or "<0.5"."""
    return bool(_QUANTITY.fullmatch(cell)) or is_number(cell)


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a date, rather than a word."""
    return is_number(cell) or is_date(cell)


def kind_of(sample: Sequence[str]) -> Kind:
    """What a column was meant to hold, judged from some of its cells."""
    counts = Counter(cell for cell in sample if not is_gap(cell))
    if not counts:
        return "number" if all(map(is_missing, sample)) else "text"
    if len(counts) <= MAX_CODES and all(re.fullmatch(r"\d+-", cell) for cell in counts):
        return "text"  # Bands, as in the ages 50-, 55-, 60-, rather than an accountant's negative numbers.
    words = Counter({cell: count for cell, count in counts.items() if not is_number(cell)})
    numbers = len(counts) - len(words)
    if 2 * sum(count for cell, count in words.items() if is_date(cell)) > counts.total():
        return "date"
    if len(words) <= 3 and numbers > MAX_CODES:
        return "number"  # Measurements, however often "not measured" stands among them.
    others = [count for cell, count in words.items() if not is_quantity(cell)]
    if 2 * sum(others) > counts.total() or len(others) > max(MAX_CODES, len(counts) / 10):
        return "text"  # Words, or codes such as those of tickets, which only some letters tell from numbers.
    # Categories such as 3+ or 4WD recur, and typos do not.
    recur = min(words.values(), default=0) > 2 if numbers else words.total() > 2 * len(words)
    return "text" if recur and len(counts) <= MAX_CODES else "number"


def words_among_codes(sample: Sequence[str]) -> list[str]:
    """The words of a column that is mostly numbers."""
    filled = [cell for cell in sample if not is_gap(cell)]
    words = [cell for cell in filled if not is_number(cell)]
    return list(dict.fromkeys(words)) if 2 * len(words) <= len(filled) else []


def names_rows(name: str, n_distinct: int, n_filled: int, *, words: bool) -> bool:
    """Whether a column of words or whole numbers is an identifier, which gives a sorted target away."""
    called = IDENTIFIER.fullmatch(name)
    return bool(words or called) and n_distinct > max(2 if called else 10, 0.95 * n_filled)


def numbers_sorted_rows(name: str, values: np.ndarray, targets: np.ndarray, *, classes: bool) -> bool:
    """Whether a column, under whatever name, only numbers the rows of a table sorted by its target."""
    if (
        len(values) < 20
        or TIME.fullmatch(name)
        or not np.ptp(values) < 10 * len(values)
        or (values % 1).any()
    ):
        return False
    order = np.argsort(values)
    if not np.diff(values[order]).all():
        return False
    targets = targets.reshape(len(targets), -1)[order]
    steps = np.diff(targets, axis=0)
    if classes:
        return bool(
            steps.any(axis=1).mean() < 0.5 and 0 < steps.any(axis=1).sum() < len(np.unique(targets, axis=0))
        )
    if (steps > 0).any() == (steps < 0).any():
        return False
    # Sorted values rise by fits and starts. A smooth rise is a law.
    slopes = abs(steps[:, 0]) / np.diff(values[order])
    return bool(abs(np.diff(slopes)).sum() > slopes.sum() / 2)


def decimal_mark(sample: Collection[str]) -> str | None:
    """The mark of most of the numbers that can be read in only one way, if there are any."""
    if not any("," in cell for cell in sample):
        return "." if any(POINT.fullmatch(cell) and not COMMA.fullmatch(cell) for cell in sample) else None
    lead = sum(int(np.isnan(number(cell, ","))) - int(np.isnan(number(cell, "."))) for cell in sample)
    return "." if lead > 0 else "," if lead < 0 else None


def read_numbers(codes: np.ndarray, distinct: list[str], decimal: str | None, usual: str = ".") -> np.ndarray:
    """The column whose rows hold `distinct[codes]`, as float64 with NaN in its gaps.

    Args:
        codes: Each row's place in `distinct`.
        distinct: The different cells.
        decimal: The mark that the rest of the table uses, if that is known.
        usual: The mark that such a table most often has.
    """
    if all(cell.lower() in ("true", "false") or is_missing(cell) for cell in distinct):
        distinct = [{"true": "1", "false": "0"}.get(cell.lower(), "") for cell in distinct]
    gap = np.array([is_gap(cell) for cell in distinct], bool)[codes]
    point, comma = (np.array([number(cell, mark) for cell in distinct])[codes] for mark in ".,")
    lead = np.isnan(comma).sum() - np.isnan(point).sum()
    twofold = (point < comma) | (point > comma)
    # One slip must not multiply a whole column by a thousand.
    told = lead != 0 and (decimal is None or 10 * abs(lead) >= twofold.sum())
    values = point if (lead > 0 if told else (decimal or usual) == ".") else comma
    units = np.array(["".join(_UNIT.findall(cell)) for cell in distinct])[codes]
    common = Counter(units[~gap].tolist()).most_common(1)
    if common and (bad := ~gap & (np.isnan(values) | (units != common[0][0]))).any():
        good = (~gap & ~bad).sum()
        reason = (
            f"but {good} of its other values are numbers" if good > bad.sum() else "which is not a number"
        )
        raise NumberError(int(bad.argmax()), reason)
    if not told and decimal is None and twofold.any():
        # Even the usual mark is in doubt where 950 stands beside 1.020.
        hundreds = (point == comma) & (abs(point) >= 100)
        if hundreds.any() or usual not in distinct[codes[twofold.argmax()]]:
            mark = "comma" if "," in distinct[codes[twofold.argmax()]] else "point"
            raise NumberError(int(twofold.argmax()), f"where the {mark} may mark decimals or thousands", True)
    return values
