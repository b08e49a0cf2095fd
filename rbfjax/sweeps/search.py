"""The front door: grid search, random search and successive halving."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from rbfjax import validation
from rbfjax._runtime.interrupts import step_limit
from rbfjax._runtime.progress import Progress
from rbfjax.files import PathLike
from rbfjax.objective import DEFAULT_RIDGE
from rbfjax.scale.devices import Devices, from_host, is_first_host, make_mesh
from rbfjax.sweeps.engine import InPython, list_seeds, open_ledger, same_on_all_hosts
from rbfjax.sweeps.grid import Grid, Point, labels, values
from rbfjax.sweeps.identity import Identity
from rbfjax.sweeps.problem import SweepData
from rbfjax.sweeps.result import SweepResult
from rbfjax.sweeps.runner import Runner
from rbfjax.sweeps.schedule import ALL_ROWS, Trial, TrialPlan, halving_rounds, rank
from rbfjax.sweeps.settings import DEFAULT_GRID, Settings, complete, expand, placeable
from rbfjax.sweeps.store import Description, Record, read_store, stored_description
from rbfjax.sweeps.studies import Job, StudyResult

RANDOM_SETTINGS = 50


def sweep(
    x: Any,
    y: Any,
    grid: Grid | None = None,
    *,
    estimator: Any = None,
    scoring: Any = None,
    search: Literal["grid", "random", "halving"] = "grid",
    n_settings: int | None = None,
    folds: Any = 5,
    groups: Any = None,
    seeds: int | Sequence[int] = 1,
    task: Literal["auto", "regression", "classification"] = "auto",
    sample_weight: Any = None,
    refit: bool = True,
    out: PathLike | None = None,
    progress: bool | Progress | None = None,
    devices: Devices = None,
    random_state: int = 0,
) -> SweepResult:
    """Cross-validate RBF networks, or any estimator, over settings and seeds, and refit the best.

    Args:
        x: An array or a data frame. It is filled, encoded and standardized anew inside each fold.
        y: Numbers, with one column or several, or class labels.
        grid: For each argument of `init` or `train`, a value, a list, a dict of named values or a
            `scipy.stats` distribution. A list of grids is their union. Naming an argument of `train`, such
            as `learning_rate` or `learn`, turns on 100 steps of training.
        estimator: Sweep this in place of single networks. The grid then names its parameters.
        scoring: The name of a scikit-learn scorer, a scorer, or a function of (y_true, y_pred). The default
            is accuracy or R².
        search: "grid" tries every combination, and "random" draws `n_settings`. "halving" starts all with
            few steps (or, without training, few folds) and carries the best third into each next round.
        n_settings: Draw this many settings at random; 50 for "random".
        folds: A number of shuffled folds, a share of rows to hold out once, a scikit-learn splitter, or a
            list of (training rows, held-out rows).
        groups: A label for each row. Rows with the same label stay in the same fold.
        seeds: How many seeds each setting runs with in each fold, counting from `random_state`, or a list.
        task: By default, targets are classes if they are not numbers or take only a few integer values.
        sample_weight: One weight for each row, for fitting and for scoring.
        refit: Whether to fit the best settings on all the rows.
        out: A folder that keeps each finished trial. A later call runs only those that it lacks.
        progress: Whether to show a bar (by default, on a terminal), or a function of (done, total).
        devices: The devices to spread trials over. The default is all, on all hosts.
        random_state: The seed of the folds and of random settings.
    """
    validation.one_of("search", search, ("grid", "random", "halving"))
    random_state = validation.count("random_state", random_state, minimum=0)
    if search == "random" and n_settings is None:
        n_settings = RANDOM_SETTINGS
    if estimator is None:
        points = expand(DEFAULT_GRID if grid is None else grid, n_settings, random_state)
    else:
        from rbfjax.sweeps import estimator as estimators  # scikit-learn takes a second to import.

        own_task = estimators.task_of(estimator)
        task = own_task if task == "auto" else task  # type: ignore[assignment]
        points = estimators.expand(estimator, {} if grid is None else grid, n_settings, random_state)
    mesh = make_mesh(devices)
    stored = from_host(stored_description(out if is_first_host(mesh) else None), mesh)
    if task == "auto" and stored.get("metric") == "R²" and np.asarray(y).dtype.kind == "f":
        task = "regression"  # Version 0.1 took 0.0 and 1.0 for a quantity, and a sweep goes on as it began.
    problem = SweepData(x, y, sample_weight, task, folds, groups, random_state, scoring)
    problem.resume_folds(stored)
    n_folds, shown = len(problem.splits), list(map(labels, points))
    seeds = list_seeds(seeds, len(points) * n_folds, random_state)
    settings = _settings(problem, points, stored) if estimator is None else []
    filled = [labels(one._asdict()) for one in settings] or [{"steps": 0}] * len(points)
    n_rounds = halving_rounds(filled, len(seeds) * n_folds) if search == "halving" else 1
    schedule = TrialPlan(shown, filled, seeds, n_folds, n_rounds, problem.metric)
    facts = {"kind": "sweep"} | problem.fingerprints() | {"metric": problem.metric}
    same_on_all_hosts(facts | schedule._asdict(), mesh)
    if "kind" not in stored and stored and estimator is not None:
        raise ValueError(f"{out} holds a sweep of networks, not of an estimator. Choose another folder.")

    identity = Identity(out, facts, {"estimator": estimator, "scoring": scoring}, points, plan=schedule)
    with open_ledger(identity, Trial.of, progress, mesh) as ledger, step_limit() as limit:
        in_python = InPython(mesh)
        runner: Any = (
            Runner(problem, settings, schedule, refit, devices, limit)
            if estimator is None
            else estimators.EstimatorRunner(problem, estimator, points, in_python)
        )
        records = schedule.follow(partial(ledger.finish, runner.run))
        in_python.tell_failures(records)
        while True:
            ranking = rank(records, _failed_refits(ledger.records, seeds[0]))
            best = int(ranking.index[0])
            if ranking["diverged"].all():
                raise ValueError(
                    "Every setting diverged, or had no finite score. Try lower learning rates, or steps=0."
                )
            model = runner.refit(best, seeds[0]) if refit else None
            if model is not None or not refit:
                result = SweepResult.of(schedule, records, ranking, model)
                return dataclasses.replace(result, best=values(points[best]))
            validation.warn(f"{shown[best]} diverged on all the rows, so the next best is chosen.")
            ledger.keep(Trial(best, filled[best]["steps"], ALL_ROWS, seeds[0])._asdict())


def read(folder: PathLike) -> Any:
    """The `SweepResult` of a folder's latest call, without its model, or the `StudyResult` of all its trials.

    Neither the data nor the code is needed.
    """
    description, stored = read_store(folder)
    if description.get("kind") == "study":
        return StudyResult.of(list({Job.of(record): record for record in stored}.values()), stored)
    schedule = TrialPlan(*(description[name] for name in TrialPlan._fields))
    known = {Trial.of(record): record for record in stored}
    try:
        records = schedule.follow(lambda trials, total: [known[trial] for trial in trials])
    except KeyError:
        raise ValueError(
            f"The sweep in {folder} stopped after {len(stored):,} trials. Run it again."
        ) from None
    ranking = rank(records, _failed_refits(stored, schedule.seeds[0]))
    if ranking["diverged"].all():
        raise ValueError(f"Every setting of the sweep in {folder} diverged.")
    return SweepResult.of(schedule, records, ranking, None)


def _failed_refits(stored: Sequence[Record], seed: int) -> list[int]:
    return [record["setting"] for record in stored if (record["fold"], record["seed"]) == (ALL_ROWS, seed)]


def _settings(problem: SweepData, points: list[Point], stored: Description) -> list[Settings]:
    pairs = zip(stored.get("grid", []), stored.get("settings", []), strict=True)
    if any("ridge" not in point and old.get("ridge") and old["loss"] != "mse" for point, old in pairs):
        # Version 0.1 had one default ridge for all losses, and a sweep goes on as it began.
        points = [{"ridge": DEFAULT_RIDGE} | point for point in points]
    settings = [complete(point, problem.classification) for point in points]
    fewest_rows = min(len(fitted) for fitted, _ in problem.splits)
    most_centers = max((one.n_centers for one in settings if isinstance(one.centers, str)), default=0)
    if most_centers > fewest_rows:
        validation.warn(f"A fold's {fewest_rows} rows cannot place {most_centers} centers; using one a row.")
    return [one._replace(n_centers=placeable(one, len(problem.rows))) for one in settings]
