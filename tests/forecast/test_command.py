import numpy as np
import pandas as pd
import pytest

from rbfjax import forecast
from rbfjax.cli import main
from rbfjax.cli.series import Roles, read_collection

MONTHS = pd.date_range("2015-01", periods=72, freq="MS")
COLUMNS = ["mean", "lower_80", "upper_80", "lower_95", "upper_95"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(table, *options):
    table.to_csv("in.csv", index=False)
    assert main(["forecast", "in.csv", "--out", "out.csv", *options]) == 0
    return pd.read_csv("out.csv")


def test_one_series_with_a_chart_a_backtest_and_a_saved_model(sales, tmp_path, capsys):
    table = pd.DataFrame({"month": MONTHS[:60], "$sales_": sales})
    options = "--horizon", "12", "--plot", "fan.png", "--save", "m.rbf", "--backtest", "2"
    ahead = run(table, *options)
    assert list(ahead) == ["month", *COLUMNS] and ahead["month"][0] == "2020-01-01"
    np.testing.assert_allclose(ahead[COLUMNS], forecast.fit(sales, 12).forecast(12).to_frame())
    assert "MASE" in capsys.readouterr().err and (tmp_path / "fan.png").stat().st_size > 10_000
    assert main(["forecast", "m.rbf", "--horizon", "12", "--out", "again.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), ahead)


def test_a_shuffled_long_table_with_one_bad_series(sales, capsys):
    parts = {"007": sales, "b": 2 * sales[:45], "c": sales[:2]}
    table = pd.concat(
        pd.DataFrame({"shop": k, "date": MONTHS[: len(y)], "sold": y}) for k, y in parts.items()
    )
    ahead = run(table.sample(frac=1, random_state=0), "--horizon", "12", "--plot", "fans.pdf")
    assert set(ahead["shop"]) == {"007", "b"} and "Series 'c'" in capsys.readouterr().err
    np.testing.assert_allclose(ahead["mean"][ahead["shop"] == "b"], forecast.fit(parts["b"], 12).predict(12))


def test_future_regressors_come_from_a_table_or_from_the_last_rows(capsys):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(65, 2)), columns=["a", "b"])
    table["sold"] = 10 + 3 * table["a"][:60]
    table[60:][["b", "a"]].to_csv("future.csv", index=False)
    expected = 10 + 3 * table["a"][60:]
    np.testing.assert_allclose(run(table[:60], "--future", "future.csv")["mean"], expected, atol=1e-3)
    np.testing.assert_allclose(
        run(table, "--regressor", "a", "--regressor", "b")["mean"], expected, atol=1e-3
    )
    assert main(["forecast", "in.csv", "--future", "future.csv", "--horizon", "9"]) == 1
    assert "5 rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    "times",
    [
        {"Year": MONTHS.year, "Month": MONTHS.month},
        {"Year": MONTHS.year, "Month": MONTHS.strftime("%b")},
        {"rownames": range(1, 73), "time": (MONTHS.year + (MONTHS.month - 1) / 12).round(3)},
        {"date": (MONTHS - pd.Timestamp("1899-12-30")).days},
        {"period": MONTHS.strftime("%Y%m")},
        {"yyyymm": MONTHS.strftime("%Y%m")},
        {"when": MONTHS.strftime("%Y.%m")},
        {"Year": MONTHS.year, "Period": MONTHS.strftime("M%m")},
        {"Monat": MONTHS.month, "Jahr": MONTHS.year},
        {"decimal": (MONTHS.year + (MONTHS.month - 0.5) / 12).round(4)},
    ],
)
@pytest.mark.filterwarnings("ignore:Not used")
def test_months_as_people_write_them(times, tmp_path):
    pd.DataFrame({**times, "sold": np.arange(72) % 5}).to_csv("in.csv", index=False)
    series = read_collection(tmp_path / "in.csv", Roles([], None, None, []), None).series
    assert list(series["sold"].index) == list(MONTHS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,5\n7,2\n3,9\n", "--target"),
        ("date,v\n2020-01-01,1\n2020-01-01,2\n2020-01-02,3\n", "more than once"),
        ("date,v\n2020-01-01,1\n,2\n2020-01-03,3\n", "line 3"),
        ("year,month,y\n2020,1,5\n2020,13,6\n2021,1,7\n", "line 3"),
        ("date,y\n01/02/2020,5\n01/03/2020,6\n01/04/2020,7\n", "--day-first"),
        ("period,y\nspring,5\nsummer,6\nfall,7\n", "--date none"),
        ("v\n1\n2\n", "too short"),
        ("v\n", "no rows"),
    ],
)
def test_bad_tables_get_a_message_and_no_output(text, cause, tmp_path, capsys):
    (tmp_path / "in.csv").write_text(text)
    assert main(["forecast", "in.csv", "--out", "out.csv"]) == 1
    assert cause in capsys.readouterr().err and not (tmp_path / "out.csv").exists()


