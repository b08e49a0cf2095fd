"""Plain formulas, rewritten in the forms that XLA runs faster on a CPU. Every such workaround is here.

`python -m experiments.benchmarks.workarounds` times them beside its plain form. Keep only those that gain.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from rbfjax._runtime.compiling import older_xla
from rbfjax._runtime.deferred import Array, custom_rules, jax, jnp
from rbfjax._runtime.precision import dot, namespace

Profile = Callable[[Array], Array]

# The minimax polynomial for (2ᶠ − 1) / f on [−½, ½], highest power first. It gives 2ᶠ to 1e-7.
_POLYNOMIAL = (1.32647272e-3, 9.67151281e-3, 5.55073374e-2, 2.40222421e-1, 6.93146978e-1)
_FRACTION_BITS, _EXPONENT_BIAS = 23, 127

WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
"""Compiler options for long loops of arithmetic in float64, for which XLA would leave AVX-512 unused."""

MANY_VALUES = 2**17
"""With fewer than this, waking XLA's threads for an array takes longer than the work that they share."""

# Up to this many rows × centers XLA works on one core, where another form of the same sums is faster.
_ONE_CORE = 2**15
# With so short a product, passing r² from core to core can cost more than the faster exponential saves.
_FEW_POWERS = 8
# Up to this many, differences cost no more than the product, and spare compiling both. By features:
_FEW_DIFFERENCES = {1: 2**18, 2: 2**17}
_FEWEST_DIFFERENCES = 2**13


def _has_fast_decay(values: Any) -> bool:
    single = isinstance(values, Array) and values.dtype == jnp.float32
    return single and values.size >= MANY_VALUES and older_xla() and jax.default_backend() == "cpu"


def decay(s: Any) -> Any:
    """exp(−s), for NumPy or JAX arrays."""
    return _decay32(s) if _has_fast_decay(s) else namespace(s).exp(-s)


@custom_rules("custom_jvp")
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


def weigh(profile: Profile, values: Array, weights: Array) -> Array:
    """values · weights, for a vector of weights: as a reduction where XLA fuses that with the profile."""
    if (older_xla() and values.size < MANY_VALUES) or (profile is decay and _has_fast_decay(values)):
        return dot(values, weights)
    return jnp.sum(values * weights, axis=1)


@custom_rules("custom_jvp", nondiff_argnums=(0,))
def weighted_sum(profile: Profile, powers: Array, coefficients: Array, weights: Array) -> Array:
    """profile(powers · coefficients) · weights, for powers that end in 1 and a profile without parameters."""
    r2 = dot(powers, coefficients)
    if profile is decay and powers.shape[1] <= _FEW_POWERS and _has_fast_decay(r2):
        return jnp.sum(jnp.exp(-r2) * weights, axis=1)
    return weigh(profile, profile(r2), weights)


@weighted_sum.defjvp
def _weighted_sum_jvp(
    profile: Profile, primals: tuple[Array, ...], tangents: tuple[Array, ...]
) -> tuple[Array, Array]:
    """Put the weights and the residuals on the thin factors, so that the gradient is one more product."""
    (powers, coefficients, weights), (d_powers, d_coefficients, d_weights) = primals, tangents
    r2 = dot(powers, coefficients)
    if profile is decay:
        # φ′ = −φ, and the last power is 1, so the same product also carries the weights' change.
        values = slopes = profile(r2)
        signed, direct = -weights, 0
        moved = (d_coefficients * signed).at[-1].add(d_weights)
    else:
        values, slopes = jax.jvp(profile, (r2,), (jnp.ones_like(r2),))
        signed, direct = weights, dot(values, d_weights)
        moved = d_coefficients * signed
    through_rows = d_powers * dot(slopes, (coefficients * signed).T)
    if older_xla() and values.size <= _ONE_CORE:
        # Putting the last power back keeps XLA from folding the transpose into the product, a third slower.
        columns = jnp.concatenate([powers[:, :-1].T, jnp.ones_like(powers[:, :1].T)])
        through_units = jnp.sum(columns * jnp.einsum("km,nm->kn", moved, slopes, precision="highest"), axis=0)
        return dot(values, weights), through_units + jnp.sum(through_rows, axis=1) + direct
    through_units = powers * dot(slopes, moved.T)
    # The barrier keeps the units from being computed twice, once for this sum and once for the gradient.
    outputs = jnp.sum(jax.lax.optimization_barrier(values) * weights, axis=1)
    return outputs, jnp.sum(through_units + through_rows, axis=1) + direct


def few_differences(n_rows: int, n_centers: int, n_features: int) -> bool:
    """Whether subtracting every center from every row is as fast as one matrix product."""
    return n_rows * n_centers * n_features <= _FEW_DIFFERENCES.get(n_features, _FEWEST_DIFFERENCES)


def unrolls(n_centers: int, n_features: int) -> bool:
    """Whether a sum over the features is fastest when written out term by term."""
    return n_features <= (4 if n_centers > 1 else 16)


def first_smallest(values: Array) -> Array:
    """Each row's `argmin`, passing over NaN."""
    values = jax.lax.stop_gradient(values)
    if jax.default_backend() != "cpu":
        return jnp.argmin(jnp.where(jnp.isnan(values), jnp.inf, values), axis=1)

    # A CPU goes through a row in order. Without argmin's clauses for ties and NaN it needs no branch.
    def keep(best: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
        return jax.tree.map(partial(jnp.where, other[0] < best[0]), other, best)

    columns = jax.lax.broadcasted_iota(jnp.int32, values.shape, 1)
    return jax.lax.reduce((values, columns), (jnp.array(jnp.inf, values.dtype), jnp.int32(0)), keep, (1,))[1]


@custom_rules("custom_vmap")
def for_all_trials(condition: Array) -> Array:
    """The condition itself; under `vmap`, whether it holds for every trial, so that only one branch runs."""
    return condition


@for_all_trials.def_vmap
def _(size: int, batched: list[bool], condition: Array) -> tuple[Array, bool]:
    return for_all_trials(jnp.all(condition)), False
