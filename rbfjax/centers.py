"""Where to put centers.

Draws are made in float32, so a key gives the same centers in either precision. The first k centers of a
draw do not depend on how many are asked for, and rows of weight 0 added at the end change nothing: trials
that are padded to one shape equal their unpadded fits.
"""

from functools import partial

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, jax, jnp
from rbfjax._runtime.tiling import fold_rows
from rbfjax._runtime.xla import first_smallest
from rbfjax.basis import Basis, as_rows, make_basis, squared_distances
from rbfjax.objective import row_weights

# Seeding passes over its rows once for each center, so beyond this many it works on a sample.
_SEEDING_ROWS = 16384


def _check_count(n_centers: int, x: Array) -> None:
    if not 1 <= n_centers <= len(x):
        raise ValueError(f"n_centers must be between 1 and the number of rows, {len(x)}, not {n_centers}.")


def _ruler(centers: Array, mask: Array | None = None) -> Basis:
    """A basis that measures plain squared distances, accurately enough to find the nearest center."""
    return make_basis(centers, mask=mask, distances="product" if centers.shape[1] > 2 else "exact")


def _draw(uniform: Array, mass: Array) -> Array:
    """Row indices with probability proportional to `mass`, from numbers uniform on [0, 1)."""
    cumulative = jnp.cumsum(mass)
    return jnp.sum(cumulative < ((1 - uniform) * cumulative[-1])[..., None], axis=-1)


@partial(jit, static_argnames="n_centers")
def sample(key: Array, x: ArrayLike, n_centers: int, *, sample_weight: ArrayLike | None = None) -> Array:
    """Rows of `x` drawn without replacement, in proportion to their weights."""
    x = as_rows(x)
    _check_count(n_centers, x)
    weight = row_weights(x, sample_weight)
    scores = jax.random.gumbel(key, (len(x),), jnp.float32) + jnp.log(weight).astype(jnp.float32)
    rows = jax.lax.top_k(scores, n_centers)[1]
    return x[jnp.where(weight[rows] > 0, rows, rows[0])]


def _seed(key: Array, x: Array, weight: Array, n_centers: int) -> Array:
    """k-means++: each center is a row, drawn by its squared distance from the centers before it."""
    sample_key, draw_key = jax.random.split(key)
    size = max(_SEEDING_ROWS, 4 * n_centers)
    if len(x) > size:
        x = sample(sample_key, x, size, sample_weight=weight)
        weight = jnp.ones(size, x.dtype)

    def add(nearest: Array, uniform: Array) -> tuple[Array, Array]:
        mass = weight * jnp.where(jnp.isinf(nearest), 1, nearest)
        center = x[_draw(uniform, jnp.where(jnp.any(mass > 0), mass, weight))]
        return jnp.minimum(nearest, squared_distances(make_basis(center[None]), x)[:, 0]), center

    uniforms = jax.random.uniform(draw_key, (n_centers,), jnp.float32)
    return jax.lax.scan(add, jnp.full_like(weight, jnp.inf), uniforms)[1]


def assign(centers: Array, x: Array, mask: Array | None = None) -> Array:
    """The index of the nearest center for each row of a tile."""
    r2 = squared_distances(_ruler(centers, mask), x)
    return first_smallest(r2 if mask is None else jnp.where(mask > 0, r2, jnp.inf))


def cluster_sums(centers: Array, x: Array, weight: Array, mask: Array | None = None) -> tuple[Array, Array]:
    """For each center, the weighted sum of x − center over its nearest rows, and their total weight."""

    def tile(x: Array, weight: Array) -> tuple[Array, Array]:
        nearest = assign(centers, x, mask)
        add = partial(jax.ops.segment_sum, segment_ids=nearest, num_segments=len(centers))
        return add(weight[:, None] * (x - centers[nearest])), add(weight)

    return fold_rows(tile, x, weight, _ruler(centers).width)


@partial(jit, static_argnames=("n_centers", "iterations"))
def kmeans(
    key: Array,
    x: ArrayLike,
    n_centers: int,
    *,
    iterations: int = 15,
    sample_weight: ArrayLike | None = None,
    mask: Array | None = None,
) -> Array:
    """Lloyd's iterations from a k-means++ start (Arthur and Vassilvitskii, 2007).

    A center with no rows stays where it is, as does one whose `mask` is 0.
    """
    x = as_rows(x)
    _check_count(n_centers, x)
    weight = row_weights(x, sample_weight)

    def move(centers: Array, _: None) -> tuple[Array, None]:
        shifts, totals = cluster_sums(centers, x, weight, mask)
        return centers + shifts / jnp.where(totals == 0, 1, totals)[:, None], None

    return jax.lax.scan(move, _seed(key, x, weight, n_centers), length=iterations)[0]
