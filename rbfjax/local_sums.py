"""Sums over only the units that reach each row, for a basis with `distances="local"`.

The rows are sorted into blocks that lie together. A unit is skipped in a block if it stays below the
precision's rounding error throughout the block's bounding box. The loops are as long as the rest need.
"""

import dataclasses
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from rbfjax._runtime.deferred import Array, custom_rules, jax, jnp
from rbfjax._runtime.precision import dot
from rbfjax.basis import Basis, expand, whitening

T = TypeVar("T")

# Rows in a block, blocks in a batch, and the units that each block of a batch takes in one step.
_ROWS, _BLOCKS, _UNITS = 256, 16, 16
_FARTHEST = 30


def _half_widths(basis: Basis) -> Array:
    """How far each unit reaches along each axis: (centers, features)."""
    m, d = basis.centers.shape
    dtype = basis.centers.dtype
    radii: Any = np.arange(16 * _FARTHEST) / 16
    if basis.normalized or jax.tree.leaves(basis.kernel):
        raise ValueError('distances="local" takes no normalized units, and no kernel with parameters.')
    with jax.ensure_compile_time_eval():
        above = np.flatnonzero(abs(np.asarray(basis.kernel(radii**2))) > jnp.finfo(dtype).eps)
    if above[-1] == len(radii) - 1:
        raise ValueError(f'distances="local" needs a kernel that dies away, unlike {basis.kernel.name}.')
    widths = jnp.broadcast_to(basis.spreads, (m, d))
    if basis.shear is not None:
        # (I + L)⁻¹ is a finite series, as L is strictly triangular.
        inverse = identity = jnp.eye(d, dtype=dtype)
        for _ in range(d - 1):
            inverse = identity - dot(jnp.tril(basis.shear, -1), inverse)
        widths = widths * jnp.linalg.norm(inverse, axis=-1)
    return float(radii[above[-1] + 1]) * widths


def _winding_order(x: Array) -> Array:
    """The rows along a path that winds through their bounding box, in strips as wide as a block."""
    (n, d), low = x.shape, jnp.nanmin(x, axis=0)
    unit = jnp.nan_to_num((x - low) / (jnp.nanmax(x, axis=0) - low))
    strips, bits = max(1, int((n / _ROWS) ** (1 / d) + 1e-6)), (n - 1).bit_length()
    key = jnp.zeros(n, jnp.uint32)
    for axis, cells in enumerate([strips] * (d - 1) + [16 * strips]):
        cell = jnp.clip(unit[:, axis] * cells, 0, cells - 1).astype(jnp.uint32)
        key = key * cells + jnp.where(key % 2 == 0, cell, cells - 1 - cell)
    if 16 * strips**d << bits > 2**32:
        return jnp.argsort(key).astype(jnp.int32)
    # One array sorts several times as fast as two.
    packed = jnp.sort(key << bits | jnp.arange(n, dtype=jnp.uint32), stable=False)
    return (packed % 2**bits).astype(jnp.int32)


def _batches(x: Array) -> tuple[Array, Array]:
    """Row numbers (batches, blocks, rows), padded with the last, and which of them are no padding."""
    order = _winding_order(jax.lax.stop_gradient(x))
    shape = -1, min(_BLOCKS, math.ceil(len(x) / _ROWS)), _ROWS
    order = jnp.pad(order, (0, -len(x) % (shape[1] * _ROWS)), mode="edge")
    return order.reshape(shape), (jnp.arange(len(order)) < len(x)).reshape(shape)


