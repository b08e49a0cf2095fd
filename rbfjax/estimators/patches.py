"""The fine layer's form: networks on the leaves of a tree, blended by a partition of unity.

Balls, as in `interpolate.PartitionOfUnity`, cannot cover more than a few dimensions. Planes can.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.metrics.pairwise import euclidean_distances

from rbfjax._runtime.precision import as_float, dot, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.tiling import map_rows
from rbfjax.basis import Basis, squared_distances
from rbfjax.kernels import Kernel
from rbfjax.records import storable

_BAND = 0.1  # Two halves are blended within this many of their rows' deviations from the plane.
_TILE = 16


def leaf_shares(v: Any, planes: Any) -> Any:
    """Each leaf's share of each row. The shares add up to 1, are mostly 0, and have two derivatives."""
    xp = namespace(v, planes)
    t = xp.clip((dot(v, planes[:-1]) + planes[-1] + 1) / 2, 0, 1)
    upper, shares = t**3 * (10 + t * (6 * t - 15)), xp.ones_like(v[:, :1])
    while (count := shares.shape[1]) <= planes.shape[1]:
        level = upper[:, count - 1 : 2 * count - 1]
        shares = xp.stack([shares * (1 - level), shares * level], axis=2).reshape(len(v), 2 * count)
    return shares


def radial(kernel: Kernel, softening: Any, r2: Array) -> Array:
    """φ(r² + softening), which is as positive definite as φ, and has no cusp at its center."""
    return kernel(jnp.maximum(r2, 0) + softening)


@storable("estimators.Patches")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Patches:
    """f(u) = Σₚ shareₚ(v) (levelₚ + Σⱼ weightsₚⱼ φ(‖v − centerⱼ‖²)), with v = u · metric.

    A row costs only the few patches that have a share in it, except under `vmap`, which visits all.
    """

    metric: Any  # (features, directions)
    planes: Any  # (directions + 1, patches − 1), level by level, in units of the band; offsets last
    centers: Any  # (units, directions)
    kernel: Kernel
    softening: Any
    units: Any  # (patches, most units): rows of `centers`
    weights: Any  # (patches, most units, outputs); 0 in the padding
    levels: Any  # (patches, outputs)

    def __call__(self, u: Any) -> Array:
        return map_rows(self._block, dot(as_float(u), self.metric), max(512, len(self.units)))

    def _block(self, v: Array) -> Array:
        shares, n = leaf_shares(v, self.planes), len(v)
        size, (units, weights) = min(_TILE, n), map(jnp.asarray, (self.units, self.weights))

        def add_patch(total: Array, patch: Array) -> Array:
            share, centers = shares[:, patch], jnp.asarray(self.centers)[units[patch]]
            basis = Basis(centers, jnp.zeros((1, 1), v.dtype), distances="product")
            tiles = jnp.nonzero(share > 0, size=-(-n // size) * size, fill_value=n)[0].reshape(-1, size)

            def values(rows: Array) -> Array:
                r2 = squared_distances(basis, v.at[rows].get(mode="clip"))
                return dot(radial(self.kernel, self.softening, r2), weights[patch]).astype(total.dtype)

            def tile(rows: Array) -> Array:
                return jax.lax.cond(rows[0] < n, values, lambda _: jnp.zeros_like(total[:size]), rows)

            found = share.at[tiles].get(mode="clip")[..., None] * jax.lax.map(jax.checkpoint(tile), tiles)
            return total.at[tiles].add(found, mode="drop")

        def step(total: Array, patch: tuple[Array, Array]) -> tuple[Array, None]:
            return jax.lax.cond(patch[1], add_patch, lambda total, _: total, total, patch[0]), None

        patches = jnp.arange(len(units)), (shares > 0).any(axis=0)
        return (
            jax.lax.scan(jax.checkpoint(step), dot(shares, self.levels), patches)[0]
            if n
            else dot(shares, self.levels)
        )


class Leaf(NamedTuple):
    """The rows in a cell of the tree, and those around it with their squared distances from it."""

    own: np.ndarray
    around: np.ndarray
    gaps: np.ndarray

    def widened(self, v: np.ndarray, count: int) -> np.ndarray:
        """Its own rows, and the `count` others that lie nearest to any of them."""
        if len(self.around) <= count:
            return np.r_[self.own, self.around]
        middle = v[self.own].mean(axis=0)
        gaps = euclidean_distances(v[self.around] - middle, v[self.own] - middle, squared=True).min(axis=1)
        return np.r_[self.own, self.around[np.argsort(gaps + self.gaps, kind="stable")[:count]]]


def bisect(v: np.ndarray, depth: int) -> tuple[np.ndarray, list[Leaf]]:
    """The planes that halve the rows across their principal axis, `depth` times over, and the leaves."""
    planes, leaves = [], [Leaf(np.arange(len(v)), np.arange(0), np.zeros(0))]
    for _ in range(depth):
        parents, leaves = leaves, []
        for own, around, gaps in parents:
            some = v[own[:: -(-len(own) // 4096)]].astype(float)
            axis = np.linalg.eigh(np.atleast_2d(np.cov(some.T)))[1][:, -1]
            rows = np.r_[own, around]
            along = v[rows] @ axis
            halves, middle = (
                np.array_split(np.argsort(along[: len(own)], kind="stable"), 2),
                np.median(along[: len(own)]),
            )
            planes.append(np.r_[axis, -middle] / (_BAND * along[: len(own)].std() or 1))
            for side, half in zip((1, -1), halves, strict=True):
                beyond = np.r_[np.zeros(len(own)), gaps] + np.maximum(side * (along - middle), 0) ** 2
                others = np.delete(np.arange(len(rows)), half)
                near = others[np.argsort(beyond[others], kind="stable")[: 4 * len(half)]]
                leaves.append(Leaf(own[half], rows[near], beyond[near]))
    return np.reshape(planes, (-1, v.shape[1] + 1)).T, leaves
