"""One surface through all the sites, and its leave-one-out errors.

On a CPU, large systems are made positive definite and factored in place by Cholesky, which takes half the
operations of LU. With Q an orthonormal basis of the tail and Π = I − QQᵀ, the weights solve
(ΠKΠ + c QQᵀ) w = Π values, for any c > 0.
"""

from functools import partial
from typing import Any

import numpy as np

from rbfjax._runtime import factoring
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import jax, jax_linalg, jnp
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.padding import pad_rows
from rbfjax._runtime.precision import in_float64
from rbfjax._runtime.threads import on_accelerator
from rbfjax.interpolate import surface
from rbfjax.interpolate.surface import TOLERANCE, Problem, Solved, kernel_matrix
from rbfjax.interpolate.tail import Tail, choose_tail
from rbfjax.kernels import KERNELS

_FEW_SITES = 512
_BLOCK = 512
# Beyond this, the matrix has more entries than LAPACK's 32-bit indices can count.
MAX_SITES = 46_000
_ALTERNATIVE = (
    "Use PartitionOfUnity, or neighbors=50, whose cost grows in step with the number of points. "
    "So does that of the default kernel and tolerance in up to three dimensions."
)

_compiled_kernel_matrix = jit(kernel_matrix)


def check_size(n: int, matrices: float = 1.1, alternative: str = _ALTERNATIVE) -> None:
    """Refuse a job that holds some n × n matrices, before it allocates any."""
    job, n_bytes = f"A dense fit to {n:,} points", 8.0 * n * n * matrices
    if n > MAX_SITES:
        raise MemoryError(f"{job} needs {n_bytes / 1e9:,.1f} GB; the limit is {MAX_SITES:,}. {alternative}")
    if n > _FEW_SITES:
        require_memory(n_bytes, job, alternative)


def solve(problem: Problem, *, leave_one_out: bool = False) -> Solved:
    """Fit all sites at once. Leaving out site i misses it by weightᵢ / (A⁻¹)ᵢᵢ (Rippa, 1999)."""
    n = len(problem.sites)
    check_size(n)
    if n <= _FEW_SITES and n * problem.sites.size <= 2**21 and not leave_one_out:
        return _solve_small(problem)
    tail = choose_tail(problem.sites, problem.degree)
    terms = tail(problem.sites)
    # Rounding leaves the matrix of a very wide kernel indefinite, where LU still gives an accurate surface.
    for method in (_on_device,) if on_accelerator() else (_cholesky, _lu):
        if (found := method(problem, terms, leave_one_out)) is not None:
            solved = _checked(problem, tail, *found)
            if solved.misses.max() <= TOLERANCE:
                break
    if solved.errors is not None:
        # The formula divides by 0 at a site without which the tail would lose a term.
        leverage = (np.linalg.qr(terms[:, terms.any(axis=0)])[0] ** 2).sum(axis=1)
        for row in np.flatnonzero(leverage > 1 - 1e-9):
            others = solve(problem.take(np.delete(np.arange(n), row))).surface
            solved.errors[row] = problem.values[row] - others(problem.sites[row, None])[0]
    return solved


def _solve_small(problem: Problem) -> Solved:
    tail, matrix, rhs = surface.system(problem)
    solved = surface.solve_system(problem, tail, matrix, rhs)
    if solved.misses.max() <= TOLERANCE / 100:
        return solved
    # On a matrix that is singular to rounding, LU's accuracy is luck. A trace of smoothing often does better.
    n = len(problem.sites)
    trace = 16 * np.finfo(float).eps * abs(kernel_matrix(problem, problem.sites[:1])).max()
    matrix[range(n), range(n)] += problem.kernel.sign * trace
    steadied = _checked(problem, tail, surface.solve_linear(matrix, rhs), None)
    return steadied if steadied.misses.max() < solved.misses.max() else solved


def _checked(problem: Problem, tail: Tail, solution: np.ndarray, inverse: np.ndarray | None) -> Solved:
    fitted, _, flat, _ = surface.assemble(problem, tail, solution)
    expected = problem.values - problem.diagonal[:, None] * fitted.weights
    misses = abs(fitted.evaluate(problem.sites) - expected).max(axis=1)
    return Solved(fitted, misses, flat, None if inverse is None else fitted.weights / inverse[:, None])


def smoothed_matrix(problem: Problem, border: int = 0, *, lower: bool = False) -> np.ndarray:
    """K + S in Fortran order, with a border of zeros; with `lower`, only what its lower triangle needs."""
    n = len(problem.sites)
    matrix = np.zeros((n + border, n + border), order="F")
    if n <= _FEW_SITES:
        matrix[:n, :n] = surface.in_numpy_tiles(
            lambda x: kernel_matrix(problem, x), problem.sites, problem.sites
        ).T
    else:
        # Square blocks have one shape, whatever the number of sites, and so one compiled program.
        spans = [slice(start, min(start + _BLOCK, n)) for start in range(0, n, _BLOCK)]
        blocks = [problem.take(pad_rows(np.arange(n)[span], _BLOCK)) for span in spans]
        for j, column in enumerate(spans):
            first = j if lower else 0
            with jax.enable_x64():
                parts = [_compiled_kernel_matrix(block, blocks[j].sites) for block in blocks[first:]]
            for row, part in zip(spans[first:], parts, strict=True):
                target = matrix[row, column]
                target[:] = np.asarray(part).T[: len(target), : target.shape[1]]
    matrix[range(n), range(n)] += problem.diagonal
    return matrix


