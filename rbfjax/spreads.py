"""Rules that set spreads from the distances between centers.

Centers that coincide, or whose `mask` is 0, do not count. With no distance to go by, a rule gives `default`.
"""

from collections.abc import Callable
from functools import partial

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike
from rbfjax._runtime.precision import namespace
from rbfjax._runtime.primitives import largest
from rbfjax.basis import Basis, make_basis, map_tiles, squared_distances


def _over_gaps(reduce: Callable[[Array], Array], centers: ArrayLike, mask: Array | None) -> Array:
    """Reduce each center's squared distances to the others, which are 0 where they do not count."""

    def tile(basis: Basis, rows: Array) -> Array:
        return reduce(squared_distances(basis, rows) * (1 if mask is None else mask))

    basis = make_basis(centers, distances="exact")
    return map_tiles(tile, basis, basis.centers)


def _root(square: Array, default: ArrayLike) -> Array:
    xp = namespace(square)
    return xp.where(square == 0, xp.asarray(default, square.dtype), xp.sqrt(xp.where(square == 0, 1, square)))


@partial(jit, static_argnames="neighbors")
def nearest(
    centers: ArrayLike, neighbors: int = 2, *, mask: Array | None = None, default: ArrayLike = 1.0
) -> Array:
    """For each center, the root mean square distance to its nearest ones (Moody and Darken, 1989)."""
    if neighbors < 1:
        raise ValueError(f"neighbors must be at least 1, not {neighbors}.")

    def mean_of_nearest(r2: Array) -> Array:
        xp = namespace(r2)
        closest = -largest(xp.where(r2 == 0, -xp.inf, -r2), min(neighbors, r2.shape[1]))
        found = ~xp.isinf(closest)
        return xp.sum(closest, axis=1, where=found) / xp.maximum(xp.sum(found, axis=1, dtype=r2.dtype), 1)

    return _root(_over_gaps(mean_of_nearest, centers, mask), default)


@jit
def largest_distance(centers: ArrayLike, *, mask: Array | None = None, default: ArrayLike = 1.0) -> Array:
    """The largest distance between two of the m centers, over √m (Haykin, 1999)."""
    farthest = _over_gaps(lambda r2: r2.max(axis=1), centers, mask)
    xp = namespace(farthest)
    active = xp.ones_like(farthest) if mask is None else mask
    return _root(xp.max(farthest * active) / xp.sum(active), default)
