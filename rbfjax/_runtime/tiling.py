"""Work on rows a tile at a time, so that no rows-by-centers matrix is ever held.

`rows` is an array or a pytree of arrays that share their first axis. `width` is how many numbers the
function holds at once for each row, usually the number of centers. Nothing is padded or copied: the
last tile steps back to end on the last row.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import starmap
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax._runtime.precision import is_numpy
from rbfjax._runtime.xla import LANES

T = TypeVar("T")

# Numbers in a tile: what stays in a CPU's cache, and what keeps an accelerator busy.
CPU_TILE = 2**21
ACCELERATOR_TILE = 2**26
# NumPy fuses nothing, so its several arrays must fit a core's own cache.
NUMPY_TILE = 2**16


def _tile_rows(width: int) -> int:
    if is_numpy():
        return max(4, NUMPY_TILE // max(width, 1))
    budget = CPU_TILE if jax.default_backend() == "cpu" else ACCELERATOR_TILE
    return LANES * max(1, budget // max(width, 1) // LANES)


def fits_one_tile(n_rows: int, width: int) -> bool:
    """Whether this many rows are worked on at once."""
    return n_rows <= _tile_rows(width)


def _plan(rows: Any, width: int) -> tuple[int, int, int]:
    """The number of rows, the number of tiles, and the rows in each tile."""
    n = len(jax.tree.leaves(rows)[0])
    count = max(1, -(-n // _tile_rows(width)))
    size = -(-n // count)
    size += -size % LANES if count > 1 else 0  # Cores then get equal shares, in whole vectors.
    return n, (-(-n // size) if n else 1), size


def _take(rows: T, start: Array, size: int) -> T:
    """`size` rows from `start`. Unlike a dynamic slice, a gather has a gradient that XLA adds in place."""

    def window(a: Array) -> Array:
        axes = jax.lax.GatherDimensionNumbers(tuple(range(a.ndim)), (), (0,))
        return jax.lax.gather(a, start[None], axes, (size, *a.shape[1:]), mode="promise_in_bounds")

    return jax.tree.map(window, rows)


def _tile(rows: T, weight: Array, width: int, index: Array) -> tuple[T, Array]:
    """A tile and its weights, which are 0 on the rows that the tile before it has covered."""
    n, _, size = _plan(rows, width)
    start = jnp.minimum(index * size, n - size)
    tile, weight = _take((rows, weight), start, size)
    return tile, jnp.where(jnp.arange(size, dtype=index.dtype) >= index * size - start, weight, 0)


def fold_parts(part: Callable[[Array], T], count: Any, merge: Callable[[T, T], T] | None = None) -> T:
    """Merge `part(0)`, …, `part(count - 1)` into zeros. With a traced count there is no reverse mode."""
    merge = merge or partial(jax.tree.map, jnp.add)
    # Traced once, for the shapes and for the loop.
    part = jax.jit(jax.checkpoint(part) if isinstance(count, int) else part)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(part, np.int32(0)))
    return jax.lax.fori_loop(
        np.int32(0),
        np.int32(count) if isinstance(count, int) else count,
        lambda index, total: merge(total, part(index)),
        zeros,
    )


def map_rows(function: Callable[[Any], T], rows: Any, width: int) -> T:
    """`function(rows)`, for a function whose outputs have one row for each row of its input."""
    if is_numpy():
        size = _tile_rows(width)
        starts: Any = range(0, len(rows) or 1, size)
        return np.concatenate([function(rows[start : start + size]) for start in starts])  # type: ignore
    n, count, size = _plan(rows, width)
    if count == 1:
        return function(rows)
    starts = jnp.minimum(jnp.arange(count, dtype=jnp.int32) * size, n - size)
    tiles = jax.lax.map(jax.checkpoint(lambda start: function(_take(rows, start, size))), starts)

    def join(a: Array) -> Array:
        return jnp.concatenate([a[:-1].reshape(-1, *a.shape[2:]), a[-1, count * size - n :]])

    return jax.tree.map(join, tiles)


def fold_rows(
    function: Callable[[Any, Array], T],
    rows: Any,
    weight: Array,
    width: int,
    merge: Callable[[T, T], T] | None = None,
) -> T:
    """`function(rows, weight)`, for a function that sums over rows and ignores those of weight 0.

    The tiles' results are added, or combined by `merge`, for which zeros must be neutral.
    """
    n, count, size = _plan(rows, width)
    if count == 1:
        return function(rows, weight)
    if is_numpy():
        tiles = (jax.tree.map(itemgetter(slice(i, i + size)), (rows, weight)) for i in range(0, n, size))
        return reduce(merge or partial(jax.tree.map, np.add), starmap(function, tiles))
    return fold_parts(lambda index: function(*_tile(rows, weight, width, index)), count, merge)


def sum_rows(
    function: Callable[[Any, Any, Array], Array], params: Any, rows: Any, weight: Array, width: int
) -> Array:
    """The scalar `function(params, rows, weight)`, as in `fold_rows`, with a gradient that takes one pass.

    Plain reverse mode visits each tile twice. Here a tile gives its value and its gradient together.
    Forward mode and higher derivatives still work. `function` must close over no traced value.
    """
    _, count, _ = _plan(rows, width)
    if count == 1:
        return function(params, rows, weight)
    leaves, structure = jax.tree.flatten((params, rows, weight))

    def part(leaves: list[Array], index: Array) -> Array:
        params, rows, weight = jax.tree.unflatten(structure, leaves)
        return function(params, *_tile(rows, weight, width, index))

    @jax.custom_jvp
    def total(leaves: list[Array]) -> Array:
        return fold_parts(partial(part, leaves), count)

    @partial(total.defjvp, symbolic_zeros=True)
    def total_jvp(primals: tuple[list[Array]], tangents: tuple[list[Array]]) -> tuple[Array, Array]:
        (leaves,), (dots,) = primals, tangents
        moving = {
            i: leaves[i]
            for i, dot in enumerate(dots)
            if not isinstance(dot, jax.custom_derivatives.SymbolicZero)
        }

        def moved(moving: dict[int, Array], index: Array) -> Array:
            return part([moving.get(i, leaf) for i, leaf in enumerate(leaves)], index)

        value, gradient = fold_parts(partial(jax.value_and_grad(moved), moving), count)
        slopes = (jnp.sum(gradient[i] * dots[i]).astype(value.dtype) for i in moving)
        return value, sum(slopes, jnp.zeros_like(value))

    return total(leaves)
