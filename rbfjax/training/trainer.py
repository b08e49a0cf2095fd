"""`train`: read its arguments, and run the descent, whole under a transformation and else in stretches."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from rbfjax import losses, validation
from rbfjax._runtime.compiling import jit, quick_jit
from rbfjax._runtime.deferred import Array, ArrayLike, Tracer, jax, jnp, optax
from rbfjax._runtime.optimizers import StaticOptimizer
from rbfjax._runtime.precision import namespace
from rbfjax._runtime.progress import Progress, reporting
from rbfjax._runtime.threads import solving_often
from rbfjax.batches import Rows, dealt
from rbfjax.network import Network
from rbfjax.reweighting import Reweighting
from rbfjax.training.coordinates import learned_parts
from rbfjax.training.descent import (
    AllRows,
    Gauges,
    Samples,
    Trainer,
    default_optimizer,
    n_weights,
    rows_for,
    solves,
)
from rbfjax.training.loop import Iterate, Record, Stop, up_to
from rbfjax.training.result import Checkpoint, Fit, Plan

# A compiled loop is deaf to Ctrl-C, so it returns after so many seconds or steps.
_STRETCH_SECONDS, _STRETCH_STEPS = 0.25, 256
_OPERATIONS_PER_SECOND = 1e9  # A low guess, for the first stretch.

Course = tuple[Reweighting, Gauges, Iterate]


def _begin(network: Network, samples: Samples, plan: Plan) -> Course:
    return Trainer(network, samples, plan).begin(network)


@jit
def _dealt(network: Network, data: Any, key: Array) -> Rows:
    return dealt(rows_for(network, *data), key)


def _trainer(course: Course, samples: Samples, plan: Plan) -> Trainer:
    return Trainer(course[1].frame.network, samples, plan, course[0])


@jit
def _go_on(course: Course, samples: Samples, plan: Plan) -> Iterate:
    return _trainer(course, samples, plan).go_on(*course[1:])


@partial(jit, static_argnames=("length", "fresh"))
def _scan(course: Course, samples: Samples, plan: Plan, cap: Any, length: int, fresh: bool) -> Any:
    _, gauges, iterate = course
    cap = cap if fresh or cap is None else iterate.step + cap
    return _trainer(course, samples, plan).stepper(gauges, iterate.step + length, cap).scan(iterate, length)


@jit
def _stretch(course: Course, samples: Samples, plan: Plan, last: Array, length: Array) -> Any:
    return _trainer(course, samples, plan).stepper(course[1], last).stretch(course[2], length, _STRETCH_STEPS)


def _finish(course: Course, samples: Samples, plan: Plan) -> tuple[Network, Array, Array]:
    return _trainer(course, samples, plan).finish(*course[1:])


_ENDS, _QUICK_ENDS = ((compiled(_begin), compiled(_finish)) for compiled in (jit, quick_jit))


def _is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(tree))


def _in_stretches(course: Course, samples: Samples, plan: Plan, steps: int, report: Progress) -> Any:
    """The iterate and the records after `steps` more updates; None if a function turns out to be traced."""
    solver, gauges, iterate = course
    at, network = int(iterate.step), gauges.frame.network
    first, parts = max(at, 0), []
    operations = (
        len(samples.training[0]) * n_weights(network) * (n_weights(network) + network.centers.shape[1])
    )
    pace = 0.0 if samples.all_rows else _OPERATIONS_PER_SECOND / operations
    while True:
        length, started = np.int32(np.clip(pace * _STRETCH_SECONDS, 1, _STRETCH_STEPS)), time.perf_counter()
        iterate, records = _stretch((solver, gauges, iterate), samples, plan, np.int32(first + steps), length)
        if _is_traced(iterate):
            return None
        taken = int(iterate.step) - at
        at += taken
        parts.append(jax.tree.map(lambda a, taken=taken: np.asarray(a)[:taken], records))
        report(at - first, steps)
        if int(iterate.stop) != Stop.RUNNING:
            return iterate, jax.tree.map(lambda *pieces: np.concatenate(pieces), *parts)
        if jax.process_count() == 1:  # Hosts must all make the same calls.
            pace = taken / (time.perf_counter() - started)


def _restored(course: Course, checkpoint: Checkpoint, samples: Samples, plan: Plan) -> Course:
    leaves, structure = jax.tree.flatten((course[0].ridge, *course[1:]))
    if list(map(jnp.shape, leaves)) != list(map(jnp.shape, checkpoint.arrays)):
        raise ValueError(
            "A Fit goes on only with the kind of optimizer, loss and learned parts that it had. "
            "To change those, pass fit.network."
        )
    arrays = [a.astype(leaf.dtype) for a, leaf in zip(checkpoint.arrays, leaves, strict=True)]
    ridge, gauges, iterate = jax.tree.unflatten(structure, arrays)
    course = course[0]._replace(ridge=ridge) if plan.ridge is None else course[0], gauges, iterate
    return *course[:2], _go_on(course, samples, plan)


def _after(fit: Fit, records: Record) -> Record:
    """A fit's records up to its last step, followed by the new ones. What it did not record is NaN."""
    xp = namespace(records.loss, fit.steps if _is_traced(fit) else None)
    index = xp.arange(len(fit.history) + len(records.loss))
    index = xp.minimum(
        xp.where(index <= fit.steps, index, index - fit.steps - 1 + len(fit.history)), index[-1]
    )

    def joined(old: Any, new: Any) -> Any:
        old = xp.full((len(fit.history), *new.shape[1:]), xp.nan, new.dtype) if old is None else old
        return xp.concatenate([old, new])[index]

    earlier = fit.history, fit.validation_history, fit.center_paths
    return Record(
        *(None if new is None else joined(old, new) for old, new in zip(earlier, records, strict=True))
    )


