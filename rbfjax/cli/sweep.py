"""``rbfjax sweep``: from a table to ranked settings and the best model."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rbfjax
from rbfjax import files
from rbfjax.cli import output
from rbfjax.cli.methods import parse_settings
from rbfjax.cli.options import Data, Drop, Goal, Keep, Seed, Target, TaskKind, Text, Weight

if TYPE_CHECKING:
    from rbfjax.cli.task import Task
    from rbfjax.sweeps import SweepResult

TRIALS, SUMMARY, LATEX, FIGURE, MODEL = WRITTEN = (
    "trials.csv",
    "summary.csv",
    "summary.tex",
    "sweep.png",
    "best.rbf",
)


class Search(StrEnum):
    """Which settings are tried, and for how long."""

    grid = "grid"
    random = "random"
    halving = "halving"


def sweep(
    data: Data,
    target: Target,
    out: Annotated[Path | None, typer.Option(help="A folder for the results. Running again resumes.")] = None,
    grid: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUES",
            help="A setting to vary, as in n_centers=16,32,64, or a range to draw from, as in ridge=1e-4..1.",
        ),
    ] = None,
    search: Annotated[
        Search, typer.Option(help="halving gives more effort to better settings.")
    ] = Search.grid,
    scoring: Annotated[
        str | None, typer.Option(metavar="NAME", help="A scikit-learn scorer, such as roc_auc.")
    ] = None,
    settings: Annotated[int | None, typer.Option(min=1, help="Draw this many settings at random.")] = None,
    folds: Annotated[int, typer.Option(min=2, help="The number of folds.")] = 5,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each setting in each fold.")] = 1,
    group: Annotated[str | None, typer.Option(metavar="COLUMN", help="Equal values share a fold.")] = None,
    task: TaskKind = Goal.auto,
    drop: Drop = None,
    keep: Keep = None,
    text: Text = None,
    weight: Weight = None,
    seed: Seed = 0,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Share the trials with the other tasks of srun or mpirun.")
    ] = False,
) -> None:
    """Cross-validate many settings on a table, and refit the best."""
    values = parse_grid(grid) if grid else None
    if settings is None and search != Search.random and any(".." in words for words in grid or ()):
        raise ValueError("A range is drawn from at random. Say how often, as in --settings 50.")
    if out:
        _check_folder(out, data)

    import jax

    from rbfjax.cli.task import read_task

    if distributed:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise ValueError(f"--distributed needs a launcher such as srun or mpirun: {error}") from None
    unused = [*(drop or ()), *filter(None, [group])]
    problem = read_task(data, target, task=task, drop=unused, keep=keep, text=text, weight=weight)
    if first := jax.process_index() == 0:
        output.say(problem)
    with output.progress("Running trials", total=1) as advance:
        reached: list[float] = []

        def progress(done: int, total: int) -> None:
            if done and not reached:
                output.note(f"Resuming: {done:,} of {total:,} trials are done.")
            advance(done / total - (reached.pop() if reached else 0))
            reached.append(done / total)

        result = rbfjax.sweep(
            problem.x,
            # Stored sweeps know the class 1.0 as 1.
            problem.y.astype(int) if problem.classification and problem.y.dtype.kind == "f" else problem.y,
            values,
            scoring=scoring,
            search=search.value,
            n_settings=settings,
            folds=folds,
            groups=problem.table.text(problem.table.find(group)) if group else None,
            seeds=seeds,
            task="classification" if problem.classification else "regression",
            sample_weight=problem.sample_weight,
            out=out,
            progress=progress,
            random_state=seed,
        )
    if first:
        try:
            _write(result, problem, out) if out else output.note(
                "Nothing is saved. Give --out runs/ to keep it."
            )
        finally:
            output.say(result)
        if out:
            output.say(f"Wrote {', '.join(name for name in WRITTEN if (out / name).exists())} in {out}.")


def parse_grid(assignments: Sequence[str]) -> dict[str, Any]:
    """Read ``name=a,b,c`` as a list, and ``name=low..high`` as a distribution that is even in the logarithm.

    >>> parse_grid(["n-centers=8, 16", "kernel=gaussian", "spread=none,0.5"])
    {'n_centers': [8, 16], 'kernel': ['gaussian'], 'spread': [None, 0.5]}
    """
    grid: dict[str, Any] = {}
    for assignment in assignments:
        name, _, values = assignment.partition("=")
        ranged = ".." in values
        words = values.strip("[]() ").split(".." if ranged else ",")
        if not all(map(str.strip, words)):
            raise ValueError(f'--grid takes NAME=VALUES, as in --grid n_centers=16,32, not "{assignment}".')
        names, parsed = zip(*(parse_settings([f"{name}={word}"]).popitem() for word in words), strict=True)
        if names[0] in grid:
            raise ValueError(f"--grid names {names[0]} twice. Give all its values at once, with commas.")
        grid[names[0]] = _range(assignment, parsed) if ranged else list(parsed)
    return grid


def _range(assignment: str, ends: Sequence[Any]) -> Any:
    from scipy.stats import loguniform

    if len(ends) != 2 or not all(isinstance(end, int | float) for end in ends) or not 0 < ends[0] < ends[1]:
        raise ValueError(f'A range needs two rising, positive numbers, as in 1e-4..1, not "{assignment}".')
    return loguniform(*ends)


def _check_folder(out: Path, data: Path) -> None:
    from rbfjax.sweeps import store

    output.check_outputs(*(out / name for name in WRITTEN), inputs=[data])
    present = [name for name in WRITTEN if (out / name).exists()]
    if present and not (out / store.FILE).exists():
        raise ValueError(
            f"{out / present[0]} is not from a sweep, and would be overwritten. Choose another folder."
        )


def _write(result: SweepResult, problem: Task, out: Path) -> None:
    score = f"Held-out {result.metric} {result.best_score:.4f}, the best of {len(result.summary):,} settings."
    notes = problem.notes | {"report": [str(problem), score]}

    def draw(path: Path) -> None:
        if figure := rbfjax.plot.sweep_overview(result):
            rbfjax.plot.save(figure, path)

    output.write_all(
        (out / MODEL, lambda path: rbfjax.save(path, result.model, notes=notes)),
        (out / TRIALS, lambda path: output.write_table(result.table, path)),
        (out / SUMMARY, lambda path: output.write_table(result.summary, path)),
        (out / LATEX, lambda path: files.write_text(path, result.to_latex())),
        (out / FIGURE, draw),
    )
