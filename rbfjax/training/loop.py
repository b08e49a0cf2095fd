"""The one Optax loop."""

import enum
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from rbfjax.records import storable


@storable("training.Stop")
class Stop(enum.IntEnum):
    """Why training ended. Results hold the integer, so that they pass through `jit` and `vmap`."""

    RUNNING = 0
    STEPS = 1
    GOAL = 2
    CONVERGED = 3
    VALIDATION = 4
    DIVERGED = 5

    @property
    def reason(self) -> str:
        """The reason in words."""
        return _REASONS[self]


_REASONS = {
    Stop.RUNNING: "still running",
    Stop.STEPS: "took all its steps",
    Stop.GOAL: "reached the goal",
    Stop.CONVERGED: "converged: the loss stopped falling",
    Stop.VALIDATION: "stopped early: the validation loss stopped falling",
    Stop.DIVERGED: "diverged: lower the learning rate, and check the data for NaN",
}


class Descent(NamedTuple):
    """What `minimize` found. Step k is the state after k updates; histories are NaN after the last step."""

    params: Any  # at the best step
    context: Any  # what `prepare` gave at the best step
    best_step: Array
    steps: Array  # updates taken
    stop: Array  # a `Stop`
    history: Array  # the objective, (steps + 1,)
    scores: Array | None  # `score`, (steps + 1,)
    trace: Any  # `trace`, stacked; the last step's value repeats after it


class _State(NamedTuple):
    params: Any
    optimizer: Any
    previous: Array
    best: Any
    best_score: Array
    best_step: Array
    steps: Array
    stop: Array


def select(condition: Array, a: Any, b: Any) -> Any:
    """The pytree `a` if the condition holds, and otherwise `b`."""
    return jax.tree.map(partial(jnp.where, condition), a, b)


def all_finite(tree: Any) -> Array:
    """Whether a pytree holds no NaN or infinity."""
    return jnp.all(jnp.array([jnp.all(jnp.isfinite(leaf)) for leaf in jax.tree.leaves(tree)], bool))


