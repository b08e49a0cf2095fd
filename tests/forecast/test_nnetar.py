import json
import pickle
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import rbfjax
from rbfjax import forecast

R = json.loads(Path(__file__).with_name("nnetar.json").read_text())["series"]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


@pytest.fixture(scope="module")
def area(r_series):
    y = r_series("fpp2", "sunspotarea")
    return y, forecast.nnar(y, boxcox=0)


def test_sunspot_area_fits_as_in_r(area):
    y, model = area
    assert (model.method, list(model.lags), model.size) == (R[0]["method"], R[0]["lags"], R[0]["size"])
    assert np.nanmean(np.log(y / model.fitted) ** 2) == pytest.approx(R[0]["sigma2"], rel=0.4)
    np.testing.assert_allclose(model.residuals, y - model.fitted)
    assert np.abs(model.predict(30)[:4] - R[0]["forecast"]).mean() < 0.2 * y.std()


def test_paths_follow_the_definition_under_supplied_errors(area):
    y, model = area
    errors = np.random.default_rng(0).normal(0, 0.1, (7, 4))
    net, center, scale = model.pure_form().networks, np.log(y).mean(), np.log(y).std(ddof=1)
    expected = []
    for row in errors:
        z = list((np.log(y) - center) / scale)
        for error in row:
            hidden = expit(np.array(z[:-11:-1]) @ net.weights[0] + net.biases[0])
            z.append(np.mean((hidden * net.weights[1][..., 0]).sum(1) + net.biases[1][:, 0]) + error / scale)
        expected.append(np.exp(center + scale * np.array(z[-4:])))
    np.testing.assert_allclose(model.forecast(4, errors=errors).paths, expected, rtol=2e-3)


@pytest.mark.parametrize("errors", ["normal", "bootstrap"])
def test_intervals_are_quantiles_of_repeatable_paths(area, errors):
    y, model = area
    ahead = model.forecast(30, errors=errors)
    assert ahead.paths.shape == (1000, 30)
    expected = np.quantile(ahead.paths, [0.025, 0.975], axis=0, method="median_unbiased")
    np.testing.assert_allclose(ahead.interval(0.95), expected)
    np.testing.assert_array_equal(forecast.nnar(y, boxcox=0).forecast(30, errors=errors).paths, ahead.paths)
    assert not np.array_equal(model.forecast(30, errors=errors, random_state=1).paths, ahead.paths)


def test_a_model_applies_to_new_data_and_survives_files(area, tmp_path):
    y, model = area
    np.testing.assert_allclose(model.apply(y[:100]).predict(30)[0], model.fitted[100], rtol=1e-4)
    with pytest.raises(ValueError, match="at least 11 values"):
        model.apply(y[:10])
    rbfjax.save(tmp_path / "m.rbf", model)
    ahead = model.forecast(30)
    np.testing.assert_array_equal(rbfjax.load(tmp_path / "m.rbf").forecast(30).paths, ahead.paths)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ahead)).interval(), ahead.interval())


def test_the_pure_form_has_gradients(area):
    network, x = area[1].pure_form(), np.zeros((1, 10), np.float32)
    slopes = jax.grad(lambda x: network(x)[0])(x)
    step = 1e-2 * np.eye(1, 10, dtype=np.float32)
    np.testing.assert_allclose(slopes[:, 0], (network(x + step) - network(x - step)) / 2e-2, rtol=0.02)


@pytest.mark.parametrize("value", [5, 0, 0.1])
def test_a_constant_series_is_forecast_exactly(value):
    with pytest.warns(UserWarning, match="constant"):
        ahead = forecast.nnar([value] * 20, boxcox=0).forecast(10)
    assert (ahead.mean == value).all() and (np.array(ahead.interval()) == value).all()


def test_short_series_are_refused_or_get_fewer_lags(wave):
    with pytest.raises(ValueError, match="too short"):
        forecast.nnar([1, 2])
    with pytest.warns(UserWarning, match="reduced to 2"):
        assert forecast.nnar(wave[:4], p=10).lags == (1, 2)
    with pytest.warns(UserWarning, match="too few for 1 seasonal"):
        assert forecast.nnar(wave[:13], 12, p=2).lags == (1, 2)
    with pytest.warns(UserWarning, match="9 weights for only 2 rows"):
        assert forecast.nnar(wave[:14], 12, p=1).lags == (1, 12)


