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
        (
            "year,week,y\n" + "".join(f"{2020 + i // 2},{i % 2 + 1},{i * i}\n" for i in range(8)),
            "more than once",
        ),
        ("v\n1\n2\n", "too short"),
        ("v\n", "no rows"),
    ],
)
def test_bad_tables_get_a_message_and_no_output(text, cause, tmp_path, capsys):
    (tmp_path / "in.csv").write_text(text)
    assert main(["forecast", "in.csv", "--out", "out.csv"]) == 1
    assert cause in capsys.readouterr().err and not (tmp_path / "out.csv").exists()
