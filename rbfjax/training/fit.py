"""Train a network's centers, spreads and weights."""

import dataclasses
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from rbfjax import losses, validation
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.precision import as_float
from rbfjax._runtime.threads import solving_often
from rbfjax.basis import anchored, as_rows
from rbfjax.network import Network
from rbfjax.records import storable
from rbfjax.ridge import DEFAULT_RIDGE, column_statistics, solve_weights
from rbfjax.training.coordinates import coordinates, learned_parts, typical_size
from rbfjax.training.loop import Stop, all_finite, minimize
from rbfjax.training.recipe import Recipe

LOSSES: dict[str, Callable[..., Array]] = {
    "mse": losses.mse,
    "huber": losses.huber,
    "cross_entropy": losses.cross_entropy,
}

# Weights solved on a minibatch with fewer rows for each weight than this would fit its noise.
_ROWS_PER_WEIGHT = 8


@storable("training.Fit")
class Fit(NamedTuple):
    """The result of `train`. Step k is the state after k updates; histories are NaN after the last step.

    Attributes:
        network: The network at the best step. If training diverged, its weights are NaN.
        loss: That network's objective on all the training rows, ridge included.
        stop: Why training ended, as a `Stop`.
        steps: How many updates were taken.
        best_step: The step of `network`.
        history: The objective at each step, on that step's batch.
        validation_history: The loss on the validation rows at each step, without ridge.
        center_paths: The centers at each step, with shape (steps + 1, centers, features).
    """

    network: Network
    loss: Array
    stop: Array
    steps: Array
    best_step: Array
    history: Array
    validation_history: Array | None
    center_paths: Array | None

    @property
    def diverged(self) -> Array:
        """Whether training diverged."""
        return self.stop == Stop.DIVERGED

    @property
    def reason(self) -> str:
        """Why training ended, in words."""
        return Stop(int(self.stop)).reason


class AllRows(Protocol):
    """A pytree that stands for more rows than one array on one device can hold. See `rbfjax.scale`."""

    @property
    def weight(self) -> Array:
        """The rows' total weight."""

    def loss(self, loss: Callable[..., Array], network: Network, ridge: Array) -> Array:
        """The objective on all the rows."""

    def solved(self, network: Network, ridge: Array) -> Network:
        """The network with its weights solved on all the rows."""


class _Plan(NamedTuple):
    """The settings that shape the compiled program."""

    recipe: Recipe
    steps: int
    loss: Callable[..., Array]
    learn: tuple[str, ...]
    batch_size: int | None
    solve_each_step: bool
    solve_at_end: bool
    record_paths: bool


@partial(jit, static_argnames="plan")
def _train(
    network: Network,
    data: Any,
    all_rows: AllRows | None,
    held_out: Any,
    ridge: Array,
    key: Array,
    stopping: dict[str, Any],
    plan: _Plan,
) -> Fit:
    x = as_rows(data[0], network.basis)
    y, weight = as_float(data[1]).astype(x.dtype), losses.row_weights(x, data[2])
    network, whole = jax.tree.map(lambda a: a.astype(x.dtype), network), (x, y, weight, ridge)
    y_scale = typical_size(column_statistics(*jax.lax.stop_gradient((y.reshape(len(y), -1), weight)))[1])
    y_scale = jnp.ones_like(y_scale) if plan.loss is losses.cross_entropy else y_scale
    # Optimizers' rates and guards against division by zero assume a loss of about 1.
    unit = y_scale * jnp.minimum(y_scale, 1) if plan.loss is losses.huber else y_scale**2
    descended = [part for part in plan.learn if part != "weights" or not plan.solve_each_step]
    start = dataclasses.replace(network, basis=anchored(network.basis))
    frame = coordinates(start, descended, x, weight, y_scale)

    total = jnp.sum(weight) if all_rows is None else all_rows.weight

    def batch_at(step: Array) -> tuple[Array, ...]:
        if plan.batch_size is None:
            return whole
        rows = jax.random.randint(jax.random.fold_in(key, step), (plan.batch_size,), 0, len(x), jnp.int32)
        share = weight[rows] + 1e-12 * jnp.mean(weight)  # A batch may draw only rows of weight 0.
        return x[rows], y[rows], share, ridge * jnp.sum(share) / total

    def loss_on(network: Network, batch: tuple[Array, ...]) -> Array:
        if all_rows is not None and batch is whole:
            return all_rows.loss(plan.loss, network, ridge)
        return plan.loss(network, *batch)

    def solved(network: Network, batch: tuple[Array, ...]) -> Network:
        x, y, weight, ridge = batch
        if all_rows is not None and batch is whole:
            return all_rows.solved(network, ridge)
        tail = {"bias": network.bias is not None, "linear": network.linear is not None}
        y = y.reshape(len(y), *network.weights.shape[1:])
        return solve_weights(network.basis, x, y, ridge, sample_weight=weight, **tail)

    def prepare(params: Any, step: Array) -> tuple[Array, Network | None]:
        return step, solved(frame.to_network(params), batch_at(step)) if plan.solve_each_step else None

    def assemble(params: Any, context: Any = None) -> Network:
        # The gradient with the solved weights held fixed is exact, because they minimize the objective.
        network = frame.to_network(params)
        return dataclasses.replace(context[1], basis=network.basis) if plan.solve_each_step else network

    def objective(params: Any, context: Any = (0,)) -> Array:
        return loss_on(assemble(params, context), batch_at(context[0])) / unit

    descent = minimize(
        objective,
        frame.start(),
        plan.recipe.optimizer,
        plan.steps,
        prepare=prepare if plan.solve_each_step or plan.batch_size else None,
        score=None if held_out is None else lambda *at: plan.loss(assemble(*at), *held_out),
        keep_last=plan.batch_size is not None and held_out is None,
        patience=stopping["patience"],
        goal=None if stopping["goal"] is None else stopping["goal"] / unit,
        tolerance=stopping["tolerance"],
        stop_after=stopping["stop_after"],
        trace=(lambda params: frame.to_network(params).centers) if plan.record_paths else None,
    )
    best, history = assemble(descent.params, descent.context), descent.history * unit
    if plan.batch_size is None:
        loss, first, last = history[descent.best_step], history[0], history[descent.steps]
        lost = descent.best_step == 0
    else:
        best = solved(best, whole) if plan.solve_at_end else best
        loss = last = loss_on(best, whole)
        first, lost = loss_on(network, whole), jnp.bool(True)

    # Units flung away from the data leave a finite loss, but one clearly above the start.
    lost &= last > first + 0.1 * jnp.maximum(first, unit)
    diverged = (descent.stop == Stop.DIVERGED) | lost | ~all_finite((best, loss))
    basis = dataclasses.replace(best.basis, anchor=None)
    best = dataclasses.replace(best, basis=basis, weights=jnp.where(diverged, jnp.nan, best.weights))
    loss, stop = (
        jnp.where(diverged, jnp.nan, loss),
        jnp.where(diverged, jnp.int32(Stop.DIVERGED), descent.stop),
    )
    return Fit(best, loss, stop, descent.steps, descent.best_step, history, descent.scores, descent.trace)


