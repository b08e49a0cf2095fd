"""The one compiled program of the estimators: learn a group of ellipsoidal units by variable projection.

Compiling takes longer than running, so tables of many sizes share a program: rows come in a pool of fixed
size, columns and outputs are padded with zeros, and the numbers of tiles to visit are traced.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rbfjax import ridge
from rbfjax._runtime.compiling import quick_jit
from rbfjax.basis import Basis, units
from rbfjax.kernels import Kernel
from rbfjax.network import Network, forward
from rbfjax.training.loop import minimize

TILE = 512
"""The rows in a tile."""

_CENTER_RATE = 0.03
_SPREAD_RATE = 0.12
# Narrower units would lose their distances to float32's rounding.
_NARROWEST = -3.0


class Pool(NamedTuple):
    """Tiles of shuffled rows: those held out, then those to train on, then padding of weight 0."""

    u: Any  # (tiles, rows, features)
    y: Any  # (tiles, rows, outputs)
    weight: Any  # (tiles, rows)
    held_tiles: Any
    training_tiles: Any


class Schedule(NamedTuple):
    """The traced settings of the descent."""

    penalty: Any  # the ridge of each unit's weight
    pull: Any  # the share of the way that each step pulls a unit's own spreads back to the shared ones
    patience: Any
    batch_tiles: Any  # for each step


class Stage(NamedTuple):
    """The units at the step with the least held-out error, and the errors at each step."""

    centers: Any
    log_spreads: Any
    training: Any
    validation: Any


def _accumulate(part: Callable[[Array], Any], count: Array, merge: Callable[[Any, Any], Any]) -> Any:
    part = jax.jit(part)  # Traced once, for the shapes and for the loop.
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(part, count))
    return jax.lax.fori_loop(jnp.int32(0), count, lambda index, total: merge(total, part(index)), zeros)


@partial(quick_jit, static_argnames="kernel")
def learn_units(centers: Array, log_spreads: Array, pool: Pool, schedule: Schedule, kernel: Kernel) -> Stage:
    """Descend on centers and spreads with Adam, solving for the weights on each batch.

    A unit's log spread along a feature is the sum of its own part and of a shared part, which starts at
    `log_spreads` and learns the feature's relevance. All are rows of one matrix, which compiles faster.
    """
    m, steps = len(centers), len(schedule.batch_tiles) - 1
    add = partial(jax.tree.map, jnp.add)

    def to_basis(params: Array) -> Basis:
        log_spreads = jnp.maximum(params[m:-1] + params[-1], _NARROWEST)
        return Basis(params[:m], log_spreads, kernel=kernel, distances="product")

    def squared_error(params: Array, solved: Any, tile: Array) -> Array:
        residuals = forward(Network(to_basis(params), *solved), pool.u[tile]) - pool.y[tile]
        return jnp.sum(pool.weight[tile][:, None] * residuals**2)

    def prepare(params: Array, step: Array) -> tuple[Any, Array, Array]:
        """The solved weights, and the batch's error and gradient with them held fixed."""
        count = schedule.batch_tiles[step]

        def tile(index: Array) -> Array:
            return pool.held_tiles + jax.lax.rem(step * count + index, pool.training_tiles)

        def moments(index: Array) -> ridge.Moments:
            at = tile(index)
            return ridge.moments(units(to_basis(params), pool.u[at]), pool.y[at], pool.weight[at])

        sums = _accumulate(moments, count, ridge.merge)
        solved = ridge.solve(sums, schedule.penalty)
        descend = jax.value_and_grad(squared_error)
        error, gradient = _accumulate(lambda index: descend(params, solved, tile(index)), count, add)
        return solved, error / sums.weight, gradient / sums.weight

    def objective(params: Array, context: tuple[Any, Array, Array]) -> Array:
        # Reverse mode cannot cross a loop of traced length, so `prepare` has taken the gradient tile by tile.
        _, error, gradient = context
        return error + jnp.vdot(gradient, params - jax.lax.stop_gradient(params))

    def held_out_error(params: Array, context: tuple[Any, Array, Array]) -> Array:
        return _accumulate(partial(squared_error, params, context[0]), pool.held_tiles, add)

    start = jnp.concatenate([centers, jnp.zeros_like(centers), log_spreads[None]])
    row = jnp.arange(len(start))[:, None]
    rates = jnp.where(row < m, _CENTER_RATE, _SPREAD_RATE)
    pulls = jnp.where((row >= m) & (row < 2 * m), schedule.pull, 0)
    optimizer = optax.chain(
        optax.scale_by_adam(b2=0.99),
        optax.stateless(lambda direction, params: -rates * direction - pulls * params),
        optax.scale_by_schedule(optax.cosine_decay_schedule(1.0, max(steps, 1), alpha=0.05)),
    )
    descent = minimize(
        objective, start, optimizer, steps, prepare=prepare, score=held_out_error, patience=schedule.patience
    )
    basis = to_basis(descent.params)
    return Stage(basis.centers, basis.log_spreads, descent.history, descent.scores)


tile_units = quick_jit(units)
