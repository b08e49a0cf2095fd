"""Weight elimination finds a small network, drops an irrelevant input, and forecasts sunspots.

python -m experiments weight_elimination    (20 s)
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from experiments.datasets import sunspot_numbers
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import nested, run_trials, seed_of
from rbfjax import mlp
from rbfjax.data.windows import lagged
from rbfjax.mlp import MLP
from rbfjax.neural import Pruned, weight_elimination
from rbfjax.neural.weight_elimination import delete_dead, elimination_penalty

SEEDS = list(range(10))
NOISE, DIVISOR = 0.05, 1535.0
PERIODS = [(1700, 1920), (1921, 1955), (1956, 1979), (1980, 2008)]
UNITS, FOLDS = 8, 4
# Values are divided by `unit`, which puts them between 0 and 1. A weight below `dead` counts as gone.
PAPER = {"unit": 191.2, "learning_rate": 0.1, "momentum": 0.98, "start": 0.3, "dead": 0.02}
# The goal is an ARV, and `rise` is λ's step. Blocked cross-validation on the training years chooses.
GRID: dict[str, list[Any]] = {"goal": [0.08, 0.1], "rise": [2e-8, 5e-8, 2e-7], "epochs": [10_000, 30_000]}
PUBLISHED = {"arv": [0.082, 0.086, 0.35, None], "units": 3}


def teacher(x: np.ndarray) -> np.ndarray:
    """Two tanh units, on the first two inputs alone."""
    return np.tanh(2 * x[:, 0] + x[:, 1]) - np.tanh(x[:, 0] - 2 * x[:, 1] + 0.5)


def _size(model: Pruned) -> dict[str, int]:
    first = model.network.weights[0]
    return {"inputs": len(model.inputs), "units": first.shape[1]}


def _shrink(key: Array, n_inputs: int) -> dict[str, Any]:
    seed = seed_of(key)
    rng = np.random.default_rng(seed)
    x, fresh = rng.uniform(-1, 1, (200, n_inputs)), rng.uniform(-1, 1, (1000, n_inputs))
    model = weight_elimination(x, teacher(x) + NOISE * rng.normal(size=len(x)), 5, random_state=seed)
    first, second = (np.round(weights, 4) for weights in model.path.weights)
    path = {"penalties": model.penalties, "first": first, "second": second, "kept": model.training.best_epoch}
    return _size(model) | {"rmse": np.sqrt(np.mean((model.predict(fresh) - teacher(fresh)) ** 2))} | path


@jax.jit
def as_published(key: Array, x: Array, y: Array, weight: Array, goal: float, rise: float, epochs: int) -> MLP:
    """Backpropagation from small weights, while λ creeps up unless the error is above the goal and rising."""
    optimizer = optax.sgd(PAPER["learning_rate"], PAPER["momentum"])

    def cost(network: MLP, penalty: Array) -> tuple[Array, Array]:
        error = jnp.average((mlp.apply(network, x)[:, 0] - y) ** 2, weights=weight)
        return error + penalty * elimination_penalty(network), error

    def epoch(_: int, carry: Any) -> Any:
        network, state, penalty, last, average = carry
        gradient, error = jax.grad(cost, has_aux=True)(network, penalty)
        updates, state = optimizer.update(gradient, state)
        average += 0.01 * (error - average)
        lowered = jnp.where(error < average, jnp.maximum(penalty - rise, 0), 0.9 * penalty)
        penalty = jnp.where(error < jnp.maximum(goal, last), penalty + rise, lowered)
        return optax.apply_updates(network, updates), state, penalty, error, average

    start = mlp.init(key, (x.shape[1], UNITS, 1), "sigmoid", scale=PAPER["start"])
    return jax.lax.fori_loop(0, epochs, epoch, (start, optimizer.init(start), 0.0, 1.0, 1.0))[0]


def _sunspots(years: np.ndarray, spots: np.ndarray) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each method's scores, and the settings that the training years chose for the paper's."""
    x, y, years = lagged(spots, range(1, 13)), spots[12:], years[12:]
    periods = np.array([(years >= first) & (years <= last) for first, last in PERIODS])
    fitted, design, unit = periods[0], np.column_stack([x, np.ones(len(x))]), PAPER["unit"]
    folds = np.arange(fitted.sum()) * FOLDS // fitted.sum()

    def arv(predicted: Any) -> Any:
        return ((predicted - y) ** 2 * periods).sum(axis=1) / periods.sum(axis=1) / DIVISOR

    def fit(key: Array, weight: Any, goal: float, rise: float, epochs: int) -> MLP:
        rows = x[fitted] / unit, y[fitted] / unit, weight
        return as_published(key, *rows, goal * DIVISOR / unit**2, rise, jnp.int32(epochs))

    def validation(key: Array, fold: int, **settings: Any) -> dict[str, Array]:
        network = fit(key, 1.0 * (folds != fold), **settings)
        errors = (unit * mlp.apply(network, x[fitted] / unit)[:, 0] - y[fitted]) ** 2
        return {"arv": jnp.average(errors, weights=1.0 * (folds == fold)) / DIVISOR}

    tried = run_trials(validation, GRID | {"fold": range(FOLDS)}, SEEDS[:2]).groupby(list(GRID))["arv"].mean()
    chosen = dict(zip(GRID, tried.idxmin(), strict=True))

    def paper(key: Array) -> dict[str, Any]:
        network = fit(key, np.ones(len(folds)), **chosen)
        units = jnp.any(delete_dead(network, PAPER["dead"]).weights[1] != 0, axis=1).sum()
        return {"units": units, "arv": arv(unit * mlp.apply(network, x / unit)[:, 0])}

    def default(key: Array) -> dict[str, Any]:
        model = weight_elimination(x[fitted], y[fitted], UNITS, random_state=seed_of(key))
        return {"units": _size(model)["units"], "arv": arv(model.predict(x))}

    table = run_trials(
        lambda key, method: method(key), {"method": {"paper": paper, "default": default}}, SEEDS
    )
    linear = arv(design @ np.linalg.lstsq(design[fitted], y[fitted])[0])
    scores = {"published": PUBLISHED, "linear": linear} | nested(table, ["units", "arv"], "method")
    return scores, chosen | {"arv": tried.min()}


def run() -> Result:
    years, spots = sunspot_numbers()
    small = run_trials(_shrink, {"n_inputs": {"2-5-1": 2, "3-5-1": 3}}, SEEDS, compile=False)
    paths = nested(small, ["penalties", "first", "second", "kept"], "n_inputs")
    scores, chosen = _sunspots(years, spots)
    return Result(
        {"noise": NOISE, "divisor": DIVISOR, "periods": PERIODS, "paper": PAPER, "grid": GRID},
        SEEDS,
        nested(small, ["inputs", "units", "rmse"], "n_inputs") | {"sunspots": scores},
        {"paths": {name: found[0] for name, found in paths.items()}, "chosen": chosen},
        data={"sunspots": fingerprint(spots)},
        tolerance=Tolerance(0.35, 0.01),
    )
