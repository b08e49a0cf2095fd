"""Time each workaround in `rbfjax._runtime.xla` beside its plain formula, on the job that it is there for.

python -m experiments.benchmarks.workarounds
"""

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
from experiments.benchmarks import Job, core
from rbfjax import centers
from rbfjax._runtime import optimizers, xla
from rbfjax._runtime.precision import dot


def network_job(gradient: bool, n: int, d: int, m: int, narrow: float = 1.0) -> Job:
    inputs = core.network_inputs(n, d, m, np.random.default_rng(0))
    return core.ours(gradient, **inputs | {"spreads": inputs["spreads"] / np.float32(narrow)})


def kmeans_job() -> Job:
    return partial(centers.kmeans, jax.random.key(0), jax.random.normal(jax.random.key(1), (20_000, 6)), 64)


def training_job() -> Job:
    x = np.random.default_rng(0).normal(size=(500, 3))
    network = rbfjax.init(jax.random.key(0), x, np.sin(x[:, 0]), 16)
    return lambda: rbfjax.train(network, x, np.sin(x[:, 0]), optax.adam(0.01)).loss


def _plain_sum(profile: Any, powers: Any, coefficients: Any, weights: Any) -> Any:
    return dot(profile(dot(powers, coefficients)), weights)


# For each: where it is, its name, what replaces it, and the job.
PLAIN: dict[str, tuple[Any, str, Any, Callable[[], Job]]] = {
    "polynomial exponential": (
        xla,
        "_has_fast_decay",
        lambda _: False,
        partial(network_job, True, 100_003, 16, 512),
    ),
    "gradient as one product": (
        xla,
        "weighted_sum",
        _plain_sum,
        partial(network_job, True, 100_003, 16, 512),
    ),
    "fused weighted sum": (xla, "weighted_sum", _plain_sum, partial(network_job, False, 50_003, 3, 512)),
    "unrolled differences": (
        xla,
        "unrolls",
        lambda *_: False,
        partial(network_job, True, 20_003, 2, 256, 50),
    ),
    "argmin without branches": (centers, "first_smallest", partial(jnp.argmin, axis=1), kmeans_job),
    "optimizers compared by construction": (
        optimizers,
        "_signature",
        lambda pair: tuple(map(id, pair)),
        training_job,
    ),
}


def seconds(make: Callable[[], Job]) -> float:
    """The best time of a job that has been run once."""
    jax.clear_caches()
    job = make()
    return min(timeit.repeat(lambda: jax.block_until_ready(job()), number=1, repeat=8))


if __name__ == "__main__":
    print(f"JAX {jax.__version__}: how many times slower the plain form is")
    for label, (module, name, plain, make) in PLAIN.items():
        with mock.patch.object(module, name, plain):
            slower = seconds(make)
        print(f"{slower / seconds(make):7.1f}×  {label}", flush=True)