def _reaching(basis: Basis, widths: Array, x: Array) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
    """For a batch of blocks, the number of steps, and a function that gives a step's units and their mask."""
    low, high, centers = x.min(axis=1), x.max(axis=1), basis.centers
    apart = (
        (low[:, k, None] > centers[:, k] + widths[:, k]) | (high[:, k, None] < centers[:, k] - widths[:, k])
        for k in range(x.shape[2])
    )
    reaches = ~reduce(operator.or_, apart) & (True if basis.mask is None else basis.mask > 0)
    # With 32 units to a word, finding the k-th that reaches a block takes no pass over all of them.
    places = jnp.arange(32, dtype=jnp.uint32)
    flags = jnp.pad(reaches, ((0, 0), (0, -len(centers) % 32))).reshape(len(x), -1, 32)
    words = (flags.astype(jnp.uint32) << places).sum(axis=2, dtype=jnp.uint32)

    def ones(words: Array) -> Array:
        return jax.lax.population_count(words).astype(jnp.int32)

    ends = jnp.cumsum(ones(words), axis=1)

    def step(index: Array) -> tuple[Array, Array]:
        ranks = index * _UNITS + jnp.arange(_UNITS, dtype=jnp.int32)
        place = (ends[:, None, :-1] <= ranks[:, None]).sum(axis=2, dtype=jnp.int32)
        word, end = (jnp.take_along_axis(a, place, 1, mode="clip") for a in (words, ends))
        bit = (ones(word[..., None] >> places) >= (end - ranks)[..., None]).sum(axis=2, dtype=jnp.int32) - 1
        return jnp.minimum(32 * place + bit, len(centers) - 1), ranks < ends[:, -1:]

    return -(-ends[:, -1].max() // _UNITS), step


def _parts(basis: Basis) -> tuple[Array, Array, Array | None]:
    """The arrays that have a row for each unit."""
    spreads = jnp.broadcast_to(basis.log_spreads, (len(basis.centers), basis.log_spreads.shape[1]))
    return basis.centers, spreads, basis.shear


def _take(arrays: T, rows: Array) -> T:
    return jax.tree.map(lambda a: a.at[rows].get(mode="promise_in_bounds"), arrays)


@custom_rules("custom_jvp")
def _squared_distances(parts: Any, x: Array) -> Array:
    """r² (units, rows) in one block, by subtraction. The product's derivative is quicker, and as good."""
    basis, axes = Basis(*parts), range(x.shape[1])
    gaps = [x.T[k] - basis.centers[:, k, None] for k in axes]
    if basis.shear is None:
        scales = jnp.broadcast_to(jnp.exp(-basis.log_spreads), basis.centers.shape)
        return reduce(operator.add, ((gaps[k] * scales[:, k, None]) ** 2 for k in axes))
    matrix = whitening(basis)
    turned = (reduce(operator.add, (matrix[:, i, k, None] * gaps[k] for k in range(i + 1))) for i in axes)
    return reduce(operator.add, (gap**2 for gap in turned))


@_squared_distances.defjvp
def _(primals: Any, tangents: Any) -> tuple[Array, Array]:
    def product(parts: Any, x: Array) -> Array:
        powers, coefficients = expand(dataclasses.replace(Basis(*parts), anchor=x[len(x) // 2]), x)
        return dot(coefficients.T, powers.T)

    return _squared_distances(*primals), jax.jvp(product, primals, tangents)[1]


def _values(basis: Basis, parts: Any, x: Array) -> Array:
    return basis.kernel(jax.vmap(_squared_distances)(parts, x))


def _sums(basis: Basis, mask: Array, parts: Any, weights: Array, x: Array) -> Array:
    """One step's part of the sums: (blocks, outputs, rows)."""
    return dot(jnp.where(mask[..., None], weights, 0).mT, _values(basis, parts, x))


def _forward(basis: Basis, x: Array, weights: Array) -> tuple[Array, Any]:
    (rows, _), widths = (batches := _batches(x)), _half_widths(basis)

    def batch(rows: Array) -> Array:
        blocks = _take(x, rows)
        count, step = _reaching(basis, widths, blocks)

        def add(index: Array, total: Array) -> Array:
            units, mask = step(index)
            return total + _sums(basis, mask, *_take((_parts(basis), weights), units), blocks)

        return jax.lax.fori_loop(0, count, add, jnp.zeros((len(rows), weights.shape[1], _ROWS), x.dtype)).mT

    sums = jnp.zeros((len(x), weights.shape[1]), x.dtype).at[rows].set(jax.lax.map(batch, rows))
    return sums, (basis, x, weights, batches)


def _backward(saved: Any, cotangent: Array) -> tuple[Basis, Array, Array]:
    basis, x, weights, batches = saved
    (parts, to_basis), widths = jax.vjp(_parts, basis), _half_widths(basis)

    def batch(totals: Any, rows: tuple[Array, Array]) -> tuple[Any, Array]:
        blocks, slopes = _take(x, rows[0]), jnp.where(rows[1][..., None], _take(cotangent, rows[0]), 0).mT
        count, step = _reaching(basis, widths, blocks)

        def add(index: Array, state: Any) -> Any:
            units, mask = step(index)
            *found, by_rows = jax.vjp(partial(_sums, basis, mask), *_take((parts, weights), units), blocks)[
                1
            ](slopes)
            return jax.tree.map(lambda total, a: total.at[units].add(a), state[0], found), state[1] + by_rows

        return jax.lax.fori_loop(0, count, add, (totals, jnp.zeros_like(blocks)))

    (by_parts, by_weights), by_rows = jax.lax.scan(
        batch, jax.tree.map(jnp.zeros_like, [parts, weights]), batches
    )
    return to_basis(by_parts)[0], jnp.zeros_like(x).at[batches[0]].add(by_rows), by_weights


@custom_rules("custom_vjp")
def _weighted(basis: Basis, x: Array, weights: Array) -> Array:
    return _forward(basis, x, weights)[0]


_weighted.defvjp(_forward, _backward)


def _in_type_of(x: Array, basis: Basis) -> Basis:
    return jax.tree.map(lambda a: jnp.asarray(a, x.dtype), dataclasses.replace(basis, anchor=None))


def weighted_units(basis: Basis, x: Array, weights: Array) -> Array:
    """units · weights on any number of rows. It has reverse-mode first derivatives only."""
    x = x.astype(jnp.result_type(x, weights))
    columns = weights.reshape(len(weights), -1).astype(x.dtype)
    sums = (
        _weighted(_in_type_of(x, basis), x, columns) if len(x) else jnp.zeros((0, columns.shape[1]), x.dtype)
    )
    return sums.reshape(len(x), *weights.shape[1:])


def products(basis: Basis, x: Array, weight: Array, columns: Array) -> tuple[Array, Array]:
    """ZᵀWZ and ZᵀW · columns, for the units' outputs Z and the rows' weights W. It has no reverse mode."""
    basis, m = _in_type_of(x, basis), len(basis.centers)
    widths = _half_widths(basis)

    def batch(totals: Any, rows: tuple[Array, Array]) -> tuple[Any, None]:
        blocks, shares, targets = _take((x, weight, columns), rows[0])
        count, step = _reaching(basis, widths, blocks)

        def outputs(index: Array) -> tuple[Array, Array]:
            units, mask = step(index)
            return units, jnp.where(mask[..., None], _values(basis, _take(_parts(basis), units), blocks), 0)

        def add(index: Array, totals: Any) -> Any:
            units, values = outputs(index)
            values *= jnp.where(rows[1], shares, 0)[:, None]

            def pair(other: Array, half: Array) -> Array:
                partners, theirs = outputs(other)
                found = dot(values, theirs.mT) / (1 + (other == index)).astype(x.dtype)
                return half.at[units[:, :, None], partners[:, None]].add(found)

            return jax.lax.fori_loop(0, index + 1, pair, totals[0]), totals[1].at[units].add(
                dot(values, targets)
            )

        return jax.lax.fori_loop(0, count, add, totals), None

    zeros = jnp.zeros((m, m), x.dtype), jnp.zeros((m, columns.shape[1]), x.dtype)
    (half, cross), _ = jax.lax.scan(batch, zeros, _batches(x))
    return half + half.T, cross
