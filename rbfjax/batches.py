"""The rows that a sum runs over: all of an array, a random draw, or some of its blocks.

Each kind offers `fold`, as do `rbfjax.scale`'s rows on several devices, so that a fit is written once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax._runtime.tiling import fold_parts

T = TypeVar("T")

BLOCK = 512
"""The rows in a block."""

_MIXERS = np.random.default_rng(0).integers(2**32, size=BLOCK, dtype=np.uint32)


class Foldable(Protocol):
    """A pytree that stands for rows."""

    def fold(self, function: Callable[..., T], *params: Any, merge: Callable[[T, T], T] | None = None) -> T:
        """`function(*params, x, y, weight)` on each part of the rows, added up or merged."""


class Rows(NamedTuple):
    """Rows that are held at once. Only their `fold` can be differentiated."""

    x: Array
    y: Array
    weight: Array

    def fold(self, function: Callable[..., T], *params: Any, merge: Callable[[T, T], T] | None = None) -> T:
        """`function(*params, x, y, weight)`."""
        return function(*params, *self)

    def draw(self, key: Array, size: int) -> "Rows":
        """`size` random rows, with replacement."""
        rows = jax.random.randint(key, (size,), 0, len(self.x), jnp.int32)
        # A batch may draw only rows of weight 0.
        return Rows(self.x[rows], self.y[rows], self.weight[rows] + 1e-12 * jnp.mean(self.weight))


def _blocks_in_use(weight: Array) -> Array:
    return jnp.max(jnp.where(weight > 0, jnp.arange(len(weight), dtype=jnp.int32), 0)) // BLOCK + 1


def _whole_blocks(rows: Rows) -> Rows:
    extra = -len(rows.x) % BLOCK
    x, y = (jnp.pad(a, [(0, extra)] + [(0, 0)] * (a.ndim - 1), "edge") for a in rows[:2])
    return Rows(x, y, jnp.pad(rows.weight, (0, extra)))


def dealt(rows: Rows, key_data: Array) -> Rows:
    """The rows in an order in which each block has one random row from each of `BLOCK` runs of them."""
    rows, total = _whole_blocks(rows), _blocks_in_use(rows.weight)
    offsets = (_MIXERS * (2 * jnp.sum(key_data, dtype=jnp.uint32) + 1) >> 8).astype(jnp.int32)

    def deal(block: Array, done: Rows) -> Rows:
        index = jnp.arange(BLOCK, dtype=jnp.int32) * total + jax.lax.rem(offsets + block, total)
        put = partial(jax.lax.dynamic_update_slice_in_dim, start_index=block * BLOCK, axis=0)
        return jax.tree.map(lambda a, into: put(into, jnp.take(a, index, axis=0, mode="clip")), rows, done)

    return jax.lax.fori_loop(np.int32(0), total, deal, jax.tree.map(jnp.zeros_like, rows))


class Blocks(NamedTuple):
    """`taken` blocks of rows from the block `first` on, out of the `total` that have any weight.

    The numbers are traced, so batches of any size share a program, and rows of weight 0 at the end of the
    arrays cost nothing.
    """

    rows: Rows
    total: Array
    first: Array
    taken: Array

    @classmethod
    def of(cls, rows: Rows) -> "Blocks":
        """All the blocks."""
        total = _blocks_in_use(rows.weight)
        return cls(_whole_blocks(rows), total, jnp.int32(0), total)

    def batch(self, step: Array, size: Any) -> "Blocks":
        """The blocks of one step: enough for `size` rows, or all."""
        taken = jnp.clip(jnp.ceil(size / BLOCK).astype(jnp.int32), 1, self.total)
        return self._replace(first=jax.lax.rem(step * taken, self.total), taken=taken)

    def block(self, number: Any) -> Rows:
        """One block's rows, counted from `first`."""
        index = jax.lax.rem(self.first + number, self.total)
        return Rows(*(a.reshape(-1, BLOCK, *a.shape[1:])[index] for a in self.rows))

    def fold(self, function: Callable[..., T], *params: Any, merge: Callable[[T, T], T] | None = None) -> T:
        """`function(*params, x, y, weight)` on each block, added up or merged."""
        params = jax.lax.stop_gradient(params)
        return fold_parts(lambda number: function(*params, *self.block(number)), self.taken, merge)


def differentiable_sum(rows: Foldable, function: Callable[..., Array], params: Any) -> Array:
    """The scalar `rows.fold(function, params)`, with its gradient in `params` for every kind of rows."""
    if isinstance(rows, Rows):
        return rows.fold(function, params)
    value, gradient = rows.fold(jax.value_and_grad(function), params)
    # The change is zero, but carries the gradient that the pass over the rows has already taken.
    change = jax.tree.map(lambda a, slope: jnp.sum(slope * (a - jax.lax.stop_gradient(a))), params, gradient)
    return value + sum(jax.tree.leaves(change))
