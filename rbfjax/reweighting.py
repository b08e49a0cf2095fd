"""The weight solve for any loss and penalty, by iteratively reweighted least squares."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from rbfjax import ridge as ridges
from rbfjax._runtime.deferred import Array, flatten_util, jax, jnp
from rbfjax._runtime.precision import dot
from rbfjax.basis import Basis
from rbfjax.batches import Foldable, Rows
from rbfjax.network import Network, predict
from rbfjax.objective import Loss, TargetStatistics, ridge_penalty
from rbfjax.ridge import Moments, basis_moments, column_statistics

SETTLING_SOLVES = 20
"""How often the weights of a fixed basis are reweighted."""

Working = Callable[[Array, Array, Array], tuple[Array, Array]]


def target_statistics(y: Array, weight: Array, *, robust: bool = False) -> TargetStatistics:
    """What a loss needs to know of all the targets. Unless `robust`, the rows are not sorted."""
    y, weight = jax.lax.stop_gradient((y.reshape(len(y), -1), weight))
    mean, deviation = column_statistics(y, weight)
    if not robust:
        return TargetStatistics(mean, deviation, deviation)
    y = jnp.where(weight[:, None] > 0, y, jnp.nan)
    middle = 1.4826 * jnp.nanmedian(abs(y - jnp.nanmedian(y, axis=0)), axis=0)
    return TargetStatistics(mean, deviation, jnp.where(middle > 0, jnp.minimum(middle, deviation), deviation))


class Reweighting(NamedTuple):
    """A loss on some targets with its ridge, and the solves that minimize it over a network's weights."""

    loss: Loss
    targets: TargetStatistics
    ridge: Array  # one, or one for each output

    @classmethod
    def of(cls, loss: Loss, y: Array, weight: Array, ridge: Any = None) -> "Reweighting":
        """Without a ridge, it has the least that the loss takes, until it is `calibrated`."""
        targets = target_statistics(y, weight, robust=not loss.quadratic)
        loss = loss.sized(targets)
        ridge = loss.default_ridge(targets, jnp.zeros((), y.dtype)) if ridge is None else ridge
        return cls(loss, targets, jnp.asarray(ridge, y.dtype))

    def mean_error(self, network: Network, rows: Rows) -> Array:
        """The loss without its ridge. It is infinite rather than NaN."""
        return jnp.nan_to_num(jax.lax.stop_gradient(self.loss(network, *rows)), nan=jnp.inf, posinf=jnp.inf)

    def calibrated(self, network: Network, rows: Rows, *, fixed_basis: bool = False) -> "Reweighting":
        """With the loss's own ridge for the errors that this network leaves.

        The wide units of a fixed basis cannot chase single rows, and need larger weights.
        """
        if self.loss.quadratic:
            return self
        ridge = self.loss.default_ridge(self.targets, abs(self.mean_error(network, rows)))
        return self._replace(ridge=(ridge / (50 if fixed_basis else 1)).astype(self.ridge.dtype))

    def working(self, near: Network, x: Array, y: Array, weight: Array) -> tuple[Array, Array]:
        """The targets and factors of the least squares that stands in for the loss near a network."""
        y = y.reshape(len(y), -1)
        outputs = y if self.loss.quadratic else predict(near, x).reshape(len(x), -1)
        return self.loss.working(outputs, y, weight, self.targets)

    def started(self, network: Network, rows: Foldable) -> Network:
        """The network with weights by least squares on the loss's `start`."""

        def working(x: Array, y: Array, weight: Array) -> tuple[Array, Array]:
            return self.loss.start(y.reshape(len(y), -1), self.targets), jnp.ones_like(weight)[:, None]

        # Plain squares are in the outputs' units, so the ridge leaves the loss's.
        exchange = (
            1 if self.loss.quadratic else self.loss.scale(self.targets) ** 2 / self.loss.unit(self.targets)
        )
        ridge = self.ridge * exchange
        return _solution(network, _moments(network, rows, working, ridge), ridge)

    def solved(
        self,
        basis: Basis,
        near: Network,
        rows: Foldable,
        share: Any = 1,
        penalty: Callable[..., Array] | None = None,
    ) -> Network:
        """The network on `basis` after one reweighting from `near`, for rows with this `share` of the weight.

        A `penalty` on the weights is on the scale of a sum over the rows.
        """
        network, ridge = dataclasses.replace(near, basis=basis), self.ridge * share
        sums = _moments(network, rows, partial(self.working, near), ridge)
        return _solution(network, sums, ridge) if penalty is None else _newton(network, sums, ridge, penalty)

    def settled(
        self,
        network: Network,
        rows: Foldable,
        solves: int = SETTLING_SOLVES,
        penalty: Callable[..., Array] | None = None,
    ) -> Network:
        """The network with the weights that minimize the loss, from weights that are near enough."""
        again = partial(self.solved, network.basis, rows=rows, penalty=penalty)
        if self.loss.quadratic or solves == 1:
            return again(network)
        return jax.lax.fori_loop(0, solves, lambda _, near: again(near), network)


