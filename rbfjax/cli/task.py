"""From a table to a learning task: which rows, which inputs, and regression or classification."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rbfjax.data import cells
from rbfjax.data.cells import Kind
from rbfjax.data.folds import group_numbers
from rbfjax.data.names import listing
from rbfjax.data.spelling import unify
from rbfjax.data.table import Table, read_table
from rbfjax.data.task import holds_classes
from rbfjax.validation import warn


class Task(NamedTuple):
    """What to learn. `notes` go into the model file, so that new rows are read as these were."""

    x: pd.DataFrame
    y: np.ndarray
    sample_weight: np.ndarray | None
    classification: bool
    notes: dict[str, Any]
    table: Table
    groups: np.ndarray | None = None

    def rows(self, keep: np.ndarray) -> "Task":
        """The same task on some of its rows."""
        weight = None if self.sample_weight is None else self.sample_weight[keep]
        x = self.x.iloc[keep].reset_index(drop=True)
        groups = None if self.groups is None else self.groups[keep]
        return self._replace(
            x=x, y=self.y[keep], sample_weight=weight, table=self.table.rows(keep), groups=groups
        )

    def __str__(self) -> str:
        goal = f"Classification into {len(set(self.y))} classes" if self.classification else "Regression"
        inputs = "1 input" if self.x.shape[1] == 1 else f"{self.x.shape[1]} inputs"
        return f"{goal} of {listing(self.notes['targets'])} from {inputs}, on {len(self.y):,} rows."


def read_task(
    path: Path,
    targets: Sequence[str],
    *,
    task: str = "auto",
    drop: Sequence[str] | None = None,
    keep: Sequence[str] | None = None,
    text: Sequence[str] | None = None,
    weight: str | None = None,
    only: Sequence[str] | None = None,
    group: str | None = None,
) -> Task:
    """Read a table for supervised learning. Every row or column that is left out is reported by a warning."""
    table = read_table(path)
    if not len(table):
        raise ValueError(f"{path} has a header but no rows.")
    targets, drop, keep, text, only = (_find_all(table, names) for names in (targets, drop, keep, text, only))
    weight, group = weight and table.find(weight), group and table.find(group)

    goals = {name: _target_kind(table, name, task, name in text) for name in targets}
    y = table.frame(goals)
    y = y.apply(lambda column: unify(column) if goals[column.name] == "text" else column)
    labelled = y.notna().all(axis=1).to_numpy()
    if labelled.sum() < 2:
        raise ValueError(f"{path} needs at least 2 rows with a value of {listing(targets)}.")
    if not labelled.all():
        first = table.where(int(np.argmin(labelled)))
        warn(f"{(~labelled).sum():,} of {len(table):,} rows have no target and are left out, first {first}.")
        table, y = table.rows(labelled), y[labelled]
    classification = _is_classification(y, task)
    if classification and goals[targets[0]] == "number":
        y = _as_written(pd.Series(table.text(targets[0])), y[targets[0]]).to_frame(targets[0])

    unused = {*targets, *drop, weight, group}
    used = [name for name in only or table.names if name not in unused]
    kinds = {name: "text" if name in text else table.kind(name) for name in used}
    wanted, target = {*keep, *text, *only}, _target(y, classification)
    x = _without_row_numbers(_inputs(table, kinds, wanted), target, classification, wanted)
    notes = {"inputs": {name: kinds[name] for name in x}, "targets": targets, "data": path.name}
    return Task(x, target, _weights(table, weight), classification, notes, table, _groups(table, group))


def _find_all(table: Table, names: Sequence[str] | None) -> list[str]:
    """The file's names for those given, which may also come as one list with commas."""
    parts = [part for name in names or () for part in ([name] if name in table.names else name.split(","))]
    return list(dict.fromkeys(map(table.find, parts)))


def _target_kind(table: Table, name: str, task: str, as_text: bool) -> Kind:
    kind = "text" if as_text else table.kind(name)
    if kind == "date" and task != "classification":
        raise ValueError(f'The target "{name}" holds dates. Predict a number, such as a count of days.')
    return "number" if task == "regression" or kind == "number" else "text"


