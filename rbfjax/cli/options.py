"""Options that several commands share, so that they read the same everywhere."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class Goal(StrEnum):
    """What is predicted: a quantity or a class."""

    auto = "auto"
    regression = "regression"
    classification = "classification"


def _columns(flag: str, explanation: str) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar="COLUMN", help=f"{explanation} Repeat it for several.")


Data = Annotated[
    Path, typer.Argument(help="A text file, a workbook or a Parquet file, with one row for each sample.")
]
ModelPath = Annotated[Path, typer.Argument(help="A model file.")]
Target = Annotated[list[str], _columns("--target", "The column to predict.")]
Drop = Annotated[list[str] | None, _columns("--drop", "A column to leave out.")]
Keep = Annotated[list[str] | None, _columns("--keep", "A column to use though it looks like an identifier.")]
Text = Annotated[list[str] | None, _columns("--text", "A column to read as categories, whatever it holds.")]
Weight = Annotated[str | None, typer.Option("--weight", metavar="COLUMN", help="The weight of each row.")]
TaskKind = Annotated[Goal, typer.Option("--task", help="Whether the target is a quantity or a class.")]
Seed = Annotated[int, typer.Option("--seed", min=0, help="The same seed gives the same result.")]


def _mark(word: str) -> str:
    if (mark := {"point": ".", "comma": ","}.get(word, word)) not in (".", ","):
        raise typer.BadParameter("It takes point or comma.")
    return mark


def _character(word: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(word, word)
    if len(character) != 1 or character in '"\r\n':
        raise typer.BadParameter("It takes one character, tab or space.")
    return character


def _hint(kind: Any, flag: str, explanation: str, **more: Any) -> Any:
    return Annotated[kind | None, typer.Option(flag, help=explanation, show_default=False, **more)]


DayFirst = Annotated[
    bool | None,
    typer.Option("--day-first/--month-first", help="How to read dates like 01/02/2024.", show_default=False),
]
READING = {
    "header": _hint(bool, "--header/--no-header", "Whether the table's first row holds names."),
    "header_line": _hint(int, "--header-line", "The line that holds the names.", min=1, metavar="N"),
    "separator": _hint(str, "--separator", "A character, tab or space.", parser=_character, metavar="MARK"),
    "decimal": _hint(str, "--decimal", "The decimal mark: point or comma.", parser=_mark, metavar="MARK"),
    "day_first": DayFirst,
    "missing": _hint(list[str], "--missing", "Another mark for a gap, such as -999.", metavar="MARK"),
    "sheet": _hint(str, "--sheet", "The sheet of a workbook, or the file in a ZIP archive.", metavar="NAME"),
    "encoding": _hint(str, "--encoding", "That of a text file, such as cp1250.", metavar="NAME"),
}
"""What settles a doubt about a file. Each command that reads tables takes these, and sets `data.hints`."""
