"""The front door: grid search, random search and successive halving."""

import hashlib
import json
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

import rbfjax
from rbfjax import validation
from rbfjax.files import PathLike
from rbfjax.scale.devices import Devices, from_first_host, is_first_host, make_mesh
from rbfjax.sweeps.problem import Problem
from rbfjax.sweeps.result import SweepResult, rank
from rbfjax.sweeps.runner import Runner, Trial
from rbfjax.sweeps.settings import DEFAULT_GRID, Grid, Settings, complete, expand
from rbfjax.sweeps.store import Record, open_store

Progress = Callable[[int, int], Any]

RANDOM_SETTINGS = 50
# Each round of halving keeps one setting in this many, and gives it this many times the effort.
_FACTOR = 3
_FEWEST_STEPS = 10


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
    if isinstance(seeds, Sequence | np.ndarray):
        seeds = list(dict.fromkeys(validation.count("A seed", seed, minimum=0) for seed in seeds))
    else:
        seeds = range(random_state, random_state + validation.count("seeds", seeds))
    validation.count("The number of seeds", len(seeds))
    n_settings = RANDOM_SETTINGS if search == "random" and n_settings is None else n_settings
    points = expand(DEFAULT_GRID if grid is None else grid, n_settings, random_state)
    problem = Problem(x, y, sample_weight, task, folds, groups, random_state)
    settings = _fitting([complete(point, problem.classes is not None) for point in points], problem)
    n_trials = len(settings) * len(seeds) * len(problem.splits)
    validation.require_memory(
        4e3 * n_trials, f"A sweep of {n_trials:,} trials", "Use fewer settings or seeds."
    )

    repeats = [(fold, seed) for seed in seeds for fold in range(len(problem.splits))]
    rounds = _rounds(settings, len(repeats)) if search == "halving" else [(len(settings), 1.0)]
    runner = Runner(problem, settings, len(seeds), halving=len(rounds) > 1, refit=refit, devices=devices)
    description = {
        "data": problem.fingerprint,
        "folds": _digest(
            np.concatenate([np.append(part, -1) for split in problem.splits for part in split]).tobytes()
        ),
        "settings": _digest(json.dumps([settings, rounds]).encode()),
        "seeds": list(seeds),
        "code (another version of rbfjax)": rbfjax.__version__,
    }
    mesh = make_mesh(devices)
    if from_first_host(description, mesh) != description:
        raise ValueError("Every host must call sweep with the same data and settings.")
    first = is_first_host(mesh)
    with (
        open_store(out if first else None, description) as (stored, keep),
        _reporting(progress, first) as report,
    ):
        records = _search(runner, rounds, repeats, from_first_host(stored, mesh), keep, report)
    return _conclude(runner, points, records, seeds[0] if refit else None)


def _fitting(settings: list[Settings], problem: Problem) -> list[Settings]:
    """The settings with no more centers than there are rows."""
    fewest, most = min(len(fitted) for fitted, _ in problem.splits), max(one.n_centers for one in settings)
    if most > fewest:
        warnings.warn(
            f"A fold's {fewest} rows cannot place {most} centers; using one for each row.", stacklevel=3
        )
    return [one._replace(n_centers=min(one.n_centers, len(problem.rows))) for one in settings]


def _rounds(settings: Sequence[Settings], n_repeats: int) -> list[tuple[int, float]]:
    """For each round of halving, how many settings run, and with what share of the full effort."""
    steps = max(one.steps for one in settings)
    divisible = min(steps / _FEWEST_STEPS if steps else 2 * n_repeats - 1, len(settings) / 2)
    last = int(math.log(max(divisible, 1), _FACTOR) + 1e-9)
    return [(math.ceil(len(settings) / _FACTOR**k), 1 / _FACTOR ** (last - k)) for k in range(last + 1)]


def _search(
    runner: Runner,
    rounds: Sequence[tuple[int, float]],
    repeats: Sequence[tuple[int, int]],
    stored: Sequence[Record],
    keep: Callable[[Record], Any],
    report: Progress,
) -> list[Record]:
    """The records of every round. Trials that are stored, or that an earlier round ran, do not run again."""
    settings, trained = runner.settings, any(one.steps for one in runner.settings)
    known = {Trial.of(record): record for record in stored}
    repeated = [repeats if trained else repeats[: math.ceil(share * len(repeats))] for _, share in rounds]
    total = sum(size * len(used) for (size, _), used in zip(rounds, repeated, strict=True))
    order, records = list(range(len(settings))), list[Record]()
    for number, ((size, share), used) in enumerate(zip(rounds, repeated, strict=True)):
        trials = [
            Trial(i, math.ceil(share * settings[i].steps), *repeat)
            for i in sorted(order[:size])
            for repeat in used
        ]
        missing = [trial for trial in trials if trial not in known]
        done = len(records) + len(trials) - len(missing)
        report(done, total)
        for count, record in enumerate(runner.run(missing), done + 1):
            keep(record)
            known[Trial.of(record)] = record
            report(count, total)
        records += [known[trial] | {"round": number} for trial in trials]
        order = rank(records).index.tolist()
    return records


def _conclude(
    runner: Runner, points: list[dict[str, Any]], records: list[Record], seed: int | None
) -> SweepResult:
    """The result, with the best setting that diverges neither in a fold nor, given a seed, on all rows."""
    ranking = rank(records)
    while not ranking["diverged"].iloc[0]:
        best = int(ranking.index[0])
        model = None if seed is None else runner.refit(best, seed)
        if model is not None or seed is None:
            return SweepResult.of(points, runner.settings, records, ranking, runner.problem.metric, model)
        warnings.warn(f"{points[best]} diverged on all the rows, so the next best is chosen.", stacklevel=3)
        ranking.loc[best, ["diverged", "score"]] = [True, np.nan]
        ranking = ranking.sort_values("diverged", kind="stable")
    raise ValueError("Every setting diverged. Try lower learning rates, or steps=0 for no training.")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@contextmanager
def _reporting(progress: bool | Progress | None, first_host: bool) -> Iterator[Progress]:
    if callable(progress):
        yield progress
    elif first_host and (progress or (progress is None and sys.stderr.isatty())):
        from rich import console
        from rich import progress as bars

        columns = *bars.Progress.get_default_columns(), bars.MofNCompleteColumn()
        with bars.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task("Trials", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
    else:
        yield lambda done, total: None