def _is_classification(y: pd.DataFrame, task: str) -> bool:
    values = y.iloc[:, 0]
    words = not all(map(pd.api.types.is_numeric_dtype, y.dtypes))
    if y.shape[1] > 1:
        if words or task == "classification":
            raise ValueError("Classification takes one target. Fit a model for each.")
        return False
    distinct = values.nunique()
    if task == "auto" and words and len(y) > 20 and 2 * distinct > len(y):
        raise ValueError(
            f'The target "{values.name}" has {distinct:,} different texts in {len(y):,} rows, such as '
            f'"{values.iloc[0]}": neither classes nor numbers. Check --target, or give --task classification.'
        )
    if task != "auto":
        return task == "classification"
    return holds_classes(values, f'"{values.name}"', "--task {}")


def _as_written(written: pd.Series, values: pd.Series) -> pd.Series:
    """Labels that are numbers, in a type that prints them as the file does: 01 is not predicted as 1."""
    whole = (values % 1 == 0).all() and values.abs().max() < 2**53
    if whole and (written.str.fullmatch(r"-?(0|[1-9]\d*)").all() or _spells_twice(written, values)):
        return values.astype(int)
    return values if whole and written.str.fullmatch(r"-?(0|[1-9]\d*)\.0").all() else written


def _spells_twice(written: pd.Series, values: pd.Series) -> bool:
    """Whether both 1 and 1.0 occur, which are one class."""
    return written.nunique() > values.nunique() == written.str.replace(r"[.,]0*$", "", regex=True).nunique()


def _target(y: pd.DataFrame, classification: bool) -> np.ndarray:
    if y.shape[1] > 1:
        return y.to_numpy()
    values = y.iloc[:, 0].to_numpy()
    if not classification:
        return values
    if len(set(values)) < 2:
        raise ValueError(f'"{y.columns[0]}" is "{values[0]}" in every row. Classification needs two classes.')
    return values if values.dtype.kind in "if" else values.astype(str)


def _inputs(table: Table, kinds: dict[str, Kind], wanted: set[str]) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name, kind in kinds.items():
        # An identifier is recognized before it is parsed, since it often mixes numbers with letters.
        if name not in wanted and kind != "date" and _is_identifier(table, name, kind):
            remedy = " --keep uses it." if kind == "number" else ""
            warn(f'Column "{name}" looks like an identifier and is left out.{remedy}')
            continue
        try:
            column = table.column(name, kind)
        except ValueError as error:
            raise ValueError(f"{error} Or name the column in --drop or --text.") from None
        if pd.isna(column).all():
            warn(f'Column "{name}" is empty and is left out.')
            continue
        columns[name] = unify(pd.Series(column, name=name)).astype("category") if kind == "text" else column
    if not columns:
        raise ValueError(f"{table.path} has no column left to predict from.")
    return pd.DataFrame(columns)


def _without_row_numbers(
    x: pd.DataFrame, y: np.ndarray, classification: bool, wanted: set[str]
) -> pd.DataFrame:
    codes = pd.factorize(y)[0] if classification else y
    for name in [name for name in x if name not in wanted and x[name].dtype.kind in "if"]:
        if x.shape[1] > 1 and cells.numbers_sorted_rows(
            name, x[name].to_numpy(), codes, classes=classification
        ):
            warn(f'Column "{name}" numbers rows sorted by the target, and is left out. --keep uses it.')
            x = x.drop(columns=name)
    return x


def _groups(table: Table, name: str | None) -> np.ndarray | None:
    if not name:
        return None
    labels = unify(pd.Series(table.text(name), name=name))
    if labels.isna().any():
        raise ValueError(f'{table.where(int(np.argmax(labels.isna())))}: the group "{name}" is empty.')
    return group_numbers(labels, len(labels))


def _is_identifier(table: Table, name: str, kind: Kind) -> bool:
    # R and pandas write their row labels first, under no name.
    called = "index" if name == "column_1" and "column_2" not in table.names else name
    if kind == "number" and not cells.IDENTIFIER.fullmatch(called):
        return False
    labels = pd.Series(table.text(name)).dropna()
    measured = kind == "number" and labels.str.contains(r"[.,]\d*[1-9]").any()
    return not measured and cells.names_rows(called, labels.nunique(), len(labels), words=kind == "text")


def _weights(table: Table, name: str | None) -> np.ndarray | None:
    if not name:
        return None
    weights = table.numbers(name, complete=True)
    if (weights < 0).any():
        raise ValueError(f'{table.where(int(np.argmax(weights < 0)))}: the weight "{name}" is negative.')
    return weights
