"""The quick way to solve a large batch of small problems: one compiled program around Cholesky.

A few anchor sites (a) determine the tail. With L their Lagrange polynomials at the other sites (o), the
others' weights u solve a positive definite system (Beatson, Light and Billings, 2001):

    (Kₒₒ − LKₐₒ − KₒₐLᵀ + LKₐₐLᵀ) u = valuesₒ − L valuesₐ,    and the anchors' weights are −Lᵀu.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from rbfjax import kernels
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, jax, jax_linalg, jnp
from rbfjax._runtime.precision import dot, in_float64
from rbfjax._runtime.pytrees import map_arrays
from rbfjax.interpolate.surface import Problem, Solved, Surface, kernel_matrix
from rbfjax.interpolate.tail import Tail, box_tail, count_monomials

# The program is written out term by term, which pays for a tail this short.
_MOST_TERMS = 10
# With a smaller pivot among the anchors, or a larger miss, the general solver takes over.
_SMALLEST_PIVOT = 1e-3
_LARGEST_MISS = 1e-8


class _Reduced(NamedTuple):
    """A problem with its anchors first, and the system for its other sites."""

    problem: Problem
    tail: Tail
    polynomials: Array  # Lagrange's, as coefficients in the tail: (anchors, terms).
    lagrange: Array  # Lᵀ.
    anchor_rows: Array  # Of K + S.
    matrix: Array
    rhs: Array
    pivot: Array


def solve(batch: Problem, count: int) -> Solved | None:
    """The first `count` surfaces; None if flat or ill-conditioned sites need the general solver."""
    _, n, d = batch.sites.shape
    if batch.degree < batch.kernel.degree or count_monomials(d, batch.degree) > min(_MOST_TERMS, n - 1):
        return None
    *parts, misses = map_arrays(lambda a: a[:count], in_float64(_solve, batch))
    if not misses.max() < _LARGEST_MISS:
        return None
    sites, weights, tail, coefficients = parts
    fitted = Surface(sites, weights, tail, coefficients, batch.epsilon, batch.kernel)
    return Solved(fitted, misses[:, None], np.zeros(count, bool))


@jit
def _solve(batch: Problem) -> tuple[Any, ...]:
    kernel = vectorized(batch.kernel)

    def reduce(sites: Array, values: Array, smoothing: Array) -> _Reduced:
        return _reduce(Problem(sites, values, smoothing, batch.epsilon, kernel, batch.degree))

    reduced = jax.vmap(reduce)(batch.sites, batch.values, batch.smoothing)
    # One system at a time: JAX's batched LAPACK calls can deadlock when several threads make them.
    u = jax.lax.map(_cholesky_solve, (reduced.matrix, reduced.rhs))
    return jax.vmap(_expand)(reduced, u)


def _reduce(problem: Problem) -> _Reduced:
    tail = box_tail(problem.sites, problem.degree)
    order, polynomials, pivot = _anchors_first(tail(problem.sites))
    problem, r = problem.take(order), len(polynomials)
    anchors, others = problem.take(slice(r)), problem.take(slice(r, None))
    lagrange = _short_product(polynomials.T, tail(others.sites).T)
    rows = kernel_matrix(problem, anchors.sites) + jnp.eye(r, len(order)) * problem.diagonal
    half = rows[:, r:] - _short_product(rows[:, :r], lagrange) / 2
    # The barrier keeps XLA from working these out again for every entry of the matrix.
    others, lagrange, half = jax.lax.optimization_barrier((others, lagrange, half))
    removed = _short_product(lagrange, half) + _short_product(half, lagrange)
    sign = problem.kernel.sign
    matrix = (
        sign * (kernel_matrix(others, others.sites) - removed) + jnp.eye(len(order) - r) * others.smoothing
    )
    rhs = sign * (others.values - _short_product(lagrange, anchors.values))
    return _Reduced(problem, tail, polynomials, lagrange, rows, matrix, rhs, pivot)


def _cholesky_solve(system: tuple[Array, Array]) -> Array:
    matrix, rhs = system
    # The matrix is symmetric, and its transpose is in LAPACK's order already.
    return jax_linalg.cho_solve((jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False), True), rhs)


def _expand(reduced: _Reduced, u: Array) -> tuple[Any, ...]:
    """The sites, weights, tail and coefficients of the surface, and its worst miss."""
    problem, rows = reduced.problem, reduced.anchor_rows
    weights = jnp.concatenate([-dot(reduced.lagrange, u), u])
    coefficients = _short_product(reduced.polynomials, problem.values[: len(rows)] - dot(rows, weights))
    # The residual cannot show what rounding did to the reduction itself, so a bound on that is added.
    rounding = np.finfo(float).eps * abs(rows).max(initial=0) * abs(u).sum()
    miss = abs(dot(reduced.matrix, u) - reduced.rhs).max() + rounding
    return (
        problem.sites,
        weights,
        reduced.tail,
        coefficients,
        jnp.where(reduced.pivot > _SMALLEST_PIVOT, miss, jnp.inf),
    )


def _short_product(a: Array, b: Array) -> Array:
    """aᵀb for matrices of few rows, as a sum of outer products that XLA fuses with what follows."""
    products = (row[:, None] * other for row, other in zip(a, b, strict=True))
    return sum(products, jnp.zeros((a.shape[1], b.shape[1])))


def _anchors_first(terms: Array) -> tuple[Array, Array, Array]:
    """Gauss–Jordan elimination: the order of the sites, the anchors' polynomials, and the smallest pivot."""
    n, r = terms.shape
    places = order = jnp.arange(n, dtype=jnp.int32)
    # Each row holds a polynomial's values at the sites, then its coefficients.
    table, smallest = jnp.concatenate([terms.T, jnp.eye(r)], axis=1), jnp.ones(())
    # The first term is a constant, for which the first site will do.
    for term in range(r):
        place = jnp.argmax(abs(table[term, order])) if term else 0
        anchor = order[place]
        order = jnp.where(places == term, anchor, jnp.where(places == place, order[term], order))
        pivot = table[term, anchor]
        steps = (table[:, anchor] - (jnp.arange(r) == term)) / pivot
        table, order = jax.lax.optimization_barrier((table - steps[:, None] * table[term], order))
        smallest = jnp.minimum(smallest, abs(pivot))
    return order, table[:, n:], smallest


