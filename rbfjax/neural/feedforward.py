"""Multilayer perceptrons for regression and classification, under MATLAB's names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rbfjax import losses, validation
from rbfjax.data.names import column_names
from rbfjax.data.repeats import copy_groups
from rbfjax.neural.fitting import (
    Hidden,
    Optimizer,
    count_weights,
    error_unit,
    fit,
    hold_out,
    layer_sizes,
    new_mlp,
    scale_output,
)
from rbfjax.neural.models import Classifier, Model
from rbfjax.pipeline import Chain, Scaling, by_range
from rbfjax.training import Damping
from rbfjax.training.marquardt import check_size

# Outputs that start larger than the targets cost steps to undo, and those steps saturate units.
_OUTPUT_START = 0.1


def _counted(x: np.ndarray, y: np.ndarray, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Without the rows of weight 0, which must affect neither the scaling nor the split."""
    if len(x) == 1:
        raise ValueError("x is a single row. Rows are samples, unlike in MATLAB: pass x.T and y.T.")
    weight = validation.as_weights(sample_weight, len(x))
    return x[weight > 0], y[weight > 0], weight[weight > 0]


def _names(activation: str | Sequence[str]) -> str | tuple[str, ...]:
    return activation if isinstance(activation, str) else tuple(activation)


def newff(
    x: Any,
    y: Any,
    hidden: Hidden = 10,
    activation: str | Sequence[str] = "tanh",
    *,
    goal: float = 0.0,
    epochs: int = 1000,
    validation_fraction: float = 0.15,
    patience: int | None = None,
    ridge: float = 0.0,
    optimizer: Optimizer = "lm",
    n_starts: int = 1,
    sample_weight: Any = None,
    random_state: int = 0,
) -> Model:
    """Fit an MLP by least squares, with inputs and targets scaled to [−1, 1], from a Nguyen–Widrow start.

    Args:
        x: Inputs, with shape (rows, features), or a data frame of numbers.
        y: Targets, with shape (rows,) or (rows, outputs).
        hidden: The size of the hidden layer, or of each.
        activation: "tanh", "sigmoid", "relu" or "linear" for the hidden layers, with a linear output; or
            one name for each layer, the output included.
        goal: Stop at this mean squared error, in the targets' units.
        epochs: The most updates to take.
        validation_fraction: The share of rows held out to stop on, if that makes three rows or more.
        patience: Stop after this many epochs without a new best: 6 for Levenberg–Marquardt, else 50.
        ridge: The penalty on the scaled network's weights, as in `losses`.
        optimizer: "lm" or a `Damping` for Levenberg–Marquardt, "lbfgs", or any Optax optimizer.
        n_starts: Train from this many starts, and keep the best.
        sample_weight: One weight for each row.
        random_state: Seeds the starts and the split.
    """
    rows = validation.as_matrix(x)
    rows, targets, weight = _counted(rows, validation.as_targets(y, len(rows)), sample_weight)
    columns = targets.reshape(len(rows), -1)
    sizes = layer_sizes(rows.shape[1], hidden, columns.shape[1])
    if optimizer == "lm" or isinstance(optimizer, Damping):
        check_size(count_weights(sizes))
    inputs, outputs = by_range(rows), by_range(columns)
    if not isinstance(activation, str) and list(activation[-1:]) in (["sigmoid"], ["relu"]):
        # These units never go below 0, so their targets lie in [0, 1].
        outputs = Scaling(columns.min(axis=0), outputs.gain / 2, outputs.level)
    network, training = fit(
        lambda start: scale_output(new_mlp(random_state, start, sizes, _names(activation)), _OUTPUT_START),
        inputs(rows),
        outputs(columns),
        hold_out(copy_groups(rows, columns), validation_fraction, random_state),
        epochs=epochs,
        ridge=ridge,
        n_starts=n_starts,
        optimizer=optimizer,
        patience=patience,
        goal=goal,
        unit=error_unit(outputs),
        weight=weight,
    )
    chain = Chain((inputs, network, outputs.inverse), targets.ndim == 1)
    return Model("Multilayer perceptron", chain, training, column_names(x))


def patternnet(
    x: Any,
    y: Any,
    hidden: Hidden = 10,
    activation: str = "tanh",
    *,
    epochs: int = 1000,
    validation_fraction: float = 0.0,
    patience: int | None = None,
    ridge: float | None = None,
    optimizer: Optimizer = "lbfgs",
    n_starts: int = 1,
    sample_weight: Any = None,
    random_state: int = 0,
) -> Classifier:
    """Fit an MLP with a softmax output to the labels `y`, by cross-entropy. The settings are `newff`'s.

    The ridge keeps the probabilities moderate, so no rows are held out unless you ask. It defaults to 1,
    and to less below 400 rows, where it would outweigh the data.
    """
    if optimizer == "lm" or isinstance(optimizer, Damping):
        raise ValueError(
            'Levenberg–Marquardt needs squared errors. Use "lbfgs", or newff on one-hot targets.'
        )
    rows = validation.as_matrix(x)
    classes, indices = validation.as_labels(y, len(rows))
    rows, indices, weight = _counted(rows, indices, sample_weight)
    inputs, sizes = by_range(rows), layer_sizes(rows.shape[1], hidden, len(classes))
    network, training = fit(
        lambda start: new_mlp(random_state, start, sizes, _names(activation)),
        inputs(rows),
        np.eye(len(classes))[indices],
        hold_out(copy_groups(rows, indices), validation_fraction, random_state, indices),
        epochs=epochs,
        ridge=weight.mean() * min(len(rows) / 400, 1) if ridge is None else ridge,
        n_starts=n_starts,
        optimizer=optimizer,
        patience=patience,
        weight=weight,
        errors=losses.cross_entropy.row_errors,
    )
    return Classifier("Multilayer perceptron", Chain((inputs, network)), training, column_names(x), classes)
