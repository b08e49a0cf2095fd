"""A tree of boxes over queries and sites, which sorts all their pairs into far boxes and near blocks.

Boxes of one size that do not touch are far. Two that touch are both halved along every axis, until they
hold so few pairs of points that those are best summed one by one.
"""

import math
from typing import NamedTuple

import numpy as np

BLOCK = 16
# Smaller boxes would be lost in the rounding of the coordinates.
_DEEPEST = 36


class BoxBlocks(NamedTuple):
    """Points in blocks of `BLOCK`, each within one leaf. Each box holds one run of blocks."""

    points: np.ndarray  # (blocks, dimensions, BLOCK), padded with the leaf's center.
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
    queries: BoxBlocks
    sites: BoxBlocks


def corner_signs(d: int) -> np.ndarray:
    """The direction from a box's center to each of its children's."""
    return 2.0 * (np.arange(2**d)[:, None] >> np.arange(d) & 1) - 1


def runs(first: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The ranges from each of `first`, `count` long, one after another."""
    return np.repeat(first - (np.cumsum(count) - count), count) + np.arange(count.sum())


def build(x: np.ndarray, sites: np.ndarray, leaf_size: float) -> Tree:
    """The tree whose leaves hold about `leaf_size` points, as a geometric mean of queries and sites."""
    points, d = np.concatenate([x, sites]), sites.shape[1]
    low, extent = points.min(axis=0), np.ptp(points, axis=0).max() or 1.0
    # A root that is too large by the right factor lets evenly spread points fill whole leaves.
    across = max(1, round((math.sqrt(len(x) * len(sites)) / leaf_size) ** (1 / d)))
    half = extent / across * 2 ** math.ceil(math.log2(across)) / 2
    centers, halves, parents, corners = [low[None] + half], [half], [np.zeros(1, int)], [np.zeros(1, int)]
    leaf, active, box = np.zeros(len(points), int), np.arange(len(points)), np.zeros(len(points), int)
    (a, b), start, far, near = np.zeros((2, 1), int), 0, [], []
    while True:
        size, asks = len(centers[-1]), active < len(x)
        pairs = np.bincount(box[asks], minlength=size)[a] * np.bincount(box[~asks], minlength=size)[b]
        apart = abs(centers[-1][a] - centers[-1][b]).max(axis=1) > 3 * half
        split = ~apart & (pairs > 2**d * leaf_size**2) & (len(centers) < _DEEPEST)
        far.append(start + np.stack([a, b])[:, apart & (pairs > 0)])
        near.append(start + np.stack([a, b])[:, ~apart & ~split & (pairs > 0)])
        if not split.any():
            break
        a, b = a[split], b[split]
        inside = np.bincount(np.concatenate([a, b]), minlength=size)[box] > 0
        active, box = active[inside], box[inside]
        key = box * 2**d + (points.take(active, 0) > centers[-1].take(box, 0)) @ 2 ** np.arange(d)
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
    center, parent = np.concatenate(centers), np.concatenate(parents)
    blocks = [_blocks(points[s], leaf[s], center, parent, levels) for s in np.s_[: len(x), len(x) :]]
    shape = center, np.repeat(halves, sizes), parent, np.concatenate(corners), levels
    return Tree(*shape, np.concatenate(far, axis=1), np.concatenate(near, axis=1), *blocks)


def _blocks(
    points: np.ndarray, leaf: np.ndarray, centers: np.ndarray, parents: np.ndarray, levels: list[np.ndarray]
) -> BoxBlocks:
    held = np.bincount(leaf, minlength=len(centers))
    own = -(-held // BLOCK)
    count, first = own.copy(), np.zeros_like(own)
    for level in levels[:0:-1]:
        np.add.at(count, parents[level], count[level])
    for level in levels[1:]:
        before, parent = np.cumsum(count[level]) - count[level], parents[level]
        first[level] = first[parent] + before - before[np.searchsorted(parent, parent)]
    slots, leaves = np.empty(len(points), int), np.empty(count[0], int)
    slots[np.argsort(leaf)] = runs(BLOCK * first, held)
    leaves[runs(first, own)] = np.repeat(np.arange(len(own)), own)
    padded = np.repeat(centers[leaves], BLOCK, axis=0)
    padded[slots] = points
    return BoxBlocks(padded.reshape(len(leaves), BLOCK, -1).mT.copy(), slots, leaves, first, count)
