"""The iterative solve and the fast sum, against the dense solve and the plain sum."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import rbfjax
from rbfjax import kernels
from rbfjax.interpolate import RBFInterpolator, dense, fit, iterative, multipole
from rbfjax.interpolate.expansion import GRADES
from rbfjax.interpolate.iterative import LargeSurface


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(iterative, "FEWEST_SITES", 500)
    monkeypatch.setattr(iterative, "MOST_EXACT", 500)
    monkeypatch.setitem(GRADES, 3, [grade._replace(leaf_size=16) for grade in GRADES[3]])


def survey(layout, d, n=1500, seed=0):
    rng = np.random.default_rng(seed)
    sites = rng.random((n, d))
    if layout == "clusters":
        return sites[rng.integers(8, size=n)] + rng.normal(size=(n, d)) * 10 ** rng.uniform(-2, -1, (n, 1))
    if layout == "lines":  # Tracks in 2-D, boreholes in 3-D.
        return np.c_[np.linspace(0, 1, n), sites[np.arange(n) % 15, 1:]]
    return sites * [1, 1, 0] if layout == "plane" else sites


def field(x):
    return np.sin(5 * x).sum(axis=1) + x[:, 0] ** 2


def iterated(model):
    return isinstance(model.form_.stages[0].form, LargeSurface)


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["linear", "thin_plate", "cubic", "quintic"]),
    st.integers(1, 2),
    st.sampled_from(["even", "clusters"]),
    st.integers(-3, 3),
    st.integers(0, 99),
)
def test_the_fast_sum_is_the_plain_sum(name, d, layout, exponent, seed):
    sites, x = (survey(layout, d, n, seed + n) * 10.0**exponent for n in (900, 700))
    x[:100], x[100] = sites[0], 30 * 10.0**exponent
    kernel, weights = kernels.get(name), np.random.default_rng(seed).normal(size=900)
    matrix = kernel(cdist(x, sites, "sqeuclidean"))
    found = multipole.FastSum(kernel, x, sites, GRADES[d][1], compiled=False)(weights)
    assert (abs(found - matrix @ weights) <= 1e-9 * abs(matrix) @ abs(weights)).all()


@pytest.mark.filterwarnings("ignore:The sites are too few")
@pytest.mark.parametrize(
    ("layout", "d", "options"),
    [
        ("even", 1, {"kernel": "linear"}),
        ("even", 2, {"epsilon": 30.0, "degree": 2}),
        ("even", 2, {"kernel": "quintic", "smoothing": 1e-6}),
        ("clusters", 2, {}),
        ("lines", 2, {"kernel": "cubic"}),
        ("lines", 2, {"smoothing": np.linspace(0, 0.1, 1500)}),
        ("lines", 3, {"kernel": "linear"}),
        ("clusters", 3, {"kernel": "linear", "smoothing": 0.1}),
        ("plane", 3, {"kernel": "linear", "degree": 1}),
    ],
)
def test_iteration_finds_the_dense_surface(layout, d, options):
    sites, x = survey(layout, d), survey("even", d, 2100, 1)
    values = np.c_[field(sites), 1e3 * field(sites[:, ::-1] / 2) + np.random.default_rng(2).normal(size=1500)]
    model, expected = (RBFInterpolator(sites, values, **options, tolerance=t) for t in (1e-6, 0))
    assert iterated(model) and not iterated(expected)
    assert (abs(model(x) - expected(x)).max(axis=0) < 1e-6 * np.ptp(values, axis=0)).all()


def test_derivatives_tolerances_files_and_errors(tmp_path):
    sites, x = survey("even", 2), survey("even", 2, 2100, 1)
    loose, model, expected = (
        RBFInterpolator(1e6 + sites, field(sites), kernel="cubic", tolerance=t) for t in (1e-3, 1e-9, 0)
    )
    x, span = 1e6 + x, np.ptp(field(sites))
    assert abs(model(x) - expected(x)).max() < 1e-9 * span < abs(loose(x) - expected(x)).max() < 1e-3 * span
    np.testing.assert_allclose(model.gradient(x), expected.gradient(x), atol=1e-5)
    np.testing.assert_allclose(model.hessian(x), expected.hessian(x), atol=1e-2)
    rbfjax.save(tmp_path / "model.rbf", model)
    np.testing.assert_array_equal(rbfjax.load(tmp_path / "model.rbf")(x), model(x))
    local, exact = model.leave_one_out(slice(200)), expected.leave_one_out(slice(200))
    assert np.std(exact) < np.std(local) < 1.5 * np.std(exact)


def test_a_stalled_iteration_is_solved_densely_or_explained(monkeypatch):
    sites = survey("even", 2)
    monkeypatch.setattr(iterative, "_conjugate_gradients", lambda times, _, rhs, aim: (0 * rhs, rhs))
    model = RBFInterpolator(sites, field(sites))
    assert not iterated(model)
    np.testing.assert_allclose(model(sites), field(sites), atol=1e-9)
    monkeypatch.setattr(dense, "MAX_SITES", 1000)
    with pytest.raises(ValueError, match="stalled"):
        RBFInterpolator(sites, field(sites))


def test_gradients_through_the_iteration_are_those_through_the_dense_solve():
    sites, x = survey("even", 2, 600), survey("even", 2, 5, 1)

    def total(sites, values, smoothing, tolerance):
        return (fit(sites, values, smoothing=smoothing, tolerance=tolerance)(x) ** 2).sum()

    with jax.enable_x64():
        slopes = jax.value_and_grad(total, argnums=(0, 1, 2))
        found, expected = (jax.tree.leaves(slopes(sites, field(sites), 1e-4, t)) for t in (1e-6, 0))
        assert "callback" in str(jax.make_jaxpr(lambda v: total(sites, v, 0.0, 1e-6))(field(sites)))
    for ours, theirs in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * abs(theirs).max())
