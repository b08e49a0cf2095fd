"""The surface through many sites, by preconditioned conjugate gradients over the fast sum."""

import dataclasses
import operator
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from rbfjax._runtime.deferred import jax
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.precision import dot, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.threads import in_threads, one_blas_thread
from rbfjax.interpolate import checks, surface
from rbfjax.interpolate.expansion import GRADES, Grade
from rbfjax.interpolate.multipole import FastSum
from rbfjax.interpolate.parts import parts
from rbfjax.interpolate.preconditioner import Pattern, Preconditioner, Reduction
from rbfjax.interpolate.surface import TOLERANCE, Problem, Solved, Surface
from rbfjax.interpolate.tail import Tail, choose_tail
from rbfjax.kernels import Kernel
from rbfjax.records import storable

DEFAULT_TOLERANCE = 1e-6
FEWEST_SITES = 5000
"""Up to here a dense solve takes about a second."""
MOST_EXACT = 10_000
"""Up to here, leave-one-out errors and the pure `fit` are still dense."""
MARGIN = 0.2
"""The miss aimed for at a site, over the tolerance. The range is 2, and errors grow between the sites."""
# How far a coarse sum brings the residual down before a finer one measures it. Later residuals are rough,
# which takes larger weights, and so the sum's errors show sooner.
_FIRST_ROUND, _LATER_ROUNDS = 2e-4, 0.015
# The iteration has stalled if this many steps do not halve its miss.
_PATIENCE = 40
# Rows at which a fast sum is compared with the plain one, and the fewest that repay a tree.
_CHECKED, _FEW_ROWS = 128, 2048
_BYTES_PER_SITE = 1000  # For each dimension.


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
        empty = dataclasses.replace(self, sites=self.sites[:1], weights=0 * self.weights[:1])
        polynomial = Surface.evaluate(empty, x, order)
        exact = polynomial[rows] + _radial(self, self.weights).evaluate(x[rows], order)
        # Derivatives are judged against their own size, and each order costs the surface a digit or so.
        allowed = MARGIN * self.tolerance * (10**order * abs(exact).max() if order else 1)
        allowed += self.rounding(order)
        with jax.enable_x64(), one_blas_thread():
            for grade in grades(x.shape[1], self.tolerance):
                fast = FastSum.between(self.kernel, self.epsilon * x, self.epsilon * self.sites, grade)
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


def _radial(units: Problem | Surface, weights: Any) -> Surface:
    """The plain sum, without a tail."""
    d, outputs = units.sites.shape[1], weights.shape[1]
    none = Tail(np.zeros((1, d)), np.ones((1, d)), None, -1)
    return Surface(units.sites, weights, none, np.zeros((0, outputs)), units.epsilon, units.kernel)


def grades(dimensions: int, tolerance: float) -> list[Grade]:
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
    n, tail = len(problem.sites), choose_tail(problem.sites, problem.degree)
    require_memory(_BYTES_PER_SITE * problem.sites.size, f"A fit to {n:,} points", "Use neighbors=50.")
    with jax.enable_x64(), one_blas_thread():
        refinement = _Refinement(without_epsilon(problem), Reduction.of(tail(problem.sites)), tolerance)
        columns, misses = zip(*map(refinement.solve, problem.values.T), strict=True)
    solved = surface.assemble(problem, tail, np.stack(columns, axis=1), np.max(misses, axis=0))
    large = LargeSurface(**vars(solved.surface), tolerance=tolerance)
    allowed = max(2 * MARGIN * tolerance, min(large.rounding(), TOLERANCE))
    return solved._replace(surface=large), bool(solved.misses.max() <= allowed)


def without_epsilon(problem: Problem) -> Problem:
    """The same equations, with the sites scaled so that epsilon is 1."""
    return dataclasses.replace(problem, sites=problem.epsilon * problem.sites, epsilon=1.0)


class _Iterate(NamedTuple):
    """The state of conjugate gradients."""

    u: Any
    residual: Any
    direction: Any
    image: Any  # The matrix times the direction.
    best: tuple[Any, Any]  # The u with the smallest residual so far, and that residual.
    mark: Any  # The miss when it last halved.
    waited: Any  # The steps since then.


