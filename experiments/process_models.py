"""Moving-window, input-compression and recurrent networks in free run, against a linear ARX model.

python -m experiments process_models    (1 min)
"""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from experiments.datasets import r_table
from experiments.plants import arx_free_run, cascaded_tanks, random_steps
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import nested, run_trials, seed_of
from rbfjax.neural import moving_window, narx

SEEDS = [0, 1, 2]
SETTINGS: dict[str, Any] = {
    "tanks": {"times": 1500, "training": 1000, "noise": 0.1, "window": 16},
    "electricity": {"training": 273, "window": 4},
}


def _rmse(a: np.ndarray, b: np.ndarray) -> float:
    """Capped, because the size of an unstable run differs from one machine to the next."""
    return np.fmin(np.sqrt(np.mean((a - b) ** 2)), 1000.0)


def _linear(u: np.ndarray, y: np.ndarray, n: int, **_: int) -> np.ndarray:
    """ARX, with the orders whose free run is best on the last fifth of the training times."""
    orders = [(list(range(1, p + 1)), list(range(q))) for p, q in product((1, 2, 4, 8), (1, 2, 4, 8, 16))]
    cut = n - n // 5
    best = min(orders, key=lambda lags: _rmse(arx_free_run(u[:n], y[:n], cut, *lags), y[cut:n]))
    return arx_free_run(u, y, n, *best)


def _windows(u: np.ndarray, y: np.ndarray, n: int, window: int, **options: Any) -> np.ndarray:
    return moving_window(u[:n], y[:n], window, **options).predict(u)[n:]


def _recurrent(u: np.ndarray, y: np.ndarray, n: int, window: int, **options: Any) -> np.ndarray:
    return narx(u[:n], y[:n], **options).predict(u, y[:n])[n:]


# Each gives its outputs after the first `n` times, from the inputs alone.
MODELS: dict[str, Any] = {
    "Linear ARX": _linear,
    "Moving windows": _windows,
    "Input compression": partial(_windows, n_components=2),
    "NARX, RBF, one step": partial(_recurrent, units="rbf", horizon=1),
    "NARX, RBF, rollout": partial(_recurrent, units="rbf", horizon=50),
    "NARX, sigmoid, one step": partial(_recurrent, units="sigmoid", horizon=1),
    "NARX, sigmoid, rollout": partial(_recurrent, units="sigmoid", horizon=50),
}


def _tanks(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng, times = np.random.default_rng(seed), SETTINGS["tanks"]["times"]
    u = np.column_stack([random_steps(rng, times, 0.3, 1.5), random_steps(rng, times, 0.8, 1.4)])
    level = cascaded_tanks(*u.T)
    return u, level + SETTINGS["tanks"]["noise"] * rng.normal(size=times), level


def run() -> Result:
    days = r_table("fpp2", "elecdaily")
    weather, demand = days[["Temperature", "WorkDay"]].to_numpy(float), days["Demand"].to_numpy()

    def trial(key: Any, plant: str, model: Any) -> dict[str, Any]:
        seed, n = seed_of(key), SETTINGS[plant]["training"]
        u, y, truth = _tanks(seed) if plant == "tanks" else (weather, demand, demand)
        outputs = model(u, y, n, window=SETTINGS[plant]["window"], random_state=seed)
        return {"error": _rmse(outputs, truth[n:]), "run": np.round(outputs, 3), "measured": y[n:].round(3)}

    table = run_trials(trial, {"plant": list(SETTINGS), "model": MODELS}, SEEDS)
    numbers = nested(table, "error", "plant", "model")
    drawing = {
        plant: dict(zip(rows["model"], rows["run"], strict=True)) | {"measured": rows["measured"].iloc[0]}
        for plant, rows in table[table["seed"] == SEEDS[0]].groupby("plant", sort=False)
    }
    data = {"elecdaily": fingerprint(weather, demand)}
    return Result(SETTINGS, SEEDS, numbers, drawing, data=data, tolerance=Tolerance(0.35, 0.005))
