import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge

import rbfjax
from rbfjax import centers, ridge, spreads
from rbfjax._runtime import tiling, xla
from tests.core import naive

KEY = jax.random.key(0)
X = np.random.default_rng(0).uniform(size=(301, 3))
Y = np.sin(3 * X[:, 0]) + np.cos(3 * X[:, 1])


@pytest.mark.parametrize("bias", [True, False])
def test_ridge_over_tiles_matches_scikit_learn(bias, x64, monkeypatch):
    monkeypatch.setattr(tiling, "CPU_TILE", 2**9)
    basis, y, weight = (
        rbfjax.make_basis(X[:12], 0.5),
        np.stack([Y, X[:, 2] ** 2], 1),
        (np.arange(301) > 50) * X[:, 0],
    )
    network = ridge.solve_weights(basis, X, y, 0.1, sample_weight=weight, bias=bias, linear=True)
    design = np.hstack([naive.activations(basis, X), X - network.origin])
    expected = Ridge(0.1, fit_intercept=bias).fit(design, y, weight)
    naive.assert_close(np.vstack([network.weights, network.linear]), expected.coef_.T, 1e-9)
    naive.assert_close(naive.predict(network, X), expected.predict(design), 1e-9)


@given(st.integers(0, 999), st.integers(1, 20))
def test_singular_systems_are_solved(seed, rank):
    root = np.random.default_rng(seed).normal(size=(40, rank)).astype("f4")
    matrix = root @ root.T
    naive.assert_close(matrix @ jax.jit(ridge.solve_psd)(matrix, matrix[0]), matrix[0], 1e-3)


def test_kmeans_is_as_good_as_scikit_learns_far_from_the_origin():
    found = naive.wide(centers.kmeans(KEY, X + 1000, 10)) - 1000
    inertia = cdist(X, found, "sqeuclidean").min(axis=1).sum()
    assert inertia < 1.15 * KMeans(10, n_init=3, random_state=0).fit(X).inertia_


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
@pytest.mark.parametrize("shape", [(5, 1), (40, 7), (3001, 64), (2, 5000)])
def test_first_smallest_matches_numpy_on_ties_infinities_and_nan(shape, backend, monkeypatch):
    if backend == "cpu" and jax.default_backend() != "cpu":
        pytest.skip("This form counts on a CPU's order of work.")
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    values = np.random.default_rng(0).choice([*range(-2, 20), np.inf, np.nan], (3, *shape)).astype("f4")
    values[0, 0], values[1, 0] = np.inf, np.nan
    expected = np.where(np.isnan(values), np.inf, values).argmin(axis=2)
    np.testing.assert_array_equal(jax.jit(jax.vmap(xla.first_smallest))(values), expected)
    np.testing.assert_array_equal(xla.first_smallest(values[0]), expected[0])


def test_kmeans_centers_move_with_their_rows():
    slope = jax.grad(lambda shift: centers.kmeans(KEY, X + shift, 10).mean())(0.0)
    assert slope == pytest.approx(1, rel=1e-4)


def test_samples_are_distinct_rows_of_positive_weight():
    drawn = np.asarray(centers.sample(KEY, np.arange(30.0), 15, sample_weight=np.arange(30) % 2))
    assert sorted(drawn[:, 0]) == list(range(1, 30, 2))


@given(st.integers(0, 999))
def test_spread_rules_match_brute_force(seed):
    points = np.random.default_rng(seed).normal(size=(9, 2))
    gaps = np.sort(cdist(points, points), axis=1)[:, 1:4]
    np.testing.assert_allclose(spreads.nearest(points, 3), np.sqrt(np.mean(gaps**2, axis=1)), rtol=1e-4)
    assert spreads.largest_distance(points) == pytest.approx(pdist(points).max() / 3, rel=1e-5)


def test_a_key_gives_the_same_network_in_either_precision():
    single = rbfjax.init(KEY, X, Y, 12)
    assert single.weights.dtype == np.float32
    with jax.enable_x64():
        double = jax.device_get(rbfjax.init(KEY, X, Y, 12))
    assert double.weights.dtype == np.float64
    naive.assert_close(single.centers, double.centers, 1e-5)
    assert np.mean((naive.predict(single, X) - Y) ** 2) < 0.05 * Y.var()


def test_padded_equals_unpadded():
    x, y, weight = np.vstack([X, 9 + X[:19]]), np.append(Y, Y[:19]), np.arange(320) < 301
    padded = rbfjax.init(KEY, x, y, 16, sample_weight=weight, n_active=12)
    naive.assert_close(rbfjax.predict(padded, X), naive.predict(rbfjax.init(KEY, X, Y, 12), X), 1e-3)


@pytest.mark.parametrize(
    ("layout", "shape"),
    [("shared", (1, 1)), ("feature", (1, 3)), ("center_feature", (5, 3)), ("rotated", (5, 3))],
)
def test_layouts(layout, shape):
    network = jax.eval_shape(lambda: rbfjax.init(KEY, X, Y[:, None], 5, spread="largest", layout=layout))
    assert (network.basis.log_spreads.shape, network.weights.shape) == (shape, (5, 1))
    assert (network.basis.shear is not None) == (layout == "rotated")


def test_more_centers_than_distinct_rows():
    x, y = np.arange(3.0), np.array([1.0, 5.0, 2.0])
    with pytest.warns(UserWarning, match="using 3"):
        few = rbfjax.init(KEY, x, y, 10)
    for network in few, rbfjax.init(KEY, np.tile(x, 10), np.tile(y, 10), 10):
        np.testing.assert_allclose(naive.predict(network, x[:, None]), y, atol=0.05)


def test_a_constant_target_is_exact():
    assert (rbfjax.predict(rbfjax.init(KEY, X, np.full(301, 7.0), 12), X) == 7).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": np.where(np.arange(301) == 7, np.nan, Y)}, "y holds NaN at row 7"),
        ({"y": Y[1:]}, "there are 301 rows"),
        ({"x": X + 1.7e9}, "float32 cannot tell"),
        ({"spread": -1.0}, "spread must be positive"),
        ({"ridge": -1.0}, "ridge must be zero or positive"),
        ({"centers": "grid"}, "centers must be one of"),
        ({"sample_weight": -Y}, "none negative"),
        ({"n_centers": 0}, "n_centers must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        rbfjax.init(KEY, **{"x": X, "y": Y} | arguments)
