"""The coordinates that an optimizer sees: the learned parts of a network, free of the data's units."""

import dataclasses
from collections.abc import Collection
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rbfjax import validation
from rbfjax.network import Network
from rbfjax.ridge import column_statistics

# The arrays behind each name that `train(learn=...)` takes.
PARTS = {
    "centers": ("centers",),
    "spreads": ("log_spreads", "shear"),
    "weights": ("weights", "bias", "linear"),
}
_IN_BASIS = PARTS["centers"] + PARTS["spreads"]


def learned_parts(learn: str | Collection[str]) -> tuple[str, ...]:
    """The checked names of one or more `PARTS`."""
    parts = (learn,) if isinstance(learn, str) else tuple(learn)
    for part in parts or [None]:
        validation.one_of("learn", part, PARTS)
    return parts


class Coordinates(NamedTuple):
    """array = offset + scale · coordinate. For standardized data the two are the same."""

    network: Network
    frames: dict[str, tuple[Array | float, Array | float]]

    def start(self) -> dict[str, Array]:
        """The coordinates of the network itself."""
        return {
            name: (_get(self.network, name) - offset) / scale for name, (offset, scale) in self.frames.items()
        }

    def to_network(self, params: dict[str, Array]) -> Network:
        """The network at these coordinates."""
        arrays = {name: offset + scale * params[name] for name, (offset, scale) in self.frames.items()}
        hidden = {name: arrays.pop(name) for name in _IN_BASIS if name in arrays}
        basis = dataclasses.replace(self.network.basis, **hidden)  # type: ignore[arg-type]
        return dataclasses.replace(self.network, basis=basis, **arrays)


def _get(network: Network, name: str) -> Array:
    return getattr(network.basis if name in _IN_BASIS else network, name)


def typical_size(deviations: Array) -> Array:
    """The root mean square of columns' deviations, or 1 if all are constant."""
    square = jnp.mean(deviations**2)
    return jnp.sqrt(jnp.where(square == 0, 1, square))


def coordinates(
    network: Network, learn: Collection[str], x: Array, weight: Array, y_scale: Array
) -> Coordinates:
    """Measure centers in the inputs' standard deviations, and weights in the targets'."""
    mean, deviations = column_statistics(jax.lax.stop_gradient(x), jax.lax.stop_gradient(weight))
    size = typical_size(deviations)
    deviations = jnp.where(deviations == 0, size, deviations)
    frames: dict[str, tuple[Array | float, Array | float]] = {
        "centers": (mean, size if network.basis.log_spreads.shape[1] == 1 else deviations),
        "log_spreads": (jnp.log(size), 1.0),
        "shear": (0.0, 1.0),
        "weights": (0.0, y_scale),
        "bias": (0.0 if network.bias is None else network.bias, y_scale),
        "linear": (0.0, y_scale / deviations.reshape(-1, *[1] * (network.weights.ndim - 1))),
    }
    names = [name for part in learn for name in PARTS[part] if _get(network, name) is not None]
    return Coordinates(network, {name: frames[name] for name in names})
