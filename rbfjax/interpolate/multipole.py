"""Σⱼ φ(‖x − siteⱼ‖) wⱼ at many x in about linear time, by the fast multipole method."""

import itertools
from functools import reduce
from typing import Any

import numpy as np

from rbfjax import kernels
from rbfjax._runtime import xla
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import jnp
from rbfjax._runtime.padding import pad_rows
from rbfjax._runtime.threads import in_threads
from rbfjax.basis import exact_distances
from rbfjax.interpolate import anchored, surface, tree
from rbfjax.interpolate.expansion import POWERS, Grade, expansion, outer
from rbfjax.interpolate.tree import BLOCK, BoxBlocks, runs

# A strip is one block of sites against this many blocks of queries.
_STRIP = 8
# Strips in one call of the compiled program, and blocks that are expanded together.
_STRIPS, _BLOCKS = 1024, 256


class FastSum:
    """The sums from given sites to given queries, for any weights.

    Without `compiled` they use NumPy alone, as code must that a running JAX program calls back.
    """

    def __init__(
        self, kernel: kernels.Kernel, x: np.ndarray, sites: np.ndarray, grade: Grade, compiled: bool = True
    ) -> None:
        self.kernel, self.d, self.compiled = kernel, sites.shape[1], compiled
        self.tree = boxes = tree.build(x, sites, grade.leaf_size)
        self.basis = expansion(kernel, self.d, grade)
        self._strips = _strips(boxes, grade.dtype)
        origin = sites.mean(axis=0)[:, None] * (grade.dtype is np.float32)
        self._query_axes: Any = np.ascontiguousarray(
            (boxes.queries.points - origin).swapaxes(0, 1), grade.dtype
        )
        self._site_blocks: Any = np.asarray(boxes.sites.points - origin, grade.dtype)
        to, source = boxes.far
        offsets = np.rint((boxes.centers[to] - boxes.centers[source]) / (2 * boxes.halves[to, None])).astype(
            int
        )
        keys = offsets @ 7 ** np.arange(self.d)
        order = np.argsort(keys)
        groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else []
        self._far = [(tuple(offsets[group[0]].tolist()), to[group], source[group]) for group in groups]

    def __call__(self, weights: np.ndarray, order: int = 0) -> np.ndarray:
        """The sums for a vector of weights, or their derivatives."""
        blocks = np.zeros((len(self.tree.sites.leaves), BLOCK))
        blocks.ravel()[self.tree.sites.slots] = weights
        far = self._expand(self._pass_on(self._gather(blocks)), order)
        sums = self._near(blocks, order) + far.reshape(len(far), -1)
        return sums.reshape(-1, *(self.d,) * order)[self.tree.queries.slots]

    def _near(self, weights: np.ndarray, order: int) -> np.ndarray:
        queries, sites, weights = self._query_axes, self._site_blocks, weights.astype(self.basis.dtype)
        function = _compiled_strips if self.compiled else _strip_sums
        kernel = (
            anchored.vectorized(self.kernel)
            if self.compiled and sites.itemsize == 8 and not order
            else self.kernel
        )

        def batch(strips: tuple[Any, ...]) -> tuple[np.ndarray, np.ndarray]:
            source, to, rows, adder = strips
            x = tuple(axis.take(to, 0).reshape(len(to), -1) for axis in queries)
            sums = np.asarray(function(kernel, x, sites.take(source, 0), weights.take(source, 0), order))
            return rows, adder @ sums.reshape(to.size, -1)

        total = np.zeros((queries.shape[1], BLOCK * self.d**order))
        for rows, sums in in_threads(batch, self._strips):
            total[rows] += sums
        return total

    def _within_leaves(self, blocks: BoxBlocks, part: slice) -> np.ndarray:
        leaves = blocks.leaves[part]
        return (blocks.points[part] - self.tree.centers[leaves, :, None]) / self.tree.halves[
            leaves, None, None
        ]

    def _gather(self, weights: np.ndarray) -> np.ndarray:
        """For each leaf, the weights on its skeleton that stand for those of its sites."""
        basis, sites = self.basis, self.tree.sites

        def batch(part: slice) -> tuple[np.ndarray, np.ndarray]:
            *others, last = basis.factors(self._within_leaves(sites, part))
            moments = (outer([weights[part, None], *others]) @ last.mT).reshape(len(last), -1)
            starts = np.flatnonzero(np.diff(sites.leaves[part], prepend=-1))
            return sites.leaves[part][starts], np.add.reduceat(moments, starts) @ basis.coefficients.T

        total = np.zeros((len(self.tree.centers), len(basis.skeleton)))
        for leaves, found in in_threads(batch, _parts(sites)):
            total[leaves] += found
        return total

    def _pass_on(self, weights: np.ndarray) -> np.ndarray:
        """Up the tree, across to far boxes, and down: each box's far field on its skeleton."""
        basis, boxes, rank = self.basis, self.tree, len(self.basis.skeleton)
        families = [
            (level[boxes.corners[level] == corner], child)
            for level in boxes.levels[1:]
            for corner, child in enumerate(basis.children)
        ]
        for children, child in reversed(families):
            weights[boxes.parents[children]] += weights[children] @ child.T
        logarithm = np.log(boxes.halves)[:, None] * (self.kernel is kernels.thin_plate)
        weights = np.hstack([weights, logarithm * (weights @ basis.quadratics)]).astype(basis.dtype)

        def across(pairs: list[Any]) -> np.ndarray:
            values = np.zeros_like(weights)
            for offset, to, source in pairs:
                values[to] += reduce(np.matmul, basis.transfer(offset), weights.take(source, 0))
            return values

        values: Any = sum(in_threads(across, (self._far[::2], self._far[1::2])))
        values = values[:, :rank] + values[:, rank:] @ basis.quadratics.T
        values *= boxes.halves[:, None] ** POWERS[self.kernel.name]
        for children, child in families:
            values[children] += values[boxes.parents[children]] @ child
        return values

    def _expand(self, values: np.ndarray, order: int) -> np.ndarray:
        """The far field at the queries: (blocks, BLOCK, derivatives)."""
        basis, queries = self.basis, self.tree.queries

        def batch(part: slice) -> np.ndarray:
            leaves, which = np.unique(queries.leaves[part], return_inverse=True)
            coefficients = values[leaves] @ basis.coefficients / self.tree.halves[leaves, None] ** order
            coefficients = coefficients[which].reshape(len(which), -1, basis.order)
            u, found = self._within_leaves(queries, part), []
            for axes in itertools.product(range(self.d), repeat=order):
                *others, last = basis.factors(u, axes)
                sums = coefficients @ last
                for table in reversed(others):
                    sums = np.einsum("bjip,bip->bjp", sums.reshape(len(u), -1, *table.shape[1:]), table)
                found.append(sums[:, 0])
            return np.stack(found, axis=-1)

        return np.concatenate(list(in_threads(batch, _parts(queries))))


