"""Partition of unity: small overlapping fits, blended into one smooth surface (Wendland, 2002)."""

import dataclasses
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rbfjax import kernels
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import jax
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.padding import pad_rows, padded_size
from rbfjax._runtime.precision import in_float64, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax.basis import exact_distances
from rbfjax.interpolate import checks, local, surface
from rbfjax.interpolate.interpolator import RBFInterpolator
from rbfjax.interpolate.neighbors import kd_tree
from rbfjax.interpolate.outposts import Outposts
from rbfjax.interpolate.surface import Problem, Solved, Surface
from rbfjax.interpolate.tail import count_monomials
from rbfjax.records import storable

if TYPE_CHECKING:
    from scipy.spatial import KDTree

# A patch's radius over the distance from its center to the corners of its cell.
_OVERLAP = 4 / 3
# The number of balls that cover a point grows about threefold with each dimension.
MAX_DIMENSIONS = 5


@storable("interpolate.Blend")
@pytree
@dataclasses.dataclass(frozen=True)
class Blend:
    """s(x) = Σⱼ wⱼ(x) sⱼ(x) / Σⱼ wⱼ(x), where wⱼ is Wendland's function on ball j.

    The balls cover the box from `low` to `high` and a `margin` around it.
    """

    patches: Surface
    centers: Any
    radii: Any
    low: Any
    high: Any
    margin: Any

    def __call__(self, x: Any) -> Any:
        """The values on one tile of rows, in JAX alone: every patch is visited."""
        return _ratio(self._terms(x[None]).sum(axis=0))

    @property
    def width(self) -> int:
        """What one row counts for in a tile."""
        return self.patches.sites.size

    def _covered(self, x: Any) -> Any:
        """x itself within the box. All space outside is drawn smoothly into the margin."""
        xp = namespace(x, self.low)
        inside = xp.clip(x, self.low, self.high)
        return inside + self.margin * xp.tanh((x - inside) / self.margin)

    def _terms(self, x: Any) -> Any:
        """wⱼsⱼ beside wⱼ, for x with shape (1 or patches, rows, features)."""
        r2 = exact_distances(self._covered(x), self.centers[:, None]) / self.radii[:, None, None] ** 2
        weight = kernels.wendland(r2)
        return namespace(weight).concatenate([weight * self.patches(x), weight], axis=-1)

    @cached_property
    def _levels(self) -> list[tuple[np.ndarray, "KDTree"]]:
        """For each size of ball, the patches and their centers."""
        levels = [np.flatnonzero(self.radii == radius) for radius in np.unique(self.radii)]
        return [(patches, kd_tree(self.centers[patches])) for patches in levels]

    def evaluate(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """Values or derivatives at any number of rows, from NumPy to NumPy."""
        levels = self._levels

        def block(x: np.ndarray) -> np.ndarray:
            queries = kd_tree(self._covered(x))
            owners, patches = [], []
            for numbers, centers in levels:
                pairs = queries.sparse_distance_matrix(centers, self.radii[numbers[0]], output_type="ndarray")
                owners.append(pairs["i"])
                patches.append(numbers[pairs["j"]])
            return self._at(x, np.concatenate(owners), np.concatenate(patches), order)

        return local.map_nearby(block, x, self.patches.sites[0].size)

    def _take(self, rows: np.ndarray) -> "Blend":
        patches, centers, radii = self.patches.take(rows), self.centers[rows], self.radii[rows]
        return dataclasses.replace(self, patches=patches, centers=centers, radii=radii)

    def _at(self, x: np.ndarray, owners: np.ndarray, patches: np.ndarray, order: int) -> np.ndarray:
        """The blend at x, from the pairs of a row and a patch that covers it."""
        if order:
            size, n = padded_size(len(owners), smallest=256), padded_size(len(x), smallest=16)
            owners = np.pad(owners, (0, size - len(owners)), constant_values=n)
            pairs = self._take(pad_rows(patches, size))
            return in_float64(_derivatives, pairs, pad_rows(x, n), owners, order)[: len(x)]
        sums = np.zeros((len(x), self.patches.weights.shape[-1] + 1))
        step = max(1, 2**16 // self.patches.sites.shape[1])
        for start in range(0, len(owners), step):
            rows = owners[start : start + step]
            np.add.at(sums, rows, self._take(patches[start : start + step])._terms(x[rows, None])[:, 0])
        return _ratio(sums)


def _ratio(sums: Any) -> Any:
    return sums[:, :-1] / sums[:, -1:]


@partial(jit, static_argnames="order")
def _derivatives(pairs: Blend, x: Any, owners: Any, order: int) -> Any:
    def blend(x: Any) -> Any:
        # Pairs that are only padding belong to a row past the end, which the sum drops.
        return _ratio(jax.ops.segment_sum(pairs._terms(x[owners, None])[:, 0], owners, len(x)))

    return surface.derivative(blend, order)(x)


def cover(tree: "KDTree", low: np.ndarray, high: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Centers and radii of balls that cover a box, each within its `size` nearest sites.

    Cells are halved until the ball around each holds no more than `size` sites. A patch then fits every
    site where it has weight, so the blend interpolates, and patches are small where sites are dense.
    """
    levels, total = [], 0
    centers, half = (low + high)[None] / 2, (high - low) / 2
    while len(centers):
        n_bytes = 24.0 * (total + len(centers)) * size * (tree.m + 2)
        require_memory(n_bytes, f"A partition of {tree.n:,} points", "Use RBFInterpolator's neighbors=.")
        radius = _OVERLAP * np.linalg.norm(half)
        workers = -1 if len(centers) > 256 else 1
        done = np.isinf(tree.query(centers, [size], distance_upper_bound=radius, workers=workers)[0][:, 0])
        levels.append((centers[done], np.full(done.sum(), radius)))
        total += done.sum()
        step = np.where(np.arange(len(half)) == half.argmax(), half / 2, 0)
        centers = np.stack([centers[~done] - step, centers[~done] + step], axis=1).reshape(-1, len(half))
        half = half - step
    return local.join(levels)


@storable("interpolate.PartitionOfUnity")
class PartitionOfUnity(RBFInterpolator):
    """A smooth interpolant of large point sets, whose time and memory grow in step with the points.

    It takes the arguments of `RBFInterpolator`. `neighbors` is the number of nearest sites in each patch,
    by default 24 for each dimension. Leave-one-out errors predict each site from that many nearest others.

    >>> x = np.random.default_rng(0).random((2000, 2))
    >>> PartitionOfUnity(x, x[:, 0] * x[:, 1])([[0.5, 0.4]]).round(4)
    array([0.2])
    """

    def _local_size(self, problem: Problem) -> int | None:
        n, d = len(problem.sites), problem.sites.shape[1] - problem.on_sphere
        if (spanned := np.count_nonzero(np.ptp(problem.sites, axis=0)) - problem.on_sphere) > MAX_DIMENSIONS:
            raise ValueError(
                f"A partition of unity takes up to {MAX_DIMENSIONS} dimensions, not {spanned}. "
                "Use RBFInterpolator with neighbors=."
            )
        size = max(self.neighbors or max(24 * d, 3 * count_monomials(d, problem.degree)), 2)
        return size if size < n else None

    def _keeps_repeats(self) -> bool:
        return False

    def _fit_locally(self, problem: Problem, size: int) -> Blend:
        n, d = problem.sites.shape
        low, high = problem.sites.min(axis=0), problem.sites.max(axis=0)
        margin = (high - low).max() / n ** (1 / d) / 2
        tree = kd_tree(problem.sites)
        centers, radii = cover(tree, low - margin, high + margin, size)
        outposts, compiled = Outposts(problem, tree, size, centers), local.is_large(len(centers), size)

        def fit(centers: np.ndarray) -> tuple[Solved, np.ndarray]:
            rows = outposts.members(centers)
            return local.solve(problem, rows, compiled=compiled), rows[:, 0]

        (patches, misses, flat, _), nearest = local.map_blocks(fit, centers, size)
        checks.report(problem, misses, flat, "the patch around row", self._first_rows[nearest])
        return Blend(patches, centers, radii, low, high, margin)
