"""MATLAB's conventions: its meaning of spread, its matrix division, and advice where a spread misfits."""

import math
from typing import Any

import numpy as np
import scipy.linalg

from rbfjax import validation
from rbfjax._runtime.deferred import Array, jax
from rbfjax.basis import Basis
from rbfjax.classic.rows import TrainingSet, extent, gaussians, read_rows
from rbfjax.pipeline import deviations

HALF_HEIGHT = math.sqrt(math.log(2))
"""MATLAB's spread over the core's. Its unit is ½ at one spread from the center, where the core's is 1/e."""

_TIE = 1e-10
_UNLIKE_UNITS = 1000
# A fit further than this from its targets, in their standard deviations, does not interpolate.
_MISS = 1e-3


def radbas(n: Any) -> Any:
    """MATLAB's transfer function exp(−n²), for NumPy or JAX.

    >>> round(float(radbas(0.8326)), 3)
    0.5
    """
    return jax.numpy.exp(-(n**2)) if isinstance(n, Array) else np.exp(-np.square(n, dtype=np.float64))


def read(x: Any, y: Any, spread: float, rescale: bool, sample_weight: Any = None) -> TrainingSet:
    """Validate the arguments that the family shares."""
    validation.positive("spread", spread)
    if np.ndim(spread):
        raise ValueError("spread must be one number. For inputs in different units, pass rescale=True.")
    rows = read_rows(x, y, sample_weight, rescale=rescale)
    sizes = deviations(rows.x)[np.ptp(rows.x, axis=0) > 0]
    if not rescale and len(sizes) and sizes.max() > _UNLIKE_UNITS * sizes.min():
        validation.warn(
            f"One input varies {sizes.max() / sizes.min():.0e} times as much as another, which then hardly "
            "counts in a distance. Pass rescale=True to measure each in its standard deviations."
        )
    return rows


def layer(rows: TrainingSet, centers: np.ndarray, spread: float) -> Basis:
    """Units on the rows numbered `centers`, each ½ at distance `spread`."""
    return gaussians(rows.x[centers], rows.scales * spread / HALF_HEIGHT)


def misses(rows: TrainingSet, mse: float) -> bool:
    """Whether a fit with this error falls short of interpolating, by more than the targets' own rounding."""
    return bool(mse**0.5 > _MISS * rows.y.std(axis=0).max() + 1e-12 * np.abs(rows.y).max())


def check_spread(
    rows: TrainingSet, spread: float, *, gaps: float = 2.5, diagonals: float = 5, missed: str = ""
) -> None:
    """Warn if the spread fits `gaps` times between neighbors, or the data `diagonals` times into it.

    `missed` describes a failure of the fit that the caller puts down to too wide a spread.
    """
    if (rows.x == rows.x[0]).all():
        return
    gap, diagonal = extent(rows.standardized)
    facts = f"Neighboring inputs are about {gap:.3g} apart and all span {diagonal:.3g}"
    if gaps * spread < gap:
        validation.warn(
            f"spread={spread:g} is too narrow: the units do not overlap. {facts}; try {gap:.2g} or more."
        )
    elif missed or spread > diagonals * diagonal:
        effect = missed or "all units give nearly the same output"
        advice = min(math.sqrt(gap * diagonal) / 2, 2 * gap if missed else math.inf, spread / 2)
        validation.warn(f"spread={spread:g} is too wide: {effect}. {facts}; try {advice:.2g}.")


def _basic(a: np.ndarray, b: np.ndarray, tilt: float) -> tuple[np.ndarray, bool]:
    """The basic solution, with tied pivots going left or right by `tilt`, and whether any were tied."""
    favor = 1 + tilt * np.linspace(1, 0, a.shape[1])
    projected, r, order = scipy.linalg.qr_multiply(a * favor, b.T, pivoting=True, overwrite_a=True)
    pivots = np.abs(np.diag(r))
    rank = np.sum(pivots > max(a.shape) * np.finfo(float).eps * pivots[0])
    solution = np.zeros((a.shape[1], b.shape[1]))
    solution[order[:rank]] = scipy.linalg.solve_triangular(r[:rank, :rank], projected.T[:rank])
    # Row k holds the length that each column had left when pivot k was chosen.
    rivals = np.triu(np.sqrt(np.cumsum(r[::-1] ** 2, axis=0)[::-1]), 1).max(axis=1)
    return solution * favor[:, None], rank < a.shape[1] and (rivals > (1 - 4 * _TIE) * pivots)[:rank].any()


def divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    r"""MATLAB's `a \ b`: least squares by QR with column pivoting, and zeros beyond the numerical rank.

    Where the answer hangs on how a tie between pivots is broken, it is the solution of least norm.
    """
    solution, tied = _basic(a, b, _TIE)
    if not tied or np.abs(_basic(a, b, -_TIE)[0] - solution).max() <= 1e-6 * np.abs(solution).max():
        return solution
    return scipy.linalg.lstsq(a, b, cond=np.finfo(float).eps * max(a.shape), lapack_driver="gelsy")[0]


def output_layer(units: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the bias, from [units, 1] \\ y."""
    if len(y) == 1:  # The unit and the bias tie, and one row can only speak for a constant.
        return np.zeros_like(y), y[0]
    solution = divide(np.column_stack([units, np.ones(len(units))]), y)
    return solution[:-1], solution[-1]
