"""One series in many calendars and spellings. The calendars come from pandas' offsets or from filters."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from rbfjax.cli.series import Roles, read_collection
from rbfjax.data.calendar import read_calendar
from rbfjax.data.times import time_columns
from rbfjax.forecast.series import read_series

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N, AHEAD = 150, 30


def every(freq, keep=lambda times: np.ones(len(times), bool), many=1, **options):
    def times(start):
        grid = pd.date_range(start, periods=many * (N + AHEAD), freq=freq, **options)
        return grid[keep(grid)][: N + AHEAD]

    return times


def office(times):
    return (times.hour >= 9) & (times.hour < 17) & (times.day_of_week < 5)


def short_saturday(times):
    return office(times) | ((times.day_of_week == 5) & times.hour.isin([10, 11]))


DAILY = {
    "months": (every("MS"), 12),
    "month ends": (every("ME"), 12),
    "first working days": (every("BMS"), 12),
    "last working days": (every("BQE"), 4),
    "third Fridays": (every("WOM-3FRI"), 12),
    "last Thursdays": (every("LWOM-THU"), 12),
    "1st and 15th": (every("SMS"), 24),
    "15th and last": (every("SME"), 24),
    "tens of days": (every("D", lambda t: t.day.isin([1, 11, 21]), 11), 36),
    "closed in summer": (every("MS", lambda t: ~t.month.isin([7, 8]), 2), 10),
    "fortnights": (every("14D"), 26),
    "weeks": (every("W-WED"), 52),
    "days": (every("D"), 7),
    "weekdays": (every("B"), 5),
    "Monday to Saturday": (every("D", lambda t: t.day_of_week < 6, 2), 6),
    "Sunday to Thursday": (every("D", lambda t: ~t.day_of_week.isin([4, 5]), 2), 5),
    "three days a week": (every("D", lambda t: t.day_of_week.isin([0, 2, 4]), 3), 3),
}
TIMED = {
    "hours": (every("h"), 24),
    "quarter hours": (every("15min"), 96),
    "office hours": (every("h", office, 6), 8),
    "a short Saturday": (every("h", short_saturday, 6), 42),
    "three readings": (every("30min", lambda t: t.strftime("%H%M").isin(["0700", "1230", "2100"]), 17), 3),
}
ZONED = {
    "hours": (every("h", tz="America/New_York"), 24),
    "office hours": (every("h", office, 6, tz="Europe/Berlin"), 8),
    "month ends": (every("ME", tz="Australia/Sydney"), 12),
}
DAYS = ["%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y%m%d", "%Y/%m/%d", "%a %d-%b-%Y"]
SPELLINGS = [{"date": day} for day in DAYS] + [
    {"Year": "%Y", "Month": "%m", "Day": "%d"},
    {"DY": "%d", "MO": "%B", "YR": "%Y"},
    {"year": "%Y", "doy": "%j"},
]
CLOCKS = [{"Time": "%H:%M"}, {"time": "%I:%M %p"}, {"hour": "%H", "minute": "%M"}, {"at": "%H:%M:%S"}]
CLOCKS += [{"Time": "%H.%M.%S"}]
STARTS = st.dates(pd.Timestamp("1975").date(), pd.Timestamp("2024").date())
SEEDED = settings(max_examples=120, derandomize=True, deadline=None, phases=[Phase.generate])


def check(y, times, period, gaps):
    series = read_series(y)
    assert series.period == period
    np.testing.assert_array_equal(series.values, np.where(np.isin(range(N), gaps), np.nan, range(N)))
    assert list(series.times(0, N + AHEAD)) == list(times)


GAPS = st.lists(st.integers(1, N - 2), max_size=2)


@SEEDED
@given(st.sampled_from([*DAILY.values(), *TIMED.values(), *ZONED.values()]), STARTS, GAPS)
def test_a_calendar_goes_on_whatever_its_start_and_gaps(calendar, start, gaps):
    times = calendar[0](start)
    y = pd.Series(np.arange(N), times[:N]).drop(times[gaps]).sample(frac=1, random_state=0)
    check(y, times, calendar[1], gaps)


@SEEDED
@given(st.data(), STARTS, GAPS, st.booleans())
def test_a_file_gives_the_same_series_however_it_spells_time(tmp_path_factory, data, start, gaps, timed):
    make, period = data.draw(st.sampled_from([*(TIMED if timed else DAILY).values()]))
    spelling = data.draw(st.sampled_from(SPELLINGS)) | (data.draw(st.sampled_from(CLOCKS)) if timed else {})
    times, path = make(start), tmp_path_factory.getbasetemp() / "spelled.csv"
    table = pd.DataFrame({name: times[:N].strftime(form) for name, form in spelling.items()})
    table.assign(sold=range(N)).drop(gaps)[:: data.draw(st.sampled_from([1, -1]))].to_csv(path, index=False)
    check(read_collection(path, Roles([], None, None, []), None).series["sold"], times, period, gaps)


def following(times, steps=2):
    calendar, positions = read_calendar(pd.Index(times))
    return list(calendar.at(positions.max() + 1 + np.arange(steps)))


def test_a_holiday_that_moves_one_date_does_not_move_the_calendar():
    fridays = pd.date_range("2024-01-05", periods=22, freq="W-FRI")
    assert following(fridays[:20] - pd.to_timedelta(1 * (np.arange(20) == 12), "D")) == list(fridays[20:])
    firsts = pd.date_range("2021", periods=38, freq="BMS")
    assert following([day + pd.offsets.BDay(int(day.month == 1)) for day in firsts[:36]]) == list(firsts[36:])


def test_a_logger_that_is_seconds_late_keeps_its_hours():
    hours, late = pd.date_range("2024", periods=52, freq="h"), np.random.default_rng(0).poisson(0.5, 50)
    assert following(hours[:50] + pd.to_timedelta(late, "s")) == list(hours[50:])


def test_a_rota_of_any_length_goes_on():
    days = pd.date_range("2024", periods=88)[np.arange(88) % 8 < 4]
    assert following(days[:-4], 4) == list(days[-4:])


@pytest.mark.parametrize(
    ("codes", "ahead"),
    [
        (range(202001, 202053), [202053, 202101]),
        (range(201401, 201454), [201501, 201502]),  # Epidemiologists' weeks start on Sunday.
        ([100 * year + week for year in (2019, 2020, 2021, 2022) for week in range(1, 53)], [202301, 202302]),
        ([100 * year + week for year in (2021, 2022) for week in range(53)], [202300, 202301]),
    ],
)
def test_coded_weeks_turn_the_year_as_the_data_do(codes, ahead):
    assert following(list(codes)) == ahead


def test_rounded_fractions_go_on():
    assert following(np.round(np.arange(31) / 3, 2)) == pytest.approx([31 / 3, 32 / 3])


@pytest.mark.parametrize("seed", range(20))
def test_random_gaps_close_nothing_and_random_times_are_refused(seed):
    rng = np.random.default_rng(seed)
    for freq, period in [("h", 24), ("D", 7), ("MS", 12)]:
        times = pd.date_range("1990", periods=400, freq=freq)
        assert read_calendar(times[rng.random(400) < 0.8])[0].period == period
    for times in (
        pd.to_datetime(rng.choice(3000, 60, False), unit="D"),
        pd.to_datetime(1e7 * rng.random(60), unit="s"),
        pd.Index(rng.random(60)),
    ):
        with pytest.raises(ValueError, match="not evenly spaced"):
            read_calendar(times)


def test_a_period_that_counts_closed_days_still_means_a_week():
    y = pd.Series(np.arange(N), DAILY["Monday to Saturday"][0]("2024")[:N])
    assert [read_series(y, period).period for period in (6, 7, 12, 14)] == [6, 6, 12, 12]


def test_a_time_of_day_that_is_measured_does_not_join_the_date(tmp_path):
    days = pd.date_range("2024", periods=20).repeat(2)
    rise = [f"7:{minute:02}" for minute in range(40)]
    table = pd.DataFrame({"date": days, "town": ["Ely", "Ayr"] * 20, "sunrise": rise, "y": range(40)})
    table.to_csv(tmp_path / "in.csv", index=False)
    series = read_collection(tmp_path / "in.csv", Roles([], None, None, []), None).series
    assert list(series["Ayr"].index) == list(days[::2])


def test_damaged_labels_of_time_give_a_series_or_a_value_error(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "in.csv"
    strays = ["", "x", "0", "-1", "1e30", "inf", "99", "2.5", "9999", "25:00", "Jan", "2024-01", "1" * 19]
    others = [{"week": "%G%V"}, {"year": "%y", "week": "%W"}, {"t": "%j.%H"}, {"year": "%Y", "period": "%m"}]
    read = 0
    for _ in range(150):
        spelling = rng.choice(SPELLINGS + others) | rng.choice([{}, {}, *CLOCKS])
        times = pd.date_range("2023-12-20", periods=8, freq=rng.choice(["6h", "D", "W", "MS"]))
        table = pd.DataFrame({name: times.strftime(form) for name, form in spelling.items()})
        table.iloc[rng.integers(8), rng.integers(len(spelling))] = str(rng.choice(strays))
        table.assign(y=range(8)).to_csv(path, index=False)
        with contextlib.suppress(ValueError):
            found = read_collection(path, Roles([], None, None, []), None).series
            series = read_series(next(iter(found.values())))
            read += len(series.times(0, len(series) + 3)) <= 40
    assert 0 < read < 150


def test_prices_that_could_be_years_are_no_times():
    prices = 1900 + np.random.default_rng(0).permutation(40) / 4
    assert time_columns({"step": range(40), "close": prices}) == ["step"]
