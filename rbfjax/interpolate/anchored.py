"""The quick way to solve a large batch of small problems: one compiled program around Cholesky.

A few anchor sites determine the tail. With L their Lagrange polynomials at all the sites and E the matrix
that picks them out, the weights are (I − ELᵀ)u, where u solves a positive definite system with the matrix
(I − LEᵀ) K (I − ELᵀ) (Beatson, Light and Billings, 2001).
"""

import dataclasses
import math
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve

from rbfjax import kernels
from rbfjax.interpolate.surface import Problem, Solved, Surface, kernel_matrix
from rbfjax.interpolate.tail import box_tail, count_monomials, product

# The program is written out term by term, which pays for a tail this short.
_MOST_TERMS = 10


def solve(batch: Problem, count: int) -> Solved | None:
    """The first `count` surfaces; None if flat or ill-conditioned sites need the general solver."""
    if (
        batch.degree < batch.kernel.degree
        or count_monomials(batch.sites.shape[-1], batch.degree) > _MOST_TERMS
    ):
        return None
    tail, weights, coefficients, misses = jax.tree.map(lambda a: np.asarray(a)[:count], _solve(batch))
    if not misses.max() < 1e-8:
        return None
    fitted = Surface(batch.sites[:count], weights, tail, coefficients, batch.epsilon, batch.kernel)
    return Solved(fitted, misses, np.zeros(count, bool))


@jax.jit
def _solve(batch: Problem) -> tuple[Any, Array, Array, Array]:
    n, tail = batch.sites.shape[1], box_tail(batch.sites, batch.degree)
    units = dataclasses.replace(batch, kernel=_THIN_PLATE) if batch.kernel is kernels.thin_plate else batch
    anchors, polynomials, clear = _lagrange(tail(batch.sites))
    lagrange = [polynomial[:, :n, None] for polynomial in polynomials]
    picks = [jnp.arange(n) == anchor[:, None] for anchor in anchors]
    columns = [
        kernel_matrix(units, _at(batch.sites, anchor)).mT + (pick * batch.diagonal)[..., None]
        for anchor, pick in zip(anchors, picks, strict=True)
    ]

    def less_tail(rows: Array, share: float = 1) -> Array:
        return rows - share * sum(_at(rows, a) * b for a, b in zip(anchors, lagrange, strict=True))

    # The barrier keeps XLA from working these out again for every entry of the matrix.
    halves, diagonal = jax.lax.optimization_barrier(
        ([less_tail(column, 0.5) for column in columns], batch.smoothing + sum(picks))
    )
    removed = sum(a * b.mT + b * a.mT for a, b in zip(lagrange, halves, strict=True))
    matrix = (
        batch.kernel.sign * (kernel_matrix(units, batch.sites) - removed) + jnp.eye(n) * diagonal[:, None]
    )
    rhs = batch.kernel.sign * less_tail(batch.values)
    u = jax.lax.map(_cholesky_solve, (matrix, rhs))

    weights = u - sum(pick[..., None] * product(u.mT, b).mT for pick, b in zip(picks, lagrange, strict=True))
    coefficients, misses = weights[:, :0], abs(product(matrix, u) - rhs).max(axis=(1, 2))
    for index, (anchor, polynomial, column) in enumerate(zip(anchors, polynomials, columns, strict=True)):
        part = polynomial[:, n:, None] * (_at(batch.values, anchor) - product(weights.mT, column).mT)
        coefficients = coefficients + part if index else part
        # The residual cannot show what rounding did to the reduction itself.
        misses += 1e-16 * abs(column).max(axis=(1, 2)) * abs(u).sum(axis=(1, 2))
    return tail, weights, coefficients, jnp.where(clear, misses, jnp.inf)[:, None]


def _cholesky_solve(system: tuple[Array, Array]) -> Array:
    """One system at a time: JAX's batched LAPACK calls can deadlock when several threads make them."""
    matrix, rhs = system
    # The matrix is symmetric, and its transpose is in LAPACK's order already.
    return cho_solve((jax.lax.linalg.cholesky(matrix.T, symmetrize_input=False), True), rhs)


def _at(rows: Array, index: Array) -> Array:
    """For each problem, the entry or row with that index, keeping the axis."""
    index = index.reshape(-1, *(1,) * (rows.ndim - 1))
    return jnp.take_along_axis(rows, index, axis=1, mode="promise_in_bounds")


def _lagrange(terms: Array) -> tuple[list[Array], list[Array], Array]:
    """Gauss–Jordan elimination with pivoting on the tail's terms. An identity records the steps."""
    count, n, r = terms.shape
    columns = [
        jnp.concatenate([terms[..., t], jnp.broadcast_to(jnp.eye(r)[t], (count, r))], 1) for t in range(r)
    ]
    anchors, clear = [], jnp.ones(count, bool)
    for t in range(r):
        anchors.append(anchor := jnp.argmax(abs(columns[t][:, :n]), axis=1) if t else jnp.zeros(count, int))
        pivot = _at(columns[t], anchor)
        unit, clear = columns[t] / pivot, clear & (abs(pivot[:, 0]) > 1e-3)
        columns = [unit if other == t else c - unit * _at(c, anchor) for other, c in enumerate(columns)]
        columns = jax.lax.optimization_barrier(columns)
    return anchors, columns, clear


def _log(v: Any) -> Array:
    """ln v to rounding error, for v ≥ 0 in float64; finite at 0. XLA vectorizes this, and not its own.

    With v = 2ᵏ m and m within √2 of 1, ln v = k ln 2 + 2 artanh((m − 1) / (m + 1)).
    """
    bits = v.view(jnp.int64)
    k = (bits - int(np.float64(math.sqrt(0.5)).view(np.int64))) >> 52
    m = (bits - (k << 52)).view(jnp.float64)
    s = (m - 1) / (m + 1)
    series = reduce(lambda total, power: total * (s * s) + 2 / power, range(17, 0, -2), 2 / 19)
    return k.astype(jnp.int32) * np.float64(math.log(2)) + s * series


_THIN_PLATE = dataclasses.replace(kernels.thin_plate, profile=lambda r2: 0.5 * r2 * _log(r2))
