import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import skew
from sklearn.linear_model import Ridge

from rbfjax.data.columns import MAX_LEVELS
from rbfjax.data.encoding import Encoder
from rbfjax.estimators import RBFRegressor, ensemble
from rbfjax.estimators.linear import fit_linear
from rbfjax.estimators.rows import FOLDS, arrange
from rbfjax.estimators.warp import fit_warp
from rbfjax.pipeline import by_deviation

seeds = st.integers(0, 2**31)


def test_every_kind_of_column_is_encoded():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 5], "Int64"),
            "flag": pd.array([True, False, None], "boolean"),
            "day": pd.to_datetime(["1970-01-02", "1970-01-04", None]).tz_localize("UTC"),
            "wait": pd.to_timedelta([12, 24, 48], "h"),
            "code": pd.Categorical([7, 3, 7]),
            "word": ["a", None, "a"],
        }
    )
    expected = [
        [1, 0, 1, 0, 1, 0, 0.5, 0, 1, 1, 0],
        [3, 1, 0, 0, 3, 0, 1, 1, 0, 0, 1],
        [5, 0, 0.5, 1, 2, 1, 2, 0, 1, 1, 0],
    ]
    encoder = Encoder.fit(frame)
    np.testing.assert_array_equal(encoder.transform(frame), expected)
    retyped = frame.assign(code=[7.0, 3.0, 7.0], day=["1970-01-02", "1970-01-04", None])
    np.testing.assert_array_equal(encoder.transform(retyped), expected)


def test_lists_of_mixed_rows_and_gaps_that_training_did_not_have():
    encoder = Encoder.fit([[1.5, "a"], [2.5, "b"]])
    assert encoder.transform([[None, "b"], [4, None]]).tolist() == [[2, 0, 1], [4, 0, 0]]
    assert Encoder.fit(np.array([[1.0], [3.0]])).transform([[np.nan]]).tolist() == [[2]]


def test_identifiers_and_new_categories_are_reported():
    frame = pd.DataFrame({"name": [f"n{i}" for i in range(30)], "kind": ["a", "b"] * 15, "empty": np.nan})
    with pytest.warns(UserWarning, match=r"Ignoring \['name', 'empty'\]"):
        encoder = Encoder.fit(frame)
    with pytest.warns(UserWarning, match=r'"kind" \(c\)'):
        assert encoder.transform(frame[:1].assign(kind="c")).tolist() == [[0, 0]]


@pytest.mark.parametrize("name", ["rownames", "Unnamed: 0", "PassengerId", "__index_level_0__"])
def test_row_numbers_are_ignored_unless_they_are_floats(name):
    frame = pd.DataFrame({name: range(30), "humid": range(30), "store_id": [1, 2] * 15})
    with pytest.warns(UserWarning, match=name):
        encoder = Encoder.fit(frame)
    assert encoder.transform(frame.drop(columns=name))[3].tolist() == [3, 2]
    assert not Encoder.fit(frame.astype(float)).ignored


@pytest.mark.parametrize("names", [[2020, 2021], ["a", 0], [("a", "x"), ("a", "y")], [0, 1], [1, 0]])
def test_columns_are_matched_by_names_of_any_type(names):
    frame = pd.DataFrame([[1.0, 2.0], [3.0, 4.0]], columns=pd.Index(names))
    encoder = Encoder.fit(frame)
    for same in frame.iloc[:, ::-1], frame.to_numpy():
        np.testing.assert_array_equal(encoder.transform(same), frame)


def test_periods_and_python_durations_count_in_days():
    waits = pd.Series(pd.to_timedelta([12, 24], "h").to_pytimedelta(), dtype=object)
    frame = pd.DataFrame({"month": pd.period_range("1970-01", periods=2, freq="M"), "wait": waits})
    assert Encoder.fit(frame).transform(frame).tolist() == [[0, 0.5], [31, 1]]


def test_dates_may_lie_centuries_away():
    days = np.array([["1182-03-01"], ["9999-12-31"]], "datetime64[D]")
    np.testing.assert_array_equal(Encoder.fit(days).transform(days), days.astype(int))


@pytest.mark.parametrize(("form", "third"), [("{},5", 3.5), ("${}", 3), ("{}%", 0.03), ("1.{:03},5", 1003.5)])
def test_numbers_that_pandas_left_as_text_are_read_as_in_a_file(form, third):
    frame = pd.DataFrame({"depth": [form.format(i % 30) for i in range(60)] + ["?"]})
    encoder = Encoder.fit(frame)
    assert encoder.outputs == ["depth", "depth is missing"]
    assert encoder.transform(frame)[3].tolist() == [third, 0]


def test_a_few_new_rows_keep_the_decimal_mark_of_training():
    encoder = Encoder.fit(pd.DataFrame({"n": [f"1.{i:03},5" for i in range(30)]}))
    for same in "1.200", 1200.0:
        assert encoder.transform(pd.DataFrame({"n": [same]})).tolist() == [[1200]]