def test_gaps(wave):
    y = wave.copy()
    y[19] = np.nan
    model = forecast.nnar(y[:36], p=2)
    assert list(np.flatnonzero(np.isnan(model.fitted)) + 1) == [1, 2, 20, 21, 22]
    assert np.isfinite(model.forecast(10).interval()).all()
    with pytest.warns(UserWarning, match="last value is missing"):
        model = forecast.nnar([*wave[:33], np.nan], p=2)
    np.testing.assert_allclose(model.predict(9)[:4], wave[34:38], atol=0.05)
    y[19] = np.inf
    with pytest.raises(ValueError, match="inf at row 19"):
        forecast.nnar(y)


def test_lag_sets():
    y = np.random.default_rng(0).normal(size=84)
    model = forecast.nnar(y[:56], 12, p=0, P=2)
    assert (model.lags, model.method) == ((12, 24), "NNAR(0,2,2)[12]")
    assert forecast.nnar(y, 52.18, p=1).lags == (1, 52)
    with pytest.warns(UserWarning, match="using p = 1"):
        assert forecast.nnar(y[:30], p=0).lags == (1,)


def test_there_is_no_cap_on_weights():
    model = forecast.nnar(np.sin(np.arange(200) / 3), p=48, steps=20, decay=0.01)
    assert model.size == 24
    np.testing.assert_allclose(model.fitted[48:], np.sin(np.arange(48, 200) / 3), atol=0.1)


@pytest.mark.parametrize("value", [0, -1])
def test_a_value_outside_the_transform_is_named(wave, value):
    wave[7] = value
    with pytest.raises(ValueError, match=f"holds {value} at row 7"):
        forecast.nnar(wave, boxcox=0)


@pytest.mark.parametrize("power", [-1, 0.5])
def test_transformed_intervals_are_ordered_finite_and_not_negative(power):
    rng = np.random.default_rng(0)
    y = rng.lognormal(0, 1.5, 34) if power < 0 else rng.exponential(size=34) ** 2
    ahead = forecast.nnar(y, p=2, boxcox=power).forecast(10)
    lower, upper = ahead.interval(0.95)
    assert ((lower >= 0) & (lower <= ahead.mean) & (ahead.mean <= upper) & np.isfinite(upper)).all()


def test_intervals_on_noise_are_honest():
    draws = np.random.default_rng(0).normal(size=(8, 40))
    ends = np.array([forecast.nnar(y, p=8).forecast(10).interval(0.95) for y in draws])[..., 0]
    assert np.diff(ends).mean() == pytest.approx(3.9, abs=0.6)
    fresh = np.random.default_rng(1).normal(size=(2000, 1))
    assert 0.91 < np.mean((ends[:, 0] < fresh) & (fresh < ends[:, 1])) < 0.98


def test_regressors_are_matched_by_name_and_a_constant_one_changes_nothing():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
    y, swapped = 10 + 3 * x["a"].to_numpy(), pd.DataFrame({"b": [-1] * 5, "a": [1] * 5})
    model = forecast.nnar(y, p=1, xreg=x)
    np.testing.assert_allclose(model.predict(5, swapped), 13, atol=0.1)
    with_constant = forecast.nnar(y, p=1, xreg=x.assign(c=4))
    np.testing.assert_array_equal(with_constant.predict(xreg=swapped.assign(c=4)), model.predict(5, swapped))
    for future, cause in [(None, "future values"), (swapped[:2], "2 rows"), (swapped[["b"]], "lacks")]:
        with pytest.raises(ValueError, match=cause):
            model.forecast(5, future)


def test_thin_plate_units_learn_the_logistic_map():
    y = [0.3]
    for _ in range(69):
        y.append(3.9 * y[-1] * (1 - y[-1]))
    model = forecast.nnar(y[:60], p=1, size=6, units="thin_plate", skip=True)
    assert np.abs(model.apply(y).residuals[60:]).max() < 0.02


@pytest.mark.parametrize(
    "options", [{"p": -1}, {"size": 0}, {"boxcox": "log"}, {"units": "x"}, {"decay": -1}, {"period": 0}]
)
def test_bad_settings_are_named(wave, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        forecast.nnar(wave, **options)


def test_no_lags_and_no_hidden_units_are_treated_as_in_r(sales):
    with pytest.raises(ValueError, match="cannot both be 0"):
        forecast.nnar(sales, 12, p=0, P=0)
    with pytest.warns(UserWarning, match="using p = 1"):
        assert forecast.nnar(sales, p=0, P=0, repeats=2, steps=10).method == "NNAR(1,1)"
    model = forecast.nnar(sales, p=2, size=0, skip=True, repeats=2)
    design = np.column_stack([np.ones(58), sales[1:-1], sales[:-2]])
    np.testing.assert_allclose(model.fitted[2:], design @ np.linalg.lstsq(design, sales[2:])[0], rtol=1e-3)
    with pytest.raises(ValueError, match="size"):
        forecast.nnar(sales, size=0)
