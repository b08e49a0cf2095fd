"""Every front door takes any data frame, matches its columns by name, and tells the task by one rule."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rbfjax
from rbfjax import validation
from rbfjax.data.frames import to_pandas
from rbfjax.data.task import holds_classes

X = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "b"])
Y = np.sin(3 * X["a"]) + X["b"]


def polars(frame):
    return pl.DataFrame({name: column.to_numpy() for name, column in frame.items()})


def test_columns_keep_their_kinds():
    midnight = pd.Timestamp("2024-07-01", tz="Europe/Berlin")
    columns = {
        "id": [1234567890123456789, None],
        "flag": [True, None],
        "word": ["a", None],
        "code": pl.Series(["7", None], dtype=pl.Categorical),
        "day": [datetime.date(2024, 1, 2), None],
        "local": pl.Series([midnight, None], dtype=pl.Datetime("us", "Europe/Berlin")),
        "wait": [datetime.timedelta(hours=1), None],
        "price": [Decimal("1.10"), None],
    }
    frame = to_pandas(pl.DataFrame(columns))
    expected = [1234567890123456789, True, "a", "7", pd.Timestamp("2024-01-02"), midnight, pd.Timedelta("1h")]
    assert frame.iloc[0].tolist() == [*expected, Decimal("1.10")]
    assert frame.iloc[1].isna().all()
    assert (frame["code"].dtype, str(frame["local"].dt.tz)) == ("category", "Europe/Berlin")


DOORS = {
    "estimator": lambda x, y: rbfjax.estimators.GRNN(steps=0).fit(x, y),
    "classic": lambda x, y: rbfjax.classic.newrbe(x, y, spread=0.2),
    "neural": lambda x, y: rbfjax.neural.newff(x, y, 2),
    "interpolate": lambda x, y: rbfjax.interpolate.RBFInterpolator(x, y),
    "sweep": lambda x, y: rbfjax.sweep(x, y, {"n_centers": [4], "steps": [0]}, folds=2, progress=False).model,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("door", DOORS)
def test_polars_gives_what_pandas_gives(door):
    expected = DOORS[door](X, Y).predict(X)
    model = DOORS[door](polars(X), pl.Series(Y.to_numpy()))
    np.testing.assert_allclose(model.predict(polars(X[["b", "a"]])), expected)


def test_a_polars_series_is_forecast():
    values = 10 + np.sin(np.arange(40.0))
    expected = rbfjax.forecast.fit(values).forecast(3).mean
    for same in pl.Series(values), pl.DataFrame({"y": values}):
        np.testing.assert_allclose(rbfjax.forecast.fit(same).forecast(3).mean, expected)


def test_an_arrow_table_is_a_frame():
    arrow = pytest.importorskip("pyarrow")
    table = arrow.table({"b": [2.0], "a": [1]})
    assert validation.as_matrix(table, columns=["a", "b"]).tolist() == [[1, 2]]


def test_a_subclass_of_pandas_keeps_its_index():
    series = type("Prices", (pd.Series,), {"__module__": "prices"})([1.0], index=["a"])
    assert to_pandas(series) is series


def test_years_name_columns_too():
    frame = pd.DataFrame([[1.0, 2.0], [0.0, 1.0], [3.0, 0.0], [2.0, 2.0]], columns=[2020, 2021])
    model = rbfjax.interpolate.RBFInterpolator(frame, np.arange(4.0))
    np.testing.assert_allclose(model(frame[[2021, 2020]]), np.arange(4), atol=1e-9)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [int, float, "Int64", object])
@pytest.mark.parametrize(("distinct", "classes"), [(1, False), (2, True), (10, True), (11, False)])
def test_the_task_does_not_depend_on_the_type_of_whole_numbers(kind, distinct, classes):
    assert holds_classes(pd.Series(np.arange(60) % distinct).astype(kind)) is classes


def test_a_sweep_that_took_two_floats_for_a_quantity_goes_on_so(tmp_path):
    y, grid = (Y > 1).astype(float), {"n_centers": [4], "steps": [0]}
    rbfjax.sweep(X, y, grid, folds=2, task="regression", out=tmp_path)
    assert rbfjax.sweep(X, y, grid, folds=2, out=tmp_path).metric == "R²"
    assert rbfjax.sweep(X, y, grid, folds=2).metric == "accuracy"


def test_the_core_needs_no_pandas():
    script = "import sys, rbfjax; rbfjax.init, rbfjax.train; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
