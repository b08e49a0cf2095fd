"""The pure form of every interpolator, and the pure function that fits one."""

import dataclasses
from functools import partial
from typing import Any

from rbfjax import kernels
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, chex, jax, jnp
from rbfjax._runtime.precision import as_float, fresh_views, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax.basis import as_rows
from rbfjax.interpolate import implicit, iterative, surface
from rbfjax.interpolate.checks import SCALE_FREE
from rbfjax.interpolate.neighbors import Neighborhoods
from rbfjax.interpolate.sphere import Sphere
from rbfjax.interpolate.surface import Problem
from rbfjax.records import storable


@storable("interpolate.Units")
@pytree
@dataclasses.dataclass(frozen=True)
class Units:
    """The map between the user's arrays and the solvers', whose values are real columns with a range of 2."""

    origin: Any
    scale: Any
    level: Any
    span: Any
    shape: tuple[int, ...] = dataclasses.field(metadata={"static": True})
    is_complex: bool = dataclasses.field(metadata={"static": True})

    def points(self, x: Any) -> Any:
        """Points as the solvers see them."""
        return (x - self.origin) / self.scale

    def restore(self, columns: Any, order: int = 0, *, differences: bool = False) -> Any:
        """Values, or derivatives with their trailing axes of features, as the user sees them."""
        columns = columns * self.span.reshape(-1, *(1,) * order)
        for axis in range(order):
            columns = columns / self.scale.reshape(-1, *(1,) * axis)
        if order == 0 and not differences:
            columns = columns + self.level
        if self.is_complex:
            real, imaginary = namespace(columns).split(columns, 2, axis=1)
            columns = real + 1j * imaginary
        return columns.reshape(len(columns), *self.shape, *columns.shape[2:])


def real_columns(values: Any) -> Any:
    """Values of any shape as a real matrix, imaginary parts last."""
    xp, columns = namespace(values), values.reshape(len(values), -1)
    return xp.concatenate([columns.real, columns.imag], axis=1) if xp.iscomplexobj(values) else columns


def value_range(columns: Any, *, centered: bool) -> tuple[Any, Any]:
    """The level and span that scale columns. Only a tail with a constant can absorb a level."""
    xp, low, high = namespace(columns), columns.min(axis=0), columns.max(axis=0)
    # The point of the range nearest 0. Its middle would round away the small values beside a huge one.
    level = xp.clip(0, low, high) if centered else xp.zeros_like(low)
    span = high / 2 - low / 2 if centered else xp.maximum(high, -low)
    return level, xp.where(span > 0, span, 1)


@storable("interpolate.Interpolant")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Interpolant:
    """A fitted surface as a pytree. Call it on rows, or on one point, under `jit`, `vmap` and `grad`."""

    form: Any
    units: Units
    sphere: Sphere | None = None

    def __call__(self, x: ArrayLike) -> Array:
        return _call(fresh_views(self), jnp.asarray(x))

    @property
    def width(self) -> int:
        """The number of coordinates."""
        return len(self.units.scale) - (self.sphere is not None)


@jit
def _call(interpolant: Interpolant, x: Array) -> Array:
    units, d = interpolant.units, interpolant.width
    rows = as_float(x).reshape(-1, 1) if d == 1 and x.ndim < 2 else jnp.atleast_2d(as_float(x))
    chex.assert_shape(rows, (None, d), custom_message="x needs a row for each point, a column for each axis")
    rows = interpolant.sphere(rows) if interpolant.sphere else rows
    values = units.restore(surface.tiled(interpolant.form, units.points(rows)))
    return values[0] if x.ndim == 0 or (x.ndim == 1 and d > 1) else values


@partial(jit, static_argnames=("kernel", "degree", "neighbors", "tolerance"))
def fit(
    sites: ArrayLike,
    values: ArrayLike,
    *,
    kernel: kernels.KernelLike = "thin_plate",
    epsilon: ArrayLike | None = None,
    smoothing: ArrayLike = 0.0,
    degree: int | None = None,
    neighbors: int | None = None,
    tolerance: float = iterative.DEFAULT_TOLERANCE,
) -> Interpolant:
    """Interpolate in JAX alone, differentiably in the sites, values, epsilon and smoothing.

    The precision is that of the inputs, and float32 is rarely enough: use `jax.enable_x64`. Nothing is
    merged or chosen. A solve that misses its data gives NaN, where `RBFInterpolator` would say why.
    Over 10,000 sites in float64 are solved by iteration where that class would, unless `tolerance` is 0.
    """
    sites, values, kernel = as_rows(sites), jnp.asarray(values), kernels.get(kernel)
    chex.assert_equal_shape_prefix([sites, values], 1, custom_message="sites and values need equal lengths")
    if epsilon is None and kernel not in SCALE_FREE:
        raise ValueError(f"The {kernel.name} kernel needs epsilon. RBFInterpolator can choose it.")
    degree = max(kernel.degree, 0) if degree is None else degree
    columns = as_float(real_columns(values))
    level, span = value_range(jax.lax.stop_gradient(columns), centered=degree >= 0)
    smoothing = jnp.broadcast_to(jnp.asarray(smoothing, sites.dtype), len(sites))
    epsilon = jnp.asarray(1 if epsilon is None else epsilon, sites.dtype)
    problem = Problem(sites, (columns - level) / span, smoothing, epsilon, kernel, degree)
    origin = jnp.zeros_like(sites[0])
    units = Units(origin, origin + 1, level, span, values.shape[1:], jnp.iscomplexobj(values))
    if neighbors is not None and neighbors < len(sites):
        return Interpolant(Neighborhoods(problem, neighbors), units)
    many = len(sites) > iterative.MOST_EXACT and sites.dtype == columns.dtype == jnp.float64
    if many and iterative.applies(problem, tolerance):
        return Interpolant(implicit.solve(problem, tolerance), units)
    return Interpolant(surface.solve_or_nan(problem), units)
