"""The iterative solve and the fast sum, against the dense solve and the plain sum."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import rbfjax
from rbfjax import kernels
from rbfjax._runtime.precision import in_float64
from rbfjax.interpolate import RBFInterpolator, dense, fit, implicit, iterative, multipole, schedule
from rbfjax.interpolate.expansion import GRADES, expansion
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
    st.sampled_from([("linear", 1), ("thin_plate", 2), ("cubic", 2), ("quintic", 2)]),
    st.sampled_from(["even", "clusters"]),
    st.integers(-3, 3),
    st.integers(0, 99),
)
def test_the_fast_sum_is_the_plain_sum(space, layout, exponent, seed):
    name, d = space
    sites, x = (survey(layout, d, n, seed + n) * 10.0**exponent for n in (900, 700))
    x[:100], x[100] = sites[0], 30 * 10.0**exponent
    kernel, weights = kernels.get(name), np.random.default_rng(seed).normal(size=900)
    matrix = kernel(cdist(x, sites, "sqeuclidean"))
    found = in_float64(lambda: multipole.FastSum.between(kernel, x, sites, GRADES[d][0])(weights))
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
    monkeypatch.setattr(iterative, "_PATIENCE", 0)
    model = RBFInterpolator(sites, field(sites))
    assert not iterated(model)
    np.testing.assert_allclose(model(sites), field(sites), atol=1e-9)
    monkeypatch.setattr(dense, "MAX_SITES", 1000)
    with pytest.raises(ValueError, match="stalled"):
        RBFInterpolator(sites, field(sites))


def test_derivatives_through_the_iteration_are_those_through_the_dense_solve():
    sites, x = survey("even", 2, 600), survey("even", 2, 5, 1)

    def total(sites, values, smoothing, tolerance):
        return (fit(sites, values, smoothing=smoothing, epsilon=2.0, tolerance=tolerance)(x) ** 2).sum()

    with jax.enable_x64():
        slopes = jax.jit(jax.value_and_grad(total, argnums=(0, 1, 2)), static_argnums=3)
        found, expected = (jax.tree.leaves(slopes(sites, field(sites), 1e-4, t)) for t in (1e-6, 0))
        program = str(slopes.trace(sites, field(sites), 1e-4, 1e-6).jaxpr)
    assert "callback" in program and "600,600" not in program  # No sum runs over all pairs.
    for ours, theirs in zip(map(np.asarray, found), map(np.asarray, expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * abs(theirs).max())


def test_the_fast_sum_has_second_derivatives_by_its_sites():
    sites, weights = survey("even", 1, 200), np.random.default_rng(1).normal(size=200)
    fast = multipole.FastSum.among(kernels.cubic, sites, GRADES[1][0])

    def curvature(sums):
        slopes = jax.grad(lambda sites: weights @ sums(sites))
        return np.asarray(
            jax.jit(lambda sites: jax.jvp(slopes, (sites,), (jax.numpy.cos(9 * sites),))[1])(sites)
        )

    with jax.enable_x64():
        found = curvature(lambda sites: implicit._sums(fast, np.zeros((0, 1)), sites, weights))
        expected = curvature(lambda sites: abs(sites - sites.T) ** 3 @ weights)
    np.testing.assert_allclose(found, expected, atol=1e-7 * abs(expected).max())


def test_the_pure_function_solves_densely_after_a_stall_or_says_why_not(monkeypatch):
    sites = survey("even", 1, 520)
    monkeypatch.setattr(iterative, "_PATIENCE", 0)
    with jax.enable_x64():
        np.testing.assert_allclose(fit(sites, field(sites), kernel="linear")(sites), field(sites), atol=1e-9)
        monkeypatch.setattr(dense, "MAX_SITES", 500)
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="stalled"):
            jax.block_until_ready(fit(sites, field(sites), kernel="linear"))


@pytest.mark.parametrize("layout", ["clusters", "lines", "nested"])
def test_the_tables_for_the_pure_function_have_shapes_that_any_sites_fit(layout):
    basis, even = expansion(kernels.thin_plate, 2, GRADES[2][0]), survey("even", 2, 4000)
    sites = even * 0.5 ** (np.arange(4000) % 30)[:, None] if layout == "nested" else survey(layout, 2, 4000)
    found, expected = (jax.tree.map(np.shape, schedule.bounded(s, basis, 8)) for s in (sites, even))
    assert found == expected


def test_an_accelerator_solves_densely_to_the_same_surface_and_errors(monkeypatch):
    sites, x = survey("even", 2, 600), survey("even", 2, 50, 1)
    expected = RBFInterpolator(sites, field(sites), smoothing=1e-3, tolerance=0)
    errors = expected.leave_one_out()
    monkeypatch.setattr(dense, "on_accelerator", lambda: True)
    monkeypatch.setattr(dense, "smoothed_matrix", None)
    model = RBFInterpolator(sites, field(sites), smoothing=1e-3, tolerance=0)
    np.testing.assert_allclose(model(x), expected(x), atol=1e-9)
    np.testing.assert_allclose(model.leave_one_out(), errors, atol=1e-9)


def test_small_jobs_do_not_import_jax():
    script = """
import sys, numpy as np
from rbfjax.interpolate import PartitionOfUnity, RBFInterpolator
x = np.random.default_rng(0).random((200, 2))
for model in RBFInterpolator(x, x[:, 0]), RBFInterpolator(x, x[:, 0], 30), PartitionOfUnity(x, x[:, 0]):
    assert abs(model(x / 2) - x[:, 0] / 2).max() < 1e-9 and abs(model.leave_one_out()).max() < 1e-9
assert "jaxlib" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