def _cholesky(
    problem: Problem, terms: np.ndarray, invert: bool
) -> tuple[np.ndarray, np.ndarray | None] | None:
    """The solution and perhaps the diagonal of the inverse; None if the matrix is not positive definite."""
    from scipy.linalg import blas, lapack, qr

    kernel, (n, r) = problem.kernel, terms.shape
    used = terms.any(axis=0)
    if KERNELS.get(kernel.name) is not kernel or problem.degree < kernel.degree or used.sum() >= n:
        return None
    # Projecting would spread the rounding error of one site's huge smoothing over the others.
    size = abs(kernel_matrix(problem, problem.sites[:1])).max()
    if problem.smoothing.max() > 1e3 * (size + problem.smoothing.min()):
        return None
    matrix, sign = smoothed_matrix(problem, lower=True), kernel.sign
    q, triangle = qr(terms[:, used], mode="economic")
    kq = blas.dsymm(1.0, matrix, q, lower=1) if r else q
    if r:
        level = sign * (size + problem.smoothing.min())
        half = kq - q @ (q.T @ kq + level * np.eye(len(triangle))) / 2
        matrix = blas.dsyr2k(-sign, q, half, beta=sign, c=matrix, lower=1, overwrite_c=1)
    if (factor := factoring.cholesky_in_place(matrix, clean=invert)) is None:
        return None

    def project(a: np.ndarray) -> np.ndarray:
        return a - q @ (q.T @ a)

    weights = sign * project(lapack.dpotrs(factor, project(problem.values), lower=1)[0])
    coefficients = np.zeros((r, weights.shape[1]))
    coefficients[used] = np.linalg.solve(triangle, q.T @ problem.values - kq.T @ weights)
    solution = np.concatenate([weights, coefficients])
    if not invert:
        return solution, None
    # The inverse is ΠL⁻ᵀL⁻¹Π: its diagonal holds the squared lengths of the columns of L⁻¹Π.
    root = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
    if r:
        root = blas.dgemm(-1.0, blas.dgemm(1.0, root, q), q, beta=1.0, c=root, trans_b=1, overwrite_c=1)
    return solution, sign * np.einsum("ij,ij->j", root, root)


def _lu(problem: Problem, terms: np.ndarray, invert: bool) -> tuple[np.ndarray, np.ndarray | None]:
    from scipy.linalg import lapack

    n, r = terms.shape
    matrix = smoothed_matrix(problem, r)
    matrix[:n, n:], matrix[n:, :n], matrix[n:, n:] = terms, terms.T, np.diag(~terms.any(axis=0))
    with factoring.safe_threads(n + r):
        factor, pivots, _ = lapack.dgetrf(matrix, overwrite_a=1)
    # A pivot of exactly 0 is a rounding error's worth too small. The residual decides whether that mattered.
    zeros = np.flatnonzero(factor.diagonal() == 0)
    factor[zeros, zeros] = np.finfo(float).eps * abs(factor.diagonal()).max()
    solution = lapack.dgetrs(factor, pivots, surface.right_sides(problem.values, n + r))[0]
    if not invert:
        return solution, None
    return solution, lapack.dgetri(factor, pivots, lwork=64 * (n + r), overwrite_lu=1)[0].diagonal()[:n]


def _on_device(problem: Problem, terms: np.ndarray, invert: bool) -> tuple[np.ndarray, np.ndarray | None]:
    n = len(terms)
    require_memory(8.0 * n * n * (3 + invert), f"A dense fit to {n:,} points", _ALTERNATIVE, on_device=True)
    return in_float64(_compiled_lu, problem, terms, invert)


@partial(jit, static_argnames="invert")
def _compiled_lu(problem: Problem, terms: Any, invert: bool) -> tuple[Any, Any]:
    """`_lu` as one program."""
    factor, pivots = jax_linalg.lu_factor(
        surface.bordered(problem, kernel_matrix(problem, problem.sites), terms)
    )
    least = np.finfo(float).eps * abs(diagonal := factor.diagonal()).max()
    factor = jnp.fill_diagonal(factor, jnp.where(diagonal == 0, least, diagonal), inplace=False)
    solve = partial(jax_linalg.lu_solve, (factor, pivots))
    inverse = solve(jnp.eye(len(factor), len(terms))).diagonal() if invert else None
    return solve(surface.right_sides(problem.values, len(factor))), inverse
