import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rbfjax
from rbfjax.estimators import RBFClassifier, RBFRegressor


@parametrize_with_checks([RBFRegressor(n_members=2, steps=3), RBFClassifier(n_members=2, steps=3)])
def test_scikit_learn(estimator, check):
    check(estimator)


def test_search_with_two_workers_after_a_fit_in_the_parent(hills, hills_model):
    x, y = hills[:2]
    pipeline = make_pipeline(StandardScaler(), RBFRegressor(n_members=1, steps=3))
    grid = {"rbfregressor__n_centers": [1, 20]}
    apart, together = (GridSearchCV(pipeline, grid, cv=2, n_jobs=jobs).fit(x, y) for jobs in (2, 1))
    assert apart.best_params_ == {"rbfregressor__n_centers": 20}
    np.testing.assert_allclose(*(s.cv_results_["mean_test_score"] for s in (apart, together)), rtol=1e-4)


def test_refitting_pickling_and_editing_the_inputs_change_nothing(hills, hills_model):
    x, y, new, _ = (a.copy() for a in hills)
    model = pickle.loads(pickle.dumps(RBFRegressor(n_members=2)))
    parameters, errors = model.get_params(), np.geterr()
    assert model.fit(x, x[:, 0]).predict(new).shape == (200,)
    assert model.feature_importances_[0] > 0.99
    model.fit(x, y)
    np.testing.assert_array_equal(x, hills[0])
    np.testing.assert_array_equal(y, hills[1])
    x *= 2
    y *= 2
    for copy in model, pickle.loads(pickle.dumps(hills_model)):
        np.testing.assert_array_equal(copy.predict(new), hills_model.predict(new))
        np.testing.assert_array_equal(copy.feature_importances_, hills_model.feature_importances_)
        assert copy.pure_form().stages[1].inner.stages[1].weights.dtype == np.float64
    assert (model.get_params(), np.geterr()) == (parameters, errors)


def test_a_saved_model_predicts_the_same_in_a_new_process(houses, houses_model, tmp_path):
    rows = houses[0][-5:]
    expected = houses_model.predict_interval(rows)
    rbfjax.save(tmp_path / "model.rbf", houses_model)
    rows.to_pickle(tmp_path / "rows.pkl")
    script = (
        "import numpy, pandas, rbfjax\n"
        "numpy.save('ends', rbfjax.load('model.rbf').predict_interval(pandas.read_pickle('rows.pkl')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "ends.npy"), expected)


def test_the_callers_precision_neither_matters_nor_changes(hills, hills_model):
    x, y, new, _ = hills

    def run():
        return RBFRegressor(n_members=2).fit(x, y).predict(new)

    with jax.enable_x64():
        np.testing.assert_array_equal(run(), hills_model.predict(new))
        assert jax.config.jax_enable_x64
    with ThreadPoolExecutor(1) as thread:
        np.testing.assert_array_equal(thread.submit(run).result(), hills_model.predict(new))
    assert not jax.config.jax_enable_x64


def test_a_failed_fit_leaves_the_estimator_as_it_was(hills, hills_model):
    def interrupt(done, total):
        raise KeyboardInterrupt

    fresh, used = RBFRegressor(n_members=2), pickle.loads(pickle.dumps(hills_model))
    for model in fresh, used:
        with pytest.raises(KeyboardInterrupt):
            model.fit(hills[0][:, :1], hills[1], progress=interrupt)
    with pytest.raises(NotFittedError):
        fresh.predict(hills[2])
    np.testing.assert_array_equal(used.predict(hills[2]), hills_model.predict(hills[2]))
    assert not jax.config.jax_enable_x64


def test_new_row_counts_rarely_compile_and_padding_changes_nothing(hills, hills_model, compilations):
    whole = hills_model.predict(hills[2])
    for n in range(201):
        np.testing.assert_allclose(hills_model.predict(hills[2][:n]), whole[:n], atol=1e-9)
    assert len(compilations) <= 5


def test_tables_of_other_sizes_share_the_training_program(hills, compilations):
    RBFRegressor(n_members=1).fit(*hills[:2])
    compilations.clear()
    rng = np.random.default_rng(0)
    for n, d in (30, 1), (500, 9), (2500, 31):
        RBFRegressor(n_members=1).fit(rng.normal(size=(n, d)), rng.normal(size=n))
    assert not compilations


def test_progress_counts_the_members(hills):
    calls = []
    with warnings.catch_warnings(action="error"):
        RBFRegressor(n_members=3, steps=3).fit(*hills[:2], progress=lambda *call: calls.append(call))
    assert calls == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"n_centers": 0}, "n_centers"),
        ({"n_members": 1.5}, "n_members"),
        ({"steps": -1}, "steps"),
        ({"kernel": "cubic"}, "gaussian"),
        ({"kernel": "gauss"}, "Unknown kernel"),
    ],
)
def test_bad_settings_are_named(hills, setting, message):
    with pytest.raises(ValueError, match=message):
        RBFRegressor(**setting).fit(*hills[:2])


def test_fits_that_try_the_fine_layer_finish_in_several_threads():
    script = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from rbfjax.estimators import RBFRegressor
x = np.random.default_rng(0).uniform(size=(600, 6))
y = np.sin(6 * x[:, 0] * x[:, 1]) + x[:, 2] ** 2
def score(seed):
    return RBFRegressor(random_state=seed).fit(x, y).score(x, y)
assert min(score(0), *ThreadPoolExecutor(4).map(score, range(4))) > 0.99
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=600)
