"""The mathematics of `train`: a network's objective on a batch, its solved weights, and the steps on them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from rbfjax import losses
from rbfjax._runtime.deferred import Array, jax, jnp, optax
from rbfjax._runtime.precision import as_float
from rbfjax.basis import anchored, as_rows
from rbfjax.batches import Blocks, Foldable, Rows, differentiable_sum
from rbfjax.network import Network
from rbfjax.objective import Probe, errors_of, ridge_penalty, row_weights, total_error
from rbfjax.reweighting import SETTLING_SOLVES, Reweighting
from rbfjax.training import own_functions
from rbfjax.training.coordinates import Coordinates, coordinates
from rbfjax.training.loop import Iterate, Stepper, Stop, all_finite, first_iterate, select
from rbfjax.training.result import Plan

# Weights solved on a minibatch with fewer rows for each weight than this would fit its noise.
_ROWS_PER_WEIGHT = 8


class AllRows(NamedTuple):
    """More rows than one array on one device can hold, and their total weight. See `rbfjax.scale`."""

    rows: Foldable
    weight: Array


class Samples(NamedTuple):
    """The data of `train`. Each set of rows is `(x, y, sample_weight)`."""

    training: Any
    held_out: Any
    all_rows: AllRows | None


class Gauges(NamedTuple):
    """What the start fixes for a whole descent."""

    frame: Coordinates
    unit: Array  # of the loss: optimizers' rates and guards against division by zero assume about 1


class Batch(NamedTuple):
    """Rows, and their share of the weight of all."""

    rows: Foldable
    share: Any = 1


def n_weights(network: Network) -> int:
    """The unknowns of the solve for one output."""
    return len(network.weights) + (0 if network.linear is None else len(network.linear))


def solves(plan: Plan, network: Network) -> tuple[bool, bool]:
    """Whether the weights are solved at each step, and whether at all."""
    at_all = plan.loss is not None and "weights" in plan.learn and plan.solve is not False
    few_rows = isinstance(plan.batch_size, int) and plan.batch_size < _ROWS_PER_WEIGHT * n_weights(network)
    return at_all and (bool(plan.solve) or not few_rows), at_all


def default_optimizer(plan: Plan) -> optax.GradientTransformation:
    """Adam, or a line search where weights cannot be solved and Adam would undo a good start."""
    unsolvable = plan.loss is None and plan.solve is None and plan.batch_size is None
    return optax.lbfgs() if unsolvable else optax.adam(0.05)


def rows_for(network: Network, x: Any, y: Any, sample_weight: Any) -> Rows:
    x = as_rows(x, network.basis)
    return Rows(x, as_float(y).astype(x.dtype), row_weights(x, sample_weight))


class Trainer:
    """One training problem, inside `jit`."""

    def __init__(
        self, network: Network, samples: Samples, plan: Plan, solver: Reweighting | None = None
    ) -> None:
        self.plan, self.rows = plan, rows_for(network, *samples.training)
        self.optimizer = default_optimizer(plan) if plan.optimizer is None else plan.optimizer.optimizer
        self.solves_each_step, self.solves = solves(plan, network)
        self.reweights = self.solves_each_step and not (plan.loss or losses.mse).quadratic
        self.solver = solver or Reweighting.of(plan.loss or losses.mse, *self.rows[1:], plan.ridge)
        self.solves_penalty = plan.penalty is not None and own_functions.needs_weights(plan.penalty, network)
        self.blocks = Blocks.of(self.rows) if callable(plan.batch_size) else None
        self.mass = jnp.sum(self.rows.weight)
        everything = samples.all_rows or AllRows(self.blocks or self.rows, self.mass)
        self.whole, self.total = everything.rows, everything.weight
        self.held_out: AllRows | None = None
        if samples.held_out is not None:
            held = rows_for(network, *samples.held_out)
            self.held_out = AllRows(held if self.blocks is None else Blocks.of(held), jnp.sum(held.weight))

    def batch_at(self, step: Array) -> Batch:
        """The rows of one step."""
        if self.blocks is not None:
            blocks = self.blocks.batch(step, self.plan.batch_size(step))
            return Batch(blocks, self.mass / self.total * blocks.taken / blocks.total)
        if self.plan.batch_size is None:
            return Batch(self.whole)
        key = jax.random.fold_in(jax.random.wrap_key_data(self.plan.key), step)
        drawn = self.rows.draw(key, self.plan.batch_size)
        return Batch(drawn, jnp.sum(drawn.weight) / self.total)

    def _total_error(self, near: Network | None, ridge: Any, network: Network, *rows: Array) -> Array:
        """The sum of some rows' errors. `near` a network, its gradient is that of the reweighted squares.

        The solved weights minimize those squares, so holding the weights fixed loses nothing of it.
        """
        x, y, weight = rows
        if self.plan.loss is None:
            mass = jnp.sum(weight)
            return mass * self.plan.function(network, x, y, jnp.where(mass > 0, weight, 1), ridge * mass)  # type: ignore[misc]
        errors = errors_of(self.solver.loss)
        if near is None:
            return total_error(errors, network, x, y, weight)
        working = self.solver.working(near, x, y, weight)
        return total_error(jax.tree_util.Partial(_as_squares, errors), network, x, (y, *working), weight)

    def _completed(self, mean_error: Array, network: Network, ridge: Any) -> Array:
        """Add the ridge to a `Loss`, and whatever a function of the user's does around it."""
        if self.plan.loss is None:
            return mean_error
        value = mean_error + ridge_penalty(network, ridge)
        return value if self.plan.function is None else Probe(value).through(self.plan.function, network)

    def objective(self, build: Any, params: Any, batch: Batch, near: Network | None = None) -> Array:
        """The objective of the network `build(params)`, differentiable in `params`."""
        network, ridge = build(params), self.solver.ridge / self.total
        total = differentiable_sum(
            batch.rows, lambda params, *rows: self._total_error(near, ridge, build(params), *rows), params
        )
        value = self._completed(total / (self.total * batch.share), network, ridge)
        return value if self.plan.penalty is None else value + self.plan.penalty(network)

    def loss(self, network: Network) -> Array:
        """The objective on all the rows."""
        return self.objective(lambda _: network, (), Batch(self.whole))

    def score(self, network: Network) -> Array:
        """The loss on the held-out rows."""
        assert self.held_out is not None
        total = self.held_out.rows.fold(partial(self._total_error, None, 0.0), network)
        return self._completed(total / self.held_out.weight, network, 0.0)

    def solved(self, network: Network, near: Network, batch: Batch) -> Network:
        """The network's basis, with weights solved on a batch."""
        return self.solver.solved(network.basis, near, batch.rows, batch.share, self._penalty(batch.share))

    def _penalty(self, share: Any = 1) -> Callable[[Network], Array] | None:
        """The penalty that a solve must see, on the scale of a sum over this share of the rows."""
        return (lambda net: self.total * share * self.plan.penalty(net)) if self.solves_penalty else None

    def begin(self, network: Network) -> tuple[Reweighting, Gauges, Iterate]:
        """The state before step 0."""
        plan, (x, y, _), solver, targets = self.plan, self.rows, self.solver, self.solver.targets
        network = jax.tree.map(lambda a: jnp.asarray(a, x.dtype), network)
        if plan.loss is None:
            network, scale, unit = own_functions.gauged(
                plan.function, network, self.rows, targets, moves_bias="weights" in plan.learn
            )
        else:
            jax.eval_shape(solver.loss.row_errors, network.weights[:1], y[:1])  # Refuses wrong outputs.
            scale, unit = solver.loss.scale(targets), solver.loss.unit(targets)
        start = dataclasses.replace(network, basis=anchored(network.basis))
        descended = [part for part in plan.learn if part != "weights" or not self.solves_each_step]
        some = self.rows if self.blocks is None else self.blocks.block(0)
        some = some._replace(weight=jnp.where(jnp.any(some.weight > 0), some.weight, 1))
        frame = coordinates(start, descended, some.x, some.weight, scale)
        start = frame.to_network(frame.start())
        iterate = first_iterate(frame.start(), self.optimizer, start, x.dtype)
        if self.reweights and solver.loss.outputs_for(y[0].size) == start.weights[0].size:
            # A network that was made for another loss may be far off, even infinite, on this one.
            own = solver.started(start, self.rows)
            start = select(
                solver.mean_error(start, self.rows) <= solver.mean_error(own, self.rows), start, own
            )
        if plan.ridge is None and self.reweights:
            # The noise shows only once the weights are near their best.
            start = solver.calibrated(start, self.rows, fixed_basis=True).settled(
                start, self.blocks or self.rows, 4
            )
        solver = solver.calibrated(start, self.rows) if plan.ridge is None else solver
        remembers = self.reweights or (self.solves_each_step and self.solves_penalty)
        return solver, Gauges(frame, unit), iterate._replace(kept=start if remembers else None)

    def go_on(self, gauges: Gauges, iterate: Iterate) -> Iterate:
        """A paused descent, set running. The rows may be others, so its best step is judged again."""
        loss = self.loss(iterate.best.kept) / gauges.unit
        score = loss if self.held_out is None else self.score(iterate.best.kept)
        state, stop = iterate.optimizer, jnp.where(iterate.stop == Stop.DIVERGED, iterate.stop, 0)
        if optax.tree.get(state, "value") is not None:
            state = optax.tree.set(state, value=jnp.full_like(optax.tree.get(state, "value"), jnp.inf))
        return iterate._replace(
            best=iterate.best._replace(loss=loss, score=score), optimizer=state, stop=stop
        )

    def stepper(self, gauges: Gauges, last_step: Any, stop_after: Any = None) -> Stepper:
        """The steps. Their context is the step, the network before it, and the solved network."""
        (frame, unit), plan = gauges, self.plan

        def prepare(params: Any, step: Array, before: Network | None) -> tuple[Any, ...]:
            if not self.solves_each_step:
                return step, None, None
            network = frame.to_network(params)
            return step, before, self.solved(network, before or network, self.batch_at(step))

        def assemble(params: Any, context: Any = (0, None, None)) -> Network:
            network = frame.to_network(params)
            return network if context[2] is None else dataclasses.replace(context[2], basis=network.basis)

        def objective(params: Any, context: Any = (0, None, None)) -> Array:
            build, near = partial(assemble, context=context), context[1] if self.reweights else None
            return self.objective(build, params, self.batch_at(context[0]), near) / unit

        return Stepper(
            objective,
            self.optimizer,
            last_step,
            stop_after,
            prepare=prepare if self.solves_each_step or plan.batch_size else None,
            score=self.held_out and (lambda *at: self.score(assemble(*at))),
            keep=assemble,
            keep_last=plan.batch_size is not None and self.held_out is None,
            patience=plan.patience,
            goal=None if plan.goal is None else plan.goal / unit,
            tolerance=plan.tolerance,
            trace=(lambda params: frame.to_network(params).centers) if plan.record_paths else None,
        )

    def finish(self, gauges: Gauges, iterate: Iterate) -> tuple[Network, Array, Array]:
        """The best network, its objective on all the rows, and why training stopped."""
        best, unit = iterate.best.kept, gauges.unit
        if self.plan.batch_size is None:
            loss = first = iterate.best.loss * unit
            last, lost = iterate.loss * unit, iterate.best.step == 0
        else:
            if self.solves:
                n_solves = 1 if self.solves_each_step else SETTLING_SOLVES
                best = self.solver.settled(best, self.whole, n_solves, self._penalty())
            loss = last = self.loss(best)
            first, lost = loss if self.held_out else self.loss(gauges.frame.network), jnp.bool(True)
        # Units flung away from the data leave a finite loss, but one clearly above the start. A step that
        # held-out rows chose is a fit, wherever the descent went after it.
        lost &= (last > first + 0.1 * jnp.maximum(abs(first), unit)) & (self.held_out is None)
        diverged = (iterate.stop == Stop.DIVERGED) | lost | ~all_finite((best, loss))
        basis = dataclasses.replace(best.basis, anchor=None)
        best = dataclasses.replace(best, basis=basis, weights=jnp.where(diverged, jnp.nan, best.weights))
        return (
            best,
            jnp.where(diverged, jnp.nan, loss),
            jnp.where(diverged, jnp.int32(Stop.DIVERGED), iterate.stop),
        )


def _as_squares(errors: Any, outputs: Array, targets: tuple[Array, Array, Array]) -> Array:
    """The rows' errors, with the gradient of the squares that stand in for them."""
    y, z, factors = jax.lax.stop_gradient(targets)
    outputs = outputs.reshape(z.shape)
    fixed = jax.lax.stop_gradient(outputs)
    return errors(fixed, y) + jnp.mean(2 * factors * (fixed - z) * (outputs - fixed), axis=1)
