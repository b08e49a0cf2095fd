import dataclasses
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.utils.estimator_checks import check_estimator

import rbfjax
from rbfjax import cli
from rbfjax.estimators import GRNN, PNN

ROOT2 = np.sqrt(2)
X = np.random.default_rng(0).random((200, 2))
Y = np.sin(6 * X[:, 0])


@pytest.mark.parametrize("estimator", [GRNN(spread=1.0), PNN(spread=1.0)], ids=repr)
def test_scikit_learns_checks(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize(
    ("sigma", "query", "expected"),
    [(1, 0, 15.035986), (0.1, 6, 30), (0.1, 100, 30), (0.001, 0.4, 10), (0.001, 0.5, 15), (1e6, 0, 20)],
)
def test_a_grnn_smooths_and_survives_underflow(sigma, query, expected):
    model = GRNN(ROOT2 * sigma).fit([[0], [1], [2]], [10, 20, 30])
    assert model.predict([[query]]) == pytest.approx(expected)


@pytest.mark.parametrize("spread", [0, -1, [1, 2, 3], np.nan])
def test_bad_spreads_are_refused(spread):
    with pytest.raises(ValueError, match="spread"):
        GRNN(spread).fit(X, Y)


@pytest.mark.parametrize("model", [GRNN(0.4 * ROOT2), GRNN(steps=1)], ids=["given", "tuned"])
def test_many_features_keep_predictions_in_range(model):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(80, 300)), 100 + rng.normal(size=40)
    predicted = model.fit(x[:40], y).predict(x[40:])
    assert y.min() <= predicted.min() <= predicted.max() <= y.max()
    assert np.isfinite(model.spread_).all()


def test_tuning_widens_an_idle_column_and_beats_a_grid():
    model = GRNN().fit(X, Y)
    assert model.spread_[1] > 10 * model.spread_[0]
    assert model.feature_importances_[0] > 0.99
    grid = [np.mean((GRNN(s).fit(X, Y).leave_one_out() - Y) ** 2) for s in np.geomspace(0.003, 1, 12)]
    assert np.mean((model.leave_one_out() - Y) ** 2) < min(grid) / 5


def test_units_offsets_and_weights_written_as_repeats_change_nothing():
    factors, counts = np.array([1e-3, 1e4]), np.arange(200) % 3
    expected = GRNN().fit(X, Y).predict(X / 2)
    moved = GRNN().fit(X * factors + [0, 1.7e9], Y * 1e-9).predict(X / 2 * factors + [0, 1.7e9])
    np.testing.assert_allclose(moved * 1e9, expected, atol=1e-6)
    repeated = GRNN().fit(X.repeat(counts, axis=0), Y.repeat(counts)).predict(X / 2)
    np.testing.assert_allclose(GRNN().fit(X, Y, counts).predict(X / 2), repeated, atol=1e-8)
    np.testing.assert_array_equal(GRNN().fit(X, np.full(200, 7)).predict(X / 2), 7)


def test_priors_and_far_queries():
    x, y = [[0]] * 9 + [[1]], ["a"] * 9 + ["b"]
    for priors, expected in [("observed", 0.9), ("equal", 0.5), ([1, 3], 0.25)]:
        model = PNN(ROOT2, priors=priors).fit(x, y)
        np.testing.assert_allclose(
            model.predict_proba([[0.5], [100]]), [[expected, 1 - expected], [0, 1]], atol=1e-12
        )
        assert model.predict([[100]]).tolist() == ["b"]


@pytest.mark.parametrize("priors", ["observed", "equal"])
def test_leave_one_out_equals_refitting(priors):
    x, y = X[:15], np.array(list("aabac" * 3))
    refits = [
        PNN(0.3, priors=priors).fit(np.delete(x, i, 0), np.delete(y, i)).predict_proba(x)[i]
        for i in range(15)
    ]
    np.testing.assert_allclose(PNN(0.3, priors=priors).fit(x, y).leave_one_out(), refits, atol=1e-12)


