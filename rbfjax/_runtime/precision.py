"""Floating-point choices: full-precision products, and the type that a computation takes."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from rbfjax._runtime.deferred import Array, ArrayLike, jax, jnp


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, else NumPy, which does small jobs without compiling."""
    for array in arrays:
        if type(array) is not np.ndarray and isinstance(array, Array):
            return jnp
    return np


def dot(a: ArrayLike, b: ArrayLike) -> Any:
    """The product `a @ b` at full precision; a GPU's default keeps only ten bits of each factor.

    Two NumPy arrays are multiplied by NumPy.
    """
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a @ b
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


_in_numpy = ContextVar("in_numpy", default=False)
is_numpy = _in_numpy.get
"""Whether the caller runs within `in_numpy`."""


def in_numpy(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a form, or a two-stage fit, on NumPy's floats without JAX. Nothing in it is compiled."""
    token = _in_numpy.set(True)
    try:
        with np.errstate(all="ignore"):  # As in JAX.
            return function(*arguments)
    finally:
        _in_numpy.reset(token)


def as_float(values: Any) -> Array:
    """The values as a JAX array of at least float32. Integers and booleans count as real numbers."""
    if is_numpy():
        return values
    values = jnp.asarray(values)
    if jnp.iscomplexobj(values):
        raise ValueError("Complex values are not supported here. Pass real and imaginary parts as columns.")
    floating = jnp.issubdtype(values.dtype, jnp.floating)
    return values.astype(jnp.promote_types(values.dtype, jnp.float32) if floating else float)


def is_x64() -> bool:
    """Whether JAX's 64-bit mode is on in this thread."""
    return jax.dtypes.canonicalize_dtype(float) == np.float64


def in_float64(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a pure function in double precision and return its arrays as NumPy, which stays float64."""
    with jax.enable_x64():
        return jax.device_get(function(*arguments, **options))


def stop_gradient(values: Any) -> Any:
    """`jax.lax.stop_gradient` of one array, which leaves NumPy's alone."""
    return jax.lax.stop_gradient(values) if isinstance(values, Array) else values


def fresh_views(tree: Any) -> Any:
    """A pytree with new views of its NumPy arrays, for a function that `jit` may close over.

    JAX remembers the precision in which it first closed over an array, and then fails in the other one.
    """
    if is_numpy():
        return tree
    return jax.tree.map(lambda leaf: leaf.view() if isinstance(leaf, np.ndarray) else leaf, tree)
