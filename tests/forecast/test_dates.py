import numpy as np
import pandas as pd
import pytest

from rbfjax import forecast
from rbfjax.forecast.series import read_series
from rbfjax.migrations import FROM_VERSION_1

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def dates(freq, start="2021-03-01", **options):
    return pd.date_range(start, periods=40, freq=freq, **options)


@pytest.mark.parametrize(
    ("index", "period"),
    [
        (dates("MS"), 12),
        (dates("ME"), 12),
        (dates("MS") + pd.Timedelta(days=14), 12),
        (dates("QE"), 4),
        (dates("YS", "1700"), 1),
        (dates("W"), 52),
        (dates("4W"), 13),
        (dates("D", tz="Europe/Paris"), 7),
        (dates("D", tz="dateutil/Europe/Paris"), 7),
        (pd.timedelta_range(0, periods=40, freq="h"), 24),
        (pd.CategoricalIndex(dates("MS")), 12),
        (dates("B"), 5),
        (dates("h", "2021-03-27", tz="Europe/Paris"), 24),
        (dates("30min"), 48),
        (pd.period_range("2020Q2", periods=40, freq="Q"), 4),
        (pd.period_range("2020-01-06", periods=40, freq="W"), 52),
        (pd.Index(range(1900, 2100, 5), name="year"), 1),
    ],
)
def test_dates_give_the_period_the_gaps_and_the_future(index, period):
    y = pd.Series(np.arange(40.0), index)[:30]
    series = read_series(y.drop(index[[4, 11, 12]])[::-1])
    assert series.period == period
    np.testing.assert_array_equal(series.values, y.mask(y.isin([4, 11, 12])))
    assert list(series.times(0, 40)) == list(index)


def test_arrow_dates_are_dates():
    pytest.importorskip("pyarrow")
    test_dates_give_the_period_the_gaps_and_the_future(pd.Index(dates("MS"), "timestamp[us][pyarrow]"), 12)


def test_fractions_of_years_are_dates():
    series = read_series(pd.Series([1.0, 2, 3], pd.Index([1999.75, 2000, 2000.5], name="time")))
    assert (len(series), series.period, series.times(0, 1)[0]) == (4, 4, pd.Timestamp("1999-10"))


def test_labels_match_regressors_to_values():
    y, months = pd.Series(np.arange(40.0)), pd.Series(np.arange(30.0), dates("MS")[:30])
    np.testing.assert_array_equal(read_series(y, xreg=y[::-1]).regressors[:, 0], y)
    assert read_series(months).steps_in(y.set_axis(dates("MS"))) == 10


def test_misplaced_dates_are_refused():
    y = pd.Series(np.arange(40.0), dates("MS"))
    with pytest.raises(ValueError, match="holds dates"):
        read_series(y.index.to_series())
    with pytest.raises(ValueError, match="levels"):
        read_series(y.set_axis([y.index.year, y.index.month]))
    with pytest.raises(ValueError, match="spaced unlike"):
        read_series(y.set_axis(dates("QS")), 12, like=read_series(y))


def test_row_numbers_are_no_dates_but_coded_months_are():
    assert len(read_series(pd.Series([1.0, 2, 3], [0, 7, 9]))) == 3
    coded = pd.Series([1.0, 2, 3], pd.Index([202011, 202012, 202101], name="month"))
    assert (len(read_series(coded)), read_series(coded).period) == (3, 12)


@pytest.mark.parametrize(
    ("stamps", "cause"),
    [
        (["2020-01-01", "2020-01-02", "2020-01-02"], "more than once"),
        (["2020-01-01", None, "2020-01-03"], "Row 1 has no date"),
        (["2020-01-01", "2020-01-18", "2020-05-02"], "not evenly spaced"),
    ],
)
def test_unusable_dates_are_named(stamps, cause):
    with pytest.raises(ValueError, match=cause):
        read_series(pd.Series([1.0, 2, 3], pd.DatetimeIndex(stamps)))