def test_a_typo_among_numbers_is_no_category():
    values = [f"{i}.5" for i in range(40)]
    assert Encoder.fit(pd.DataFrame({"depth": values})).outputs == ["depth"]
    values[14] = "1,5"
    with pytest.raises(ValueError, match=r"\"depth\".*row 14 has '1,5'"):
        Encoder.fit(pd.DataFrame({"depth": values}))


def test_only_the_most_frequent_levels_get_a_column():
    frame = pd.DataFrame({"zip": [f"z{i}" for i in range(400)] * 2 + ["z399"]})
    encoder = Encoder.fit(frame)
    assert len(encoder.outputs) == MAX_LEVELS
    assert "zip=z399" in encoder.outputs
    assert encoder.unseen(frame) == {}


@given(seeds)
def test_the_warp_rises_without_bound_inverts_and_evens_out_skew(seed):
    rng = np.random.default_rng(seed)
    z = np.c_[rng.lognormal(0, 1.5, 300), rng.poisson(0.3, 300), rng.random(300), rng.random(300) < 0.1]
    by_deviation(z, two_valued=True).in_place(z)
    warp, grid = fit_warp(z), np.tile(np.sinh(np.linspace(-12, 12, 101))[:, None], 4)
    assert (np.diff(warp(grid), axis=0) > 0.01).all()
    np.testing.assert_allclose(warp.inverse(warp(grid)), grid, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(warp.apply_in_bulk(z), warp(z), atol=1e-4)
    np.testing.assert_array_equal(warp(z)[:, 2:], z[:, 2:])
    assert skew(warp(z)[:, 0]) < 0.5 * skew(z[:, 0])


@given(seeds)
def test_weights_equal_shuffled_repeats(seed):
    rng = np.random.default_rng(seed)
    x, y, counts = (
        rng.integers(0, 12, (150, 2)) * 1.0,
        rng.integers(0, 2, (150, 1)) * 1.0,
        rng.integers(1, 4, 150),
    )
    again = rng.permutation(np.repeat(np.arange(150), counts))
    weighted = arrange(x, y, counts * 1.0, np.random.default_rng(0))
    repeated = arrange(x[again], y[again], np.ones(len(again)), np.random.default_rng(0))
    table = np.c_[x, y]
    np.testing.assert_array_equal(table[weighted.source], table[again][repeated.source])
    np.testing.assert_array_equal(table[weighted.source][weighted.stand_in], table)
    np.testing.assert_array_equal(weighted.weight, repeated.weight)
    np.testing.assert_array_equal(weighted.fold, repeated.fold)
    assert np.ptp(np.bincount(weighted.fold, minlength=FOLDS)) <= 1


@pytest.mark.parametrize("d", [3, 40])
def test_leave_one_out_equals_refitting(d):
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=(20, d)), rng.uniform(0.5, 2, 20)
    y = x[:, :2] + rng.normal(size=(20, 2))
    linear = fit_linear(x, y, weight)
    np.testing.assert_allclose(linear.slopes.T, Ridge(linear.ridge).fit(x, y, weight).coef_, atol=1e-8)
    for row in range(20):
        others = Ridge(linear.ridge).fit(*(np.delete(a, row, axis=0) for a in (x, y, weight)))
        np.testing.assert_allclose(linear.held_out[row], others.predict(x[[row]])[0], atol=1e-6)


def test_dates_held_as_text_are_dates_unless_day_and_month_could_be_swapped():
    days = pd.Series(pd.date_range("1970-01-01", periods=30))
    written = pd.DataFrame({"day": days.dt.strftime("%Y-%m-%d")})
    encoder = Encoder.fit(written)
    assert encoder.transform(written)[:, 0].tolist() == list(range(30))
    german = pd.DataFrame({"day": days.dt.strftime("%d.%m.%Y")})
    assert Encoder.fit(german).transform(german)[:, 0].tolist() == list(range(30))
    ambiguous = pd.DataFrame(
        {"day": [f"{1 + i % 7:02}/{1 + i % 11:02}/{1970 + i % 2 * 30}" for i in range(30)]}
    )
    for read in (Encoder.fit, encoder.transform):
        with pytest.raises(ValueError, match=r"day.*row \d+ has .*month first.*to_datetime"):
            read(ambiguous)


def test_a_column_that_is_the_sum_of_others_does_not_make_the_model_steep(monkeypatch):
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(90, 2))
    x = np.column_stack([parts, parts.sum(axis=1)])
    y = np.tanh(2 * x[:, 2]) + 0.3 * rng.normal(size=90)
    # A column on the verge of being skewed gets a faint warp.
    skewed = fit_warp(np.column_stack([np.sign(parts), np.exp(x[:, 2])]))
    assert list(skewed.bent) == [2]
    monkeypatch.setattr(
        ensemble, "fit_warp", lambda z: dataclasses.replace(skewed, strength=np.array([0.01]))
    )
    model = RBFRegressor(n_members=1).fit(x, y)
    assert np.abs(model.predict(x + np.array([0, 0, 0.1])) - model.predict(x)).max() < 0.3
