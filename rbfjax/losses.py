"""Objectives. Each is a weighted mean over rows, plus a ridge penalty on the same scale:

    (Σᵢ sample_weightᵢ · errorᵢ + ridge · ‖W‖² / outputs) / Σᵢ sample_weightᵢ

W holds the weights and the linear tail but not the bias, so for squared error `ridge` is scikit-learn's
`alpha`. A loss also knows where a fit starts, the size of its outputs, and how its weights are solved.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax._runtime.deferred import Array, ArrayLike, Tracer, chex, jax, jnp, optax
from rbfjax._runtime.precision import namespace
from rbfjax.network import Network
from rbfjax.objective import DEFAULT_RIDGE, Probe, TargetStatistics, residual_sizes, typical_size
from rbfjax.objective import Loss as Loss
from rbfjax.pipeline import Shares
from rbfjax.records import storable


def _scoring_step(outputs: Array, slope: Array, information: Array) -> tuple[Array, Array]:
    """`Loss.working` by Fisher scoring, for outputs that are logarithms. No row pulls by more than 2."""
    curvature = jnp.maximum(information, abs(slope) / 2)
    curvature = curvature if information.shape == slope.shape else jnp.max(curvature, axis=1, keepdims=True)
    return outputs - slope / jnp.where(curvature == 0, 1, curvature), curvature / 2


@storable("losses.Squared")
class Squared(Loss):
    """Mean squared error over rows and outputs."""

    quadratic = True

    def errors(self, outputs: Array, y: Array) -> Array:
        return (outputs - y) ** 2

    def unit(self, targets: TargetStatistics) -> Array:
        return self.scale(targets) ** 2

    def default_ridge(self, targets: TargetStatistics, noise: Array) -> Array:
        return jnp.asarray(DEFAULT_RIDGE)

    def working(
        self, outputs: Array, y: Array, weight: Array, targets: TargetStatistics
    ) -> tuple[Array, Array]:
        return y, jnp.ones_like(y[:, :1])


@storable("losses.Huber")
class Huber(Loss):
    """Huber's error: e²/2 up to |e| = `delta`, which is in the units of `y`, and linear beyond.

    `delta` defaults to 1. On targets that vary by less, that would be plain squared error, so there `init`
    and `train` take twice their robust standard deviation.
    """

    delta: Any = None

    def errors(self, outputs: Array, y: Array) -> Array:
        return optax.huber_loss(outputs - y, delta=1.0 if self.delta is None else self.delta)

    def sized(self, targets: TargetStatistics) -> Loss:
        if self.delta is not None:
            return self
        small = (targets.deviation > 0) & (targets.deviation < 1)
        return Huber(jnp.where(small, jnp.minimum(2 * targets.robust_deviation, 1), 1))

    def default_ridge(self, targets: TargetStatistics, noise: Array) -> Array:
        # Outliers inflate the noise and the deviation alike. This ridge keeps a unit from chasing one.
        wild = self.scale(targets) / typical_size(targets.robust_deviation)
        return super().default_ridge(targets, noise * (2 * wild - 1))


@storable("losses.Quantile")
class Quantile(Loss):
    """The pinball error max(τe, (τ − 1)e) of e = y − output, least at the quantile τ = `level`."""

    level: Any = 0.5

    def errors(self, outputs: Array, y: Array) -> Array:
        return (y - outputs) * jnp.where(y < outputs, self.level - 1, self.level)

    def default_ridge(self, targets: TargetStatistics, noise: Array) -> Array:
        # A quantile is as uncertain as τ(1 − τ) / density (Koenker and Bassett, 1978). Few rows inform an
        # extreme one, though its mean error is small. This is the ratio of the two for normal noise.
        normal = jax.scipy.stats.norm
        ratio = self.level * (1 - self.level) / normal.pdf(normal.ppf(self.level)) ** 2
        return super().default_ridge(targets, noise * ratio)

    def working(
        self, outputs: Array, y: Array, weight: Array, targets: TargetStatistics
    ) -> tuple[Array, Array]:
        # The parabola that touches the error from above (Hunter and Lange, 2000).
        size = residual_sizes(outputs, y, weight, self.scale(targets))
        return y + (2 * self.level - 1) * size, 1 / (4 * size)


@storable("losses.Poisson")
class Poisson(Loss):
    """Half the Poisson deviance, y ln(y / λ) − y + λ. The outputs are the log rates ln λ."""

    def errors(self, outputs: Array, y: Array) -> Array:
        # In terms of ln(λ / y), large counts do not cancel.
        excess = outputs - jnp.log(jnp.where(y == 0, 1, y))
        return jnp.where(y == 0, jnp.exp(excess), y * (jnp.expm1(excess) - excess))

    def start(self, y: Array, targets: TargetStatistics) -> Array:
        return jnp.log((y + jnp.where(targets.mean > 0, targets.mean, 1)) / 2)

    def scale(self, targets: TargetStatistics) -> Array:
        return jnp.ones((), targets.mean.dtype)

    def working(
        self, outputs: Array, y: Array, weight: Array, targets: TargetStatistics
    ) -> tuple[Array, Array]:
        return _scoring_step(outputs, jnp.exp(outputs) - y, jnp.exp(outputs))

    def check(self, y: Any) -> None:
        validation.positive("Each target of the Poisson loss", y, zero=True)

    def predicted(self, outputs: Any) -> Any:
        return namespace(outputs).exp(outputs)


@storable("losses.Gaussian")
class Gaussian(Loss):
    """The normal negative log-likelihood. The outputs are the means, then the log standard deviations."""

    def errors(self, outputs: Array, y: Array) -> Array:
        mean, log_deviation = jnp.split(outputs, 2, axis=1)
        return ((y - mean) * jnp.exp(-log_deviation)) ** 2 / 2 + log_deviation + math.log(2 * math.pi) / 2

    def start(self, y: Array, targets: TargetStatistics) -> Array:
        return jnp.hstack([y, jnp.zeros_like(y) + jnp.log(self.scale(targets)[: y.shape[1]])])

    def scale(self, targets: TargetStatistics) -> Array:
        deviation = jnp.where(targets.deviation > 0, targets.deviation, 1)
        return jnp.concatenate([deviation, jnp.ones_like(deviation)])

    def unit(self, targets: TargetStatistics) -> Array:
        return jnp.ones((), targets.mean.dtype)

    def default_ridge(self, targets: TargetStatistics, noise: Array) -> Array:
        # The noise is learned, and a firm prior on ln σ keeps it from vanishing at single rows.
        return jnp.repeat(jnp.array([0.1, 3.0]), len(targets.mean)) / self.scale(targets) ** 2

    def working(
        self, outputs: Array, y: Array, weight: Array, targets: TargetStatistics
    ) -> tuple[Array, Array]:
        mean, log_deviation = jnp.split(outputs, 2, axis=1)
        # No residual is known to better than its rounding, which keeps σ above 0 on exact targets.
        squares = (y - mean) ** 2 + (
            jnp.finfo(y.dtype).eps * (abs(y) + self.scale(targets)[: y.shape[1]])
        ) ** 2
        precision = jnp.exp(-2 * log_deviation)
        z, factor = _scoring_step(log_deviation, 1 - precision * squares, jnp.full_like(y, 2))
        return jnp.hstack([y, z]), jnp.hstack([precision, 2 * factor])

    def predicted(self, outputs: Any) -> Any:
        return outputs[:, : outputs.shape[1] // 2]

    def outputs_for(self, n_targets: int) -> int:
        return 2 * n_targets


@storable("losses.CrossEntropy")
class CrossEntropy(Loss):
    """Softmax cross-entropy, with the outputs as logits. `y` holds class indices or rows of probabilities.

    An index that names no class gives NaN.
    """

    def errors(self, outputs: Array, y: Array) -> Array:
        return optax.softmax_cross_entropy(outputs, y)

    def row_errors(self, outputs: Array, y: Array) -> Array:
        chex.assert_rank(outputs, 2, custom_message="Cross-entropy needs one output for each class")
        chex.assert_axis_dimension_gt(outputs, 1, 1, custom_message="Cross-entropy needs two outputs or more")
        return super().row_errors(outputs, _probabilities(y, outputs))

    def scale(self, targets: TargetStatistics) -> Array:
        return jnp.ones((), targets.mean.dtype)

    def unit(self, targets: TargetStatistics) -> Array:
        return self.scale(targets)

    def working(
        self, outputs: Array, y: Array, weight: Array, targets: TargetStatistics
    ) -> tuple[Array, Array]:
        # One bound on the curvature for all classes lets them share a solve. For two classes it is exact.
        p = jax.nn.softmax(outputs)
        bound = 2 * jnp.max(p * (1 - p), axis=1, keepdims=True)
        z, factor = _scoring_step(outputs, p - _probabilities(y, outputs), bound)
        return z, factor * outputs.shape[1]

    def check(self, y: Any) -> None:
        validation.positive("Each class index or probability", y, zero=True)

    def as_targets(self, y: Any) -> Any:
        if y.size != len(y):
            return y
        if isinstance(y, Tracer):
            raise ValueError(
                "Traced class indices do not show how many classes there are. Pass one-hot rows."
            )
        return np.asarray(y).reshape(-1, 1) == np.arange(max(2, int(np.max(y)) + 1))

    def predicted(self, outputs: Any) -> Any:
        return Shares(logits=True)(outputs)


def _probabilities(y: Array, logits: Array) -> Array:
    if y.size != len(y):
        return y.astype(logits.dtype)
    chosen = y.reshape(-1, 1) == jnp.arange(logits.shape[1])
    return jnp.where(jnp.any(chosen, axis=1, keepdims=True), chosen, jnp.nan).astype(logits.dtype)


def quantile(level: ArrayLike) -> Loss:
    """The loss whose fit lies above a share `level` of the targets (Koenker and Bassett, 1978)."""
    validation.if_known(validation.positive, "A quantile's level", level)
    validation.if_known(validation.positive, "1 − a quantile's level", 1 - level)
    return Quantile(level)


mse, huber, poisson, gaussian, cross_entropy = Squared(), Huber(), Poisson(), Gaussian(), CrossEntropy()

LOSSES: dict[str, Loss] = {
    "mse": mse,
    "huber": huber,
    "poisson": poisson,
    "gaussian": gaussian,
    "cross_entropy": cross_entropy,
}

LossLike = str | Loss | Callable[..., Array]


def get(loss: LossLike, network: Network | None = None) -> tuple[Loss | None, Callable[..., Array] | None]:
    """A `Loss`, and a function of your own. A function that only passes its arguments on is just its loss.

    One that adds terms in the network's basis gives both. Any other function gives no `Loss`.
    """
    if isinstance(loss, Loss):
        return loss, None
    if not callable(loss):
        validation.one_of("loss", loss, LOSSES)
        return LOSSES[loss], None
    probe = Probe(np.ones((), np.float32))
    try:
        result = probe.through(loss, network or Network(probe, probe))  # type: ignore[arg-type]
        (inner,) = probe.losses
    except Exception:  # It needs real weights or rows. If it is faulty, the real call will say so.
        return None, loss
    return inner, None if result is probe.value else loss
