"""A 1-10-1 network learns a relay to the book's goal, and then holds a heated plant at its set point.

python -m experiments relay    (10 s)
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from experiments.results import Result, Tolerance
from experiments.trials import run_trials, seed_of
from rbfjax.neural import newff

GOALS = {"book": 0.179, "tight": 0.001}
SEEDS = list(range(10))
PLANT = {"room": 20.0, "gain": 60.0, "tank": 60.0, "heater": 4.0, "degrees": 5.0}
SET_POINTS = np.repeat([50.0, 40.0], 200)
SETTLED = np.r_[120:200, 320:400]


def close_loop(relay: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The temperature and the power at each second. The relay's −1 is off, and its 1 is full power."""
    temperature, heat, trace = PLANT["room"], 0.0, []
    for wanted in SET_POINTS:
        error = np.clip((wanted - temperature) / PLANT["degrees"], -0.7, 0.7)
        power = np.clip((relay(np.array([error]))[0] + 1) / 2, 0, 1)
        heat += (power - heat) / PLANT["heater"]
        temperature += (PLANT["room"] + PLANT["gain"] * heat - temperature) / PLANT["tank"]
        trace.append((temperature, power))
    return tuple(np.transpose(trace))  # type: ignore[return-value]


def _tracking(temperature: np.ndarray) -> float:
    return float(np.sqrt(np.mean((temperature - SET_POINTS)[SETTLED] ** 2)))


def run() -> Result:
    t = np.arange(1, 51)
    x, grid = np.exp(-0.04 * t) * np.sin(0.5 * t), np.linspace(-0.7, 0.9, 161)
    ideal = close_loop(np.sign)[0]
    numbers: dict[str, Any] = {"ideal": {"tracking": _tracking(ideal)}}
    drawing: dict[str, Any] = {
        "x": x,
        "grid": grid,
        "set_points": SET_POINTS,
        "ideal": {"temperature": ideal},
    }

    def trial(key: Any, goal: float) -> dict[str, Any]:
        seed = seed_of(key)
        model = newff(x, np.sign(x), 10, goal=goal, epochs=10_000, validation_fraction=0, random_state=seed)
        temperature = close_loop(model.predict)[0]
        return {
            "error": np.mean((model.predict(x) - np.sign(x)) ** 2),
            "epochs": model.training.epochs,
            "tracking": _tracking(temperature),
            "output": model.predict(grid),
            "history": model.training.history,
            "temperature": temperature,
        }

    for name, rows in run_trials(trial, {"goal": GOALS}, SEEDS).groupby("goal", sort=False):
        numbers[name] = rows[["error", "epochs", "tracking"]].to_dict("list")
        drawing[name] = rows[["output", "history", "temperature"]].iloc[0].to_dict()
    settings = {"goals": GOALS, "plant": PLANT, "input": "exp(-0.04 t) sin(0.5 t), t = 1..50"}
    return Result(settings, SEEDS, numbers, drawing, tolerance=Tolerance(0.2, 0.01))
