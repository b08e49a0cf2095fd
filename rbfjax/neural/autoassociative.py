"""Autoassociative networks: nonlinear principal components through a bottleneck (Kramer, 1991)."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from rbfjax import mlp, validation
from rbfjax.data.repeats import distinct
from rbfjax.mlp import MLP
from rbfjax.neural.compression import Compression, compression, placement
from rbfjax.neural.fitting import Hidden, count_weights, fit, hold_out, layer_sizes, new_mlp
from rbfjax.neural.guesses import first_guesses, linear_map
from rbfjax.neural.models import Training
from rbfjax.pipeline import Chain, by_deviation

# Up to this many multiplications a step, Levenberg–Marquardt repays its cost.
_CHEAP_STEP = 3e8


def _halves(networks: tuple[MLP, MLP], x: tuple[Array, Array]) -> Array:
    """Each half by itself: the encoder on the rows, and the decoder on the guesses."""
    return jnp.concatenate([mlp.apply(*pair) for pair in zip(networks, x, strict=True)], axis=1)


def _whole(networks: tuple[MLP, MLP], x: Array) -> Array:
    return mlp.apply(networks[1], mlp.apply(networks[0], x))


def autoassociative(
    x: Any,
    n_components: int = 2,
    hidden: Hidden = 10,
    activation: str = "tanh",
    *,
    epochs: int = 2000,
    validation_fraction: float = 0.15,
    ridge: float = 0.003,
    random_state: int = 0,
) -> Compression:
    """Train an encoder and a decoder to reproduce the standardized rows of `x` through `n_components` units.

    Each half has `hidden` units beside a linear term. Both first learn a guess at the latent inputs, and
    then train together, by Levenberg–Marquardt if they are small and otherwise by L-BFGS. One guess is the
    principal components, so training starts no worse than PCA. The other settings are `newff`'s.
    """
    rows = validation.as_matrix(x)
    validation.count("The number of rows", len(rows), 2)
    scaling = by_deviation(rows)
    rows = scaling(rows)
    held = hold_out(distinct(rows)[1], validation_fraction, random_state)
    sizes = layer_sizes(rows.shape[1], hidden, n_components)
    small = 4 * count_weights(sizes) ** 2 * rows.size < _CHEAP_STEP
    # The linear terms are spared the ridge, which would pull them from PCA.
    options: Any = {"decayed": ("weights",), "ridge": ridge}
    options |= {"optimizer": "lm", "patience": 20} if small else {"optimizer": "lbfgs", "patience": 200}

    def train(guess: np.ndarray) -> tuple[tuple[MLP, MLP], Training]:
        halves = (
            new_mlp(random_state, 0, sizes, activation, linear_map(rows, guess)),
            new_mlp(random_state, 1, sizes[::-1], activation, linear_map(guess, rows)),
        )
        targets = np.hstack([guess, rows])
        halves, _ = fit(
            lambda _: halves, (rows, guess), targets, held, epochs=epochs // 4, outputs=_halves, **options
        )
        return fit(lambda _: halves, rows, rows, held, epochs=epochs, outputs=_whole, **options)

    (encoder, decoder), training = min(
        map(train, first_guesses(rows, n_components)), key=lambda f: f[1].score
    )
    search = placement(decoder, Chain((encoder,)).evaluate(rows), random_state)
    return compression("Autoassociative network", x, scaling, encoder, search, training)
