"""A network is a basis times weights; this is its forward pass."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from rbfjax import local_sums
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, Tracer
from rbfjax._runtime.layers import known_to_flax, over_leading_axes
from rbfjax._runtime.precision import dot, fresh_views, is_numpy, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.tiling import map_rows
from rbfjax._runtime.xla import WIDE_VECTORS
from rbfjax.basis import Basis, as_points, as_rows, map_distances, map_tiles, weighted_units, with_distances
from rbfjax.kernels import KERNELS
from rbfjax.records import storable


@storable("network.Network")
@known_to_flax
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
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

    def __call__(self, x: ArrayLike) -> Array:
        """The outputs for inputs of shape (…, features): the leading axes, then any axis of outputs."""
        if is_numpy():
            return with_distances(partial(_forward_in_numpy, self, x), self.basis, len(x))  # type: ignore[arg-type]
        return _outputs(fresh_views(self) if isinstance(x, Tracer) else self, x)

    @property
    def suits_numpy(self) -> bool:
        """Whether `precision.in_numpy` can run it: a plain network of NumPy arrays with a built-in kernel."""
        basis = self.basis
        plain = basis.shear is None and not basis.normalized and basis.distances != "local"
        return plain and KERNELS.get(basis.kernel.name) is basis.kernel and namespace(self.weights) is np

    @property
    def dense_units(self) -> int:
        """How many units every row meets."""
        return len(self.centers)

    @property
    def centers(self) -> Array:
        """The centers, one in each row."""
        return self.basis.centers

    @property
    def spreads(self) -> Array:
        """The spreads, with shape (1 or centers, 1 or features)."""
        return self.basis.spreads


def forward(network: Network, x: Array) -> Array:
    """The outputs on one tile of rows."""
    return _with_tail(network, x, weighted_units(network.basis, x, network.weights))


def _forward_with(network: Network, basis: Basis, x: Array) -> Array:
    return forward(dataclasses.replace(network, basis=basis), x)


def _forward_in_numpy(network: Network, x: Any, basis: Basis) -> Array:
    if basis.mask is not None:
        return map_rows(partial(_forward_with, network, basis), x, basis.width)
    return _with_tail(network, x, map_distances(lambda r2: basis.kernel(r2) @ network.weights, basis, x))


def forward_locally(network: Network, x: Array) -> Array:
    """The outputs on any number of rows, from the units that reach each."""
    return _with_tail(network, x, local_sums.weighted_units(network.basis, x, network.weights))


def _with_tail(network: Network, x: Array, outputs: Array) -> Array:
    if network.linear is not None:
        outputs += dot(x if network.origin is None else x - network.origin, network.linear)
    return outputs if network.bias is None else outputs + network.bias


@partial(jit, kept=False, compiler_options=WIDE_VECTORS)
def _outputs(network: Network, x: ArrayLike) -> Array:
    def outputs(rows: Array) -> Array:
        basis, rows = network.basis, as_rows(rows, network.basis)
        whole = partial(map_tiles, partial(_forward_with, network), basis, rows)
        return local_sums.where_it_pays(partial(forward_locally, network, rows), whole, basis, rows)

    return over_leading_axes(outputs, x, network.centers.shape[1])


def predict(network: Network, x: ArrayLike) -> Array:
    """The network's outputs for the rows of `x`, shaped like the targets that it was built for.

    It is `network(x)`, except that a network with one feature takes a vector as a column of samples.

    >>> import jax.numpy as jnp
    >>> from rbfjax import make_basis
    >>> network = Network(make_basis(jnp.zeros((1, 2)), spreads=2.0), weights=jnp.ones(1))
    >>> round(float(predict(network, jnp.array([0.0, 2.0]))), 4)  # exp(-1)
    0.3679
    """
    return network(as_points(x, network.basis))
