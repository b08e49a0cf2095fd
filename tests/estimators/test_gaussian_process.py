import subprocess
import sys
import warnings

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import rbfjax
from experiments.gaussian_peer import scikit_learn
from experiments.simulators import SIMULATORS
from rbfjax import cli
from rbfjax.estimators import GaussianProcess


def sample(name, rows, seed=0):
    return SIMULATORS[name].sample(rows, np.random.default_rng(seed))


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.fixture(scope="module")
def franke():
    x, y = sample("Franke", 28)
    return x, y, GaussianProcess().fit(x, y)


@parametrize_with_checks([GaussianProcess(n_members=1)])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("name", "rows"), [("Branin", 30), ("Ishigami", 200)])
def test_it_beats_scikit_learn_and_its_intervals_cover(name, rows):
    (x, y), (new, true) = sample(name, rows), sample(name, 256, 1)
    model = GaussianProcess().fit(x, y)
    with warnings.catch_warnings(action="ignore"):
        peer = scikit_learn(x.shape[1], "gaussian").fit(x, y)
    assert rms(model.predict(new) - true) < 0.8 * rms(peer.predict(new) - true)
    lower, upper = model.predict_interval(new)
    assert np.mean((lower < true) & (true < upper)) >= 0.9


def test_the_deviation_vanishes_at_exact_data_and_not_between(franke):
    x, y, model = franke
    mean, sd = model.predict(x, return_std=True)
    np.testing.assert_allclose(mean, y, atol=1e-6)
    assert model.exact_ and sd.max() < 1e-5
    assert np.median(model.predict(sample("Franke", 28, 1)[0], return_std=True)[1]) > 1e-2


def test_noise_is_found_and_smoothed_and_copies_do_not_hide_it():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 6, (200, 1))
    y = np.sin(x[:, 0]) + 0.2 * rng.normal(size=200)
    model = GaussianProcess().fit(np.tile(x, (2, 1)), np.tile(y, 2))
    assert not model.exact_ and rms(model.predict(x) - np.sin(x[:, 0])) < 0.06
    np.testing.assert_allclose(np.diff(model.predict_interval(x), axis=0).mean(), 2 * 1.96 * 0.2, rtol=0.2)


@pytest.mark.parametrize("rows", [60, 400])
def test_unequal_replicates_are_noise_however_rough_the_function(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(rows, 6))
    x[-3:] = x[:3]
    y = SIMULATORS["Hartmann"].function(x) + 0.003 * rng.normal(size=rows)
    model = GaussianProcess(n_members=1).fit(x, y)
    assert not model.exact_ and rms(model.predict(x) - y) < 0.02


def test_an_oblique_ridge_is_followed():
    x, new = np.random.default_rng(0).uniform(size=(2, 60, 5))
    direction = np.array([4, -3, 2, 2, 1])
    model = GaussianProcess(n_members=2).fit(x, np.sin(x @ direction))
    assert rms(model.predict(new) - np.sin(new @ direction)) < 0.01


def test_fitting_and_predicting_do_not_import_jax():
    script = (
        "import sys, numpy as np; from rbfjax.estimators import GaussianProcess; x = np.arange(9.0)[:, None];"
        "GaussianProcess().fit(x, x[:, 0] ** 2).predict_interval(x); assert 'jaxlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_units_and_order_change_nothing(franke):
    x, y, model = franke
    new, other = sample("Franke", 28, 1)[0], GaussianProcess().fit(1024 * x[::-1], y[::-1] / 2**30)
    np.testing.assert_allclose(2**30 * other.predict(1024 * new), model.predict(new), atol=1e-9)


def test_tied_and_constant_targets_are_reproduced(franke):
    x = franke[0]
    y = np.column_stack([np.maximum(x[:, 0] - 0.6, 0), x[:, 1] > 0.5, np.full(len(x), 7)])
    model = GaussianProcess(exact=True).fit(x, y)
    np.testing.assert_allclose(model.predict(x), y, atol=1e-4)
    assert rms(model.predict(x[:, ::-1])[:, 0] - np.maximum(x[:, 1] - 0.6, 0)) < 0.02


def test_partial_fit_conditions_on_a_few_rows_and_learns_again_from_many_or_a_surprise(franke, compilations):
    x, y, whole = franke
    model = GaussianProcess().partial_fit(x[:26], y[:26])
    before = model.predict(x[26:27], return_std=True)[1][0]
    model.predict(x, return_std=True)
    compilations.clear()
    mean, sd = model.partial_fit(x[26:27], y[26:27]).predict(x, return_std=True)
    np.testing.assert_allclose(mean[:27], y[:27], atol=1e-6)
    assert model.n_learned_ == 26 and sd[26] < 1e-3 * before and not compilations
    assert not model.partial_fit(x[:1], y[:1] + 0.2).exact_
    grown = GaussianProcess().partial_fit(x[:3], y[:3]).partial_fit(x[3:], y[3:])
    np.testing.assert_array_equal(grown.predict(x / 2), whole.predict(x / 2))


def test_the_pure_deviation_equals_predict_and_has_its_gradient(franke):
    model, at = franke[2], np.array([0.3, 0.6])
    with pytest.raises(ValueError, match="enable_x64"):
        model.pure_std()
    with jax.enable_x64():
        value, slope = jax.jit(jax.value_and_grad(model.pure_std()))(at)
    sd = model.predict(at + 1e-5 * np.array([[0, 0], [1, 0], [-1, 0]]), return_std=True)[1]
    np.testing.assert_allclose([value, slope[0]], [sd[0], (sd[1] - sd[2]) / 2e-5], rtol=1e-4)


def test_the_command_fits_a_file(franke, tmp_path):
    x, y, _ = franke
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y})
    table.to_csv(data := tmp_path / "runs.csv", index=False)
    assert cli.main(["fit", str(data), "--target", "y", "--method", "gp", "--out", f"{tmp_path}/gp.rbf"]) == 0
    np.testing.assert_allclose(rbfjax.load(tmp_path / "gp.rbf").predict(table), y, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "x", "message"),
    [
        ({}, np.arange(10_001.0), "up to 10,000.*RBFRegressor"),
        ({}, np.ones(1), "two different rows"),
        ({"exact": True}, np.array([0.0, 1, 1]), "equal inputs but different targets"),
        ({"exact": "yes"}, np.arange(3.0), "exact must be"),
    ],
)
def test_what_cannot_be_fitted_is_refused(settings, x, message):
    with pytest.raises(ValueError, match=message):
        GaussianProcess(**settings).fit(x[:, None], np.arange(len(x)))
