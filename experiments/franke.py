"""Franke's function gives its reference errors, leave-one-out finds the width, and terrain is rebuilt.

python -m experiments franke    (about 30 seconds)
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.interpolate
from scipy.spatial.distance import cdist

from experiments.datasets import terrain
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import nested, run_trials, seed_of
from rbfjax.interpolate import PartitionOfUnity, RBFInterpolator, halton

EPSILON = 21.1
REFERENCE = {81: 2.152222e-1, 289: 7.431729e-2, 1089: 1.398297e-2}
WIDTHS = np.geomspace(1, 40, 41)
SCAN_POINTS = 289
SAMPLES = (2_000, 20_000)
HELD_OUT = 10_000
SEEDS = [0, 1, 2]
GRID = np.mgrid[0:1:40j, 0:1:40j].reshape(2, -1).T


def franke(points: np.ndarray) -> np.ndarray:
    """Franke's function, with the square in its second term that Fasshauer (2007) has."""
    x, y = 9 * points.T
    return (
        0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) ** 2 / 10)
        + 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )


def rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def gaussian(n: int, epsilon: float | None) -> tuple[RBFInterpolator, float, bool]:
    """The interpolant of n Halton points, its error on the grid, and whether it came with a warning."""
    sites = halton(n)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = RBFInterpolator(sites, franke(sites), kernel="gaussian", epsilon=epsilon, degree=-1)
        return model, rms(model(GRID) - franke(GRID)), bool(caught)


def scan() -> dict[str, Any]:
    """Error, leave-one-out error and conditioning against the width."""
    r2 = cdist(halton(SCAN_POINTS), halton(SCAN_POINTS), "sqeuclidean")
    models, errors, warned = zip(*(gaussian(SCAN_POINTS, epsilon) for epsilon in WIDTHS), strict=True)
    with warnings.catch_warnings(action="ignore"):
        left_out = [rms(model.leave_one_out()) for model in models]
    conditions = [np.linalg.cond(np.exp(-(epsilon**2) * r2)) for epsilon in WIDTHS]
    return {
        "epsilon": WIDTHS,
        "error": errors,
        "left out": left_out,
        "warned": warned,
        "condition": conditions,
    }


def triangles(sites: np.ndarray, values: np.ndarray, method: str) -> Callable[[np.ndarray], np.ndarray]:
    """SciPy's interpolation on a triangulation, with the nearest value outside the convex hull."""

    def surface(x: np.ndarray) -> np.ndarray:
        inside, nearest = (scipy.interpolate.griddata(sites, values, x, m) for m in (method, "nearest"))
        return np.where(np.isnan(inside), nearest, inside)

    return surface


TERRAIN_METHODS: dict[str, Callable[..., Any]] = {
    "linear on triangles (SciPy)": partial(triangles, method="linear"),
    "cubic on triangles (SciPy)": partial(triangles, method="cubic"),
    "thin plate, all sites": RBFInterpolator,
    "thin plate, 30 neighbors": partial(RBFInterpolator, neighbors=30),
    "thin plate, partition of unity": PartitionOfUnity,
    "multiquadric of chosen width, partition": partial(PartitionOfUnity, kernel="multiquadric"),
}


def rebuild(heights: np.ndarray) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each method's error on held-out pixels, and one rebuilt map."""
    pixels, z = np.indices(heights.shape, float).reshape(2, -1).T, heights.ravel()

    def split(seed: int, n: int) -> tuple[np.ndarray, np.ndarray]:
        order = np.random.default_rng(seed).permutation(len(z))
        return order[:n], order[-HELD_OUT:]

    def trial(key: Any, method: Callable[..., Any], n: int) -> dict[str, float]:
        known, held = split(seed_of(key), n)
        return {"error": rms(method(pixels[known], z[known])(pixels[held]) - z[held])}

    table = run_trials(trial, {"method": TERRAIN_METHODS, "n": list(SAMPLES)}, SEEDS, compile=False)
    errors = nested(table.astype({"n": str}), "error", "method", "n")
    known, coarse = split(SEEDS[0], SAMPLES[0])[0], pixels.reshape(*heights.shape, 2)[::5, ::5]
    rebuilt = RBFInterpolator(pixels[known], z[known])(coarse.reshape(-1, 2)).reshape(coarse.shape[:2])
    maps = {"true": heights[::5, ::5].astype(int), "rebuilt": rebuilt.round().astype(int)}
    return errors, maps | {"sites": pixels[known].astype(int).T}


def run() -> Result:
    heights = terrain()
    terrain_errors, maps = rebuild(heights)
    chosen = {str(n): gaussian(n, None) for n in REFERENCE}
    return Result(
        settings={"epsilon": EPSILON, "scan points": SCAN_POINTS, "samples": SAMPLES, "held out": HELD_OUT},
        seeds=SEEDS,
        numbers={
            "published": {str(n): error for n, error in REFERENCE.items()},
            "errors": {str(n): gaussian(n, EPSILON)[1] for n in REFERENCE},
            "terrain": terrain_errors,
        },
        # Near the best width the matrices are ill-conditioned, and these figures vary with the machine.
        drawing={
            "chosen": {
                n: {"epsilon": model.epsilon, "error": error} for n, (model, error, _) in chosen.items()
            },
            "scan": scan(),
            "maps": maps,
        },
        data={"terrain": fingerprint(heights)},
        tolerance=Tolerance(0.01, 1e-9),
    )
