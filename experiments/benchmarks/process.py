"""The memory and memory maps of one process that fits a new number of rows again and again. Linux only."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from experiments.benchmarks import Case, Sampled


def core(x: np.ndarray, y: np.ndarray) -> None:
    import jax

    import rbfjax

    fit = rbfjax.train(rbfjax.init(jax.random.key(0), x, y, 8), x, y, steps=5)
    rbfjax.predict(fit.network, x).block_until_ready()


def front_doors(x: np.ndarray, y: np.ndarray) -> None:
    from rbfjax import classic, estimators, interpolate, neural

    estimators.RBFRegressor(n_members=1, steps=5).fit(x, y).predict(x)
    estimators.GRNN(steps=2).fit(x, y).predict(x)
    classic.two_stage(x, y, 8).predict(x)
    neural.newff(x, y, 3, epochs=5).predict(x)
    interpolate.RBFInterpolator(x, y)(x)


def watch(fit: Callable[[np.ndarray, np.ndarray], None], count: int, x: np.ndarray) -> Sampled:
    import psutil

    samples: list[dict[str, float]] = []
    for n in range(len(x) - count, len(x)):
        fit(x[:n], np.sin(3 * x[:n]).sum(axis=1))
        maps = Path("/proc/self/maps").read_bytes().count(b"\n")
        samples.append({"maps": maps, "mb": round(psutil.Process().memory_info().rss / 1e6)})
    return Sampled(samples)


def cases() -> list[Case]:
    runs = [("init, train, predict", "function", core, 150), ("Five methods", "front door", front_doors, 300)]
    return [
        Case(
            f"{name} on new sizes",
            interface,
            "usual",
            f"{count} row counts up to 400",
            lambda rng: {"x": rng.random((401, 3))},
            partial(watch, fit, count),
        )
        for name, interface, fit, count in runs
        if Path("/proc/self/maps").exists()
    ]
