"""Rational interpolation, s = p / q with p and q both kernel interpolants (Jakobsson et al., 2009)."""

import dataclasses
from typing import Any, Literal

import numpy as np

from rbfjax import kernels
from rbfjax._runtime import factoring
from rbfjax._runtime.padding import call_padded
from rbfjax._runtime.pytrees import pytree
from rbfjax.interpolate import checks, dense, surface
from rbfjax.interpolate.interpolator import RBFInterpolator
from rbfjax.interpolate.surface import Problem, Surface
from rbfjax.records import storable
from rbfjax.validation import warn


@storable("interpolate.Ratio")
@pytree
@dataclasses.dataclass(frozen=True)
class Ratio:
    """The first half of a surface's outputs, each divided by its partner in the second half."""

    parts: Surface

    def __call__(self, x: Any) -> Any:
        """The values on one tile of rows."""
        return _divide(self.parts(x))

    @property
    def width(self) -> int:
        """What one row counts for in a tile."""
        return self.parts.width

    def evaluate(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """Values or derivatives at any number of rows, from NumPy to NumPy."""
        if order:
            return call_padded(lambda x: surface.tiled(self, x, order), x)
        parts = self.parts.evaluate(x)
        if (beyond := _beyond_a_pole(parts)).any():
            warn(
                f"The denominator changes sign before query rows {checks.listing(np.flatnonzero(beyond))}: "
                "the surface has a pole. If the data have none, change epsilon or use RBFInterpolator."
            )
        return _divide(parts)


def _divide(parts: Any) -> Any:
    outputs = parts.shape[1] // 2
    return parts[:, :outputs] / parts[:, outputs:]


def _beyond_a_pole(parts: Any) -> np.ndarray:
    return (parts[:, parts.shape[1] // 2 :] <= 0).any(axis=1)


def denominators(problem: Problem) -> np.ndarray:
    """For each output f, the values q at the sites that make p = fq and q smoothest for their size.

    With the kernel matrix B and E = diag(f) / ‖f‖, q is the lowest eigenvector of
    (E B⁻¹ E + B⁻¹) q = μ (E² + I) q (Sarra and Bai, 2018).
    """
    from scipy.linalg import eigh

    n = len(problem.sites)
    dense.check_size(n, matrices=6, alternative="Use fewer points, or PartitionOfUnity.")
    matrix = dense.smoothed_matrix(problem)
    # A little on the diagonal keeps B⁻¹ positive. Any q interpolates, so nothing is lost at the sites.
    matrix[range(n), range(n)] += 4 * np.finfo(float).eps * matrix.sum(axis=1).max()
    inverse, columns = factoring.solve(matrix, np.eye(n)), []
    for f in problem.values.T:
        e = f / (np.linalg.norm(f) or 1)
        root = 1 / np.sqrt(1 + e**2)
        roughness = (inverse + inverse.T) * (1 + np.outer(e, e)) * np.outer(root, root)
        q = root * eigh(roughness, subset_by_index=(0, 0), overwrite_a=True)[1][:, 0]
        columns.append(q / q[abs(q).argmax()])
    return np.stack(columns, axis=1)


def _parts(problem: Problem) -> Problem:
    """The plain problem whose outputs are p and q."""
    q = denominators(problem)
    return dataclasses.replace(problem, values=np.concatenate([problem.values * q, q], axis=1))


def _misses(parts: Problem, misses: np.ndarray) -> np.ndarray:
    """A bound on the ratio's misses, from those of p and q."""
    smallest = abs(parts.values[:, parts.values.shape[1] // 2 :]).min(axis=1)
    return misses / np.maximum(smallest, np.finfo(float).tiny ** 0.5)


@storable("interpolate.RationalInterpolator")
class RationalInterpolator(RBFInterpolator):
    """Interpolate by a ratio of two kernel surfaces, which follows a steep front with far less ringing.

    The arguments are those of `RBFInterpolator`. The kernel must be positive definite, and there is no
    polynomial. Leave-one-out errors hold the denominator's values at the sites fixed.

    >>> x = np.linspace(-1, 1, 80)
    >>> RationalInterpolator(x, np.tanh(50 * x), epsilon=6)([0.02]).round(2)
    array([0.76])
    """

    def __init__(
        self,
        y: Any,
        d: Any,
        kernel: kernels.KernelLike = "inverse_quadratic",
        epsilon: float | None = None,
        *,
        rescale: bool | Literal["auto"] = False,
        sphere: bool = False,
    ) -> None:
        if kernels.get(kernel).degree >= 0:
            names = ", ".join(name for name, known in kernels.KERNELS.items() if known.degree < 0)
            raise ValueError(f"Rational interpolation needs a positive definite kernel: one of {names}.")
        super().__init__(y, d, kernel=kernel, epsilon=epsilon, degree=-1, rescale=rescale, sphere=sphere)

    def _fit_all(self, problem: Problem) -> Ratio:
        parts = _parts(problem)
        fitted, misses, flat, _ = dense.solve(parts)
        checks.report(problem, _misses(parts, misses), flat, "row", self._first_rows)
        return Ratio(fitted)

    def _leave_one_out(self, problem: Problem, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = _parts(problem)
        solved = dense.solve(parts, leave_one_out=True)
        errors = problem.values - _divide(parts.values - solved.errors)
        return errors[rows], _misses(parts, solved.misses)
