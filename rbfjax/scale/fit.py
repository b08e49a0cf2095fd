"""`kmeans`, `init`, `train` and `predict` for rows that are spread over devices or read from a file.

Each is the core's function, with its sums over rows taken by `SplitRows.fold`. They take any array that
can be sliced by rows, such as `np.memmap`, and return NumPy. Two options are common:

- `devices`: where the rows go; by default every device of every host.
- `chunk_rows`: read this many rows at a time. By default, rows stay on the devices if they fit easily.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh

import rbfjax
from rbfjax import centers, kernels, losses, validation
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.padding import pad_rows, padded_size
from rbfjax.batches import Rows
from rbfjax.network import Network
from rbfjax.objective import Loss
from rbfjax.reweighting import Reweighting
from rbfjax.scale.devices import SPLIT, Devices, make_mesh, over_devices, place
from rbfjax.scale.rows import Source, SplitRows, Survey, chunk_size, distribute, read, sliceable
from rbfjax.training import Fit
from rbfjax.training.descent import AllRows

# The sample that starts k-means and sets the optimizer's scales: at least this many rows, and per center.
SAMPLE_ROWS = 2**16
_ROWS_PER_CENTER = 64
# Minibatches come from a sample of at most this many numbers.
_MINIBATCH_NUMBERS = 2**25


@jit
def _settled(loss: Loss, network: Network, some: Any, rows: SplitRows, ridge: Any) -> Network:
    solver = Reweighting.of(loss, some.y, some.weight, ridge)
    return (solver.calibrated(network, some, fixed_basis=True) if ridge is None else solver).settled(
        network, rows
    )


@jit
def _lloyd(start: Array, rows: SplitRows, passes: int) -> Array:
    def move(_: Array, placed: Array) -> Array:
        shifts, totals = rows.fold(
            lambda placed, x, _, weight: centers.cluster_sums(placed, x, weight), placed
        )
        return placed + shifts / jnp.where(totals == 0, 1, totals)[:, None]

    return jax.lax.fori_loop(0, passes, move, start)


def _survey(key: Array, source: Source, n_centers: int) -> Survey:
    sample = source.survey(max(SAMPLE_ROWS, _ROWS_PER_CENTER * validation.count("n_centers", n_centers)), key)
    validation.training_data(sample.x, sample.y)
    return sample


def _kmeans(key: Array, sample: Survey, rows: SplitRows, n_centers: int, passes: int) -> np.ndarray:
    start = np.asarray(centers.kmeans(key, sample.x, n_centers, sample_weight=sample.weight))
    passes = validation.count("passes", passes, minimum=0)
    return start if sample.complete else np.asarray(_lloyd(start, rows, passes))


def _require_room(n_centers: int, source: Source) -> None:
    job = f"Solving for the weights of {n_centers:,} centers"
    require_memory(5 * n_centers**2 * source.dtype.itemsize, job, "Use fewer centers.")


def kmeans(
    key: Array,
    x: Any,
    n_centers: int,
    *,
    passes: int = 2,
    sample_weight: Any = None,
    devices: Devices = None,
    chunk_rows: int | None = None,
) -> np.ndarray:
    """Centers by k-means on a sample, refined by `passes` of Lloyd's iteration over all the rows."""
    source = Source(x, None, sample_weight)
    sample = _survey(key, source, n_centers)
    rows = distribute(source, devices, chunk_rows)
    return _kmeans(key, sample, rows, n_centers, passes)


