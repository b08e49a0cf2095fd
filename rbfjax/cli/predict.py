"""``rbfjax predict``: a saved model applied to new rows."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rbfjax.cli import output
from rbfjax.cli.options import Data, ModelPath

if TYPE_CHECKING:
    import numpy as np


def predict(
    model: ModelPath,
    data: Data,
    out: Annotated[Path | None, typer.Option(help="A .csv, .tsv or .parquet file. Default: print.")] = None,
    interval: Annotated[
        list[float] | None,
        typer.Option(metavar="LEVEL", help="Add the ends of a prediction interval, such as 0.95 or 95."),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add the probability of each class.")
    ] = False,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="COLUMN", help="In order, the inputs of a model that has no names."),
    ] = None,
) -> None:
    """Add a model's predictions to the rows of a table."""
    output.check_outputs(out, inputs=[model, data])
    levels = [_fraction(level) for level in interval or ()]

    import pandas as pd

    from rbfjax import storage
    from rbfjax.cli import models
    from rbfjax.data.table import read_table

    saved = storage.read_to_predict(model)
    fitted: Any = models.predictor(saved.model)
    _require(fitted, "--interval", wanted=bool(levels))
    _require(fitted, "--probabilities", wanted=probabilities)
    table = read_table(data)
    x = models.arguments(fitted, models.read_inputs(fitted, saved.notes, table, inputs))

    targets = saved.notes.get("targets", [])
    results = named_columns("prediction", fitted.predict(x), targets)
    for level in levels:
        lower, upper = fitted.predict_interval(x, level=level)
        results |= named_columns(f"lower_{100 * level:g}", lower, targets)
        results |= named_columns(f"upper_{100 * level:g}", upper, targets)
    if probabilities:
        results |= named_columns("probability", fitted.predict_proba(x), fitted.classes_)
    write = partial(output.write_table, pd.DataFrame(results), beside=table)
    if out:
        output.write_all((out, write))
        output.say(f"Wrote {len(table):,} predictions to {out}.")
    else:
        write(None)


def _fraction(level: float) -> float:
    if not (0 < level < 1 or 1 < level < 100):
        raise ValueError(f"--interval takes a level such as 0.95 or 95, not {level:g}.")
    return level if level < 1 else level / 100


def _require(model: Any, option: str, *, wanted: bool) -> None:
    offered = {"--interval": model.has_intervals, "--probabilities": model.has_probabilities()}
    if wanted and not offered[option]:
        advice = next((f"Use {flag}." for flag in offered if offered[flag]), "Leave it out.")
        raise ValueError(f"{option} does not apply to this {type(model).__name__}. {advice}")


def named_columns(prefix: str, values: np.ndarray, labels: Any) -> dict[str, np.ndarray]:
    """One column called `prefix`, or one for each output, with its label or its number added."""
    import numpy as np

    if np.iscomplexobj(values):
        return named_columns(f"{prefix}_real", values.real, labels) | named_columns(
            f"{prefix}_imag", values.imag, labels
        )
    columns = np.reshape(values, (len(values), int(np.prod(values.shape[1:])))).T
    if len(columns) == 1:
        return {prefix: columns[0]}
    labels = labels if len(labels) == len(columns) else range(1, len(columns) + 1)
    return {f"{prefix}_{label}": column for label, column in zip(labels, columns, strict=True)}