def _origin(network: Network) -> Array | None:
    if network.linear is None or network.origin is not None:
        return None if network.linear is None else network.origin
    return jnp.zeros_like(network.centers[0])


def _moments(network: Network, rows: Foldable, working: Working, ridge: Array) -> Moments:
    """The moments of the working targets; with a first axis over the outputs unless all share their solve."""

    def part(basis: Basis, origin: Array | None, x: Array, y: Array, weight: Array) -> Moments:
        z, factors = working(x, y, weight)
        if factors.shape[1] == 1 and ridge.size == 1:
            return basis_moments(basis, x, z, weight * factors[:, 0], origin)
        each = jax.vmap(basis_moments, (None, None, 1, 1, None))
        return each(basis, x, z, weight[:, None] * jnp.broadcast_to(factors, z.shape), origin)

    def merge(a: Moments, b: Moments) -> Moments:
        return (jax.vmap(ridges.merge) if a.weight.ndim else ridges.merge)(a, b)

    return rows.fold(part, network.basis, _origin(network), merge=merge)


def _solution(network: Network, sums: Moments, ridge: Array) -> Network:
    shape, bias = network.weights.shape[1:], network.bias is not None
    solve = partial(ridges.solve_network, network.basis, bias=bias, origin=_origin(network))
    if not sums.weight.ndim:
        return dataclasses.replace(solve(sums, ridge.reshape(()), shape), origin=network.origin)

    def one(each: tuple[Moments, Array]) -> tuple[Array, Array | None, Array | None]:
        found = solve(*each, ())
        return found.weights, found.bias, found.linear

    # One after another: batched factorizations in several threads can deadlock XLA's pool.
    parts = jax.lax.map(one, (sums, jnp.broadcast_to(ridge, sums.weight.shape)))
    weights, level, linear = jax.tree.map(lambda a: a.T.reshape(*a.shape[1:], *shape), parts)
    return dataclasses.replace(network, weights=weights, bias=level, linear=linear)


def _newton(network: Network, sums: Moments, ridge: Array, penalty: Callable[..., Array]) -> Network:
    """One safeguarded Newton step on the least squares plus a penalty, exact if that is quadratic."""
    start, unravel = flatten_util.ravel_pytree(dataclasses.replace(network, basis=None, origin=None))  # type: ignore[arg-type]
    sums = sums if sums.weight.ndim else jax.tree.map(lambda a: a[None], sums)

    def at(vector: Array) -> Network:
        return dataclasses.replace(unravel(vector), basis=network.basis, origin=network.origin)

    def squares(vector: Array) -> Array:
        """The sum of squares and the ridge, up to a constant."""
        net, groups = at(vector), len(sums.weight)
        w = net.weights if net.linear is None else jnp.concatenate([net.weights, net.linear])
        w = w.reshape(len(w), groups, -1).transpose(1, 0, 2)
        miss = dot(sums.mean[:, None], w)[:, 0] - sums.target_mean
        miss += 0 if net.bias is None else net.bias.reshape(groups, -1)
        total = jnp.sum(w * (dot(sums.gram, w) - 2 * sums.cross)) + jnp.sum(sums.weight[:, None] * miss**2)
        return total / miss.size + ridge_penalty(net, ridge)

    slope_at = jax.grad(lambda vector: penalty(at(vector)))
    slope, curvature = slope_at(start), jax.jacfwd(slope_at)(start)
    # A penalty such as |w| has no curvature. The parabola through 0 with its slope lies above it.
    secant = abs(slope) / (abs(start) + 1e-6 * jnp.mean(abs(start)) + 1e-30)
    matrix = jax.hessian(squares)(start) + curvature + jnp.diag(jnp.where(jnp.diag(curvature) > 0, 0, secant))
    scale = jax.lax.rsqrt(jnp.where(jnp.diag(matrix) == 0, 1, abs(jnp.diag(matrix))))
    values, vectors = jnp.linalg.eigh(jax.lax.stop_gradient(scale * matrix * scale[:, None]))
    values = abs(values) + jnp.finfo(values.dtype).eps * jnp.max(values)
    step = scale * dot(vectors, dot(scale * (jax.grad(squares)(start) + slope), vectors) / values)
    trials = start - jnp.array([1, 1 / 2, 1 / 4, 1 / 16, 1 / 64, 0], start.dtype)[:, None] * step
    return at(trials[jnp.nanargmin(jax.lax.map(lambda v: squares(v) + penalty(at(v)), trials))])