def train(
    network: Network,
    x: ArrayLike,
    y: ArrayLike,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 200,
    *,
    loss: str | Callable[..., Array] = "mse",
    learn: str | Collection[str] = ("centers", "spreads", "weights"),
    solve: bool | None = None,
    ridge: ArrayLike = DEFAULT_RIDGE,
    sample_weight: ArrayLike | None = None,
    batch_size: int | None = None,
    key: Array | None = None,
    validation_data: tuple[ArrayLike, ...] | None = None,
    patience: ArrayLike | None = None,
    goal: ArrayLike | None = None,
    tolerance: ArrayLike | None = None,
    record_paths: bool = False,
    stop_after: ArrayLike | None = None,
    all_rows: AllRows | None = None,
) -> Fit:
    """Learn a network's centers, spreads and weights, and return the best step.

    The optimizer works in units of the data's standard deviations, so one learning rate suits any units.

    Args:
        network: Where to start, usually from `init`.
        x: Inputs, with shape (rows, features).
        y: Targets; for cross-entropy, class indices or rows of probabilities.
        optimizer: Any Optax optimizer, `optax.lbfgs()` too. The default is `optax.adam(0.05)`.
        steps: The most updates to take.
        loss: "mse", "huber", "cross_entropy", or a function with the signature of `losses.mse`.
        learn: Which of "centers", "spreads" and "weights" change.
        solve: Whether to solve for the weights at each step (variable projection) rather than descend on
            them. By default squared loss does, unless a minibatch has under eight rows for each weight.
            Unless this is False, minibatch training on squared loss ends with a solve on all rows.
        ridge: The penalty on the weights, as in `losses`.
        sample_weight: One weight for each row.
        batch_size: Draw this many rows, with replacement, for each step.
        key: The random key for minibatches; `jax.random.key(0)` by default.
        validation_data: `(x, y)` or `(x, y, sample_weight)`, whose loss picks the best step.
        patience: Stop after this many steps without a new best.
        goal: Stop when the objective is at most this.
        tolerance: Stop when a step changes the objective by at most this share of it.
        record_paths: Keep the centers at each step.
        stop_after: Stop after this many updates. It may be traced, unlike `steps`, which still caps it.
        all_rows: The rows to fit, of which `x` and `y` are then a sample for scales and minibatches.
    """
    learn = learned_parts(learn)
    if isinstance(loss, str):
        validation.one_of("loss", loss, LOSSES)
        loss = LOSSES[loss]
    data = validation.training_data(x, y, sample_weight)
    held_out = None if validation_data is None else validation.training_data(*validation_data)
    validation.if_known(validation.positive, "ridge", ridge, zero=True)
    validation.if_known(validation.positive, "patience", patience)
    if batch_size is not None and validation.count("batch_size", batch_size) >= len(data[0]):
        batch_size = None
    if batch_size is not None and patience is not None and held_out is None:
        raise ValueError("A minibatch's loss is too noisy to stop on. With patience, pass validation_data.")

    solvable = loss is losses.mse and "weights" in learn
    if solve and not solvable:
        raise ValueError('Weights can be solved only for loss="mse", with "weights" among the learned parts.')
    solving = solvable and solve is not False
    n_weights = len(network.weights) + (0 if network.linear is None else len(network.linear))
    plan = _Plan(
        Recipe(optax.adam(0.05) if optimizer is None else optimizer),
        validation.count("steps", steps, minimum=0),
        loss,
        learn,
        batch_size,
        solve_each_step=solving
        and (bool(solve) or not batch_size or batch_size >= _ROWS_PER_WEIGHT * n_weights),
        solve_at_end=solving,
        record_paths=record_paths,
    )
    key = jax.random.key(0) if batch_size and key is None else key
    stopping = {"patience": patience, "goal": goal, "tolerance": tolerance, "stop_after": stop_after}
    run = partial(_train, network, data, all_rows, held_out, ridge, key, stopping, plan)
    return solving_often(n_weights if plan.solve_each_step else 0, run)
