"""What a polyharmonic kernel's far field looks like within a box, the same for boxes of every size.

The field is a Chebyshev interpolant (Fong and Darve, 2009), whose values at all the nodes follow from those
at a few, the skeleton (Cheng et al., 2005). Likewise, weights on the skeleton stand for all in the box.
"""

import itertools
from functools import cache, lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1

from rbfjax import kernels
from rbfjax._runtime.deferred import jax
from rbfjax._runtime.precision import namespace
from rbfjax.basis import exact_distances
from rbfjax.interpolate.tail import monomials
from rbfjax.interpolate.tree import corner_signs

# φ(sr) = sᵐ φ(r), to which the thin plate adds s² ln s · r².
POWERS = {"linear": 1, "thin_plate": 2, "cubic": 3, "quintic": 5}


class Grade(NamedTuple):
    """How fine a fast sum is."""

    order: int  # Nodes along an axis.
    error: float  # The skeleton's, relative to the field.
    leaf_size: int  # That balances near and far work.
    rank: int  # Of one factor of a translation.
    dtype: type = np.float64  # Of translations and near sums.


GRADES = {
    1: (Grade(14, 1e-12, 24, 16), Grade(20, 1e-15, 24, 24)),
    2: (Grade(13, 1e-11, 40, 32), Grade(16, 1e-13, 48, 40), Grade(19, 1e-15, 56, 48)),
    3: (
        Grade(6, 1e-6, 110, 32, np.float32),
        Grade(9, 1e-9, 240, 48),
        Grade(11, 2e-11, 400, 64),
        Grade(14, 2e-13, 600, 96),
    ),
}
"""By dimension, from coarse to fine."""


class Operators(NamedTuple):
    """Matrices for the box [−1, 1]ᵈ. They multiply rows of values on the skeleton; transposed, of weights."""

    to_nodes: Any
    to_children: Any  # To the skeletons of all children, side by side.
    quadratics: Any  # The thin plate's r² between two boxes is a bilinear form in these columns.
    factors: Any  # (factors, rank, skeleton + quadratics)


class Expansion(NamedTuple):
    """A translation from weights to values in a far box is a sum of products leftᵀ right of two `factors`."""

    operators: Operators
    terms: dict[tuple[int, ...], np.ndarray]  # For each offset in boxes, rows that number left and right.


def lagrange(u: Any, order: int) -> list[Any]:
    """For each axis of u (boxes, d, points), the nodes' Lagrange polynomials (boxes, order, points)."""
    nodes, u = chebpts1(order), u.swapaxes(0, 1)[:, :, None]
    others = np.stack([np.roll(nodes, step) for step in range(1, order)])[..., None]
    start = 1 / (nodes[:, None] - others).prod(axis=0) * namespace(u).ones_like(u)
    if isinstance(u, np.ndarray):
        return list(start * (u - others[:, None, None]).prod(axis=0))
    # A loop keeps XLA from working the polynomials out again for every product of them.
    return list(jax.lax.scan(lambda table, node: (table * (u - node), None), start, others)[0])


def outer(tables: list[Any]) -> Any:
    """All products of one row from each table."""

    def pair(a: Any, b: Any) -> Any:
        return (a[..., :, None, :] * b[..., None, :, :]).reshape(*a.shape[:-2], -1, a.shape[-1])

    return reduce(pair, tables)


@lru_cache(maxsize=4)
def expansion(kernel: kernels.Kernel, d: int, grade: Grade) -> Expansion:
    """The operators, in NumPy."""
    shape = (grade.order,) * d
    places = np.indices(shape).reshape(d, -1).T
    nodes = chebpts1(grade.order)[places]
    chosen, to_nodes = _skeleton(kernel, nodes, grade)
    skeleton, places = nodes[chosen], places[chosen]
    inner = (skeleton + corner_signs(d)[:, None]) / 2
    to_children = np.hstack(to_nodes @ outer(lagrange(inner.mT, grade.order)))
    quadratics = np.c_[np.ones(len(chosen)), skeleton, (skeleton**2).sum(axis=1)]
    quadratics = quadratics if kernel is kernels.thin_plate else quadratics[:, :0]
    dual, factors = np.linalg.pinv(quadratics), list[np.ndarray]()
    terms: dict[tuple[int, ...], np.ndarray] = {}

    @cache
    def factored(offset: tuple[int, ...]) -> np.ndarray:
        return _low_rank(kernel(exact_distances(skeleton, skeleton + 2 * np.array(offset))), grade, len(dual))

    for offset in itertools.product(range(-3, 4), repeat=d):
        steps = np.array(offset)
        if (back := tuple(-step for step in offset)) in terms:
            terms[offset] = terms[back][:, ::-1]
        elif abs(steps).max() > 1:
            # Offsets that differ by mirroring and by the order of the axes share one factorization.
            axes = abs(steps).argsort()
            images = np.where(steps < 0, grade.order - 1 - places, places)[:, axes]
            both = factored(tuple(abs(steps)[axes])) @ to_nodes[:, np.ravel_multi_index(images.T, shape)]
            both = np.pad(both, ((0, 0), (len(dual), 0), (0, len(dual))))
            form = dual @ exact_distances(skeleton, skeleton + 2 * steps) @ dual.T if len(dual) else 0
            both[0, : len(dual), len(chosen) :], both[1, : len(dual), len(chosen) :] = np.eye(len(dual)), form
            pieces: np.ndarray = both.reshape(-1, grade.rank, both.shape[2]).astype(grade.dtype)
            terms[offset] = len(factors) + np.arange(len(pieces)).reshape(2, -1).T
            factors.extend(pieces)
    return Expansion(Operators(to_nodes, to_children, quadratics, np.stack(factors)), terms)


def _skeleton(kernel: kernels.Kernel, nodes: np.ndarray, grade: Grade) -> tuple[np.ndarray, np.ndarray]:
    """Nodes that determine the fields of points beyond the neighboring boxes, and the matrix to all nodes."""
    from scipy.linalg import qr, solve_triangular

    d, power = nodes.shape[1], POWERS[kernel.name]
    rng, count = np.random.default_rng(0), 16 * grade.order ** (d - 1) + 100
    rays = rng.uniform(-1, 1, (count, d))
    depth = np.where(np.arange(count) % 3, 1, rng.uniform(0.2, 1, count))
    outside = 3 * rays / (abs(rays).max(axis=1) * depth)[:, None]
    fields = kernel(exact_distances(outside, nodes)) * depth[:, None] ** power
    low = abs(fields).max() * monomials(nodes, power).T
    triangle, pivots = qr(np.concatenate([fields, low]), mode="r", pivoting=True)
    rank = np.count_nonzero(abs(triangle.diagonal()) > grade.error * abs(triangle[0, 0]))
    return pivots[:rank], solve_triangular(triangle[:rank, :rank], triangle[:rank])[:, np.argsort(pivots)]


def _low_rank(matrix: Any, grade: Grade, spare: int) -> np.ndarray:
    """Left and right, which with `spare` more rows fill whole factors."""
    from scipy.linalg import qr

    span, triangle, pivots = qr(matrix, pivoting=True)
    needed = np.count_nonzero(abs(triangle.diagonal()) > grade.error * abs(triangle[0, 0]) / 10)
    rank = needed + -(needed + spare) % grade.rank
    both = np.stack([span.T[:rank], triangle[:rank, np.argsort(pivots)]])
    return np.pad(both, ((0, 0), (0, rank - both.shape[1]), (0, 0)))
