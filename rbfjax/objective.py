"""What every loss shares: the objective of a network, and what a trainer asks of a loss."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, dataclass_transform

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, chex, jax, jnp
from rbfjax._runtime.precision import as_float, dot
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.tiling import sum_rows
from rbfjax.basis import Basis, as_rows, with_distances
from rbfjax.local_sums import where_it_pays
from rbfjax.network import Network, forward, forward_locally

DEFAULT_RIDGE = 1e-4
"""The ridge for squared error, and the least that another loss takes in its own units."""


class TargetStatistics(NamedTuple):
    """Of each column of the targets."""

    mean: Array
    deviation: Array
    robust_deviation: Array  # from the median absolute deviation, and at most the standard one


def typical_size(values: Array) -> Array:
    """The root mean square, or 1 if all are 0."""
    square = jnp.mean(values**2)
    return jnp.sqrt(jnp.where(square == 0, 1, square))


@dataclass_transform(frozen_default=True, eq_default=False)
class Loss:
    """A loss. Call it as `loss(network, x, y, sample_weight=None, ridge=None)`.

    A subclass defines `errors`, and is a pytree of its annotated fields. The other methods suit outputs
    that estimate the targets themselves. All take matrices with a row for each sample.

    >>> class Cauchy(Loss):
    ...     width: float = 1.0
    ...
    ...     def errors(self, outputs, y):
    ...         return jnp.log1p(((outputs - y) / self.width) ** 2)
    """

    quadratic: ClassVar[bool] = False  # whether one solve, without reweighting, minimizes it

    def __init_subclass__(cls) -> None:
        pytree(dataclasses.dataclass(frozen=True, eq=False)(cls))

    def errors(self, outputs: Array, y: Array) -> Array:
        """The error of each target. A row's error is the mean over its columns."""
        raise TypeError(f"{type(self).__name__} needs a method errors(outputs, y).")

    def start(self, y: Array, targets: TargetStatistics) -> Array:
        """The outputs that would fit each row. A fit starts from least squares on them."""
        return y

    def scale(self, targets: TargetStatistics) -> Array:
        """The size of a large change in the outputs: one for all, or one for each."""
        return typical_size(targets.deviation)

    def unit(self, targets: TargetStatistics) -> Array:
        """The size of a large change in the loss: its rise when the outputs are off by their `scale`."""
        y = targets.mean[None]
        return rise(lambda step: self.row_errors(self.start(y, targets) + step, y)[0], self.scale(targets))

    def default_ridge(self, targets: TargetStatistics, noise: Array) -> Array:
        """The ridge for a mean error of `noise`: a prior that weights are about the outputs' size."""
        return (noise / 2 + DEFAULT_RIDGE * self.unit(targets)) / self.scale(targets) ** 2

    def sized(self, targets: TargetStatistics) -> "Loss":
        """The loss with any field that was left to the targets filled in."""
        return self

    def working(
        self, outputs: Array, y: Array, weight: Array, targets: TargetStatistics
    ) -> tuple[Array, Array]:
        """Targets z and factors h such that the mean of h (f − z)² is a row's error near `outputs`.

        These are the steps of iteratively reweighted least squares (Holland and Welsch, 1977).
        """
        exact = self.start(y, targets)
        moved = exact + jnp.where(outputs < exact, -1, 1) * residual_sizes(
            outputs, exact, weight, self.scale(targets)
        )
        slopes = jax.grad(lambda outputs: jnp.sum(self.errors(outputs, y)))
        slope, curvature = jax.jvp(slopes, (moved,), (jnp.ones_like(moved),))
        secant = slope / (moved - exact)
        curvature = jnp.maximum(curvature, abs(secant))
        return outputs - (outputs - exact) * secant / jnp.where(curvature == 0, 1, curvature), curvature / 2

    def check(self, y: Any) -> None:
        """Refuse known targets that the loss cannot fit."""

    def as_targets(self, y: Any) -> Any:
        """The targets in the form that `start` takes."""
        return y

    def predicted(self, outputs: Any) -> Any:
        """What the outputs say of the targets, in their units."""
        return outputs

    def outputs_for(self, n_targets: int) -> int:
        """How many outputs this many columns of targets need."""
        return n_targets

    def row_errors(self, outputs: Array, y: Array) -> Array:
        """Each row's error. A vector and a column never broadcast against each other."""
        outputs, y = outputs.reshape(len(outputs), -1), y.reshape(len(y), -1)
        shape = len(y), self.outputs_for(y.shape[1])
        message = f"{type(self).__name__} needs outputs of shape {shape}. Give the same loss to init"
        chex.assert_shape(outputs, shape, custom_message=message)
        return jnp.mean(
            self.errors(outputs, y.astype(jnp.result_type(outputs, y))).reshape(len(y), -1), axis=1
        )

    def __call__(
        self,
        network: Network,
        x: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        ridge: ArrayLike | None = None,
        *settings: Any,
        **named: Any,
    ) -> Array:
        """The objective. Further arguments replace the loss's fields, as `delta` does for `huber`."""
        loss = type(self)(*settings, **named) if settings or named else self
        if isinstance(network.weights, Probe):
            return network.weights.met(loss, x, y, sample_weight, ridge)
        return _objective(loss, network, x, y, sample_weight, ridge)


