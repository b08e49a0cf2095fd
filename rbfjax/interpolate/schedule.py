"""A tree's work as tables of numbers, which the fast sum's loops run through.

Box 0, strip 0 and weight 0 are empty, so that zeros pad every table. The others are numbered from 1.
"""

from typing import Any, NamedTuple

import numpy as np

from rbfjax._runtime.padding import padded_size
from rbfjax.interpolate import tree
from rbfjax.interpolate.expansion import Expansion
from rbfjax.interpolate.parts import Chunked, chunk_size, chunks
from rbfjax.interpolate.tree import BoxBlocks, Tree, runs

# Points in a block, which fill whole vector registers, and sites in a strip, which is one step of a near sum.
BLOCK, STRIP = 32, 8
# Blocks, and parents, in a chunk.
_BLOCKS, _PARENTS = 32, 16


class Schedule(NamedTuple):
    """All that a fast sum needs to know of its queries and sites."""

    boxes: Chunked  # Centers and half widths.
    sites: Chunked  # Blocks: places within the leaf, numbers of the weights, leaves.
    families: Chunked  # Parents and their children, level by level.
    far: Chunked  # The numbers of two factors, and the boxes that they lead to and from.
    queries: Chunked  # Blocks: points, leaves, and the first and the number of their entries in `near`.
    near: Chunked  # The strips near each leaf.
    strips: Chunked  # Points, and numbers of the weights.
    slots: Any  # Each query's place among the blocks.

    def padded(self, lengths: list[int]) -> "Schedule":
        """The schedule with tables of these lengths."""
        tables = zip(self._fields, self, lengths, strict=False)
        return self._replace(**{name: table.padded(length) for name, table, length in tables})


def schedule(x: np.ndarray, sites: np.ndarray, expansion: Expansion, leaf_size: int) -> Schedule:
    """The schedule, with tables whose lengths many sizes share."""
    found = _tables(x, sites, expansion, leaf_size)
    smallest = (128, 16, 32, 1024, 16, 2**16, 2048)
    return found.padded(
        [padded_size(int(table.used), smallest=n) for table, n in zip(found, smallest, strict=False)]
    )


def bounded(sites: np.ndarray, expansion: Expansion, leaf_size: int) -> Schedule:
    """The schedule among the sites themselves, with tables whose lengths do not depend on where those lie.

    Where the tree is too large for them, which takes very uneven sites, its leaves are enlarged.
    """
    n, d = sites.shape
    boxes, terms = 256 + 4 * n // leaf_size, sum(map(len, expansion.terms.values()))
    blocks = (n // BLOCK + boxes) // chunk_size(_BLOCKS) + 1
    far, strips = terms * (boxes // _pairs(n) // 2 + 1), n // STRIP + boxes
    lengths = [boxes, blocks, boxes // _PARENTS + 40, far, blocks, 2 * 3**d * strips, strips]
    while True:
        found = _tables(sites, sites, expansion, leaf_size)
        if all(table.used <= length for table, length in zip(found, lengths, strict=False)):
            return found.padded(lengths)
        leaf_size *= 2


def _tables(x: np.ndarray, sites: np.ndarray, expansion: Expansion, leaf_size: int) -> Schedule:
    boxes, size = tree.build(x, sites, leaf_size), chunk_size(_BLOCKS)
    blocks, strips = (boxes.blocks(sites, boxes.site_leaves, size) for size in (BLOCK, STRIP))
    queries = blocks if x is sites else boxes.blocks(x, boxes.query_leaves, BLOCK)
    within = (blocks.points - boxes.centers[blocks.leaves, :, None]) / boxes.halves[blocks.leaves, None, None]
    near, first, length = _near(boxes, queries, strips)
    # A chunk takes as many steps as its longest list, so like lengths go together.
    order = np.argsort(-length, kind="stable")
    slots = np.argsort(order)[queries.slots // BLOCK] * BLOCK + queries.slots % BLOCK
    return Schedule(
        Chunked.of(*map(_from_one, (boxes.centers, boxes.halves))),
        Chunked.of(*(chunks(a, size) for a in (within, _weight_numbers(blocks), blocks.leaves + 1))),
        _families(boxes),
        _far(boxes, expansion),
        Chunked.of(
            *(chunks(a[order], size) for a in (queries.points, queries.leaves + 1, first + 1, length))
        ),
        Chunked.of(np.append(0, near + 1)),
        Chunked.of(_from_one(strips.points), np.pad(_weight_numbers(strips), ((1, 0), (0, 0)))),
        slots.astype(np.int32),
    )


def _pairs(n_sites: int) -> int:
    """The far pairs in a chunk. They have one offset, so a small tree would not fill a long chunk."""
    return chunk_size(32 if n_sites < 2**16 else 64)


def _from_one(array: np.ndarray) -> np.ndarray:
    return np.concatenate([array[:1], array])


def _weight_numbers(blocks: BoxBlocks) -> np.ndarray:
    numbers = np.zeros(blocks.points[:, 0].shape, np.int32)
    numbers.ravel()[blocks.slots] = np.arange(1, len(blocks.slots) + 1)
    return numbers


def _near(boxes: Tree, queries: BoxBlocks, strips: BoxBlocks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One list of strips for each leaf, and for each block of queries its list's start and length."""
    leaf = np.cumsum(np.diff(queries.leaves, prepend=-1) != 0) - 1
    to, source = boxes.near
    lowest = leaf[queries.first[to]]
    count = leaf[queries.first[to] + queries.length[to] - 1] + 1 - lowest
    to, source = runs(lowest, count), np.repeat(source, count)
    length = np.bincount(to, strips.length[source], leaf[-1] + 1).astype(int)
    source = source[np.argsort(to)]
    return runs(strips.first[source], strips.length[source]), (np.cumsum(length) - length)[leaf], length[leaf]


def _families(boxes: Tree) -> Chunked:
    children = np.zeros((len(boxes.centers) + 1, 2 ** boxes.centers.shape[1]), int)
    children[boxes.parents[1:] + 1, boxes.corners[1:]] = np.arange(2, len(children))
    levels = [np.unique(boxes.parents[level]) + 1 for level in boxes.levels[1:]] or [np.zeros(0, int)]
    parents = np.concatenate([chunks(level, chunk_size(_PARENTS)) for level in levels])
    return Chunked.of(parents, children[parents])


def _far(boxes: Tree, expansion: Expansion) -> Chunked:
    (to, source), size, shape = boxes.far, _pairs(len(boxes.site_leaves)), (7,) * boxes.centers.shape[1]
    offsets = [
        np.rint((axis[to] - axis[source]) / (2 * boxes.halves[to])).astype(int) for axis in boxes.centers.T
    ]
    keys = np.ravel_multi_index(np.add(offsets, 3), shape).astype(np.int16)
    pairs, ends = boxes.far.T.take(np.argsort(keys, kind="stable"), 0) + 1, np.cumsum(np.bincount(keys))
    factors, found = [np.zeros((0, 2), int)], [np.zeros((0, size, 2), int)]
    for place, group in zip(np.ndindex(shape), np.split(pairs, ends), strict=False):
        if len(group):
            terms, group = expansion.terms[tuple(step - 3 for step in place)], chunks(group, size)
            factors.append(np.repeat(terms, len(group), axis=0))
            found += [group] * len(terms)
    return Chunked.of(*np.concatenate(factors).T, *np.moveaxis(np.concatenate(found), 2, 0))
