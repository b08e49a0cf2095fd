"""Differentiation matrices: dense, or sparse with a stencil for each row (RBF-FD; Fornberg and Flyer, 2015).

An operator is an ordinary JAX function `operator(u, x)`, linear in the function `u`, at one point `x`.
Applying it to each basis function of an interpolant gives the right-hand side for a row of weights.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rbfjax import kernels, validation
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax._runtime.padding import pad_rows, padded_size
from rbfjax._runtime.tiling import map_rows
from rbfjax.interpolate import checks, dense, repeats, surface
from rbfjax.interpolate.field import double_precision
from rbfjax.interpolate.neighbors import kd_tree, nearest
from rbfjax.interpolate.surface import Problem
from rbfjax.interpolate.tail import Tail, count_monomials
from rbfjax.validation import warn

Function = Callable[[Array], Array]
Operator = Callable[..., Array]


def laplacian(u: Function, x: Array) -> Array:
    """The operator Δu(x)."""
    return jnp.trace(jax.jacfwd(jax.jacfwd(u))(x))


def along(u: Function, x: Array, direction: Any) -> Array:
    """The operator direction · ∇u(x)."""
    return jax.jvp(u, (x,), (jnp.asarray(direction, x.dtype),))[1]


def differentiation_matrix(
    operator: Operator,
    sites: Any,
    at: Any = None,
    *,
    neighbors: int | None = None,
    kernel: kernels.KernelLike = "quintic",
    epsilon: float | None = None,
    degree: int | None = None,
) -> Any:
    """The matrix that takes a function's values at `sites` to the operator's values `at`, or at the sites.

    It is a NumPy array or, with `neighbors`, a SciPy sparse array with that many entries in each row.
    The default degree is 4, or less if there are under two sites for each term.

    >>> x = np.linspace(0, 1, 20)
    >>> bool(np.allclose(differentiation_matrix(laplacian, x, neighbors=7) @ x**2, 2))
    True
    """
    with double_precision():
        problem = space(sites, neighbors, kernel, epsilon, degree)
        d = problem.sites.shape[1]
        x = problem.sites if at is None else validation.as_matrix(at, "at", n_features=d)
        operator = retraced(operator)
        check_operator(operator, problem)
        return weights(operator, problem, neighbors, x)


def retraced(operator: Operator) -> Operator:
    """The operator under a new identity. A cached program would keep old values of the variables it reads."""
    return operator if operator is laplacian else partial(operator)


def space(
    sites: Any, neighbors: int | None, kernel: Any, epsilon: float | None, degree: int | None
) -> Problem:
    """The checked sites and settings, as a problem without values."""
    sites, kernel = validation.as_matrix(sites, "The nodes"), checks.usable_kernel(kernel)
    n, d = sites.shape
    size = n if neighbors is None else min(validation.count("neighbors", neighbors, 2), n)
    validation.count("The number of nodes", n, 2)
    if (first := repeats.find_groups(sites, np.ones(n, bool))) is not None:
        row = np.flatnonzero(first != np.arange(n))[0]
        raise ValueError(f"Nodes {first[row]} and {row} are the same point. Remove one.")
    if epsilon is None and kernel not in checks.SCALE_FREE:
        raise ValueError(f'The {kernel.name} kernel needs epsilon. Give one, or use kernel="quintic".')
    if degree is None:
        degree = next((p for p in (4, 3, 2, 1) if (2 if p > 2 else 1) * count_monomials(d, p) <= size), 0)
        if kernel is kernels.quintic and degree < kernel.degree:
            kernel = kernels.cubic  # With this degree, the quintic's system can be singular.
    if (terms := count_monomials(d, validation.count("degree", degree, -1))) > size:
        raise ValueError(
            f"degree={degree} needs at least {terms} nodes or neighbors, and works best with {2 * terms}."
        )
    epsilon = 1.0 if epsilon is None else epsilon
    validation.positive("epsilon", epsilon)
    problem = Problem(sites, np.zeros((n, 1)), np.zeros(n), float(epsilon), kernel, degree)
    checks.overlap(problem)
    return problem


def check_operator(operator: Operator, problem: Problem) -> int:
    """The operator's order. Refuse it if it is not linear, or of an order beyond the kernel or the tail."""
    sites = problem.sites[:: -(-len(problem.sites) // 64)]
    probed = np.asarray(_probe(operator, sites, 1 / np.ptp(problem.sites, axis=0).max()))
    if probed.size != 4 * len(sites) or np.iscomplexobj(probed):
        raise ValueError("operator(u, x) must give one real number for one point x.")
    plain, scaled, steep, steeper = probed.reshape(4, -1)
    if not np.allclose(scaled, -3 * plain, rtol=1e-9, atol=0, equal_nan=True):
        raise ValueError("operator(u, x) must be linear in u. Move terms without u to the source.")
    order = round(np.nanmax(np.log2(abs(steeper / steep)), initial=0))
    if order > problem.kernel.derivatives:
        raise ValueError(
            f"The {problem.kernel.name} kernel has no derivatives of order {order} at its center. "
            'Use "quintic" up to order 4, or "gaussian".'
        )
    if problem.kernel in checks.SCALE_FREE and order > problem.degree:
        raise ValueError(
            f"An operator of order {order} needs at least that degree, and so at least "
            f"{count_monomials(problem.sites.shape[1], order)} nodes or neighbors."
        )
    return order


@partial(jit, static_argnums=0)
def _probe(operator: Operator, sites: Array, rate: Array) -> Array:
    """The operator on exponentials. Doubling a steep one's rate multiplies the result by 2 to the order."""
    direction = 1 / jnp.sqrt(jnp.arange(1, sites.shape[1] + 1) + 0.3)

    def probe(height: Array, rate: Array, x: Array) -> Array:
        return operator(lambda p: height * jnp.exp(rate * jnp.sum(direction * (p - x))), x)

    heights, rates = jnp.array([0.7, -2.1, 1, 1]), rate * jnp.array([1, 1, 1e15, 2e15])
    return jax.vmap(jax.vmap(probe, (None, None, 0)), (0, 0, None))(heights, rates, sites)


def weights(
    operator: Operator, problem: Problem, neighbors: int | None, x: np.ndarray, *extra: np.ndarray
) -> Any:
    """The matrix for `operator(u, x, *extra)`, where each of `extra` has a row for each row of x."""
    n = len(problem.sites)
    if neighbors is None:
        dense.check_size(n, 4 + 3 * len(x) / n, "Give neighbors=40 for a sparse matrix.")
        return _stencils(operator, problem, np.arange(n)[None], [a[None] for a in (x, *extra)])[0]
    from scipy.sparse import csr_array

    size = min(neighbors, n)
    members = nearest(kd_tree(problem.sites), x, size)
    step = min(padded_size(n), max(1, 2**20 // size**2))
    entries = np.empty(members.shape)
    for start in range(0, len(x), step):
        rows = pad_rows(np.arange(start, min(start + step, len(x))), step)
        arguments = [a[rows, None] for a in (x, *extra)]
        entries[rows] = _stencils(operator, problem, members[rows], arguments)[:, 0]
    return csr_array((entries.ravel(), members.ravel(), np.arange(len(x) + 1) * size), shape=(len(x), n))


def _stencils(
    operator: Operator, problem: Problem, members: np.ndarray, rows: list[np.ndarray]
) -> np.ndarray:
    """Weights (stencils, rows, members) that are exact on each stencil's kernels and polynomials."""
    batch, size = problem.take(members), members.shape[1]
    tail, matrix, _ = surface.system(batch)
    if problem.kernel not in checks.SCALE_FREE:
        _check_width(batch, tail, matrix)
    plain = dataclasses.replace(tail, mix=None)
    applied = np.asarray(_on_basis(operator, batch, plain, rows)).mT
    validation.finite("The operator's result", applied.mT.reshape(-1, applied.shape[1]))
    radial, polynomial = applied[:, :size], applied[:, size:]
    rhs = applied if tail.mix is None else np.concatenate([radial, tail.mix.mT @ polynomial], axis=1)
    found = surface.solve_linear(matrix, rhs)[:, :size]
    # Judge the weights by the polynomials, those that the tail had to leave out included.
    error = abs(plain(batch.sites).mT @ found - polynomial).max(axis=1, initial=0)
    allowed = 1e-6 * abs(polynomial).max(axis=1, initial=0) + 1e-12 * abs(found).sum(axis=1)
    if (wrong := ~(error <= allowed)).any():
        warn(
            f"The nodes near {rows[0][wrong][0].round(6).tolist()} lie on too few lines or curves for a "
            f"polynomial of degree {problem.degree}, so the derivative there is not accurate. "
            "Use more neighbors or a lower degree."
        )
    return found.mT


def _check_width(batch: Problem, tail: Tail, matrix: np.ndarray) -> None:
    """Warn if the stencils cannot interpolate one smooth wave. Then their weights are rounding noise."""
    wave = np.cos(1 + 2 * ((batch.sites - tail.origin) / tail.scale).mean(axis=-1, keepdims=True))
    solved = surface.solve_system(batch, tail, matrix, surface.right_sides(wave, matrix.shape[-1]))
    if not solved.misses.max() <= surface.TOLERANCE:
        warn(f"With epsilon = {batch.epsilon:g} the kernel is too wide for accurate derivatives. Raise it.")


@partial(jit, static_argnums=0)
def _on_basis(operator: Operator, batch: Problem, tail: Tail, rows: list[Array]) -> Array:
    """The operator on each kernel and each monomial: (stencils, rows, members + terms)."""

    def stencil(sites: Array, tail: Tail, rows: list[Array]) -> Array:
        def kernel(site: Array, p: Array) -> Array:
            return surface.kernel_matrix(dataclasses.replace(batch, sites=site[None]), p.reshape(1, -1))[0, 0]

        def term(choice: Array, p: Array) -> Array:
            return jnp.sum(tail(p.reshape(1, -1))[0] * choice)

        def row(arguments: list[Array]) -> Array:
            def on(family: Callable[[Array, Array], Array], members: Array) -> Array:
                return jax.vmap(lambda member: operator(partial(family, member), *arguments))(members).ravel()

            return jnp.concatenate([on(kernel, sites), on(term, jnp.eye(tail.rank))])

        return map_rows(jax.vmap(row), rows, sites.size * sites.shape[1])

    return jax.vmap(stencil)(batch.sites, tail, rows)
