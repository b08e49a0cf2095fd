"""Finished trials on disk, so that a sweep that is killed goes on where it stopped.

SQLite commits each trial whole or not at all, and its lock, which ends with the process, keeps a second
sweep out of the folder.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rbfjax.files import PathLike

FILE = "trials.sqlite"

Record = dict[str, Any]


@contextmanager
def open_store(
    folder: PathLike | None, description: dict[str, Any]
) -> Iterator[tuple[list[Record], Callable[[Record], Any]]]:
    """The trials that the folder holds, and a function that adds one. With no folder, nothing is kept.

    `description` is whatever decides the results. A folder that was made from another is refused.
    """
    if folder is None:
        yield [], lambda record: None
        return
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. A sweep stores its trials in a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(folder / FILE, timeout=1, isolation_level=None)) as database:
            database.executescript(
                """
                PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS sweep (description TEXT);
                CREATE TABLE IF NOT EXISTS trials (record TEXT);
                """
            )
            records = [json.loads(text) for (text,) in database.execute("SELECT record FROM trials")]
            if records:
                _compare(
                    folder, json.loads(database.execute("SELECT * FROM sweep").fetchone()[0]), description
                )
            else:
                database.execute(
                    "REPLACE INTO sweep (rowid, description) VALUES (1, ?)", [json.dumps(description)]
                )
            yield (
                records,
                lambda record: database.execute("INSERT INTO trials VALUES (?)", [json.dumps(record)]),
            )
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise ValueError(
                f"Another sweep is running in {folder}. Wait for it, or choose another folder."
            ) from None
        raise OSError(f"{folder / FILE} cannot be used: {error}. Choose another folder.") from None


def _compare(folder: Path, stored: dict[str, Any], description: dict[str, Any]) -> None:
    if changed := [name for name, value in description.items() if stored.get(name) != value]:
        raise ValueError(
            f"{folder} holds a sweep that was made with other {changed[0]}. "
            "Repeat that sweep exactly to resume it, or choose another folder."
        )
