"""The hidden layer: centers, spreads and a kernel, and the one distance computation."""

import dataclasses
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Literal, TypeVar

import numpy as np

from rbfjax import kernels
from rbfjax._runtime import xla
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, chex, jax, jnp
from rbfjax._runtime.layers import known_to_flax, over_leading_axes
from rbfjax._runtime.precision import as_float, dot, is_numpy, namespace, stop_gradient
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.tiling import fits_one_tile, map_rows
from rbfjax.records import storable

T = TypeVar("T")
Distances = Literal["auto", "exact", "product", "local"]


@storable("basis.Basis")
@known_to_flax
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Basis:
    """Radial units φ(r²), with r = ‖(I + L)((x − center) / spread)‖.

    Attributes:
        centers: Shape (centers, features).
        log_spreads: Shape (1 or centers, 1 or features). Logarithms keep spreads positive under descent.
        shear: For rotated ellipsoids, shape (centers, features, features); L is its strict lower triangle.
        mask: Shape (centers,), 0 for a unit that is only padding and 1 for the others.
        kernel: The profile φ.
        normalized: Whether the units are divided by their sum.
        distances: "exact" subtracts. "product" expands the square into one matrix product, which is
            faster but cancels for spreads far narrower than the data. "auto" checks, on each call.
            "local" subtracts, and skips the units that are below rounding error at a row; so does
            "auto", for many narrow units on many rows of up to three features.
        anchor: The point that the product measures from. None means the middle of the centers.
    """

    centers: Array
    log_spreads: Array
    shear: Array | None = None
    mask: Array | None = None
    kernel: kernels.Kernel = kernels.gaussian
    normalized: bool = dataclasses.field(default=False, metadata={"static": True})
    distances: Distances = dataclasses.field(default="auto", metadata={"static": True})
    anchor: Array | None = None

    def __call__(self, x: ArrayLike) -> Array:
        """The units' outputs, with shape (…, centers), for inputs of shape (…, features)."""
        return _activations(self, x)

    @property
    def spreads(self) -> Array:
        """The spreads, shaped like `log_spreads`."""
        return (np if is_numpy() else jnp).exp(self.log_spreads)

    @property
    def width(self) -> int:
        """How many numbers evaluating one row holds at once, for tiling."""
        m, d = self.centers.shape
        if self.distances in ("exact", "local"):
            return m * (d + 3)  # The differences, and what a gradient keeps beside them.
        return max(m, xla.LANES) + 2 * (d if self.shear is None else d * d)


def make_basis(
    centers: ArrayLike,
    spreads: ArrayLike = 1.0,
    kernel: kernels.KernelLike = "gaussian",
    *,
    rotated: bool = False,
    normalized: bool = False,
    mask: ArrayLike | None = None,
    distances: Distances = "auto",
) -> Basis:
    """Build a basis from centers and spreads.

    `spreads` is a scalar, or has shape (centers,) or (centers, 1) for one per center, (1, features) for
    one per feature, or (centers, features). `rotated` adds a shear that starts at zero.
    """
    centers = as_rows(centers)
    xp, (m, d) = namespace(centers), centers.shape
    spreads = xp.asarray(spreads, centers.dtype)
    spreads = spreads.reshape(-1, 1) if spreads.ndim < 2 else spreads
    chex.assert_shape(
        spreads, ({1, m}, {1, d}), custom_message="Spreads need shape (1 or centers, 1 or features)"
    )
    if distances not in ("auto", "exact", "product", "local"):
        raise ValueError(f'distances must be "auto", "exact", "product" or "local", not {distances!r}.')
    return Basis(
        centers,
        xp.log(xp.broadcast_to(spreads, (m, d)) if rotated else spreads),
        xp.zeros((m, d, d), centers.dtype) if rotated else None,
        None if mask is None else xp.asarray(mask, centers.dtype),
        kernels.get(kernel),
        normalized,
        distances,
    )


def as_rows(x: ArrayLike, basis: Basis | None = None) -> Array:
    """`x` as a matrix of floats with a sample in each row, and the basis's number of features.

    A vector is a column of samples, unless the basis has several features: then it is one sample.
    """
    x = as_float(x)
    d = None if basis is None else basis.centers.shape[1]
    if x.ndim < 2:
        x = x.reshape(-1, 1) if d in (None, 1) else x[None]
    if x.ndim != 2 or d not in (None, x.shape[1]):  # Importing chex would slow a first prediction by a tenth.
        chex.assert_shape(
            x, (None, d), custom_message="x needs a row for each sample, a column for each feature"
        )
    return x if basis is None else x.astype(jnp.result_type(x, basis.centers))


