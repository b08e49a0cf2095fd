"""What the methods share: held-out rows, new networks, and one compiled call of the trainer."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from rbfjax import initialize, losses, mlp, validation
from rbfjax._runtime.compiling import quick_jit
from rbfjax._runtime.interrupts import interruptibly
from rbfjax._runtime.optimizers import StaticOptimizer
from rbfjax._runtime.padding import pad_rows, padded_size
from rbfjax._runtime.precision import in_float64
from rbfjax._runtime.threads import solving_often
from rbfjax.data import folds
from rbfjax.mlp import MLP
from rbfjax.neural.models import Training
from rbfjax.pipeline import Scaling
from rbfjax.training import Damping, Descent, Stop
from rbfjax.training.marquardt import check_size
from rbfjax.training.supervised import WEIGHTS, Examples, Outputs, apply, fit_rows, leaves_named

Hidden = int | Sequence[int]
Optimizer: TypeAlias = str | Damping | optax.GradientTransformation

_FEWEST_HELD_OUT = 3
_RIDGES = (0.3, 0.03, 3e-3, 1e-4, 1e-6)


def hold_out(groups: np.ndarray, share: float, seed: int, strata: np.ndarray | None = None) -> np.ndarray:
    """Mark the rows to stop on, as `folds.hold_out` does; none if they would be too few."""
    if not 0 <= share < 1:
        raise ValueError(f"validation_fraction must be at least 0 and below 1, not {share!r}.")
    held = folds.hold_out(groups, strata, share, validation.count("random_state", seed, 0))
    return held & (held.sum() >= _FEWEST_HELD_OUT)


def layer_sizes(n_inputs: int, hidden: Hidden, n_outputs: int) -> tuple[int, ...]:
    """The sizes of all layers, for one hidden size or a sequence of them."""
    sizes: Any = hidden if np.iterable(hidden) and not isinstance(hidden, str) else [hidden]
    return n_inputs, *(validation.count("hidden", size) for size in sizes), n_outputs


def error_unit(outputs: Scaling) -> float:
    """What a scaled squared error of 1 is in the units of the widest target."""
    return float(outputs.scale.max() ** 2) or 1.0


def count_weights(sizes: Sequence[int]) -> int:
    """The weights and biases of an MLP with these layers."""
    return sum((a + 1) * b for a, b in pairwise(sizes))


@partial(quick_jit, static_argnames=("sizes", "activation", "skip"))
def _new_mlp(seed: Array, start: Array, sizes: tuple[int, ...], activation: Any, skip: bool) -> MLP:
    return mlp.init(jax.random.fold_in(jax.random.key(seed), start), sizes, activation, skip=skip)


def new_mlp(seed: int, start: int, sizes: tuple[int, ...], activation: Any, skip: Any = None) -> MLP:
    """Start number `start` of a seed. Given a `skip`, the network begins as just that linear map."""
    new = in_float64(_new_mlp, seed, start, sizes, activation, skip is not None)
    return new if skip is None else dataclasses.replace(scale_output(new, 0), skip=skip)


def scale_output(network: MLP, factor: float) -> MLP:
    """The network with its last layer's weights and biases multiplied."""
    weights, biases = ((*parts[:-1], factor * parts[-1]) for parts in (network.weights, network.biases))
    return dataclasses.replace(network, weights=weights, biases=biases)


def new_predictor(seed: int, start: int, x: np.ndarray, y: np.ndarray, hidden: Hidden, units: str) -> Any:
    """A network of "rbf" units or of an MLP's, beside a linear term, for scaled inputs and targets."""
    validation.one_of("units", units, ("rbf", *mlp.ACTIVATIONS))
    if units != "rbf":
        sizes = layer_sizes(x.shape[1], hidden, y.shape[1])
        check_size(count_weights(sizes))
        return new_mlp(seed, start, sizes, units, np.zeros((x.shape[1], y.shape[1])))
    check_size(count_weights((x.shape[1], validation.count("hidden", hidden), y.shape[1])))
    key = jax.random.fold_in(jax.random.key(seed), start)
    new = in_float64(
        initialize.init, key, x, y, hidden, layout="feature", linear=True, ridge=1.0, distances="exact"
    )
    # The tail's origin would be trained as one more weight, so it moves into the bias.
    return dataclasses.replace(new, bias=new.bias - new.origin @ new.linear, origin=None)


def decay(model: Any, ridge: Array, rows: Examples, names: tuple[str, ...]) -> list[Array]:
    """Ridge on the arrays of these names, as `fit_rows` takes penalties, and on the scale of `losses`."""
    root = jnp.sqrt(ridge / (jnp.sum(rows[2]) * rows[1][0].size))
    return [root * weights for weights in leaves_named(model, names)]


