"""Input compression: groups of inputs pass through subnetworks before the predictor."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from rbfjax import mlp, validation
from rbfjax._runtime.pytrees import pytree
from rbfjax.data.names import column_names
from rbfjax.data.repeats import copy_groups
from rbfjax.mlp import MLP
from rbfjax.neural.fitting import Hidden, choose_ridge, error_unit, fit, hold_out, new_mlp, new_predictor
from rbfjax.neural.guesses import principal_axes
from rbfjax.neural.models import Model, Training
from rbfjax.pipeline import Chain, by_range
from rbfjax.records import storable
from rbfjax.training.supervised import apply

Indices = tuple[tuple[int, ...], ...]

# These networks start at a linear model, and may take a while to find anything better.
PATIENCE = 20


@storable("neural.Groups")
@pytree
@dataclasses.dataclass(frozen=True)
class Groups:
    """Each group of columns through its own subnetwork, followed by the columns that are in no group."""

    subnetworks: tuple[MLP, ...]
    groups: Indices = dataclasses.field(metadata={"static": True})

    def __call__(self, x: Array) -> Array:
        parts = [
            mlp.apply(net, x[:, list(group)])
            for net, group in zip(self.subnetworks, self.groups, strict=True)
        ]
        return jnp.concatenate([*parts, x[:, np.setdiff1d(range(x.shape[1]), sum(self.groups, ()))]], axis=1)


def position(column: Any, names: Sequence[str] | None, n_columns: int) -> int:
    """The position of a column that is given by name or position."""
    if isinstance(column, bool | np.bool_):
        raise ValueError("Give columns by name or position, not as a mask.")
    known = [*(names or ()), *range(n_columns)]
    validation.one_of("A column", column, known)
    return known.index(column) % n_columns


def _through(stages: tuple[Any, ...], x: Array) -> Array:
    for stage in stages:
        x = apply(stage, x)
    return x


def fit_predictor(
    x: np.ndarray,
    y: np.ndarray,
    held: np.ndarray,
    hidden: Hidden,
    units: str,
    seed: int,
    groups: Indices = (),
    n_components: int = 1,
    *,
    ridge: float | None,
    **options: Any,
) -> tuple[Chain, Training]:
    """Scale, and train a predictor together with each group's subnetwork, which starts as the group's PCA."""
    columns = y.reshape(len(y), -1)
    inputs, outputs = by_range(x), by_range(columns)
    raw, x, columns = x, inputs(x), outputs(columns)

    def subnetwork(start: int, values: np.ndarray) -> MLP:
        axes = principal_axes(values, validation.count("n_components", n_components))
        size, reach = axes.shape[1], np.abs(values @ axes).max() or 1.0
        return new_mlp(seed, start, (len(axes), size, size), "tanh", axes / reach)

    def new(start: int) -> tuple[Any, ...]:
        front: tuple[Groups, ...] = (
            (Groups(tuple(subnetwork(start, x[:, list(group)]) for group in groups), groups),)
            if groups
            else ()
        )
        features = Chain((inputs, *front)).evaluate(raw) if groups else x
        return *front, new_predictor(seed, start, features[~held], columns[~held], hidden, units)

    options |= {"unit": error_unit(outputs), "patience": PATIENCE, "outputs": _through}
    trained, training = choose_ridge(
        lambda ridge: fit(new, x, columns, held, ridge=ridge, **options), ridge, held
    )
    return Chain((inputs, *trained, outputs.inverse), y.ndim == 1), training


def input_compression(
    x: Any,
    y: Any,
    groups: Sequence[Sequence[Any]],
    n_components: int = 2,
    hidden: Hidden = 8,
    units: str = "tanh",
    *,
    epochs: int = 200,
    validation_fraction: float = 0.15,
    ridge: float | None = None,
    n_starts: int = 2,
    random_state: int = 0,
) -> Model:
    """Compress each group of columns to `n_components` values, and predict from those and the other columns.

    `groups` lists the names or positions of each group's columns. The subnetworks train with the predictor,
    so they keep what matters to the targets (Mavrovouniotis and Chang, 1992). The predictor has `hidden`
    `units` ("rbf", "sigmoid", "tanh" or "relu") beside a linear term. The other settings are `newff`'s,
    but by default the ridge is chosen on the held-out rows.
    """
    rows, names = validation.as_matrix(x), column_names(x)
    targets = validation.as_targets(y, len(rows))
    if not len(groups) or any(
        isinstance(group, str) or np.ndim(group) != 1 or not len(group) for group in groups
    ):
        raise ValueError(
            f"groups must list the columns of each group, as in [[0, 1, 2], [3, 4]], not {groups!r}."
        )
    indices = tuple(tuple(position(column, names, rows.shape[1]) for column in group) for group in groups)
    held = hold_out(copy_groups(rows, targets), validation_fraction, random_state)
    options: Any = {"epochs": epochs, "ridge": ridge, "n_starts": n_starts}
    chain, training = fit_predictor(
        rows, targets, held, hidden, units, random_state, indices, n_components, **options
    )
    return Model("Input compression", chain, training, names)