def as_points(x: ArrayLike, basis: Basis) -> ArrayLike:
    """`x` with the features on its last axis. For one feature, a vector is a column of samples."""
    return namespace(x).reshape(x, (-1, 1)) if basis.centers.shape[1] == 1 == np.ndim(x) else x


def whitening(basis: Basis) -> Array:
    """For each rotated unit, the matrix that maps x − center to a vector of length r."""
    assert basis.shear is not None
    triangle = jnp.tril(basis.shear, -1) + jnp.eye(basis.centers.shape[1], dtype=basis.shear.dtype)
    return triangle * jnp.exp(-basis.log_spreads)[:, None, :]


def _origin(basis: Basis) -> Array:
    """The middle of the centers. Measuring from it keeps the expanded square from cancelling."""
    if basis.anchor is not None:
        return stop_gradient(basis.anchor)
    return stop_gradient(namespace(basis.centers, basis.mask).average(basis.centers, 0, basis.mask))


def _namespace(basis: Basis, *arrays: Any) -> Any:
    return namespace(basis.centers, basis.log_spreads, basis.shear, basis.mask, basis.anchor, *arrays)


def anchored(basis: Basis) -> Basis:
    """The basis with its product measured from a fixed point, so that a loop expands the rows only once."""
    return dataclasses.replace(basis, anchor=_origin(basis)) if basis.distances == "product" else basis


def expand(basis: Basis, x: Array) -> tuple[Array, Array]:
    """Two matrices whose product is r²: powers of each row, ending in 1, and each unit's coefficients."""
    xp, origin = _namespace(basis, x), _origin(basis)
    x, centers = x - origin, basis.centers - origin
    if basis.shear is not None:
        matrices = whitening(basis)
        metric = dot(matrices.mT, matrices)
        pulled = dot(metric, centers[:, :, None])[:, :, 0]
        squares = (x[:, :, None] * x[:, None, :]).reshape(len(x), metric[0].size)
        quadratic = metric.reshape(len(centers), -1)
    else:
        metric = xp.exp(-2 * basis.log_spreads)
        pulled = metric * centers
        if metric.shape[1] == 1:
            squares, quadratic = xp.sum(x * x, axis=1, keepdims=True), metric
        elif len(metric) == 1:
            squares, quadratic = xp.sum(metric * x * x, axis=1, keepdims=True), xp.ones_like(metric[:, :1])
        else:
            squares, quadratic = x * x, metric
        quadratic = xp.broadcast_to(quadratic, (len(centers), squares.shape[1]))
    constant = xp.sum(pulled * centers, axis=1, keepdims=True)
    powers = xp.concatenate([x, squares, xp.ones_like(x[:, :1])], axis=1)
    # Transposed piece by piece: XLA would fold one transpose into the product, which slows it by a third.
    return powers, xp.concatenate([-2 * pulled.T, quadratic.T, constant.T])


def squared_distances(basis: Basis, x: Any) -> Any:
    """r² from each row of a tile to each center; by subtraction unless the basis asks for the product."""
    if basis.distances == "product":
        return dot(*expand(basis, x))
    if basis.shear is not None:
        whitened = dot(x - basis.centers[:, None, :], whitening(basis).mT)
        return jnp.sum(whitened**2, axis=2).T
    return exact_distances(x, basis.centers, (np if is_numpy() else jnp).exp(-basis.log_spreads))


def map_distances(function: Callable[[Array], T], basis: Basis, x: Array) -> T:
    """`function(squared_distances(basis, x))`, a tile of rows at a time."""
    if is_numpy() and basis.distances == "product":
        powers, coefficients = expand(basis, x)  # Once: unlike XLA, NumPy hoists nothing out of a loop.
        return map_rows(lambda tile: function(tile @ coefficients), powers, basis.width)
    return map_rows(lambda tile: function(squared_distances(basis, tile)), x, basis.width)


def round_units(centers: Any) -> Basis:
    """Units with a spread of 1, whose distances are taken by the product."""
    return Basis(centers, np.zeros((1, 1), centers.dtype), distances="product")  # type: ignore[arg-type]


def product_distances(x: Any, centers: Any) -> Any:
    """‖x − center‖² for each row and center, by one product, which rounding can leave just below 0."""
    return squared_distances(round_units(centers), x)


def exact_distances(x: Any, centers: Any, scales: Array | None = None) -> Any:
    """Σ((x − center) · scale)² for each row and center. Takes NumPy arrays and leading batch axes too."""
    d = x.shape[-1]
    if not xla.unrolls(centers.shape[-2], d):
        offsets = x[..., :, None, :] - centers[..., None, :, :]
        return ((offsets if scales is None else offsets * scales) ** 2).sum(axis=-1)
    gaps = (x[..., k, None] - centers.mT[..., k, None, :] for k in range(d))
    if scales is not None:
        gaps = (gap * scales.T[k % scales.shape[1]] for k, gap in enumerate(gaps))
    return reduce(operator.add, (gap**2 for gap in gaps))


