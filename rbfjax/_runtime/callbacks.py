"""Call NumPy code from a traced program, without losing double precision on the way."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rbfjax._runtime.deferred import jax


def on_host(function: Callable[..., Any], like: Any, *arguments: Any) -> Any:
    """`function(*arguments)`, a pytree with the shapes and types of `like`. It must not run JAX.

    The host's thread may not be in 64-bit mode, where JAX rounds every float64. So those travel as two words.
    """

    def on_doubles(convert: Callable[[Any], Any], tree: Any, types: Any) -> Any:
        return jax.tree.map(lambda a, kind: convert(a) if kind.dtype == np.float64 else a, tree, types)

    def described(tree: Any) -> Any:
        return jax.tree.map(lambda a: jax.ShapeDtypeStruct(np.shape(a), np.result_type(a)), tree)

    given, like = described(arguments), described(like)

    def call(words: Any) -> Any:
        words = jax.tree.map(lambda a: np.array(a, order="C"), words)
        with np.errstate(all="ignore"):
            results = function(*on_doubles(lambda a: a.view(float)[..., 0], words, given))
        return on_doubles(lambda a: np.asarray(a, order="C")[..., None].view(np.uint32), results, like)

    words = on_doubles(lambda a: jax.lax.bitcast_convert_type(a, np.uint32), arguments, given)
    shapes = on_doubles(lambda a: jax.ShapeDtypeStruct((*a.shape, 2), np.uint32), like, like)
    found = jax.pure_callback(call, shapes, words, vmap_method="sequential")
    return on_doubles(lambda a: jax.lax.bitcast_convert_type(a, np.float64), found, like)