def _run(start: Network | Fit, samples: Samples, plan: Plan, steps: int, cap: Any, report: Progress) -> Fit:
    earlier = start if isinstance(start, Fit) and start.checkpoint else None
    # For squared error on whole batches, neither end evaluates the network.
    light = plan.batch_size is None and plan.loss is not None and plan.loss.quadratic
    begin, finish = _QUICK_ENDS if light else _ENDS
    course = begin(start.network if isinstance(start, Fit) else start, samples, plan)
    if earlier:
        course = _restored(course, earlier.checkpoint, samples, plan)  # type: ignore[arg-type]
    length, result = steps + (not earlier), None
    if not _is_traced((course, samples, plan, cap)):
        result = _in_stretches(course, samples, plan, steps if cap is None else min(steps, int(cap)), report)
    iterate, records = result or _scan(course, samples, plan, cap, length, not earlier)
    (solver, gauges, _), last = course, iterate.step if result is None else int(iterate.step)
    records = records._replace(
        loss=records.loss * (gauges.unit if result is None else np.asarray(gauges.unit))
    )
    if earlier:
        records, length = _after(earlier, records), length + len(earlier.history)
    history, scores, paths = jax.device_put(up_to(records, last, length))
    checkpoint = Checkpoint(plan, jax.tree.leaves((solver.ridge, gauges, iterate)))
    network, loss, stop = finish(
        (solver, gauges, iterate), samples, dataclasses.replace(plan, optimizer=None)
    )
    return Fit(network, loss, stop, iterate.step, iterate.best.step, history, scores, paths, checkpoint)


def _plan(earlier: Plan, network: Network, n_rows: int, given: dict[str, Any]) -> Plan:
    """The earlier settings, with those that are given in their place."""
    given = {name: value for name, value in given.items() if value is not None}
    if missing := [name for name in earlier.missing if name not in given]:
        raise ValueError(f"A saved Fit holds no code. To go on, pass its {' and '.join(missing)} again.")
    validation.if_known(validation.positive, "ridge", given.get("ridge"), zero=True)
    validation.if_known(validation.positive, "patience", given.get("patience"))
    if "loss" in given:
        given["loss"], given["function"] = losses.get(given["loss"], network)
    if "learn" in given:
        given["learn"] = learned_parts(given["learn"], network)
    if "optimizer" in given:
        given["optimizer"] = StaticOptimizer(given["optimizer"])
    if "key" in given:
        given["key"] = jax.random.key_data(given["key"])
    if "penalty" in given and jax.tree_util.all_leaves([given["penalty"]]):
        given["penalty"] = jax.tree_util.Partial(given["penalty"])
    if not callable(size := given.get("batch_size", callable)):
        given["batch_size"] = int(size) if validation.count("batch_size", size) < n_rows else None
    plan = dataclasses.replace(earlier, missing=(), **given)
    if plan.batch_size is not None and plan.key is None:
        # Without compiling, the data of `jax.random.key(0)` in the default generator.
        plan = dataclasses.replace(plan, key=np.zeros(jax.eval_shape(jax.random.PRNGKey, 0).shape, np.uint32))
    if plan.optimizer and plan.optimizer == StaticOptimizer(default_optimizer(plan)):
        plan = dataclasses.replace(plan, optimizer=None)
    if plan.solve and not solves(plan, network)[1]:
        raise ValueError(
            'Weights can be solved only for a named loss or a losses.Loss, and with "weights" in learn.'
        )
    return plan


