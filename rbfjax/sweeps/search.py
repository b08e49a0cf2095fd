"""The front door: grid search, random search and successive halving."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import numpy as np
from jax.sharding import Mesh

from rbfjax import validation
from rbfjax._runtime.interrupts import step_limit
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.progress import reporting
from rbfjax.files import PathLike
from rbfjax.scale.devices import Devices, from_first_host, is_first_host, make_mesh
from rbfjax.sweeps.problem import SweepData
from rbfjax.sweeps.result import SweepResult
from rbfjax.sweeps.runner import Runner
from rbfjax.sweeps.schedule import ALL_ROWS, Progress, Trial, TrialPlan, halving_rounds, rank
from rbfjax.sweeps.settings import DEFAULT_GRID, Grid, complete, expand
from rbfjax.sweeps.store import Record, Store, open_store, read_store, stored_description

RANDOM_SETTINGS = 50
_BYTES_PER_TRIAL = 4000


def sweep(
    x: Any,
    y: Any,
    grid: Grid | None = None,
    *,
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
    """Cross-validate RBF networks over settings and seeds, and refit the best on all rows.

    Args:
        x: An array or a data frame. It is filled, encoded and standardized anew inside each fold.
        y: Numbers, with one column or several, or class labels.
        grid: For each name in `Settings`, a value, a list of values or a `scipy.stats` distribution. A list
            of grids is their union. Naming `learning_rate` or `optimizer` turns on 100 steps of training.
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
        out: A folder that keeps each finished trial. The same call then resumes.
        progress: Whether to show a bar (by default, on a terminal), or a function of (done, total).
        devices: The devices to spread trials over. The default is all, on all hosts.
        random_state: The seed of the folds and of random settings.
    """
    validation.one_of("search", search, ("grid", "random", "halving"))
    random_state = validation.count("random_state", random_state, minimum=0)
    if search == "random" and n_settings is None:
        n_settings = RANDOM_SETTINGS
    points = expand(DEFAULT_GRID if grid is None else grid, n_settings, random_state)
    mesh = make_mesh(devices)
    stored = from_first_host(stored_description(out if is_first_host(mesh) else None), mesh)
    if task == "auto" and stored.get("metric") == "R²" and np.asarray(y).dtype.kind == "f":
        task = "regression"  # Version 0.1 took 0.0 and 1.0 for a quantity, and a sweep goes on as it began.
    problem = SweepData(x, y, sample_weight, task, folds, groups, random_state)
    problem.resume_folds(stored)
    schedule = _schedule(problem, points, _seeds(seeds, random_state), halving=search == "halving")
    description = problem.fingerprints() | schedule._asdict()

    if not callable(progress):
        progress = is_first_host(mesh) and (sys.stderr.isatty() if progress is None else progress)
    with (
        _shared_store(out, description, mesh) as store,
        reporting(progress, "Trials") as report,
        step_limit() as limit,
    ):
        runner = Runner(problem, schedule, refit, devices, limit)

        def run(trials: list[Trial]) -> Iterator[Record]:
            for record in runner.run(trials):
                store.add(record)
                yield record

        records = schedule.follow(store.records, run, report)
        ruled_out = _failed_refits(store.records)
        while True:
            ranking = rank(records, ruled_out)
            best = int(ranking.index[0])
            if ranking["diverged"].all():
                raise ValueError("Every setting diverged. Try lower learning rates, or steps=0.")
            model = runner.refit(best, schedule.seeds[0]) if refit else None
            if model is not None or not refit:
                return SweepResult.of(schedule, records, ranking, model)
            validation.warn(f"{points[best]} diverged on all the rows, so the next best is chosen.")
            store.add(Trial(best, runner.settings[best].steps, ALL_ROWS, schedule.seeds[0])._asdict())
            ruled_out.append(best)


def read(folder: PathLike) -> SweepResult:
    """The result of the finished sweep in a folder, without its model. The data are not needed."""
    description, stored = read_store(folder)
    schedule = TrialPlan(*(description[name] for name in TrialPlan._fields))

    def refuse(missing: list[Trial]) -> list[Record]:
        if missing:
            raise ValueError(f"The sweep in {folder} stopped after {len(stored):,} trials. Run it again.")
        return []

    records = schedule.follow(stored, refuse, lambda done, total: None)
    ranking = rank(records, _failed_refits(stored))
    if ranking["diverged"].all():
        raise ValueError(f"Every setting of the sweep in {folder} diverged.")
    return SweepResult.of(schedule, records, ranking, None)


def _failed_refits(stored: Sequence[Record]) -> list[int]:
    return [record["setting"] for record in stored if record["fold"] == ALL_ROWS]


def _seeds(seeds: Any, random_state: int) -> Sequence[int]:
    if not isinstance(seeds, Sequence | np.ndarray):
        return range(random_state, random_state + validation.count("seeds", seeds))
    validation.count("The number of seeds", len(seeds))
    return list(dict.fromkeys(validation.count("A seed", seed, minimum=0) for seed in seeds))


def _schedule(
    problem: SweepData, points: list[dict[str, Any]], seeds: Sequence[int], halving: bool
) -> TrialPlan:
    n_folds = len(problem.splits)
    n_trials = len(points) * len(seeds) * n_folds
    job = f"A sweep of {n_trials:,} trials"
    require_memory(_BYTES_PER_TRIAL * n_trials, job, "Use fewer settings or seeds.")

    settings = [complete(point, problem.classification) for point in points]
    fewest_rows = min(len(fitted) for fitted, _ in problem.splits)
    most_centers = max(one.n_centers for one in settings)
    if most_centers > fewest_rows:
        validation.warn(f"A fold's {fewest_rows} rows cannot place {most_centers} centers; using one a row.")
    possible = [one._asdict() | {"n_centers": min(one.n_centers, len(problem.rows))} for one in settings]
    n_rounds = halving_rounds(settings, len(seeds) * n_folds) if halving else 1
    return TrialPlan(points, possible, list(seeds), n_folds, n_rounds, problem.metric)


@contextmanager
def _shared_store(folder: PathLike | None, description: dict[str, Any], mesh: Mesh) -> Iterator[Store]:
    """The first host's store. The others get its records, or its refusal, so that none is left waiting."""
    if from_first_host(description, mesh) != description:
        raise ValueError("Every host must call sweep with the same data and settings.")
    with ExitStack() as stack:
        try:
            store = stack.enter_context(open_store(folder if is_first_host(mesh) else None, description))
        except (OSError, ValueError) as error:
            from_first_host(str(error), mesh)
            raise
        records = from_first_host(store.records, mesh)
        if isinstance(records, str):
            raise ValueError(records)
        yield store._replace(records=records)
