"""Everything that the commands print or write. Results go to standard output, remarks to standard error."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from rbfjax.files import PARQUET, WORKBOOKS, atomic, descriptor, is_formula, one_line, spreadsheet_text

if TYPE_CHECKING:
    import pandas as pd

    from rbfjax.data.table import Table

# Whether an output is /dev/stdout, into which no report may be mixed; and why a report was not printed.
_STDOUT_TAKEN: ContextVar[bool] = ContextVar("stdout_taken", default=False)
_UNPRINTED: ContextVar[OSError | None] = ContextVar("unprinted", default=None)


@contextmanager
def reporting() -> Iterator[None]:
    """Around a command. A failure to print stops no work; but for a closed pipe, it is an error later."""
    yield
    if (error := _UNPRINTED.get()) and not isinstance(error, BrokenPipeError):
        raise OSError(f"Not everything could be printed: {error.strerror}.")


@contextmanager
def _printing(stream: TextIO) -> Iterator[None]:
    try:
        yield
        stream.flush()
    except OSError as error:
        _UNPRINTED.set(error)
        with Path(os.devnull).open("w") as nowhere:  # Or Python would fail again as it exits.
            os.dup2(nowhere.fileno(), stream.fileno())


def say(text: object = "", *, err: bool = False) -> None:
    """Print a result. Control characters from users' files never reach the terminal."""
    stream = sys.stderr if err or _STDOUT_TAKEN.get() else sys.stdout
    if stream is None:  # The shell has closed it.
        return
    lines = "\n".join(one_line(line) for line in str(text).split("\n"))
    encoding = stream.encoding or "utf-8"
    with _printing(stream):
        print(lines.encode(encoding, "backslashreplace").decode(encoding), file=stream)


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
        if path.suffix.lower() in WORKBOOKS:
            raise ValueError(f"{path} names a workbook, which rbfjax cannot write. Spreadsheets open .csv.")
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Give the name of a file.")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (path.exists() or folder.is_dir()) or not os.access(
            path if path.exists() else folder, os.W_OK
        ):
            raise ValueError(f"{path} cannot be written. Choose a folder in which you may write.")
        taken.append((path, "another output"))
        if descriptor(path) == 1 and not path.samefile(os.devnull):
            _STDOUT_TAKEN.set(True)


def write_all(*results: tuple[Path | None, Callable[[Any], object]]) -> None:
    """Write each result whose path is given, by calling its function on the path, before any is reported.

    The first Ctrl-C waits for them. One that fails stops no other, and is tried in the temporary folder.
    """
    failures: list[Exception] = []
    with _deferred_interrupt():
        for path, write in ((path, write) for path, write in results if path):
            try:
                write(path)
            except BrokenPipeError:
                pass
            except OSError as error:
                failures.append(OSError(_rescue(path, write, error)))
            except Exception as error:
                failures.append(error)
    for failure in failures[:-1]:
        note(str(failure), label="Error")
    if failures:
        raise failures[-1]


def _rescue(path: Path, write: Callable[[Path], object], error: OSError) -> str:
    message = f"{path} could not be written: {error.strerror or error}."
    with suppress(OSError):
        spare = Path(tempfile.mkdtemp(prefix="rbfjax-"), path.name)
        try:
            write(spare)
        except OSError:
            spare.parent.rmdir()
        else:
            message += f" It is in {spare} instead."
    return message


@contextmanager
def _deferred_interrupt() -> Iterator[None]:
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def defer(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        waiting = signal.signal(signal.SIGINT, signal.default_int_handler) is not defer
    if waiting:
        raise KeyboardInterrupt


def write_table(frame: pd.DataFrame, path: Path | None, beside: Table | None = None) -> None:
    """Write a table atomically, as Parquet, TSV or CSV by its suffix, or as CSV to standard output.

    The columns of `beside` come first, with their cells as they were written.
    """
    import pandas as pd

    is_parquet = path is not None and path.suffix.lower() in PARQUET
    frame = frame.reset_index(drop=True)
    copies = {} if beside is None else beside.copies(frame.columns, typed=is_parquet)
    if path and is_parquet:
        from rbfjax.data.parquet import write_parquet

        with atomic(path) as temporary:
            write_parquet([*copies.items(), *frame.items()], temporary)
        return
    frame = (pd.concat([pd.DataFrame(copies), frame], axis=1) if copies else frame).rename(columns=_inert)
    for place, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O" and any(map(is_formula, map(str, column.tolist()))):
            frame.isetitem(place, column.map(_inert))
    if path is None:
        if sys.stdout is None:
            raise ValueError("Standard output is closed. Give --out.")
        with _printing(sys.stdout):
            frame.to_csv(sys.stdout.buffer, index=False)
        return
    with atomic(path) as temporary:
        frame.to_csv(
            temporary, sep="\t" if ".tsv" in map(str.lower, path.suffixes[-2:]) else ",", index=False
        )


def _inert(cell: object) -> object:
    return spreadsheet_text(cell) if isinstance(cell, str) else cell
