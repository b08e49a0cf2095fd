"""Orthogonal least squares (Chen, Cowan and Grant, 1991): the loop of `newrb` and of forward selection.

It runs in NumPy, because its size is not known beforehand and a choice of columns has no gradient.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

_EPS = np.finfo(float).eps
# A squared length kept by subtraction is measured afresh once it has lost this much (as in LAPACK's QR).
_STALE = 1e-8
_BLOCK = 2**18


class Step(NamedTuple):
    """One chosen column. With Q the directions so far, column = Q · coordinates."""

    column: int
    direction: np.ndarray  # (rows,), of length 1 and orthogonal to those before it
    coordinates: np.ndarray  # (steps,); the last is the length of what the column adds


def select(
    candidates: np.ndarray,
    targets: np.ndarray,
    merit: Callable[[np.ndarray, np.ndarray], np.ndarray],
    limit: int,
    *,
    symmetric: bool = False,
) -> Iterator[Step]:
    """Yield up to `limit` of the `candidates` (columns, rows), each the best given those before it.

    With u what is left of each candidate beside those chosen, `merit` maps (uᵀtargets)², shaped (columns,
    outputs), and ‖u‖², shaped (columns, 1), to a score for each. The first wins a tie. The loop ends early
    if all that is left is rounding error. The candidates are never rewritten: a step reads them once.
    """
    candidates = np.ascontiguousarray(candidates)
    m, n = candidates.shape
    directions, overlaps = np.zeros((limit, n)), np.zeros((limit, m))
    correlations = candidates @ targets
    squares = np.einsum("ij,ij->i", candidates, candidates)
    measured = squares.copy()
    noise = squares * (4 * _EPS) ** 2 * n
    # Memory bounds the product with the candidates, and half of a symmetric matrix is enough for it.
    product = blas.dsymv if symmetric else partial(blas.dgemv, trans=True)
    residuals = targets.copy()
    alive = squares > 0

    # The large products all use SciPy's BLAS, whose threads would otherwise spin against NumPy's.
    for k in range(limit):
        earlier = directions[: k + 1].T  # The last is still zero: BLAS refuses an empty matrix.
        stale = np.flatnonzero(alive & (squares < _STALE * measured))
        for start in range(0, len(stale), _BLOCK // n + 1):
            some = stale[start : start + _BLOCK // n + 1]
            left = candidates[some] - blas.dgemm(1.0, earlier, overlaps[: k + 1, some]).T
            squares[some] = measured[some] = np.einsum("ij,ij->i", left, left)
            correlations[some] = blas.dgemm(1.0, left.T, residuals, trans_a=True)
        alive &= squares > noise
        if not alive.any():
            return
        scores = np.where(alive, merit(correlations**2, np.where(alive, squares, 1)[:, None]), -1)
        index = int(np.argmax(scores >= scores.max() * (1 - 1e-12)))

        # One pass of Gram–Schmidt loses orthogonality on nearly dependent columns; two do not.
        left = candidates[index] - blas.dgemv(1.0, earlier, overlaps[: k + 1, index])
        again = blas.dgemv(1.0, earlier, left, trans=True)
        left -= blas.dgemv(1.0, earlier, again)
        directions[k] = direction = left / np.linalg.norm(left)
        yield Step(index, direction, np.append(overlaps[:k, index] + again[:k], np.linalg.norm(left)))

        overlaps[k] = product(1.0, candidates.T, direction)
        explained = direction @ residuals
        residuals -= np.outer(direction, explained)
        correlations -= np.outer(overlaps[k], explained)
        squares -= overlaps[k] ** 2
        alive[index] = False
