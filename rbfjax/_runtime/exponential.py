"""exp(−s), which is most of a Gaussian network's time on a CPU."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from rbfjax._runtime.compiling import OLDER_XLA
from rbfjax._runtime.precision import namespace

# The minimax polynomial for (2ᶠ − 1) / f on [−½, ½], highest power first. It gives 2ᶠ to 1e-7.
_POLYNOMIAL = (1.32647272e-3, 9.67151281e-3, 5.55073374e-2, 2.40222421e-1, 6.93146978e-1)
_FRACTION_BITS, _EXPONENT_BIAS = 23, 127

MANY_VALUES = 2**17
"""With fewer than this, waking XLA's threads for an array takes longer than the work that they share."""


def has_fast_decay(values: Any) -> bool:
    """Whether `decay` has a faster way for these values than the library's exponential."""
    single = isinstance(values, Array) and values.dtype == jnp.float32
    return single and values.size >= MANY_VALUES and OLDER_XLA and jax.default_backend() == "cpu"


def decay(s: Any) -> Any:
    """exp(−s), for NumPy or JAX arrays."""
    return _decay32(s) if has_fast_decay(s) else namespace(s).exp(-s)


@jax.custom_jvp
def _decay32(s: Array) -> Array:
    """2ⁿ · 2ᶠ, with n whole. XLA's own takes twice the time, for the last bits of tiny results."""
    power = jnp.clip(s * -math.log2(math.e), -_EXPONENT_BIAS, _EXPONENT_BIAS + 1)
    whole = jax.lax.round(power, jax.lax.RoundingMethod.TO_NEAREST_EVEN)
    fraction = power - whole
    series: Any = 0.0
    for coefficient in _POLYNOMIAL:
        series = (series + coefficient) * fraction
    # Adding 2²³ leaves the biased exponent in the lowest bits, and the shift moves it to its place.
    bits = jax.lax.bitcast_convert_type(whole + (2.0**_FRACTION_BITS + _EXPONENT_BIAS), jnp.int32)
    return (1 + series) * jax.lax.bitcast_convert_type(bits << _FRACTION_BITS, jnp.float32)


_decay32.defjvps(lambda tangent, value, _: -value * tangent)
