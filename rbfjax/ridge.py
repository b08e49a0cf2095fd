"""Output weights by ridge regression, from moments that accumulate over tiles of rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rbfjax import local_sums
from rbfjax._runtime import factoring
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, chex, custom_rules, jax, jax_linalg, jnp
from rbfjax._runtime.precision import as_float, dot, is_numpy, namespace, stop_gradient
from rbfjax._runtime.primitives import while_loop
from rbfjax._runtime.tiling import fold_rows
from rbfjax.basis import Basis, as_rows, is_one_tile, units, with_distances
from rbfjax.network import Network
from rbfjax.objective import DEFAULT_RIDGE, row_weights


class Moments(NamedTuple):
    """All that least squares needs from a design matrix Z and targets Y.

    The products are taken about the means. Raw products would lose most of float32's digits to the
    units' common level.
    """

    weight: Array  # Σw
    mean: Array  # of Z, (columns,)
    target_mean: Array  # of Y, (outputs,)
    gram: Array  # Σw (z − z̄)(z − z̄)ᵀ
    cross: Array  # Σw (z − z̄)(y − ȳ)ᵀ


def _share(part: Array, whole: Array) -> Array:
    return part / namespace(whole).where(whole == 0, 1, whole)


def column_statistics(x: Array, weight: Array) -> tuple[Array, Array]:
    """The weighted mean and standard deviation of each column, exact for a constant one."""
    first, share = x[weight.argmax()], weight / weight.sum()
    mean = first + fold_rows(lambda x, share: dot(share, x - first), x, share, x.shape[1])
    variance = fold_rows(lambda x, share: dot(share, (x - mean) ** 2), x, share, x.shape[1])
    return mean, namespace(variance).sqrt(variance)


def moments(design: Array, y: Array, weight: Array) -> Moments:
    """The moments of a design matrix (rows, columns) and targets (rows, outputs)."""
    total = weight.sum()
    share, level = _share(weight, total), y[weight.argmax()]
    # Measuring from one of the targets makes a constant target's mean exact.
    mean, target_mean = dot(share, design), level + dot(share, y - level)
    centered = design - mean
    gram = dot(centered.T * weight, centered)
    return Moments(total, mean, target_mean, gram, dot((y - target_mean).T * weight, centered).T)


def merge(a: Moments, b: Moments) -> Moments:
    """The moments of two sets of rows together (Chan, Golub and LeVeque, 1979)."""
    share = _share(b.weight, a.weight + b.weight)
    step, target_step = b.mean - a.mean, b.target_mean - a.target_mean
    between = a.weight * share * step
    return Moments(
        a.weight + b.weight,
        a.mean + share * step,
        a.target_mean + share * target_step,
        a.gram + b.gram + between[:, None] * step,
        a.cross + b.cross + between[:, None] * target_step,
    )


def stable_cholesky(matrix: Array) -> tuple[Array, Array]:
    """The lower factor of a positive semidefinite matrix, and the amount added to its diagonal.

    Rounding can leave such a matrix indefinite, where a plain factorization gives NaN in silence. Each
    diagonal entry is raised by a few rounding errors, and by ten times more until the factor exists.
    Not differentiable: use `solve_psd` for that.
    """
    xp, matrix = np if is_numpy() else jnp, stop_gradient(matrix)
    diagonal = xp.where(xp.diag(matrix) <= 0, 1, xp.diag(matrix))
    eps = xp.finfo(matrix.dtype).eps

    def attempt(state: tuple[Array, Array]) -> tuple[Array, Array]:
        jitter = 10 * state[1]
        return factoring.cholesky(factoring.raised(matrix, jitter * diagonal)), jitter

    def failed(state: tuple[Array, Array]) -> Array:
        return xp.isnan(state[0][-1, -1]) & (state[1] < 1)

    start = (
        xp.broadcast_to(xp.full_like(matrix[0, 0], xp.nan), matrix.shape),
        xp.full_like(matrix[0, 0], 0.4 * eps),
    )
    factor, jitter = while_loop(failed, attempt, start)
    return factor, jitter * diagonal


def solve_psd(matrix: Array, rhs: Array) -> Array:
    """Solve with a positive semidefinite matrix, by `stable_cholesky`."""
    factor, added = stable_cholesky(matrix)
    if is_numpy():
        from scipy.linalg import cho_solve

        return cho_solve((factor, True), rhs, check_finite=False)
    product = partial(dot, matrix + jnp.diag(added))
    return jax.lax.custom_linear_solve(
        product, rhs, lambda _, b: jax_linalg.cho_solve((factor, True), b), symmetric=True
    )


def solve(sums: Moments, ridge: ArrayLike, *, bias: bool = True) -> tuple[Array, Array | None]:
    """The W (columns, outputs) and bias that minimize Σw‖y − zW − bias‖² + ridge‖W‖².

    `ridge` is a scalar, or has one value for each column.
    """
    xp, gram, cross = np if is_numpy() else jnp, sums.gram, sums.cross
    if not bias:
        gram = gram + sums.weight * xp.outer(sums.mean, sums.mean)
        cross = cross + sums.weight * xp.outer(sums.mean, sums.target_mean)
    weights = solve_psd(gram + xp.eye(len(gram), dtype=gram.dtype) * xp.asarray(ridge, gram.dtype), cross)
    return weights, sums.target_mean - dot(sums.mean, weights) if bias else None


def design_matrix(basis: Basis, x: Array, origin: Array | None = None) -> Array:
    """The units' outputs on one tile, followed by x − origin if there is a linear tail."""
    hidden = units(basis, x)
    return hidden if origin is None else namespace(hidden).concatenate([hidden, x - origin], axis=1)


