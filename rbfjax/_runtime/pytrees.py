"""Dataclasses as pytrees."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from rbfjax._runtime.deferred import jax, with_jax

T = TypeVar("T", bound=type)


def pytree(cls: T) -> T:
    """Register a dataclass with JAX. A field whose metadata says "static" is structure, not a child.

    `jax.tree_util.register_dataclass` makes two classes with as many fields equal as structures. Now and
    then `jit` would run the program of one, such as a loss, for the other.
    """
    fields = dataclasses.fields(cls)
    static = [field.name for field in fields if field.metadata.get("static")]
    children = [field.name for field in fields if field.name not in static]

    def flatten(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        return [getattr(node, name) for name in children], (cls, *[getattr(node, name) for name in static])

    def flatten_with_keys(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
        values, structure = flatten(node)
        return list(zip(map(jax.tree_util.GetAttrKey, children), values, strict=True)), structure

    def unflatten(structure: tuple[Any, ...], values: Any) -> Any:
        return cls(**dict(zip([*static, *children], [*structure[1:], *values], strict=True)))

    with_jax(lambda jax: jax.tree_util.register_pytree_with_keys(cls, flatten_with_keys, unflatten, flatten))
    return cls


def map_arrays(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`jax.tree.map` without JAX, over NumPy arrays in tuples and dataclasses. Scalars are left alone."""
    if isinstance(tree, tuple):
        found = (map_arrays(function, *children) for children in zip(tree, *others, strict=True))
        return getattr(type(tree), "_make", tuple)(found)
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        names = [field.name for field in dataclasses.fields(tree) if not field.metadata.get("static")]
        children = {
            name: map_arrays(function, *(getattr(t, name) for t in (tree, *others))) for name in names
        }
        return dataclasses.replace(tree, **children)
    return function(tree, *others) if np.ndim(tree) else tree
