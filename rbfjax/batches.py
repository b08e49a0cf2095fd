"""The rows that a sum runs over: all of an array, a random draw, or some of its blocks.

Each kind offers `fold`, as do `rbfjax.scale`'s rows on several devices, so that a fit is written once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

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


class Blocks(NamedTuple):
    """`taken` blocks from the block `first` on, out of the `total` that the rows are dealt to.

    The numbers are traced, so batches of any size share a program, and rows of weight 0 at the end of the
    arrays cost nothing. Each block takes one random row from each of `BLOCK` runs, so order does no harm.
    """

    rows: Rows
    offsets: Any
    total: Array
    first: Array
    taken: Array

    @classmethod
    def of(cls, rows: Rows, key_data: Array) -> "Blocks":
        """All the blocks."""
        last = jnp.max(jnp.where(rows.weight > 0, jnp.arange(len(rows.weight), dtype=jnp.int32), 0))
        offsets = (_MIXERS * (2 * jnp.sum(key_data, dtype=jnp.uint32) + 1) >> 8).astype(jnp.int32)
        return cls(rows, offsets, last // BLOCK + 1, jnp.int32(0), last // BLOCK + 1)

    def batch(self, step: Array, size: Any) -> "Blocks":
        """The blocks of one step: enough for `size` rows, or all."""
        count = jnp.clip(jnp.ceil(size / BLOCK).astype(jnp.int32), 1, self.total)
        return self._replace(first=jax.lax.rem(step * count, self.total), taken=count)

    def fold(self, function: Callable[..., T], *params: Any, merge: Callable[[T, T], T] | None = None) -> T:
        """`function(*params, x, y, weight)` on each block, added up or merged."""
        params, runs = jax.lax.stop_gradient(params), jnp.arange(BLOCK, dtype=jnp.int32) * self.total

        def part(block: Array) -> T:
            index = runs + jax.lax.rem(self.offsets + self.first + block, self.total)
            x, y, weight = (jnp.take(a, index, axis=0, mode="clip") for a in self.rows)
            return function(*params, x, y, jnp.where(index < len(self.rows.x), weight, 0))

        return fold_parts(part, self.taken, merge)


def differentiable_sum(rows: Foldable, function: Callable[..., Array], params: Any) -> Array:
    """The scalar `rows.fold(function, params)`, with its gradient in `params` for every kind of rows."""
    if isinstance(rows, Rows):
        return rows.fold(function, params)
    value, gradient = rows.fold(jax.value_and_grad(function), params)
    # The change is zero, but carries the gradient that the pass over the rows has already taken.
    change = jax.tree.map(lambda a, slope: jnp.sum(slope * (a - jax.lax.stop_gradient(a))), params, gradient)
    return value + sum(jax.tree.leaves(change))