class Equations(NamedTuple):
    """A problem's reduced equations, for any values: NumPy arrays, or traced ones."""

    problem: Problem
    reduction: Reduction
    precondition: Callable[[Any], Any]

    def right_side(self, values: Any) -> Any:
        """What the reduced matrix times u must come to."""
        return self.problem.kernel.sign * self.reduction.less_tail(values)

    def times(self, fast: FastSum, u: Any) -> Any:
        """The reduced matrix times u."""
        weights, problem = self.reduction.weights(u), self.problem
        return self.reduction.less_tail(problem.kernel.sign * fast(weights) + problem.smoothing * weights)

    def iterate(self, fast: FastSum, rhs: Any, aim: Any) -> tuple[Any, Any]:
        """The u with the smallest residual, and that residual. It stops at `aim`, or when it stalls."""
        xp = namespace(rhs)

        def goes_on(state: _Iterate) -> Any:
            return (abs(state.best[1]).max() > aim) & (state.waited < _PATIENCE)

        def step(state: _Iterate) -> _Iterate:
            guess, before = self.precondition(state.residual), dot(state.direction, state.image)
            direction = guess - state.direction * (dot(guess, state.image) / xp.where(before, before, 1))
            image = self.times(fast, direction)
            length = dot(direction, state.residual) / (curvature := dot(direction, image))
            new = state.u + length * direction, state.residual - length * image
            miss = abs(new[1]).max()
            better, halved = miss < abs(state.best[1]).max(), miss < state.mark / 2
            best = xp.where(better, new[0], state.best[0]), xp.where(better, new[1], state.best[1])
            # Where the fast sum is too coarse for these weights, the matrix is no longer positive definite.
            waited = xp.where(curvature > 0, xp.where(halved, 0, state.waited + 1), _PATIENCE)
            return _Iterate(*new, direction, image, best, xp.where(halved, miss, state.mark), waited)

        zeros = xp.zeros_like(rhs)
        state = _Iterate(zeros, rhs, zeros, zeros, (zeros, rhs), abs(rhs).max(), 0)
        if xp is not np:
            return jax.lax.while_loop(goes_on, step, state).best
        while goes_on(state):
            state = step(state)
        return state.best

    def solution(self, values: Any, u: Any, residual: Any) -> tuple[Any, Any]:
        """The weights and then the tail's coefficients, and the misses, checked by the plain sum."""
        xp, problem, (anchors, inverse, lagrange) = namespace(u), self.problem, self.reduction
        rows, weights = xp.append(anchors, _sample(len(u))[len(anchors) :]), self.reduction.weights(u)
        plain, x = _radial(problem, weights[:, None]), problem.sites[rows]
        sums = plain.evaluate(x) if xp is np else surface.tiled(plain, x)
        left = values[rows] - sums[:, 0] - (problem.diagonal * weights)[rows]
        at_anchors = left[: len(anchors)]
        # The fast sum's error at the worst site is a few times the worst in a sample.
        error = 2 * abs(left - dot(lagrange[rows], at_anchors) - problem.kernel.sign * residual[rows]).max()
        return xp.append(weights, dot(inverse, at_anchors)), xp.maximum(abs(residual), error)


class _Refinement:
    """Iterative refinement: a coarse sum finds the corrections, and a fine one measures the residual."""

    def __init__(self, problem: Problem, reduction: Reduction, tolerance: float) -> None:
        self.d, self.tolerance, self.rough = problem.sites.shape[1], tolerance, 0
        self.fast = lru_cache(2)(partial(FastSum.between, problem.kernel, problem.sites, problem.sites))

        def preconditioner() -> Preconditioner:
            return Preconditioner(problem, Pattern.of(problem, reduction, len(parts(traced=False))))

        def sums() -> list[FastSum]:
            return [self.fast(grade) for grade in (GRADES[self.d][0], grades(self.d, tolerance)[0])]

        precondition, _ = in_threads(operator.call, (preconditioner, sums))
        self.equations = Equations(problem, reduction, precondition)

    def solve(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The solution and the misses, for values of about ±1. Ever finer sums are tried until those pass."""
        u, rhs, aim = np.zeros(len(values)), self.equations.right_side(values), MARGIN * self.tolerance
        for grade in grades(self.d, self.tolerance):
            u, residual = self._refined(u, rhs, grade, aim)
            solution, misses = self.equations.solution(values, u, residual)
            if misses.max() <= 2 * aim:
                break
        return solution, misses

    def _refined(self, u: np.ndarray, rhs: np.ndarray, grade: Grade, aim: float) -> tuple[Any, Any]:
        """A better u, and its residual. Coarser sums are used for as long as they gain."""
        equations, fine, known = self.equations, self.fast(grade), GRADES[self.d]
        residual = rhs - equations.times(fine, u) if u.any() else rhs
        while (miss := abs(residual).max()) > 2 * aim and self.rough < known.index(grade):
            share = _LATER_ROUNDS if u.any() else _FIRST_ROUND
            step, _ = equations.iterate(self.fast(known[self.rough]), residual, max(share * miss, aim))
            left = residual - equations.times(fine, step)
            if abs(left).max() < miss:
                u, residual = u + step, left
            self.rough += not abs(left).max() < max(miss / 10, 2 * aim)
        if miss <= 2 * aim:
            return u, residual
        step, residual = equations.iterate(fine, residual, aim)
        return u + step, residual