class Probe:
    """Stands in for a network's weights and rows, to learn if a function needs them only for a `Loss`."""

    def __init__(self, value: Any) -> None:
        self.value, self.losses = value, list[Loss]()

    def met(self, loss: Loss, *arguments: Any) -> Any:
        """Note a loss that was called on the probe alone, and answer for it."""
        if any(argument is not self for argument in arguments):
            raise TypeError("The loss was given other rows, or another ridge.")
        self.losses.append(loss)
        return self.value

    def through(self, function: Callable[..., Array], network: Network) -> Array:
        """A function with a loss's signature, when the `Loss` that it calls gives the probe's value."""
        return function(self.within(network), self, self, self, self)

    def within(self, network: Network) -> Network:
        """The network with the probe for its weights."""
        return Network(network.basis, self, self, self)  # type: ignore[arg-type]


def residual_sizes(outputs: Array, exact: Array, weight: Array, scale: Array) -> Array:
    """|outputs − exact|, but at least a fifth of the typical size, or a kink would give infinite weight."""
    info = jnp.finfo(outputs.dtype)
    size = abs(outputs - exact) + 4 * info.eps * abs(exact) + info.eps * scale
    return jnp.maximum(
        size, jnp.exp(dot(weight, jnp.log(size)) / jnp.maximum(jnp.sum(weight), info.tiny)) / 5
    )


def rise(loss_at: Callable[[Array], Array], scale: Array) -> Array:
    """A loss's mean rise over steps of ± `scale`, or 1 if that is lost in rounding."""
    level = loss_at(0 * scale)
    change = (loss_at(scale) + loss_at(-scale)) / 2 - level
    return jnp.where(jnp.isfinite(change) & (change > 1e-4 * abs(level)), change, 1)


def row_weights(x: Array, sample_weight: ArrayLike | None) -> Array:
    """One weight for each row of `x`, in its type; ones if none are given."""
    if sample_weight is None:
        return jnp.ones(len(x), x.dtype)
    weight = as_float(sample_weight).astype(x.dtype)
    chex.assert_shape(weight, (len(x),), custom_message="sample_weight needs one value for each row")
    return weight


def ridge_penalty(network: Network, ridge: ArrayLike) -> Array:
    """ridge · ‖W‖² / outputs, over the weights and the linear tail. Each output may have its own ridge."""
    squares = jnp.sum(network.weights**2, 0) + (
        0 if network.linear is None else jnp.sum(network.linear**2, 0)
    )
    return jnp.mean(ridge * squares)


def total_error(errors: Callable[..., Array], network: Network, x: Array, y: Any, weight: Array) -> Array:
    """Σᵢ weightᵢ · errors(outputs, y)ᵢ, a tile at a time, for `errors` that is a callable pytree."""

    def tile_error(params: Any, rows: tuple[Array, Any], weight: Array) -> Array:
        (network, errors), (x, y) = params, rows
        return jnp.sum(weight * errors(forward(network, x), y))

    def whole_error(basis: Basis) -> Array:
        params = dataclasses.replace(network, basis=basis), errors
        return sum_rows(tile_error, params, (x, y), weight, basis.width)

    def local_error() -> Array:
        return jnp.sum(weight * errors(forward_locally(network, x), y))

    whole = partial(with_distances, whole_error, network.basis, len(x))
    return where_it_pays(local_error, whole, network.basis, x)


def errors_of(loss: Loss) -> Callable[..., Array]:
    """`loss.row_errors` as a pytree."""
    return jax.tree_util.Partial(type(loss).row_errors, loss)


@partial(jit, kept=False)
def _objective(loss: Loss, network: Network, x: Any, y: Any, sample_weight: Any, ridge: Any) -> Array:
    x, y = as_rows(x, network.basis), jnp.atleast_1d(jnp.asarray(y))
    chex.assert_equal_shape_prefix([x, y], 1, custom_message="x and y need the same number of rows")
    weight = row_weights(x, sample_weight)
    total = total_error(errors_of(loss), network, x, y, weight)
    if ridge is not None:
        total += ridge_penalty(network, ridge)
    return total / (len(x) if sample_weight is None else jnp.sum(weight))
