import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbfjax.data.dates import DateError, is_date, read_clocks, read_dates

DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%b-%y", "%y-%m-%d"]
DAYS += ["%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%d%b%Y", "%Y-%b-%d", "%G-W%V-%u"]
CLOCKS = [" %H:%M", "T%H:%M:%S", " %I:%M %p", ", %I:%M:%S%p", " %H:%M:%S.%f", "T%H:%MZ", " %H:%M UTC"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.dates(pd.Timestamp("1950").date(), pd.Timestamp("2026").date()), *map(st.sampled_from, [DAYS, CLOCKS])
)
def test_what_strftime_writes_is_read_back(start, day, clock):
    times = pd.date_range(start, periods=70, freq="1510min")
    assert all(map(is_date, times.strftime(day + clock)))
    assert list(read_dates(times.strftime(day + clock))) == list(times)
    assert list(read_dates(times.strftime(day))) == list(times.normalize())


@pytest.mark.parametrize(
    "cell",
    [
        "2024-04",
        "04/2024",
        "2024Q2",
        "2024-q2",
        "Q2 2024",
        "2Q24",
        "2024M04",
        "2024 Apr",
        "Apr-24",
        "April 2024",
        "avr. 2024",
        "2024-W14",
        "1st April 2024",
        "1. April 2024",
        "2024-04-01T02:00+02:00",
        "2024-03-31 24:00",
        "2024-03-31 19:00 EST",
    ],
)
def test_spellings_of_one_day(cell):
    assert is_date(cell) and read_dates([cell, None, ""]).equals(
        pd.DatetimeIndex(["2024-04-01", None, None]).as_unit("us")
    )


@pytest.mark.parametrize(
    ("first", "last"), [("1959", "2021"), ("1920", "1940"), ("1949", "1961"), ("2001", "2004")]
)
def test_years_of_two_digits_stay_in_one_run(first, last):
    months = pd.date_range(first, last, freq="MS")
    assert list(read_dates(months.strftime("%b-%y"))) == list(months)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Sydney", "Asia/Kolkata"])
def test_offsets_give_a_zone_with_the_same_clock_now_and_later(zone):
    months = pd.date_range("2021", periods=48, freq="MS", tz=zone)
    read = read_dates(months[:36].astype(str), local=True)
    assert list(read.astype(str)) == list(months[:36].astype(str))
    assert list(months.tz_convert(read.tz).astype(str)) == list(months.astype(str))


@pytest.mark.parametrize(
    ("cells", "row", "reason"),
    [
        (["01/01/2024", "01/02/2024"], 1, "day or the month first"),
        (["2024-02-28", "2024-02-30"], 1, "no date"),
        (["2024-02-28", "today"], 1, "no date"),
        (["2024-02-28 10:00", "2024-02-28 25:00"], 1, "no date"),
        (pd.date_range("2023-01-01", periods=90).strftime("%d-%b"), 0, "without its year"),
    ],
)
def test_the_cell_at_fault_is_named(cells, row, reason):
    with pytest.raises(DateError, match=reason) as error:
        read_dates(cells)
    assert (error.value.row, error.value.ambiguous) == (row, "first" in reason)


def test_day_first_settles_the_order():
    assert [read_dates(["01/02/2024"], first)[0].month for first in (True, False)] == [2, 1]


def test_times_of_day():
    hours = read_clocks(["0:00", "12:30 am", "1 PM", "13:45:00", "24:00"]) / pd.Timedelta(hours=1)
    assert list(hours) == [0, 0.5, 13, 13.75, 24]


def test_damaged_cells_give_dates_or_a_date_error():
    rng, letters = np.random.default_rng(0), list("0123456789" * 3 + "-/.:, +TZQWMapm٣²\0\n")
    time = pd.Timestamp("2024-03-09 13:05", tz="Europe/Paris")
    for _ in range(1500):
        cells = [list(time.strftime(rng.choice(DAYS) + rng.choice([*CLOCKS, "", " %H:%M%z"]))) for _ in "ab"]
        for at in rng.integers(len(cells[0]), size=rng.integers(1, 4)):
            cells[0][at] = rng.choice([*letters, ""])
        cells = ["".join(cell) for cell in cells[: rng.integers(1, 3)]]
        try:
            assert read_dates(cells, local=True).notna().all()
        except DateError as error:
            assert cells[error.row] == error.cell
