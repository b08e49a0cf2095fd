"""A sweep maps error over spread and centers, finds what GridSearchCV finds, and outruns plain `vmap`.

Run `python -m experiments sweep`: about a minute on two cores.
"""

import time

import jax
import numpy as np
from sklearn.model_selection import KFold

import rbfjax
from experiments.benchmarks import Job
from experiments.benchmarks import sweeps as contenders
from experiments.results import Result, fingerprint

SEEDS = [0, 1, 2]
ROWS, NOISE, RIDGE = 500, 0.05, 1e-6
CENTERS = [4, 8, 16, 32, 64, 128, 256]
SPREADS = [2 ** (k / 2) for k in range(-7, 7)]
TRIALS = [1, 4, 16, 64, 256]


def franke(x: np.ndarray) -> np.ndarray:
    """Two hills, a ridge and a dip on the unit square (Franke, 1979)."""
    a, b = 9 * x.T
    return (
        0.75 * np.exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4)
        + 0.75 * np.exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
        + 0.5 * np.exp(-((a - 7) ** 2 + (b - 3) ** 2) / 4)
        - 0.2 * np.exp(-((a - 4) ** 2) - (b - 7) ** 2)
    )


def seconds(job: Job) -> float:
    """The time of a job's second call."""
    jax.block_until_ready(job())
    start = time.perf_counter()
    jax.block_until_ready(job())
    return time.perf_counter() - start


def run() -> Result:
    rng = np.random.default_rng(0)
    x = rng.random((ROWS, 2))
    y = franke(x) + NOISE * rng.normal(size=ROWS)
    mapped = rbfjax.sweep(x, y, {"n_centers": CENTERS, "spread": SPREADS, "ridge": RIDGE}, seeds=SEEDS)
    errors = mapped.table.pivot_table("rmse", "n_centers", "spread", aggfunc="median")

    table = contenders.table(ROWS, 8, rng)
    folds = KFold(5, shuffle=True, random_state=0)
    ours = rbfjax.sweep(table["x"], table["y"], contenders.GRID, folds=folds).best_score
    # scikit-learn divides each fold's error by that fold's variance, so it is asked for the error itself.
    error = -contenders.grid_search(**table, folds=folds, scoring="neg_mean_squared_error", n_jobs=1)()

    methods = {"rbfjax": contenders.mapped, "plain vmap": contenders.plain_vmap}
    timings = {
        name: [seconds(method(**contenders.trials(n, rng))) for n in TRIALS]
        for name, method in methods.items()
    }
    return Result(
        settings={
            "rows": ROWS,
            "noise": NOISE,
            "ridge": RIDGE,
            "centers": CENTERS,
            "spreads": SPREADS,
            "trials": TRIALS,
        },
        seeds=SEEDS,
        numbers={
            "least_rmse": errors.min().min(),
            "search_r2": {"rbfjax": ours, "GridSearchCV": 1 - error / table["y"].var()},
        },
        drawing={"rmse": errors.to_numpy()},
        timings=timings,
        data={"franke": fingerprint(x, y), "friedman": fingerprint(*table.values())},
    )
