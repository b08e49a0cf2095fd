"""What holds for every classical design."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest

from rbfjax import classic, cli

X = (
    np.random.default_rng(0).permutation(np.indices((6, 5)).reshape(2, -1).T) / 2
    + np.random.default_rng(1).integers(0, 16, (30, 2)) / 64
)
Y = np.sin(X).sum(axis=1)
NEW = X[:7] + 0.125
NAMES = [
    "newrbe",
    "newgrnn",
    "global_ridge",
    "local_ridge",
    "forward_selection",
    "tree_rbf",
    "two_stage",
    "som_rbf",
]
DESIGNS = {"newrb": partial(classic.newrb, goal=1e-3)} | {name: getattr(classic, name) for name in NAMES}


@pytest.fixture(params=DESIGNS)
def design(request):
    return DESIGNS[request.param]


def test_a_model_keeps_its_own_copy(design):
    x, y = X.copy(), Y.copy()
    model = design(x, y)
    before = model.predict(NEW)
    x *= 2
    y *= 2
    np.testing.assert_array_equal(model.predict(NEW), before)
    assert before.dtype == np.float64
    assert not jax.config.jax_enable_x64


def test_an_offset_in_the_inputs_changes_nothing(design):
    np.testing.assert_allclose(
        design(X + 1.7e9, Y).predict(NEW + 1.7e9), design(X, Y).predict(NEW), atol=1e-4
    )


@pytest.mark.parametrize("name", NAMES)
def test_the_scale_of_the_targets_changes_nothing(name):
    design = DESIGNS[name]
    np.testing.assert_allclose(
        design(X, Y * 2.0**-30).predict(NEW) * 2.0**30, design(X, Y).predict(NEW), atol=1e-5
    )
    np.testing.assert_allclose(design(X, np.full(30, 7)).predict(NEW), 7, rtol=1e-12)


def test_columns_shapes_and_bad_values(design):
    model = design(pd.DataFrame(X, columns=["a", "b"]), Y[:, None])
    np.testing.assert_array_equal(
        model.predict(pd.DataFrame(NEW[:, ::-1], columns=["b", "a"])), model.predict(NEW)
    )
    assert model.predict(NEW).shape == (7, 1)
    assert model.predict(NEW[:0]).shape == (0, 1)
    with pytest.raises(ValueError, match="y holds NaN at row 3"):
        design(X, np.where(np.arange(30) == 3, np.nan, Y))
    with pytest.raises(ValueError, match="x holds NaN at row 0"):
        model.predict([[np.nan, 0]])


@pytest.mark.filterwarnings("ignore:There are only")
def test_few_distinct_rows(design):
    np.testing.assert_allclose(design([[1, 2]], [3]).predict([[1, 2], [5, 5]]), 3)
    if design is not classic.newgrnn:
        x = np.uint8([[0, 9], [1, 9], [2, 9]] * 10)
        np.testing.assert_allclose(design(x, [1, 5, 2] * 10).predict(x[:3]), [1, 5, 2], atol=0.1)


def test_more_centers_than_inputs_are_reduced_aloud():
    with pytest.warns(UserWarning, match="from 10 to 3"):
        assert len(classic.two_stage([[0, 9], [1, 9], [2, 9]] * 10, [1, 5, 2] * 10, 10).centers) == 3


REGRESSION = ["newrb", "newrbe", "newgrnn", "ridge", "local-ridge", "forward", "tree", "two-stage", "som"]


@pytest.mark.parametrize("method", [*REGRESSION, "newpnn", "ppca"])
def test_the_command_line_reaches_every_method(method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = Y if method in REGRESSION else np.where(Y > 1.3, "high", "low")
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}).to_csv("data.csv", index=False)
    assert (
        cli.main(["fit", "data.csv", "--target", "y", "--method", method, "--holdout", "0", "--out", "m.rbf"])
        == 0
    )
    assert cli.main(["predict", "m.rbf", "data.csv", "--out", "p.csv"]) == 0
    predicted = pd.read_csv("p.csv")["prediction"]
    assert (np.corrcoef(predicted, y)[0, 1] if method in REGRESSION else np.mean(predicted == y)) > 0.85


def test_a_column_that_varies_only_by_rounding_is_constant():
    level, rounded = np.full(30, 0.1), np.resize([0.1, 0.3 - 0.2], 30)
    new = np.c_[NEW[:, 0], np.full(7, 0.1001)]
    for design in (classic.global_ridge, classic.tree_rbf):
        plain, noisy = (design(np.c_[X[:, 0], c], np.sin(X[:, 0])).predict(new) for c in (level, rounded))
        np.testing.assert_allclose(noisy, plain, atol=1e-3)


def test_the_search_over_spreads_survives_an_outlier():
    x = np.r_[[[1e4, 1e4]], X[1:]]
    np.testing.assert_allclose(classic.global_ridge(x, Y).predict(X[1:]), Y[1:], atol=0.1)


def test_the_centers_of_a_model_are_matched_by_name():
    table = pd.DataFrame(X, columns=["a", "b"])
    source = classic.newrb(table[["b", "a"]], Y, max_neurons=5)
    np.testing.assert_array_equal(classic.global_ridge(table, Y, centers=source).centers, X[source.indices])


@pytest.mark.parametrize("options", [{"centers": 10}, {"centers": [0, 1], "n_centers": 5}, {"ridge": [1, 2]}])
def test_a_misread_setting_is_refused(options):
    with pytest.raises(ValueError, match=r"n_centers|one number"):
        classic.global_ridge(X[:, 0], Y, **options)


@pytest.mark.filterwarnings("error")
def test_a_pure_form_warns_if_float32_falls_short():
    assert classic.newgrnn(X, Y).pure_form()(X[0]).shape == ()
    with pytest.warns(UserWarning, match="In float32"):
        classic.newrb(X, Y, spread=4, max_neurons=25).pure_form()
