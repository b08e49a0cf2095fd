"""Dense factorizations of any size.

In OpenBLAS, each thread of a Cholesky or LU factorization packs its whole share of the columns into a buffer
of fixed size, and writes past its end if they are too many: beyond about 22,000 with two threads on AVX2.
Products and triangular solves have no such limit.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np
import scipy

from rbfjax._runtime.callbacks import on_host
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, jax, jax_linalg, jnp
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.precision import dot, in_float64, in_numpy, is_numpy, namespace
from rbfjax._runtime.threads import on_accelerator, one_blas_thread

# The buffer holds 32 MiB, and with AVX-512 a column takes 384 doubles of it.
MOST_COLUMNS = 10_000
# A program that sums up a matrix and factors it holds this many. `train` comes to 4.6.
_COPIES = 5
# SciPy's LAPACK holds the interpreter's lock, and NumPy's does not, so threads give SciPy only small jobs.
_LOCKED_COLUMNS = 256


def safe_threads(n_columns: int) -> AbstractContextManager[None]:
    """The context in which LAPACK can factor a matrix this wide."""
    return one_blas_thread() if n_columns > MOST_COLUMNS else nullcontext()


def cholesky_in_place(matrix: np.ndarray, *, clean: bool) -> np.ndarray | None:
    """The lower factor, written over a Fortran-ordered matrix; None if that is not positive definite.

    With `clean`, the upper triangle becomes 0.
    """
    from scipy.linalg import blas, lapack

    if len(matrix) <= MOST_COLUMNS:
        factor, failed = lapack.get_lapack_funcs("potrf", [matrix])(
            matrix, lower=1, overwrite_a=1, clean=clean
        )
        return None if failed else factor
    width = MOST_COLUMNS // 10
    for start in range(0, len(matrix), width):
        done, panel = matrix[start:, :start], matrix[start:, start : start + width]
        panel -= (done[:width] @ done.T).T
        corner, failed = lapack.dpotrf(panel[:width], lower=1)
        if failed:
            return None
        panel[:width] = corner
        if len(panel) > width:
            panel[width:] = blas.dtrsm(1.0, corner, panel[width:], side=1, lower=1, trans_a=1)
        if clean:
            matrix[:start, start : start + width] = 0
    return matrix


def _require_room(matrix: Array, alternative: str) -> None:
    n_bytes = _COPIES * matrix.size * matrix.dtype.itemsize
    require_memory(n_bytes, f"Solving for {matrix.shape[-1]:,} weights", alternative, on_device=True)


def cholesky(matrix: Any) -> Any:
    """The factor of a matrix's lower triangle. It ends in NaN if that is not positive definite."""
    if is_numpy():
        if _LOCKED_COLUMNS < len(matrix) <= MOST_COLUMNS and matrix.dtype == float:
            with suppress(np.linalg.LinAlgError):
                return np.linalg.cholesky(matrix)
        elif (factor := cholesky_in_place(np.array(matrix, order="F"), clean=True)) is not None:
            return factor
        return np.full_like(matrix, np.nan)
    _require_room(matrix, "Use fewer centers.")
    if len(matrix) <= MOST_COLUMNS:
        return jax.lax.linalg.cholesky(matrix, symmetrize_input=False)
    half = len(matrix) // 2
    top = cholesky(matrix[:half, :half])
    left = jax.lax.linalg.triangular_solve(top, matrix[half:, :half], lower=True, transpose_a=True)
    bottom = cholesky(matrix[half:, half:] - dot(left, left.T))
    return jnp.block([[top, jnp.zeros_like(left.T)], [left, bottom]])


def raised(matrix: Any, added: Any) -> Any:
    """The matrix with a vector added to its diagonal."""
    if not is_numpy():
        return matrix + jnp.diag(added)
    matrix = matrix.copy()
    matrix.flat[:: len(matrix) + 1] += added
    return matrix


