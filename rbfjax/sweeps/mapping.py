"""Map a pure trial function over keys and settings, on every core, device and host."""

import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from rbfjax import validation
from rbfjax._runtime import xla
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.padding import padded_size
from rbfjax._runtime.precision import is_x64
from rbfjax._runtime.threads import cores, in_threads
from rbfjax.scale.devices import SPLIT, Devices, device_memory, make_mesh, on_cpu, over_devices, place

TrialFunction = Callable[..., Any]
Keys = Array | Sequence[int] | np.ndarray

# More trials than this at once keep an accelerator no busier, and delay the first results.
_LARGEST_BATCH = 1024
# Batched factorizations and Fourier transforms split themselves over XLA's threads and wait for them.
# If each of those threads is running one, they wait forever.
_WAITS_FOR_THREADS = re.compile(r'num_batch_dims="[1-9]| fft\(')
_waiting: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()


def _run_batch(
    rows: Any, shared: Any, trial: TrialFunction, generator: Any, cpu: bool, mesh: Mesh | None
) -> Any:
    """The trials of `rows`, an equal share on each device of the mesh if there is one."""

    def on_device(rows: Any, shared: Any) -> Any:
        def one(seed: Array, *settings: Any) -> Any:
            key = jax.random.wrap_key_data(seed, impl=generator) if seed.ndim else jax.random.key(seed)
            run = partial(xla.on_one_core, trial) if cpu else trial
            return run(key, *settings, *shared)

        return jax.lax.map(lambda row: one(*row), rows) if len(rows[0]) == 1 else jax.vmap(one)(*rows)

    return (on_device if mesh is None else over_devices(on_device, mesh))(rows, shared)


@cache
def _batches(**options: Any) -> Any:
    return jit(_run_batch, static_argnames=("trial", "generator", "cpu", "mesh"), compiler_options=options)


def _seeds(keys: Any) -> tuple[np.ndarray, Any]:
    """Whole numbers or the data of keys, and the keys' generator if they name one."""
    if isinstance(keys, Array) and jax.dtypes.issubdtype(keys.dtype, jax.dtypes.prng_key) and keys.ndim == 1:
        return np.asarray(jax.random.key_data(keys)), jax.random.key_impl(keys)
    seeds = np.asarray(keys if np.ndim(keys) else [])
    raw_keys = seeds.ndim == 2 and seeds.dtype == np.uint32
    if not seeds.size or not (raw_keys or (seeds.ndim == 1 and seeds.dtype.kind in "iu")):
        raise ValueError("Give a key or a whole-number seed for each trial, as in range(20).")
    if seeds.min() < 0 or seeds.max() >= 2**32:
        raise ValueError("Seeds must lie between 0 and 2**32 - 1.")
    return seeds.astype(np.uint32), None


def _columns(settings: tuple[Any, ...], n: int) -> tuple[Any, ...]:
    """The settings as NumPy arrays with a row for each trial."""
    columns = jax.tree.map(np.asarray, settings, is_leaf=lambda a: isinstance(a, list))
    for column in jax.tree.leaves(columns):
        if column.dtype.kind in "OSU":
            raise ValueError("Mapped settings must be numbers. Bind others with functools.partial.")
        if column.shape[:1] != (n,):
            raise ValueError(
                f"There are {n} keys, but a setting has shape {column.shape}. "
                "Give each setting a value for each trial, and pass what all have in common as shared."
            )
    return columns