def basis_moments(basis: Basis, x: Array, y: Array, weight: Array, origin: Array | None = None) -> Moments:
    """The moments of `design_matrix` and the targets over all rows."""
    given = basis, x, y.reshape(len(y), -1), weight, origin
    return local_sums.where_it_pays(partial(_local_moments, *given), partial(_moments, *given), basis, x)


def _moments(basis: Basis, x: Array, y: Array, weight: Array, origin: Array | None) -> Moments:
    if is_one_tile(basis, len(x)):  # Then only the units are compiled for both kinds of distances.
        return moments(with_distances(partial(design_matrix, x=x, origin=origin), basis, len(x)), y, weight)

    def accumulate(basis: Basis) -> Moments:
        def tile(rows: tuple[Array, Array], weight: Array) -> Moments:
            return moments(design_matrix(basis, rows[0], origin), rows[1], weight)

        return fold_rows(tile, (x, y), weight, basis.width, merge)

    return with_distances(accumulate, basis, len(x))


@custom_rules("custom_jvp")
def _local_moments(basis: Basis, x: Array, y: Array, weight: Array, origin: Array | None) -> Moments:
    """Narrow units have means near 0, so their raw products can be centered afterwards."""
    linear = x[:, :0] if origin is None else x - origin
    tail = moments(linear, y, weight)
    columns = jnp.concatenate([jnp.ones_like(x[:, :1]), linear - tail.mean, y - tail.target_mean], axis=1)
    gram, cross = local_sums.products(basis, x, weight, columns)
    total, mixed, cross = jnp.split(cross, [1, 1 + linear.shape[1]], axis=1)
    mean = _share(total[:, 0], tail.weight)
    gram = jnp.block([[gram - total * mean, mixed], [mixed.T, tail.gram]])
    means, cross = jnp.concatenate([mean, tail.mean]), jnp.concatenate([cross, tail.cross])
    return Moments(tail.weight, means, tail.target_mean, gram, cross)


# Derivatives of the solve run over all units.
_local_moments.defjvp(lambda given, changes: jax.jvp(_moments, given, changes))


def solve_network(
    basis: Basis,
    sums: Moments,
    ridge: ArrayLike,
    output_shape: tuple[int, ...],
    *,
    bias: bool = True,
    origin: Array | None = None,
) -> Network:
    """The network that solves the moments from `basis_moments`."""
    m = len(basis.centers)
    solution, level = solve(sums, ridge, bias=bias)
    solution = solution.reshape(len(solution), *output_shape)
    level = None if level is None else level.reshape(output_shape)
    return Network(basis, solution[:m], level, None if origin is None else solution[m:], origin)


@partial(jit, static_argnames=("bias", "linear"))
def solve_weights(
    basis: Basis,
    x: ArrayLike,
    y: ArrayLike,
    ridge: ArrayLike = DEFAULT_RIDGE,
    *,
    sample_weight: ArrayLike | None = None,
    bias: bool = True,
    linear: bool = False,
) -> Network:
    """The network on `basis` that minimizes `losses.mse` with this ridge."""
    x, y = as_rows(x, basis), as_float(y)
    chex.assert_rank(y, {1, 2}, custom_message="y must be a vector, or have a column for each output")
    chex.assert_equal_shape_prefix([x, y], 1, custom_message="x and y need the same number of rows")
    weight = row_weights(x, sample_weight)
    origin = dot(weight, x) / jnp.sum(weight) if linear else None
    sums = basis_moments(basis, x, y.astype(x.dtype), weight, origin)
    return solve_network(basis, sums, ridge, y.shape[1:], bias=bias, origin=origin)
