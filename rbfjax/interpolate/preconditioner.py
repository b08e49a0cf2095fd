"""A sparse factor U of a kernel matrix's inverse, A⁻¹ ≈ UUᵀ (Vecchia, 1988; Schäfer et al., 2021).

The sites are ordered from coarse to fine. Each has a column of U, its cardinal function on the nearest
earlier sites. Sites that lie together share their neighbors, and so one Cholesky factorization.
"""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rbfjax import kernels
from rbfjax._runtime import xla
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.padding import pad_rows
from rbfjax._runtime.threads import in_threads
from rbfjax.basis import exact_distances
from rbfjax.interpolate import anchored
from rbfjax.interpolate.surface import Problem

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_GROUP = 16
# Matrix entries in one call of the compiled program.
_BATCH = 2**18
# By dimension: the neighbors that are looked up for a site, and the sites in a group's matrix.
_SIZES = {1: (12, 48), 2: (24, 96), 3: (48, 192)}


class Reduction:
    """The problem as a positive definite one, with the tail removed by way of a few anchor sites.

    With L the anchors' Lagrange polynomials at the sites, weights u − Lᵀu are orthogonal to the tail for any
    u, and the matrix for u is ±(K + S) − LHᵀ − HLᵀ, as in `anchored`.
    """

    def __init__(self, problem: Problem, terms: np.ndarray) -> None:
        from scipy.linalg import qr

        self.used = np.asarray(terms.any(axis=0))
        terms = terms[:, self.used]
        self.anchors = qr(terms.T, mode="r", pivoting=True)[1][: terms.shape[1]]
        self.inverse = np.linalg.inv(terms[self.anchors])
        self.lagrange = terms @ self.inverse
        kernel = problem.kernel
        columns = kernel.sign * kernel(exact_distances(problem.sites, problem.sites[self.anchors]))
        columns[self.anchors, range(len(self.anchors))] += problem.smoothing[self.anchors]
        self.half = columns - self.lagrange @ columns[self.anchors] / 2

    def weights(self, u: np.ndarray) -> np.ndarray:
        """The weights of all sites, from those of the others."""
        weights = u.copy()
        weights[self.anchors] -= u @ self.lagrange
        return weights

    def less_tail(self, values: np.ndarray) -> np.ndarray:
        """Values, less the polynomial through those at the anchors."""
        return values - self.lagrange @ values[self.anchors]


class Preconditioner:
    """r ↦ UUᵀr for a problem's reduced matrix."""

    def __init__(self, problem: Problem, reduction: Reduction, compiled: bool) -> None:
        from scipy.linalg import lapack

        n = len(problem.sites)
        others = np.delete(np.arange(n), reduction.anchors)
        order = others[_coarse_to_fine(problem.sites[others])]
        # The last row of each table stands for an empty place.
        self.members = np.append(order, n)[_groups(problem.sites[order])]
        size = abs(reduction.half).max()
        diagonal = np.append(problem.smoothing + 64 * np.finfo(float).eps * size, size)
        left, right = reduction.lagrange, reduction.half
        tables = [
            np.pad(a, ((0, 1), (0, 0))) for a in (problem.sites, np.c_[left, right], np.c_[right, left])
        ]
        kernel, width = problem.kernel, self.members.shape[1]
        function, kernel = (_compiled, anchored.vectorized(kernel)) if compiled else (_matrices, kernel)
        self.columns = np.zeros((len(self.members), _GROUP, width))
        last, step = np.eye(width, _GROUP, _GROUP - width), _BATCH // width**2

        def batch(start: int) -> None:
            members = self.members[start : start + step]
            rows = pad_rows(members, step)
            sites, left, right = (table.take(rows, 0) for table in tables)
            matrices = np.array(function(kernel, sites, rows < n, left.mT, right.mT))
            for index, (matrix, own) in enumerate(zip(matrices, members, strict=False), start):
                added, failed = diagonal[own], True
                # Rounding can leave a matrix indefinite. More on the diagonal only costs iterations.
                while failed and np.isfinite(added).all():
                    matrix.ravel()[:: width + 1] += added
                    (factor, failed), added = lapack.dpotrf(matrix.T, lower=1, clean=0), 8 * added
                self.columns[index] = lapack.dtrtrs(factor, last, lower=1, trans=1)[0].T

        list(in_threads(batch, range(0, len(self.members), step)))

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        """An approximate solution for this right-hand side."""
        inner = self.columns @ np.append(residual, 0)[self.members][..., None]
        spread = (inner.mT @ self.columns).ravel()
        return np.bincount(self.members.ravel(), spread, len(residual) + 1)[:-1]