def solve_lower(factor: Any, rhs: Any, *, transposed: bool = False) -> Any:
    """L⁻¹ rhs, or L⁻ᵀ rhs, for NumPy or JAX arrays."""
    linalg, half = scipy.linalg if namespace(factor, rhs) is np else jax_linalg, len(factor) // 2
    if linalg is scipy.linalg and len(factor) > _LOCKED_COLUMNS:
        first, second = (slice(half), slice(half, None))[:: -1 if transposed else 1]
        solved, across = (
            np.empty(rhs.shape, factor.dtype),
            (factor.T if transposed else factor)[second, first],
        )
        solved[first] = solve_lower(factor[first, first], rhs[first], transposed=transposed)
        rest = rhs[second] - across @ solved[first]
        solved[second] = solve_lower(factor[second, second], rest, transposed=transposed)
        return solved
    return linalg.solve_triangular(factor, rhs, trans=int(transposed), lower=True, check_finite=False)


def invert_lower(factor: Any) -> Any:
    """L⁻¹, for NumPy or JAX arrays."""
    if namespace(factor) is np:
        return scipy.linalg.get_lapack_funcs("trtri", [factor])(factor, lower=1)[0]
    return solve_lower(factor, jnp.eye(len(factor), dtype=factor.dtype))


def on_default_device(function: Callable[..., Any], least_rows: int = 0) -> Callable[..., Any]:
    """For a function of NumPy's arrays and JAX's alike, which is given NumPy's and must return them.

    An accelerator runs it compiled, in the arguments' precision, if the first has `least_rows`. A CPU has
    LAPACK, and compiles nothing.
    """
    compiled = jit(function)

    def run(*arguments: Any) -> Any:
        if (not least_rows or len(arguments[0]) >= least_rows) and on_accelerator():
            return in_float64(compiled, *arguments)
        return in_numpy(function, *arguments)

    return run


def solve(matrix: Any, rhs: Any) -> Any:
    """`linalg.solve`, for NumPy or JAX arrays."""
    if namespace(matrix, rhs) is np:
        with safe_threads(matrix.shape[-1]):
            return np.linalg.solve(matrix, rhs)
    _require_room(matrix, "Use fewer points, or neighbors=50.")
    if matrix.shape[-1] <= MOST_COLUMNS or on_accelerator():
        return jnp.linalg.solve(matrix, rhs)

    return jax.lax.custom_linear_solve(
        lambda x: dot(matrix, x),
        rhs,
        lambda _, b: on_host(solve, b, matrix, b),
        lambda _, b: on_host(solve, b, matrix.mT, b),
    )


def inverse_factor(matrix: Any, added: Any, rhs: Any) -> tuple[Any, Any]:
    """L⁻¹ and (LLᵀ)⁻¹ rhs, for the factor L of a symmetric matrix with an addition to its diagonal.

    They are NaN unless that is positive definite. A NumPy matrix is written over.
    """
    if namespace(matrix) is not np:
        factor = cholesky(matrix + jnp.diag(added))
        return invert_lower(factor), jax_linalg.cho_solve((factor, True), rhs)
    from scipy.linalg import lapack

    matrix.flat[:: len(matrix) + 1] += added
    if (lower := cholesky_in_place(matrix.T, clean=True)) is None:
        return np.broadcast_to(np.nan, matrix.shape), np.full(rhs.shape, np.nan)
    solution = lapack.dpotrs(lower, rhs, lower=1)[0]
    return lapack.dtrtri(lower, lower=1, overwrite_c=1)[0], solution


def lower_gram(lower: Any) -> Any:
    """RᵀR for a lower triangle R. LAPACK takes a third of the time of a plain product."""
    if namespace(lower) is not np:
        return dot(lower.T, lower)
    from scipy.linalg import lapack

    half = lapack.dlauum(lower, lower=1)[0].T
    half.flat[:: len(half) + 1] /= 2
    return half + half.T
