import jax
import numpy as np
import pytest

from rbfjax import forecast
from rbfjax.forecast.boxcox import inverse, transform

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG, T = np.random.default_rng(0), np.arange(66)
PRICE = np.column_stack([RNG.uniform(8, 12, 66), np.ones(66)])
SALES = (100 + 2 * T[:60]) * (1 + 0.3 * np.sin(np.pi * T[:60] / 6)) * RNG.normal(1, 0.02, 60)
GAPPY = np.where(np.isin(T[:60], [56, 59]), np.nan, SALES - 5 * PRICE[:60, 0])
FITS = {
    "smoother": lambda: (forecast.fit(SALES, 12), None),
    "regressors and gaps": lambda: (forecast.fit(GAPPY, 12, xreg=PRICE[:60]), PRICE[60:]),
    "blend": lambda: (forecast.fit(SALES, (4, 12)), None),
    "blend with regressors": lambda: (forecast.fit(GAPPY, (4, 12), xreg=PRICE[:60]), PRICE[60:]),
    "corrected": lambda: (forecast.fit(SALES + 20 * np.sin(2.2 * T[:60]), 12), None),
    "nnar": lambda: (forecast.nnar(SALES, 12, p=2, size=2, repeats=2, boxcox=0, steps=10), None),
}


@pytest.fixture(params=FITS, scope="module")
def fitted(request):
    return FITS[request.param]()


def test_the_path_is_the_forecast_under_jit_and_vmap(fitted):
    model, xreg = fitted
    form, errors = model.pure_form(6), model.autoregression.sigma * np.sin(np.arange(18.0)).reshape(3, 6)
    for point in (form(xreg), jax.jit(form)(xreg), jax.jit(lambda f: f(xreg))(form)):
        np.testing.assert_allclose(point, model.predict(6, xreg), rtol=1e-5)
    paths = jax.vmap(form, (None, 0))(xreg, errors)
    np.testing.assert_allclose(paths, model.forecast(6, xreg, errors=errors).paths, rtol=1e-5)


def test_the_gradient_by_a_regressor_is_that_of_predict():
    model, xreg = FITS["regressors and gaps"]()
    step = np.eye(6, 2) * [0.1, 0]
    slope = (model.predict(6, xreg + step).sum() - model.predict(6, xreg - step).sum()) / 0.2
    with jax.enable_x64():
        assert jax.grad(lambda x: model.pure_form(6)(x).sum())(xreg)[0, 0] == pytest.approx(slope, rel=1e-2)
    plain = forecast.fit(GAPPY, 12, xreg=PRICE[:60], boxcox=None)  # The price acts on this scale.
    assert -7 < jax.grad(lambda x: plain.pure_form(6)(x).sum())(xreg)[0, 0] < -3


def last_row(model, y):
    return model.autoregression.inputs.standard(transform(y, model.boxcox))[-np.array(model.lags)]


@pytest.mark.parametrize("name", ["smoother", "blend", "corrected", "nnar"])
def test_one_step_gives_the_next_value_and_follows_the_last_ones(name):
    model, _ = FITS[name]()
    inputs, form, y = model.autoregression.inputs, jax.jit(model.pure_form()), model.series.values
    assert name != "corrected" or (model.smoother and not model.autoregression.idle)
    nudged = y + np.r_[np.zeros(58), -1, 1]
    steps = jax.vmap(form)(np.array([last_row(model, y), last_row(model, nudged)]))
    now, then = inverse(inputs.center + inputs.scale * np.asarray(steps, float), model.boxcox)
    assert now == pytest.approx(model.forecast(1).median[0], rel=1e-5)
    assert then == pytest.approx(model.apply(nudged).forecast(1).median[0], abs=0.01)
    assert np.abs(jax.grad(form)(last_row(model, y))).max() > 0.01


def test_the_smoothers_influence_on_its_next_value_is_its_response_to_an_error():
    model, _ = FITS["smoother"]()
    form = model.pure_form()
    assert form.slopes[0] == pytest.approx(model.smoother.response(2)[1], rel=1e-3)
    np.testing.assert_allclose(form.mixing[:2, 0], [1, -form.slopes[0]], atol=0.03)


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="vmap"):
        FITS["smoother"]()[0].pure_form(6)(errors=np.zeros((2, 6)))
