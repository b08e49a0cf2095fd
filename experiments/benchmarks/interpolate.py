"""Interpolation beside SciPy's RBFInterpolator, in float64, with the default thin-plate kernel."""

import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks import Case, Job, command

OURS, SCIPY = "rbfjax.interpolate", "scipy.interpolate"
SCIPY_SCRIPT = (
    "import pandas, scipy.interpolate as s; p, n = map(pandas.read_csv, ['points.csv', 'new.csv']); "
    "z = s.RBFInterpolator(p[['x', 'y']].values, p.z.values)(n.values); "
    "n.assign(prediction=z).to_csv('out.csv', index=False)"
)


def points(n: int, queries: int, rng: np.random.Generator) -> dict[str, Any]:
    sites = rng.random((n, 2))
    return {"sites": sites, "values": np.sin(6 * sites).prod(axis=1), "x": rng.random((queries, 2))}


def files(n: int, queries: int, rng: np.random.Generator) -> dict[str, Any]:
    sites, values, x = points(n, queries, rng).values()
    np.savetxt("points.csv", np.column_stack([sites, values]), "%.9g", ",", header="x,y,z", comments="")
    np.savetxt("new.csv", x, "%.9g", ",", header="x,y", comments="")
    return {}


def fit(module: str, sites: np.ndarray, values: np.ndarray, x: np.ndarray) -> Job:
    return partial(import_module(module).RBFInterpolator, sites, values)


def evaluate(module: str, sites: np.ndarray, values: np.ndarray, x: np.ndarray) -> Job:
    return partial(import_module(module).RBFInterpolator(sites, values), x)


def neighbors(module: str, sites: np.ndarray, values: np.ndarray, x: np.ndarray) -> Job:
    interpolator = import_module(module).RBFInterpolator
    return lambda: interpolator(sites, values, neighbors=30)(x)


def partition(sites: np.ndarray, values: np.ndarray, x: np.ndarray) -> Job:
    from rbfjax.interpolate import PartitionOfUnity

    return lambda: PartitionOfUnity(sites, values)(x)


def pure(sites: np.ndarray, values: np.ndarray, x: np.ndarray) -> Job:
    import jax

    from rbfjax.interpolate import fit

    jax.config.update("jax_enable_x64", True)
    return partial(jax.jit(lambda sites, values, x: fit(sites, values)(x)), sites, values, x)


def scipy_whole(sites: np.ndarray, values: np.ndarray, x: np.ndarray) -> Job:
    from scipy.interpolate import RBFInterpolator

    return lambda: RBFInterpolator(sites, values)(x)


def cases() -> list[Case]:
    def case(
        feature: str, interface: str, size: str, n: int, queries: int, *contenders: Any, **more: Any
    ) -> Case:
        shape = f"{n:,} points, {queries:,} queries" if queries else f"{n:,} points"
        inputs = partial(files if interface == "command line" else points, n, queries)
        ours, *peers = contenders
        return Case(
            feature, interface, size, shape, inputs, ours, dict(zip(["SciPy"], peers, strict=False)), **more
        )

    def both(feature: str, job: Any, size: str, n: int, queries: int, target: float | None = None) -> Case:
        return case(
            feature, "front door", size, n, queries, partial(job, OURS), partial(job, SCIPY), target=target
        )

    ours = command(
        "rbfjax", "interpolate", "points.csv", "--target", "z", "--at", "new.csv", "--out", "out.csv"
    )
    script = command(Path(sys.executable).name, "-c", SCIPY_SCRIPT)
    return [
        both("RBFInterpolator fit", fit, "small", 100, 0),
        both("RBFInterpolator fit", fit, "usual", 4_000, 0, 2),
        both("RBFInterpolator evaluation", evaluate, "small", 100, 1_000),
        both("RBFInterpolator evaluation", evaluate, "usual", 4_000, 50_000, 5),
        both("RBFInterpolator, 30 neighbors", neighbors, "small", 100, 100),
        both("RBFInterpolator, 30 neighbors", neighbors, "usual", 100_000, 100_000, 5),
        case(
            "PartitionOfUnity", "front door", "usual", 100_000, 100_000, partition, partial(neighbors, SCIPY)
        ),
        case("PartitionOfUnity", "front door", "large", 1_000_000, 1_000_000, partition),
        case("interpolate.fit and evaluation", "function", "small", 100, 1_000, pure, scipy_whole),
        case("interpolate.fit and evaluation", "function", "usual", 4_000, 50_000, pure, scipy_whole),
        case("rbfjax interpolate", "command line", "small", 100, 1_000, ours, script),
        case("rbfjax interpolate", "command line", "usual", 4_000, 50_000, ours, script),
    ]
