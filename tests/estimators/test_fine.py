import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import rbfjax
from rbfjax import kernels
from rbfjax.estimators import RBFRegressor, fine
from rbfjax.estimators.bisection import bisect
from rbfjax.estimators.blurring import blurred
from rbfjax.estimators.patches import leaf_shares
from rbfjax.posterior import Prior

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
    assert cdist(layers.fine.centers, warp(inputs(X)) @ layers.fine.metric).min() > 1e-5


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


def test_leaving_a_fold_out_equals_refitting():
    u, y, fold = X[:120], ripples(X[:120] / 4)[:, None], np.arange(120) % 6
    rows = fine.FineRows(u, y, RNG.uniform(0.5, 2, 120), fold, y)
    cover = fine._Cover(Prior(np.eye(3), kernels.matern52, noise=0.01), rows, RNG)
    design, gram = (
        kernels.matern52(cdist(a, cover.centers) ** 2 + cover.softening) for a in (cover.v, cover.centers)
    )
    level, weighted = np.average(y[:, 0], weights=rows.weight), design.T * rows.weight * (fold > 0)
    expected = level + design @ np.linalg.solve(weighted @ design + 0.01 * gram, weighted @ (y - level))
    np.testing.assert_allclose(cover.solve(fold == 0, 120)[1][fold == 0], expected[fold == 0], atol=1e-5)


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
