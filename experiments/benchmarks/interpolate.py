"""Interpolation beside SciPy and ferreus_rbf, in float64. The kernel is the thin plate, or linear in 3-D."""

import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks import Case, Job, command

OURS, SCIPY = "rbfjax.interpolate", "scipy.interpolate"
FIT = "RBFInterpolator fit"
EVALUATION = "RBFInterpolator evaluation"
NEIGHBORS = "RBFInterpolator, 30 neighbors"
TARGETS = {(FIT, "usual"): 2, (EVALUATION, "usual"): 5, (NEIGHBORS, "usual"): 5}
PLANE, SPACE = "Iterative fit and evaluation, 2-D", "Iterative fit and evaluation, 3-D"
SCIPY_SCRIPT = (
    "import pandas, scipy.interpolate as s; p, n = map(pandas.read_csv, ['points.csv', 'new.csv']); "
    "z = s.RBFInterpolator(p[['x', 'y']].values, p.z.values)(n.values); "
    "n.assign(prediction=z).to_csv('out.csv', index=False)"
)


def points(n: int, queries: int, rng: np.random.Generator) -> dict[str, Any]:
    sites = rng.random((n, 2))
    return {"sites": sites, "values": np.sin(6 * sites).prod(axis=1), "x": rng.random((queries, 2))}


def waves(n: int, d: int, rng: np.random.Generator) -> dict[str, Any]:
    sites = rng.random((n, d))
    values = np.sin(7 * sites).prod(axis=1) + sites[:, 0] ** 2
    return {"sites": sites, "values": values, "x": rng.random((100_000, d))}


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


def iterated(sites: np.ndarray, values: np.ndarray, x: np.ndarray) -> Job:
    from rbfjax.interpolate import RBFInterpolator

    return lambda: RBFInterpolator(sites, values, kernel="thin_plate" if x.shape[1] == 2 else "linear")(x)


def ferreus(sites: np.ndarray, values: np.ndarray, x: np.ndarray) -> Job:
    from ferreus_rbf import RBFInterpolator
    from ferreus_rbf.interpolant_config import InterpolantSettings, RBFKernelType

    settings = InterpolantSettings(RBFKernelType.ThinPlateSpline if x.shape[1] == 2 else RBFKernelType.Linear)
    return lambda: RBFInterpolator(sites, values[:, None], settings).evaluate(x)


def pure(sites: np.ndarray, values: np.ndarray, x: np.ndarray) -> Job:
    import jax

    from rbfjax.interpolate import fit

    jax.config.update("jax_enable_x64", True)
    return partial(jax.jit(lambda sites, values, x: fit(sites, values)(x)), sites, values, x)


def scipy_whole(sites: np.ndarray, values: np.ndarray, x: np.ndarray) -> Job:
    from scipy.interpolate import RBFInterpolator

    return lambda: RBFInterpolator(sites, values)(x)


def case(
    feature: str,
    size: str,
    n: int,
    queries: int,
    ours: Any,
    peers: dict[str, Any],
    interface: str = "front door",
) -> Case:
    shape = f"{n:,} points, {queries:,} queries" if queries else f"{n:,} points"
    inputs = partial(files if interface == "command line" else points, n, queries)
    return Case(feature, interface, size, shape, inputs, ours, peers, TARGETS.get((feature, size)))


def iterative_case(feature: str, size: str, n: int, d: int) -> Case:
    peers: dict[str, Any] = {"ferreus_rbf": ferreus} if size != "large" else {}
    shape, inputs = f"{n:,} points, 100,000 queries", partial(waves, n, d)
    return Case(feature, "front door", size, shape, inputs, iterated, peers, 2 if peers else None)


def cases() -> list[Case]:
    def both(job: Any) -> tuple[Any, dict[str, Any]]:
        return partial(job, OURS), {"SciPy": partial(job, SCIPY)}

    ours = command(
        "rbfjax", "interpolate", "points.csv", "--target", "z", "--at", "new.csv", "--out", "out.csv"
    )
    script = {"SciPy": command(Path(sys.executable).name, "-c", SCIPY_SCRIPT)}
    nearest, whole = {"SciPy, 30 neighbors": partial(neighbors, SCIPY)}, {"SciPy": scipy_whole}
    return [
        case(FIT, "small", 100, 0, *both(fit)),
        case(FIT, "usual", 4_000, 0, *both(fit)),
        case(EVALUATION, "small", 100, 1_000, *both(evaluate)),
        case(EVALUATION, "usual", 4_000, 50_000, *both(evaluate)),
        case(NEIGHBORS, "small", 100, 100, *both(neighbors)),
        case(NEIGHBORS, "usual", 100_000, 100_000, *both(neighbors)),
        iterative_case(PLANE, "usual", 10_000, 2),
        iterative_case(PLANE, "large", 1_000_000, 2),
        iterative_case(SPACE, "small", 20_000, 3),
        iterative_case(SPACE, "usual", 100_000, 3),
        iterative_case(SPACE, "large", 1_000_000, 3),
        case("PartitionOfUnity", "usual", 100_000, 100_000, partition, nearest),
        case("PartitionOfUnity", "large", 1_000_000, 1_000_000, partition, {}),
        case("interpolate.fit and evaluation", "small", 100, 1_000, pure, whole, "function"),
        case("interpolate.fit and evaluation", "usual", 4_000, 50_000, pure, whole, "function"),
        case("rbfjax interpolate", "small", 100, 1_000, ours, script, "command line"),
        case("rbfjax interpolate", "usual", 4_000, 50_000, ours, script, "command line"),
    ]
