"""The perceptron: threshold units, and Rosenblatt's rule for their weights."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from rbfjax import mlp
from rbfjax.basis import as_rows
from rbfjax.mlp import MLP
from rbfjax.training import Descent, minimize


def fire(units: MLP, x: Array) -> Array:
    """1 where a unit's net input is above zero, and 0 elsewhere; shape (…, units)."""
    net = mlp.apply(units, x)
    return (net > 0).astype(net.dtype)


@partial(jax.jit, static_argnames="epochs")
def perceptron_rule(
    key: Array, x: ArrayLike, y: ArrayLike, epochs: int = 100, learning_rate: ArrayLike = 1.0
) -> Descent:
    """Train threshold units on targets of 0 and 1 by w ← w + rate · (target − output) · x (Rosenblatt, 1958).

    Each epoch presents the rows one by one in a new order. Training stops when no row is wrong, which
    happens if a plane separates the classes. Otherwise the best epoch's weights are kept (Gallant, 1990).
    The result's `params` are the units, for `fire`, and its `history` is each epoch's share of wrong rows.

    >>> x = jnp.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    >>> learned = perceptron_rule(jax.random.key(0), x, jnp.array([0, 0, 0, 1]))
    >>> fire(learned.params, x).ravel().tolist()
    [0.0, 0.0, 0.0, 1.0]
    """
    rows = as_rows(x)
    targets = jnp.asarray(y, rows.dtype).reshape(len(rows), -1)
    start_key, order_key = jax.random.split(key)

    def present(units: MLP, row: Array) -> tuple[MLP, None]:
        error = learning_rate * (targets[row] - fire(units, rows[row]))
        change = MLP((jnp.outer(rows[row], error),), (error,), None, units.activations)
        return optax.apply_updates(units, change), None

    def epoch(_: Any, count: Array, units: MLP) -> tuple[MLP, Array]:
        order = jax.random.permutation(jax.random.fold_in(order_key, count), len(rows))
        return optax.tree.sub(jax.lax.scan(present, units, order)[0], units), count + 1

    def wrong(units: MLP) -> Array:
        return jnp.mean(jnp.any(fire(units, rows) != targets, axis=1), dtype=rows.dtype)

    start = mlp.init(start_key, (rows.shape[1], targets.shape[1]), scale=1.0, dtype=rows.dtype)
    rule = optax.GradientTransformation(lambda _: jnp.int32(0), epoch)
    return minimize(wrong, start, rule, epochs, goal=0.0)
