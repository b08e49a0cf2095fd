"""Everything that the commands print or write. Results go to standard output, remarks to standard error."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rbfjax.files import PARQUET, atomic, is_formula, one_line, spreadsheet_text

if TYPE_CHECKING:
    import pandas as pd


def say(text: object = "", *, err: bool = False) -> None:
    """Print a result. Control characters from users' files never reach the terminal."""
    stream = sys.stderr if err else sys.stdout
    lines = "\n".join(one_line(line) for line in str(text).split("\n"))
    encoding = stream.encoding or "utf-8"
    print(lines.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def note(text: str, *, label: str = "Note") -> None:
    """Tell the user of something that was chosen, changed or left out."""
    say(f"{label}: {text}", err=True)


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Show a bar on a terminal, or one line in a log. Yields ``advance(steps=1)``."""
    if not sys.stderr.isatty():
        say(f"{description} ...", err=True)
        yield lambda steps=1: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TimeElapsedColumn

    columns = *Progress.get_default_columns()[:3], TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(one_line(description)), total=total)
        yield lambda steps=1: bar.advance(task, steps)


def check_outputs(*outputs: Path | None, inputs: Iterable[Path | None], plot: Path | None = None) -> None:
    """Refuse, before any work, outputs that cannot be written or would overwrite an input or each other."""
    if plot is not None:
        from rbfjax.plot import style

        style.check_format(plot)
    taken = [(path, "an input") for path in inputs if path is not None]
    for path in filter(None, (*outputs, plot)):
        for other, role in taken:
            if path.resolve() == other.resolve() or (
                path.is_file() and other.exists() and path.samefile(other)
            ):
                raise ValueError(f"{path} is also {role}, and would be overwritten. Choose another name.")
        if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
            raise ValueError(f"{path} names a workbook, which rbfjax cannot write. Spreadsheets open .csv.")
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Give the name of a file.")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (path.exists() or folder.is_dir()) or not os.access(
            path if path.exists() else folder, os.W_OK
        ):
            raise ValueError(f"{path} cannot be written. Choose a folder in which you may write.")
        taken.append((path, "another output"))


def write_table(frame: pd.DataFrame, path: Path | None) -> None:
    """Write a table atomically, as Parquet, TSV or CSV by its suffix, or as CSV to standard output."""
    suffix = path.suffix.lower() if path else ""
    if path and suffix in PARQUET:
        import duckdb

        with atomic(path) as temporary, duckdb.connect() as database:
            database.from_df(frame.apply(_typed) if len(frame) else frame).write_parquet(str(temporary))
        return
    frame = frame.rename(columns=_inert)
    for name, column in frame.items():
        if column.dtype.kind == "O" and any(map(is_formula, map(str, column.tolist()))):
            frame[name] = column.map(_inert)
    if path is None:
        frame.to_csv(sys.stdout.buffer, index=False)
        return
    with atomic(path) as temporary:
        frame.to_csv(temporary, sep="\t" if suffix == ".tsv" else ",", index=False)


def _typed(column: pd.Series) -> pd.Series:
    """Numbers that were copied as text become numbers again, unless they are codes such as 007."""
    import pandas as pd

    if column.dtype == object and not column.astype(str).str.match(r"0\d").any():
        with suppress(TypeError, ValueError):
            return pd.to_numeric(column)
    return column


def _inert(cell: object) -> object:
    return spreadsheet_text(cell) if isinstance(cell, str) else cell