def take_rows(x: Any, y: np.ndarray, weight: np.ndarray, chosen: np.ndarray) -> Any:
    """The chosen rows, padded with rows of weight 0 so that similar sizes share a compiled program."""
    if not (n := int(chosen.sum())):
        return None
    size = padded_size(n, smallest=16, steps=8)
    x, y, weight = jax.tree.map(lambda a: pad_rows(a[chosen], size), (x, y, weight))
    return x, y, weight * (np.arange(size) < n)


def record(descent: Descent, unit: float = 1.0, ridge: float = 0.0) -> Training:
    """A finished descent in NumPy, with its losses multiplied by `unit`. Divergence is an error."""
    if descent.stop == Stop.DIVERGED:
        raise ValueError(f"Training {Stop.DIVERGED.reason}.")
    history, scores = jax.tree.map(
        lambda losses: unit * losses[: descent.steps + 1], (descent.history, descent.scores)
    )
    return Training(Stop(int(descent.stop)), int(descent.best_step), history, scores, float(ridge))


@partial(quick_jit, static_argnames=("outputs", "errors", "decayed", "recipe", "epochs"))
def _fit(
    model: Any,
    rows: Examples,
    held_out: Examples | None,
    ridge: Array,
    damping: Damping,
    stopping: dict[str, Any],
    outputs: Outputs,
    errors: Outputs,
    decayed: tuple[str, ...],
    recipe: StaticOptimizer | None,
    epochs: int,
    stop_after: Array,
) -> Descent:
    penalties = partial(decay, ridge=ridge, rows=rows, names=decayed)
    optimizer = damping if recipe is None else recipe.optimizer
    return fit_rows(
        outputs,
        model,
        rows,
        epochs,
        optimizer,
        errors=errors,
        penalties=penalties,
        held_out=held_out,
        stop_after=stop_after,
        **stopping,
    )


def choose_ridge(
    train: Callable[[float], tuple[Any, Training]], ridge: float | None, held: np.ndarray
) -> tuple[Any, Training]:
    """`train(ridge)`. Given None, relax the ridge for as long as that clearly helps on the `held` rows."""
    if ridge is not None or not held.any():
        return train(_RIDGES[1] if ridge is None else ridge)
    best = train(_RIDGES[0])
    for found in map(train, _RIDGES[1:]):
        if found[1].score >= 0.95 * best[1].score:
            break
        best = found
    return best


def fit(
    new: Callable[[int], Any],
    x: Any,
    y: np.ndarray,
    held: np.ndarray,
    *,
    epochs: int,
    ridge: float,
    n_starts: int = 1,
    optimizer: Optimizer = "lm",
    patience: int | None = None,
    goal: float = 0.0,
    unit: float = 1.0,
    weight: np.ndarray | None = None,
    outputs: Outputs = apply,
    errors: Outputs = losses.mse.row_errors,
    decayed: tuple[str, ...] = WEIGHTS,
) -> tuple[Any, Training]:
    """Train `new(0)`, …, `new(n_starts − 1)` on scaled data, and keep the best on the `held` rows.

    `goal` and the recorded losses are in the user's units: `unit` times those of the scaled data.
    """
    validation.positive("ridge", ridge, zero=True)
    validation.positive("goal", goal, zero=True)
    if not isinstance(optimizer, tuple):
        validation.one_of("optimizer", optimizer, ("lm", "lbfgs"))
        optimizer = Damping() if optimizer == "lm" else optax.lbfgs()
    damping, recipe = (
        (optimizer, None) if isinstance(optimizer, Damping) else (Damping(), StaticOptimizer(optimizer))
    )
    damping.check()
    patience = (50 if recipe else 6) if patience is None else validation.count("patience", patience)
    stopping = {"goal": goal / unit, "patience": patience, "tolerance": 1e-10}
    weight = np.ones(len(y)) if weight is None else weight
    rows, held_out = take_rows(x, y, weight, ~held), take_rows(x, y, weight, held)
    epochs = validation.count("epochs", epochs, minimum=0)

    def train(start: int) -> tuple[Any, Training]:
        model = new(start)
        n_unknowns = optax.tree.size(model) if recipe is None else 0
        check_size(n_unknowns)
        static = {
            "outputs": outputs,
            "errors": errors,
            "decayed": decayed,
            "recipe": recipe,
            "epochs": epochs,
        }
        run = partial(interruptibly, _fit, model, rows, held_out, float(ridge), damping, stopping, **static)
        descent = solving_often(n_unknowns, run)
        return descent.params, record(descent, unit, ridge)

    return min(map(train, range(validation.count("n_starts", n_starts))), key=lambda found: found[1].score)
