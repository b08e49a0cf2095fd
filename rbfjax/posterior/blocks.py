"""A prior from the marginal likelihood of blocks of near neighbors, in time linear in the rows.

The gradient is in closed form, so that it also runs within `precision.in_numpy`, with nothing to compile.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rbfjax import kernels, validation
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, jax, jnp
from rbfjax._runtime.factoring import invert_lower, raised
from rbfjax._runtime.precision import dot, namespace
from rbfjax._runtime.primitives import scan
from rbfjax._runtime.threads import solving_often
from rbfjax.basis import product_distances
from rbfjax.posterior.prior import Prior, observations
from rbfjax.ridge import column_statistics, stable_cholesky

ROUND = 8
"""The steps for which blocks are drawn at once."""

_RATE, _LATER_RATE, _MOMENTUM, _MEMORY = 0.25, 0.14, 0.8, 0.9
# How far Adam's unit step moves a column's own scale, the noise, and a row of the shear.
_OWN_PACE, _NOISE_PACE, _SHEAR_PACE = 0.5, 1.5, 0.2
# The deviations of normal priors on the log scales of a group and of a column, and on a row of the shear.
_GROUP_DOUBT, _OWN_DOUBT, _SHEAR_DOUBT = 2.0, 1.0, 0.45
# A rough kernel with little noise sees all the detail. From a smooth start, some is written off as noise.
_FIRST_SMOOTHNESS, _FIRST_NOISE = 0.03, 3e-4
_SMOOTHNESS = np.log([0.003, 8.0])  # from all but a cusp to all but the Gaussian


class _Parts(NamedTuple):
    """What the parameters stand for."""

    scales: Any
    mixing: Any
    smoothness: Any
    noise: Any


class BlockLikelihood(NamedTuple):
    """Rows, and the shape of a metric for them. Its parameters are a vector, and 0 is the start.

    A column's log scale is the sum of a common term, its group's and its own. A matrix then mixes the first
    columns.
    """

    x: Any
    y: Any
    weight: Any
    scales: Any  # at the start
    groups: Any  # (columns, groups): 1 where a column belongs
    identity: Any  # for the columns that are mixed
    block: Any  # the numbers from 0 to the size of a block
    blur: Any = None  # The variance of any noise that is thought of as added to the targets.

    def _split(self, parameters: Any) -> list[Any]:
        return namespace(parameters).split(parameters, np.cumsum([1, 1, 1, *self.groups.shape]))

    @property
    def least_noise(self) -> Any:
        """Less than this is lost in the rounding of a block's covariance."""
        return len(self.block) * float(np.finfo(self.x.dtype).eps)

    def _parts(self, parameters: Any) -> _Parts:
        xp, (smoothness, noise, common, own, group, shear) = namespace(parameters), self._split(parameters)
        pace = _SHEAR_PACE / max(len(self.identity), 1) ** 0.5
        return _Parts(
            self.scales * xp.exp(common + dot(self.groups, group) + _OWN_PACE * own),
            self.identity + pace * shear.reshape(self.identity.shape),
            _FIRST_SMOOTHNESS * xp.exp(smoothness[0]),
            self.least_noise
            + (_FIRST_NOISE + (0 if self.blur is None else self.blur / 4)) * xp.exp(_NOISE_PACE * noise[0]),
        )

    def _mixed(self, z: Any, mixing: Any) -> Any:
        count = len(self.identity)
        return namespace(z).hstack([dot(z[:, :count], mixing), z[:, count:]]) if count else z

    def prior(self, parameters: Any, amplitude: Any = 1.0) -> Prior:
        """The prior that the parameters stand for."""
        xp, (scales, mixing, smoothness, noise) = namespace(parameters), self._parts(parameters)
        metric = self._mixed(xp.diag(scales), mixing) if len(mixing) else scales
        return Prior(metric, kernels.rebuild("hyperbolic", [xp.log(smoothness)]), amplitude, noise)

    def neighborhoods(self, parameters: Any, anchors: Any) -> Any:
        """For each anchor, the numbers of the rows nearest to it. Rows of weight 0 come last."""
        xp, parts, size = namespace(parameters), self._parts(parameters), len(self.block)
        v = self._mixed(self.x * parts.scales, parts.mixing)
        gaps = xp.where(self.weight > 0, product_distances(v[anchors], v), np.inf)
        return np.argpartition(gaps, size - 1)[:, :size] if xp is np else jax.lax.top_k(-gaps, size)[1]

    def gradient(self, parameters: Any, rows: Any, amplitude: Any) -> tuple[Any, Any]:
        """Of minus the log posterior for each value, on one block with a level of its own.

        The amplitude, which is also returned, is a running mean of the blocks' most likely; 0 at first.
        """
        xp, (scales, mixing, s, noise) = namespace(parameters), self._parts(parameters)
        x, y, weight = self.x[rows], self.y[rows], self.weight[rows]
        z, y, used = (x - x[0]) * scales, y - y[0], (weight > 0).astype(x.dtype)
        v, diagonal = self._mixed(z, mixing), xp.eye(len(x), dtype=x.dtype)
        q = xp.sqrt(abs(product_distances(v, v)) * (1 - diagonal) + s * s)
        kernel = xp.exp(xp.maximum((1 + s) * (s - q), -30)) * (pairs := xp.outer(used, used))
        own_noise = xp.where(weight > 0, noise / xp.where(weight > 0, weight, 1), 1)
        # The level absorbs the constant, which keeps the factor from decaying into slow denormals.
        root = invert_lower(stable_cholesky(raised(kernel + 1e-3 * pairs, own_noise))[0])
        precision = dot(root.T, root)
        trend = dot(precision, used)
        precision -= xp.outer(trend, trend / dot(trend, used))
        weights, freedom = dot(precision, y * used[:, None]), xp.maximum(used.sum() - 1, 1)
        outer, misfit = dot(weights, weights.T) / y.shape[1], (weights * y).sum() / y.shape[1]
        if self.blur is not None:
            outer += self.blur * used * dot(precision.T, precision)
            misfit += self.blur * dot(xp.diag(precision), used)
        amplitude = xp.where(amplitude > 0, 0.7 * amplitude + 0.3 * misfit / freedom, misfit / freedom)
        # A block whose targets vary far more than the last ones' must not jolt the descent.
        outer /= xp.maximum(xp.maximum(amplitude, misfit / freedom / 2), 1e-20)

        # Backward: to the covariance, the kernel's logarithm, the squared distances, and the rows.
        by_covariance = (precision - outer) / (2 * freedom)
        by_noise = dot(xp.diag(by_covariance), used * own_noise) * (1 - self.least_noise / noise)
        by_log = by_covariance * kernel
        by_r2 = by_log * ((diagonal - 1) * (1 + s) / 2) / q
        by_smoothness = -s * ((q - s) * (by_log + 2 * by_r2)).sum()
        by_v, count = 4 * (by_r2.sum(axis=1, keepdims=True) * v - dot(by_r2, v)), len(mixing)
        by_scales = (z * self._mixed(by_v, mixing.T)).sum(axis=0)
        by_shear = dot(z[:, :count].T, by_v[:, :count]).ravel() * _SHEAR_PACE / max(count, 1) ** 0.5

        *_, own, group, shear = self._split(parameters)
        values = (self.weight > 0).sum(dtype=x.dtype) * y.shape[1]
        slopes = [
            xp.stack([by_smoothness, _NOISE_PACE * by_noise, by_scales.sum()]),
            _OWN_PACE * by_scales + own * (_OWN_PACE / _OWN_DOUBT) ** 2 / values,
            dot(by_scales, self.groups) + group / _GROUP_DOUBT**2 / values,
            by_shear + shear * (_SHEAR_PACE / _SHEAR_DOUBT) ** 2 / values,
        ]
        return xp.concatenate(slopes), amplitude


