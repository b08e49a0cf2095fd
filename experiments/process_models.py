"""Moving-window, input-compression and recurrent networks in free run, against a linear ARX model.

python -m experiments process_models    (1 min)
"""

from itertools import product
from typing import Any

import numpy as np

from experiments.datasets import r_table
from experiments.plants import arx_free_run, cascaded_tanks, random_steps
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import run_trials, seed_of
from rbfjax.neural import moving_window, narx

SEEDS = [0, 1, 2]
SETTINGS: dict[str, Any] = {
    "tanks": {"times": 1500, "training": 1000, "noise": 0.1, "window": 16},
    "electricity": {"training": 273, "window": 4},
}


def _rmse(a: np.ndarray, b: np.ndarray) -> float:
    """Capped, because the size of an unstable run differs from one machine to the next."""
    return np.fmin(np.sqrt(np.mean((a - b) ** 2)), 1000.0)


def _linear(u: np.ndarray, y: np.ndarray, n: int) -> np.ndarray:
    """ARX, with the orders whose free run is best on the last fifth of the training times."""
    orders = [(list(range(1, p + 1)), list(range(q))) for p, q in product((1, 2, 4, 8), (1, 2, 4, 8, 16))]
    cut = n - n // 5
    best = min(orders, key=lambda lags: _rmse(arx_free_run(u[:n], y[:n], cut, *lags), y[cut:n]))
    return arx_free_run(u, y, n, *best)


def free_runs(u: np.ndarray, y: np.ndarray, n: int, window: int, seed: int) -> dict[str, np.ndarray]:
    """Each model's outputs after the first `n` times, from the inputs alone."""
    runs = {"Linear ARX": _linear(u, y, n)}
    for name, size in {"Moving windows": None, "Input compression": 2}.items():
        runs[name] = moving_window(u[:n], y[:n], window, n_components=size, random_state=seed).predict(u)[n:]
    for units, (how, horizon) in product(("RBF", "sigmoid"), {"one step": 1, "rollout": 50}.items()):
        model = narx(u[:n], y[:n], units=units.lower(), horizon=horizon, random_state=seed)
        runs[f"NARX, {units}, {how}"] = model.predict(u, y[:n])[n:]
    return runs


def _tanks(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng, times = np.random.default_rng(seed), SETTINGS["tanks"]["times"]
    u = np.column_stack([random_steps(rng, times, 0.3, 1.5), random_steps(rng, times, 0.8, 1.4)])
    level = cascaded_tanks(*u.T)
    return u, level + SETTINGS["tanks"]["noise"] * rng.normal(size=times), level


def run() -> Result:
    days = r_table("fpp2", "elecdaily")
    weather, demand = days[["Temperature", "WorkDay"]].to_numpy(float), days["Demand"].to_numpy()

    def trial(key: Any, plant: str) -> dict[str, Any]:
        seed, n = seed_of(key), SETTINGS[plant]["training"]
        u, y, truth = _tanks(seed) if plant == "tanks" else (weather, demand, demand)
        runs = free_runs(u, y, n, SETTINGS[plant]["window"], seed)
        errors = {model: _rmse(outputs, truth[n:]) for model, outputs in runs.items()}
        return errors | {"runs": np.round([*runs.values(), y[n:]], 3)}

    table = run_trials(trial, {"plant": list(SETTINGS)}, SEEDS)
    models, plants = list(table.columns.drop(["plant", "seed", "runs"])), table.groupby("plant", sort=False)
    numbers = {plant: rows[models].to_dict("list") for plant, rows in plants}
    drawing = {
        plant: dict(zip([*models, "measured"], rows["runs"].iloc[0], strict=True)) for plant, rows in plants
    }
    data = {"elecdaily": fingerprint(weather, demand)}
    return Result(SETTINGS, SEEDS, numbers, drawing, data=data, tolerance=Tolerance(0.35, 0.005))
