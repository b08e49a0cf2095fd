"""Cut rows into the overlapping cells on which the fine layer is fitted."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

_BAND = 0.1  # Two halves are blended within this many of their rows' deviations from the plane.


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
