"""Plain formulas, rewritten in the forms that XLA runs faster on a CPU. Every such workaround is here.

`python -m experiments.benchmarks.workarounds` times them beside its plain form. Keep only those that gain.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from rbfjax._runtime.compiling import older_xla
from rbfjax._runtime.deferred import Array, custom_rules, jax, jnp
from rbfjax._runtime.precision import dot, is_numpy, namespace

Profile = Callable[[Array], Array]

_CORE = "rbfjax_core"

# The minimax polynomial for (2ᶠ − 1) / f on [−½, ½], highest power first. It gives 2ᶠ to 1e-7.
_POLYNOMIAL = (1.32647272e-3, 9.67151281e-3, 5.55073374e-2, 2.40222421e-1, 6.93146978e-1)
_FRACTION_BITS, _EXPONENT_BIAS = 23, 127

WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
"""Compiler options for long loops of arithmetic, for which XLA would leave AVX-512 unused."""

ONE_CORE = WIDE_VECTORS | {"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
"""Compiler options for a program that runs on every core at once, and should leave the others alone."""

MANY_VALUES = 2**17
"""With fewer than this, waking XLA's threads for an array takes longer than the work that they share."""

LANES = 16
"""The float32 numbers in a vector register. XLA takes what is left of a row one number at a time."""

# So many more rows in a product's thin factor cost what the further passes of a plain gradient do.
_THIN = 96
# Transposing one power of each row costs what this many centers gain by it.
_TRANSPOSING = 12
# Up to this many, differences cost no more than the product, and spare compiling both. By features:
_FEW_DIFFERENCES = {1: 2**18, 2: 2**17}
_FEWEST_DIFFERENCES = 2**13


def on_one_core(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, traced for the options `ONE_CORE`. A named axis says so through any `jit`."""
    jaxpr, shapes = jax.make_jaxpr(lambda: function(*arguments), axis_env=[(_CORE, 1)], return_shape=True)()
    return jax.tree.unflatten(jax.tree.structure(shapes), jax.core.eval_jaxpr(jaxpr.jaxpr, jaxpr.consts))


def _has_one_core() -> bool:
    try:
        return bool(jax.lax.axis_size(_CORE))
    except NameError:
        return False


def _has_fast_decay(values: Any) -> bool:
    """The polynomial has so many terms that XLA would wake its threads even for a few values."""
    single = isinstance(values, Array) and values.dtype == jnp.float32 and jax.default_backend() == "cpu"
    return single and (values.size >= MANY_VALUES or _has_one_core())


def decay(s: Any) -> Any:
    """exp(−s), for NumPy or JAX arrays. Newer XLA does better by fusing its own with a product and a sum."""
    return _decay32(s) if _has_fast_decay(s) and older_xla() else namespace(s).exp(-s)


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
    """values · weights: for a vector of weights, as a reduction where XLA fuses that with the profile."""
    unfused = values.size < MANY_VALUES or (profile is decay and _has_fast_decay(values))
    if weights.ndim > 1 or (unfused and older_xla()):
        return dot(values, weights)
    return jnp.sum(values * weights, axis=1)


def weighted_sum(profile: Profile, powers: Array, coefficients: Array, weights: Array) -> Array:
    """profile(powers · coefficients) · weights, for powers that end in 1 and a profile without parameters."""
    if (spare := -len(weights) % LANES) and jax.default_backend() == "cpu":
        # Copies of a unit, with weight 0, fill the last vector: a profile need not be finite elsewhere.
        copies = jnp.broadcast_to(jax.lax.stop_gradient(coefficients[:, :1]), (len(coefficients), spare))
        coefficients = jnp.concatenate([coefficients, copies], axis=1)
        weights = jnp.pad(weights, [(0, spare)] + [(0, 0)] * (weights.ndim - 1))
    thin = (len(coefficients) - 1) * (math.prod(weights.shape[1:]) - 1) <= _THIN
    return (_thin_sum if thin else _sum)(profile, powers, coefficients, weights)


def _sum(profile: Profile, powers: Array, coefficients: Array, weights: Array) -> Array:
    return weigh(profile, profile(dot(powers, coefficients)), weights)


_thin_sum = custom_rules("custom_jvp", nondiff_argnums=(0,))(_sum)


@_thin_sum.defjvp
def _(profile: Profile, primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """Put the weights and the residuals on the thin factors, so that the gradient is one more product."""
    (powers, coefficients, weights), (d_powers, d_coefficients, d_weights) = primals, tangents
    r2, signed = dot(powers, coefficients), weights.T[..., None, :]
    if profile is decay:
        # φ′ = −φ, and the last power is 1, so the same product also carries the weights' change.
        values = slopes = (_decay32 if _has_fast_decay(r2) else decay)(r2)
        signed, direct = -signed, 0
        moved = (d_coefficients * signed).at[..., -1, :].add(d_weights.T)
    else:
        values, slopes = jax.jvp(profile, (r2,), (jnp.ones_like(r2),))
        moved, direct = d_coefficients * signed, dot(values, d_weights)

    def by_rows(powers: Array, factors: Array) -> Array:
        products = jnp.einsum("nm,...km->n...k", slopes, factors, precision="highest")
        return jnp.sum((powers if weights.ndim == 1 else powers[:, None]) * products, axis=-1)

    if r2.size < MANY_VALUES or _has_one_core() or _TRANSPOSING * len(coefficients) <= len(weights):
        # Putting the last power back keeps XLA from folding the transpose into a slower kind of product.
        columns = jnp.concatenate([powers[:, :-1].T, jnp.ones_like(powers[:, :1].T)])
        products = jnp.einsum("...km,nm->...kn", moved, slopes, precision="highest")
        through_units = jnp.sum(columns * products, axis=-2).T
    else:
        through_units = by_rows(powers, moved)
    if weights.ndim > 1 or older_xla():
        outputs = dot(values, weights)
    else:  # There a product with a vector is slow. Without the barrier, the units would be computed again.
        outputs = jnp.sum(jax.lax.optimization_barrier(values) * weights, axis=1)
    return outputs, through_units + by_rows(d_powers, coefficients * signed) + direct


def few_differences(n_rows: int, n_centers: int, n_features: int) -> bool:
    """Whether subtracting every center from every row is as fast as one matrix product."""
    return n_rows * n_centers * n_features <= _FEW_DIFFERENCES.get(n_features, _FEWEST_DIFFERENCES)


def unrolls(n_centers: int, n_features: int) -> bool:
    """Whether a sum over the features is fastest when written out term by term."""
    return n_features <= (4 if n_centers > 1 else 16)


def first_smallest(values: Array) -> Array:
    """Each row's `argmin`, passing over NaN except within `in_numpy`."""
    if is_numpy():
        return values.argmin(axis=1)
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
