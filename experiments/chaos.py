"""The RBF autoregression of `forecast.fit` follows chaotic series far better than its rivals.

python -m experiments chaos    # about a minute
"""

from typing import Any

import numpy as np
from scipy.integrate import odeint

from experiments.autoregressions import linear, quietly
from experiments.mackey_glass import mackey_glass
from experiments.results import Result, Tolerance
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


def run() -> Result:
    numbers: dict[str, Any] = {}
    drawing: dict[str, Any] = {}
    for system, (make, horizon) in SYSTEMS.items():
        ends = TRAINING + horizon * np.arange(ORIGINS)
        for seed in SEEDS:
            clean = make(TRAINING + ORIGINS * horizon, 1.2 + 0.1 * seed)
            y = clean + np.random.default_rng(seed).normal(0, NOISE * clean.std(), len(clean))
            actual = y[ends[:, None] + np.arange(horizon)]
            for name, method in METHODS.items():
                with quietly():
                    model = method(y[:TRAINING], random_state=seed)
                    ahead = np.array([model.apply(y[:end]).predict(horizon) for end in ends])
                errors = np.abs(ahead - actual) / y.std()
                numbers.setdefault(system, {}).setdefault(name, []).append(errors.mean())
                curves = drawing.setdefault(
                    system, {"values": y[TRAINING - horizon : ends[1]], "methods": {}}
                )
                drawn = curves["methods"].setdefault(name, {"first": ahead[0], "by_step": 0})
                drawn["by_step"] += errors.mean(axis=0) / len(SEEDS)
    return Result(
        settings={"training": TRAINING, "origins": ORIGINS, "noise": NOISE},
        seeds=list(SEEDS),
        numbers=numbers,
        drawing=drawing,
        # The series are chaotic, so another machine's rounding gives another stretch of each attractor.
        tolerance=Tolerance(0.5, 0.02),
    )
