import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

from rbfjax import kernels
from rbfjax.estimators import RBFRegressor, ensemble


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def test_a_smooth_surface_is_learned_closely(hills, hills_model):
    assert rmse(hills_model.predict(hills[2]), hills[3]) < 0.005


@pytest.mark.parametrize(("factors", "y_factor"), [([1e-3, 1e4], 1), (1, 1e-9), (1, 1e9), (1e150, 1e-150)])
def test_units_do_not_matter(hills, hills_model, factors, y_factor):
    x, y, new, _ = hills
    model = RBFRegressor(n_members=2).fit(x * factors, y * y_factor)
    np.testing.assert_allclose(model.predict(new * factors) / y_factor, hills_model.predict(new), atol=1e-6)


def test_offsets_do_not_matter():
    steps = np.arange(30.0)[:, None]
    y = np.sin(steps[:, 0] / 5)
    plain, shifted = (
        RBFRegressor(n_members=2).fit(steps + t, y).predict(steps + t + 0.5) for t in (0, 1.7e9)
    )
    np.testing.assert_allclose(shifted, plain, atol=1e-5)
    assert rmse(plain, np.sin((steps[:, 0] + 0.5) / 5)) < 0.02
    pair = np.float32([[10000], [10001]])
    np.testing.assert_allclose(RBFRegressor(n_members=2).fit(pair, [0, 1]).predict(pair), [0, 1], atol=1e-3)


def test_a_constant_target_is_exact_and_a_constant_column_is_idle(hills):
    x, y, new, _ = hills
    assert (RBFRegressor(n_members=2).fit(x, np.full(120, 7)).predict(new) == 7).all()
    model = RBFRegressor(n_members=2).fit(np.c_[x, np.full(120, 0.1)], y)
    np.testing.assert_array_equal(*(model.predict(np.c_[new, np.full(200, c)]) for c in (0.1, 50)))


@pytest.mark.parametrize("repeats", [1, 10])
def test_more_centers_than_distinct_rows(repeats):
    x, y = np.repeat([[0], [1], [2]], repeats, axis=0), np.repeat([1, 5, 2], repeats)
    with pytest.warns(UserWarning, match="Using 3 centers"):
        model = RBFRegressor(10, n_members=2).fit(x, y)
    np.testing.assert_allclose(model.predict([[0], [1], [2]]), [1, 5, 2], atol=0.02)
    assert (model.spreads_ > 0).all(axis=None)
    assert np.isfinite(model.input_gradients(model.centers_.to_numpy())).all()


def test_one_wild_value_does_not_flatten_its_column(hills):
    x = hills[0].copy()
    x[0, 0] = 1e12
    assert RBFRegressor(n_members=2).fit(x, hills[1]).score(*hills[2:]) > 0.98


def test_one_row_gives_a_constant():
    assert RBFRegressor(n_members=1).fit([[1, 2]], [3]).predict([[1, 2], [5, 0]]).tolist() == [3, 3]


@pytest.mark.parametrize("kernel", ["gaussian", kernels.matern52])
def test_other_kernels_train_from_centers_on_the_data(hills, kernel):
    model = RBFRegressor(n_members=1, steps=3, kernel=kernel).fit(*hills[:2])
    assert model.score(*hills[2:]) > 0.999


def test_target_shapes(hills, hills_model):
    x, y, new, truth = hills
    column = RBFRegressor(n_members=2).fit(x, y[:, None])
    np.testing.assert_allclose(column.predict(new), hills_model.predict(new)[:, None], atol=1e-9)
    both = RBFRegressor(n_members=2, steps=3).fit(x, np.c_[1e6 * y, x[:, 0] ** 2])
    assert r2_score(np.c_[1e6 * truth, new[:, 0] ** 2], both.predict(new)) > 0.999
    assert both.predict_interval(new)[0].shape == (200, 2)
    assert both.predict(new[:0]).shape == both.predict_interval(new[:0])[1].shape == (0, 2)


def test_bad_values_are_named_and_bytes_act_as_numbers(hills):
    x, y = (a.copy() for a in hills[:2])
    small = (255 * x).astype(np.uint8)
    fits = (RBFRegressor(n_members=2, steps=3).fit(a, y).predict(a) for a in (small, small.astype(float)))
    np.testing.assert_array_equal(*fits)
    x[7, 1] = np.inf
    with pytest.raises(ValueError, match="inf at row 7"):
        RBFRegressor().fit(x, y)
    y[4] = np.nan
    with pytest.raises(ValueError, match="y holds NaN at row 4"):
        RBFRegressor().fit(small, y)


def test_a_mixed_table_is_fitted_to_its_noise(houses, houses_model):
    frame, y, noise = (a[900:] for a in houses)
    assert rmse(houses_model.predict(frame), y) < 1.15 * rmse(noise, 0)
    assert houses_model.validation_score_ == pytest.approx(houses_model.score(frame, y), abs=0.015)
    assert houses_model.validation_score_ == pytest.approx(
        r2_score(houses[1][:900], houses_model.validation_predictions_)
    )
    assert houses_model.baseline_score_ < houses_model.validation_score_


