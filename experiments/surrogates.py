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
from experiments.trials import nested, run_trials, seed_of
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


def trial(key: Any, rows: int, simulator: Simulator, method: Any) -> dict[str, float]:
    """The RMS error over the function's deviation, and the coverage of 95% intervals."""
    rng = np.random.default_rng([seed_of(key), rows])
    (x, y), (new, measured) = simulator.sample(rows, rng), simulator.sample(TEST_ROWS, rng)
    (mean, lower, upper), true = method(simulator, x, y, new), simulator.function(new)
    error = np.sqrt(np.mean((mean - true) ** 2)) / true.std()
    return {"error": error, "coverage": np.mean((lower <= measured) & (measured <= upper))}


def run() -> Result:
    grid = {"rows": list(ROWS), "simulator": SIMULATORS, "method": METHODS}
    table = run_trials(trial, grid, SEEDS, compile=False).astype({"rows": str})
    scores = table.melt(list(grid), ["error", "coverage"], "score")
    numbers = nested(scores, "value", *grid, "score")
    inputs = {name: simulator.inputs for name, simulator in SIMULATORS.items()}
    return Result(
        settings={"rows": ROWS, "test rows": TEST_ROWS, "restarts": RESTARTS, "inputs": inputs},
        seeds=SEEDS,
        numbers=numbers,
        peers=("scikit-learn",),
        # Rounding can lead a search to another local maximum of the likelihood.
        tolerance=Tolerance(0.3, 0.02),
    )
