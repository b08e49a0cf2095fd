"""Time each workaround in `rbfjax._runtime.xla` beside its plain formula, on the job that it is there for.

python -m experiments.benchmarks.workarounds [part of a name]
"""

import math
import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax

import rbfjax
from experiments.benchmarks import Job, core, sweeps
from rbfjax import centers
from rbfjax._runtime import optimizers, xla
from rbfjax._runtime.precision import dot

ROUNDS = 6


def _compiled(function: Callable[..., Any], *arguments: Any, **options: Any) -> Job:
    """A job that keeps its program when JAX's caches are cleared for the next."""
    return partial(jax.jit(function, **options).lower(*arguments).compile(), *jax.device_put(arguments))


def network_job(
    gradient: bool, n: int, d: int, m: int, kernel: str = "gaussian", distances: Any = "product"
) -> Job:
    x, y, places, spreads, weights = core.network_inputs(n, d, m, np.random.default_rng(0)).values()
    network = rbfjax.Network(rbfjax.make_basis(places, spreads, kernel, distances=distances), weights)
    if gradient:
        return _compiled(jax.value_and_grad(rbfjax.losses.mse), network, x, y)
    return _compiled(rbfjax.predict, network, x)


def trial_job() -> Job:
    arguments = jax.random.key(0), 0.01, *sweeps.table(900, 7, np.random.default_rng(0)).values()
    return _compiled(partial(xla.on_one_core, sweeps.trial), *arguments, compiler_options=xla.ONE_CORE)


def kmeans_job() -> Job:
    x = np.random.default_rng(0).normal(size=(20_000, 6))
    return _compiled(partial(centers.kmeans, n_centers=64), jax.random.key(0), x)


def training_job() -> Job:
    x = np.random.default_rng(0).normal(size=(500, 3))
    network = rbfjax.layer(jax.random.key(0), 3, 16)
    return lambda: rbfjax.train(network, x, np.sin(x[:, 0]), optax.adam(0.01)).loss


_gradient, _predict = (partial(network_job, gradient, 50_003, 7) for gradient in (True, False))

# For each: where it is, what replaces it, and the job.
PLAIN: dict[str, tuple[Any, dict[str, Any], Callable[[], Job]]] = {
    "polynomial exponential": (xla, {"_has_fast_decay": lambda _: False}, partial(_gradient, 301)),
    "gradient as one product": (xla, {"_thin_sum": xla._sum}, partial(_gradient, 301)),
    "transposed powers": (xla, {"_TRANSPOSING": math.inf}, partial(_gradient, 301)),
    "whole vectors of units": (xla, {"LANES": 1}, partial(_gradient, 61)),
    "fused sum": (xla, {"weigh": lambda _, *factors: dot(*factors)}, partial(_predict, 301, "multiquadric")),
    "a trial on one core": (xla, {"ONE_CORE": {}, "_has_one_core": lambda: False}, trial_job),
    "unrolled differences": (
        xla,
        {"unrolls": lambda *_: False},
        partial(network_job, True, 20_003, 2, 256, distances="exact"),
    ),
    "argmin without branches": (centers, {"first_smallest": partial(jnp.argmin, axis=1)}, kmeans_job),
    "optimizers compared by construction": (
        optimizers,
        {"_signature": lambda pair: tuple(map(id, pair))},
        training_job,
    ),
}


def seconds(job: Job) -> float:
    return min(timeit.repeat(lambda: jax.block_until_ready(job()), number=1, repeat=2))


def gain(module: Any, plain: dict[str, Any], make: Callable[[], Job]) -> float:
    """The plain form's best time over ours. They take turns, since a machine's speed drifts."""
    without = mock.patch.multiple(module, **plain)
    jax.clear_caches()
    slow = without(make)()
    jax.clear_caches()
    fast = make()
    times = [(without(seconds)(slow), seconds(fast)) for _ in range(ROUNDS)]
    return float(np.divide(*np.min(times, axis=0)))


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    print(f"JAX {jax.__version__}: how many times slower the plain form is")
    for label, row in PLAIN.items():
        if not sys.argv[1:] or any(part in label for part in sys.argv[1:]):
            print(f"{gain(*row):7.1f}×  {label}", flush=True)
