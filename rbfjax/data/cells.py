"""What the text of a cell means: a number, a date or a gap."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from rbfjax.files import from_spreadsheet_text

Kind = Literal["number", "date", "text"]

TEXT = np.dtypes.StringDType()
MAX_CODES = 20  # Distinct values up to which a mix of numbers and words, as in 1, 2, 3+, can be categories.

MISSING = frozenset({"", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "#n/a", "?", "\\n"})
# Among words these can be categories; among numbers they can only be gaps.
MISSING_NUMBER = MISSING | {"none", "missing", "nil", "-nan", "-", "--", "–", "—", ".", ".."}
MISSING_NUMBER |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}


def _number(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


POINT, COMMA = _number(".", ","), _number(",", ".")
UNIT = re.compile(r"[$€£¥%]")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_QUANTITY = re.compile(r"[<>~$€£¥]? ?[+-]?\d[\d.,]* ?[^\d\s]{0,6}|[+-]?inf(inity)?", re.IGNORECASE)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t?ember|ober)?"
_DATE_SHAPES = (
    r"\d{4}([-/.])\d\d?\1\d\d?",  # 2024-01-31
    r"\d\d?([-/.])\d\d?\2(?:\d{4}|\d\d)",  # 31.01.2024, 1/31/24
    r"[12]\d{3}[-/](?:0?[1-9]|1[0-2])|\d\d?/[12]\d{3}",  # 2024-01, 01/2024
    rf"\d{{4}}(?:[- ]?q[1-4]|[- ]{_MONTH})",  # 2024Q1, 2024 Jan
    rf"(?:\d\d?[- ])?{_MONTH}[- ](?:\d\d?,? )?\d{{2,4}}",  # 31 Jan 2024, Jan 31, 2024, Jan-24
)
_DATE = re.compile(rf"(?:{'|'.join(_DATE_SHAPES)})(?:[T ]\d\d?:\d\d.*)?", re.IGNORECASE)


def clean(cell: str) -> str:
    """One spelling for text that looks the same: no outer spaces, and accents joined to their letters."""
    return from_spreadsheet_text(unicodedata.normalize("NFC", cell.strip().strip("\0")))


def number(cell: str, decimal: str) -> float:
    """The value of a cell whose decimal mark is `decimal`, or NaN if it is no number.

    >>> number("1.234,5", ","), number("($1,200)", "."), number("12%", ".")
    (1234.5, -1200.0, 0.12)
    """
    text = UNIT.sub("", unicodedata.normalize("NFKC", cell), count=1).replace("−", "-").strip()
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    if not (POINT if decimal == "." else COMMA).fullmatch(text):
        return np.nan
    value = float(re.sub(rf"[^\d{decimal}eE+-]", "", text).replace(",", "."))
    return value / 100 if "%" in cell else value


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with either decimal mark."""
    return not (np.isnan(number(cell, ".")) and np.isnan(number(cell, ",")))


def is_quantity(cell: str) -> bool:
    """Whether a cell was meant as a number, though it may carry a unit, as in "12 kg" or "<0.5"."""
    return bool(_QUANTITY.fullmatch(cell)) or is_number(cell)


def is_date(cell: str) -> bool:
    """Whether a cell has the shape of a date."""
    return bool(_DATE.fullmatch(cell.strip()))


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a date, rather than a word."""
    return is_number(cell) or is_date(cell)


def kind_of(sample: Sequence[str]) -> Kind:
    """What a column was meant to hold, judged from some of its cells."""
    counts = Counter(cell for cell in sample if cell.lower() not in MISSING_NUMBER)
    if not counts:
        return "number" if all(cell.lower() in MISSING for cell in sample) else "text"
    if len(counts) <= MAX_CODES and all(re.fullmatch(r"\d+-", cell) for cell in counts):
        return "text"  # Bands, as in the ages 50-, 55-, 60-, rather than an accountant's negative numbers.
    words = Counter({cell: count for cell, count in counts.items() if not is_number(cell)})
    numbers = len(counts) - len(words)
    if 2 * sum(count for cell, count in words.items() if is_date(cell)) > counts.total():
        return "date"
    if len(words) <= 3 and numbers > MAX_CODES:
        return "number"  # Measurements, however often "not measured" stands among them.
    if 2 * sum(count for cell, count in words.items() if not is_quantity(cell)) > counts.total():
        return "text"
    # Categories such as 3+ or 4WD recur, and typos do not.
    recur = min(words.values(), default=0) > 2 if numbers else words.total() > 2 * len(words)
    return "text" if recur and len(counts) <= MAX_CODES else "number"


def words_among_codes(sample: Sequence[str]) -> list[str]:
    """The words of a column that is mostly numbers."""
    filled = [cell for cell in sample if cell.lower() not in MISSING_NUMBER]
    words = [cell for cell in filled if not is_number(cell)]
    return list(dict.fromkeys(words)) if 2 * len(words) <= len(filled) else []


def date_readings(texts: Sequence[str], day_first: bool | None = None) -> list[pd.DatetimeIndex]:
    """The distinct ways to read dates that leave the fewest unread (NaT). Two ways mean ambiguity.

    Times with an offset become UTC.
    """
    index = pd.Index(texts, dtype=object)
    example = next((text for text in texts if is_date(text)), "")
    if re.fullmatch(r"\d{4}[- ]?[qQ]\d", example):
        index = index.str.replace(r"[- ]?[qQ]([1-4])$", lambda q: f"-{3 * int(q[1]) - 2:02}", regex=True)
    readings: list[pd.DatetimeIndex] = []
    for form in _date_forms(example, day_first):
        dates = pd.to_datetime(index, format=form, errors="coerce", utc=True).tz_localize(None)
        if not any(dates.equals(other) for other in readings):
            readings.append(dates)
    fewest = min(dates.isna().sum() for dates in readings)
    readings = [dates for dates in readings if dates.isna().sum() == fewest]
    # 1/2/2020, 1/3/2020, ... over several years are months, not twelve days of each January.
    monthly = [dates for dates in readings if dates.day.nunique() == 1 and dates.year.nunique() > 1]
    return monthly if len(monthly) == 1 and len(texts) > 12 else readings


def _date_forms(example: str, day_first: bool | None) -> list[str]:
    if numeric := re.match(r"\d\d?([-/.])\d\d?\1(\d+)", example):
        mark, year = numeric[1], "%Y" if len(numeric[2]) == 4 else "%y"
        time = _guess("2000-01-02" + example[numeric.end() :]).removeprefix("%Y-%m-%d")
        by_day, by_month = (mark.join([*order, year]) + time for order in (["%d", "%m"], ["%m", "%d"]))
        if day_first is not None:
            return [by_day if day_first else by_month]
        return [by_day] if mark == "." else [by_day, by_month]
    named = ["%b %Y", "%B %Y", "%b-%y", "%b-%Y", "%Y %b", "%Y-%b", "%d-%b-%y", "%d %b %Y", "%d %B %Y"]
    return ["ISO8601", _guess(example), "%m/%Y", "%b %d, %Y", "%B %d, %Y", *named]


def _guess(example: str) -> str:
    with warnings.catch_warnings(action="ignore"):
        return guess_datetime_format(example) or "%Y-%m-%d"