def cancellation(basis: Basis) -> Array:
    """By about how many rounding errors the product can miss r² near a center."""
    xp = np if is_numpy() else jnp
    basis = basis if is_numpy() else jax.lax.stop_gradient(basis)
    offsets = xp.abs(basis.centers - _origin(basis))
    if basis.shear is None:
        scaled = offsets * xp.exp(-basis.log_spreads)
    else:
        scaled = xp.sum(xp.abs(whitening(basis)) * offsets[:, None, :], axis=2)
    return xp.max(xp.sum(scaled**2, axis=1) * (1 if basis.mask is None else basis.mask))


def _product_is_accurate(basis: Basis) -> Array:
    """Whether cancellation leaves r² good to about 1e-5 in float32 and 1e-11 in float64."""
    cancelled = cancellation(basis)
    return cancelled < namespace(cancelled).finfo(cancelled.dtype).eps ** -0.3


def is_one_tile(basis: Basis, n_rows: int) -> bool:
    """Whether this many rows are worked on at once, even by subtraction."""
    return fits_one_tile(n_rows, dataclasses.replace(basis, distances="exact").width)


def with_distances(function: Callable[[Basis], T], basis: Basis, n_rows: int) -> T:
    """`function(basis)`, with "auto" distances settled as the faster way that is accurate."""
    if basis.distances != "auto":
        return function(basis)

    def using(distances: Distances) -> T:
        return function(dataclasses.replace(basis, distances=distances))

    if not basis.kernel.smooth or xla.few_differences(n_rows, *basis.centers.shape):
        return using("exact")
    if is_numpy():
        return using("product" if _product_is_accurate(basis) else "exact")
    exact: Callable[[], T] = partial(using, "exact")
    if is_one_tile(basis, n_rows):
        # Otherwise a gradient would fill room for all the differences even when this branch is not taken.
        exact = jax.checkpoint(exact)
    return jax.lax.cond(xla.for_all_trials(_product_is_accurate(basis)), partial(using, "product"), exact)


def map_tiles(function: Callable[[Basis, Array], T], basis: Basis, x: Array) -> T:
    """`function(basis, x)`, a tile of rows at a time and with the distances settled."""
    return with_distances(lambda basis: map_rows(partial(function, basis), x, basis.width), basis, len(x))


def units(basis: Basis, x: Array) -> Array:
    """The units' outputs on one tile of rows."""
    r2 = squared_distances(basis, x)
    kernel, active = basis.kernel, None if basis.mask is None else basis.mask > 0
    if basis.normalized and kernel.log_profile is not None:
        # In logarithms, the nearest center still wins where every unit underflows.
        return jax.nn.softmax(kernel.log_profile(r2), axis=1, where=active)
    values = kernel(r2) if active is None else namespace(r2).where(active, kernel(r2), 0)
    if not basis.normalized:
        return values
    total = jnp.sum(values, axis=1, keepdims=True)
    return values / jnp.where(total == 0, 1, total)


def weighted_units(basis: Basis, x: Array, weights: Array) -> Array:
    """units · weights on one tile of rows, for weights of shape (centers,) or (centers, outputs)."""
    if is_numpy():
        return dot(units(basis, x), weights)
    shape, profile = (len(x), *weights.shape[1:]), basis.kernel.profile
    weights = weights.astype(jnp.result_type(weights, x))
    weights = weights.ravel() if weights.size == len(weights) else weights
    if basis.distances != "product" or basis.normalized or jax.tree.leaves(basis.kernel):
        return xla.weigh(profile, units(basis, x), weights).reshape(shape)
    weights = weights if basis.mask is None else jnp.where(basis.mask > 0, weights.T, 0).T
    powers, coefficients = expand(basis, x)
    return xla.weighted_sum(profile, powers, coefficients.astype(powers.dtype), weights).reshape(shape)


def map_points(function: Callable[[Basis, Array], Array], basis: Basis, x: ArrayLike) -> Array:
    """`map_tiles` for inputs of shape (…, features)."""
    return over_leading_axes(
        lambda rows: map_tiles(function, basis, as_rows(rows, basis)), x, basis.centers.shape[1]
    )


@partial(jit, kept=False)
def _activations(basis: Basis, x: ArrayLike) -> Array:
    return map_points(units, basis, x)


def activations(basis: Basis, x: ArrayLike) -> Array:
    """The hidden layer's outputs, with shape (rows, centers). `x` is read as `predict` reads it."""
    return basis(as_points(x, basis))
