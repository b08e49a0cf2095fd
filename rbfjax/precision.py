"""Floating-point choices: full-precision products, and the type that a computation takes."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def dot(a: ArrayLike, b: ArrayLike) -> Array:
    """The product `a @ b` at full precision; a GPU's default keeps only ten bits of each factor."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def as_float(values: ArrayLike) -> Array:
    """The values as a JAX array of at least float32. Integers and booleans count as real numbers."""
    values = jnp.asarray(values)
    if jnp.iscomplexobj(values):
        raise ValueError("Complex values are not supported here. Pass real and imaginary parts as columns.")
    floating = jnp.issubdtype(values.dtype, jnp.floating)
    return values.astype(jnp.promote_types(values.dtype, jnp.float32) if floating else float)
