"""One way to read the inputs of any kind of saved model, and to call it."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from rbfjax.data.names import listing
from rbfjax.data.spelling import conform
from rbfjax.data.table import Table
from rbfjax.fitted import Fitted
from rbfjax.validation import warn
from rbfjax.wrapped import Foreign, as_fitted


def predictor(model: Any) -> Fitted:
    """What was saved, if it maps rows to predictions."""
    fitted = as_fitted(model)
    if fitted.forecasts:
        raise ValueError(
            "This model forecasts a series, and has no rows to predict. Give it to rbfjax forecast."
        )
    if isinstance(fitted, Foreign):
        raise ValueError(f"The {type(model).__name__} in this file makes no predictions from rows.")
    return fitted


def read_inputs(
    model: Fitted, notes: dict[str, Any], table: Table, columns: Sequence[str] | None
) -> pd.DataFrame:
    """The model's inputs, by the names that it knows or else in the order of `columns` or of the file."""
    names = list(notes.get("inputs") or model.columns or ())
    if names and columns:
        raise ValueError(f"This model finds its inputs by name ({listing(names)}). Leave out --input.")
    names = names or _by_position(model, table, columns)
    if (encoder := model.encoder()) is None:
        return pd.DataFrame(table.matrix(names), columns=names)
    # A column that the model ignores need not be in the file.
    used = {n: column for n, column in zip(names, encoder.columns, strict=True) if column.kind != "ignored"}
    x = table.frame({name: column.kind for name, column in used.items()})
    for name, column in used.items():
        if column.kind == "text":
            x[name] = conform(x[name], column.levels + column.rare)
    if (gaps := x.isna()).any(axis=None):
        rows, which = gaps.any(axis=1), listing(x.columns[gaps.any()])
        message = f"{rows.sum():,} of {len(x):,} rows lack a value of {which}, and are predicted without it"
        warn(f"{message}, first {table.where(rows.argmax())}.")
    return x.reindex(columns=names)


def _by_position(model: Fitted, table: Table, columns: Sequence[str] | None) -> list[str]:
    names, width = list(columns or table.names), model.n_features_in_
    if width != len(names):
        raise ValueError(
            f"This model takes {width} input{'' if width == 1 else 's'} and knows no names, but is given "
            f"{listing(names)}. Name each input, in order, with --input."
        )
    if not columns and len(names) > 1:
        warn(f"This model knows no names, and takes {listing(names)} in that order.")
    return names


def arguments(model: Fitted, x: pd.DataFrame) -> Any:
    """The inputs in the form that the model was fitted to."""
    return x if model.columns else x.to_numpy()
