"""A sparse factor U of a kernel matrix's inverse, A⁻¹ ≈ UUᵀ (Vecchia, 1988; Schäfer et al., 2021).

The sites are ordered from coarse to fine. Each has a column of U, its cardinal function on the nearest
earlier sites and on a few far coarser ones, which keep the iterations from growing in number with the sites.
Sites that lie together share their neighbors, and so one Cholesky factorization.
"""

import operator
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rbfjax import kernels
from rbfjax._runtime.deferred import jax, jnp
from rbfjax._runtime.padding import padded_size
from rbfjax._runtime.precision import dot, namespace
from rbfjax._runtime.threads import in_threads, on_accelerator
from rbfjax.interpolate import anchored
from rbfjax.interpolate.parts import Chunked, Shared, add_rows, chunk_size, chunks, rows, with_zeros
from rbfjax.interpolate.surface import Problem, kernel_matrix
from rbfjax.ridge import stable_cholesky

if TYPE_CHECKING:
    from scipy.spatial import KDTree

# Sites in a group, and groups in a chunk.
_GROUP, _GROUPS = 16, 16
# By dimension: the neighbors looked up for a site, those for a group at each coarser scale, and all members.
_SIZES = {1: (12, 4, 48), 2: (24, 12, 96), 3: (20, 24, 128)}
# The coarser scales, in halvings of the number of sites.
_SCALES = (4, 7, 10)


class Reduction(NamedTuple):
    """The problem as a positive definite one, with the tail removed by way of a few anchor sites.

    With L the anchors' Lagrange polynomials at the sites, weights u − Lᵀu are orthogonal to the tail for any
    u, and the matrix for u is ±(K + S) − LHᵀ − HLᵀ, as in `anchored`. A term left out has polynomial 0.
    """

    anchors: Any
    inverse: Any  # From values at the anchors to the tail's coefficients.
    lagrange: Any

    @classmethod
    def of(cls, terms: np.ndarray) -> "Reduction":
        """For the tail's terms at the sites."""
        from scipy.linalg import qr

        used, r = np.flatnonzero(terms.any(axis=0)), terms.shape[1]
        anchors, inverse = qr(terms.T, mode="r", pivoting=True)[1][:r], np.zeros((r, r))
        inverse[used, : len(used)] = np.linalg.inv(terms[anchors[: len(used)]][:, used])
        return cls(anchors.astype(np.int32), inverse, terms @ inverse)

    def on_anchors(self, weights: Any) -> Any:
        """A vector over all sites that holds these at the anchors."""
        return dot(weights, namespace(weights).arange(len(self.lagrange)) == self.anchors[:, None])

    def weights(self, u: Any) -> Any:
        """The weights of all sites, from those of the others."""
        return u - self.on_anchors(dot(u, self.lagrange))

    def less_tail(self, values: Any) -> Any:
        """Values, less the polynomial through those at the anchors."""
        return values - dot(self.lagrange, values[self.anchors])


