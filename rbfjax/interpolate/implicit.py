"""The iterative solve for pure code. Its derivatives come from the equations, by one more solve.

The host sorts the sites into tables of known shapes. The sums and the iteration are the program's own.
"""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from rbfjax._runtime.callbacks import on_host
from rbfjax._runtime.deferred import jax, jnp
from rbfjax._runtime.operations import Operation
from rbfjax._runtime.precision import dot
from rbfjax._runtime.threads import one_blas_thread
from rbfjax.interpolate import dense, iterative, surface
from rbfjax.interpolate.expansion import Grade
from rbfjax.interpolate.iterative import Equations
from rbfjax.interpolate.multipole import FastSum
from rbfjax.interpolate.preconditioner import Pattern, Preconditioner, Reduction
from rbfjax.interpolate.surface import TOLERANCE, Problem, Surface
from rbfjax.interpolate.tail import choose_tail, product

# Derivatives rest on the weights, which are less exact than the surface that they give.
_FOR_DERIVATIVES = 1e-3


def solve(problem: Problem, tolerance: float) -> Surface:
    """The surface, in float64. If the iteration stalls, the host solves densely or says why it cannot."""
    n, d = problem.sites.shape
    tail = choose_tail(jax.lax.stop_gradient(problem.sites), problem.degree)
    scaled, terms = iterative.without_epsilon(problem), tail(problem.sites)
    fixed, fixed_terms = jax.lax.stop_gradient((scaled, terms))
    prepare = partial(_prepare, iterative.grades(d, 10 * tolerance * _FOR_DERIVATIVES)[0])
    stand_in = np.random.default_rng(0).random((n, d + terms.shape[1]))
    like = prepare(Problem(stand_in[:, :d], stand_in, np.zeros(n), 1.0, problem.kernel, 0), stand_in[:, d:])
    reduction, pattern, fast = on_host(prepare, like, fixed, fixed_terms)
    equations = Equations(fixed, reduction, Preconditioner(fixed, pattern))

    def times(solution: Any) -> Any:
        weights, coefficients = solution[:n], solution[n:]
        sums = jax.lax.map(partial(_sums, fast, np.zeros((0, d)), scaled.sites), weights.T).T
        values = sums + product(terms, coefficients) + problem.diagonal[:, None] * weights
        return jnp.concatenate(
            [values, product(terms.T, weights) + ~terms.any(axis=0)[:, None] * coefficients]
        )

    def inverse(_: Any, rhs: Any) -> Any:
        aim = iterative.MARGIN * tolerance * _FOR_DERIVATIVES
        columns, misses = jax.lax.map(partial(_solve_column, equations, fast, aim), rhs.T)
        stalled = misses.max() > max(TOLERANCE, tolerance)
        return on_host(_mended, rhs, columns.T, stalled, fixed, fixed_terms, rhs)

    rhs = surface.right_sides(problem.values, n + terms.shape[1])
    return surface.assemble(
        problem, tail, jax.lax.custom_linear_solve(times, rhs, inverse, symmetric=True)
    ).surface


def _prepare(grade: Grade, problem: Problem, terms: np.ndarray) -> tuple[Reduction, Pattern, FastSum]:
    with one_blas_thread():
        reduction = Reduction.of(terms)
        return (
            reduction,
            Pattern.of(problem, reduction, 1),
            FastSum.among(problem.kernel, problem.sites, grade),
        )


def _solve_column(equations: Equations, fast: FastSum, aim: float, rhs: Any) -> tuple[Any, Any]:
    """The bordered system's solution for any right-hand side, and its worst miss as a share of that."""
    problem, reduction, _ = equations
    values, moments = jnp.split(rhs, [len(problem.sites)])
    # Weights on the anchors meet the equations below the values, which leaves an interpolation.
    own = dot(moments, reduction.inverse)
    values -= dot(surface.kernel_matrix(problem.take(reduction.anchors), problem.sites), own)
    values -= problem.diagonal * (own := reduction.on_anchors(own))
    size = jnp.where(values.any(), abs(values).max(), 1)
    found = equations.iterate(fast, equations.right_side(values / size), aim)
    solution, misses = equations.solution(values / size, *found)
    return size * solution + jnp.pad(own, (0, len(moments))), misses.max()


def _mended(solution: np.ndarray, stalled: Any, problem: Problem, terms: np.ndarray, rhs: np.ndarray) -> Any:
    """The solution or, after a stall, the dense one. That is NaN if it misses too, as for fewer sites."""
    if not stalled:
        return solution
    remedy = (
        'The iteration stalled, as some sites are too close for this kernel. Add smoothing, or use "linear".'
    )
    dense.check_size(len(terms), 2.1, remedy)
    radial = surface.in_numpy_tiles(partial(surface.kernel_matrix, problem), problem.sites, problem.sites)
    matrix = surface.bordered(problem, radial, terms)
    del radial
    solution = surface.solve_linear(matrix, rhs)
    missed = abs(matrix @ solution - rhs).max() > TOLERANCE * abs(rhs).max()
    return np.nan * solution if missed else solution


def _sums(fast: FastSum, directions: Any, sites: Any, weights: Any) -> Any:
    """The fast sum at its own sites, differentiated along some directions."""
    leaves, structure = jax.tree.flatten(fast)
    return _OwnSums(structure)(sites, weights, directions, *leaves)[0]


@dataclasses.dataclass(frozen=True, eq=False)
class _OwnSums(Operation):
    """`_sums` for arrays that end in the leaves of a `FastSum`. Its matrix is symmetric, but for a sign."""

    structure: Any

    def run(self, *arrays: Any) -> list[Any]:
        _, weights, directions, *leaves = arrays
        return [self.structure.unflatten(leaves).field(weights)(directions)]

    def tangents(self, arrays: Sequence[Any], changes: dict[int, Any]) -> list[Any]:
        sites, weights, directions, *leaves = arrays
        sums = partial(_sums, self.structure.unflatten(leaves))

        def along(axis: tuple[Any, Any]) -> Any:
            """A site that moves does so as a query and as a center."""
            slopes, move = partial(sums, jnp.vstack([directions, axis[0]]), sites), axis[1]
            return move * slopes(weights) - slopes(move * weights)

        change = sums(directions, sites, changes[1]) if 1 in changes else jnp.zeros_like(weights)
        if 0 in changes:
            change += jax.lax.map(along, (jnp.eye(sites.shape[1]), changes[0].T)).sum(axis=0)
        return [change]

    def transposed(self, arrays: Sequence[Any], linear: list[int], cotangents: list[Any]) -> list[Any]:
        sites, _, directions, *leaves = arrays
        return self(sites, (-1) ** len(directions) * cotangents[0], directions, *leaves)
