"""Run a sweep's trials on an estimator with scikit-learn's interface."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils.validation import has_fit_parameter

from rbfjax.sweeps import grid as grids
from rbfjax.sweeps.engine import InPython
from rbfjax.sweeps.problem import DIVERGED, SweepData
from rbfjax.sweeps.schedule import Trial
from rbfjax.sweeps.settings import refuse_unknown
from rbfjax.sweeps.store import FAILURE, Record


def task_of(estimator: Any) -> str:
    """What an estimator says that it is for."""
    clone(estimator)  # Refuses anything else.
    return (
        "classification" if is_classifier(estimator) else "regression" if is_regressor(estimator) else "auto"
    )


def expand(estimator: Any, grid: grids.Grid, n_settings: int | None, random_state: int) -> list[grids.Point]:
    """The grid's points, whose names must be the estimator's parameters."""
    known = list(estimator.get_params())

    def checked(name: str, value: Any) -> Any:
        if "__" not in name:  # A step that the grid puts into a pipeline brings parameters of its own.
            refuse_unknown(name, known, type(estimator).__name__)
        return value

    return grids.expand(grid, checked, n_settings, random_state)


class EstimatorRunner:
    """Fits a clone for each trial. The seed goes to each `random_state` that the grid does not name."""

    def __init__(
        self, problem: SweepData, estimator: Any, points: list[grids.Point], in_python: InPython
    ) -> None:
        self.problem, self.estimator, self.points, self._in_python = problem, estimator, points, in_python

    def run(self, trials: Sequence[Trial]) -> Iterator[Record]:
        """Each trial's scores, as it finishes. One that fails counts as diverged."""
        for trial, scores in self._in_python(self._scores, trials):
            yield trial._asdict() | (DIVERGED if FAILURE in scores else {}) | scores

    def refit(self, setting: int, seed: int) -> Any:
        """The estimator with a setting, on all the rows."""
        return self._fit(setting, seed, self.problem.rows)

    def _fit(self, setting: int, seed: int, rows: np.ndarray) -> Any:
        problem, given = self.problem, clone(grids.values(self.points[setting]), safe=False)
        model = clone(self.estimator).set_params(**given)
        seeded = (name for name in model.get_params() if name.rpartition("__")[2] == "random_state")
        model.set_params(**{name: seed for name in seeded if name not in given})
        extras = (
            {"sample_weight": problem.given_weight[rows]} if (problem.given_weight[rows] != 1).any() else {}
        )
        if problem.given_groups is not None and has_fit_parameter(model, "groups"):
            extras["groups"] = problem.given_groups[rows]
        return model.fit(problem.take(rows), problem.labels(rows), **extras)

    def _scores(self, trial: Trial) -> Record:
        problem, split = self.problem, self.problem.splits[trial.fold]
        model = self._fit(trial.setting, trial.seed, split[0])
        errors, accuracies = zip(*(self._errors(model, rows) for rows in split), strict=True)
        return problem.scores(np.array(errors), np.array(accuracies), lambda: model, split)

    def _errors(self, model: Any, rows: np.ndarray) -> tuple[np.ndarray, float]:
        """The RMSE of each output or class probability, and the accuracy."""
        problem, accuracy = self.problem, np.nan
        x, y, weight = problem.take(rows), problem.targets(rows), problem.weight[rows]
        outputs = np.asarray(model.predict(x))
        if problem.classes is not None:
            accuracy = np.average(outputs == problem.labels(rows), weights=weight)
            outputs = 1.0 * (outputs[:, None] == problem.classes)
            if hasattr(model, "predict_proba"):
                outputs = model.predict_proba(x) @ (np.asarray(model.classes_)[:, None] == problem.classes)
        squares = (outputs.reshape(y.shape) - y).reshape(len(y), -1) ** 2
        return np.sqrt(np.average(squares, axis=0, weights=weight)), accuracy
