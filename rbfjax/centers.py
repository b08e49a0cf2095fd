"""Where to put centers.

Draws are made in float32, so a key gives the same centers in either precision. The first k centers of a
draw do not depend on how many are asked for, and rows of weight 0 added at the end change nothing: trials
that are padded to one shape equal their unpadded fits.
"""

from functools import partial

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, jax, jnp
from rbfjax._runtime.precision import is_numpy, namespace
from rbfjax._runtime.primitives import scan, segment_sum
from rbfjax._runtime.tiling import fold_rows
from rbfjax._runtime.xla import first_smallest
from rbfjax.basis import as_rows, exact_distances, make_basis, map_distances
from rbfjax.objective import row_weights

# Seeding passes over its rows once for each center, so beyond this many it works on a sample.
SEEDING_ROWS = 16384
_ITERATIONS = 15


def _check_count(n_centers: int, x: Array) -> None:
    if not 1 <= n_centers <= len(x):
        raise ValueError(f"n_centers must be between 1 and the number of rows, {len(x)}, not {n_centers}.")


def _draw(uniform: Array, mass: Array) -> Array:
    """A row's index with probability proportional to `mass`, from a number uniform on [0, 1)."""
    cumulative = mass.cumsum(dtype=float if is_numpy() else None)  # NumPy adds in order, and so loses digits.
    return namespace(mass).count_nonzero(cumulative < (1 - uniform) * cumulative[-1])


@partial(jit, static_argnames="n_centers")
def sample(key: Array, x: ArrayLike, n_centers: int, *, sample_weight: ArrayLike | None = None) -> Array:
    """Rows of `x` drawn without replacement, in proportion to their weights."""
    x = as_rows(x)
    _check_count(n_centers, x)
    weight = row_weights(x, sample_weight)
    scores = jax.random.gumbel(key, (len(x),), jnp.float32) + jnp.log(weight).astype(jnp.float32)
    rows = jax.lax.top_k(scores, n_centers)[1]
    return x[jnp.where(weight[rows] > 0, rows, rows[0])]


def seeding_draws(key: Array, n_centers: int) -> Array:
    """The random numbers of k-means++, one for each center."""
    return jax.random.uniform(jax.random.split(key)[1], (n_centers,), jnp.float32)


def seeded(draws: Array, x: Array, weight: Array) -> Array:
    """k-means++: each center is a row, drawn by its squared distance from the centers before it."""
    xp = namespace(x)

    def add(nearest: Array, uniform: Array) -> tuple[Array, Array]:
        mass = weight * xp.where(xp.isinf(nearest), 1, nearest)
        center = x[_draw(uniform, xp.where((mass > 0).any(), mass, weight))]
        return xp.minimum(nearest, exact_distances(x, center[None])[:, 0]), center

    return scan(add, xp.full_like(weight, xp.inf), draws)[1]


def cluster_sums(centers: Array, x: Array, weight: Array, mask: Array | None = None) -> tuple[Array, Array]:
    """For each center, the weighted sum of x − center over its nearest rows, and their total weight."""
    # The product is accurate enough to find the nearest center.
    ruler = make_basis(centers, mask=mask, distances="product" if centers.shape[1] > 2 else "exact")

    def nearest(r2: Array) -> Array:
        return first_smallest(r2 if mask is None else jnp.where(mask > 0, r2, jnp.inf))

    def tile(x: Array, weight: Array) -> tuple[Array, Array]:
        found = map_distances(nearest, ruler, x)
        add = partial(segment_sum, segments=found, count=len(centers))
        return add(weight[:, None] * (x - centers[found])), add(weight)

    # NumPy does better with a few long sums, around short searches.
    return fold_rows(tile, x, weight, x.shape[1] if is_numpy() else ruler.width)


def lloyd(
    centers: Array, x: Array, weight: Array, mask: Array | None = None, steps: int = _ITERATIONS
) -> Array:
    """Move each center to the mean of its nearest rows, again and again."""

    def move(centers: Array, _: Array) -> tuple[Array, None]:
        shifts, totals = cluster_sums(centers, x, weight, mask)
        return centers + shifts / namespace(totals).where(totals == 0, 1, totals)[:, None], None

    return scan(move, centers, namespace(x).arange(steps))[0]


@partial(jit, static_argnames=("n_centers", "iterations"))
def kmeans(
    key: Array,
    x: ArrayLike,
    n_centers: int,
    *,
    iterations: int = _ITERATIONS,
    sample_weight: ArrayLike | None = None,
    mask: Array | None = None,
) -> Array:
    """Lloyd's iterations from a k-means++ start (Arthur and Vassilvitskii, 2007).

    A center with no rows stays where it is, as does one whose `mask` is 0.
    """
    x = as_rows(x)
    _check_count(n_centers, x)
    weight = row_weights(x, sample_weight)
    rows, size = (x, weight), max(SEEDING_ROWS, 4 * n_centers)
    if len(x) > size:
        rows = sample(jax.random.split(key)[0], x, size, sample_weight=weight), jnp.ones(size, x.dtype)
    return lloyd(seeded(seeding_draws(key, n_centers), *rows), x, weight, mask, iterations)