def test_copies_are_left_out_together():
    x, y = np.tile(X[:100], (2, 1)), np.tile(np.random.default_rng(1).integers(0, 2, 100), 2)
    model = PNN().fit(x, y)
    assert model.spread_.min() > 0.05
    assert np.mean(model.leave_one_out().argmax(axis=1) == y) < 0.7


@pytest.mark.parametrize("noise", [0, 0.3])
def test_new_observations_of_a_few_cells_are_not_copies(noise):
    x = X.round()
    parity = x.sum(axis=1) % 2
    model = GRNN().fit(x, parity + noise * np.random.default_rng(1).normal(size=200))
    np.testing.assert_allclose(model.predict(x), parity, atol=0.15)


def test_a_table_with_text_is_fitted_saved_and_differentiated(tmp_path):
    table = pd.DataFrame({"a": X[:, 0], "kind": np.where(X[:, 1] > 0.5, "u", None)})
    model = GRNN(0.1).fit(table, Y)
    rbfjax.save(tmp_path / "grnn.rbf", model)
    for copy in (rbfjax.load(tmp_path / "grnn.rbf"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(table[["kind", "a"]]), model.predict(table))
        assert str(copy) == str(model)
    step = model.predict(table.assign(a=table.a + 1e-7)) - model.predict(table)
    np.testing.assert_allclose(model.input_gradients(table)[:, 0], step / 1e-7, atol=1e-4)


@pytest.mark.parametrize(("method", "y"), [("grnn", Y.round(2)), ("pnn", np.where(Y > 0, "up", "down"))])
def test_the_command_line_reaches_them(method, y, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}).to_csv("data.csv", index=False)
    assert cli.main(["fit", "data.csv", "--target", "y", "--method", method, "--out", "m.rbf"]) == 0
    assert rbfjax.load("m.rbf").score(pd.read_csv("data.csv")[["b", "a"]], y) > 0.95


def test_a_large_model_keeps_five_digits_near_and_far():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(5000, 3)), np.zeros(5000)])
    y, new = np.sin(3 * x[:, 0]), x[:200] + np.array([0.1, 0, 0, 1e4])
    model = GRNN(0.15).fit(x + 1e6, y + 1e6)
    expected = softmax(-cdist(new[:, :3], x[:, :3], "sqeuclidean") / 0.15**2, axis=1) @ y
    assert model.form_.stages[0].single
    np.testing.assert_allclose(model.predict(new + 1e6) - 1e6, expected, atol=3e-5)


def test_an_outlier_does_not_squeeze_its_column():
    x = X.copy()
    x[7, 0] = 1e6
    assert np.abs(GRNN().fit(x, Y).predict(X) - Y).mean() < 0.02


def test_settings_in_a_series_are_matched_by_name():
    table, labels = pd.DataFrame(X, columns=["a", "b"]), np.where(Y > 0, "up", "down")
    model = PNN(pd.Series({"b": 2e6, "a": 1e6}), priors=pd.Series({"up": 0.9, "down": 0.1})).fit(
        table, labels
    )
    np.testing.assert_allclose(model.spread_, [1e6, 2e6])
    np.testing.assert_allclose(model.predict_proba(table[:1]), [[0.1, 0.9]])


def test_targets_count_alike_whatever_their_units():
    y = np.c_[Y, X[:, 1]]
    np.testing.assert_allclose(GRNN().fit(X, y * [1e6, 1]).spread_, GRNN().fit(X, y).spread_, rtol=1e-6)


def test_one_huge_target_does_not_round_away_the_others():
    y = np.where(X[:, 0] == X[:, 0].max(), -1e9, Y)
    with jax.enable_x64():
        form = GRNN(0.1).fit(X, y).form_.stages[0]
        near = X[X[:, 0] < 0.3]
        np.testing.assert_allclose(dataclasses.replace(form, single=True)(near), form(near), atol=1e-4)
