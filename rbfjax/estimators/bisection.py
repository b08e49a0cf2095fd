"""Cut rows into the overlapping cells on which the fine layer is fitted."""

from typing import NamedTuple

import numpy as np
import scipy

from rbfjax.basis import product_distances

_SAMPLE_ROWS = 512
_CELL_WEIGHT = 20  # What a squared distance from the cell counts for, beside one from its nearest row.
# Two halves are blended across this share of their rows. Their deviation is no guide where they form clumps.
_BLENDED, _NARROWEST = 0.08, 1e-4


class Leaf(NamedTuple):
    """The rows in a cell of the tree, and those around it with their squared distances from it."""

    own: np.ndarray
    around: np.ndarray
    gaps: np.ndarray

    def widened(self, v: np.ndarray, count: int) -> np.ndarray:
        """Its own rows, and the `count` others that are likeliest to be neighbors of a new row in the cell.

        Each is measured by the distance to its own neighbors, or a dense clump would take all the places.
        """
        if len(self.around) <= count:
            return np.r_[self.own, self.around]
        others = v[self.around]
        reach = np.partition(abs(product_distances(others, v[np.r_[self.own, self.around][::6]])), 2)[:, 2]
        gaps = product_distances(others, v[self.own]).min(axis=1) + _CELL_WEIGHT * self.gaps
        nearest = np.argsort(gaps / (reach + reach.mean() / 20 + 1e-30), kind="stable")[:count]
        return np.r_[self.own, self.around[nearest]]


def _axis(v: np.ndarray) -> np.ndarray:
    """The direction in which rows differ most, beside how much neighbors do (He and Niyogi, 2003)."""
    v = v[:: -(-len(v) // _SAMPLE_ROWS)].astype(float)
    gaps = product_distances(v, v)
    np.fill_diagonal(gaps, np.inf)
    steps, scatter = v - v[gaps.argmin(axis=1)], np.atleast_2d(np.cov(v.T))
    local = steps.T @ steps / len(v)
    local += (0.01 * np.trace(local) + 1e-9 * np.trace(scatter) + 1e-30) * np.eye(len(local))
    axis = scipy.linalg.eigh(scatter, local)[1][:, -1]
    return axis / np.linalg.norm(axis)


def _plane(v: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The axis across which to halve the rows, where, and how far from there to blend."""
    axis = _axis(v)
    for _ in range(v.shape[1]):
        offsets = abs((along := v @ axis) - np.median(along))
        band, least = np.quantile(offsets, _BLENDED), _NARROWEST * offsets.max()
        if band > least or not np.ptp(clump := v[offsets <= least], axis=0).any():
            break
        axis = _axis(clump)  # The plane lay along a flat clump, such as the rows of one category.
    return axis, np.median(v @ axis), max(band, least) or 1


def bisect(v: np.ndarray, depth: int, most: int | None = None) -> tuple[np.ndarray, list[Leaf]]:
    """The planes that halve the rows across their principal axis, `depth` times over, and the leaves.

    With `most`, only so many cells are followed, evenly spaced, as a sample of the leaves.
    """
    # Shuffled, or equal rows would be parted by their order, which follows their targets.
    planes, leaves = [], [Leaf(np.random.default_rng(0).permutation(len(v)), np.arange(0), np.zeros(0))]
    for level in range(depth):
        parents, leaves = leaves, []
        for own, around, gaps in parents:
            axis, middle, band = _plane(v[own])
            rows = np.r_[own, around]
            along = v[rows] @ axis
            halves = np.array_split(np.argsort(along[: len(own)], kind="stable"), 2)
            planes.append(np.r_[axis, -middle] / band)
            for side, half in zip((1, -1), halves, strict=True):
                beyond = np.r_[np.zeros(len(own)), gaps] + np.maximum(side * (along - middle), 0) ** 2
                others = np.delete(np.arange(len(rows)), half)
                near = others[np.argsort(beyond[others], kind="stable")[: 4 * len(half)]]
                leaves.append(Leaf(own[half], rows[near], beyond[near]))
        if most and len(leaves) > most:
            leaves = [leaves[2 * index + (index + level) % 2] for index in range(len(leaves) // 2)]
    return np.reshape(planes, (-1, v.shape[1] + 1)).T, leaves
