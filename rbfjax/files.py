"""Files that are written whole or not at all, and users' text that stays text wherever it is written."""

import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # Braces keep a cell that starts with [ or * from becoming an argument of the \\ before it.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]+")
# A signed number or a bare sign, such as the class label "+", is no formula.
is_formula = re.compile(r"[=@\t\r]|[+-](?![\d.,]+(?:[eE][+-]?\d+)?%?\Z|[+-]*\Z|inf\Z)").match


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` only if the block succeeds.

    The temporary path has the same suffix. Missing folders are created.
    """
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    if (number := descriptor(path)) is not None:
        # Opening /dev/stdout anew would empty the log to which the shell appends.
        with tempfile.TemporaryDirectory() as folder:
            yield (temporary := Path(folder, path.name))
            with temporary.open("rb") as source, os.fdopen(os.dup(number), "wb") as stream:
                shutil.copyfileobj(source, stream)
        return
    if path.exists() and not path.is_file():
        yield path  # A pipe or a device must not be replaced.
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def descriptor(path: Path) -> int | None:
    """The stream of this process, if any, that a path such as /dev/stdout or /dev/fd/3 stands for."""
    named = [int(path.name)] if path.parent.name == "fd" and path.name.isdecimal() else []
    for number in (*named, 1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(number)):
                return number
    return None


def write_text(path: PathLike, text: str) -> None:
    """Write `text` atomically, as UTF-8."""
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def one_line(text: object) -> str:
    """Replace line breaks and terminal control characters by a space."""
    return _CONTROL.sub(" ", str(text))


def latex_text(text: object) -> str:
    r"""Escape `text` so that LaTeX prints it as it is.

    >>> print(latex_text("cost_$ & 5%"))
    cost\_\$ \& 5\%
    """
    return one_line(text).translate(_LATEX)


def plot_text(text: object) -> str:
    """Escape `text` so that matplotlib reads no mathematics in it, and shows it in a legend."""
    escaped = one_line(text).replace("$", r"\$")
    return " " + escaped if escaped.startswith("_") else escaped


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula.

    >>> [spreadsheet_text(cell) for cell in ["=1+1", "-2.5", "plain"]]
    ["'=1+1", '-2.5', 'plain']
    """
    return "'" + text if is_formula(text) else text


def from_spreadsheet_text(text: str) -> str:
    """Undo `spreadsheet_text`."""
    return text[1:] if text.startswith("'") and is_formula(text, 1) else text
