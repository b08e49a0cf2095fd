"""Map a pure trial function over keys and settings, on every device."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import AxisType, Mesh, PartitionSpec


@partial(jax.jit, static_argnames=("trial", "mesh"))
def _run(rows: Any, shared: Any, trial: Callable[..., Any], mesh: Mesh) -> Any:
    def local(rows: Any, shared: Any) -> Any:
        return jax.lax.map(lambda row: trial(*row, *shared), rows)

    split, whole = PartitionSpec("trials"), PartitionSpec()
    return jax.shard_map(local, mesh=mesh, in_specs=(split, whole), out_specs=split, check_vma=False)(
        rows, shared
    )


def map_trials(
    trial: Callable[..., Any], keys: Array | Sequence[int], *settings: Any, shared: Sequence[Any] = ()
) -> Any:
    """`trial(key, *settings, *shared)` for each key and row of the settings, stacked as NumPy arrays."""
    if not isinstance(keys, Array) or not jax.dtypes.issubdtype(keys.dtype, jax.dtypes.prng_key):
        keys = jax.vmap(jax.random.key)(np.asarray(keys))
    mesh = Mesh(np.array(jax.devices()), ("trials",), axis_types=(AxisType.Auto,))
    n = len(keys)
    order = np.minimum(np.arange(-(-n // mesh.size) * mesh.size), n - 1)
    rows = (
        keys[order],
        *jax.tree.map(lambda a: np.asarray(a)[order], settings, is_leaf=lambda a: isinstance(a, list)),
    )
    return jax.tree.map(lambda a: np.asarray(a)[:n], _run(rows, tuple(shared), trial, mesh))
