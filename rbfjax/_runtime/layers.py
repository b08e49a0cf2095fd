"""Networks as other libraries' layers: one rule for axes, and Flax's serialization."""

from collections.abc import Callable
from typing import Any, TypeVar

import wrapt

from rbfjax._runtime.deferred import Array, jax
from rbfjax._runtime.precision import as_float

T = TypeVar("T", bound=type)


def over_leading_axes(function: Callable[[Array], Array], x: Any, n_features: int) -> Array:
    """`function(rows)` for an `x` whose last axis is the features. A scalar is one value of one feature."""
    x = as_float(x)
    if (x.shape[-1:] or (1,)) != (n_features,):
        hint = " For several values of one feature, pass x[:, None]." if n_features == 1 else ""
        raise ValueError(f"x has shape {x.shape}, but its last axis needs a length of {n_features}.{hint}")
    outputs = function(x.reshape(-1, n_features))
    return outputs.reshape(x.shape[:-1] + outputs.shape[1:])


def _to_state(tree: Any) -> dict[str, Any]:
    paths = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in paths}


def _from_state(tree: Any, state: dict[str, Any]) -> Any:
    names = list(_to_state(tree))
    if set(names) != set(state):
        raise ValueError(f"This {type(tree).__name__} has the arrays {names}, but {list(state)} were stored.")
    return jax.tree.unflatten(jax.tree.structure(tree), [state[name] for name in names])


def known_to_flax(cls: T) -> T:
    """Let `flax.serialization` store a pytree class, whenever that is imported. It keeps its own registry."""
    wrapt.register_post_import_hook(
        lambda module: module.register_serialization_state(cls, _to_state, _from_state), "flax.serialization"
    )
    return cls
