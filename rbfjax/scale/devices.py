"""The devices of all hosts as one axis, and how arrays get onto them."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from rbfjax._runtime.memory import free_memory

AXIS = "devices"
SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()

Devices = Sequence[Any] | None


def make_mesh(devices: Devices = None) -> Mesh:
    """A line of the given devices; by default, those of every host that `jax.distributed` has joined."""
    if devices is not None and not len(devices):
        raise ValueError("devices is empty. Give some of jax.devices(), or None for all.")
    return Mesh(np.array(jax.devices() if devices is None else devices), (AXIS,), axis_types=(AxisType.Auto,))


def on_cpu(mesh: Mesh) -> bool:
    """Whether the devices are CPUs."""
    return mesh.local_devices[0].platform == "cpu"


def is_first_host(mesh: Mesh) -> bool:
    """Whether this is the one process that writes files and reports."""
    return not mesh.is_multi_process or jax.process_index() == 0


def device_memory(mesh: Mesh) -> int:
    """The bytes that one device can hold. It is the same on every host, so that all plan alike."""
    limit = (mesh.local_devices[0].memory_stats() or {}).get("bytes_limit")
    return from_host(limit or free_memory() // len(mesh.local_devices), mesh)


def place(tree: Any, mesh: Mesh, spec: PartitionSpec = WHOLE) -> Any:
    """Arrays that every host holds, copied to each device or `SPLIT` among them by rows."""
    sharding = NamedSharding(mesh, spec)
    if not mesh.is_multi_process:
        return jax.device_put(tree, sharding)
    # Between hosts, `device_put` would send every array over the network to compare the copies.
    arrays = jax.tree.map(lambda a: a if isinstance(a, jax.Array) else np.asarray(a), tree)
    return jax.tree.map(lambda a: jax.make_array_from_callback(a.shape, sharding, a.__getitem__), arrays)


def over_devices(function: Callable[[Any, Any], Any], mesh: Mesh) -> Callable[[Any, Any], Any]:
    """`function(rows, shared)` inside `jit`, with rows split among devices. Every host gets all results."""
    if mesh.size == 1:
        return function
    split = jax.shard_map(function, mesh=mesh, in_specs=(SPLIT, WHOLE), out_specs=SPLIT, check_vma=False)
    results = NamedSharding(mesh, WHOLE if mesh.is_multi_process else SPLIT)
    return lambda rows, shared: jax.lax.with_sharding_constraint(split(rows, shared), results)


def from_host(value: Any, mesh: Mesh, host: int = 0) -> Any:
    """One host's version, by default the first's, of anything that JSON can hold."""
    if not mesh.is_multi_process:
        return value
    text = np.frombuffer(json.dumps(value).encode(), np.uint8)
    is_source = jax.process_index() == host
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(text)), is_source))
    sent = multihost_utils.broadcast_one_to_all(np.resize(text, size), is_source)
    return json.loads(np.asarray(sent, np.uint8).tobytes())
