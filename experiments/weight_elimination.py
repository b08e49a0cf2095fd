"""Weight elimination finds a small network, drops an irrelevant input, and forecasts sunspots.

python -m experiments weight_elimination    (30 s)
"""

from typing import Any

import numpy as np

from experiments.datasets import sunspot_numbers
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import nested, run_trials, seed_of
from rbfjax.data.windows import lagged
from rbfjax.neural import Pruned, weight_elimination

SEEDS = list(range(5))
NOISE, DIVISOR = 0.05, 1535.0
PERIODS = [(1700, 1920), (1921, 1955), (1956, 1979), (1980, 2008)]
SUNSPOT_SETTINGS: dict[str, dict[str, Any]] = {
    "goal": {"activation": "sigmoid", "w0": 1.0, "goal": 0.082 * DIVISOR},
    "paper": {"activation": "sigmoid", "w0": 1.0},
    "default": {},
}
PUBLISHED = {"arv": [0.082, 0.086, 0.35, None], "units": 3}


def teacher(x: np.ndarray) -> np.ndarray:
    """Two tanh units, on the first two inputs alone."""
    return np.tanh(2 * x[:, 0] + x[:, 1]) - np.tanh(x[:, 0] - 2 * x[:, 1] + 0.5)


def _size(model: Pruned) -> dict[str, int]:
    first = model.network.weights[0]
    return {"inputs": len(model.inputs), "units": first.shape[1]}


def _shrink(n_inputs: int, seed: int) -> tuple[dict[str, float], dict[str, Any]]:
    rng = np.random.default_rng(seed)
    x, fresh = rng.uniform(-1, 1, (200, n_inputs)), rng.uniform(-1, 1, (1000, n_inputs))
    model = weight_elimination(x, teacher(x) + NOISE * rng.normal(size=len(x)), 5, random_state=seed)
    path = {
        "penalties": model.penalties,
        "weights": [np.round(weights, 4) for weights in model.path.weights],
        "kept": model.training.best_epoch,
        "deletions": [deletion for deletion in model.deletions if deletion.kind != "weight"],
    }
    return _size(model) | {"rmse": np.sqrt(np.mean((model.predict(fresh) - teacher(fresh)) ** 2))}, path


def _sunspots(years: np.ndarray, spots: np.ndarray) -> dict[str, Any]:
    x, y, years = lagged(spots, range(1, 13)), spots[12:], years[12:]
    periods = [(years >= first) & (years <= last) for first, last in PERIODS]

    def arv(predicted: np.ndarray) -> list[float]:
        return [np.mean((predicted - y)[period] ** 2) / DIVISOR for period in periods]

    fitted, design = periods[0], np.column_stack([x, np.ones(len(x))])
    scores: dict[str, Any] = {
        "published": PUBLISHED,
        "linear": arv(design @ np.linalg.lstsq(design[fitted], y[fitted])[0]),
    }

    def trial(key: Any, settings: dict[str, Any]) -> dict[str, Any]:
        model = weight_elimination(x[fitted], y[fitted], 8, random_state=seed_of(key), **settings)
        return _size(model) | {"arv": arv(model.predict(x))}

    table = run_trials(trial, {"settings": SUNSPOT_SETTINGS}, SEEDS)
    return scores | nested(table, ["inputs", "units", "arv"], "settings")


def run() -> Result:
    years, spots = sunspot_numbers()
    runs = {f"{n_inputs}-5-1": [_shrink(n_inputs, seed) for seed in SEEDS] for n_inputs in (2, 3)}
    return Result(
        {"noise": NOISE, "divisor": DIVISOR, "periods": PERIODS, "sunspots": SUNSPOT_SETTINGS},
        SEEDS,
        {name: [scores for scores, _ in found] for name, found in runs.items()}
        | {"sunspots": _sunspots(years, spots)},
        {name: found[0][1] for name, found in runs.items()},
        data={"sunspots": fingerprint(spots)},
        tolerance=Tolerance(0.35, 0.01),
    )
