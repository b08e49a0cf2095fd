"""The interpolation problem, its linear system and its solution: the definitions that every method shares.

Arrays may have leading batch axes. NumPy arrays are computed by NumPy, which spares small jobs a
compilation that would take far longer than they do.
"""

import contextlib
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rbfjax._runtime import factoring
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import jax, jnp
from rbfjax._runtime.padding import call_padded, pad_rows, padded_size
from rbfjax._runtime.precision import in_float64, namespace
from rbfjax._runtime.pytrees import map_arrays, pytree
from rbfjax._runtime.threads import in_threads
from rbfjax._runtime.tiling import map_rows
from rbfjax.basis import exact_distances
from rbfjax.interpolate.tail import Tail, choose_tail, count_monomials, product
from rbfjax.kernels import Kernel
from rbfjax.records import storable

# Differences of coordinates that NumPy works through in about 3 ms. Larger jobs are compiled.
_SMALL_JOB = 2**19
# NumPy's temporaries stay in the cache, and below the size at which each one costs fresh pages.
_NUMPY_TILE = 2**15 - 2**9
# Kernel values in one call of a compiled program.
_BATCH = 2**22
# The largest miss at a site that passes without a warning, for values scaled to a range of 2.
TOLERANCE = 2e-5


def _rows(array: Any, rows: Any) -> Any:
    """`array[rows]`. For an array of row numbers, NumPy's `take` is several times faster."""
    return array[rows] if isinstance(rows, slice) else array.take(rows, axis=0, mode="clip")


@storable("interpolate.Problem")
@pytree
@dataclasses.dataclass(frozen=True)
class Problem:
    """Sites (n, d), real values (n, outputs), the smoothing at each site (n,), and the space to fit in."""

    sites: Any
    values: Any
    smoothing: Any
    epsilon: Any
    kernel: Kernel = dataclasses.field(metadata={"static": True})
    degree: int = dataclasses.field(metadata={"static": True})
    on_sphere: bool = dataclasses.field(default=False, metadata={"static": True})

    def take(self, rows: Any) -> "Problem":
        """The problem on some rows. A matrix of row numbers gives a batch of problems."""
        sites, values, smoothing = (_rows(a, rows) for a in (self.sites, self.values, self.smoothing))
        return Problem(sites, values, smoothing, self.epsilon, self.kernel, self.degree, self.on_sphere)

    @property
    def diagonal(self) -> Any:
        """What smoothing adds to the kernel matrix, whose sign is that of the kernel as it is defined."""
        return self.kernel.sign * self.smoothing


