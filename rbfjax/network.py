"""A network is a basis times weights; this is its forward pass."""

import dataclasses
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from rbfjax import kernels
from rbfjax._runtime.compiling import OLDER_XLA, jit
from rbfjax._runtime.exponential import MANY_VALUES, has_fast_decay
from rbfjax._runtime.precision import dot
from rbfjax.basis import Basis, as_rows, expand, map_tiles, units
from rbfjax.records import storable

# Up to this many rows × centers XLA works on one core, where another form of the same sums is faster.
_ONE_CORE = 2**15
# With so short a product, passing r² from core to core can cost more than the faster exponential saves.
_FEW_POWERS = 8


@storable("network.Network")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Network:
    """f(x) = Σⱼ φⱼ(x) weightsⱼ + bias + (x − origin) · linear.

    Attributes:
        basis: The hidden layer.
        weights: Shape (centers,) for one output, or (centers, outputs).
        bias: Shaped like one row of outputs, or None.
        linear: The linear tail, with shape (features,) or (features, outputs), or None.
        origin: Where the tail is zero, so that data far from 0 keep their precision. None means 0.
    """

    basis: Basis
    weights: Array
    bias: Array | None = None
    linear: Array | None = None
    origin: Array | None = None

    @property
    def centers(self) -> Array:
        """The centers, one in each row."""
        return self.basis.centers

    @property
    def spreads(self) -> Array:
        """The spreads, with shape (1 or centers, 1 or features)."""
        return self.basis.spreads


def _weigh(kernel: kernels.Kernel, values: Array, weights: Array) -> Array:
    """values · weights: as a reduction where XLA gains by fusing it with the kernel, else as a product."""
    if (OLDER_XLA and values.size < MANY_VALUES) or (kernel is kernels.gaussian and has_fast_decay(values)):
        return dot(values, weights)
    return jnp.sum(values * weights, axis=1)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _weighted_sum(kernel: kernels.Kernel, powers: Array, coefficients: Array, weights: Array) -> Array:
    """Σⱼ φ(powers · coefficientsⱼ) weightsⱼ."""
    r2 = dot(powers, coefficients)
    if kernel is kernels.gaussian and powers.shape[1] <= _FEW_POWERS and has_fast_decay(r2):
        return jnp.sum(jnp.exp(-r2) * weights, axis=1)
    return _weigh(kernel, kernel(r2), weights)


@_weighted_sum.defjvp
def _weighted_sum_jvp(
    kernel: kernels.Kernel, primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[Array, Array]:
    """Put the weights and the residuals on the thin factors, so that the gradient is one more product."""
    (powers, coefficients, weights), (d_powers, d_coefficients, d_weights) = primals, tangents
    r2 = dot(powers, coefficients)
    if kernel is kernels.gaussian:
        # φ′ = −φ, and the last power is 1, so the same product also carries the weights' change.
        values = slopes = kernel(r2)
        signed, direct = -weights, 0
        moved = (d_coefficients * signed).at[-1].add(d_weights)
    else:
        values, slopes = jax.jvp(kernel, (r2,), (jnp.ones_like(r2),))
        signed, direct = weights, dot(values, d_weights)
        moved = d_coefficients * signed
    through_rows = d_powers * dot(slopes, (coefficients * signed).T)
    if OLDER_XLA and values.size <= _ONE_CORE:
        # Putting the last power back keeps XLA from folding the transpose into the product, a third slower.
        columns = jnp.concatenate([powers[:, :-1].T, jnp.ones_like(powers[:, :1].T)])
        through_units = jnp.sum(columns * jnp.einsum("km,nm->kn", moved, slopes, precision="highest"), axis=0)
        return dot(values, weights), through_units + jnp.sum(through_rows, axis=1) + direct
    through_units = powers * dot(slopes, moved.T)
    # The barrier keeps the units from being computed twice, once for this sum and once for the gradient.
    outputs = jnp.sum(jax.lax.optimization_barrier(values) * weights, axis=1)
    return outputs, jnp.sum(through_units + through_rows, axis=1) + direct


def forward(network: Network, x: Array) -> Array:
    """The outputs on one tile of rows."""
    basis, weights = network.basis, network.weights
    if weights.size != len(weights):
        outputs = dot(units(basis, x), weights)
    else:
        vector = weights.ravel().astype(jnp.result_type(weights, x))
        if basis.distances == "product" and not basis.normalized:
            vector = vector if basis.mask is None else jnp.where(basis.mask > 0, vector, 0)
            powers, coefficients = expand(basis, x)
            outputs = _weighted_sum(basis.kernel, powers, coefficients.astype(powers.dtype), vector)
        else:
            outputs = _weigh(basis.kernel, units(basis, x), vector)
        outputs = outputs.reshape(len(x), *weights.shape[1:])
    if network.linear is not None:
        outputs += dot(x if network.origin is None else x - network.origin, network.linear)
    return outputs if network.bias is None else outputs + network.bias


@jit
def predict(network: Network, x: ArrayLike) -> Array:
    """The network's outputs for the rows of `x`, shaped like the targets that it was built for.

    A network with several features also takes one sample as a vector, and then gives one row of outputs.

    >>> from rbfjax import make_basis
    >>> network = Network(make_basis(jnp.zeros((1, 2)), spreads=2.0), weights=jnp.ones(1))
    >>> round(float(predict(network, jnp.array([0.0, 2.0]))), 4)  # exp(-1)
    0.3679
    """
    rows = as_rows(x, network.basis)
    outputs = map_tiles(
        lambda basis, tile: forward(dataclasses.replace(network, basis=basis), tile), network.basis, rows
    )
    return outputs[0] if jnp.ndim(x) == 0 or (jnp.ndim(x) == 1 and rows.shape[1] > 1) else outputs
