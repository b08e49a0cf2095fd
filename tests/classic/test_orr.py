import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge

from experiments.problems import hermite
from rbfjax import ridge, selection
from rbfjax.classic import forward_selection, global_ridge, local_ridge, tree_rbf
from rbfjax.classic.orr.tree_rbf import tree_boxes
from rbfjax.classic.rows import read_rows

X, Y, NEW, TRUTH = hermite(np.random.default_rng(0))


def units(x, centers, spread):
    return np.exp(-cdist(x, centers, "sqeuclidean") / spread**2)


def hat(design, ridges):
    """The matrix from targets to fitted values, with a free bias."""
    a = np.column_stack([design, np.ones(len(design))])
    return a @ np.linalg.solve(a.T @ a + np.diag([*ridges, 0]), a.T)


def gcv(design, ridges):
    residual = np.eye(len(Y)) - hat(design, ridges)
    return len(Y) * np.sum((residual @ Y) ** 2) / np.trace(residual) ** 2


@jax.jit
def path_of(design, y, weight, ridges):
    path = selection.ridge_path(ridge.moments(design, y, weight))
    return selection.solve_path(path, ridges[0]), selection.path_errors(path, ridges, design, y, weight)


def test_the_path_equals_refitting_without_each_row():
    rng = np.random.default_rng(0)
    z, y, w, ridges = rng.normal(size=(20, 5)), rng.normal(size=(20, 2)), rng.random(20), np.array([0.3, 9])
    w[-1] = 0
    with jax.enable_x64(True):
        (weights, bias), errors = jax.tree.map(np.asarray, path_of(z, y, w, ridges))
    whole = Ridge(0.3).fit(z, y, w)
    np.testing.assert_allclose(np.vstack([weights, bias]), np.vstack([whole.coef_.T, whole.intercept_]))
    for alpha, score in zip(ridges, selection.leave_one_out(errors), strict=True):
        misses = [Ridge(alpha).fit(z, y, w * (np.arange(20) != i)).predict(z)[i] - y[i] for i in range(20)]
        assert score == pytest.approx(w @ np.mean(np.square(misses), axis=1) / 19)


def test_the_criteria_equal_their_definitions():
    centers, n = X[:12], len(Y)
    model = global_ridge(X, Y, centers=centers, spread=1.0, ridge=0.2, rescale=False)
    design = units(X, centers, 1.0)
    smoother = hat(design, [0.2] * 12)
    used, sse = np.trace(smoother), np.sum((Y - smoother @ Y) ** 2)
    np.testing.assert_allclose(model.predict(X), smoother @ Y)
    assert model.parameters == pytest.approx(used)
    assert model.path["gcv"][0] == pytest.approx(gcv(design, [0.2] * 12))
    assert model.path["bic"][0] == pytest.approx((n + (np.log(n) - 1) * used) / (n - used) * sse / n)

    contrasts = np.linalg.svd(np.ones((1, n)))[2][1:]
    shape, y = contrasts @ (np.eye(n) + design @ design.T / 0.2) @ contrasts.T, contrasts @ Y
    likelihood = multivariate_normal(cov=shape * (y @ np.linalg.solve(shape, y)) / (n - 1)).logpdf(y)
    assert model.path["evidence"][0] == pytest.approx(np.exp(-2 * likelihood / (n - 1)) / (2 * np.pi * np.e))


@pytest.mark.parametrize("criterion", selection.CRITERIA)
@pytest.mark.parametrize("method", [global_ridge, forward_selection, tree_rbf])
def test_every_criterion_recovers_the_curve_to_well_within_the_noise(method, criterion):
    model = method(X, Y, criterion=criterion)
    assert np.sqrt(np.mean((model.predict(NEW) - TRUTH) ** 2)) < 0.08


def test_local_ridges_lower_gcv_prune_and_are_each_optimal():
    model = local_ridge(X, Y, centers=np.linspace(-4, 4, 20), spread=0.8, sweeps=50, rescale=False)
    design = units(X, model.centers, 0.8)
    assert len(model.centers) < 20
    assert (np.diff(model.scores) < 1e-12).all()
    assert model.score == pytest.approx(gcv(design, model.ridges))
    np.testing.assert_allclose(model.predict(X), hat(design, model.ridges) @ Y)
    for unit in np.eye(len(model.ridges)):
        assert min(gcv(design, model.ridges * 3 ** (sign * unit)) for sign in (-1, 1)) > 0.999 * model.score


def test_forward_selection_without_a_ridge_adds_the_unit_that_refits_best():
    model = forward_selection(X, Y, spread=0.7, ridge=1e-12, criterion="loo", max_centers=3, rescale=False)
    design, chosen = units(X, X, 0.7), []
    for _ in range(3):
        errors = [
            np.sum((Y - hat(design[:, [*chosen, j]], [1e-12] * (len(chosen) + 1)) @ Y) ** 2)
            for j in range(100)
        ]
        chosen.append(np.argmin(errors))
    np.testing.assert_array_equal(model.centers, X[chosen])
    np.testing.assert_allclose(model.predict(X), hat(design[:, chosen], [0] * 3) @ Y)


def test_forward_selection_stops_at_the_criterions_minimum_and_finds_nothing_in_noise():
    model = forward_selection(X, Y)
    assert len(model.centers) == model.scores.argmin() < len(model.scores) - 1
    noise = np.random.default_rng(1).normal(size=100)
    assert forward_selection(X, noise).predict(NEW).std() < 0.2


def test_tree_boxes_split_where_the_target_jumps():
    x = np.arange(12.0)
    centers, halves = tree_boxes(read_rows(x, 1e-9 * (x > 3), rescale=True), 2)
    np.testing.assert_allclose(
        np.hstack([centers - halves, centers + halves]), [[0, 11], [0, 3.5], [3.5, 11]], atol=1e-6
    )


@pytest.mark.parametrize("method", [global_ridge, forward_selection])
def test_copies_of_the_rows_do_not_pass_for_evidence(method):
    doubled = method(np.vstack([X, X]), np.tile(Y, 2))
    np.testing.assert_allclose(doubled.predict(NEW), method(X, Y).predict(NEW), atol=1e-6)


def test_local_ridges_keep_lowering_gcv_on_data_without_noise():
    model = local_ridge(X, np.sin(X[:, 0]), centers=X[:20], spread=3.0)
    assert (model.scores[1:] < 1.001 * model.scores[:-1]).all()
    assert model.mse < model.score