@storable("interpolate.Surface")
@pytree
@dataclasses.dataclass(frozen=True)
class Surface:
    """s(x) = Σⱼ φ(ε‖x − siteⱼ‖) weightsⱼ + tail(x) · coefficients."""

    sites: Any
    weights: Any
    tail: Tail
    coefficients: Any
    epsilon: Any
    kernel: Kernel = dataclasses.field(metadata={"static": True})

    def __call__(self, x: Any) -> Any:
        """The values (rows, outputs) on one tile of rows."""
        radial = product(kernel_matrix(self, x), self.weights)
        return radial + product(self.tail(x), self.coefficients)

    @property
    def width(self) -> int:
        """What one row counts for in a tile. The factor keeps float64 tiles in a core's own cache."""
        return 4 * self.sites.size

    def take(self, rows: np.ndarray) -> "Surface":
        """Some of a batch of surfaces."""
        return map_arrays(lambda a: a.take(rows, axis=0), self)

    def evaluate(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """Values or derivatives at any number of rows, from NumPy to NumPy."""
        n = len(self.sites)
        if order == 0 and len(x) * self.sites.size <= _SMALL_JOB:
            return in_numpy_tiles(self, x, self.sites)
        # Extra sites of weight 0 let one compiled program serve surfaces of about the same size.
        size = padded_size(n, smallest=32, steps=8)
        weights = np.pad(self.weights, ((0, size - n), (0, 0)))
        padded = dataclasses.replace(self, sites=pad_rows(self.sites, size), weights=weights)
        function, step = (
            partial(in_float64, tiled, padded, order=order),
            padded_size(_BATCH // size, smallest=256),
        )
        if len(x) <= step:
            return call_padded(function, x)

        def batch(start: int) -> np.ndarray:
            return function(pad_rows(x[start : start + step], step))

        return np.concatenate(list(in_threads(batch, range(0, len(x), step))))[: len(x)]


class Solved(NamedTuple):
    """A surface, its miss at each site, whether its tail lost terms, and perhaps leave-one-out errors."""

    surface: Surface
    misses: Any
    flat: Any
    errors: Any = None


def kernel_matrix(units: Problem | Surface, x: Any) -> Any:
    """φ(ε‖x − site‖) for each row of x and each site."""
    values = units.kernel(exact_distances(x, units.sites) * units.epsilon**2)
    return namespace(x, units.sites, units.epsilon).asarray(values)


def in_numpy_tiles(
    function: Callable[[np.ndarray], np.ndarray], x: np.ndarray, sites: np.ndarray
) -> np.ndarray:
    """`function(x)` for a small job that measures x against the sites, a few rows at a time."""
    step = max(1, _NUMPY_TILE // sites.size)
    return np.concatenate([function(x[start : start + step]) for start in range(0, max(len(x), 1), step)])


def derivative(function: Callable[[Any], Any], order: int) -> Callable[[Any], Any]:
    """Differentiate a function that treats each row by itself. Every order appends an axis of features."""

    def partials(x: Any) -> Any:
        def along(direction: Any) -> Any:
            return jax.jvp(derivative(function, order - 1), (x,), (jnp.broadcast_to(direction, x.shape),))[1]

        return jnp.stack([along(direction) for direction in jnp.eye(x.shape[-1], dtype=x.dtype)], axis=-1)

    return partials if order else function


@partial(jit, static_argnames="order")
def tiled(form: Any, x: Any, order: int = 0) -> Any:
    """The values or derivatives of a surface, or of anything with a `width` that is called on a tile."""
    return map_rows(derivative(form, order), x, form.width * x.shape[1] ** order)


def bordered(problem: Problem, matrix: Any, terms: Any) -> Any:
    """[[K + S, P], [Pᵀ, 0]], from the kernel matrix K and the tail's terms P at the sites."""
    xp = namespace(matrix, terms, problem.smoothing)
    *batch, n, r = terms.shape
    # A term that was left out gets the equation "coefficient = 0".
    diagonal = xp.concatenate([problem.diagonal, ~terms.any(axis=-2)], axis=-1)
    if xp is jnp:
        plain = jnp.block([[matrix, terms], [terms.mT, jnp.zeros((*batch, r, r), matrix.dtype)]])
        return plain + diagonal[..., None] * jnp.eye(n + r, dtype=matrix.dtype)
    # In NumPy every temporary costs as much as the arithmetic.
    full = np.zeros((*batch, n + r, n + r))
    full[..., :n, :n] = matrix
    full[..., :n, n:] = terms
    full[..., n:, :n] = terms.mT
    np.einsum("...ii->...i", full)[...] += diagonal
    return full


def system(problem: Problem) -> tuple[Tail, Any, Any]:
    """The tail, the matrix and the right-hand sides of a problem's equations."""
    sites, xp = problem.sites, namespace(problem.sites, problem.values)
    # The tail is only a choice of basis, which the surface does not depend on.
    tail = choose_tail(sites if xp is np else jax.lax.stop_gradient(sites), problem.degree)
    matrix = bordered(problem, kernel_matrix(problem, sites), tail(sites))
    return tail, matrix, right_sides(problem.values, matrix.shape[-1])


def right_sides(values: Any, size: int) -> Any:
    """The values, followed by the zeros that keep the weights orthogonal to the tail."""
    xp, (*batch, n, outputs) = namespace(values), values.shape
    return xp.concatenate([values, xp.zeros((*batch, size - n, outputs), values.dtype)], axis=-2)


def solve_linear(matrix: Any, rhs: Any) -> Any:
    """Solve by LU, or by least squares where NumPy meets a zero pivot. The caller judges the residual."""
    with contextlib.suppress(np.linalg.LinAlgError):
        return factoring.solve(matrix, rhs)
    if matrix.ndim > 2:
        return np.stack([solve_linear(*one) for one in zip(matrix, rhs, strict=True)])
    return np.linalg.lstsq(np.nan_to_num(matrix), rhs)[0]


def assemble(problem: Problem, tail: Tail, solution: Any, misses: Any = None) -> Solved:
    """The surface for a solution of `system`, with its tail written in plain monomials."""
    *batch, n, d = problem.sites.shape
    weights, coefficients = solution[..., :n, :], solution[..., n:, :]
    flat = np.zeros(batch, bool) | (tail.rank < count_monomials(d - problem.on_sphere, problem.degree))
    if tail.mix is not None:
        tail, coefficients = dataclasses.replace(tail, mix=None), product(tail.mix, coefficients)
    fitted = Surface(problem.sites, weights, tail, coefficients, problem.epsilon, problem.kernel)
    return Solved(fitted, misses, flat)


def solve_system(problem: Problem, tail: Tail, matrix: Any, rhs: Any) -> Solved:
    """Solve a problem's equations, and measure the residual."""
    solution = solve_linear(matrix, rhs)
    misses = abs(product(matrix, solution) - rhs).max(axis=-1)
    return assemble(problem, tail, solution, misses[..., : problem.sites.shape[-2]])


def solve(problem: Problem) -> Solved:
    """The surface that solves a problem, or a batch of them."""
    return solve_system(problem, *system(problem))


def solve_or_nan(problem: Problem) -> Surface:
    """The surface, for pure code that cannot warn: NaN where a solve has missed its data."""
    fitted, misses, *_ = solve(problem)
    allowed = max(TOLERANCE, 1e4 * float(jnp.finfo(misses.dtype).eps))
    spoiled = jnp.where(misses.max(axis=-1) <= allowed, 1, jnp.nan)[..., None, None]
    return dataclasses.replace(fitted, weights=fitted.weights * spoiled)
