"""A sweep maps error over spread and centers, finds what GridSearchCV finds, and outruns plain `vmap`.

Run `python -m experiments sweep`: about a minute on two cores.
"""

import time
from typing import Any

import jax
import numpy as np
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import rbfjax
from experiments.benchmarks import sweeps as contenders
from experiments.results import Result, fingerprint
from experiments.trials import nested, run_trials, seed_of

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


def timed(key: Any, method: Any, trials: int) -> dict[str, float]:
    """The time of a job's second call."""
    job = method(**contenders.trials(trials, np.random.default_rng(seed_of(key))))
    jax.block_until_ready(job())
    start = time.perf_counter()
    jax.block_until_ready(job())
    return {"seconds": time.perf_counter() - start}


def searched(key: Any, search: str) -> dict[str, float]:
    """The best held-out R² of one grid, on a draw of Friedman's first problem."""
    table = contenders.table(ROWS, 8, np.random.default_rng(seed_of(key)))
    folds = KFold(5, shuffle=True, random_state=0)
    if search == "rbfjax":
        return {"r2": rbfjax.sweep(table["x"], table["y"], contenders.GRID, folds=folds).best_score}
    # scikit-learn divides each fold's error by that fold's variance, so it is asked for the error itself.
    peer = contenders.grid_search(**table, folds=folds, scoring="neg_mean_squared_error", n_jobs=1)
    with threadpool_limits(1):  # For fits this small, threads only add to the time.
        error = -peer()
    return {"r2": 1 - error / table["y"].var()}


def run() -> Result:
    rng = np.random.default_rng(0)
    x = rng.random((ROWS, 2))
    y = franke(x) + NOISE * rng.normal(size=ROWS)
    mapped = rbfjax.sweep(x, y, {"n_centers": CENTERS, "spread": SPREADS, "ridge": RIDGE}, seeds=SEEDS)
    errors = mapped.table.pivot_table("rmse", "n_centers", "spread", aggfunc="median")

    searches = run_trials(searched, {"search": ["rbfjax", "GridSearchCV"]}, SEEDS)
    methods = {"rbfjax": contenders.mapped, "plain vmap": contenders.plain_vmap}
    times = run_trials(timed, {"method": methods, "trials": TRIALS}, SEEDS[:1], compile=False)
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
            "search_r2": nested(searches, "r2", "search"),
        },
        drawing={"rmse": errors.to_numpy()},
        timings=nested(times, "seconds", "method"),
        data={"franke": fingerprint(x, y)},
    )
