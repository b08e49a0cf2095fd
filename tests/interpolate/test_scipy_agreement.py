"""RBFInterpolator against SciPy's, over every setting that they share."""

import numpy as np
import pytest
import scipy.interpolate
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from rbfjax.interpolate import RBFInterpolator, anchored, dense, halton, local

MINIMUM_DEGREE = {
    "linear": 0,
    "thin_plate_spline": 1,
    "cubic": 1,
    "quintic": 2,
    "multiquadric": 0,
    "inverse_multiquadric": -1,
    "inverse_quadratic": -1,
    "gaussian": -1,
}


def assert_agrees(sites, values, x, **options):
    expected = scipy.interpolate.RBFInterpolator(sites, values, **options)(x)
    found = RBFInterpolator(sites, values, **options)(x)
    assert found.shape == expected.shape and found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8 * abs(expected).max())


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=250)
@given(
    seed=st.integers(0, 2**32 - 1),
    d=st.sampled_from([1, 2, 3, 6]),
    kernel=st.sampled_from(list(MINIMUM_DEGREE)),
    degree=st.sampled_from([None, -1, 0, 1, 2, 3]),
    smoothing=st.sampled_from(["none", "scalar", "each", "some"]),
    neighbors=st.sampled_from([None, None, 1, 12, 25, 500]),
    shape=st.sampled_from([(), (1,), (3,), (2, 2)]),
    is_complex=st.booleans(),
    scale=st.sampled_from([1e-3, 1.0, 1e3]),
    offset=st.sampled_from([0.0, 1e4]),
)
def test_any_well_posed_problem(
    seed, d, kernel, degree, smoothing, neighbors, shape, is_complex, scale, offset
):
    rng, n = np.random.default_rng(seed), 40
    sites, x = scale * (offset + halton(n, d)), scale * (offset + rng.uniform(-0.1, 1.1, (9, d)))
    values = rng.normal(size=(n, *shape)) + (1j * rng.normal(size=(n, *shape)) if is_complex else 0)
    amounts = {"none": 0.0, "scalar": 0.3, "each": rng.random(n), "some": rng.integers(2, size=n) * 2.0}
    options = {"kernel": kernel, "degree": degree, "smoothing": amounts[smoothing], "neighbors": neighbors}
    options["epsilon"] = rng.uniform(0.6, 1) * n ** (1 / d) / scale
    try:
        reference = scipy.interpolate.RBFInterpolator(sites, values, **options)(x)
    except ValueError:
        assume(False)
    # A problem is well posed if the order of its rows does not matter to SciPy itself.
    flipped = options | {"smoothing": np.flip(options["smoothing"])}
    again = scipy.interpolate.RBFInterpolator(sites[::-1], values[::-1], **flipped)(x)
    assume(abs(again - reference).max() < 1e-10 * abs(reference).max() and abs(reference).max() < 1e4)
    assert_agrees(sites, values, x, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", MINIMUM_DEGREE)
@pytest.mark.parametrize("degree", [None, -1])
def test_the_cholesky_solver_and_its_fallback(kernel, degree, monkeypatch):
    monkeypatch.setattr(dense, "_FEW_SITES", 0)
    monkeypatch.setattr(dense, "_BLOCK", 32)
    rng, sites = np.random.default_rng(0), halton(70)
    values = np.sin(3 * sites) + 1j * sites[:, ::-1]
    for smoothing in (0.0, rng.random(70), np.where(np.arange(70) == 5, 1e14, 0)):
        options = {"kernel": kernel, "degree": degree, "epsilon": 6.0, "smoothing": smoothing}
        assert_agrees(sites, values, rng.random((20, 2)), **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("neighbors", [None, 30])
def test_jobs_large_enough_to_be_compiled(neighbors, monkeypatch):
    monkeypatch.setattr(local, "_LARGE_JOB", 0)
    rng = np.random.default_rng(1)
    sites = rng.random((700, 2))
    assert_agrees(sites, np.sin(5 * sites).sum(axis=1), rng.random((3000, 2)), neighbors=neighbors)


@pytest.mark.parametrize(
    "options", [{"kernel": "linear"}, {"kernel": "gaussian", "epsilon": 9, "degree": -1}]
)
def test_the_compiled_local_solver_is_used_and_agrees(options, monkeypatch):
    solved, solve = [], anchored.solve
    monkeypatch.setattr(local, "_LARGE_JOB", 0)
    monkeypatch.setattr(anchored, "solve", lambda *batch: solved.append(solve(*batch)) or solved[-1])
    rng = np.random.default_rng(4)
    values, smoothing = rng.normal(size=(90, 2)), 1e-4 * rng.integers(2, size=90)
    assert_agrees(halton(90), values, rng.random((50, 2)), neighbors=20, smoothing=smoothing, **options)
    assert solved and None not in solved


def test_ties_between_neighbors_on_a_grid():
    sites = np.mgrid[:12, :12].reshape(2, -1).T
    assert_agrees(sites, np.random.default_rng(2).normal(size=144), sites[:60] + 0.5, neighbors=9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("neighbors", [None, 12])
def test_smoothed_repeats(neighbors):
    rng = np.random.default_rng(3)
    sites = np.concatenate([halton(30), halton(10)])
    smoothing = np.concatenate([[0.0], rng.uniform(0.1, 1, 39)])
    assert_agrees(sites, rng.normal(size=40), rng.random((20, 2)), smoothing=smoothing, neighbors=neighbors)


def test_a_degree_below_the_minimum_warns_as_in_scipy():
    sites = halton(20)
    with pytest.warns(UserWarning, match="should not be below 1") as caught:
        assert_agrees(sites, sites[:, 0] ** 2, sites + 0.01, degree=0)
    assert len(caught) == 2
