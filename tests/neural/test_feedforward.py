import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbfjax.cli import main
from rbfjax.neural import newff, patternnet, perceptron
from rbfjax.neural.fitting import hold_out
from rbfjax.training import Damping, Stop

X, FRESH = np.split(np.random.default_rng(0).random((320, 2)), [120])
CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def hills(x):
    return np.sin(3 * x[:, 0]) + np.cos(3 * x[:, 1])


@pytest.fixture(scope="module")
def model():
    return newff(pd.DataFrame(X, columns=["a", "b"]), hills(X), goal=1e-6)


def test_newff_learns_and_reports_in_the_targets_units(model):
    assert np.sqrt(np.mean((model.predict(FRESH) - hills(FRESH)) ** 2)) < 0.01
    squares, held = (model.predict(X) - hills(X)) ** 2, hold_out(np.arange(120), 0.15, 0)
    np.testing.assert_allclose(
        [model.training.loss, model.training.score], [squares[~held].mean(), squares[held].mean()]
    )


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_change_nothing(model, scale):
    units, offset = np.array([1e-3, 1e4]), np.array([0, 1.7e9])
    other = newff(X * units + offset, scale * hills(X), goal=1e-6 * scale**2)
    np.testing.assert_allclose(other.predict(FRESH * units + offset) / scale, model.predict(FRESH), atol=1e-5)


def test_constant_columns_and_targets():
    assert (newff(X, np.full(120, 7.0)).predict(FRESH) == 7).all()
    flat = newff(X * [1, 0], hills(X))
    np.testing.assert_array_equal(flat.predict(FRESH), flat.predict(FRESH * [1, 0]))


def test_rows_of_weight_zero_change_nothing(model):
    weighted = newff(
        np.r_[X, [[50, 50]]], np.r_[hills(X), 1e6], goal=1e-6, sample_weight=np.arange(121) < 120
    )
    np.testing.assert_array_equal(weighted.predict(FRESH), model.predict(FRESH))


def test_validation_stops_and_keeps_the_best_epoch():
    training = newff(X, np.random.default_rng(1).normal(size=120)).training
    assert training.stop == Stop.VALIDATION
    assert training.best_epoch == training.validation_history.argmin() == training.epochs - 6


@pytest.mark.parametrize("optimizer", ["lm", Damping(1e-30, 0.1, 10.0)])
def test_a_rank_deficient_problem_never_gets_worse(optimizer):
    x, y = np.repeat(np.arange(5.0)[:, None], 2, axis=1), np.array([0.0, 1, 0, 2, 1])
    model = newff(x, y, 20, epochs=500, optimizer=optimizer)
    assert (np.diff(model.training.history) <= 0).all()
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(model.network))
    assert model.training.stop in (Stop.CONVERGED, Stop.GOAL)
    np.testing.assert_allclose(model.predict(x), y, atol=1e-8)


def test_columns_and_shapes(model):
    swapped = pd.DataFrame(FRESH[:, ::-1], columns=["b", "a"])
    np.testing.assert_array_equal(model.predict(swapped), model.predict(FRESH))
    assert model.predict(FRESH[:0]).shape == (0,)
    assert newff(X, hills(X)[:, None]).predict(FRESH).shape == (200, 1)
    assert not jax.config.jax_enable_x64


def test_the_pure_form_has_the_functions_slope(model):
    slope = jax.jit(jax.grad(model.pure_form()))(np.array([0.3, 0.6]))
    np.testing.assert_allclose(slope, [3 * np.cos(0.9), -3 * np.sin(1.8)], atol=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": (1000, 1000)}, 'optimizer="lbfgs"'),
        ({"hidden": 2.5}, "whole number"),
        ({"activation": "tansig"}, "one of"),
        ({"optimizer": "trainlm"}, "one of"),
        ({"validation_fraction": 15}, "below 1"),
        ({"goal": -1}, "positive"),
        ({"sample_weight": np.ones(3)}, "120 rows"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        newff(X, hills(X), **settings)


def test_matlabs_row_vectors_are_refused():
    with pytest.raises(ValueError, match="Rows are samples"):
        newff(X[None, :, 0], hills(X)[None])


@given(st.lists(st.integers(0, 3), min_size=1, max_size=60), st.floats(0, 0.99), st.integers(0, 9))
def test_holding_out_leaves_every_class_to_train_on(strata, share, seed):
    strata = np.array(strata)
    held = hold_out(np.arange(len(strata)), share, seed, strata)
    assert set(strata[~held]) == set(strata)
    assert held.sum() <= share * len(strata) + 1e-9


def test_patternnet_solves_xor_with_text_labels():
    labels = ["no", "yes", "yes", "no"]
    model = patternnet(CORNERS, labels)
    assert model.predict(CORNERS).tolist() == labels
    np.testing.assert_allclose(model.predict_proba(CORNERS), [[1, 0], [0, 1], [0, 1], [1, 0]], atol=0.1)


def test_a_perceptron_separates_and_but_not_xor():
    model = perceptron(CORNERS, ["off", "off", "off", "on"])
    assert model.predict(CORNERS).tolist() == ["off", "off", "off", "on"]
    assert (CORNERS @ model.weights + model.bias > 0).ravel().tolist() == [False, False, False, True]
    with pytest.warns(UserWarning, match="25.0% of the rows"):
        perceptron(CORNERS, [0, 1, 1, 0])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, 1, 1, 1], "only"),
        ([0, 1, np.nan, 0], "row 2"),
        (["a", None, "b", "a"], "missing"),
        (CORNERS, "one-hot"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        patternnet(CORNERS, labels)


def test_the_command_line_fits_and_predicts(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": hills(X)}).to_csv("d.csv", index=False)
    assert main("fit d.csv --target y --method mlp --set goal=1e-6 --holdout 0 --out m.rbf".split()) == 0  # noqa: SIM905
    assert main(["predict", "m.rbf", "d.csv", "--out", "p.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("p.csv")["prediction"], model.predict(X), atol=1e-4)
