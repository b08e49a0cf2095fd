"""What a polyharmonic kernel's far field looks like within a box, the same for boxes of every size.

The field is a Chebyshev interpolant (Fong and Darve, 2009), whose values at all the nodes follow from those
at a few, the skeleton (Cheng et al., 2005). Likewise, weights on the skeleton stand for all in the box.
"""

import itertools
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from rbfjax import kernels
from rbfjax.basis import exact_distances
from rbfjax.interpolate.tail import monomials
from rbfjax.interpolate.tree import corner_signs

# φ(sr) = sᵐ φ(r), to which the thin plate adds s² ln s · r².
POWERS = {"linear": 1, "thin_plate": 2, "cubic": 3, "quintic": 5}


class Grade(NamedTuple):
    """Nodes along an axis, the skeleton's relative error, and leaves that balance near and far work."""

    order: int
    error: float
    leaf_size: int
    dtype: type = np.float64


GRADES = {
    1: (Grade(14, 1e-12, 24), Grade(20, 1e-15, 24)),
    2: (Grade(13, 1e-11, 28), Grade(16, 1e-13, 32), Grade(19, 1e-15, 40)),
    3: (Grade(7, 1e-6, 90, np.float32), Grade(9, 1e-9, 200), Grade(11, 2e-11, 300), Grade(14, 2e-13, 500)),
}
"""By dimension, from coarse to fine."""


class Expansion:
    """The operators for the box [−1, 1]ᵈ. They multiply rows of weights or values on the skeleton.

    Attributes:
        coefficients: From values on the skeleton to Chebyshev coefficients.
        children: For each child of the box, from values on the box's skeleton to those on the child's.
    """

    def __init__(self, kernel: kernels.Kernel, d: int, grade: Grade) -> None:
        from scipy.linalg import qr, solve_triangular

        self.kernel, self.order, error = kernel, grade.order, grade.error
        self.dtype = grade.dtype
        line = chebyshev.chebpts1(self.order)
        nodes = np.array(list(itertools.product(line, repeat=d)))
        # The fields to be spanned: of points around the neighboring boxes, and low polynomials.
        rng, count = np.random.default_rng(0), 16 * self.order ** (d - 1) + 100
        rays = rng.uniform(-1, 1, (count, d))
        depth = np.where(np.arange(count) % 3, 1, rng.uniform(0.2, 1, count))
        outside = 3 * rays / (abs(rays).max(axis=1) * depth)[:, None]
        fields = kernel(exact_distances(outside, nodes)) * depth[:, None] ** POWERS[kernel.name]
        low = abs(fields).max() * monomials(nodes, POWERS[kernel.name]).T
        triangle, pivots = qr(np.concatenate([fields, low]), mode="r", pivoting=True)
        rank = np.count_nonzero(abs(triangle.diagonal()) > error * abs(triangle[0, 0]))
        at_nodes = solve_triangular(triangle[:rank, :rank], triangle[:rank])[:, np.argsort(pivots)]
        inverse = np.linalg.inv(chebyshev.chebvander(line, self.order - 1))
        self.skeleton = nodes[pivots[:rank]]
        self.coefficients = at_nodes @ reduce(np.kron, [inverse.T] * d)
        inner = (self.skeleton + corner_signs(d)[:, None]) / 2
        self.children = self.coefficients @ outer(self.factors(inner.mT))
        # r² between two boxes is a bilinear form in these.
        self.quadratics = np.column_stack([np.ones(rank), self.skeleton, (self.skeleton**2).sum(axis=1)])
        self._dual = np.linalg.pinv(self.quadratics)
        self._sketch, self._error = rng.normal(size=(rank, rank // 2 + 1)), error
        self._transfers: dict[tuple[int, ...], list[np.ndarray]] = {}

    def factors(self, u: np.ndarray, axes: tuple[int, ...] = ()) -> list[np.ndarray]:
        """For each axis of u (…, d, points), the polynomials (…, order, points), differentiated by `axes`."""
        tables = [np.moveaxis(chebyshev.chebvander(v, self.order - 1), -1, -2) for v in np.moveaxis(u, -2, 0)]
        for axis in axes:
            tables[axis] = chebyshev.chebder(np.eye(self.order)).T @ tables[axis][..., :-1, :]
        return tables

    def transfer(self, offset: tuple[int, ...]) -> list[np.ndarray]:
        """Factors that lead from weights to values in the box `offset` boxes on; for r², on `quadratics`."""
        if (back := tuple(-step for step in offset)) < offset:
            return [factor.T for factor in self.transfer(back)[::-1]]
        if offset not in self._transfers:
            self._transfers[offset] = [factor.astype(self.dtype) for factor in self._factored(offset)]
        return self._transfers[offset]

    def _factored(self, offset: tuple[int, ...]) -> list[np.ndarray]:
        """One box sees only a part of another's far field. A random sketch finds it (Halko et al., 2011)."""
        from scipy.linalg import block_diag

        r2 = exact_distances(self.skeleton, self.skeleton + 2 * np.array(offset))
        matrix, form = self.kernel(r2), self._dual @ r2 @ self._dual.T
        span, triangle = np.linalg.qr(matrix @ self._sketch)
        needed = abs(triangle.diagonal()) > self._error * abs(triangle[0, 0]) / 30
        if needed[-4:].any():
            return [block_diag(matrix, form)]
        span = span[:, : np.flatnonzero(needed)[-1] + 1]
        return [block_diag(span, form), block_diag(span.T @ matrix, np.eye(len(form)))]


def outer(tables: list[np.ndarray]) -> np.ndarray:
    """All products of one row from each table."""

    def pair(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a[..., :, None, :] * b[..., None, :, :]).reshape(*a.shape[:-2], -1, a.shape[-1])

    return reduce(pair, tables)


expansion = lru_cache(maxsize=4)(Expansion)