def _trials_that_fit(program: Any, mesh: Mesh) -> int:
    """How many copies of a program for one trial fit in half of a device's memory."""
    sizes, free = program.memory_analysis(), device_memory(mesh)
    needed = 1 if sizes is None else max(1, sizes.temp_size_in_bytes + sizes.output_size_in_bytes)
    if needed > free:
        raise MemoryError(
            f"One trial needs {needed / 1e9:,.1f} GB, but a device has {free / 1e9:,.1f} GB. "
            "Use fewer centers or rows, or fit one model at a time with rbfjax.scale."
        )
    return max(1, free // (2 * needed))


def _waits_for_threads(program: Any) -> bool:
    """Remembered for each program, because printing one takes longer than a small trial."""
    if program not in _waiting:
        _waiting[program] = bool(_WAITS_FOR_THREADS.search(program.as_text()))
    return _waiting[program]


def iterate_trials(
    trial: TrialFunction,
    keys: Keys,
    *settings: Any,
    shared: Sequence[Any] = (),
    batch_size: int | None = None,
    devices: Devices = None,
    x64: bool | None = None,
    compiler_options: dict[str, Any] | None = None,
) -> Iterator[tuple[int, Any]]:
    """As `map_trials`, but yield each trial's index and result as soon as it is there.

    `x64` sets JAX's 64-bit mode for the trials alone. By default they have the caller's.
    `compiler_options` are those of `jax.jit`.
    """
    # Entered anew each time: it reaches no other thread, and must not be on while the caller has control.
    precision = partial(jax.enable_x64, is_x64() if x64 is None else x64)
    mesh = make_mesh(devices)
    seeds, generator = _seeds(keys)
    n = len(seeds)
    table = seeds, *_columns(settings, n)

    def batch(start: int, size: int) -> Any:
        chosen = np.minimum(np.arange(start, start + size * mesh.size), n - 1)
        rows = jax.tree.map(lambda column: column[chosen], table)
        return rows if mesh.size == 1 and devices is None else place(rows, mesh, SPLIT)

    share = -(-n // mesh.size)
    size = 1 if batch_size is None else min(validation.count("batch_size", batch_size), share)
    threads = 1
    if on_cpu(mesh):
        few_and_large = n < cores() and any(np.size(a) >= xla.MANY_VALUES for a in jax.tree.leaves(shared))
        compiler_options = (xla.WIDE_VECTORS if few_and_large else xla.ONE_CORE) | (compiler_options or {})
    compiled = _batches(**compiler_options or {}).program
    static = trial, generator, on_cpu(mesh), mesh if mesh.size > 1 else None
    with precision():
        shared = place(tuple(shared), mesh)
        program = compiled(batch(0, size), shared, *static)
        room = _trials_that_fit(program, mesh)
        if on_cpu(mesh) and mesh.size == 1 and not _waits_for_threads(program):
            threads = min(cores(), room)
        elif batch_size is None and not on_cpu(mesh):
            size = min(padded_size(share, smallest=1), 2 ** (room.bit_length() - 1), _LARGEST_BATCH)
            program = compiled(batch(0, size), shared, *static)

    def run(start: int) -> Any:
        with precision():
            return jax.tree.map(np.asarray, jax.block_until_ready(program(batch(start, size), shared)))

    starts = range(0, n, size * mesh.size)
    # Hosts must start their programs in one order, so with several devices nothing runs ahead.
    batches = map(run, starts) if threads == 1 else in_threads(run, starts, threads)
    for start, results in zip(starts, batches, strict=True):
        leaves, structure = jax.tree.flatten(results)
        for offset in range(min(size * mesh.size, n - start)):
            yield start + offset, jax.tree.unflatten(structure, [leaf[offset] for leaf in leaves])


def map_trials(
    trial: TrialFunction,
    keys: Keys,
    *settings: Any,
    shared: Sequence[Any] = (),
    batch_size: int | None = None,
    devices: Devices = None,
) -> Any:
    """`trial(key, *settings, *shared)` for each key and row of the settings, stacked as NumPy arrays.

    One program is compiled, whatever the number of trials.

    Args:
        trial: A pure function that returns a pytree of arrays. Bind structure, such as a kernel or a size,
            with `functools.partial`; passing the same function object again reuses its program.
        keys: JAX keys, or whole numbers that become `jax.random.key(seed)`; one for each trial.
        settings: Arrays or lists, or pytrees of them, with one row for each trial.
        shared: Further arguments that all trials have in common, such as the data.
        batch_size: How many trials a device runs at once, under `vmap`. By default each core of a CPU
            runs one, which is fastest there, and an accelerator as many as its memory holds.
        devices: The devices to spread trials over. The default is all, on all hosts.

    >>> map_trials(lambda key, rate, x: rate * x, range(3), [1.0, 2.0, 3.0], shared=(10.0,))
    array([10., 20., 30.], dtype=float32)
    """
    trials = iterate_trials(trial, keys, *settings, shared=shared, batch_size=batch_size, devices=devices)
    return jax.tree.map(lambda *leaves: np.stack(leaves), *(result for _, result in trials))