def _matrices(kernel: kernels.Kernel, sites: Any, real: Any, left: Any, right: Any) -> Any:
    matrices = kernel(exact_distances(sites, sites)) * (kernel.sign * real[:, :, None] * real[:, None])
    return matrices - sum(left[:, k, :, None] * right[:, k, None] for k in range(left.shape[1]))


_compiled = jit(_matrices, static_argnames="kernel", compiler_options=xla.WIDE_VECTORS)


def _doublings(n: int) -> Iterator[tuple[int, int]]:
    start = 0
    while start < n:
        yield start, (stop := min(n, max(2 * start, 4 * _GROUP)))
        start = stop


def _tree(points: np.ndarray) -> "KDTree":
    from scipy.spatial import KDTree

    return KDTree(points, leafsize=32, balanced_tree=False)


def _coarse_to_fine(sites: np.ndarray) -> np.ndarray:
    """Nearly the farthest-point order: by distance to the nearest site that comes earlier in a shuffle."""
    shuffle = np.random.default_rng(0).permutation(len(sites))
    sites, gaps = sites[shuffle], np.empty(len(sites))
    for start, stop in _doublings(len(sites)):
        distances, rows = _tree(sites[:stop]).query(sites[start:stop], 4, workers=-1 if stop > 4096 else 1)
        earlier = rows < np.arange(start, stop)[:, None]
        gaps[start:stop] = np.where(earlier, distances, distances[:, -1:]).min(axis=1)
    return shuffle[np.argsort(-gaps, kind="stable")]


def _bisected(points: np.ndarray) -> np.ndarray:
    """An order in which each run of `_GROUP` points lies together, by halving along the widest axis."""
    size = _GROUP * 2 ** int(np.ceil(np.log2(max(len(points) / _GROUP, 1))))
    order, axes = np.arange(size), np.pad(points.T, ((0, 0), (0, size - len(points))), constant_values=np.nan)
    while size > _GROUP:
        parts = order.reshape(-1, size)
        values = axes[:, parts]
        extents = np.fmax.reduce(values, axis=2) - np.fmin.reduce(values, axis=2)
        widest = values[extents.argmax(axis=0), np.arange(len(parts))]
        size //= 2
        order = np.take_along_axis(parts, np.argpartition(widest, size, axis=1), 1).ravel()
    return order[order < len(points)]


def _groups(sites: np.ndarray) -> np.ndarray:
    """For each group a row of earlier neighbors and then its own sites, with −1 in empty places."""
    order, found = np.arange(len(sites)), []
    for start, stop in _doublings(len(sites)):
        order[start:stop] = start + _bisected(sites[start:stop])
        own = np.arange(start, stop, _GROUP)[:, None] + np.arange(_GROUP)
        parts = np.array_split(own.clip(max=stop), 1 + len(own) // 128)
        rows = np.append(order[:stop], -1)
        found += [rows[part] for part in in_threads(partial(_members, _tree(sites[order[:stop]])), parts)]
    return np.concatenate(found)


def _members(tree: "KDTree", own: np.ndarray) -> np.ndarray:
    """The groups' neighbors beside their own sites. Empty places hold the number of sites."""
    (count, width), n = _SIZES[tree.m], tree.n
    near = tree.query(tree.data[own.clip(max=n - 1)], count)[1]
    # A neighbor's priority is its best rank among the earlier neighbors of any site in the group.
    earlier = near < own[:, :1, None]
    keys = np.where(earlier, near << 6 | np.cumsum(earlier, axis=2, dtype=np.int8), -1)
    keys = np.sort(keys.reshape(len(own), -1), axis=1)
    near, rank = keys >> 6, keys & 63
    keys = np.sort(np.where(np.diff(near, prepend=-1) > 0, (64 - rank) * n + near, -1), axis=1)
    keys = keys[:, _GROUP - width :]
    return np.hstack([np.where(keys < 0, n, keys % n), own])
