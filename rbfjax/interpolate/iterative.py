"""The surface through many sites, by preconditioned conjugate gradients over the fast sum."""

import dataclasses
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from rbfjax._runtime.deferred import jax, jnp
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.threads import one_blas_thread
from rbfjax.interpolate import checks, surface
from rbfjax.interpolate.expansion import GRADES, Grade
from rbfjax.interpolate.multipole import FastSum
from rbfjax.interpolate.preconditioner import Preconditioner, Reduction
from rbfjax.interpolate.surface import TOLERANCE, Problem, Solved, Surface
from rbfjax.interpolate.tail import box_tail, choose_tail, product
from rbfjax.kernels import Kernel
from rbfjax.records import storable

DEFAULT_TOLERANCE = 1e-6
FEWEST_SITES = 5000
"""Up to here a dense solve takes about a second."""
MOST_EXACT = 10_000
"""Up to here, leave-one-out errors and the pure `fit` are still dense."""
# Derivatives rest on the weights, which are less exact than the surface that they give.
_FOR_DERIVATIVES = 1e-4
# The miss allowed at a site, over the tolerance. The range is 2, and errors grow between the sites.
_MARGIN = 0.2
# How far the residual is brought down with a coarse sum, before a finer one measures it again.
_ROUND = 2e-4
# The iteration has stalled if this many steps do not halve its miss.
_PATIENCE = 40
# Rows at which a fast sum is compared with the plain one, and the fewest that repay a tree.
_CHECKED, _FEW_ROWS = 128, 2048
_BYTES_PER_SITE = 1200  # For each dimension.


