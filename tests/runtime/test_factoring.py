import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.interpolate
from scipy.linalg import lapack

from rbfjax._runtime import factoring
from rbfjax.interpolate import RBFInterpolator

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(factoring, "MOST_COLUMNS", 70)


def positive_definite(n):
    a = RNG.normal(size=(n, 2 * n))
    return a @ a.T / n


@pytest.mark.parametrize("n", [70, 71, 77, 150])
def test_the_factor_by_panels_is_numpys(n):
    matrix = positive_definite(n)
    factor = factoring.cholesky_in_place(np.asfortranarray(np.tril(matrix)), clean=True)
    np.testing.assert_allclose(factor, np.linalg.cholesky(matrix), atol=1e-12)
    matrix[-1, -1] = -1
    assert factoring.cholesky_in_place(np.asfortranarray(matrix), clean=False) is None


def test_the_factor_by_halves_is_numpys_and_ends_in_nan_if_it_fails():
    matrix, cholesky = positive_definite(151), jax.jit(factoring.cholesky)
    np.testing.assert_allclose(cholesky(np.tril(matrix)), np.linalg.cholesky(matrix), atol=1e-4)
    matrix[0, 0] = -1
    assert np.isnan(cholesky(matrix)[-1, -1])


def test_a_wide_solve_and_its_gradient_are_those_of_jax():
    matrix, rhs = RNG.normal(size=(80, 80)) + 20 * np.eye(80), RNG.normal(size=(80, 2))
    with jax.enable_x64():
        ours, theirs = (
            jax.jit(jax.value_and_grad(lambda a, solve=solve: jnp.sum(solve(a, rhs) ** 2)))(matrix)
            for solve in (factoring.solve, jnp.linalg.solve)
        )
    np.testing.assert_allclose(ours[1], theirs[1], atol=1e-13)


def test_an_interpolator_gives_lapack_no_wide_matrix(monkeypatch):
    widths, dpotrf = [], lapack.dpotrf
    monkeypatch.setattr(lapack, "dpotrf", lambda a, **options: widths.append(len(a)) or dpotrf(a, **options))
    x, y, new = RNG.random((600, 2)), RNG.random(600), RNG.random((5, 2))
    expected = scipy.interpolate.RBFInterpolator(x, y)(new)
    np.testing.assert_allclose(RBFInterpolator(x, y)(new), expected, atol=1e-6)
    assert max(widths) <= 70


def test_the_lu_factors_of_24000_columns_do_not_end_the_process():
    script = """
import numpy as np
from scipy.linalg import lapack
from rbfjax._runtime.factoring import safe_threads
with safe_threads(24_000):
    lapack.dgetrf(np.eye(1200, 24_000, order="F"), overwrite_a=1)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
