"""Rows that are split among devices and, if they are too many to hold, read a chunk at a time.

Either way they offer one operation inside `jit`, `fold`, so that a fit is written once.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding

from rbfjax import validation
from rbfjax._runtime.compiling import Driver
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.padding import pad_rows
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.tiling import fold_parts
from rbfjax.data.frames import to_pandas
from rbfjax.scale.devices import AXIS, SPLIT, WHOLE, Devices, device_memory, make_mesh, on_cpu
from rbfjax.scale.driving import drive, read_chunk

T = TypeVar("T")

# Numbers in a chunk: enough to hide the cost of asking for it.
CHUNK = 2**21
# A CPU gains little from a second copy of the data, so it holds at most this many bytes.
_CPU_HOLDS = 2**27


def chunk_size(chunk_rows: int | None, width: int) -> int:
    """How many rows of this many numbers to read at a time."""
    return max(1, CHUNK // width) if chunk_rows is None else validation.count("chunk_rows", chunk_rows)


def sliceable(values: Any) -> Any:
    """Arrays on disk (NumPy, HDF5, Zarr) as they are; anything else as a NumPy array."""
    values = to_pandas(values)
    return values if hasattr(values, "dtype") and not hasattr(values, "iloc") else np.asarray(values)


def read(values: Any, name: str, start: int, stop: int, dtype: Any) -> np.ndarray:
    """Some rows as a matrix, refusing those that are not finite."""
    block = np.asanyarray(values[start:stop])
    if block.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {block.dtype}.")
    # What lies under a mask, as in netCDF files, is no data.
    block = np.asarray(np.ma.filled(block.astype(dtype, copy=False), np.nan))
    validation.finite(name, block, first_row=start)
    return block.reshape(len(block), int(np.prod(values.shape[1:])))


class Survey(NamedTuple):
    """A sample of the rows, the total weight of all, and whether the sample is all of them."""

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    total: float
    complete: bool


class Source:
    """The caller's arrays, seen as one table whose columns are x, y and the weight."""

    def __init__(self, x: Any, y: Any, sample_weight: Any) -> None:
        self.x = sliceable(x)
        self.n = len(self.x)
        ones = np.broadcast_to(np.float32(1), self.n)
        self.y, self.weight = (ones if a is None else sliceable(a) for a in (y, sample_weight))
        for name, values in self._arrays:
            validation.same_rows(name, values.shape, self.n)
        if len(self.weight.shape) != 1:
            raise ValueError("sample_weight needs one number for each row.")
        self.n_features, n_outputs = (int(np.prod(a.shape[1:])) for a in (self.x, self.y))
        self.width = self.n_features + n_outputs + 1
        self.dtype = np.dtype(jax.dtypes.canonicalize_dtype(np.float32 if self.x.dtype == "f4" else float))

    @property
    def _arrays(self) -> list[tuple[str, Any]]:
        return [("x", self.x), ("y", self.y), ("sample_weight", self.weight)]

    def block(self, start: int, size: int, dtype: Any = None) -> np.ndarray:
        """`size` rows of the table. Those past its end have weight 0."""
        first, stop = min(start, self.n - 1), min(start + size, self.n)
        dtype = dtype or self.dtype
        table = np.hstack([read(values, name, first, stop, dtype) for name, values in self._arrays])
        if (table[:, -1] < 0).any():
            raise ValueError(f"sample_weight is negative at row {first + np.argmax(table[:, -1] < 0)}.")
        table = pad_rows(table, size)
        table[max(stop - start, 0) :, -1] = 0
        return table

    def survey(self, size: int, key: Array | None) -> Survey:
        """Check every row, and draw one from each of `size` equal runs of those that have weight."""
        step = chunk_size(None, self.width)
        starts = range(0, self.n, step)
        n = sum(int(np.count_nonzero(self.weight[start : start + step])) for start in starts)
        if n == 0:
            raise ValueError("sample_weight is zero in every row.")
        size = min(size, n)
        require_memory(24 * size * self.width, "A sample of the rows", "Use fewer centers.")
        rng = np.random.default_rng(0 if key is None else np.asarray(jax.random.key_data(key)))
        edges = np.arange(size + 1) * n // size
        wanted = rng.integers(edges[:-1], edges[1:])
        sample = []
        seen, total = 0, 0.0
        for start in starts:
            # In double precision, so that the core can tell whether single precision would ruin the data.
            table = self.block(start, min(step, self.n - start), np.float64)
            counting = np.flatnonzero(table[:, -1])
            first, stop = np.searchsorted(wanted, [seen, seen + len(counting)])
            sample.append(table[counting[wanted[first:stop] - seen]])
            seen += len(counting)
            total += table[:, -1].sum()
        x, y, weight = _columns(np.concatenate(sample), self.n_features, self.y.shape[1:])
        return Survey(x.astype(np.float32) if self.x.dtype == "f4" else x, y, weight, total, size == n)