def _parts(blocks: BoxBlocks) -> list[slice]:
    return [slice(start, start + _BLOCKS) for start in range(0, len(blocks.leaves), _BLOCKS)]


def _strips(boxes: tree.Tree, dtype: type) -> list[tuple[Any, ...]]:
    """Batches of near pairs: the sites' blocks, the queries' blocks, and which sums add up for which."""
    from scipy.sparse import csc_array

    queries, sites = boxes.queries, boxes.sites
    to, source = boxes.near[:, np.argsort(boxes.near[1])]
    # Each box of sites has a list of the blocks near it, padded with −1 to whole strips.
    length = np.bincount(source, queries.length[to], len(boxes.centers)).astype(int)
    count = -(-length // _STRIP)
    first, lists = np.cumsum(count) - count, np.full((count.sum(), _STRIP), -1)
    lists.ravel()[runs(_STRIP * first, length)] = runs(queries.first[to], queries.length[to])
    owners = np.repeat(np.arange(len(count)), sites.length * (count > 0))
    blocks = np.repeat(runs(sites.first, sites.length * (count > 0)), count[owners])
    strips, batches = runs(first[owners], count[owners]), []
    for start in range(0, len(strips), _STRIPS):
        part = slice(start, start + _STRIPS)
        near = lists[strips[part]]
        rows, places = np.unique(near[near >= 0], return_inverse=True)
        near = np.pad(near, ((0, _STRIPS - len(near)), (0, 0)), constant_values=-1)
        columns = np.append(0, np.cumsum(near >= 0)).astype(np.int32)
        adder = csc_array(
            (np.ones(len(places), dtype), places.astype(np.int32), columns), (len(rows), near.size)
        )
        batches.append((pad_rows(blocks[part], _STRIPS), near.clip(0).astype(np.int32), rows, adder))
    return batches


def _strip_sums(kernel: kernels.Kernel, x: tuple[Any, ...], sites: Any, weights: Any, order: int) -> Any:
    """Each strip's sums, from a matrix (strips, queries) for each axis and each strip's block of sites."""
    if order:

        def sums(x: Any) -> Any:
            return (kernel(exact_distances(x, sites.mT)) * weights[:, None]).sum(axis=-1)

        return surface.derivative(sums, order)(jnp.stack(x, axis=-1))
    # Written out site by site, this is one loop over the queries, which XLA runs thrice as fast as a sum.
    squares: Any = (sum((axis - sites[:, k, j, None]) ** 2 for k, axis in enumerate(x)) for j in range(BLOCK))
    return sum(kernel(r2) * weights[:, j, None] for j, r2 in enumerate(squares))


_compiled_strips = jit(_strip_sums, static_argnames=("kernel", "order"), compiler_options=xla.WIDE_VECTORS)