def test_regressors_are_matched_by_date():
    index = dates("MS")
    x = pd.DataFrame({"a": np.arange(40.0)}, index)[::-1]
    series = read_series(pd.Series(np.ones(30), index[:30]), xreg=x)
    np.testing.assert_array_equal(series.regressors[:, 0], range(30))
    np.testing.assert_array_equal(series.future_regressors(x, 3)[:, 0], [30, 31, 32])
    with pytest.raises(ValueError, match="no row for 2024-07"):
        series.future_regressors(x, 11)


def test_a_dated_series_gets_dated_forecasts(sales):
    index = pd.date_range("2015-01", periods=72, freq="MS")
    ahead = forecast.fit(pd.Series(sales, index[:60])).forecast(12)
    assert list(ahead.mean.index) == list(ahead.interval()[0].index) == list(index[60:])
    np.testing.assert_array_equal(ahead.to_frame()["mean"], forecast.fit(sales, 12).predict(12))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_of_any_library_brings_its_dates_in_a_column(library, sales):
    frame, months = pytest.importorskip(library).DataFrame, pd.date_range("2015", periods=66, freq="MS")
    days, price = list(months.date), np.random.default_rng(0).normal(size=66)
    table, prices = (
        frame({"month": days[:60], "sales": sales}),
        frame({"day": days[::-1], "price": price[::-1]}),
    )
    expected = forecast.fit(pd.Series(sales, months[:60]), xreg=price[:60]).predict(6, price[60:])
    found = forecast.fit(table, xreg=prices).predict(6, prices)
    assert list(found.items()) == list(expected.items())
    np.testing.assert_array_equal(read_series(table["sales"], 12).values, sales)
    models = forecast.fit_many(
        frame(
            {
                "year": months.year[:60].to_numpy(),
                "month": months.month[:60].to_numpy(),
                "a": sales,
                "b": sales,
            }
        )
    )
    assert models.names == ("a", "b") and list(models["b"].predict(6).index) == list(months[60:])
    with pytest.raises(ValueError, match=r"\['a', 'b'\].*fit_many"):
        read_series(frame({"month": days[:60], "a": sales, "b": sales}))


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%b %Y", "%Y/%m/%d", "%YM%m", "%b-%y"])
def test_dates_left_as_text_keep_their_season_and_order(form):
    series = read_series(pd.Series(np.arange(40.0), dates("MS").strftime(form))[::-1])
    assert (series.period, list(series.values), list(series.times(0, 40))) == (
        12,
        [*range(40)],
        [*dates("MS")],
    )


def test_text_that_is_not_understood_does_not_silently_lose_its_season():
    y = pd.Series(np.arange(40.0), dates("MS").strftime("%Y年%m月"))
    with pytest.raises(ValueError, match="to_datetime"):
        read_series(y)
    assert read_series(y, period=12).period == 12


@pytest.mark.parametrize(("freq", "form", "period"), [("MS", "%b", 12), ("D", "%A", 7), ("B", "%a", 5)])
def test_names_of_months_and_days_give_the_season_and_the_order(freq, form, period):
    series = read_series(pd.Series(np.arange(40.0), dates(freq).strftime(form))[::-1])
    assert (series.period, list(series.values)) == (period, [*range(40)])


@pytest.mark.parametrize(
    ("stored", "index"),
    [
        (("month", 614, 1, 31, None), dates("ME")),
        (("weekday", 13345, 1, 1, None), dates("B")),
        (("time", 1614556800 * 10**6, 86400 * 10**6, 1, "Europe/Paris"), dates("D", tz="Europe/Paris")),
        (
            ("time", 1616799600 * 10**6, 3600 * 10**6, 1, "Europe/Paris"),
            dates("h", "2021-03-27", tz="Europe/Paris"),
        ),
    ],
)
def test_calendars_of_version_1_keep_their_dates(stored, index):
    fields = dict(zip(["unit", "first", "step", "day", "zone"], stored, strict=True))
    assert list(FROM_VERSION_1["forecast.Calendar"](**fields).at(np.arange(40))) == list(index)


def test_months_as_a_spreadsheet_s_day_numbers_are_named():
    with pytest.raises(ValueError, match="day numbers"):
        read_series(pd.Series([1.0, 2, 3], pd.Index([43466, 43497, 43525], name="month")))
