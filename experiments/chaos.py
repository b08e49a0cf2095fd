"""The RBF autoregression of `forecast.fit` follows chaotic series far better than its rivals.

python -m experiments chaos    # about a minute
"""

from typing import Any

import numpy as np
from scipy.integrate import odeint

from experiments.autoregressions import linear, quietly
from experiments.mackey_glass import mackey_glass
from experiments.results import Result, Tolerance
from experiments.trials import nested, run_trials, seed_of
from rbfjax import forecast

SEEDS, TRAINING, ORIGINS, NOISE = range(3), 1000, 8, 0.01
METHODS: dict[str, Any] = {"linear AR": linear, "NNAR": forecast.nnar, "forecast.fit": forecast.fit}


def lorenz(length: int, start: float) -> np.ndarray:
    """The x of Lorenz's (1963) system at steps of 0.05, once it has reached its attractor."""

    def flow(state: np.ndarray, _: float) -> list[float]:
        x, y, z = state
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    return odeint(flow, [start, 1, 20], 0.05 * np.arange(length + 400), rtol=1e-9, atol=1e-9)[-length:, 0]


SYSTEMS: dict[str, tuple[Any, int]] = {
    "Mackey–Glass": (lambda length, start: mackey_glass(3 * length, start)[::3], 40),
    "Lorenz": (lorenz, 20),
}


def trial(key: Any, system: tuple[Any, int], method: Any) -> dict[str, Any]:
    """The mean absolute error by step, over the series' deviation, and the first origin's forecast."""
    (make, horizon), seed = system, seed_of(key)
    clean = make(TRAINING + ORIGINS * horizon, 1.2 + 0.1 * seed)
    y = clean + np.random.default_rng(seed).normal(0, NOISE * clean.std(), len(clean))
    ends = TRAINING + horizon * np.arange(ORIGINS)
    with quietly():
        model = method(y[:TRAINING], random_state=seed)
        ahead = np.array([model.apply(y[:end]).predict(horizon) for end in ends])
    errors = np.abs(ahead - y[ends[:, None] + np.arange(horizon)]).mean(axis=0) / y.std()
    shown = y[TRAINING - horizon : TRAINING + horizon]
    return {"error": errors.mean(), "by_step": errors, "first": ahead[0], "values": shown}


def run() -> Result:
    table = run_trials(trial, {"system": SYSTEMS, "method": METHODS}, SEEDS)
    numbers = nested(table, "error", "system", "method")
    drawing = {
        system: {
            "values": rows["values"].iloc[0],
            "by_step": nested(rows, "by_step", "method"),
            "first": {name: found[0] for name, found in nested(rows, "first", "method").items()},
        }
        for system, rows in table.groupby("system", sort=False)
    }
    return Result(
        settings={"training": TRAINING, "origins": ORIGINS, "noise": NOISE},
        seeds=list(SEEDS),
        numbers=numbers,
        drawing=drawing,
        # The series are chaotic, so another machine's rounding gives another stretch of each attractor.
        tolerance=Tolerance(0.5, 0.02),
    )
