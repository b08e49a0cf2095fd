"""The one Optax loop."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

from rbfjax._runtime.deferred import Array, ArrayLike, jax, jnp, optax
from rbfjax._runtime.precision import namespace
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


class Best(NamedTuple):
    """The best step so far."""

    kept: Any
    loss: Array
    score: Array
    step: Array


class Iterate(NamedTuple):
    """Where a descent stands: `step` has been judged, and `params` are those of the step after it."""

    params: Any
    optimizer: Any
    kept: Any  # of `step`, for a `prepare` that builds on it; otherwise None
    loss: Array
    best: Best
    step: Array
    stop: Array


class Record(NamedTuple):
    """What one step leaves, or several along a first axis."""

    loss: Any
    score: Any
    trace: Any


def select(condition: Array, a: Any, b: Any) -> Any:
    """The pytree `a` if the condition holds, and otherwise `b`."""
    return jax.tree.map(partial(jnp.where, condition), a, b)


def all_finite(tree: Any) -> Array:
    """Whether a pytree holds no NaN or infinity."""
    return jnp.all(jnp.array([jnp.all(jnp.isfinite(leaf)) for leaf in jax.tree.leaves(tree)], bool))


def _strong(tree: Any) -> Any:
    return jax.tree.map(lambda a: jnp.asarray(a, jnp.result_type(a)), tree)


def first_iterate(params: Any, optimizer: optax.GradientTransformation, best: Any, dtype: Any) -> Iterate:
    """The state before step 0. `best` has the shapes of what is kept of a step, and `dtype` is the loss's."""
    params, inf = _strong(params), jnp.full((), jnp.inf, dtype)
    start = Best(best, inf, inf, jnp.int32(0))
    return Iterate(params, _strong(optimizer.init(params)), None, inf, start, jnp.int32(-1), jnp.int32(0))


