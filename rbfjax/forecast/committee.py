"""A committee of one-layer networks as pure functions: training them, and feeding their output back."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

from rbfjax import mlp
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, flatten_util, jax, jnp
from rbfjax._runtime.pytrees import pytree
from rbfjax.initialize import init
from rbfjax.records import storable
from rbfjax.training.bfgs import bfgs
from rbfjax.training.supervised import apply, fit_rows


class Architecture(NamedTuple):
    """What sets a compiled training program apart, besides the shapes of its data."""

    size: int
    units: str = "sigmoid"  # or the name of a radial kernel
    skip: bool = False
    steps: int = 100


@storable("forecast.Ensemble")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Committee:
    """`share` times the mean of several networks, kept between `low` and `high`.

    The last axis of its argument is the inputs, after any leading axes.

    Attributes:
        networks: An `mlp.MLP` or a `Network` whose arrays have a first axis over the members.
    """

    networks: Any
    share: Any
    low: Any
    high: Any

    @jit
    def __call__(self, x: Array) -> Array:
        mean = jax.vmap(_output, (0, None))(self.networks, x.reshape(-1, x.shape[-1])).mean(axis=0)
        return jnp.clip(self.share * mean, self.low, self.high).reshape(x.shape[:-1])


def _output(network: Any, x: Array) -> Array:
    return apply(network, x).reshape(len(x))


def _fit_one(key: Array, x: Array, y: Array, weight: Array, decay: Array, shape: Architecture) -> Any:
    """Minimize Σ weight (f(x) - y)² + decay Σ w². In `nnetar`, the cap on steps is the only regularizer."""
    start: Any
    if not shape.size:
        line = mlp.MLP((jnp.zeros((x.shape[1], 1), x.dtype),), (jnp.zeros(1, x.dtype),), None, ("linear",))
        start = rest = line
    elif shape.units == "sigmoid":
        start = mlp.init(
            key, (x.shape[1], shape.size, 1), "sigmoid", scale=0.7, skip=shape.skip, dtype=x.dtype
        )
        rest = jax.tree.map(jnp.zeros_like, start)
    else:
        options: dict[str, Any] = {"spread": x.shape[1] ** 0.5, "linear": shape.skip, "distances": "product"}
        options["layout"] = (
            "feature"  # A spread for each input lets the units ignore lags that do not matter.
        )
        start = init(key, x, y, shape.size, shape.units, centers="sample", sample_weight=weight, **options)
        # Zero is no natural place for a center or a spread: decay pulls them back to where they started.
        rest = dataclasses.replace(
            jax.tree.map(jnp.zeros_like, start), basis=start.basis, origin=start.origin
        )
    (flat, unravel), anchor, total = (
        flatten_util.ravel_pytree(start),
        flatten_util.ravel_pytree(rest)[0],
        weight.sum(),
    )
    descent = fit_rows(
        lambda flat, x: _output(unravel(flat), x),
        flat,
        (x, y, weight),
        shape.steps,
        bfgs(flat.size, total),
        penalties=lambda flat: [jnp.sqrt(decay / total) * (flat - anchor)],
        tolerance=1e-7,
    )
    return unravel(descent.params)


@partial(jit, static_argnames="shape")
def train(
    key: Array, x: Array, y: Array, weights: Array, decay: Array, shape: Architecture
) -> tuple[Any, Array]:
    """Fit one network for each row of `weights` (members, rows). Returns them and their outputs on `x`."""

    def member(pair: tuple[Array, Array]) -> tuple[Any, Array]:
        network = _fit_one(pair[0], x, y, pair[1], decay, shape)
        return network, _output(network, x)

    # One after another: mapped members would all wait for the slowest line search.
    return jax.lax.map(member, (jax.random.split(key, len(weights)), weights))


@jit
def simulate(ensemble: Any, lags: Array, past: Array, regressors: Array, errors: Array) -> Array:
    """Continue a series by yₜ = f(y at the lags, regressorsₜ) + errorₜ.

    `past` ends with the latest value, `regressors` is (steps, columns), and `errors` and the result are
    (paths, steps). Zero errors give the recursive forecast.
    """
    n_paths, steps = errors.shape
    values = jnp.concatenate([jnp.broadcast_to(past[:, None], (len(past), n_paths)), errors.T])

    def step(values: Array, t: Array) -> tuple[Array, None]:
        now = jnp.broadcast_to(regressors[t], (n_paths, regressors.shape[1]))
        inputs = jnp.concatenate([values[len(past) + t - lags].T, now], axis=1)
        return values.at[len(past) + t].add(ensemble(inputs)), None

    return jax.lax.scan(step, values, jnp.arange(steps))[0][len(past) :].T
