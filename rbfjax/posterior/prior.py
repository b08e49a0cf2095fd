"""A Gaussian process before it has seen rows, and the covariance that it gives them."""

import dataclasses
from typing import Any

from rbfjax import kernels
from rbfjax._runtime.deferred import Array, ArrayLike, chex, jnp
from rbfjax._runtime.precision import as_float, dot
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.tiling import map_rows
from rbfjax.basis import Basis, anchored, as_rows, squared_distances
from rbfjax.batches import Rows
from rbfjax.objective import row_weights
from rbfjax.records import storable

# The gradient of a kernel with parameters is five times faster on strips that stay in the fastest caches.
_STRIP_COPIES = 128


@storable("posterior.Prior")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Prior:
    """cov(y, y′) = amplitude · (φ(‖(x − x′) · metric‖²) + noise · δ / weight).

    Attributes:
        metric: One over each feature's spread, (features,), or a matrix that rows are multiplied by.
        kernel: A positive definite profile φ, with φ(0) = 1.
        amplitude: The function's variance.
        noise: The noise's variance as a share of the amplitude. It is the ridge of kernel ridge regression.
        bias: Whether the function has an unknown level (ordinary kriging), rather than a level of 0.
    """

    metric: Any
    kernel: kernels.Kernel = kernels.gaussian
    amplitude: Any = 1.0
    noise: Any = 0.0
    bias: bool = dataclasses.field(default=True, metadata={"static": True})

    def project(self, x: Any) -> Any:
        """The rows in coordinates in which the kernel is round, with a spread of 1."""
        return x * self.metric if self.metric.ndim == 1 else dot(x, self.metric)

    def inputs(self, x: Any) -> Any:
        """The rows as `basis` takes them: projected if the metric is a matrix, and else as they are."""
        return x if self.metric.ndim == 1 else self.project(x)

    def basis(self, x: Array, weight: Array) -> Basis:
        """A unit on each row."""
        scales = self.metric if self.metric.ndim == 1 else jnp.ones(1)
        # A feature that does not count has an infinite spread, whose logarithm would have no derivative.
        log_spreads = -jnp.log(jnp.maximum(abs(scales), jnp.finfo(x.dtype).tiny ** 0.25))[None]
        mask = (weight > 0).astype(x.dtype)
        return Basis(self.inputs(x), log_spreads.astype(x.dtype), mask=mask, kernel=self.kernel)

    def correlations(self, x: Array) -> Array:
        """φ between all pairs of rows, by the one matrix product whose gradient is cheap."""
        z, numbers = self.project(x), jnp.arange(len(x))
        basis = anchored(Basis(z, jnp.zeros((1, 1), z.dtype), distances="product"))

        def strip(rows: tuple[Array, Array]) -> Array:
            return self.kernel(jnp.where(rows[1][:, None] == numbers, 0, squared_distances(basis, rows[0])))

        return map_rows(strip, (z, numbers), _STRIP_COPIES * len(z))


def with_noise(correlations: Array, noise: Any, weight: Array) -> Array:
    """The rows' covariance over the amplitude. Padding gets the rows of an identity matrix."""
    used = weight > 0
    # A common level far below rounding keeps the factor's entries from decaying into slow denormals.
    shared = jnp.where(used & used[:, None], correlations + jnp.finfo(correlations.dtype).eps ** 2, 0)
    own = jnp.where(used, noise / jnp.where(used, weight, 1), 1).astype(shared.dtype)
    return shared + jnp.where(jnp.eye(len(used), dtype=bool), own, 0)


def observations(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Rows:
    """The arguments as arrays of one type, with a column for each output and zeros in the padding."""
    x, y = as_rows(x), as_float(y)
    chex.assert_rank(y, {1, 2}, custom_message="y must be a vector, or have a column for each output")
    chex.assert_equal_shape_prefix([x, y], 1, custom_message="x and y need the same number of rows")
    weight = row_weights(x, sample_weight)
    used = weight[:, None] > 0
    y = jnp.where(used, y.reshape(len(y), -1), 0).astype(x.dtype)
    return Rows(jnp.where(used, x, x[jnp.argmax(weight)]), y, weight)