def minimize(
    objective: Callable[..., Array],
    params: Any,
    optimizer: optax.GradientTransformation,
    steps: int,
    *,
    prepare: Callable[[Any, Array], Any] | None = None,
    score: Callable[..., Array] | None = None,
    keep_last: bool = False,
    patience: ArrayLike | None = None,
    goal: ArrayLike | None = None,
    tolerance: ArrayLike | None = None,
    stop_after: ArrayLike | None = None,
    trace: Callable[[Any], Any] | None = None,
) -> Descent:
    """Descend on `objective(params)` with any Optax optimizer. Call it inside `jit`.

    Args:
        objective: Gives the scalar to minimize.
        params: The pytree to start from.
        optimizer: Any Optax optimizer, including those with a line search.
        steps: The most updates to take.
        prepare: `prepare(params, step)` gives a context that the step's gradient holds fixed, such as a
            minibatch or solved weights. `objective` and `score` then take `(params, context)`.
        score: A validation loss. It picks the best step in place of the objective.
        keep_last: Treat the last step as the best, for an objective that changes from step to step.
        patience: Stop after this many steps without a new best.
        goal: Stop when the objective is at most this.
        tolerance: Stop when a step changes the objective by at most this share of it.
        stop_after: Stop after this many updates. It may be traced, unlike `steps`, which still caps it.
        trace: `trace(params)` is recorded at each step.

    A loss that is not finite ends the descent as `Stop.DIVERGED`, as do best parameters that are not.
    """
    optimizer = optax.with_extra_args_support(optimizer)

    def context_at(params: Any, step: Array) -> tuple[Any, ...]:
        return () if prepare is None else (prepare(params, step),)

    @jax.jit  # Traced once, for the shapes and for the loop.
    def evaluate(params: Any, optimizer_state: Any, step: Array) -> tuple[Array, Any, Array, Any]:
        context = context_at(params, step)
        if prepare is None and optax.tree.get(optimizer_state, "value") is not None:
            # A line search has already evaluated the point that it chose.
            loss, gradient = optax.value_and_grad_from_state(objective)(params, state=optimizer_state)
        else:
            loss, gradient = jax.value_and_grad(objective)(params, *context)
        return loss, gradient, loss if score is None else score(params, *context).astype(loss.dtype), context

    def advance(state: _State, step: Array) -> tuple[_State, tuple[Array, Array]]:
        loss, gradient, merit, context = evaluate(state.params, state.optimizer, step)
        running, finite = state.stop == Stop.RUNNING, jnp.isfinite(loss) & jnp.isfinite(merit)
        better = running & finite & ((merit < state.best_score) | keep_last)
        best = (state.params, context), merit, step
        best, best_score, best_step = select(better, best, (state.best, state.best_score, state.best_step))

        ends = [(~running, state.stop), (~finite, Stop.DIVERGED)]
        if goal is not None:
            ends.append((loss <= goal, Stop.GOAL))
        if tolerance is not None:
            ends.append((jnp.abs(state.previous - loss) <= tolerance * jnp.abs(loss), Stop.CONVERGED))
        if patience is not None:
            ends.append((step - best_step >= patience, Stop.CONVERGED if score is None else Stop.VALIDATION))
        if stop_after is not None:
            ends.append((step >= stop_after, Stop.STEPS))
        stop = jnp.where(step == steps, jnp.int32(Stop.STEPS), jnp.int32(Stop.RUNNING))
        for condition, reason in reversed(ends):
            stop = jnp.where(condition, jnp.int32(reason), stop)

        def value_at(params: Any) -> Array:
            return objective(params, *context_at(jax.lax.stop_gradient(params), step))

        updates, optimizer_state = optimizer.update(
            gradient, state.optimizer, state.params, value=loss, grad=gradient, value_fn=value_at
        )
        params = select(stop == Stop.RUNNING, optax.apply_updates(state.params, updates), state.params)
        optimizer_state = optax.tree.cast_like(optimizer_state, state.optimizer)
        taken = jnp.where(running, step, state.steps)
        state = _State(params, optimizer_state, loss, best, best_score, best_step, taken, stop)
        return state, select(running, (loss, merit), (nan, nan))

    def iterate(state: _State, step: Array) -> tuple[_State, Any]:
        traced = None if trace is None else trace(state.params)
        if all(rule is None for rule in (goal, tolerance, patience, stop_after)):
            state, losses = advance(state, step)
        else:
            # A scan that idles, unlike a while loop, can be differentiated.
            idle = lambda state, _: (state, (nan, nan))  # noqa: E731
            state, losses = jax.lax.cond(state.stop == Stop.RUNNING, advance, idle, state, step)
        return state, (*losses, traced)

    params, zero = jax.tree.map(lambda a: jnp.asarray(a, jnp.result_type(a)), params), jnp.int32(0)
    optimizer_state = jax.tree.map(lambda a: jnp.asarray(a, jnp.result_type(a)), optimizer.init(params))
    loss, _, _, context = jax.eval_shape(evaluate, params, optimizer_state, zero)
    nan, inf = jnp.full((), jnp.nan, loss.dtype), jnp.full((), jnp.inf, loss.dtype)
    best = params, jax.tree.map(jnp.zeros_like, context)
    start = _State(params, optimizer_state, inf, best, inf, zero, zero, jnp.int32(Stop.RUNNING))
    end, (history, scores, traced) = jax.lax.scan(iterate, start, jnp.arange(steps + 1, dtype=jnp.int32))

    params, context = end.best
    stop = jnp.where(all_finite(params), end.stop, jnp.int32(Stop.DIVERGED))
    context, scores = context[0] if context else None, None if score is None else scores
    return Descent(params, context, end.best_step, end.steps, stop, history, scores, traced)
