"""The sites of a local fit: the nearest, and outposts from ever thinner samples of the rest.

The nearest sites alone may all lie on one survey track or in one cluster, and say nothing of the slope
across the gap to the next. However densely a track is sampled, some thin sample reaches across.
"""

from typing import TYPE_CHECKING

import numpy as np

from rbfjax.interpolate.neighbors import kd_tree
from rbfjax.interpolate.selection import sample_rows
from rbfjax.interpolate.surface import Problem

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_THINNING = 4
# Sites surround a point if their deviation in every direction is this share of their reach from it.
_ROUND = 0.12


class Outposts:
    """Finds the sites for fits around `centers`, each with the `size` nearest."""

    def __init__(self, problem: Problem, tree: "KDTree", size: int, centers: np.ndarray) -> None:
        self.tree, self.size, self.count = tree, size, max(1, size // 6)
        self.axes = max(1, int(np.count_nonzero(np.ptp(problem.sites, axis=0))) - problem.on_sphere)
        order = np.random.default_rng(0).permutation(tree.n)
        samples = [order[::8], order[1::64]]
        some = centers[sample_rows(len(centers))]
        self.has_gaps = (
            tree.n > 2 * max(size, 6 * self.axes) and self._surround(tree, some, 6 * self.axes).mean() < 0.8
        )
        if self.has_gaps:
            self.count = max(2, size // 2)
            ends = tree.n // _THINNING ** np.arange(1, 16)
            samples = [order[start:stop] for start, stop in zip(ends[1:], ends, strict=False)]
        fewest = self.count if self.has_gaps else 3 * self.count
        self.samples = [(rows, kd_tree(problem.sites[rows])) for rows in samples if len(rows) >= fewest]

    def _surround(self, tree: "KDTree", centers: np.ndarray, count: int) -> np.ndarray:
        """Whether the nearest sites spread around each center, in as many directions as all sites do."""
        reach, rows = tree.query(centers, range(1, count + 1))
        offsets = tree.data[rows] - tree.data[rows].mean(axis=1, keepdims=True)
        return np.linalg.eigvalsh(offsets.mT @ offsets / count)[:, -self.axes] > (_ROUND * reach[:, -1]) ** 2

    def members(self, centers: np.ndarray) -> np.ndarray:
        """A row of site numbers for each center, the nearest first."""
        count, used = self.count, min(len(self.samples), 3)
        distances, rows = self.tree.query(centers, range(1, self.size + count * used + 1))
        ranks = range(1, count + 1) if self.has_gaps else range(2 * count + 1, 3 * count + 1)
        # Each center takes the first sample that surrounds it, and the next thinner ones.
        taken = np.zeros(len(centers), int)
        for index, (sample, tree) in enumerate(self.samples):
            now = (taken > 0) | (index >= len(self.samples) - used)
            now[~now] = self._surround(tree, centers[~now], count)
            which = np.flatnonzero(now & (taken < used))
            far, found = tree.query(centers[which], ranks)
            slots = which[:, None], self.size + taken[which, None] * count + np.arange(count)
            rows[slots] = np.where(far > distances[which, -1:], sample[found], rows[slots])
            taken[which] += 1
        return rows
