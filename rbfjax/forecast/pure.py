"""A forecaster as callable pytrees, for `jax.jit`, `vmap` and `grad`: one step, or a whole path."""

import dataclasses
from typing import Any

from rbfjax._runtime.deferred import Array, jnp
from rbfjax._runtime.precision import dot
from rbfjax._runtime.pytrees import pytree
from rbfjax.forecast import boxcox
from rbfjax.forecast.committee import simulate


@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class SmoothedStep:
    """The smoother's next value plus the networks' correction, from standardized lags and regressors.

    The smoother is linear, so its next value and its last errors are affine in the row. Earlier values stay
    as they were in the series.
    """

    networks: Any
    row: Any  # The series' own last values, and the regressors' means.
    level: Any  # The smoother's next value after that row,
    slopes: Any  # and its derivatives.
    errors: Any  # The networks' inputs after that row,
    mixing: Any  # and their derivatives.

    def __call__(self, x: Any) -> Array:
        change = jnp.asarray(x) - self.row
        return self.level + dot(change, self.slopes) + self.networks(self.errors + dot(change, self.mixing))


@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class ForecastPath:
    """The next values in the series' own units. With no errors given they are the point forecast.

    The networks feed their output back. The smoother's forecast is the `baseline`, to which each regressor
    adds its effect, and each of the networks' outputs adds its `response` over the steps that follow.
    """

    networks: Any
    lags: Any
    window: Any  # The networks' last standardized inputs.
    scale: Any  # The size of the networks' unit.
    given: Any  # The regressors of missing last values, (steps, regressors), which are forecast too.
    origins: Any  # The regressors' means,
    gains: Any  # and what takes them to the networks' inputs, (regressors, those that vary).
    effects: Any
    baseline: Any
    response: Any
    bounds: Any
    deviation: Any  # That of a value about its level, over which the point forecast is a mean.
    power: float | None = dataclasses.field(metadata={"static": True})

    def __call__(self, xreg: Any = None, errors: Any = None) -> Array:
        """`xreg` has shape (horizon, regressors), and `errors`, on the transformed scale, (horizon,)."""
        lead, width = self.given.shape
        horizon = len(self.baseline) - lead
        xreg = jnp.zeros((horizon, 0)) if xreg is None else jnp.asarray(xreg)
        deviation = self.deviation * (errors is None)
        errors = jnp.zeros(horizon) if errors is None else jnp.asarray(errors)
        xreg = xreg[:, None] if xreg.ndim == 1 else xreg
        if (xreg.shape, errors.shape) != ((horizon, width), (horizon,)):
            raise ValueError(
                f"xreg and errors need the shapes {(horizon, width)} and {(horizon,)}, not {xreg.shape} and "
                f"{errors.shape}. For several paths, use jax.vmap."
            )
        standard = dot(jnp.nan_to_num(jnp.concatenate([self.given, xreg]) - self.origins), self.gains)
        shocks = jnp.pad(errors / self.scale, (lead, 0))[None]
        outputs = simulate(self.networks, self.lags, jnp.asarray(self.window), standard, shocks)[0]
        carried = jnp.convolve(self.scale * outputs, self.response, precision="highest")[: len(outputs)]
        z = self.baseline + dot(standard, self.effects) + carried
        return boxcox.expectation(z[lead:], deviation, self.power, self.bounds)