def rising(n):
    return 100.0 + 5 * np.arange(n)


BERLIN = pd.date_range("2020", periods=48, freq="MS", tz="Europe/Berlin")
WEEKS = pd.date_range(end="2022-12-26", periods=48, freq="W-MON")
HOURS = pd.date_range("2024-03-01", periods=48, freq="h")


@pytest.mark.parametrize(
    ("times", "following"),
    [
        ({"month": BERLIN}, ["2024-01-01 00:00:00+01:00", "2024-07-01 00:00:00+02:00"]),
        ({"TIME": BERLIN.strftime("%YM%m")}, ["2024-01-01", "2024-07-01"]),
        ({"week": WEEKS.strftime("%G%V")}, ["202301", "202307"]),
        ({"year": WEEKS.year, "week": WEEKS.strftime("%V")}, ["2023-01-02", "2023-02-13"]),
        ({"Date": HOURS.date, "Time": HOURS.time}, ["2024-03-03 00:00:00", "2024-03-03 06:00:00"]),
        ({"t": np.arange(102, 150) / 10}, ["15.0", "15.6"]),
        ({"depth": np.arange(102, 150) / 10}, ["15.0", "15.6"]),
        ({"FY": [f"{y}-{(y + 1) % 100:02}" for y in range(1972, 2020)]}, ["2020", "2026"]),
        ({"season": [f"{y}/{(y + 1) % 100:02}" for y in range(1972, 2020)]}, ["2020", "2026"]),
    ],
)
def test_a_table_with_its_newest_row_first_goes_on_from_its_newest_time(times, following):
    run(pd.DataFrame({**times, "sold": rising(48)})[::-1], "--horizon", "7")
    ahead = pd.read_csv("out.csv", dtype=str)
    assert list(ahead.iloc[[0, 6], 0]) == following and float(ahead["mean"][0]) == pytest.approx(340, abs=0.1)


def test_a_column_for_each_month_is_one_series():
    table = pd.DataFrame(rising(48).reshape(4, 12), columns=MONTHS[:12].strftime("%b"))
    ahead = run(table.assign(Year=range(2020, 2024), Annual=table.sum(axis=1)))
    assert ahead["date"][0] == "2024-01-01" and ahead["mean"][0] == pytest.approx(340, abs=0.1)


def test_date_none_takes_the_rows_in_order():
    ahead = run(pd.DataFrame({"month": MONTHS[:48][::-1], "y": rising(48)}), "--date", "none")
    assert ahead["row"][0] == 48 and ahead["mean"][0] == pytest.approx(340, abs=0.1)


def test_a_failed_save_loses_no_forecast(monkeypatch, capsys):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("rbfjax.save", full)
    pd.DataFrame({"y": rising(48)}).to_csv("in.csv", index=False)
    assert main(["forecast", "in.csv", "--out", "out.csv", "--save", "m.rbf"]) == 1
    assert "No space" in capsys.readouterr().err
    assert pd.read_csv("out.csv")["mean"][0] == pytest.approx(340, abs=0.1)


def test_several_periods_bounds_and_outliers_are_options(capsys):
    y = np.where(np.arange(48) == 20, 1000, 340 - rising(48) + np.arange(48) % 3)
    ahead = run(
        pd.DataFrame({"y": y}), "--period", "3", "--period", "6", "--bounds", "none", "--horizon", "6"
    )
    assert ahead["mean"][5] == pytest.approx(-23, abs=1) and "1000 at row 20" in capsys.readouterr().err
    run(pd.DataFrame({"y": y}), "--no-outliers", "--bounds", "0:")
    assert "outliers" not in capsys.readouterr().err
    assert main(["forecast", "in.csv", "--bounds", "7"]) == 1 and "LOW:HIGH" in capsys.readouterr().err