@storable("interpolate.LargeSurface")
@pytree
@dataclasses.dataclass(frozen=True)
class LargeSurface(Surface):
    """A surface that takes the fast sum for many rows, of the lowest grade that a sample shows to suffice."""

    tolerance: float = dataclasses.field(default=DEFAULT_TOLERANCE, metadata={"static": True})

    def evaluate(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """Values or derivatives at any number of rows, from NumPy to NumPy."""
        if len(x) < _FEW_ROWS:
            return super().evaluate(x, order)
        rows = _sample(len(x))
        exact = super().evaluate(x[rows], order)
        empty = dataclasses.replace(self, sites=self.sites[:1], weights=0 * self.weights[:1])
        polynomial = Surface.evaluate(empty, x, order)
        # Derivatives are judged against their own size, and each order costs the surface a digit or so.
        allowed = 2 * _MARGIN * self.tolerance * (10**order * abs(exact).max() if order else 1)
        allowed += self.rounding(order)
        with one_blas_thread():
            for grade in _grades(x.shape[1], self.tolerance):
                fast = FastSum(self.kernel, self.epsilon * x, self.epsilon * self.sites, grade)
                sums = np.stack([fast(weights, order) for weights in self.weights.T], axis=1)
                values = polynomial + self.epsilon**order * sums
                if abs(values[rows] - exact).max() <= allowed:
                    return values
        return super().evaluate(x, order)

    def rounding(self, order: int = 0) -> float:
        """About what rounding does to the plain sum."""
        extent = np.linalg.norm(np.ptp(self.sites, axis=0))
        size = checks.sizes(self.kernel, self.epsilon * extent * np.array([0.5, 1])).max()
        return float(np.finfo(float).eps * size / extent**order * abs(self.weights).sum(axis=0).max())


def _sample(n: int) -> np.ndarray:
    return np.random.default_rng(0).choice(n, min(n, _CHECKED), replace=False)


def _grades(dimensions: int, tolerance: float) -> list[Grade]:
    """The grades of the fast sum that may be fine enough. Its error is 100 times its skeleton's, or more."""
    *others, finest = GRADES[dimensions]
    return [*(grade for grade in others if 100 * grade.error <= tolerance), finest]


def suits(kernel: Kernel, degree: int | None, dimensions: int) -> bool:
    """Whether the kernel is polyharmonic, with its tail, in few enough dimensions for the fast sum."""
    return (
        kernel in checks.SCALE_FREE and (degree is None or degree >= kernel.degree) and dimensions in GRADES
    )


def applies(problem: Problem, tolerance: float) -> bool:
    """Whether a problem is solved by iteration."""
    n, d = problem.sites.shape
    return n > FEWEST_SITES and tolerance > 0 and suits(problem.kernel, problem.degree, d)


def solve(problem: Problem, tolerance: float) -> tuple[Solved, bool]:
    """The best surface that iteration finds, and whether it is as close as asked or as rounding allows."""
    tail = choose_tail(problem.sites, problem.degree)
    with one_blas_thread():
        system = _System(problem, tail(problem.sites), compiled=True)
        columns, misses = zip(*(system.solve(v, tolerance) for v in problem.values.T), strict=True)
    solved = surface.assemble(problem, tail, np.stack(columns, axis=1), np.max(misses, axis=0))
    large = LargeSurface(**vars(solved.surface), tolerance=tolerance)
    allowed = max(2 * _MARGIN * tolerance, min(large.rounding(), TOLERANCE))
    return solved._replace(surface=large), bool(solved.misses.max() <= allowed)


class _System:
    """A problem's equations, ready for any values. `terms` is its tail at the sites."""

    def __init__(self, problem: Problem, terms: np.ndarray, *, compiled: bool) -> None:
        n = len(problem.sites)
        require_memory(_BYTES_PER_SITE * problem.sites.size, f"A fit to {n:,} points", "Use neighbors=50.")
        sites = problem.epsilon * problem.sites
        self.problem = problem = dataclasses.replace(problem, sites=sites, epsilon=1.0)
        self.reduction = Reduction(problem, terms)
        self.precondition = Preconditioner(problem, self.reduction, compiled)
        self.rows, self.compiled = np.concatenate([self.reduction.anchors, _sample(n)]), compiled
        self._fast = lru_cache(2)(partial(FastSum, problem.kernel, sites, sites, compiled=compiled))
        self._rough = 0

    def _times(self, grade: Grade, u: np.ndarray) -> np.ndarray:
        weights, problem = self.reduction.weights(u), self.problem
        sums = problem.kernel.sign * self._fast(grade)(weights)
        return self.reduction.less_tail(sums + problem.smoothing * weights)

    def _exact(self, weights: np.ndarray) -> np.ndarray:
        """(K + S) weights at the rows that are checked, by the plain sum."""
        problem, x = self.problem, self.problem.sites[self.rows]
        plain = Surface(
            problem.sites, weights[:, None], box_tail(x, -1), np.zeros((0, 1)), 1.0, problem.kernel
        )
        sums = plain.evaluate(x) if self.compiled else surface.in_numpy_tiles(plain, x, plain.sites)
        return sums[:, 0] + (problem.diagonal * weights)[self.rows]

    def _refined(
        self, u: np.ndarray, rhs: np.ndarray, grade: Grade, aim: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """A better u, and its residual. Coarser sums find the corrections, for as long as those gain."""
        grades = GRADES[self.problem.sites.shape[1]]
        residual = rhs - self._times(grade, u) if u.any() else rhs
        while (miss := abs(residual).max()) > aim and self._rough < grades.index(grade):
            times = partial(self._times, grades[self._rough])
            step, _ = _conjugate_gradients(times, self.precondition, residual, max(_ROUND * miss, 0.5 * aim))
            left = residual - self._times(grade, step)
            if abs(left).max() < miss:
                u, residual = u + step, left
            self._rough += not abs(left).max() < max(miss / 10, aim)
        step, residual = _conjugate_gradients(partial(self._times, grade), self.precondition, residual, aim)
        return u + step, residual

    def solve(self, values: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """The weights and then the tail's coefficients, and the miss at each site, for values of about ±1.

        While the plain sum shows a larger miss than was aimed for, the iteration goes on with a finer sum.
        """
        reduction, rows, aim = self.reduction, self.rows, _MARGIN * tolerance
        u, rhs = np.zeros(len(values)), self.problem.kernel.sign * reduction.less_tail(values)
        for grade in _grades(self.problem.sites.shape[1], tolerance):
            u, residual = self._refined(u, rhs, grade, aim)
            weights = reduction.weights(u)
            left = values[rows] - self._exact(weights)
            at_anchors, misses = left[: len(reduction.anchors)], abs(residual)
            misses[rows] = np.maximum(misses[rows], abs(left - reduction.lagrange[rows] @ at_anchors))
            if misses.max() <= 2 * aim:
                break
        coefficients = np.zeros(len(reduction.used))
        coefficients[reduction.used] = reduction.inverse @ at_anchors
        return np.concatenate([weights, coefficients]), misses


def _conjugate_gradients(
    times: Callable[[np.ndarray], np.ndarray],
    precondition: Callable[[np.ndarray], np.ndarray],
    rhs: np.ndarray,
    aim: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The solution with the smallest residual, and that residual. It stops at `aim`, or when it stalls."""
    u, residual = np.zeros_like(rhs), rhs
    best, misses, direction, image = (u, residual), [abs(rhs).max()], u, u
    while misses[-1] > aim and (len(misses) <= _PATIENCE or misses[-1] < misses[-1 - _PATIENCE] / 2):
        guess = precondition(residual)
        direction = guess - direction * (guess @ image) / (direction @ image or 1)
        image = times(direction)
        # Where the fast sum is too coarse for these weights, the matrix is no longer positive definite.
        if not (curvature := direction @ image) > 0:
            break
        length = direction @ residual / curvature
        u, residual = u + length * direction, residual - length * image
        misses.append(min(misses[-1], abs(residual).max()))
        best = (u, residual) if misses[-1] < misses[-2] else best
    return best


def solve_or_nan(problem: Problem, tolerance: float) -> Surface:
    """The surface, for pure code in float64. Its derivatives come from the equations, by one more solve."""
    n = len(problem.sites)
    tail = choose_tail(jax.lax.stop_gradient(problem.sites), problem.degree)
    terms = tail(problem.sites)
    size = n + terms.shape[1]

    def times(solution: Any) -> Any:
        weights, coefficients = solution[:n], solution[n:]
        plain = Surface(problem.sites, weights, tail, coefficients, problem.epsilon, problem.kernel)
        values = surface.tiled(plain, problem.sites) + problem.diagonal[:, None] * weights
        return jnp.concatenate(
            [values, product(terms.T, weights) + ~terms.any(axis=0)[:, None] * coefficients]
        )

    def on_host(_: Any, rhs: Any) -> Any:
        # The host's thread may not be in 64-bit mode, where JAX would round whatever it knew for a float.
        bits = jax.tree.map(lambda a: jax.lax.bitcast_convert_type(a, jnp.uint32), (problem, terms, rhs))
        like = jax.ShapeDtypeStruct((*rhs.shape, 2), jnp.uint32)
        found = jax.pure_callback(partial(_solve_bits, tolerance), like, bits, vmap_method="sequential")
        return jax.lax.bitcast_convert_type(found, jnp.float64)

    rhs = surface.right_sides(problem.values, size)
    solution = jax.lax.custom_linear_solve(times, rhs, on_host, symmetric=True)
    return surface.assemble(problem, tail, solution).surface


def _solve_bits(tolerance: float, bits: Any) -> np.ndarray:
    """Solve the bordered system for any right-hand sides, in NumPy alone. Floats come as pairs of words."""
    problem, terms, rhs = jax.tree.map(lambda a: np.array(a, order="C").view(float)[..., 0], bits)
    n, columns = len(problem.sites), []
    with one_blas_thread(), np.errstate(all="ignore"):
        system = _System(problem, terms, compiled=False)
        anchors, used = system.reduction.anchors, system.reduction.used
        for column in rhs.T:
            # Weights on the anchors meet the equations below the values, which leaves an interpolation.
            own = column[n:][used] @ system.reduction.inverse
            values = column[:n] - surface.kernel_matrix(problem.take(anchors), problem.sites) @ own
            values[anchors] -= problem.diagonal[anchors] * own
            size = abs(values).max() or 1
            found, misses = system.solve(values / size, tolerance * _FOR_DERIVATIVES)
            found *= size
            found[anchors] += own
            columns.append(found if misses.max() <= max(TOLERANCE, tolerance) else np.nan * found)
    return np.stack(columns, axis=1)[..., None].view(np.uint32)
