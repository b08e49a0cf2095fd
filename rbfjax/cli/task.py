"""From a table to a learning task: which rows, which inputs, and regression or classification."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rbfjax.data.cells import Kind
from rbfjax.data.columns import IDENTIFIER
from rbfjax.data.spelling import unify
from rbfjax.data.table import Table, listing, read_table
from rbfjax.validation import warn

MAX_CLASSES = 10  # Distinct whole numbers up to which a target is taken for class labels.


class Task(NamedTuple):
    """What to learn. `notes` go into the model file, so that new rows are read as these were."""

    x: pd.DataFrame
    y: np.ndarray
    sample_weight: np.ndarray | None
    classification: bool
    notes: dict[str, Any]
    table: Table

    def rows(self, keep: np.ndarray) -> "Task":
        """The same task on some of its rows."""
        weight = None if self.sample_weight is None else self.sample_weight[keep]
        x = self.x.iloc[keep].reset_index(drop=True)
        return self._replace(x=x, y=self.y[keep], sample_weight=weight, table=self.table.rows(keep))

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
) -> Task:
    """Read a table for supervised learning. Every row or column that is left out is reported by a warning."""
    table = read_table(path)
    if not len(table):
        raise ValueError(f"{path} has a header but no rows.")
    targets, drop, keep, text, only = (_find_all(table, names) for names in (targets, drop, keep, text, only))
    weight = weight and table.find(weight)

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
        written = pd.Series(table.text(targets[0]))
        if written.str.match(r"0\d").any() and written.nunique() == y[targets[0]].nunique():
            y = written.to_frame(targets[0])  # The class 01 is predicted as 01, not as 1.

    unused = {*targets, *drop, weight}
    used = [name for name in only or table.names if name not in unused]
    kinds = {name: "text" if name in text else table.kind(name) for name in used}
    x = _inputs(table, kinds, {*keep, *text, *only})
    notes = {"inputs": {name: kinds[name] for name in x}, "targets": targets, "data": path.name}
    return Task(x, _target(y, classification), _weights(table, weight), classification, notes, table)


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
    if task != "auto" or words:
        return task != "regression"
    if 2 <= distinct <= min(MAX_CLASSES, len(y) / 3) and (values % 1 == 0).all():
        if distinct > 2:
            warn(
                f'"{values.name}" has only {distinct} whole values, which are taken for classes. '
                "If they are counts or ratings, give --task regression."
            )
        return True
    if distinct <= min(5 * MAX_CLASSES, len(y) / 10) and distinct > 1 and (values % 1 == 0).all():
        warn(f'If the {distinct} values of "{values.name}" are class labels, give --task classification.')
    return False


def _target(y: pd.DataFrame, classification: bool) -> np.ndarray:
    if y.shape[1] > 1:
        return y.to_numpy()
    values = y.iloc[:, 0].to_numpy()
    if not classification:
        return values
    if len(set(values)) < 2:
        raise ValueError(f'"{y.columns[0]}" is "{values[0]}" in every row. Classification needs two classes.')
    return values.astype(int) if values.dtype.kind == "f" and (values % 1 == 0).all() else values.astype(str)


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


def _is_identifier(table: Table, name: str, kind: Kind) -> bool:
    """Whether a column names its rows: nearly all different, and either words or called an identifier."""
    # R and pandas write their row labels first, under no name.
    called = IDENTIFIER.fullmatch(name) or (name == "column_1" and "column_2" not in table.names)
    if kind == "number" and not called:
        return False
    labels = pd.Series(table.text(name)).dropna()
    if kind == "number":
        measured = labels.str.contains(r"[.,]\d*[1-9]").any()
        return not measured and labels.nunique() > max(2, 0.95 * len(table))
    return labels.nunique() > max(2 if called else 10, 0.95 * len(table))


def _weights(table: Table, name: str | None) -> np.ndarray | None:
    if not name:
        return None
    weights = table.numbers(name, complete=True)
    if (weights < 0).any():
        raise ValueError(f'{table.where(int(np.argmax(weights < 0)))}: the weight "{name}" is negative.')
    return weights
