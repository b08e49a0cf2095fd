"""Finished trials on disk, so that a study or sweep that is killed goes on where it stopped.

SQLite commits each trial whole or not at all, and its lock, which ends with the process, keeps a second
run out of the folder. docs/sweeps.md describes the format.
"""

import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rbfjax.files import PathLike

FILE = "trials.sqlite"
VERSION = 1
"""The newest version of the format, which is the one written."""

Record = dict[str, Any]
Description = dict[str, Any]
FAILURE = "failure"

_TABLES = f"""
    BEGIN;
    CREATE TABLE sweep (description TEXT);
    CREATE TABLE trials (record TEXT);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
_INSERT = "INSERT INTO trials VALUES (?)"


class Store(NamedTuple):
    """The trials that a folder held when it was opened, and functions to add one and to redescribe it."""

    records: list[Record]
    add: Callable[[Record], Any]
    describe: Callable[[Description], Any]


def _writable(folder: Path) -> bool:
    return all(os.access(path, os.W_OK) for path in (folder, folder / FILE) if path.exists())


@contextmanager
def _connect(folder: Path) -> Iterator[sqlite3.Connection]:
    try:
        with ExitStack() as stack:
            place = folder
            if not _writable(folder):
                # Even to read, SQLite must write beside its log, which may hold a killed sweep's last trials.
                place = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                for path in folder.glob(f"{FILE}*"):
                    shutil.copyfile(path, place / path.name)
            database = sqlite3.connect(place / FILE, timeout=1, isolation_level=None)
            stack.enter_context(closing(database)).execute("PRAGMA locking_mode = EXCLUSIVE")
            yield database
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise ValueError(f"Another sweep is running in {folder}. Wait for it to end.") from None
        raise OSError(f"{folder / FILE} cannot be used: {error}. Choose another folder.") from None


def _version(database: sqlite3.Connection, folder: Path) -> int:
    [version] = database.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise ValueError(f"{folder} is in version {version} of the sweep format. Upgrade rbfjax to use it.")
    return version


def _rows(database: sqlite3.Connection, table: str) -> list[Any]:
    return [json.loads(text) for (text,) in database.execute(f"SELECT * FROM {table}")]


def read_store(folder: PathLike) -> tuple[dict[str, Any], list[Record]]:
    """A folder's description and trials."""
    folder = Path(folder)
    if (folder / FILE).is_file():
        with _connect(folder) as database:
            if _version(database, folder) and (records := _rows(database, "trials")):
                return _rows(database, "sweep")[0], records
    raise ValueError(f"{folder} holds no trials of a sweep or study.")


def stored_description(folder: PathLike | None) -> dict[str, Any]:
    """A folder's description; empty if it has none that can be read, which `open_store` then explains."""
    with suppress(OSError, ValueError):
        return {} if folder is None else read_store(folder)[0]
    return {}


@contextmanager
def open_store(
    folder: PathLike | None,
    reconcile: Callable[[Description, list[Record]], tuple[Description, list[Record]]],
) -> Iterator[Store]:
    """Lock a folder for a run. With None, nothing is kept.

    `reconcile(stored, records)` refuses the folder, or gives its description and records from now on.
    A folder in which no trial has succeeded starts afresh, with an empty `stored`.
    """
    if folder is None:
        yield Store([], lambda record: None, lambda description: None)
        return
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. Trials are stored in a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    with _connect(folder) as database:
        is_new = _version(database, folder) == 0
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        if is_new:
            database.executescript(_TABLES)
        records = _rows(database, "trials")
        if records and all(FAILURE in record for record in records):
            database.execute("DELETE FROM trials")
            records = []

        def add(record: Record) -> None:
            if not writable:
                raise OSError(f"{folder} is read-only, and lacks some of the trials. Copy it elsewhere.")
            database.execute(_INSERT, [json.dumps(record)])

        def describe(description: Description) -> None:
            if _rows(database, "sweep") != [description]:
                text = json.dumps(description)
                database.execute("REPLACE INTO sweep (rowid, description) VALUES (1, ?)", [text])

        writable = _writable(folder)
        description, kept = reconcile(_rows(database, "sweep")[0] if records else {}, records)
        with database:  # The records refer to the description, so both change or neither does.
            database.execute("BEGIN")
            if kept is not records:
                database.execute("DELETE FROM trials")
                database.executemany(_INSERT, ([json.dumps(record)] for record in kept))
            describe(description)
        yield Store(kept, add, describe)
