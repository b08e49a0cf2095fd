"""A tree of boxes over queries and sites, which sorts all their pairs into far boxes and near ones.

Boxes of one size that do not touch are far. Two that touch are both halved along every axis, until they
hold so few pairs of points that those are best summed one by one.
"""

import math
from typing import NamedTuple

import numpy as np

# Smaller boxes would be lost in the rounding of the coordinates.
_DEEPEST = 36


class BoxBlocks(NamedTuple):
    """Points in blocks of one size, each within one leaf. Each box holds one run of blocks."""

    points: np.ndarray  # (blocks, dimensions, size), padded with the leaf's center.
    slots: np.ndarray  # Each point's place in the flattened blocks.
    leaves: np.ndarray  # Each block's box.
    first: np.ndarray  # Each box's first block.
    length: np.ndarray  # Each box's number of blocks.


class Tree(NamedTuple):
    """Boxes, numbered level by level, and their pairs as columns of a queries' box above a sites' box."""

    centers: np.ndarray
    halves: np.ndarray
    parents: np.ndarray
    corners: np.ndarray  # Which child of its parent a box is.
    levels: list[np.ndarray]
    far: np.ndarray
    near: np.ndarray
    query_leaves: np.ndarray
    site_leaves: np.ndarray

    def blocks(self, points: np.ndarray, leaf: np.ndarray, size: int) -> BoxBlocks:
        """The queries or the sites, given their leaves."""
        held = np.bincount(leaf, minlength=len(self.centers))
        own = -(-held // size)
        count, first = own.copy(), np.zeros_like(own)
        for level in self.levels[:0:-1]:
            np.add.at(count, self.parents[level], count[level])
        for level in self.levels[1:]:
            before, parent = np.cumsum(count[level]) - count[level], self.parents[level]
            first[level] = first[parent] + before - before[np.searchsorted(parent, parent)]
        slots, leaves = np.empty(len(points), int), np.empty(count[0], int)
        slots[np.argsort(leaf)] = runs(size * first, held)
        leaves[runs(first, own)] = np.repeat(np.arange(len(own)), own)
        padded = np.repeat(self.centers[leaves].T, size, axis=1)
        for axis, values in zip(padded, points.T, strict=True):
            axis[slots] = values
        return BoxBlocks(padded.reshape(len(padded), -1, size).swapaxes(0, 1), slots, leaves, first, count)


def corner_signs(d: int) -> np.ndarray:
    """The direction from a box's center to each of its children's."""
    return 2.0 * (np.arange(2**d)[:, None] >> np.arange(d) & 1) - 1


def runs(first: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The ranges from each of `first`, `count` long, one after another."""
    return np.repeat(first - (np.cumsum(count) - count), count) + np.arange(count.sum())


def build(x: np.ndarray, sites: np.ndarray, leaf_size: float) -> Tree:
    """The tree whose leaves hold about `leaf_size` points, as a geometric mean of queries and sites."""
    axes, d = np.ascontiguousarray((sites if x is sites else np.concatenate([x, sites])).T), sites.shape[1]
    n, low, extent = axes.shape[1], axes.min(axis=1), np.ptp(axes, axis=1).max() or 1.0
    # A root that is too large by the right factor lets evenly spread points fill whole leaves.
    across = max(1, round((math.sqrt(len(x) * len(sites)) / leaf_size) ** (1 / d)))
    half = extent / across * 2 ** math.ceil(math.log2(across)) / 2
    centers, halves, parents, corners = [low[None] + half], [half], [np.zeros(1, int)], [np.zeros(1, int)]
    leaf, active, box = np.zeros(n, int), np.arange(n), np.zeros(n, int)
    (a, b), start, far, near = np.zeros((2, 1), int), 0, list[np.ndarray](), list[np.ndarray]()
    while True:
        size, (last_query, first_site) = len(centers[-1]), np.searchsorted(active, [len(x), n - len(sites)])
        pairs = (
            np.bincount(box[:last_query], minlength=size)[a]
            * np.bincount(box[first_site:], minlength=size)[b]
        )
        apart = np.any([abs(axis[a] - axis[b]) > 3 * half for axis in centers[-1].T], axis=0)
        split = ~apart & (pairs > 2**d * leaf_size**2) & (len(centers) < _DEEPEST)
        for found, which in ((far, apart), (near, ~apart & ~split)):
            found.append(start + np.stack([a, b]).compress(which & (pairs > 0), axis=1))
        if not split.any():
            break
        a, b = a[split], b[split]
        inside = np.bincount(np.concatenate([a, b]), minlength=size)[box] > 0
        active, box = active[inside], box[inside]
        key = (box << d) + sum((axes[k][active] > centers[-1][:, k][box]) << k for k in range(d))
        used = np.bincount(key) > 0
        parent, corner = np.divmod(np.flatnonzero(used), 2**d)
        box, half = (np.cumsum(used) - 1)[key], half / 2
        centers.append(centers[-1][parent] + half * corner_signs(d)[corner])
        halves.append(half)
        parents.append(start + parent)
        corners.append(corner)
        start += size
        leaf[active] = start + box
        count = np.bincount(parent, minlength=size)
        first = np.cumsum(count) - count
        a, b = runs(first[a], count[a]), np.repeat(b, count[a])
        a, b = np.repeat(a, count[b]), runs(first[b], count[b])
    sizes = [len(level) for level in centers]
    levels = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    boxes = (
        np.concatenate(centers),
        np.repeat(halves, sizes),
        np.concatenate(parents),
        np.concatenate(corners),
    )
    return Tree(*boxes, levels, np.hstack(far), np.hstack(near), leaf[: len(x)], leaf[n - len(sites) :])
