"""Give the rare levels of text columns their effects, without letting any row see its own target."""

import dataclasses

import numpy as np

from rbfjax.data.effects import level_effects
from rbfjax.data.encoding import Encoder
from rbfjax.estimators.linear import fit_linear
from rbfjax.pipeline import by_deviation

MOST_EFFECTS = 8
"""A column has an effect for each target or class, or for this many of their principal components."""

_ROUNDS = 3


def fit_effects(
    encoder: Encoder, x: np.ndarray, y: np.ndarray, weight: np.ndarray, fold: np.ndarray
) -> Encoder:
    """The encoder with its effects, which are backfitted beside a linear model of the other columns.

    Until now the effects only numbered the levels. In `x`, cross-fitted ones take their place.
    """
    blocks = encoder.effect_columns
    y = y - np.average(y, axis=0, weights=weight)
    if y.shape[1] > MOST_EFFECTS:
        y = y @ np.linalg.eigh(y.T @ y)[1][:, -MOST_EFFECTS:]
    codes = {index: x[:, block.start].astype(int) for index, block in blocks.items()}
    for block in blocks.values():
        x[:, block] = 0
    z, columns, parts = (
        by_deviation(x, two_valued=True)(x),
        list(encoder.columns),
        dict.fromkeys(blocks, 0 * y),
    )
    for _ in range(_ROUNDS):
        rest = y - fit_linear(z, y - sum(parts.values()), weight).held_out
        for index, block in blocks.items():
            partial = rest - sum(parts.values()) + parts[index]
            found = level_effects(codes[index], len(columns[index].rare) + 1, partial, weight, fold)
            parts[index], x[:, block] = found.levels[codes[index]], found.cross_fitted
            columns[index] = columns[index]._replace(effects=found.levels[1:])
    return dataclasses.replace(encoder, columns=tuple(columns))
