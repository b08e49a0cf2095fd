"""One way to read the inputs of any kind of saved model, and to call it."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from rbfjax import mlp, network
from rbfjax.data.spelling import conform
from rbfjax.data.table import Table, listing
from rbfjax.validation import warn

_FORWARD: dict[type, Callable[..., Any]] = {network.Network: network.predict, mlp.MLP: mlp.apply}


def predictor(model: Any) -> Any:
    """The part of what was saved that maps rows to predictions."""
    if hasattr(model, "forecast"):
        raise ValueError(
            "This model forecasts a series, and has no rows to predict. Give it to rbfjax forecast."
        )
    if not hasattr(model, "predict"):
        model = getattr(model, "network", model)  # The result of training holds its network.
        if type(model) not in _FORWARD:
            raise ValueError(f"The {type(model).__name__} in this file makes no predictions from rows.")
    return model


def read_inputs(
    model: Any, notes: dict[str, Any], table: Table, columns: Sequence[str] | None
) -> pd.DataFrame:
    """The model's inputs, by the names that it knows or else in the order of `columns` or of the file."""
    names = list(notes.get("inputs") or getattr(model, "feature_names_in_", ()))
    if names and columns:
        raise ValueError(f"This model finds its inputs by name ({listing(names)}). Leave out --input.")
    names = names or _by_position(model, table, columns)
    if not hasattr(model, "encoder_"):
        return pd.DataFrame(table.matrix(names), columns=names)
    # A column that the model ignores need not be in the file.
    used = {
        n: column for n, column in zip(names, model.encoder_.columns, strict=True) if column.kind != "ignored"
    }
    x = table.frame({name: column.kind for name, column in used.items()})
    for name, column in used.items():
        if column.kind == "text":
            x[name] = conform(x[name], column.levels + column.rare)
    if (gaps := x.isna()).any(axis=None):
        rows, which = gaps.any(axis=1), listing(x.columns[gaps.any()])
        message = f"{rows.sum():,} of {len(x):,} rows lack a value of {which}, and are predicted without it"
        warn(f"{message}, first {table.where(rows.argmax())}.")
    return x.reindex(columns=names)


def _by_position(model: Any, table: Table, columns: Sequence[str] | None) -> list[str]:
    names = list(columns or table.names)
    width = model.centers.shape[1] if hasattr(model, "centers") else None
    width = len(model.weights[0]) if isinstance(model, mlp.MLP) else getattr(model, "n_features_in_", width)
    if width not in (None, len(names)):
        raise ValueError(
            f"This model takes {width} input{'' if width == 1 else 's'} and knows no names, but is given "
            f"{listing(names)}. Name each input, in order, with --input."
        )
    if not columns and len(names) > 1:
        warn(f"This model knows no names, and takes {listing(names)} in that order.")
    return names


def arguments(model: Any, x: pd.DataFrame) -> Any:
    """The inputs in the form that the model was fitted to."""
    return x if hasattr(model, "feature_names_in_") else x.to_numpy()


def predict(model: Any, x: pd.DataFrame) -> np.ndarray:
    """Predictions for the rows of `x`. A bare network computes in the precision of its weights."""
    if type(model) not in _FORWARD:
        return np.asarray(model.predict(arguments(model, x)))
    with jax.enable_x64(jax.tree.leaves(model.weights)[0].dtype == np.float64):
        return np.asarray(_FORWARD[type(model)](model, x.to_numpy()))