@dataclasses.dataclass(frozen=True)
class Stepper:
    """The steps of `minimize`, with its arguments, for a descent that may pause and go on.

    `prepare(params, step, kept)` also gets what `keep(params, *context)` gave at the step before.
    """

    objective: Callable[..., Array]
    optimizer: optax.GradientTransformation
    last_step: Any
    stop_after: Any = None
    prepare: Callable[[Any, Array, Any], Any] | None = None
    score: Callable[..., Array] | None = None
    keep: Callable[..., Any] = lambda *at: at
    keep_last: bool = False
    patience: Any = None
    goal: Any = None
    tolerance: Any = None
    trace: Callable[[Any], Any] | None = None

    def _context(self, params: Any, step: Array, kept: Any) -> tuple[Any, ...]:
        return () if self.prepare is None else (self.prepare(params, step, kept),)

    @cached_property
    def evaluate(self) -> Callable[..., tuple[Array, Any, Array, Any]]:
        """The loss, its gradient, the score and what to keep. Traced once, for the shapes and the loop."""

        def evaluate(params: Any, state: Any, step: Array, kept: Any) -> tuple[Array, Any, Array, Any]:
            context = self._context(params, step, kept)
            if not context and optax.tree.get(state, "value") is not None:
                # A line search has already evaluated the point that it chose.
                loss, gradient = optax.value_and_grad_from_state(self.objective)(params, state=state)
            else:
                loss, gradient = jax.value_and_grad(self.objective)(params, *context)
            score = loss if self.score is None else self.score(params, *context).astype(loss.dtype)
            return loss, gradient, score, self.keep(params, *context)

        return jax.jit(evaluate)

    def _stop(self, state: Iterate, step: Array, loss: Array, finite: Array, best: Best) -> Array:
        ends = [(state.stop != Stop.RUNNING, state.stop), (~finite, Stop.DIVERGED)]
        if self.goal is not None:
            ends.append((loss <= self.goal, Stop.GOAL))
        if self.tolerance is not None:
            ends.append((jnp.abs(state.loss - loss) <= self.tolerance * jnp.abs(loss), Stop.CONVERGED))
        if self.patience is not None:
            ends.append(
                (step - best.step >= self.patience, Stop.VALIDATION if self.score else Stop.CONVERGED)
            )
        if self.stop_after is not None:
            ends.append((step >= self.stop_after, Stop.STEPS))
        stop = jnp.where(step >= self.last_step, jnp.int32(Stop.STEPS), jnp.int32(Stop.RUNNING))
        for condition, reason in reversed(ends):
            stop = jnp.where(condition, jnp.int32(reason), stop)
        return stop

    def advance(self, state: Iterate) -> tuple[Iterate, Record]:
        """Judge the next step, and update the parameters."""
        running = state.stop == Stop.RUNNING
        step = state.step + running
        loss, gradient, score, kept = self.evaluate(state.params, state.optimizer, step, state.kept)
        finite = jnp.isfinite(loss) & jnp.isfinite(score)
        better = running & finite & ((score < state.best.score) | self.keep_last)
        best = select(better, Best(kept, loss, score, step), state.best)
        stop = self._stop(state, step, loss, finite, best)

        def value_at(params: Any) -> Array:
            return self.objective(params, *self._context(jax.lax.stop_gradient(params), step, state.kept))

        updates, optimizer = optax.with_extra_args_support(self.optimizer).update(
            gradient, state.optimizer, state.params, value=loss, grad=gradient, value_fn=value_at
        )
        params = select(running & finite, optax.apply_updates(state.params, updates), state.params)
        optimizer = optax.tree.cast_like(optimizer, state.optimizer)
        record = Record(loss, self.score and score, self.trace and self.trace(state.params))
        return Iterate(
            params, optimizer, None if state.kept is None else kept, loss, best, step, stop
        ), record

    def _blank(self, state: Iterate) -> Record:
        zero, traced = jnp.zeros_like(state.loss), self.trace and self.trace(state.params)
        return Record(zero, self.score and zero, jax.tree.map(jnp.zeros_like, traced))

    def scan(self, state: Iterate, length: int) -> tuple[Iterate, Record]:
        """Up to `length` steps. A scan that idles, unlike a while loop, can be differentiated."""
        rules = self.goal, self.tolerance, self.patience, self.stop_after
        if all(rule is None for rule in rules):
            return jax.lax.scan(lambda state, _: self.advance(state), state, length=length)

        def iterate(state: Iterate, _: None) -> tuple[Iterate, Record]:
            return jax.lax.cond(
                state.stop == Stop.RUNNING, self.advance, lambda s: (s, self._blank(s)), state
            )

        return jax.lax.scan(iterate, state, length=length)

    def stretch(self, state: Iterate, length: Array, room: int) -> tuple[Iterate, Record]:
        """Up to `length` steps, which may be traced, with `room` for their records."""

        def iterate(both: tuple[Iterate, Record]) -> tuple[Iterate, Record]:
            later, record = self.advance(both[0])
            return later, jax.tree.map(lambda a, b: a.at[both[0].step - state.step].set(b), both[1], record)

        def goes_on(both: tuple[Iterate, Record]) -> Array:
            return (both[0].stop == Stop.RUNNING) & (both[0].step - state.step < length)

        empty = jax.tree.map(lambda a: jnp.zeros((room, *a.shape), a.dtype), self._blank(state))
        return jax.lax.while_loop(goes_on, iterate, (state, empty))


def up_to(records: Record, last_step: Any, length: int) -> Record:
    """`length` records, in which losses after the last step are NaN and the trace repeats."""
    xp = namespace(records.loss, last_step)
    index = xp.arange(length)
    loss, score = jax.tree.map(
        lambda a: xp.where(index > last_step, xp.nan, a[xp.minimum(index, last_step)]), records[:2]
    )
    return Record(loss, score, jax.tree.map(lambda a: a[xp.minimum(index, last_step)], records.trace))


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
    stepper = Stepper(
        objective,
        optimizer,
        steps,
        stop_after,
        prepare=None if prepare is None else lambda params, step, _: prepare(params, step),
        score=score,
        keep_last=keep_last,
        patience=patience,
        goal=goal,
        tolerance=tolerance,
        trace=trace,
    )
    start = first_iterate(params, optimizer, None, float)
    loss, _, _, (_, *context) = jax.eval_shape(
        stepper.evaluate, start.params, start.optimizer, start.step, None
    )
    best = start.params, *jax.tree.map(jnp.zeros_like, context)
    end, records = stepper.scan(first_iterate(params, optimizer, best, loss.dtype), steps + 1)
    params, *context = end.best.kept
    stop = jnp.where(all_finite(params), end.stop, jnp.int32(Stop.DIVERGED))
    context = context[0] if context else None
    return Descent(params, context, end.best.step, end.step, stop, *up_to(records, end.step, steps + 1))
