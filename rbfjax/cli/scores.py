"""How well a model does on rows that it was not fitted to, beside a guess that uses no inputs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rbfjax.cli.task import Task
from rbfjax.data.folds import hold_out
from rbfjax.data.repeats import copy_groups
from rbfjax.validation import warn


class HeldOutRows(NamedTuple):
    """Predictions for some rows of a task, and how those rows were kept from the fit."""

    rows: np.ndarray
    predicted: np.ndarray
    method: str


def split(task: Task, fraction: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows to fit on and rows to hold out. Groups, or copies, stay together, and the fit sees every class."""
    x = np.column_stack([pd.factorize(column)[0] for _, column in task.x.items()])
    y = pd.factorize(task.y)[0] if task.classification else np.asarray(task.y, float)
    groups = copy_groups(x, y) if task.groups is None else task.groups
    held = hold_out(groups, y if task.classification else None, fraction, seed)
    if task.sample_weight is not None:
        held &= task.sample_weight > 0
    if task.classification:
        held &= np.isin(task.y, task.y[~held])
    return np.flatnonzero(~held), np.flatnonzero(held)


def describe(task: Task, held: HeldOutRows, linear: float | None) -> list[str]:
    """The lines of the score table. `linear` is the score of a linear model, where one is known."""
    actual = task.y[held.rows]
    weight = None if task.sample_weight is None else task.sample_weight[held.rows]
    lines = [f"Held-out score, on {len(actual):,} rows ({held.method}):"]
    if task.classification:
        classes, codes = np.unique(task.y, return_inverse=True)
        commonest = classes[np.bincount(codes, task.sample_weight).argmax()]
        scores = {"this model": held.predicted == actual, "baseline: commonest class": actual == commonest}
        rows = {name: f"accuracy {np.average(right, weights=weight):.3f}" for name, right in scores.items()}
        losses = [np.average(~right, weights=weight) for right in scores.values()]
    else:
        mean = np.average(task.y, axis=0, weights=task.sample_weight)
        guesses = {"this model": held.predicted.reshape(actual.shape), "baseline: the mean": mean}
        rows = {name: _errors(actual, guess, weight) for name, guess in guesses.items()}
        losses = [np.average((actual - guess) ** 2, axis=0, weights=weight) for guess in guesses.values()]
    if linear is not None:
        rows["baseline: linear model"] = (
            f"accuracy {linear:.3f}" if task.classification else f"R2 {linear:6.3f}"
        )
    if np.all(losses[0] > losses[1]):
        warn("On held-out rows this model is worse than a constant guess.")
    return lines + [f"  {name:<27}{score}" for name, score in rows.items()]


def _errors(actual: np.ndarray, guess: np.ndarray, weight: np.ndarray | None) -> str:
    """R², averaged over the targets, and the root mean squared error of each."""
    error = np.atleast_1d(np.average((actual - guess) ** 2, axis=0, weights=weight))
    spread = np.average((actual - np.average(actual, axis=0, weights=weight)) ** 2, axis=0, weights=weight)
    r2 = f"{np.mean(1 - error / spread):6.3f}" if np.all(spread > 0) else "   n/a"
    return f"R2 {r2}   RMSE {', '.join(f'{value:.4g}' for value in np.sqrt(error))}"
