"""Objectives. Each is a weighted mean over rows, plus a ridge penalty on the same scale:

    (Σᵢ sample_weightᵢ · errorᵢ + ridge · ‖W‖² / outputs) / Σᵢ sample_weightᵢ

W holds the weights and the linear tail but not the bias, so for squared error `ridge` is scikit-learn's
`alpha`. The row errors work on any model's outputs; `mse`, `huber` and `cross_entropy` take a network.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import chex
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.precision import as_float
from rbfjax._runtime.tiling import sum_rows
from rbfjax.basis import Basis, as_rows, with_distances
from rbfjax.network import Network, forward


def _residuals(outputs: Array, y: Array) -> Array:
    """Outputs minus targets as a matrix: a vector and a column must never broadcast against each other."""
    outputs, y = outputs.reshape(len(outputs), -1), y.reshape(len(y), -1)
    chex.assert_equal_shape([outputs, y], custom_message="y must have one column for each output")
    return outputs - y.astype(jnp.result_type(outputs, y))


def squared_errors(outputs: Array, y: Array) -> Array:
    """Each row's squared error, averaged over the outputs."""
    return jnp.mean(_residuals(outputs, y) ** 2, axis=1)


def huber_errors(outputs: Array, y: Array, delta: ArrayLike = 1.0) -> Array:
    """Each row's Huber error, e²/2 up to |e| = delta and linear beyond, averaged over the outputs."""
    return jnp.mean(optax.huber_loss(_residuals(outputs, y), delta=delta), axis=1)


def cross_entropies(logits: Array, y: Array) -> Array:
    """Each row's softmax cross-entropy. `y` holds class indices, or a row of probabilities for each sample.

    An index that names no class gives NaN.
    """
    chex.assert_rank(logits, 2, custom_message="Cross-entropy needs one output for each class")
    chex.assert_axis_dimension_gt(logits, 1, 1, custom_message="Cross-entropy needs two outputs or more")
    if y.size == len(y):
        chosen = y.reshape(-1, 1) == jnp.arange(logits.shape[1])
        y = jnp.where(jnp.any(chosen, axis=1, keepdims=True), chosen, jnp.nan)
    chex.assert_equal_shape([logits, y])
    return optax.softmax_cross_entropy(logits, y.astype(logits.dtype))


def row_weights(x: Array, sample_weight: ArrayLike | None) -> Array:
    """One weight for each row of `x`, in its type; ones if none are given."""
    if sample_weight is None:
        return jnp.ones(len(x), x.dtype)
    weight = as_float(sample_weight).astype(x.dtype)
    chex.assert_shape(weight, (len(x),), custom_message="sample_weight needs one value for each row")
    return weight


def penalty(network: Network) -> Array:
    """‖W‖² / outputs, over the weights and the linear tail."""
    total = jnp.sum(network.weights**2) + (0 if network.linear is None else jnp.sum(network.linear**2))
    return total / network.weights[0].size


def mean_loss(
    errors: Callable[..., Array],
    network: Network,
    x: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    ridge: ArrayLike | None = None,
    *settings: ArrayLike,
) -> Array:
    """The objective for any row errors, given as `errors(outputs, y, *settings)`."""
    x, y = as_rows(x, network.basis), jnp.atleast_1d(jnp.asarray(y))
    chex.assert_equal_shape_prefix([x, y], 1, custom_message="x and y need the same number of rows")
    weight = row_weights(x, sample_weight)

    def tile_loss(params: Any, rows: tuple[Array, Array], weight: Array) -> Array:
        (network, settings), (x, y) = params, rows
        return jnp.sum(weight * errors(forward(network, x), y, *settings))

    def whole_loss(basis: Basis) -> Array:
        params = dataclasses.replace(network, basis=basis), settings
        return sum_rows(tile_loss, params, (x, y), weight, basis.width)

    total = with_distances(whole_loss, network.basis, len(x))
    if ridge is not None:
        total += ridge * penalty(network)
    return total / (len(x) if sample_weight is None else jnp.sum(weight))


@jit
def mse(
    network: Network,
    x: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    ridge: ArrayLike | None = None,
) -> Array:
    """Mean squared error over rows and outputs."""
    return mean_loss(squared_errors, network, x, y, sample_weight, ridge)


@jit
def huber(
    network: Network,
    x: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    ridge: ArrayLike | None = None,
    delta: ArrayLike = 1.0,
) -> Array:
    """Mean Huber error over rows and outputs; `delta` is in the units of `y`."""
    return mean_loss(huber_errors, network, x, y, sample_weight, ridge, delta)


@jit
def cross_entropy(
    network: Network,
    x: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    ridge: ArrayLike | None = None,
) -> Array:
    """Mean softmax cross-entropy, with the network's outputs as logits."""
    return mean_loss(cross_entropies, network, x, y, sample_weight, ridge)
