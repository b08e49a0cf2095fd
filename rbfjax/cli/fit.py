"""``rbfjax fit``: from a table to a scored model."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rbfjax
from rbfjax.cli import output
from rbfjax.cli.methods import METHODS, find_method, fit_method, parse_settings
from rbfjax.cli.options import Data, Drop, Goal, Keep, Seed, Target, TaskKind, Text, Weight

if TYPE_CHECKING:
    from rbfjax.cli.scores import HeldOutRows
    from rbfjax.cli.task import Task

HOLDOUT = 0.2


def fit(
    data: Data,
    target: Target,
    out: Annotated[Path | None, typer.Option(help="Where to save the model.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the fit in this .png, .pdf or .svg file.")] = None,
    task: TaskKind = Goal.auto,
    method: Annotated[str, typer.Option(help=f"One of {', '.join(METHODS)}.")] = "rbf",
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A setting of the method, as in n_centers=32."),
    ] = None,
    holdout: Annotated[
        float | None,
        typer.Option(
            min=0, max=0.9, help="Score a second fit on this share of rows, set aside. 0: no score."
        ),
    ] = None,
    drop: Drop = None,
    keep: Keep = None,
    text: Text = None,
    weight: Weight = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Rows that share this label, such as a patient's, are held out together."
        ),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Fit a model to a table, and score it on held-out rows."""
    output.check_outputs(out, inputs=[data], plot=plot)
    chosen = parse_settings(settings or [])

    from rbfjax.cli import scores
    from rbfjax.cli.task import read_task

    if task == Goal.auto and method in METHODS and METHODS[method].classification is None:
        task = Goal.regression
    problem = read_task(data, target, task=task, drop=drop, keep=keep, text=text, weight=weight, group=group)
    fitter = find_method(method, problem.classification)
    output.say(problem)

    def train(rows: Task, description: str) -> Any:
        with output.progress(description, total=1) as advance:
            return fit_method(fitter, rows, chosen, seed, advance)

    model = train(problem, "Fitting")
    report: list[str] = []

    def save(path: Path) -> None:
        rbfjax.save(path, model, notes=problem.notes | {"report": [str(problem), *report]})

    try:
        own, baseline = _out_of_fold(model) if holdout is None else (None, None)
        held = own or _set_aside(problem, HOLDOUT if holdout is None else holdout, seed, train)
        report += scores.describe(problem, held, baseline) if held else []
        if (latest := getattr(model, "latest_score_", None)) is not None and holdout != 0:
            measure = "accuracy" if problem.classification else "R2"
            report.append(f"On the latest fifth of the rows, from the earlier ones: {measure} {latest:.3f}")
    except BaseException:
        output.write_all((out, save))
        if out:
            output.note(f"The model is saved in {out}, without a score.")
        raise
    try:
        output.write_all(
            (out, save), (plot, lambda path: rbfjax.plot.save(_draw(model, problem, held), path))
        )
    finally:
        output.say("\n".join(report) or "No rows were held out, so there is no score.")
    if out:
        output.say(f"Saved the model in {out}.")
    else:
        output.note("The model is not saved. Give --out model.rbf to keep it.")
    if plot:
        output.say(f"Drew {plot}.")


def _out_of_fold(model: Any) -> tuple[HeldOutRows | None, float | None]:
    """An ensemble's members each hold rows out, which gives a score without a second fit."""
    import numpy as np

    from rbfjax.cli.scores import HeldOutRows

    if (found := model.out_of_fold()) is None:
        return None, None
    (predicted, baseline), classes = found, model.labels()
    rows = np.flatnonzero(~np.isnan(predicted).reshape(len(predicted), -1).any(axis=1))
    predicted = predicted[rows] if classes is None else classes[predicted[rows].argmax(axis=1)]
    return (HeldOutRows(rows, predicted, "out of fold"), baseline) if len(rows) > 1 else (None, None)


def _set_aside(
    task: Task, fraction: float, seed: int, train: Callable[[Task, str], Any]
) -> HeldOutRows | None:
    from rbfjax.cli import scores

    fitted, held = scores.split(task, fraction, seed)
    if min(len(fitted), len(held)) < 2:
        return None
    model = train(task.rows(fitted), "Fitting again without the held-out rows")
    return scores.HeldOutRows(held, model.predict(task.rows(held).x), "set aside from a second fit")


def _draw(model: Any, task: Task, held: HeldOutRows | None) -> Any:
    actual, predicted = (task.y[held.rows], held.predicted) if held else (task.y, model.predict(task.x))
    return rbfjax.plot.overview(
        model,
        actual,
        predicted,
        classification=task.classification,
        targets=task.notes["targets"],
        title="Held-out rows" if held else "Training rows",
    )
