"""Map a pure trial function over keys and settings, on every core, device and host."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from rbfjax import validation
from rbfjax.padding import padded_size
from rbfjax.scale.devices import SPLIT, Devices, cores, device_memory, make_mesh, on_cpu, over_devices, place

Trial = Callable[..., Any]
Keys = Array | Sequence[int] | np.ndarray

# More trials than this at once keep an accelerator no busier, and delay the first results.
_LARGEST_BATCH = 1024


@partial(jax.jit, static_argnames=("trial", "generator", "mesh"))
def _run_batch(rows: Any, shared: Any, trial: Trial, generator: Any, mesh: Mesh) -> Any:
    """The trials of `rows`, an equal share on each device."""

    def on_device(rows: Any, shared: Any) -> Any:
        def one(seed: Array, *settings: Any) -> Any:
            key = jax.random.wrap_key_data(seed, impl=generator) if seed.ndim else jax.random.key(seed)
            return trial(key, *settings, *shared)

        return jax.lax.map(lambda row: one(*row), rows) if len(rows[0]) == 1 else jax.vmap(one)(*rows)

    return over_devices(on_device, mesh)(rows, shared)


def _table(keys: Keys, settings: Sequence[Any]) -> tuple[tuple[Any, ...], Any]:
    """Seeds or key data followed by the settings, as NumPy arrays with a row for each trial."""
    typed = isinstance(keys, Array) and jax.dtypes.issubdtype(keys.dtype, jax.dtypes.prng_key)
    seeds = np.asarray(jax.random.key_data(keys) if typed else keys)  # type: ignore[arg-type]
    raw = seeds.ndim == 2 and seeds.dtype == np.uint32
    if not seeds.size or not (raw or (seeds.ndim == 1 and not typed and seeds.dtype.kind in "iu")):
        raise ValueError("Give a key or a whole-number seed for each trial, as in range(20).")
    if seeds.min() < 0 or seeds.max() >= 2**32:
        raise ValueError("Seeds must lie between 0 and 2**32 - 1.")
    columns = jax.tree.map(np.asarray, tuple(settings), is_leaf=lambda a: isinstance(a, list))
    for column in jax.tree.leaves(columns):
        if column.dtype.kind in "OSU":
            raise ValueError("Mapped settings must be numbers. Bind others with functools.partial.")
        if column.shape[:1] != seeds.shape[:1]:
            raise ValueError(
                f"There are {len(seeds)} keys, but a setting has shape {column.shape}. "
                "Give each setting a value for each trial, and pass what all have in common as shared."
            )
    return (seeds.astype(np.uint32), *columns), jax.random.key_impl(keys) if typed else None  # type: ignore[arg-type]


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


def _in_threads(run: Callable[[Any], Any], jobs: Iterable[Any], threads: int) -> Iterator[Any]:
    """`run(job)` for each job, as they finish. Few are queued, so that an interruption is prompt."""
    jobs, pool, running = iter(jobs), ThreadPoolExecutor(threads), set[Future[Any]]()
    try:
        while running := running | {
            pool.submit(run, job) for job in islice(jobs, 4 * threads - len(running))
        }:
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)
    finally:
        pool.shutdown(cancel_futures=True)


def iterate_trials(
    trial: Trial,
    keys: Keys,
    *settings: Any,
    shared: Sequence[Any] = (),
    batch_size: int | None = None,
    devices: Devices = None,
    x64: bool | None = None,
) -> Iterator[tuple[int, Any]]:
    """As `map_trials`, but yield each trial's index and result as it finishes, in any order.

    `x64` sets JAX's 64-bit mode for the trials alone. By default they have the caller's.
    """
    # Entered anew each time: it reaches no other thread, and must not be on while the caller has control.
    precision = partial(jax.enable_x64, jax.config.jax_enable_x64 if x64 is None else x64)  # type: ignore[attr-defined]
    (table, generator), mesh = _table(keys, settings), make_mesh(devices)
    with precision():
        n, shared = len(table[0]), place(tuple(shared), mesh)

    def batch(start: int, size: int) -> Any:
        chosen = np.minimum(np.arange(start, start + size * mesh.size), n - 1)
        rows = jax.tree.map(lambda column: column[chosen], table)
        return rows if mesh.size == 1 and devices is None else place(rows, mesh, SPLIT)

    def compiled(size: int) -> Any:
        with precision():
            return _run_batch.lower(batch(0, size), shared, trial, generator, mesh).compile()

    share, size, threads = -(-n // mesh.size), 1, 1
    if batch_size is not None:
        size = min(validation.count("batch_size", batch_size), share)
    program = compiled(size)
    room = _trials_that_fit(program, mesh)
    if on_cpu(mesh) and mesh.size == 1:
        threads = min(cores(), room)
    elif batch_size is None and not on_cpu(mesh):
        size = min(padded_size(share, smallest=1), 2 ** (room.bit_length() - 1), _LARGEST_BATCH)
        program = compiled(size)

    def run(start: int) -> tuple[int, Any]:
        with precision():
            return start, jax.tree.map(np.asarray, program(batch(start, size), shared))

    starts = range(0, n, size * mesh.size)
    # Hosts must see results in one order, and start nothing between them unless all do.
    for start, results in map(run, starts) if threads == 1 else _in_threads(run, starts, threads):
        leaves, structure = jax.tree.flatten(results)
        for offset in range(min(size * mesh.size, n - start)):
            yield start + offset, structure.unflatten([leaf[offset] for leaf in leaves])


def map_trials(
    trial: Trial,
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
    results = dict(
        iterate_trials(trial, keys, *settings, shared=shared, batch_size=batch_size, devices=devices)
    )
    return jax.tree.map(lambda *leaves: np.stack(leaves), *(results[index] for index in sorted(results)))
