"""Sweeps of the user's own pieces, against the same fits made by hand."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import mean_absolute_error, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeRegressor

import rbfjax
from rbfjax.sweeps import settings

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (90, 2)) * [1, 5]
Y = RNG.poisson(np.exp(3 + np.sin(2 * X[:, 0]))).astype(float)
SPLIT = np.arange(60), np.arange(60, 90)
Z = (X - X[:60].mean(axis=0)) / X[:60].std(axis=0)
KEY, MEAN, DEVIATION = jax.random.key(0), Y[:60].mean(), Y[:60].std()
TARGET = (Y[:60] - MEAN) / DEVIATION


def sweep(grid, y=Y, **options):
    return rbfjax.sweep(X, y, grid, folds=[SPLIT], **{"refit": False} | options)


def r2(predicted):
    return pytest.approx(1 - np.mean((np.array(predicted) - Y[60:]) ** 2) / Y.var(), abs=1e-3)


def test_every_argument_that_shapes_a_fit_is_a_setting():
    names = {*inspect.signature(rbfjax.init).parameters, *inspect.signature(rbfjax.train).parameters}
    given_by_the_sweep = {"key", "x", "y", "network", "sample_weight", "all_rows", "progress", "record_paths"}
    assert names - given_by_the_sweep <= {*settings.Settings._fields, "n_active", "stop_after"}
    [point] = settings.expand({"n_active": 3, "stop_after": 7, "learn": ("centers", "weights")}, None, 0)
    assert (settings.complete(point, False).n_centers, settings.complete(point, False).steps) == (3, 7)


def test_own_kernels_optimizers_penalties_and_learned_parts(tmp_path):
    kernel = jax.tree_util.Partial(lambda a, r2: (1 + r2) ** -a, 1.0)
    start = {"kernel": kernel, "centers": "sample", "spread": "largest", "bias": False}
    training = {"learn": ("kernel", "weights"), "penalty": lambda net: jnp.sum(net.centers**2), "steps": 8}
    grid = start | training | {"n_centers": 6, "optimizer": optax.lion, "learning_rate": [0.01, 0.1]}
    result = sweep(grid, out=tmp_path)
    network = rbfjax.init(KEY, Z[:60], TARGET, 6, **start)
    for row in result.table.itertuples():
        fit = rbfjax.train(network, Z[:60], TARGET, optax.lion(row.learning_rate), **training)
        assert row.score == r2(fit.network(Z[60:]) * DEVIATION + MEAN)
    assert result.best["kernel"] is kernel and rbfjax.sweeps.read(tmp_path).best["learn"] == "kernel+weights"
    with pytest.raises(ValueError, match=r"kernel.* has changed"):
        sweep(grid | {"kernel": jax.tree_util.Partial(kernel.func, 2.0)}, out=tmp_path)


def test_a_name_given_to_another_kernel_does_not_reuse_the_first():
    scores = []
    for other in ("gaussian", "cubic"):
        rbfjax.kernels.register("changing", rbfjax.kernels.get(other))
        own, built_in = sweep({"n_centers": 6, "kernel": ["changing", other]}).table["score"]
        scores.append(own - built_in)
    np.testing.assert_allclose(scores, 0, atol=1e-6)


def test_counts_are_fitted_as_counts_on_given_centers_and_the_model_is_saved(tmp_path):
    result = sweep({"loss": "poisson", "steps": 0, "centers": X[:5]}, refit=True)
    assert result.best_score == r2(
        np.exp(rbfjax.init(KEY, Z[:60], Y[:60], centers=Z[:5], loss="poisson")(Z[60:]))
    )
    np.testing.assert_allclose(result.model.centers_, X[:5], atol=1e-9)
    rbfjax.save(tmp_path / "best.rbf", result.model)
    rates = rbfjax.load(tmp_path / "best.rbf").predict(X)
    assert rates.shape == Y.shape and rates.mean() == pytest.approx(Y.mean(), rel=1e-3)


def test_early_stopping_never_sees_the_held_out_rows():
    grid = {"n_centers": 20, "validation_data": 0.3, "patience": [2, 50], "steps": 40}
    first, second = (sweep(grid, y) for y in (Y, np.append(Y[:60], -Y[60:])))
    pd.testing.assert_frame_equal(first.curves, second.curves)
    stopped, whole = first.curves.dropna().groupby("trial")["step"].max()
    assert stopped < whole == 40


def test_a_score_by_name_or_function_is_scikit_learn_s_and_errors_are_minimized():
    grid = {"n_centers": [1, 6]}
    predicted = rbfjax.init(KEY, Z[:60], TARGET, 6)(Z[60:]) * DEVIATION + MEAN
    for scoring in ("neg_mean_absolute_error", mean_absolute_error, lambda a, b: -np.abs(a - b).mean()):
        result = sweep(grid, scoring=scoring)
        assert result.best == {"n_centers": 6}
        assert result.best_score == pytest.approx(-mean_absolute_error(Y[60:], predicted), rel=1e-3)
    labels = np.where(Y + 10 * RNG.normal(size=90) > 20, "yes", "no")
    with pytest.raises(ValueError, match="needs probabilities"):
        sweep(grid, labels, scoring=roc_auc_score)
    outputs = rbfjax.init(KEY, Z[:60], np.eye(2)[1 * (labels[:60] == "yes")], 6)(Z[60:])
    expected = roc_auc_score(labels[60:], outputs[:, 1].clip(0, 1))
    assert sweep({"n_centers": 6}, labels, scoring="roc_auc").best_score == pytest.approx(expected, abs=0.01)


def test_a_scorer_takes_a_fold_that_lacks_a_category():
    frame = pd.DataFrame({"a": X[:, 0], "kind": ["p", "q", "r"] * 25 + ["s"] * 15})
    grid = {"n_centers": 6, "layout": "feature", "linear": True}
    table = rbfjax.sweep(frame, Y, grid, folds=[SPLIT], scoring="neg_root_mean_squared_error").table
    assert -table["score"][0] == pytest.approx(table["rmse"][0])


@pytest.mark.parametrize(
    ("estimator", "grid", "y", "scoring"),
    [
        (Ridge(), {"alpha": [100, 0.1]}, Y, "neg_mean_squared_error"),
        (LogisticRegression(), {"C": [1e-4, 1]}, np.where(Y > 20, "high", "low"), None),
    ],
)
def test_an_estimator_is_swept_as_by_grid_search(estimator, grid, y, scoring):
    peer = GridSearchCV(estimator, grid, cv=KFold(3), scoring=scoring).fit(X, y)
    result = rbfjax.sweep(X, y, grid, estimator=estimator, folds=KFold(3), scoring=scoring)
    assert result.best == peer.best_params_ and result.best_score == pytest.approx(peer.best_score_)
    np.testing.assert_array_equal(result.model.predict(X), peer.predict(X))


def test_an_estimator_gets_the_seeds_and_its_failures_are_recorded(tmp_path):
    tree = DecisionTreeRegressor(splitter="random")
    with pytest.warns(UserWarning, match="2 of 4 trials failed"):
        result = sweep({"max_depth": [-1, 3]}, estimator=tree, seeds=2, out=tmp_path)
    for row in result.table[2:].itertuples():
        by_hand = DecisionTreeRegressor(splitter="random", max_depth=3, random_state=row.seed)
        assert row.score == r2(by_hand.fit(X[:60], Y[:60]).predict(X[60:]))
    assert rbfjax.sweeps.read(tmp_path).best == {"max_depth": 3} and "max_depth" in result.table["failure"][0]
    with pytest.raises(ValueError, match="estimator has changed"):
        sweep({"max_depth": [-1, 3]}, estimator=DecisionTreeRegressor(), seeds=2, out=tmp_path)
    with pytest.raises(ValueError, match='Did you mean "max_depth"'):
        sweep({"max_dept": 1}, estimator=tree)
