"""The front door: SciPy's `RBFInterpolator`, with its choices made and its results checked."""

import dataclasses
import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from rbfjax import kernels, validation
from rbfjax.data.names import column_names
from rbfjax.interpolate import checks, dense, gaps, iterative, repeats, selection
from rbfjax.interpolate.field import Field, double_precision
from rbfjax.interpolate.interpolant import Interpolant, Units, real_columns, value_range
from rbfjax.interpolate.neighbors import Neighborhoods, kd_tree
from rbfjax.interpolate.sphere import Sphere, named
from rbfjax.interpolate.surface import Problem, Solved
from rbfjax.interpolate.tail import count_monomials
from rbfjax.pipeline import far_offsets
from rbfjax.records import storable
from rbfjax.validation import warn

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_NEAREST_OTHERS = 100


@storable("interpolate.RBFInterpolator")
class RBFInterpolator(Field):
    """Interpolate scattered values: s(x) = Σⱼ wⱼ φ(ε‖x − yⱼ‖) + a polynomial, in float64.

    Args:
        y: The sites, with shape (points, dimensions).
        d: The values, real or complex, with shape (points, ...).
        neighbors: If given, each query is fitted to this many nearest sites only.
        smoothing: 0 to pass through the data, a number or one for each point to trade that for smoothness,
            or "auto" for the amount with the smallest leave-one-out error.
        kernel: A name from SciPy or `rbfjax.kernels`, or a function of r².
        epsilon: The inverse of the kernel's width. If the kernel needs one, it is chosen by leave-one-out.
        degree: Of the polynomial; −1 for none. By default the lowest that suits the kernel, and at least 0.
        rescale: Whether to divide each axis by its extent first; "auto" does so if that predicts better.
        sphere: Whether two columns are degrees of longitude and latitude: those named so, or the first two.
        tolerance: Over 5,000 sites in up to three dimensions, polyharmonic kernels are solved by iteration,
            to this share of the values' range. 0 asks for the dense solve.

    The attributes of the same names hold what was used.

    >>> model = RBFInterpolator([[0.0], [1.0], [2.0], [3.0]], [0.0, 1.0, 4.0, 9.0], kernel="cubic")
    >>> model([[1.5]]).round(6), model.gradient([[1.0]]).round(6)
    (array([2.2]), array([[1.8]]))
    """

    _chosen: dict[str, bool]
    _values: np.ndarray
    _first_rows: np.ndarray
    _site_of_row: np.ndarray
    neighbors: int | None
    smoothing: Any
    degree: int
    tolerance: float

    def __init__(
        self,
        y: Any,
        d: Any,
        neighbors: int | None = None,
        smoothing: Any = 0.0,
        kernel: kernels.KernelLike = "thin_plate_spline",
        epsilon: float | None = None,
        degree: int | None = None,
        *,
        rescale: bool | Literal["auto"] = False,
        sphere: bool = False,
        tolerance: float = iterative.DEFAULT_TOLERANCE,
    ) -> None:
        self.y = validation.as_matrix(y, "y (the sites)")
        self.columns = column_names(y)
        n, dimensions = self.y.shape
        self.sphere, globe = sphere, _as_sphere(sphere, self.columns, dimensions)
        sites = globe.checked(self.y) if globe else self.y
        columns, shape, is_complex = _as_values(d, n)
        profile = checks.usable_kernel(kernel)
        self.kernel = kernel if isinstance(kernel, str) else profile.name
        self.degree = _as_degree(degree, profile, n, dimensions)
        self.neighbors = _as_neighbors(neighbors, n, count_monomials(dimensions, self.degree))
        self._chosen = {
            "epsilon": epsilon is None and profile not in checks.SCALE_FREE,
            "smoothing": isinstance(smoothing, str) and smoothing == "auto",
        }
        self.smoothing = 1.0 if self._chosen["smoothing"] else _as_setting("smoothing", smoothing, n)
        self.epsilon = 1.0 if epsilon is None else _as_setting("epsilon", epsilon)
        validation.one_of("rescale", rescale, (False, True, "auto"))
        validation.positive("tolerance", tolerance, zero=True)
        self.tolerance = float(tolerance)

        with double_precision(profile):
            level, span = value_range(columns, centered=self.degree >= 0)
            self._values = (columns - level) / span
            amounts = np.full(n, self.smoothing)
            problem = Problem(sites, self._values, amounts, self.epsilon, profile, self.degree, bool(globe))
            problem = self._without_repeats(problem)
            self.rescale, origin, scale = _scaling(problem, rescale)
            units = Units(origin, scale, level, span, shape, is_complex)
            self._problem = problem = dataclasses.replace(problem, sites=units.points(problem.sites))
            if any(self._chosen.values()):
                self._problem = problem = self._tuned(problem)
            checks.overlap(problem)
            self._interpolant = Interpolant(self._fit(problem), units, globe)
        self._box = np.array([problem.sites.min(axis=0), problem.sites.max(axis=0)])

    @property
    def d(self) -> np.ndarray:
        """The values at the sites."""
        return self._interpolant.units.restore(self._values)

    def leave_one_out(self, rows: Any = slice(None)) -> np.ndarray:
        """Each value, less what the other sites predict for it. Merged repeats are left out together.

        `rows` picks some of the values, which saves time with local methods.
        """
        problem = self._problem
        if len(problem.sites) < 2:
            raise ValueError("Leaving one out takes at least two different sites.")
        rows = np.atleast_1d(np.arange(len(self.y))[rows])
        sites = self._site_of_row[rows]
        with double_precision(problem.kernel):
            errors, misses = self._leave_one_out(problem, sites)
        checks.report(problem, misses.max(keepdims=True, initial=0), np.array(False), None)
        return self._interpolant.units.restore(
            self._values[rows] - problem.values[sites] + errors, differences=True
        )

    def leave_gaps_out(self, x: Any) -> np.ndarray | None:
        """Errors at held-out sites that are as far from all others as the rows of `x` are from the sites.

        Between survey tracks or clusters, these hold where those of `leave_one_out` are too small.
        None if `x` lies in no such gaps.
        """
        if not (folds := self._folds(x)):
            return None
        errors = gaps.errors(self._problem, folds, self._refit)
        return self._interpolant.units.restore(errors, differences=True)

    def smoothing_for_gaps(self, x: Any) -> float:
        """The smoothing with the smallest errors in `leave_gaps_out`; 0 unless they are clearly smaller."""
        folds = self._folds(x)
        return gaps.smoothing(self._problem, folds, self._refit) if folds else 0.0

    def pure_form(self) -> Any:
        """The surface as a callable pytree. It computes in JAX's precision, and warns if that falls short."""
        if not self.sphere:
            return super().pure_form()
        return self._checked_in_float32(self._interpolant, self.y, 2 * self._interpolant.units.span.max())

    def __repr__(self) -> str:
        n, dimensions = self.y.shape
        repeated = n - len(self._problem.sites)
        parts = [f"{n:,} points in {dimensions}-D" + (f" ({repeated:,} repeated)" if repeated else "")]
        parts += [f"kernel={self.kernel!r}", f"degree={self.degree}"]
        for name, usual in (("epsilon", 1), ("smoothing", 0)):
            if np.ndim(value := getattr(self, name)):
                parts.append(f"{name} by point")
            elif value != usual or self._chosen[name]:
                parts.append(f"{name}={value:.4g}{' by leave-one-out' if self._chosen[name] else ''}")
        parts += [
            f"{name}={getattr(self, name)}"
            for name in ("neighbors", "rescale", "sphere")
            if getattr(self, name)
        ]
        return f"{type(self).__name__}({', '.join(parts)})"

    def _without_repeats(self, problem: Problem) -> Problem:
        mergeable = (problem.smoothing == 0) | (not self._keeps_repeats())
        self._first_rows = self._site_of_row = np.arange(len(self.y))
        if (first := repeats.find_groups(problem.sites, mergeable)) is not None:
            problem, self._first_rows, self._site_of_row = repeats.merge(problem, first)
        return problem

    def _keeps_repeats(self) -> bool:
        """Smoothed repeats each count as a neighbor, as they do in SciPy."""
        return self.neighbors is not None and not self._chosen["smoothing"]

    def _tuned(self, problem: Problem) -> Problem:
        n, chosen = len(problem.sites), self._chosen
        rows = selection.sample_rows(n) if self._size_for_errors(problem, n) else np.arange(n)
        self.epsilon, factor = selection.choose(
            problem,
            lambda trial: self._leave_one_out(trial, rows),
            width=chosen["epsilon"],
            smoothing=chosen["smoothing"],
        )
        self.smoothing *= factor
        return dataclasses.replace(problem, epsilon=self.epsilon, smoothing=factor * problem.smoothing)

    def _local_size(self, problem: Problem) -> int | None:
        """The number of sites in each local fit, or None for one fit to all."""
        return self.neighbors if self.neighbors and self.neighbors < len(problem.sites) else None

    def _folds(self, x: Any) -> list[gaps.GapFold]:
        return gaps.folds(self._problem.sites, self._interpolant.units.points(self._in_space(self._rows(x))))

    def _refit(self, problem: Problem, x: np.ndarray) -> np.ndarray:
        """The values at x from some of the sites. Its warnings would name rows that the user never gave."""
        with double_precision(problem.kernel), warnings.catch_warnings(action="ignore"):
            return self._fit(problem).evaluate(x)

    def _fit(self, problem: Problem) -> Any:
        size = self._local_size(problem)
        return self._fit_all(problem) if size is None else self._fit_locally(problem, size)

    def _fit_all(self, problem: Problem) -> Any:
        solved = self._iterated(problem) if iterative.applies(problem, self.tolerance) else None
        fitted, misses, flat, _ = solved or dense.solve(problem)
        checks.report(problem, misses, flat, "row", self._first_rows)
        return fitted

    def _iterated(self, problem: Problem) -> Solved | None:
        """The solution, with no misses left to report; None if it falls short and a dense solve may not."""
        solved, converged = iterative.solve(problem, self.tolerance)
        if not converged:
            try:
                dense.check_size(len(problem.sites))
            except MemoryError:
                checks.stalled(solved.misses, self._first_rows)
            else:
                return None
        return solved._replace(misses=np.zeros(1))

    def _size_for_errors(self, problem: Problem, n_rows: int) -> int | None:
        """How many of the nearest others predict each of `n_rows` sites, or None for all of them."""
        n, size = len(problem.sites), self._local_size(problem)
        exact = n <= min(n_rows, iterative.MOST_EXACT) or not iterative.applies(problem, self.tolerance)
        return size if size or exact else _NEAREST_OTHERS

    def _fit_locally(self, problem: Problem, size: int) -> Any:
        return Neighborhoods(problem, size)

    def _leave_one_out(self, problem: Problem, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The errors at some sites, and the misses of the solves behind them."""
        if (size := self._size_for_errors(problem, len(rows))) is None:
            solved = dense.solve(problem, leave_one_out=True)
            return solved.errors[rows], solved.misses
        return Neighborhoods(problem, size).leave_one_out(rows, self._tree)

    @cached_property
    def _tree(self) -> "KDTree":
        return kd_tree(self._problem.sites)


def _as_values(d: Any, n: int) -> tuple[np.ndarray, tuple[int, ...], bool]:
    """Finite real columns, the shape of one value, and whether the values are complex."""
    name, is_complex, shape = "d (the values)", bool(np.iscomplexobj(d)), np.shape(d)
    if n and (shape[:1] != (n,) or 0 in shape):
        raise ValueError(f"{name} has shape {shape}, but there are {n} sites. Give one row for each site.")
    d = np.where(np.ma.getmaskarray(d), np.nan, d) if np.ma.is_masked(d) else d
    flat = real_columns(np.asarray(d)) if n and (is_complex or len(shape) > 2) else d
    return validation.as_targets(flat, n, name).reshape(n, -1), shape[1:], is_complex


def _as_sphere(sphere: Any, columns: tuple[str, ...] | None, dimensions: int) -> Sphere | None:
    validation.one_of("sphere", sphere, (False, True))
    if sphere and dimensions < 2:
        raise ValueError("On a sphere, the sites need a column of longitudes and one of latitudes.")
    return (named(columns) or Sphere(0, 1)) if sphere else None


def _as_setting(name: str, value: Any, n: int | None = None) -> Any:
    """A positive number or, given `n`, one or n numbers that may be zero."""
    if isinstance(value, str) or np.shape(value) not in ((), (n,)):
        other = f', {n} numbers (one for each site) or "auto"' if n else ", or None to have it chosen"
        raise ValueError(f"{name} must be a number{other}.")
    validation.positive(name, value, zero=n is not None)
    return np.array(value, float) if np.ndim(value) else float(value)


def _whole(name: str, value: Any, minimum: int) -> int:
    whole = np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iuf" and float(value).is_integer()
    return validation.count(name, int(value) if whole else value, minimum)


def _as_degree(degree: Any, kernel: kernels.Kernel, n: int, dimensions: int) -> int:
    degree = max(kernel.degree, 0) if degree is None else _whole("degree", degree, -1)
    if (terms := count_monomials(dimensions, degree)) > max(n, 1000):
        raise ValueError(
            f"degree={degree} has {terms:,} terms, but there are {n:,} points. Lower the degree."
        )
    if -1 < degree < kernel.degree:
        warn(
            f"`degree` should not be below {kernel.degree} for the {kernel.name} kernel, unless it is -1: "
            "the interpolant may not be unique."
        )
    return degree


def _as_neighbors(neighbors: Any, n: int, terms: int) -> int | None:
    if neighbors is None:
        return None
    neighbors = min(_whole("neighbors", n if neighbors == np.inf else neighbors, 1), n)
    if neighbors < min(terms, n):
        raise ValueError(
            f"At least {terms} neighbors are needed for this degree. Use more, or a lower degree."
        )
    return neighbors


def _scaling(problem: Problem, rescale: bool | str) -> tuple[bool, np.ndarray, np.ndarray]:
    """Whether the axes are rescaled, and the origin and scale of each."""
    sites = problem.sites
    low, extent = sites.min(axis=0), np.ptp(sites, axis=0)
    if problem.on_sphere:
        extent[:3] = extent[:3].max()
    if rescale:
        # A constant axis, or one that varies only by rounding, must not be stretched.
        scale = np.where(extent > 1e-13 * abs(low), extent, extent.max() or 1)
        if rescale != "auto" or selection.prefers_rescaling(problem, scale):
            return True, low, scale
    return False, far_offsets(low, 1 / (extent.max() or 1)), np.ones(sites.shape[1])