def init(
    key: Array,
    x: Any,
    y: Any,
    n_centers: int = 64,
    kernel: kernels.KernelLike = "gaussian",
    *,
    ridge: float | None = None,
    passes: int = 2,
    sample_weight: Any = None,
    devices: Devices = None,
    chunk_rows: int | None = None,
    **options: Any,
) -> Network:
    """`rbfjax.init`, whose other options it takes: centers by `kmeans`, weights solved on all the rows."""
    source = Source(x, y, sample_weight)
    _require_room(min(validation.count("n_centers", n_centers), source.n), source)
    sample = _survey(key, source, n_centers)
    rows = distribute(source, devices, chunk_rows)
    rule = options.get("centers", "kmeans")
    if isinstance(rule, str) and rule == "kmeans" and not sample.complete:
        options["centers"] = _kmeans(key, sample, rows, n_centers, passes)
        # What is left for the sample, the spreads and a solve that is thrown away, needs few rows.
        few = slice(None, None, _ROWS_PER_CENTER)
        sample = sample._replace(x=sample.x[few], y=sample.y[few], weight=sample.weight[few])
    start = rbfjax.init(
        key, sample.x, sample.y, n_centers, kernel, ridge=ridge, sample_weight=sample.weight, **options
    )
    loss = losses.get(options.get("loss", "mse"))[0] or losses.mse
    some = Rows._make(a.astype(source.dtype) for a in sample[:3])
    return jax.device_get(_settled(loss, jax.device_get(start), some, rows, ridge))


def train(
    network: Network | Fit,
    x: Any,
    y: Any,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 200,
    *,
    batch_size: int | None = None,
    key: Array | None = None,
    sample_weight: Any = None,
    devices: Devices = None,
    chunk_rows: int | None = None,
    **options: Any,
) -> Fit:
    """`rbfjax.train`, whose other options it takes.

    Each step passes over all the rows, unless `batch_size` is given. Minibatches are drawn from a sample of
    `steps * batch_size` rows, or of 2**25 numbers if that is less; the final weights and loss use all rows.
    """
    source = Source(x, y, sample_weight)
    _require_room(len((network.network if isinstance(network, Fit) else network).centers), source)
    size = SAMPLE_ROWS
    if batch_size is not None:
        drawn = validation.count("batch_size", batch_size) * validation.count("steps", steps, minimum=0)
        size = max(size, 2 * batch_size, min(drawn, _MINIBATCH_NUMBERS // source.width))
    sample = source.survey(size, key)
    rows = distribute(source, devices, chunk_rows)
    options |= {"batch_size": batch_size, "key": key, "sample_weight": sample.weight}
    everything = AllRows(rows, source.dtype.type(sample.total))
    fit = rbfjax.train(
        jax.device_get(network), sample.x, sample.y, optimizer, steps, all_rows=everything, **options
    )
    return jax.device_get(fit)


@partial(jit, static_argnames="mesh")
def _predict(x: Array, network: Network, mesh: Mesh) -> Array:
    return over_devices(lambda x, network: rbfjax.predict(network, x), mesh)(x, network)


def predict(
    network: Network, x: Any, *, out: Any = None, devices: Devices = None, chunk_rows: int | None = None
) -> np.ndarray:
    """`rbfjax.predict`, a chunk at a time. Results go into `out`, such as an `np.memmap`, if it is given."""
    x = sliceable(x)
    d = network.centers.shape[1]
    if x.shape[1:] != (d,) and (d, len(x.shape)) != (1, 1):
        raise ValueError(f"x has shape {x.shape}, but the network takes rows of {d} features.")
    shape = len(x), *network.weights.shape[1:]
    dtype = jax.dtypes.canonicalize_dtype(network.weights.dtype)
    if out is None:
        advice = "Pass out=np.lib.format.open_memmap(...) to write them to a file."
        require_memory(np.prod(shape, dtype=float) * dtype.itemsize, "Holding the predictions", advice)
        out = np.empty(shape, dtype)
    elif out.shape != shape or out.dtype.kind != "f":
        raise ValueError(f"out must hold floats and have shape {shape}, not {out.dtype} and {out.shape}.")

    mesh = make_mesh(devices)
    network = place(jax.device_get(network), mesh)
    size = mesh.size * min(chunk_size(chunk_rows, d), padded_size(-(-len(x) // mesh.size)))
    for start in range(0, len(x), size):
        chunk = read(x, "x", start, start + size, dtype)
        outputs = _predict(place(pad_rows(chunk, size), mesh, SPLIT), network, mesh)
        out[start : start + len(chunk)] = np.asarray(outputs)[: len(chunk)]
    return out