class Pattern(NamedTuple):
    """Where U is not 0, in NumPy arrays whose shapes depend only on the number of sites. Site 0 is none."""

    sites: Any  # Rows of coordinates, L, H and what is added to the diagonal.
    shares: list[Chunked]  # For each group a row of neighbors, and then of its own sites.

    @classmethod
    def of(cls, problem: Problem, reduction: Reduction, n_shares: int) -> "Pattern":
        """For a problem whose epsilon is 1."""
        (anchors, inverse, lagrange), n = reduction, len(problem.sites)
        others = np.delete(np.arange(n), anchors[inverse.any(axis=0)])
        order = others[_coarse_to_fine(problem.sites[others])]
        members = chunks(np.append(order + 1, 0)[_groups(problem.sites[order])], chunk_size(_GROUPS))
        columns = problem.kernel.sign * kernel_matrix(problem.take(anchors), problem.sites)
        columns[anchors, range(len(anchors))] += problem.smoothing[anchors]
        half = columns - lagrange @ columns[anchors] / 2
        diagonal = problem.smoothing + 64 * np.finfo(float).eps * abs(half).max()
        sites = np.pad(np.c_[problem.sites, lagrange, half, diagonal], ((1, 0), (0, 0)))
        sites[0, -1], size = 1, padded_size(n + 1, steps=1 if n < 2**17 else 4)
        length = -(-size // (_GROUP * chunk_size(_GROUPS) * n_shares))
        shares = [Chunked.of(members[index::n_shares]).padded(length) for index in range(n_shares)]
        return cls(with_zeros(sites, size), shares)


class Preconditioner:
    """r ↦ UUᵀr for a problem's reduced matrix."""

    def __init__(self, problem: Problem, pattern: Pattern) -> None:
        self.size, d = len(pattern.sites), problem.sites.shape[1]
        self.shares = _FACTOR.each(pattern.shares, pattern.sites, kernel=problem.kernel.name, d=d)

    def __call__(self, residual: Any) -> Any:
        """An approximate solution for this right-hand side."""
        xp, n = namespace(residual), len(residual)
        return xp.asarray(_APPLY.total(self.shares, xp.pad(residual, (1, self.size - n - 1))))[1 : n + 1]


def _factor(share: Chunked, sites: Any, *, kernel: str, d: int) -> Chunked:
    """The groups' members beside their columns of U."""
    profile: Any = anchored.vectorized(kernels.get(kernel))
    (members,) = share.arrays
    r, width = (sites.shape[1] - d) // 2, members.shape[2]

    def columns(members: Any) -> Any:
        axes, real = jax.lax.optimization_barrier((rows(sites, members).T, members > 0))
        points, left, right, diagonal = jnp.split(axes, [d, d + r, d + 2 * r])
        matrix = profile.sign * profile(sum((axis[:, None] - axis) ** 2 for axis in points))
        matrix -= sum(a[:, None] * b + b[:, None] * a for a, b in zip(left, right, strict=True))
        matrix = jnp.where(real[:, None] & real, matrix, 0) + jnp.eye(width) * diagonal
        factor, _ = stable_cholesky(matrix)
        return jax.lax.linalg.triangular_solve(factor, jnp.eye(_GROUP, width, width - _GROUP), lower=True)

    def chunk(found: Any, number: Any, members: Any) -> Any:
        own = jax.vmap(columns)(members) if on_accelerator() else jax.lax.map(columns, members)
        return jax.lax.dynamic_update_index_in_dim(found, own, number, 0)

    return Chunked((members, share.fold(chunk, jnp.zeros((*members.shape[:2], _GROUP, width)))), share.used)


def _apply(share: Chunked, residual: Any) -> Any:
    def chunk(total: Any, _: Any, members: Any, columns: Any) -> Any:
        inner = dot(columns, rows(residual, members)[..., None])
        return add_rows(total, members, dot(inner.mT, columns)[:, 0])

    return share.fold(chunk, jnp.zeros_like(residual))


_FACTOR, _APPLY = Shared(_factor, "kernel", "d"), Shared(_apply)


def _doublings(n: int) -> Iterator[tuple[int, int]]:
    start = 0
    while start < n:
        yield start, (stop := min(n, max(2 * start, 4 * _GROUP)))
        start = stop


def _tree(points: np.ndarray) -> "KDTree":
    from scipy.spatial import KDTree

    return KDTree(points, leafsize=32, balanced_tree=False, compact_nodes=False)


def _coarse_to_fine(sites: np.ndarray) -> np.ndarray:
    """Nearly the farthest-point order: by distance to the nearest site that comes earlier in a shuffle."""
    shuffle = np.random.default_rng(0).permutation(len(sites))
    sites, gaps = sites[shuffle], np.empty(len(sites))

    def measure(span: tuple[int, int]) -> None:
        tree = _tree(sites[: span[1]])
        own = tree.indices[tree.indices >= span[0]]
        distances, near = tree.query(sites[own], 4)
        gaps[own] = np.where(near < own[:, None], distances, distances[:, -1:]).min(axis=1)

    list(in_threads(measure, reversed(list(_doublings(len(sites))))))
    return shuffle[np.argsort(-gaps)]


def _bisected(points: np.ndarray) -> np.ndarray:
    """An order in which each run of `_GROUP` points lies together, by halving along the widest axis."""
    size = _GROUP * 2 ** int(np.ceil(np.log2(max(len(points) / _GROUP, 1))))
    order, axes = np.arange(size), np.pad(points.T, ((0, 0), (0, size - len(points))), constant_values=np.nan)
    while size > _GROUP:
        parts = order.reshape(-1, size)
        values = axes.take(parts, axis=1)
        extents = np.fmax.reduce(values, axis=2) - np.fmin.reduce(values, axis=2)
        widest = values[extents.argmax(axis=0), np.arange(len(parts))]
        size //= 2
        order = np.take_along_axis(parts, np.argpartition(widest, size, axis=1), 1).ravel()
    return order[order < len(points)]


def _groups(sites: np.ndarray) -> np.ndarray:
    """For each group a row of earlier neighbors and then its own sites, with −1 in empty places."""
    spans = list(_doublings(len(sites)))[::-1]
    order = np.concatenate(list(in_threads(lambda s: s[0] + _bisected(sites[slice(*s)]), spans))[::-1])
    trees = list(in_threads(lambda span: _tree(sites[order[: span[1]]]), spans))
    jobs = []
    for level, (start, stop) in reversed(list(enumerate(spans))):
        own = np.arange(start, stop, _GROUP)[:, None] + np.arange(_GROUP)
        searched = [trees[min(level + step, len(trees) - 1)] for step in (0, *_SCALES)]
        jobs += [partial(_members, part, *searched) for part in np.array_split(own, 1 + len(own) // 128)]
    members = np.concatenate(list(in_threads(operator.call, jobs)))
    return np.append(order, -1)[members.clip(-1, len(sites))]


def _members(own: np.ndarray, tree: "KDTree", *coarser: "KDTree") -> np.ndarray:
    """The groups' neighbors beside their own sites."""
    (count, more, width), n = _SIZES[tree.m], tree.n
    points, first = tree.data[own.clip(max=n - 1)], own[:, :1]
    # A neighbor's priority is its best rank among the earlier neighbors of any site in the group.
    near = tree.query(points, count)[1]
    earlier = near < first[..., None]
    keys = [
        np.where(earlier, near << 6 | np.cumsum(earlier, axis=2, dtype=np.int8), -1).reshape(len(own), -1)
    ]
    for other in coarser:
        far = other.query(points.mean(axis=1), more)[1]
        keys.append(
            np.where((far < first) & (far < other.n), far << 6 | np.arange(more) * count // (2 * more), -1)
        )
    ranked = np.sort(np.hstack(keys), axis=1)
    near, rank = ranked >> 6, ranked & 63
    ranked = np.sort(np.where(np.diff(near, prepend=-1) > 0, (64 - rank) * n + near, -1), axis=1)
    ranked = ranked[:, _GROUP - width :]
    return np.hstack([np.where(ranked < 0, -1, ranked % n), own])