def likeliest(blocks: BlockLikelihood, anchors: Any, start: Any = None) -> tuple[Any, Any]:
    """The parameters and the amplitude after a step of Adam for each of `anchors`, (rounds, `ROUND`).

    From the parameters of an earlier run, the steps are shorter.
    """
    xp, dtype = namespace(blocks.x, anchors), blocks.x.dtype
    zeros = xp.zeros(3 + sum(blocks.groups.shape) + blocks.identity.size, dtype)
    first_rate = _RATE if start is None else _LATER_RATE
    limits = np.full((2, len(zeros)), [[-np.inf], [np.inf]], dtype)
    limits[:, 0] = _SMOOTHNESS - np.log(_FIRST_SMOOTHNESS)

    def step(state: Any, rows: Any) -> Any:
        parameters, amplitude, mean, square, done = state
        slope, amplitude = blocks.gradient(parameters, rows, amplitude)
        mean, square = mean + (1 - _MOMENTUM) * (slope - mean), square + (1 - _MEMORY) * (slope**2 - square)
        rate = first_rate * xp.minimum(1, 2 * (1 - done / anchors.size)) / (1 - _MOMENTUM ** (done + 1))
        moved = parameters - rate * mean / (xp.sqrt(square / (1 - _MEMORY ** (done + 1))) + 1e-12)
        return (xp.clip(moved, *limits), amplitude, mean, square, done + 1), None

    def steps(state: Any, some: Any) -> Any:
        return scan(step, state, blocks.neighborhoods(state[0], some))

    return scan(steps, (zeros if start is None else start, zeros[0], zeros, zeros, zeros[0]), anchors)[0][:2]


def learn_locally(
    key: Array,
    x: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    metric: str = "full",
    steps: int = 120,
    block_size: int = 256,
) -> Prior:
    """The most likely prior for blocks of near neighbors, by Adam, in time linear in the rows.

    Each step takes a new block, of rows that are neighbors in the metric so far and have a level of their
    own. The kernel is `kernels.hyperbolic`, whose smoothness is learned. The rest is as in `learn`.
    """
    validation.one_of("metric", metric, ["diagonal", "full"])
    size, rounds = min(block_size, jnp.shape(x)[0]), -(-validation.count("steps", steps) // ROUND)
    return solving_often(size, partial(_learn, key, x, y, sample_weight, metric == "full", rounds, size))


@partial(jit, static_argnames=("full", "rounds", "size"))
def _learn(key: Array, x: Any, y: Any, weight: Any, full: bool, rounds: int, size: int) -> Prior:
    x, y, weight = observations(x, y, weight)
    deviation, identity = column_statistics(x, weight)[1], jnp.eye(x.shape[1], dtype=x.dtype)
    scales = (deviation > 0) / jnp.where(deviation > 0, deviation, 1) / x.shape[1] ** 0.5
    blocks = BlockLikelihood(
        x - x[0], y, weight, scales, identity, identity if full else identity[:0, :0], jnp.arange(size)
    )
    anchors = jax.random.choice(key, len(x), (rounds, ROUND), p=weight / weight.sum())
    return blocks.prior(*likeliest(blocks, anchors))
