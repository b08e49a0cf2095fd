import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import rbfjax
from experiments.problems import hermite
from rbfjax.classic import global_ridge, newrb, newsom, one_against_all, ppca_rbf, som, two_stage

SQUARE = np.random.default_rng(0).random((250, 2))


@pytest.fixture(scope="module")
def sheet():
    return newsom(SQUARE)


def test_an_epoch_moves_each_center_to_a_neighborhood_weighted_mean():
    places, centers, w = som.grid((2, 3)), np.vstack([SQUARE[:5], [9, 9]]), np.linspace(0, 1, 250)
    pull = np.exp(-cdist(places, places, "sqeuclidean") / 2 / 0.8**2)[:, cdist(SQUARE, centers).argmin(1)] * w
    moved = som.epoch(centers, places, SQUARE, w, 0.8)
    np.testing.assert_allclose(moved, pull @ SQUARE / pull.sum(1, keepdims=True), rtol=1e-4)


def test_a_sheet_unfolds_over_a_square(sheet):
    distances = cdist(SQUARE, sheet.centers)
    np.testing.assert_array_equal(sheet.predict(SQUARE), distances.argmin(1))
    assert sheet.quantization_error(SQUARE) == pytest.approx(distances.min(1).mean())
    assert sheet.quantization_error(SQUARE) < 0.38 / np.sqrt(40)  # That of an even hexagonal lattice.
    assert sheet.topographic_error(SQUARE) < 0.1


def test_a_line_sorts_itself_whatever_the_offset():
    centers = newsom(1.7e9 + np.arange(30), 6).centers.ravel() - 1.7e9
    assert (np.diff(centers) > 3).all()
    np.testing.assert_allclose(centers, newsom(np.arange(30), 6).centers.ravel(), atol=1e-5)


def test_the_u_matrix_averages_over_the_six_neighbors(sheet):
    near = np.isclose(cdist(sheet.places, sheet.places), 1)
    assert near.sum(1).max() == 6
    np.testing.assert_allclose(
        sheet.u_matrix, (cdist(sheet.centers, sheet.centers) * near).sum(1) / near.sum(1)
    )


def test_a_map_is_saved_drawn_and_used_for_centers(sheet, tmp_path):
    rbfjax.save(tmp_path / "map.rbf", sheet)
    loaded = rbfjax.load(tmp_path / "map.rbf")
    np.testing.assert_array_equal(loaded.predict(SQUARE), sheet.predict(SQUARE))
    ax = rbfjax.plot.u_matrix(loaded, SQUARE, np.where(SQUARE[:, 0] > 0.5, "$a", "b"))
    np.testing.assert_array_equal(ax.collections[0].get_array(), sheet.u_matrix)
    assert {text.get_text() for text in ax.texts} == {r"\$a", "b"}
    model = two_stage(SQUARE, np.sin(3 * SQUARE).sum(1), centers=sheet)
    np.testing.assert_array_equal(model.centers, sheet.centers)
    assert model.mse < 1e-5


def test_the_path_and_the_growth_are_drawn():
    x, y, _, _ = hermite(np.random.default_rng(0))
    ridged, grown = global_ridge(x, y, spread=0.5), newrb(x, y, 0.012)
    np.testing.assert_array_equal(rbfjax.plot.ridge_path(ridged).lines[0].get_ydata(), ridged.path["loo"])
    np.testing.assert_array_equal(rbfjax.plot.growth(grown).lines[0].get_ydata(), grown.errors)


def test_descent_reaches_the_solved_weights():
    x, y, new, _ = hermite(np.random.default_rng(0))
    units = np.array([1e6, 1e-3])
    solved, descended = (
        two_stage(x, y[:, None] * units, 10, overlap=1, ridge=0.1, weights=way)
        for way in ("solve", "descent")
    )
    np.testing.assert_allclose(descended.predict(new) / units, solved.predict(new) / units, atol=0.02)
    assert descended.learning_curve_["training"][0] == pytest.approx(1)


def test_ppca_gives_posterior_means_and_classifies(tmp_path):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(200, 2))
    x = 5 + latent @ rng.normal(size=(2, 30)) + 0.3 * rng.normal(size=(200, 30))
    y = np.where(np.hypot(*latent.T) > 1.2, "out", "in")
    model, pca = ppca_rbf(x[:100], y[:100], 2, rescale=False), PCA(2).fit(x[:100])
    loadings = pca.components_.T * np.sqrt(pca.explained_variance_ - pca.noise_variance_)
    posterior = (x - pca.mean_) @ np.linalg.solve(pca.get_covariance(), loadings)
    np.testing.assert_allclose(model.transform(x), posterior, atol=1e-8)
    rbfjax.save(tmp_path / "ppca.rbf", model)
    assert np.mean(rbfjax.load(tmp_path / "ppca.rbf").predict(x[100:]) == y[100:]) > 0.88
    np.testing.assert_allclose(model.pure_form()(x), model.decision_function(x), atol=0.02)


def test_any_design_classifies():
    x, y = np.arange(30), np.array(list("abc")).repeat(10)
    assert one_against_all(global_ridge, x, y).predict([3, 15, 26]).tolist() == ["a", "b", "c"]