def vectorized(kernel: kernels.Kernel) -> kernels.Kernel:
    """The kernel in the form that a compiled program runs fastest in float64. It has no derivatives."""
    return _VECTORIZED.get(kernel.name, kernel) if kernels.KERNELS.get(kernel.name) is kernel else kernel


def _log(v: Array) -> Array:
    """ln v to rounding error, for v ≥ 0; finite at 0. XLA vectorizes this, and not its own in float64.

    With v = 2ᵏ m and m within √2 of 1, ln v = k ln 2 + 2 artanh((m − 1) / (m + 1)).
    """
    if v.dtype != jnp.float64:
        return jnp.log(jnp.maximum(v, jnp.finfo(v.dtype).tiny))
    bits = v.view(jnp.int64)
    k = (bits - int(np.float64(math.sqrt(0.5)).view(np.int64))) >> 52
    m = (bits - (k << 52)).view(jnp.float64)
    s = (m - 1) / (m + 1)
    series: Any = 0.0
    for power in range(19, 0, -2):
        series = series * s**2 + 2 / power
    return k.astype(jnp.int32).astype(jnp.float64) * math.log(2) + s * series


_VECTORIZED = {
    "thin_plate": dataclasses.replace(kernels.thin_plate, profile=lambda r2: 0.5 * r2 * _log(r2)),
    "linear": dataclasses.replace(kernels.linear, profile=lambda r2: jnp.sqrt(r2)),
}
