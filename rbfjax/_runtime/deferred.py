"""JAX and the libraries on it, imported when they are first used. A job done in NumPy never pays for them.

Modules take these names from here, and use none of them while they are being imported.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import TYPE_CHECKING, Any

import wrapt

from rbfjax._runtime.modules import Deferred

__all__ = ["Array", "ArrayLike", "Tracer", "chex", "flatten_util", "jax", "jax_linalg", "jnp", "optax"]


_types: dict[str, type] = {}


def with_jax(action: Callable[[Any], Any]) -> None:
    """Call `action(jax)` as soon as anyone has imported JAX, which may be now."""
    wrapt.register_post_import_hook(action, "jax")


def has_jax() -> bool:
    """Whether anyone has imported JAX."""
    return bool(_types)


with_jax(lambda jax: _types.update(Array=jax.Array, Tracer=jax.core.Tracer))


class _JaxType(type):
    """Nothing is an instance of JAX's classes before JAX is imported."""

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, _types.get(cls.__name__, ()))


def custom_rules(kind: str, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator such as `jax.custom_jvp`, by its name, that is applied at the first call."""

    def decorate(function: Callable[..., Any]) -> Any:
        rules: list[Callable[[Any], Any]] = []

        @cache
        def made() -> Any:
            custom = getattr(jax.custom_batching if kind == "custom_vmap" else jax, kind)(function, **options)
            for rule in rules:
                rule(custom)
            return custom

        def later(method: str) -> Callable[..., Any]:
            def define(*functions: Any, **more: Any) -> Any:
                rules.append(lambda custom: getattr(custom, method)(*functions, **more))
                return functions[0]

            return define

        call = wraps(function)(lambda *arguments, **named: made()(*arguments, **named))
        vars(call).update({method: later(method) for method in ("defjvp", "defjvps", "defvjp", "def_vmap")})
        return call

    return decorate


if TYPE_CHECKING:
    import chex
    import jax
    import jax.numpy as jnp
    import jax.scipy.linalg as jax_linalg
    import optax
    from jax import Array, flatten_util
    from jax.core import Tracer
    from jax.typing import ArrayLike
else:
    chex, jax, jnp, optax = map(Deferred, ("chex", "jax", "jax.numpy", "optax"))
    flatten_util, jax_linalg = Deferred("jax.flatten_util"), Deferred("jax.scipy.linalg")
    Array, ArrayLike, Tracer = (_JaxType(name, (), {}) for name in ("Array", "ArrayLike", "Tracer"))
