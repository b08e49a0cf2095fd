"""One way to read the inputs of any kind of saved model, and to call it."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import rbfjax
from rbfjax.cli.table import Table, listing


def predictor(model: Any) -> Any:
    """The part of what was saved that maps rows to predictions."""
    if hasattr(model, "forecast"):
        raise ValueError("This model forecasts a series, and has no rows to predict. Use rbfjax forecast.")
    if isinstance(model, rbfjax.Fit):
        return model.network
    if not (isinstance(model, rbfjax.Network) or hasattr(model, "predict")):
        raise ValueError(f"This file holds a {type(model).__name__}, which makes no predictions from rows.")
    return model


def read_inputs(
    model: Any, notes: dict[str, Any], table: Table, columns: Sequence[str] | None
) -> pd.DataFrame:
    """The model's inputs, by the names that it knows or else in the order of `columns` or of the file."""
    kinds = notes.get("inputs") or dict.fromkeys(getattr(model, "feature_names_in_", ()))
    if kinds and columns:
        raise ValueError(f"This model finds its inputs by name ({listing(kinds)}). Leave out --input.")
    if not kinds:
        kinds = dict.fromkeys(columns or table.names)
        width = (
            model.centers.shape[1] if hasattr(model, "centers") else getattr(model, "n_features_in_", None)
        )
        if width not in (None, len(kinds)):
            raise ValueError(
                f"This model takes {width} input{'s' * (width != 1)} and knows no names, but is given "
                f"{listing(kinds)}. Name each input, in order, with --input."
            )
        if not columns and len(kinds) > 1:
            warnings.warn(
                f"This model knows no names, and takes {listing(kinds)} in that order.", stacklevel=2
            )
    if _takes_frames(model):
        return table.frame(kinds)
    return pd.DataFrame(table.matrix(kinds), columns=list(kinds))


def arguments(model: Any, x: pd.DataFrame) -> Any:
    """The inputs in the form that the model was fitted to."""
    return x if hasattr(model, "feature_names_in_") else x.to_numpy()


def predict(model: Any, x: pd.DataFrame) -> np.ndarray:
    """Predictions for the rows of `x`."""
    if not isinstance(model, rbfjax.Network):
        return np.asarray(model.predict(arguments(model, x)))
    import jax

    with jax.enable_x64(model.weights.dtype == np.float64):
        return np.asarray(rbfjax.predict(model, x.to_numpy()))


def _takes_frames(model: Any) -> bool:
    return hasattr(model, "get_params")
