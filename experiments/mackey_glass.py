"""Learned centers predict the Mackey–Glass series with under half of Platt's error, and no more units.

python -m experiments mackey_glass    (about 1 min)
"""

from typing import Any

import jax
import numpy as np
from jax import Array

import rbfjax
from experiments.results import Result, Tolerance
from experiments.trials import run_trials, seed_of
from rbfjax import mlp
from rbfjax.classic import two_stage
from rbfjax.data.windows import lagged
from rbfjax.training import levenberg_marquardt

SEEDS = range(3, 8)  # The settings were tried on the first three.
LAGS = (0, 6, 12, 18)
TRAIN, TEST, TRANSIENT = 1000, 500, 1000
TASKS = ((50, 50), (50, 143), (85, 50))  # horizon, units
ADAM_STEPS, MARQUARDT_STEPS = 300, 100


def mackey_glass(length: int, start: float, substeps: int = 10) -> np.ndarray:
    """dx/dt = 0.2 x(t − 17) / (1 + x(t − 17)¹⁰) − 0.1 x(t) at whole times, by the trapezoidal rule."""
    delay, h = 17 * substeps, 1 / substeps
    x = [start] * (delay + 1)
    for _ in range((TRANSIENT + length) * substeps):
        drive = sum(0.2 * past / (1 + past**10) for past in x[-delay - 1 : -delay + 1]) / 2
        x.append((x[-1] * (1 - 0.05 * h) + h * drive) / (1 + 0.05 * h))
    return np.array(x[::substeps][-length:])


def _predictions(x: np.ndarray, y: np.ndarray, new: np.ndarray, units: int, seed: int) -> dict[str, Any]:
    key = jax.random.key(seed)
    with jax.enable_x64():
        start = rbfjax.init(key, x, y, units)
        learned = rbfjax.train(start, x, y, steps=ADAM_STEPS).network
        # A tanh unit has as many parameters as a radial one: six.
        perceptron: Any = levenberg_marquardt(
            mlp.init(key, (len(LAGS), units, 1)), x, y, MARQUARDT_STEPS
        ).network
        return {
            "Fixed centers": two_stage(x, y, units, random_state=seed).predict(new),
            "Learned centers": np.asarray(rbfjax.predict(learned, new)),
            "MLP": np.asarray(mlp.apply(perceptron, jax.numpy.asarray(new))).ravel(),
        }


def trial(key: Array, task: tuple[int, int]) -> dict[str, Any]:
    """Each model's error, and the test series with each model's predictions."""
    (horizon, units), seed = task, seed_of(key)
    gap = horizon + LAGS[-1]  # It keeps every test input later than the last training target.
    series = mackey_glass(TRAIN + TEST + 2 * gap, start=1.2 + 0.1 * seed)
    mean, deviation = series[: TRAIN + gap].mean(), series[: TRAIN + gap].std()
    z = (series - mean) / deviation
    x, y = lagged(z, [horizon + lag for lag in LAGS]), z[gap:]
    predictions = _predictions(x[:TRAIN], y[:TRAIN], x[-TEST:], units, seed)
    errors = {name: np.sqrt(np.mean((p - y[-TEST:]) ** 2)) / y.std() for name, p in predictions.items()}
    return errors | {"curves": mean + deviation * np.array([*predictions.values(), y[-TEST:]])}


def run() -> Result:
    table = run_trials(trial, {"task": {f"{task[0]} {task[1]}": task for task in TASKS}}, SEEDS)
    models = list(table.columns.drop(["task", "seed", "curves"]))
    numbers = {task: rows[models].to_dict("list") for task, rows in table.groupby("task", sort=False)}
    curves = dict(zip([*models, "series"], table["curves"][0], strict=True))
    means = {
        task: {name: np.mean(values) for name, values in scores.items()} for task, scores in numbers.items()
    }
    return Result(
        settings={
            "lags": LAGS,
            "train": TRAIN,
            "test": TEST,
            "tasks": TASKS,
            "steps": [ADAM_STEPS, MARQUARDT_STEPS],
        },
        seeds=list(SEEDS),
        numbers=means | {"published": {"50 50": 0.071, "50 143": 0.054}},
        drawing={"curves": curves, "errors": numbers},
        # The series is chaotic, so another machine's rounding gives another stretch of the same attractor.
        tolerance=Tolerance(0.35, 0.003),
    )
