"""No line separates XOR, but two Gaussians make it separable (Minsky and Papert, 1969; Haykin, 1999).

python -m experiments xor    # a few seconds
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

import rbfjax
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import run_trials
from rbfjax import mlp
from rbfjax.neural import fire, perceptron_rule
from rbfjax.training import Descent, Fit, Stop, minimize

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)
Y = np.array([0, 1, 1, 0], np.float32)
FIXED_CENTERS = X[[0, 3]]
SEEDS = range(100)
STEPS = 1000
LEARNING_RATE = 0.05
GOAL = 0.01  # At this mean squared error no output is off by more than 0.2.

AXIS = np.linspace(-0.5, 1.5, 41, dtype=np.float32)
GRID = np.stack(np.meshgrid(AXIS, AXIS), axis=-1).reshape(-1, 2)

Outcome = dict[str, Any]


def outcome(trained: Descent | Fit, outputs: Array, surface: Array, **drawn: Any) -> Outcome:
    """Score the outputs on the four rows. `surface` holds values on `GRID`, above 0 for class 1."""
    return {
        "solved": trained.stop == Stop.GOAL,
        "steps": trained.steps,
        "right": jnp.sum((outputs.ravel() > 0.5) == Y),
        "surface": surface.reshape(len(AXIS), len(AXIS)),
        **drawn,
    }


def threshold_unit(features: Callable[[Any], Any], key: Array) -> Outcome:
    """Rosenblatt's rule on some features of the inputs."""
    hidden = features(X)
    descent = perceptron_rule(key, hidden, Y, epochs=STEPS)
    unit = descent.params
    line = jnp.append(unit.weights[0], unit.biases[0])
    return outcome(descent, fire(unit, hidden), mlp.apply(unit, features(GRID)), hidden=hidden, line=line)


def two_gaussians(x: Array) -> Array:
    return rbfjax.activations(rbfjax.make_basis(FIXED_CENTERS, spreads=1.0), x)


def learned_centers(key: Array) -> Outcome:
    """Two Gaussians that start anywhere in the unit square."""
    start = rbfjax.init(key, X, Y, centers=jax.random.uniform(key, (2, 2)), spread=1.0)
    fit = rbfjax.train(
        start,
        X,
        Y,
        optax.adam(LEARNING_RATE),
        STEPS,
        learn=("centers", "weights"),
        goal=GOAL,
        record_paths=True,
    )
    predict = partial(rbfjax.predict, fit.network)
    return outcome(fit, predict(X), predict(GRID) - 0.5, paths=fit.center_paths)


def backpropagation(hidden: int, key: Array) -> Outcome:
    """Tanh units and a linear output. The inputs are moved to ±1, which the initial weights assume."""

    def predict(network: mlp.MLP, x: Any) -> Array:
        return mlp.apply(network, 2 * x - 1)[:, 0]

    def loss(network: mlp.MLP) -> Array:
        return jnp.mean((predict(network, X) - Y) ** 2)

    descent = minimize(loss, mlp.init(key, (2, hidden, 1)), optax.adam(LEARNING_RATE), STEPS, goal=GOAL)
    return outcome(descent, predict(descent.params, X), predict(descent.params, GRID) - 0.5)


TRIALS: dict[str, Callable[[Array], Outcome]] = {
    "perceptron": partial(threshold_unit, jnp.asarray),
    "2 fixed Gaussians": partial(threshold_unit, two_gaussians),
    "2 learned centers": learned_centers,
    "MLP 2-2-1": partial(backpropagation, 2),
    "MLP 2-4-1": partial(backpropagation, 4),
}


def run() -> Result:
    table = run_trials(lambda key, method: method(key), {"method": TRIALS}, SEEDS)
    numbers, drawing = {}, {}
    for name, trials in table.groupby("method", sort=False):
        steps = trials["steps"][trials["solved"]]
        numbers[name] = {
            "percent_solved": 100 * trials["solved"].mean(),
            "percent_right": 100 * trials["right"].mean() / len(Y),
            "step_quartiles": np.percentile(steps, [25, 50, 75]) if len(steps) else None,
        }
        # Of the seeds with the most rows right, the picture shows the one with the median number of steps.
        best = trials[trials["right"] == trials["right"].max()].sort_values("steps", kind="stable")
        shown = best.iloc[len(best) // 2]
        drawn = {part: values.round(3) for part, values in shown.items() if np.ndim(values)}
        if "paths" in drawn:
            drawn["paths"] = drawn["paths"][: shown["steps"] + 1]
        drawing[name] = {"seed": shown["seed"], **drawn}
    return Result(
        settings={"steps": STEPS, "learning_rate": LEARNING_RATE, "goal": GOAL, "centers": FIXED_CENTERS},
        seeds=list(SEEDS),
        numbers=numbers,
        drawing={"x": X, "y": Y, "axis": AXIS, "methods": drawing},
        data={"xor": fingerprint(X, Y)},
        tolerance=Tolerance(relative=0.02, absolute=2),
    )
