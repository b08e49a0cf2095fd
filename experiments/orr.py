"""Orr's methods choose their own complexity; selection matches a Gaussian process on Hermite with few units.

python -m experiments orr    (about 1 min)
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from experiments.problems import circuit, hermite
from experiments.results import Result, Tolerance
from experiments.trials import nested, run_trials, seed_of
from rbfjax.classic import forward_selection, global_ridge, local_ridge, tree_rbf

SEEDS = range(100, 110)
PROBLEMS: dict[str, Any] = {"Hermite": hermite, "Impedance": circuit, "Phase": partial(circuit, phase=True)}


def gaussian_process(x: np.ndarray, y: np.ndarray) -> Any:
    kernel = ConstantKernel() * RBF(np.ones(x.shape[1])) + WhiteKernel(0.1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y)


METHODS: dict[str, Callable[..., Any]] = {
    "Global ridge, leave-one-out": global_ridge,
    "Global ridge, GCV": partial(global_ridge, criterion="gcv"),
    "Global ridge, BIC": partial(global_ridge, criterion="bic"),
    "Global ridge, marginal likelihood": partial(global_ridge, criterion="evidence"),
    "Local ridge": local_ridge,
    "Forward selection": forward_selection,
    "Regression tree centers": tree_rbf,
    "scikit-learn Gaussian process": gaussian_process,
    "scikit-learn random forest": lambda x, y: RandomForestRegressor(min_samples_leaf=5, random_state=0).fit(
        x, y
    ),
}


def trial(key: Any, problem: Callable[..., Any], method: Callable[..., Any]) -> dict[str, float]:
    x, y, new, truth = problem(np.random.default_rng(seed_of(key)))
    model = method(x, y)
    error = np.sqrt(np.mean((model.predict(new) - truth) ** 2) / truth.var())
    return {"error": error} | ({"units": len(model.centers)} if hasattr(model, "centers") else {})


def run() -> Result:
    table = run_trials(trial, {"problem": PROBLEMS, "method": METHODS}, SEEDS)
    errors, units = (
        nested(table.dropna(subset=name), name, "problem", "method") for name in ("error", "units")
    )

    x, y, new, truth = hermite(np.random.default_rng(SEEDS[0]))
    selected, grid = forward_selection(x, y), new[::5]
    drawing: dict[str, Any] = {
        "x": x.ravel(),
        "y": y,
        "grid": grid.ravel(),
        "truth": truth[::5],
        "fit": selected.predict(grid),
    }
    drawing |= {
        "centers": selected.centers.ravel(),
        "path": global_ridge(x, y).path,
        "errors": errors,
        "units": units,
    }
    return Result(
        settings={"methods": list(METHODS)},
        seeds=list(SEEDS),
        numbers={
            problem: {name: np.mean(e) for name, e in scores.items()} for problem, scores in errors.items()
        },
        drawing=drawing,
        tolerance=Tolerance(0.1),
    )
