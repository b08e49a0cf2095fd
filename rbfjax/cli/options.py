"""Options that several commands share, so that they read the same everywhere."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Goal(StrEnum):
    """What is predicted: a quantity or a class."""

    auto = "auto"
    regression = "regression"
    classification = "classification"


def _columns(flag: str, explanation: str) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar="COLUMN", help=f"{explanation} Repeat it for several.")


Data = Annotated[Path, typer.Argument(help="A CSV, TSV or Parquet file with one row for each sample.")]
ModelPath = Annotated[Path, typer.Argument(help="A model file.")]
Target = Annotated[list[str], _columns("--target", "The column to predict.")]
Drop = Annotated[list[str] | None, _columns("--drop", "A column to leave out.")]
Keep = Annotated[list[str] | None, _columns("--keep", "A column to use though it looks like an identifier.")]
Text = Annotated[list[str] | None, _columns("--text", "A column to read as categories, whatever it holds.")]
Weight = Annotated[str | None, typer.Option("--weight", metavar="COLUMN", help="The weight of each row.")]
TaskKind = Annotated[Goal, typer.Option("--task", help="Whether the target is a quantity or a class.")]
Seed = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same result.")]
