"""Input-training networks: latent inputs learned with the weights (Tan and Mavrovouniotis, 1995)."""

from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from rbfjax import mlp, validation
from rbfjax._runtime.compiling import quick_jit
from rbfjax._runtime.interrupts import interruptibly
from rbfjax.data.repeats import distinct
from rbfjax.mlp import MLP
from rbfjax.neural.compression import Compression, Placement, compression, placement
from rbfjax.neural.fitting import Hidden, decay, hold_out, layer_sizes, new_mlp, record
from rbfjax.neural.guesses import first_guesses, linear_map
from rbfjax.neural.models import Training
from rbfjax.pipeline import by_deviation
from rbfjax.training import Descent, Stop, minimize
from rbfjax.training.supervised import mean_error


@partial(quick_jit, static_argnames="epochs")
def _train(
    start: tuple[MLP, Array], x: Array, ridge: Array, free: Array, epochs: int, stop_after: Array
) -> Descent:
    """Up to `stop_after` steps on a decoder and, if they are `free`, on the latent inputs."""
    decoder, latents = start

    def parts(params: tuple[MLP, Array]) -> tuple[MLP, Array]:
        # A latent input touches one row and a weight all of them; the root evens out their curvatures.
        z = latents + free * len(x) ** 0.5 * params[1]
        # Held at unit variance, the latent inputs cannot grow to let the weights escape the ridge.
        z -= jnp.mean(z, axis=0)
        return params[0], z / jnp.sqrt(jnp.mean(z**2, axis=0) + 1e-12)

    def objective(params: tuple[MLP, Array]) -> Array:
        network, z = parts(params)
        rows = z, x, jnp.ones(len(x))
        penalty = optax.tree.norm(decay(network, ridge, rows, ("weights",)), squared=True)
        return mean_error(mlp.apply, network, rows) + penalty

    stopping: Any = {"stop_after": stop_after, "goal": 1e-24, "tolerance": 1e-10}
    descent = minimize(objective, (decoder, jnp.zeros_like(latents)), optax.lbfgs(), epochs, **stopping)
    return descent._replace(params=parts(descent.params))


def input_training(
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
    """Train a decoder, and `n_components` inputs for each row, to reproduce the standardized rows of `x`.

    There is no encoder: a new row is placed by a search with the weights fixed. Training starts from two
    guesses at the latent inputs, and keeps the decoder that places the held-out rows better. The other
    settings are `newff`'s.
    """
    rows = validation.as_matrix(x)
    validation.count("The number of rows", len(rows), 2)
    validation.positive("ridge", ridge, zero=True)
    scaling = by_deviation(rows)
    rows = scaling(rows)
    held = hold_out(distinct(rows)[1], validation_fraction, random_state)
    fitted, judged = rows[~held], rows[held] if held.any() else rows
    sizes = layer_sizes(n_components, hidden, rows.shape[1])
    epochs = validation.count("epochs", epochs, 0)

    def train(guess: np.ndarray) -> tuple[Placement, Training]:
        params = new_mlp(random_state, 0, sizes, activation, linear_map(guess, fitted)), guess
        history, scores = np.full((2, epochs + 1), np.nan)
        searches = {}
        done = 0
        # Placing rows is too slow to do at each epoch, so they are judged each time the epochs double.
        for end in (0, epochs // 16, epochs // 8, epochs // 4, epochs // 2, epochs):
            # The decoder first learns the guess. While it is linear, free inputs would slide back to PCA.
            free = end > epochs // 8
            descent = interruptibly(_train, params, fitted, float(ridge), free, epochs, stop_after=end - done)
            params = descent.params
            stretch = record(descent)
            history[done : done + stretch.epochs + 1] = stretch.history
            done += stretch.epochs
            stop = stretch.stop
            searches[done] = placement(params[0], params[1], random_state)
            scores[done] = searches[done].errors(judged).mean()
            if free and stop == Stop.STEPS and done > 4 * np.nanargmin(scores):
                stop = Stop.VALIDATION
            if free and stop != Stop.STEPS:
                break
        best = int(np.nanargmin(scores))
        return searches[best], Training(stop, best, history[: done + 1], scores[: done + 1], ridge)

    search, training = min(map(train, first_guesses(fitted, n_components)), key=lambda found: found[1].score)
    return compression("Input-training network", x, scaling, search, search, training)
