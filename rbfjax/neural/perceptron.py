"""The perceptron: threshold units, and Rosenblatt's rule for their weights."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from rbfjax import mlp, validation
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.interrupts import interruptibly
from rbfjax.basis import as_rows
from rbfjax.data.names import column_names
from rbfjax.fitted import Classifying
from rbfjax.mlp import MLP
from rbfjax.neural.fitting import record
from rbfjax.neural.models import Model
from rbfjax.pipeline import Chain, by_deviation
from rbfjax.records import storable
from rbfjax.training import Descent, Stop, minimize


def fire(units: MLP, x: Array) -> Array:
    """1 where a unit's net input is above zero, and 0 elsewhere; shape (…, units)."""
    net = mlp.apply(units, x)
    return (net > 0).astype(net.dtype)


@partial(jit, static_argnames="epochs")
def perceptron_rule(
    key: Array,
    x: ArrayLike,
    y: ArrayLike,
    epochs: int = 100,
    learning_rate: ArrayLike = 1.0,
    *,
    stop_after: ArrayLike | None = None,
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
        error = jnp.multiply(learning_rate, targets[row] - fire(units, rows[row]))
        change = MLP((jnp.outer(rows[row], error),), (error,), None, units.activations)
        return optax.apply_updates(units, change), None

    def epoch(_: Any, count: Array, units: MLP) -> tuple[MLP, Array]:
        order = jax.random.permutation(jax.random.fold_in(order_key, count), len(rows))
        return optax.tree.sub(jax.lax.scan(present, units, order)[0], units), count + 1

    def wrong(units: MLP) -> Array:
        return jnp.mean(jnp.any(fire(units, rows) != targets, axis=1), dtype=rows.dtype)

    start = mlp.init(start_key, (rows.shape[1], targets.shape[1]), scale=1.0, dtype=rows.dtype)
    rule = optax.GradientTransformation(lambda _: jnp.int32(0), epoch)
    return minimize(wrong, start, rule, epochs, goal=0.0, stop_after=stop_after)


@storable("neural.Perceptron")
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Perceptron(Model, Classifying):
    """Threshold units: one for two classes, and otherwise one for each. The pure form gives their net inputs.

    The loss in its `training` is the share of rows on which some unit is wrong.
    """

    classes_: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """The weights on the inputs in their own units, with shape (features, units)."""
        return self.chain.stages[0].gain[:, None] * self.network.weights[0]

    @property
    def bias(self) -> np.ndarray:
        """The biases that go with `weights`."""
        return self.network.biases[0] - self.chain.stages[0].origin @ self.weights

    def _outputs(self, rows: np.ndarray) -> np.ndarray:
        """Of two classes, the second wins if the unit fires."""
        net = super()._outputs(rows)
        return np.hstack([np.zeros_like(net), net]) if net.shape[1] == 1 else net


def perceptron(
    x: Any, y: Any, *, epochs: int = 1000, learning_rate: float = 1.0, random_state: int = 0
) -> Perceptron:
    """Fit `perceptron_rule` to the labels `y`, on standardized inputs. It warns if rows are left wrong."""
    rows = validation.as_matrix(x)
    classes, places = validation.as_labels(y, len(rows))
    validation.positive("learning_rate", learning_rate)
    scaling = by_deviation(rows)
    targets = places if len(classes) == 2 else np.eye(len(classes))[places]
    epochs = validation.count("epochs", epochs, 0)
    key = jax.random.key(validation.count("random_state", random_state, 0))
    descent = interruptibly(perceptron_rule, key, scaling(rows), targets, epochs, learning_rate)
    training = record(descent)
    if training.stop != Stop.GOAL:
        message = f"No epoch separated the classes; at best {training.loss:.1%} of the rows were wrong."
        validation.warn(f"{message} Use patternnet for classes that no plane separates.")
    return Perceptron("Perceptron", Chain((scaling, descent.params)), training, column_names(x), classes)
