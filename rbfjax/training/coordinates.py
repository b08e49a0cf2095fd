"""The coordinates that an optimizer sees: the learned parts of a network, free of the data's units."""

import dataclasses
from collections.abc import Collection
from typing import Any, NamedTuple

from rbfjax import validation
from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax.network import Network
from rbfjax.objective import typical_size
from rbfjax.ridge import column_statistics

# The entries of the optimizer's parameters behind each name that `train(learn=...)` takes.
PARTS = {
    "centers": ("centers",),
    "spreads": ("log_spreads", "shear"),
    "weights": ("weights", "bias", "linear"),
    "metric": ("metric",),
    "kernel": ("kernel",),
}
_IN_BASIS = ("centers", "log_spreads", "shear", "kernel")


def learned_parts(learn: str | Collection[str], network: Any) -> tuple[str, ...]:
    """The checked names of one or more `PARTS`."""
    parts = (learn,) if isinstance(learn, str) else tuple(learn)
    for part in parts or [None]:
        validation.one_of("learn", part, PARTS)
    if "kernel" in parts and isinstance(network, Network) and not jax.tree.leaves(network.basis.kernel):
        raise ValueError(
            f"The {network.basis.kernel.name} kernel has no parameters to learn. Give yours as leaves of a "
            "pytree, as in jax.tree_util.Partial(lambda a, r2: (1 + r2) ** -a, 1.0)."
        )
    return parts


class Coordinates(NamedTuple):
    """array = offset + scale · coordinate. The "metric" is added to the log spreads of every unit."""

    network: Network
    offsets: dict[str, Any]
    scales: dict[str, Any]

    def start(self) -> dict[str, Any]:
        """The coordinates of the network itself."""
        arrays = {name: _get(self.network, name) for name in self.offsets}
        return jax.tree.map(lambda a, offset, scale: (a - offset) / scale, arrays, self.offsets, self.scales)

    def to_network(self, params: dict[str, Any]) -> Network:
        """The network at these coordinates."""
        arrays = jax.tree.map(lambda a, offset, scale: offset + scale * a, params, self.offsets, self.scales)
        if "metric" in arrays:
            own = arrays.get("log_spreads", self.network.basis.log_spreads)
            arrays["log_spreads"] = own + arrays.pop("metric")
        hidden = {name: arrays.pop(name) for name in _IN_BASIS if name in arrays}
        basis = dataclasses.replace(self.network.basis, **hidden)
        return dataclasses.replace(self.network, basis=basis, **arrays)


def _get(network: Network, name: str) -> Any:
    if name == "metric":
        return jnp.zeros_like(network.centers[:1])
    return getattr(network.basis if name in _IN_BASIS else network, name)


def coordinates(
    network: Network, learn: Collection[str], x: Array, weight: Array, y_scale: Array
) -> Coordinates:
    """Measure centers in the inputs' standard deviations, or in their own spreads if those are less.

    Weights are measured in `y_scale`, spreads by their logarithms, and a kernel's parameters by their size.
    """
    mean, deviations = column_statistics(jax.lax.stop_gradient(x), jax.lax.stop_gradient(weight))
    size, basis = typical_size(deviations), jax.lax.stop_gradient(network.basis)
    deviations = jnp.where(deviations == 0, size, deviations)
    round_units = basis.log_spreads.shape[1] == 1 and "metric" not in learn
    y_scale = y_scale.reshape(network.weights.shape[1:] if y_scale.size > 1 else ())
    frames = {
        "centers": (mean, jnp.minimum(size if round_units else deviations, basis.spreads)),
        "log_spreads": (basis.log_spreads, 1.0),
        "shear": (0.0, 1.0),
        "metric": (0.0, 1.0),
        "kernel": (basis.kernel, jax.tree.map(lambda a: jnp.where(a == 0, 1, abs(a)), basis.kernel)),
        "weights": (0.0, y_scale),
        "bias": (0.0 if network.bias is None else network.bias, y_scale),
        "linear": (0.0, y_scale / deviations.reshape(-1, *[1] * (network.weights.ndim - 1))),
    }
    names = [name for part in learn for name in PARTS[part] if _get(network, name) is not None]
    return Coordinates(network, *({name: frames[name][side] for name in names} for side in (0, 1)))