def _columns(table: Any, n_features: int, output_shape: tuple[int, ...]) -> tuple[Any, Any, Any]:
    return table[:, :n_features], table[:, n_features:-1].reshape(len(table), *output_shape), table[:, -1]


class _Chunks(Driver):
    """Reads a source's chunks for the programs that are given it. To those it is each device's count."""

    def __init__(self, source: Source, mesh: Mesh, size: int) -> None:
        self.source, self.mesh, self.size = source, mesh, size
        self.value = np.int32(-(-source.n // (mesh.size * size)))

    def run(self, jaxpr: Any, arguments: list[Any]) -> list[Any]:
        return drive(jaxpr, arguments, self._read)

    def _read(self, index: int) -> Array:
        return _split(self.source, self.mesh, self.size, int(self.value) * self.size, index * self.size)


def _split(source: Source, mesh: Mesh, size: int, share: int, start: int) -> Array:
    """On each device, `size` rows from `start` within its own run of `share` rows."""

    def own_rows(index: Any) -> np.ndarray:
        return source.block((index[0].start or 0) // size * share + start, size)

    return jax.make_array_from_callback(
        (size * mesh.size, source.width), NamedSharding(mesh, SPLIT), own_rows
    )


_STATIC = {"static": True}


@pytree
@dataclasses.dataclass(frozen=True)
class SplitRows:
    """A source, for use inside `jit`: its table on the devices, or else the count of its chunks."""

    table: Array | None
    chunks: Any  # for each device
    mesh: Mesh = dataclasses.field(metadata=_STATIC)
    chunk_shape: tuple[int, int] = dataclasses.field(metadata=_STATIC)
    dtype: np.dtype = dataclasses.field(metadata=_STATIC)
    n_features: int = dataclasses.field(metadata=_STATIC)
    output_shape: tuple[int, ...] = dataclasses.field(metadata=_STATIC)

    def fold(self, function: Callable[..., T], *params: Any, merge: Callable[[T, T], T] | None = None) -> T:
        """`function(*params, x, y, weight)` over all rows, as in `tiling.fold_rows`. Not differentiable."""
        merge = merge or partial(jax.tree.map, jnp.add)

        def on_device(table: Array, params: Any) -> T:
            total = function(*params, *_columns(table, self.n_features, self.output_shape))
            if self.mesh.size == 1:
                return total
            # Every device merges in the same order, so their copies of the parameters never drift apart.
            totals, zeros = jax.lax.all_gather(total, AXIS), jax.tree.map(jnp.zeros_like, total)
            return jax.lax.scan(lambda a, b: (merge(a, b), None), zeros, totals)[0]

        specs: dict[str, Any] = {"in_specs": (SPLIT, WHOLE), "out_specs": WHOLE}
        if self.mesh.size > 1:
            on_device = jax.shard_map(on_device, mesh=self.mesh, check_vma=False, **specs)
        params = jax.lax.stop_gradient(params)
        if self.table is not None:
            return on_device(self.table, params)
        like = jax.core.ShapedArray((self.mesh.size * self.chunk_shape[0], self.chunk_shape[1]), self.dtype)
        return fold_parts(lambda i: on_device(read_chunk.bind(i, like=like), params), self.chunks, merge)


def distribute(source: Source, devices: Devices, chunk_rows: int | None) -> SplitRows:
    """Give each device an equal run of rows, to hold or to be sent a chunk at a time."""
    mesh = make_mesh(devices)
    share = -(-source.n // mesh.size)
    holds = _CPU_HOLDS // mesh.size if on_cpu(mesh) else device_memory(mesh) // 4
    layout = source.dtype, source.n_features, source.y.shape[1:]
    if chunk_rows is None and share * source.width * source.dtype.itemsize <= holds:
        return SplitRows(_split(source, mesh, share, share, 0), None, mesh, (share, source.width), *layout)
    size = min(chunk_size(chunk_rows, source.width), share)
    return SplitRows(None, _Chunks(source, mesh, size), mesh, (size, source.width), *layout)
