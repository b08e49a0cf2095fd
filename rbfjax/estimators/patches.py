"""The fine layer's form: networks on the leaves of a tree, blended by a partition of unity.

Balls, as in `interpolate.PartitionOfUnity`, cannot cover more than a few dimensions. Planes can.
"""

import dataclasses
from typing import Any

import numpy as np

from rbfjax._runtime.deferred import jax, jnp
from rbfjax._runtime.precision import as_float, dot, in_numpy, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.tiling import map_rows
from rbfjax.basis import map_distances, product_distances, round_units
from rbfjax.kernels import Kernel
from rbfjax.records import storable

_TILE = 16
_BLOCK = 512


def _upper_share(height: Any) -> Any:
    """A step from 0 at a height of −1 above a plane to 1 at 1, with two derivatives."""
    t = namespace(height).clip((height + 1) / 2, 0, 1)
    return t * t * t * (10 + t * (6 * t - 15))


def leaf_shares(v: Any, planes: Any) -> Any:
    """Each leaf's share of each row. The shares add up to 1, and are mostly 0."""
    xp = namespace(v, planes)
    upper, shares = _upper_share(dot(v, planes[:-1]) + planes[-1]), xp.ones_like(v[:, :1])
    while (count := shares.shape[1]) <= planes.shape[1]:
        level = upper[:, count - 1 : 2 * count - 1]
        shares = xp.stack([shares * (1 - level), shares * level], axis=2).reshape(len(v), 2 * count)
    return shares


def _nonzero_shares(v: np.ndarray, planes: np.ndarray) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """`leaf_shares` without its zeros: each leaf that has any, with its rows and their shares."""
    found, nodes = [], [(0, np.arange(len(v)), np.ones(len(v)))]
    while nodes:
        node, rows, share = nodes.pop()
        if node >= planes.shape[1]:
            found.append((node - planes.shape[1], rows, share))
            continue
        upper = _upper_share(v[rows] @ planes[:-1, node] + planes[-1, node])
        for child, part in (2 * node + 1, share * (1 - upper)), (2 * node + 2, share * upper):
            if len(some := part.nonzero()[0]):
                nodes.append((child, rows[some], part[some]))
    return found


@storable("estimators.Embedding")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Embedding:
    """u ↦ [u, steps] · matrix, where each step is tanh((u[column] − knot) / width)."""

    stepped: Any  # (steps,): each one's column
    knots: Any
    widths: Any
    matrix: Any  # (features + steps, axes)

    def features(self, u: Any) -> Any:
        """The columns, followed by the steps."""
        xp = namespace(u, self.stepped)
        return xp.hstack([u, xp.tanh((xp.take(u, self.stepped, axis=1) - self.knots) / self.widths)])

    def __call__(self, u: Any) -> Any:
        return dot(self.features(u), self.matrix)


@storable("estimators.Patches")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Patches:
    """f(u) = Σₚ shareₚ(v) (levelₚ + Σⱼ weightsₚⱼ φ(‖v − centerⱼ‖²)), with v = embedding(u).

    A row costs only the few patches that have a share in it, except under `vmap`, which visits all.
    """

    embedding: Embedding
    planes: Any  # (axes + 1, patches − 1), level by level, in units of the band; offsets last
    centers: Any  # (units, axes)
    kernel: Kernel
    units: Any  # (patches, most units): rows of `centers`
    weights: Any  # (patches, most units, outputs); 0 in the padding
    levels: Any  # (patches, outputs)

    def times(self, factor: float) -> "Patches":
        """The layer with its outputs multiplied."""
        return dataclasses.replace(self, weights=factor * self.weights, levels=factor * self.levels)

    def __call__(self, u: Any) -> Any:
        if namespace(u, self.weights) is np:
            blocks = np.array_split(u, len(u) // _BLOCK + 1)
            return self._by_numpy(np.concatenate([self.embedding(block) for block in blocks]))
        return map_rows(lambda u: self._by_jax(self.embedding(u)), as_float(u), max(512, len(self.units)))

    def _by_numpy(self, v: np.ndarray) -> np.ndarray:
        total = np.zeros((len(v), self.levels.shape[1]))
        for patch, rows, share in _nonzero_shares(v, self.planes):
            basis, weights = round_units(self.centers[self.units[patch]].astype(float)), self.weights[patch]
            sums = in_numpy(map_distances, lambda r2, w=weights: self.kernel(r2) @ w, basis, v[rows])
            total[rows] += share[:, None] * (self.levels[patch] + sums)
        return total

    def _by_jax(self, v: Any) -> Any:
        shares, n = leaf_shares(v, self.planes), len(v)
        size, (units, weights) = min(_TILE, n), map(jnp.asarray, (self.units, self.weights))

        def add_patch(total: Any, patch: Any) -> Any:
            share, centers = shares[:, patch], jnp.asarray(self.centers)[units[patch]].astype(v.dtype)
            tiles = jnp.nonzero(share > 0, size=-(-n // size) * size, fill_value=n)[0].reshape(-1, size)

            def values(rows: Any) -> Any:
                r2 = product_distances(v.at[rows].get(mode="clip"), centers)
                return dot(self.kernel(r2), weights[patch]).astype(total.dtype)

            def tile(rows: Any) -> Any:
                return jax.lax.cond(rows[0] < n, values, lambda _: jnp.zeros_like(total[:size]), rows)

            found = share.at[tiles].get(mode="clip")[..., None] * jax.lax.map(jax.checkpoint(tile), tiles)
            return total.at[tiles].add(found, mode="drop")

        def step(total: Any, patch: tuple[Any, Any]) -> tuple[Any, None]:
            return jax.lax.cond(patch[1], add_patch, lambda total, _: total, total, patch[0]), None

        patches = jnp.arange(len(units)), (shares > 0).any(axis=0)
        return (
            jax.lax.scan(jax.checkpoint(step), dot(shares, self.levels), patches)[0]
            if n
            else dot(shares, self.levels)
        )
