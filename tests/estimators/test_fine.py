import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import rbfjax
from rbfjax import kernels
from rbfjax._runtime import factoring
from rbfjax.estimators import RBFClassifier, RBFRegressor, ensemble, fine
from rbfjax.estimators.bisection import bisect
from rbfjax.estimators.blurring import blurred
from rbfjax.estimators.patches import leaf_shares
from rbfjax.estimators.regressors import fit_patch

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-1, 1, (2400, 3)), RNG.uniform(-0.9, 0.9, (300, 3))


def ripples(x):
    return np.sin(9 * (x[:, 0] + x[:, 1])) * np.cos(7 * (x[:, 1] - x[:, 2]))


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fine, "_PATCH_ROWS", 700)
        return RBFRegressor(n_members=2, steps=20).fit(X, ripples(X))


def test_the_layer_resolves_what_the_ensemble_cannot_and_the_score_holds(model):
    coarse = RBFRegressor(n_members=2, steps=20, fine_layer=False).fit(X, ripples(X))
    assert 1 - model.score(NEW, ripples(NEW)) < 0.05 * (1 - coarse.score(NEW, ripples(NEW)))
    assert 0.98 < model.validation_score_ <= model.score(NEW, ripples(NEW))
    assert "Fine layer: 2,400 units" in str(model)


def test_it_is_saved_holds_no_row_and_does_not_depend_on_the_batch(model, tmp_path):
    rbfjax.save(tmp_path / "model.rbf", model)
    loaded, (inputs, body, _) = rbfjax.load(tmp_path / "model.rbf"), model.form_.stages
    np.testing.assert_allclose(
        [loaded.predict([row])[0] for row in NEW[:20]], model.predict(NEW)[:20], atol=1e-8
    )
    assert model.predict(NEW[:0]).shape == (0,)
    warp, layers = body.inner.stages
    assert cdist(layers.fine.centers, layers.fine.embedding(warp(inputs(X)))).min() > 1e-5


def test_it_has_no_seams_and_the_pure_form_has_its_gradients(model):
    line = np.linspace(-0.9, 0.9, 4001)[:, None] * [1, 0.8, -0.9]
    values, slopes = model.predict(line), model.input_gradients(line[::200]) @ (line[1] - line[0])
    assert abs(np.diff(values, 2)).max() < 3 * abs(np.diff(ripples(line), 2)).max()
    np.testing.assert_allclose(slopes, np.gradient(values)[::200], atol=1e-4)
    np.testing.assert_allclose(jax.jit(model.pure_form())(line[:16]), values[:16], atol=0.01)


def test_numpy_and_jax_agree_on_the_layer(model, x64):
    layer = model.form_.stages[1].inner.stages[1].fine
    found = layer(2 * NEW)
    assert type(found) is np.ndarray
    np.testing.assert_allclose(found, jax.jit(lambda layer, u: layer(u))(layer, 2 * NEW), atol=1e-8)


@pytest.mark.parametrize("accelerator", [False, True])
def test_leaving_a_fold_out_equals_refitting(accelerator, monkeypatch):
    monkeypatch.setattr(factoring, "on_accelerator", lambda: accelerator)
    monkeypatch.setattr(factoring, "_LOCKED_COLUMNS", 16)
    v, y, weight, held = X[:120], ripples(X[:120] / 4)[:, None], RNG.uniform(0.5, 2, 120), np.arange(120) < 19
    fit = fit_patch((v, y, weight), [np.flatnonzero(held)], NEW[:60], kernels.matern52, 1e-3)
    centers = NEW[fit.units]
    design, gram = (kernels.matern52(cdist(a, centers) ** 2) for a in (v, centers))
    # The normal equations give the ridge away.
    ridges = design.T @ (weight[:, None] * (y - fit.level - design @ fit.weights)) / (gram @ fit.weights)
    np.testing.assert_allclose(ridges, np.median(ridges), rtol=0.01)
    weighted = design.T * weight * ~held
    weights = np.linalg.solve(weighted @ design + np.median(ridges) * gram, weighted @ (y - fit.level))
    np.testing.assert_allclose(fit.held_out[held], (fit.level + design @ weights)[held], atol=1e-5)


def test_a_noisy_patch_keeps_fewer_units_than_an_exact_one():
    rows = X[:400] / 2, X[:400, :1], np.ones(400)
    noisy, exact = (fit_patch(rows, [], X[400:800] / 2, kernels.matern52, noise) for noise in (1, 1e-6))
    assert len(noisy.units) < 100 and len(exact.units) == 400


def test_jumps_along_columns_are_found_and_the_other_members_are_spared():
    def stairs(x):
        return np.floor(2.5 * x[:, 0]) % 2 + np.floor(2.5 * x[:, 1]) % 2 * (x[:, 2] > 0)

    x, new, calls = np.round(X[:500], 1), np.round(NEW, 1), []
    layered = RBFRegressor(steps=20).fit(x, stairs(x), progress=lambda *call: calls.append(call))
    coarse = RBFRegressor(steps=20, fine_layer=False).fit(x, stairs(x))
    assert 1 - layered.score(new, stairs(new)) < 0.6 * (1 - coarse.score(new, stairs(new)))
    assert layered.n_members_ == 2 and calls[-1] == (6, 6)


def test_few_rows_are_blended_where_a_plane_cuts_a_clump():
    v = np.column_stack([X[:, :2], 1000.0 * (np.arange(len(X)) % 3 == 0)])
    assert np.mean(leaf_shares(v, bisect(v, 1)[0]).max(axis=1) < 1) < 0.1


def test_equal_rows_are_not_parted_by_their_targets():
    leaves = bisect(np.zeros((400, 1)), 2)[1]
    assert all(abs(leaf.own.mean() - 200) < 40 for leaf in leaves)


def test_the_baseline_is_scored_when_spared_members_leave_rows_unread(monkeypatch):
    monkeypatch.setattr(ensemble, "MEMBER_ROWS", 400)
    model = RBFRegressor(steps=20).fit(X[:1200], ripples(X[:1200] / 2))
    assert model.n_members_ == 2 and abs(model.baseline_score_) < 0.1 < 0.9 < model.validation_score_


def test_two_groups_leave_none_to_learn_a_metric_from():
    model = RBFRegressor(steps=20).fit(X[:200], X[:200, 0] ** 2, groups=np.arange(200) % 2)
    assert model.validation_score_ > 0.9 and "Fine layer" not in str(model)


@pytest.mark.parametrize("n", [2, 4, 5])
def test_no_center_is_a_row_of_a_tiny_table(n):
    assert cdist(RBFClassifier().fit(X[:n], np.arange(n) % 2).centers_, X[:n]).min() > 1e-3


@given(st.integers(0, 2**31), st.integers(0, 4), st.integers(1, 6))
def test_leaves_part_the_rows_and_their_shares_add_up_to_one(seed, depth, d):
    v = np.random.default_rng(seed).normal(size=(200, d))
    planes, leaves = bisect(v, depth)
    shares = leaf_shares(v, planes)
    assert sorted(np.concatenate([leaf.own for leaf in leaves])) == list(range(200))
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert all((shares[leaf.own, index] > 0.49**depth - 1e-9).all() for index, leaf in enumerate(leaves))


def test_no_blurred_point_falls_on_a_grid_with_repeats():
    grid = np.repeat(np.arange(50.0), 3)[:, None]
    assert cdist(blurred(grid, 50, np.random.default_rng(0)), grid).min() > 0
