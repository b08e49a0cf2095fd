"""Learn one group of ellipsoidal units, with `init` and `train`.

Compiling takes longer than running, so tables of many sizes share a program: rows, columns, outputs and
units are padded, and `train`'s batches pass over the rows that only pad.
"""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rbfjax import losses
from rbfjax._runtime.compiling import quick_jit
from rbfjax._runtime.deferred import jax, optax
from rbfjax._runtime.optimizers import StaticOptimizer
from rbfjax._runtime.padding import padded_size
from rbfjax.basis import Basis, units
from rbfjax.batches import BLOCK
from rbfjax.data.repeats import distinct
from rbfjax.estimators.blurring import blurred
from rbfjax.initialize import init
from rbfjax.kernels import Kernel
from rbfjax.network import Network
from rbfjax.training import train

_PULL = 0.03
_PATIENCE = 20
# The most rows that one group trains on, and that choose its best step.
_TRAINING_ROWS = 2**16
_JUDGING_ROWS = 2 * BLOCK
_SHARED_NUMBERS = 2**21  # Up to this many, tables are padded to one shape.


class Recipe(NamedTuple):
    """An estimator's checked parameters. None leaves the choice to the data."""

    n_centers: int | None
    n_members: int | None
    steps: int
    kernel: Kernel
    loss: losses.Loss = losses.mse
    optimizer: optax.GradientTransformation | None = None
    ridge: float | None = None
    fine_layer: bool = False


class Group(NamedTuple):
    """A network on padded columns, and the training and validation losses at each step that led to it."""

    network: Any
    curve: np.ndarray

    def widened(self, factor: float) -> Group:
        """The same units with their spreads multiplied."""
        basis = self.network.basis
        basis = dataclasses.replace(basis, log_spreads=basis.log_spreads + np.log(factor, dtype=np.float32))
        return self._replace(network=dataclasses.replace(self.network, basis=basis))


def padded_width(d: int) -> int:
    """The number of columns that the program sees."""
    return padded_size(d, smallest=32, steps=1 if d <= 64 else 2)


def pad(a: np.ndarray, *shape: int) -> np.ndarray:
    """The array in float32, with zeros added up to this shape."""
    padded = np.zeros(shape, np.float32)
    padded[tuple(map(slice, a.shape))] = a
    return padded


def _adam(steps: int, pull: Any) -> optax.GradientTransformation:
    """Adam with a cosine decay, in which each step pulls a unit's own spreads back toward the metric."""

    def scaled(direction: Any, params: Any) -> Any:
        updates = {name: jax.tree.map(lambda a: -0.12 * a, part) for name, part in direction.items()}
        own = updates["log_spreads"] - pull * params["log_spreads"]
        return updates | {"centers": updates["centers"] / 4, "log_spreads": own}

    decay = optax.cosine_decay_schedule(1.0, max(steps, 1), alpha=0.05)
    return optax.chain(optax.scale_by_adam(b2=0.99), optax.stateless(scaled), optax.scale_by_schedule(decay))


@partial(quick_jit, static_argnames=("steps", "optimizer"))
def _learn(
    rows: Any, held_out: Any, start: Any, numbers: Any, steps: int, optimizer: StaticOptimizer | None
) -> tuple[Network, Any, Any]:
    (x, y, weight), (centers, spreads, kernel, loss) = rows, start
    options: dict[str, Any] = {
        "layout": "center_feature",
        "distances": "product",
        "linear": not loss.quadratic,
    }
    options |= {"n_active": numbers["n_centers"], "sample_weight": weight[:BLOCK], "loss": loss}
    network = init(
        jax.random.key(0), x[:BLOCK], y[:BLOCK], 0, kernel, centers=centers, spread=spreads, **options
    )
    smallest = max(2 * BLOCK, 8 * len(centers))
    fit = train(
        network,
        x,
        y,
        _adam(steps, numbers["pull"]) if optimizer is None else optimizer.optimizer,
        steps,
        loss=loss,
        learn=("centers", "spreads", "metric", "weights"),
        ridge=numbers["ridge"],
        sample_weight=weight,
        # Rough gradients do for the first steps. The batch grows as the descent settles.
        batch_size=lambda step: smallest + BLOCK * (step // 15).clip(max=4),
        validation_data=held_out,
        patience=numbers["patience"],
    )
    # For squared error the caller solves the weights in float64, and XLA drops their solve here.
    found = Network(fit.network.basis, None) if loss.quadratic else fit.network  # type: ignore[arg-type]
    return found, fit.history, fit.validation_history


def learn_group(
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    held: int,
    recipe: Recipe,
    log_spreads: np.ndarray,
    rng: np.random.Generator,
    *,
    by_error: bool = False,
) -> Group:
    """Units for shuffled rows, of which the first `held` choose the step, with the recipe's ridge if any.

    Centers start near random rows; with `by_error`, near rows drawn by the size of their targets.
    """
    (u, y, weight), n_centers = rows, recipe.n_centers or 0
    training = held + rng.permutation(len(u) - held)[:_TRAINING_ROWS]
    starts = training
    if by_error:
        starts = training[np.argsort(-np.abs(y[training]).sum(axis=1) / rng.exponential(size=len(training)))]
    width, k = padded_width(u.shape[1]), y.shape[1]
    k = padded_size(k, smallest=16) if k > 1 and recipe.loss.quadratic else k

    def padded(some: np.ndarray, n: int) -> tuple[np.ndarray, ...]:
        return pad(u[some], n, width), pad(y[some], n, k), pad(weight[some], n)

    slots = padded_size(n_centers, smallest=64, steps=2)
    capacity = max(_SHARED_NUMBERS // width, padded_size(len(training), smallest=BLOCK))
    centers = blurred(u[starts[: 16 * slots]], slots, rng)
    if not held:  # So few rows are interpolated, which takes a center close to each.
        centers = 0.3 * centers + 0.7 * u[starts[distinct(u[starts])[0][: len(centers)]]]
    start = (
        pad(np.resize(centers, (slots, u.shape[1])), slots, width),
        np.exp(pad(log_spreads[None], 1, width)),
    )
    numbers = {
        "n_centers": np.int32(n_centers),
        "ridge": None if recipe.ridge is None else np.float32(recipe.ridge),
        "pull": np.float32(_PULL * min(1, 1000 / len(training))),  # A prior weighs less against more rows.
        # Few held-out rows give a noisy curve, and their steps are cheap.
        "patience": np.int32(_PATIENCE if len(training) > 2 * BLOCK else 2 * _PATIENCE),
    }
    network, *curves = jax.device_get(
        _learn(
            padded(training, capacity),
            padded(np.arange(held or len(u))[:_JUDGING_ROWS], _JUDGING_ROWS),
            (*start, recipe.kernel, recipe.loss),
            numbers,
            recipe.steps,
            recipe.optimizer and StaticOptimizer(recipe.optimizer),
        )
    )
    if not held and recipe.loss.quadratic:  # The descent draws the centers onto the rows.
        network = dataclasses.replace(network, basis=dataclasses.replace(network.basis, centers=start[0]))
    curve = np.column_stack(curves) * (k / y.shape[1])
    return Group(network, curve[~np.isnan(curve[:, 0])])


_units = quick_jit(units)


def group_outputs(basis: Basis, u: np.ndarray) -> np.ndarray:
    """The units' outputs, from tiles of one shape."""
    size, width = 2 * BLOCK, basis.centers.shape[1]
    tiles = [_units(basis, pad(u[at : at + size], size, width)) for at in range(0, len(u), size)]
    return np.concatenate(tiles)[: len(u)]