def test_columns_are_matched_by_name(houses, houses_model):
    frame = houses[0][:10]
    np.testing.assert_array_equal(houses_model.predict(frame.iloc[:, ::-1]), houses_model.predict(frame))
    with pytest.raises(ValueError, match="age"):
        houses_model.predict(frame.drop(columns="age"))
    assert houses_model.unseen_categories(frame.assign(town="Wells")) == {"town": ["Wells"]}


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_intervals_cover_and_follow_the_noise(houses, houses_model, level):
    frame, y, noise = (a[900:] for a in houses)
    lower, upper = houses_model.predict_interval(frame, level)
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(
        level, abs=0.12 * np.sqrt(level * (1 - level))
    )
    assert np.median((upper - lower)[noise > 6]) > 1.5 * np.median((upper - lower)[noise < 3])


def test_intervals_widen_away_from_the_data_and_in_its_gaps():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(-3, -1, 100), rng.uniform(1, 3, 100)]
    model = RBFRegressor(n_members=2).fit(x[:, None], np.sin(x) + 0.05 * rng.normal(size=200))
    lower, upper = model.predict_interval([[2], [0], [6], [12]])
    assert ((upper - lower)[1:] > 1.5 * (upper - lower)[:-1]).all()
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval([[2]], 95)


@pytest.mark.parametrize(("n", "d", "noise"), [(100, 5, 0.01), (150, 20, 2.0)])
def test_linear_data_are_fitted_and_extrapolated_as_by_a_linear_model(n, d, noise):
    rng = np.random.default_rng(2)
    x = rng.exponential(size=(n + 256, d)) * np.where(np.arange(n + 256) < n, 1, 3)[:, None]
    y = x @ rng.normal(size=d) + noise * rng.normal(size=len(x))
    ours, linear = (model.fit(x[:n], y[:n]).score(x[n:], y[n:]) for model in (RBFRegressor(), RidgeCV()))
    assert ours > linear - 0.02


def test_weights_decide_between_clashing_rows():
    x = np.tile(np.linspace(0, 1, 100), 2)[:, None]
    y, weight = np.repeat([0.0, 1.0], 100), np.repeat([0.1, 0.9], 100)
    np.testing.assert_allclose(RBFRegressor().fit(x, y, weight).predict(x[::20]), 0.9, atol=0.05)


def test_repeated_rows_do_not_leak_into_the_score():
    rng = np.random.default_rng(3)
    x, y = np.tile(rng.normal(size=(100, 3)), (4, 1)), np.tile(rng.normal(size=100), 4)
    assert RBFRegressor().fit(x, y).validation_score_ < 0.1


def test_a_large_table_is_shared_out_among_the_members(monkeypatch):
    monkeypatch.setattr(ensemble, "MEMBER_ROWS", 100)
    x = np.random.default_rng(4).random((800, 2))
    model = RBFRegressor(steps=3).fit(x, np.sin(3 * x).sum(axis=1))
    assert model.n_members_ == 8
    assert model.validation_score_ > 0.99


def test_gradients_match_differences_in_the_tables_units(houses, houses_model):
    frame = houses[0][1:9]
    gradients = houses_model.input_gradients(frame)
    for index, name, step in (0, "area", 1e-3), (2, "sold", pd.Timedelta(days=1)):
        above, below = (houses_model.predict(frame.assign(**{name: frame[name] + s})) for s in (step, -step))
        size = step if name == "area" else 1
        np.testing.assert_allclose(gradients[:, index], (above - below) / (2 * size), rtol=1e-3)
    assert np.isnan(gradients[:, 1]).all()


def test_relevance_ranks_the_columns(houses_model):
    shares = dict(zip(houses_model.feature_names_in_, houses_model.feature_importances_, strict=True))
    assert shares["area"] > shares["town"] > shares["sold"] > 10 * max(shares["noise"], shares["age"])
    assert sum(shares.values()) == pytest.approx(1)
    assert "Most relevant: area" in str(houses_model)


def test_one_readable_unit_finds_a_bump_in_the_tables_units():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame({"year": rng.uniform(1900, 2000, 500), "dose": rng.uniform(0, 1e-3, 500)})
    y = 1 / (1 + ((frame.year - 1960) / 20) ** 2 + ((frame.dose - 4e-4) / 3e-4) ** 2)
    model = RBFRegressor(1, n_members=1).fit(frame, y)
    np.testing.assert_allclose((model.centers_.iloc[0] - [1900, 0]), [60, 4e-4], rtol=0.05)
    np.testing.assert_allclose(model.spreads_.iloc[0], [20, 3e-4], rtol=0.1)


def test_the_pure_form_works_under_jit_and_grad(hills, hills_model):
    form, new = hills_model.pure_form(), hills[2][:16]
    np.testing.assert_allclose(jax.jit(lambda f, x: f(x))(form, new), hills_model.predict(new), atol=1e-3)
    slopes = jax.jit(jax.vmap(jax.grad(form)))(new)
    np.testing.assert_allclose(slopes, np.c_[3 * np.cos(3 * new[:, 0]), -3 * np.sin(3 * new[:, 1])], atol=0.1)
