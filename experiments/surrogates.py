"""`GaussianProcess` beside scikit-learn's, on few values of standard test functions.

python -m experiments surrogates    (about 4 minutes)
"""

import warnings
from functools import partial
from typing import Any

import numpy as np

from experiments.gaussian_peer import scikit_learn
from experiments.results import Result, Tolerance
from experiments.simulators import SIMULATORS, Simulator
from rbfjax._runtime.threads import one_blas_thread
from rbfjax.estimators import GaussianProcess

ROWS = (40, 150)
TEST_ROWS = 1000
RESTARTS = 2
SEEDS = [5, 6, 7, 8, 9]


def ours(simulator: Simulator, x: np.ndarray, y: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, ...]:
    model = GaussianProcess().fit(x, y)
    return model.predict(new), *model.predict_interval(new)


def peer(kernel: str, simulator: Simulator, x: np.ndarray, y: np.ndarray, new: np.ndarray) -> tuple[Any, ...]:
    model = scikit_learn(simulator.inputs, kernel, noisy=simulator.noise > 0, restarts=RESTARTS)
    with warnings.catch_warnings(action="ignore"), one_blas_thread():
        mean, sd = model.fit(x, y).predict(new, return_std=True)
    return mean, mean - 1.96 * sd, mean + 1.96 * sd


METHODS: dict[str, Any] = {
    "rbfjax": ours,
    "scikit-learn, Gaussian": partial(peer, "gaussian"),
    "scikit-learn, Matérn 5/2": partial(peer, "matern52"),
}


def scores(method: Any, simulator: Simulator, rows: int) -> dict[str, list[float]]:
    """For each seed, the RMS error over the function's deviation, and the coverage of 95% intervals."""
    errors, coverages = [], []
    for seed in SEEDS:
        rng = np.random.default_rng([seed, rows])
        (x, y), (new, measured) = simulator.sample(rows, rng), simulator.sample(TEST_ROWS, rng)
        (mean, lower, upper), true = method(simulator, x, y, new), simulator.function(new)
        errors.append(np.sqrt(np.mean((mean - true) ** 2)) / true.std())
        coverages.append(np.mean((lower <= measured) & (measured <= upper)))
    return {"error": errors, "coverage": coverages}


def run() -> Result:
    numbers = {
        str(rows): {
            name: {label: scores(method, simulator, rows) for label, method in METHODS.items()}
            for name, simulator in SIMULATORS.items()
        }
        for rows in ROWS
    }
    inputs = {name: simulator.inputs for name, simulator in SIMULATORS.items()}
    return Result(
        settings={"rows": ROWS, "test rows": TEST_ROWS, "restarts": RESTARTS, "inputs": inputs},
        seeds=SEEDS,
        numbers=numbers,
        peers=("scikit-learn",),
        # Rounding can lead a search to another local maximum of the likelihood.
        tolerance=Tolerance(0.3, 0.02),
    )
