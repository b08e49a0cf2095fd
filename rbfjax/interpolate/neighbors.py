"""Each query gets the surface through its nearest sites. The result jumps where that set changes."""

import dataclasses
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import jax
from rbfjax._runtime.padding import pad_rows, padded_size
from rbfjax._runtime.precision import in_float64
from rbfjax._runtime.pytrees import pytree
from rbfjax.basis import exact_distances
from rbfjax.interpolate import checks, local, surface
from rbfjax.interpolate.surface import Problem, Surface
from rbfjax.records import storable

if TYPE_CHECKING:
    from scipy.spatial import KDTree


def kd_tree(points: np.ndarray) -> "KDTree":
    """A search tree. With SciPy's default settings, ties between neighbors fall as they do in SciPy."""
    from scipy.spatial import KDTree

    return KDTree(points)


def nearest(tree: "KDTree", x: np.ndarray, count: int) -> np.ndarray:
    """The row numbers (rows, count) of the nearest points, nearest first."""
    return tree.query(x, count)[1].reshape(len(x), count)


@storable("interpolate.Neighborhoods")
@pytree
@dataclasses.dataclass(frozen=True)
class Neighborhoods:
    """A problem that is solved anew for each query, on its `size` nearest sites."""

    problem: Problem
    size: int = dataclasses.field(metadata={"static": True})

    def __call__(self, x: Any) -> Any:
        """The values on one tile of rows, in JAX alone: every site is searched."""
        members = jax.lax.top_k(-exact_distances(x, self.problem.sites), self.size)[1]
        return surface.solve_or_nan(self.problem.take(members))(x[:, None])[:, 0]

    @property
    def width(self) -> int:
        """What one row counts for in a tile."""
        return self.problem.sites.size + self.size**2

    @cached_property
    def tree(self) -> "KDTree":
        """The sites, for searching."""
        return kd_tree(self.problem.sites)

    def evaluate(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """Values or derivatives at any number of rows, from NumPy to NumPy."""
        tree, compiled = self.tree, local.is_large(len(x), self.size)

        def block(x: np.ndarray) -> tuple[np.ndarray, ...]:
            return self._at(x, nearest(tree, x, self.size), order, compiled)

        values, misses, flat = local.map_nearby(block, x, self.size)
        checks.report(self.problem, misses, flat, "the neighbors of query row")
        return values

    def leave_one_out(self, rows: np.ndarray, tree: "KDTree") -> tuple[np.ndarray, np.ndarray]:
        """The errors at some sites, each predicted from its nearest others, and those fits' misses."""
        sites, compiled = self.problem.sites, local.is_large(len(rows), self.size)

        def block(rows: np.ndarray) -> tuple[np.ndarray, ...]:
            members = nearest(tree, sites[rows], self.size + 1)
            itself_last = np.argsort(members == rows[:, None], axis=1, kind="stable")
            return self._at(sites[rows], np.take_along_axis(members, itself_last[:, :-1], 1), 0, compiled)

        values, misses, _ = local.map_blocks(block, rows, self.size)
        return self.problem.values[rows] - values, misses

    def _at(self, x: np.ndarray, members: np.ndarray, order: int, compiled: bool) -> tuple[np.ndarray, ...]:
        """Each row's value from the sites listed for it. Equal lists, found by a hash, are solved once."""
        members = np.sort(members, axis=1)
        hashes = members @ np.random.default_rng(0).integers(2**63, size=self.size)
        _, distinct, which = np.unique(hashes, return_index=True, return_inverse=True)
        surfaces, misses, flat, _ = local.solve(self.problem, members[distinct], compiled=compiled)
        if order or compiled:
            size = padded_size(len(x), smallest=16, steps=1 if order else 8)
            values = in_float64(_derivatives, surfaces.take(pad_rows(which, size)), pad_rows(x, size), order)
        else:
            values = surfaces.take(which)(x[:, None])[:, 0]
        return values[: len(x)], misses[which], flat[which]


@partial(jit, static_argnames="order")
def _derivatives(surfaces: Surface, x: Any, order: int) -> Any:
    return surface.derivative(lambda x: surfaces(x[:, None])[:, 0], order)(x)
