"""Which units reach which rows. A unit's reach ends where it falls below the precision's rounding error.

The rows are sorted into blocks that lie together, and each unit is tested against each block's bounding box.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax._runtime.precision import dot
from rbfjax.basis import Basis
from rbfjax.kernels import Kernel

# Rows in a block, and blocks in a batch.
_ROWS, _BLOCKS = 256, 16
_FARTHEST = 64


def radius(kernel: Kernel, dtype: Any) -> float | None:
    """The r beyond which the kernel is below rounding error; None if it does not die away."""
    radii: Any = np.arange(16 * _FARTHEST) / 16
    with jax.ensure_compile_time_eval():
        last = np.flatnonzero(abs(np.asarray(kernel(radii**2))) > jnp.finfo(dtype).eps)[-1]
    return float(radii[last + 1]) if last + 1 < len(radii) else None


class Neighbors(NamedTuple):
    """Rows in blocks, and the units that reach each block."""

    rows: Array  # (batches, blocks, rows), padded with the last.
    words: Array  # (batches, blocks, words), with a bit for each unit.

    @classmethod
    def of(cls, basis: Basis, x: Array) -> "Neighbors":
        """For at least one row."""
        basis, x = jax.lax.stop_gradient((basis, x))
        shape, test = (-1, min(_BLOCKS, math.ceil(len(x) / _ROWS)), _ROWS), _box_test(basis)
        rows = jnp.pad(_winding_order(x), (0, -len(x) % (shape[1] * _ROWS)), mode="edge").reshape(shape)

        def words(rows: Array) -> Array:
            axes = take(x, rows).mT
            flags = jnp.pad(test(axes.min(axis=2), axes.max(axis=2)), ((0, 0), (0, -len(basis.centers) % 32)))
            bits = flags.reshape(len(rows), -1, 32).astype(jnp.uint32) << jnp.arange(32, dtype=jnp.uint32)
            return bits.sum(axis=2, dtype=jnp.uint32)

        return cls(rows, jax.lax.map(words, rows))


def share(basis: Basis, x: Array) -> Array:
    """About what share of the units reaches a block, judged from some rows without sorting them."""
    basis, x = jax.lax.stop_gradient((basis, x))
    some = x[np.random.default_rng(0).integers(len(x), size=_ROWS)]
    half = (x.max(axis=0) - x.min(axis=0)) / _strips(*x.shape) / 2
    return _box_test(basis)(some - half, some + half).mean()


def steps(words: Array, size: int, none: int) -> tuple[Array, Callable[[Array], Array]]:
    """How many steps list a batch's units, and a step's numbers (blocks, size), filled up with `none`."""
    places = jnp.arange(32, dtype=jnp.uint32)

    def ones(words: Array) -> Array:
        return jax.lax.population_count(words).astype(jnp.int32)

    ends = jnp.cumsum(ones(words), axis=1)

    # With 32 units to a word, finding the k-th that reaches a block takes no pass over all of them.
    def step(index: Array) -> Array:
        ranks = index * size + jnp.arange(size, dtype=jnp.int32)
        place = (ends[:, None, :-1] <= ranks[:, None]).sum(axis=2, dtype=jnp.int32)
        word, end = (jnp.take_along_axis(a, place, 1, mode="clip") for a in (words, ends))
        bit = (ones(word[..., None] >> places) >= (end - ranks)[..., None]).sum(axis=2, dtype=jnp.int32) - 1
        return jnp.where(ranks < ends[:, -1:], 32 * place + bit, none)

    return -(-ends[:, -1].max() // size), step


def take(array: Array, rows: Array) -> Array:
    """`array[rows]`, for rows that are known to exist."""
    return array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _box_test(basis: Basis) -> Callable[[Array, Array], Array]:
    """A function from boxes' lowest and highest corners to whether each unit may reach each. NaN does."""
    (m, d), centers = basis.centers.shape, basis.centers
    plain = not basis.normalized and not jax.tree.leaves(basis.kernel)
    if not plain or (farthest := radius(basis.kernel, centers.dtype)) is None:
        raise ValueError(
            'distances="local" needs a kernel that dies away and has no parameters, and no normalized units.'
        )
    # (I + L)⁻¹ is a finite series, as L is strictly triangular.
    inverse = identity = jnp.eye(d, dtype=centers.dtype)
    for _ in range(0 if basis.shear is None else d - 1):
        inverse = identity - dot(jnp.tril(basis.shear, -1), inverse)  # type: ignore[arg-type]
    lengths = jnp.linalg.norm(inverse, axis=-1)
    scales = 1 / (farthest * jnp.broadcast_to(basis.spreads, (m, d)) * lengths).T
    # In units of its bounding box, an ellipsoid lies within a ball of this squared radius (Gershgorin).
    directions = inverse / lengths[..., None]
    ball = abs(dot(directions, directions.mT)).sum(axis=-1).max(axis=-1)

    def test(low: Array, high: Array) -> Array:
        outside = (jnp.maximum(low[:, k, None] - c, c - high[:, k, None]) for k, c in enumerate(centers.T))
        gaps = [jnp.maximum(gap * scale, 0) for gap, scale in zip(outside, scales, strict=True)]
        apart = (reduce(jnp.maximum, gaps) > 1) | (reduce(operator.add, (gap**2 for gap in gaps)) > ball)
        return ~apart if basis.mask is None else ~apart & (basis.mask > 0)

    return test


def _strips(n: int, d: int) -> int:
    return max(1, int((n / _ROWS) ** (1 / d) + 1e-6))


def _winding_order(x: Array) -> Array:
    """The rows along a path that winds through their bounding box, in strips as wide as a block."""
    (n, d), low = x.shape, jnp.nanmin(x, axis=0)
    unit = jnp.nan_to_num((x - low) / (jnp.nanmax(x, axis=0) - low))
    strips, bits = _strips(n, d), (n - 1).bit_length()
    key = jnp.zeros(n, jnp.uint32)
    for axis, cells in enumerate([strips] * (d - 1) + [16 * strips]):
        cell = jnp.clip(unit[:, axis] * cells, 0, cells - 1).astype(jnp.uint32)
        key = key * cells + jnp.where(key % 2 == 0, cell, cells - 1 - cell)
    if 16 * strips**d << bits > 2**32:
        return jnp.argsort(key).astype(jnp.int32)
    # One array sorts several times as fast as two.
    packed = jnp.sort(key << bits | jnp.arange(n, dtype=jnp.uint32), stable=False)
    return (packed % 2**bits).astype(jnp.int32)
