"""The multilayer perceptron that RBF networks are compared and combined with."""

import dataclasses
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from rbfjax import validation
from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax._runtime.layers import known_to_flax
from rbfjax._runtime.precision import dot, fresh_views
from rbfjax._runtime.pytrees import pytree
from rbfjax.records import storable

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": lambda z: jax.nn.sigmoid(z),
    "tanh": lambda z: jnp.tanh(z),
    "relu": lambda z: jax.nn.relu(z),
    "linear": lambda z: z,
}

# Half the range of net input over which a saturating unit responds.
_ACTIVE_RANGE = {"tanh": 2.0, "sigmoid": 4.0}


@storable("mlp.MLP")
@known_to_flax
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class MLP:
    """Layers h ← activation(h · weights + bias), plus x · skip at the output if there is a skip connection.

    Attributes:
        weights: One matrix (inputs, units) for each layer.
        biases: One vector (units,) for each layer.
        skip: Shape (features, outputs), or None.
        activations: One name from `ACTIVATIONS` for each layer.
    """

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    skip: Array | None = None
    activations: tuple[str, ...] = dataclasses.field(default=(), metadata={"static": True})

    def __call__(self, x: Array) -> Array:
        """The outputs, with shape (…, outputs), for inputs of shape (…, features)."""
        return apply(fresh_views(self), x)


def _nguyen_widrow(draw: Array, activation: str) -> tuple[Array, Array]:
    """Spread the units' active regions evenly over inputs in [−1, 1] (Nguyen and Widrow, 1990)."""
    weights, (n_inputs, n_units) = draw[:-1], draw[:-1].shape
    if activation not in _ACTIVE_RANGE:
        # Units that never saturate have no such region; keep the signal's variance instead.
        return weights * ((6 if activation == "relu" else 3) / n_inputs) ** 0.5, draw[-1] / n_inputs**0.5
    length = 0.7 * n_units ** (1 / n_inputs) * _ACTIVE_RANGE[activation]
    places = jnp.linspace(-1, 1, n_units, dtype=draw.dtype) * (n_units > 1)
    return length * weights / jnp.linalg.norm(weights, axis=0), length * places * jnp.sign(weights[0])


def init(
    key: Array,
    sizes: Sequence[int],
    activation: str | Sequence[str] = "tanh",
    *,
    scale: float | None = None,
    skip: bool = False,
    dtype: Any = float,
) -> MLP:
    """A new network with layer `sizes` (inputs, hidden…, outputs).

    One `activation` serves the hidden layers, and the output is linear; or name one for each layer.
    Weights follow Nguyen and Widrow, or are uniform on ±`scale` if it is given. A skip starts at zero.
    """
    shapes = [
        (validation.count("A layer's size", a) + 1, validation.count("A layer's size", b))
        for a, b in pairwise(sizes)
    ]
    names = (
        (activation,) * (len(shapes) - 1) + ("linear",) if isinstance(activation, str) else tuple(activation)
    )
    if len(names) != len(shapes):
        raise ValueError(
            f"Sizes {tuple(sizes)} make {len(shapes)} layers, but there are {len(names)} activations."
        )
    # One draw for all layers compiles faster, and float32 gives a key the same weights in either precision.
    draws = jax.random.uniform(key, (sum(a * b for a, b in shapes),), jnp.float32, -1, 1).astype(dtype)
    layers = []
    for (a, b), name in zip(shapes, names, strict=True):
        validation.one_of("activation", name, ACTIVATIONS)
        draw, draws = draws[: a * b].reshape(a, b), draws[a * b :]
        layers.append(_nguyen_widrow(draw, name) if scale is None else (scale * draw[:-1], scale * draw[-1]))
    weights, biases = zip(*layers, strict=True)
    return MLP(weights, biases, jnp.zeros((sizes[0], sizes[-1]), dtype) if skip else None, names)


def apply(mlp: MLP, x: Array) -> Array:
    """The outputs, with shape (…, outputs), for inputs of shape (…, features)."""
    x = hidden = jnp.asarray(x)
    for weights, bias, name in zip(mlp.weights, mlp.biases, mlp.activations, strict=True):
        hidden = ACTIVATIONS[name](dot(hidden, weights) + bias)
    return hidden if mlp.skip is None else hidden + dot(x, mlp.skip)