def train(
    network: Network | Fit,
    x: ArrayLike,
    y: ArrayLike,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 200,
    *,
    loss: losses.LossLike | None = None,
    learn: str | Collection[str] | None = None,
    solve: bool | None = None,
    ridge: ArrayLike | None = None,
    penalty: Callable[[Network], Array] | None = None,
    sample_weight: ArrayLike | None = None,
    batch_size: int | Callable[[Array], ArrayLike] | None = None,
    key: Array | None = None,
    validation_data: tuple[ArrayLike, ...] | None = None,
    patience: ArrayLike | None = None,
    goal: ArrayLike | None = None,
    tolerance: ArrayLike | None = None,
    record_paths: bool | None = None,
    stop_after: ArrayLike | None = None,
    progress: bool | Progress = False,
    all_rows: AllRows | None = None,
) -> Fit:
    """Learn a network's centers, spreads and weights, and return the best step.

    The optimizer works in units of the data's standard deviations, so one learning rate suits any units.

    Args:
        network: Where to start, usually from `init`. From a `Fit`, training goes on as if never stopped,
            with its settings unless others are given. Pass the rows, weights and validation data again.
        x: Inputs, with shape (rows, features).
        y: Targets; for cross-entropy, class indices or rows of probabilities.
        optimizer: Any Optax optimizer, `optax.lbfgs()` too. The default is `optax.adam(0.05)`, or L-BFGS
            for a function as the loss, if its weights cannot be solved and there are no minibatches.
        steps: The most updates to take.
        loss: "mse" (the default), another name in `losses.LOSSES`, a `losses.Loss` such as
            `losses.quantile(0.9)`, or a function with the signature of `losses.mse`.
        learn: What changes: by default "centers", "spreads" and "weights". "metric" is a factor for each
            feature that all spreads share, and "kernel" the kernel's parameters.
        solve: Whether to solve for the weights at each step (variable projection) rather than descend on
            them. By default they are, unless a minibatch has under eight rows for each weight. Unless this
            is False, minibatch training ends with a solve on all rows.
        ridge: The penalty on the weights, as in `losses`. By default 1e-4 for squared error; other losses
            choose it from the noise.
        penalty: `penalty(network)` is added to the objective, but not to the validation loss.
        sample_weight: One weight for each row.
        batch_size: Draw this many rows, with replacement, for each step. A schedule of the step, such as
            `optax.linear_schedule(512, 4096, 100)`, goes through the rows in shuffled blocks of 512.
        key: The random key for minibatches; `jax.random.key(0)` by default.
        validation_data: `(x, y)` or `(x, y, sample_weight)`, whose loss picks the best step.
        patience: Stop after this many steps without a new best.
        goal: Stop when the objective is at most this.
        tolerance: Stop when a step changes the objective by at most this share of it.
        record_paths: Keep the centers at each step.
        stop_after: Stop after this many updates. It may be traced, unlike `steps`, which still caps it.
        progress: True for a bar, or a function of (done, total). It is not called under `jit` or `vmap`.
        all_rows: The rows to fit, of which `x` and `y` are then a sample for scales and minibatches.
    """
    start, network = network, network.network if isinstance(network, Fit) else network
    data = validation.training_data(x, y, sample_weight)
    held_out = None if validation_data is None else validation.training_data(*validation_data)
    earlier = start.checkpoint.plan if isinstance(start, Fit) and start.checkpoint else None
    settings: dict[str, Any] = {
        "loss": loss,
        "learn": learn,
        "solve": solve,
        "ridge": ridge,
        "penalty": penalty,
        "key": key,
    }
    settings |= {"optimizer": optimizer, "batch_size": batch_size, "record_paths": record_paths}
    settings |= {"patience": patience, "goal": goal, "tolerance": tolerance}
    plan = _plan(earlier or Plan(losses.mse), network, len(data[0]), settings)
    if plan.batch_size is not None and plan.patience is not None and held_out is None:
        raise ValueError("A minibatch's loss is too noisy to stop on. With patience, pass validation_data.")
    if plan.loss is not None and not _is_traced(data[1]):
        plan.loss.check(data[1])
    if validation.count("steps", steps, minimum=0) == 0 and earlier:
        return start  # type: ignore[return-value]
    data = _dealt(network, data, plan.key) if callable(plan.batch_size) else jax.device_put(data)
    samples = Samples(data, jax.device_put(held_out), all_rows)
    with reporting(progress, "Steps") as report:
        run = partial(_run, start, samples, plan, int(steps), stop_after, report)
        return solving_often(n_weights(network) if solves(plan, network)[0] else 0, run)
