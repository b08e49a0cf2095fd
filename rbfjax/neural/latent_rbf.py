"""An RBF network on the latent inputs that a compressing network gives."""

import dataclasses
from typing import Any

from rbfjax import validation
from rbfjax.data.repeats import copy_groups
from rbfjax.neural.compression import Compression
from rbfjax.neural.fitting import hold_out
from rbfjax.neural.input_compression import fit_predictor
from rbfjax.neural.models import Model


def latent_rbf(
    front_end: Compression,
    x: Any,
    y: Any,
    n_centers: int = 10,
    *,
    epochs: int = 200,
    validation_fraction: float = 0.15,
    ridge: float | None = None,
    n_starts: int = 2,
    random_state: int = 0,
) -> Model:
    """Fit an RBF network to the latent inputs that `front_end` gives the rows of `x`.

    The front end, from `input_training` or `autoassociative`, stays as it is, and may have learned from rows
    without targets too. The model takes whole rows. The other settings are `input_compression`'s.
    """
    encoder = front_end.chain[:2]
    latents = encoder.evaluate(front_end._rows(x))
    targets = validation.as_targets(y, len(latents))
    held = hold_out(copy_groups(latents, targets), validation_fraction, random_state)
    options: Any = {"epochs": epochs, "ridge": ridge, "n_starts": n_starts}
    chain, training = fit_predictor(latents, targets, held, n_centers, "rbf", random_state, **options)
    chain = dataclasses.replace(chain, stages=encoder.stages + chain.stages)
    return Model(f"{front_end.title} before an RBF network", chain, training, front_end.columns)
