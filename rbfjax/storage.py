"""Model files: arrays in safetensors, with a versioned JSON description. Loading runs no code."""

import enum
import hashlib
import inspect
import json
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors

import rbfjax
from rbfjax import kernels, records
from rbfjax._runtime.deferred import Array
from rbfjax.files import PathLike, atomic
from rbfjax.migrations import FROM_VERSION_1

VERSION = 2
"""The newest version of the format, which is the one written."""

# What safetensors holds under its own type. Complex numbers and dates are held as bytes.
_BYTES = "cmM"
_TENSOR_TYPES = {np.dtype(bool): "BOOL"} | {
    np.dtype(code): f"{code[0].upper()}{8 * int(code[1])}"
    for code in ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
}

# The header of a safetensors file is limited in size, so it takes only so many names and so long a text.
_NAMED_TENSORS = 1000
_HEADER_TEXT = 2**20
# A long list is described in parts of this many items, so that its whole description is never in memory.
_PART = 256


class ModelFile(NamedTuple):
    """A model, the notes saved with it, and the version of rbfjax that wrote them."""

    model: Any
    notes: dict[str, Any]
    written_by: str


def save(path: PathLike, model: Any, *, notes: Mapping[str, Any] | None = None) -> None:
    """Write a network or a fitted model, or a list or dict of them, whole or not at all.

    `notes` are any plain values to keep beside it; `read` returns them.
    """
    writer = _Writer()
    content = {"model": writer.encode(model, "model"), "notes": writer.encode(dict(notes or {}), "notes")}
    content = {
        part: writer.pack_text(node) if len(json.dumps(node)) > _HEADER_TEXT else node
        for part, node in content.items()
    }
    description = json.dumps({"written_by": rbfjax.__version__, **content}, allow_nan=False)
    tensors = writer.tensors | ({"packed": np.frombuffer(writer.packed, np.uint8)} if writer.packed else {})
    header = f"{VERSION} {_checksum(VERSION, description, tensors)} {description}"
    with atomic(path) as temporary:
        _write(temporary, tensors, header)


def _write(path: Path, tensors: dict[str, np.ndarray], metadata: str) -> None:
    """The library's writers would hold two more copies of the arrays, or replace a pipe by a file."""
    ordered, end = sorted(tensors, key=lambda name: -tensors[name].itemsize), 0
    header: dict[str, Any] = {"__metadata__": {"rbfjax": metadata}}
    for name in ordered:
        array, start = tensors[name], end
        end += array.nbytes
        header[name] = {
            "dtype": _TENSOR_TYPES[array.dtype],
            "shape": array.shape,
            "data_offsets": [start, end],
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.writelines([len(text).to_bytes(8, "little"), text, *(tensors[name].data for name in ordered)])


def load(path: PathLike) -> Any:
    """Read what `save` wrote. Arrays come back as NumPy arrays, in the precision that they had."""
    return read(path).model


def read_to_predict(path: PathLike) -> ModelFile:
    """`read`, but quicker: a default estimator comes without scikit-learn's methods, and can only predict."""
    from rbfjax.estimators.predictors import PREDICTORS

    return _read_as(path, PREDICTORS)


def read(path: PathLike) -> ModelFile:
    """Read a model together with its notes."""
    return _read_as(path, {})


def _read_as(path: PathLike, builders: Mapping[str, Callable[..., Any]]) -> ModelFile:
    """`read`, with some classes of today's format built from their fields by other functions."""
    description, reader = _verified(Path(path), builders)
    try:
        content = json.loads(description)
        model, notes = (reader.decode(content[part]) for part in ("model", "notes"))
        return ModelFile(model, dict(notes), str(content["written_by"]))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} describes a model that rbfjax {rbfjax.__version__} cannot build ({error}). "
            "If a newer version wrote it, upgrade rbfjax."
        ) from None


def _verified(path: Path, builders: Mapping[str, Callable[..., Any]]) -> tuple[str, "_Reader"]:
    with path.open("rb") as file:
        start = file.read(64)
    foreign = f"{path} is not an rbfjax model file. Those come from rbfjax.save or from rbfjax fit --out."
    damaged = f"{path} is cut short or damaged. Copy it again, or fit and save the model again."
    try:
        with safetensors.safe_open(path, framework="numpy") as stored:
            header = (stored.metadata() or {}).get("rbfjax")
            if header is None:
                raise ValueError(foreign)
            names = stored.keys()
            if any(stored.get_slice(name).get_dtype() not in _TENSOR_TYPES.values() for name in names):
                raise ValueError(damaged)
            tensors = {name: stored.get_tensor(name) for name in names}
    except safetensors.SafetensorError:
        raise ValueError(damaged if b'"rbfjax"' in start or not start else foreign) from None
    version, checksum, description = [*header.split(" ", 2), "", ""][:3]
    intact = checksum == _checksum(1 if version == "1" else VERSION, description, tensors)
    if version.isdecimal() and int(version) > VERSION and not intact:
        raise ValueError(
            f"{path} is in version {version} of the model format, and rbfjax {rbfjax.__version__} "
            f"reads up to version {VERSION}. Upgrade rbfjax."
        )
    if version not in ("1", str(VERSION)) or not intact:
        raise ValueError(damaged)
    return description, _Reader(tensors, FROM_VERSION_1 if version == "1" else builders)


def _checksum(version: int, description: str, tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256((description if version == 1 else f"{version} {description}").encode())
    for name in sorted(tensors):
        digest.update(f"{name} {tensors[name].dtype} {list(tensors[name].shape)}".encode())
        digest.update(tensors[name].data)
    return digest.hexdigest()


class _Writer:
    """Describes values in JSON, and collects their arrays: the first as tensors, and the rest packed."""

    def __init__(self) -> None:
        self.tensors: dict[str, np.ndarray] = {}
        self.packed = bytearray()

    def encode(self, value: Any, place: str) -> Any:
        """The description of `value`. `place` names it, as in ``model.weights``."""
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if name := records.NAMES.get(type(value)):
            if isinstance(value, enum.Enum):
                return {"class": name, "member": value.name}
            fields = {key: self.encode(item, f"{place}.{key}") for key, item in records.fields(value).items()}
            return {"class": name, "fields": fields}
        if type(value) in (list, tuple):
            items = self._each(value, lambda index, item: self.encode(item, f"{place}[{index}]"))
            return items if type(value) is list else {"tuple": items}
        if type(value) is dict:

            def pair(index: int, key: Any) -> Any:
                return [
                    self.encode(key, f"{place}.keys[{index}]"),
                    self.encode(value[key], f"{place}[{key!r}]"),
                ]

            return {"dict": self._each(list(value), pair)}
        if isinstance(value, np.generic):
            return {"scalar": self._array(np.asarray(value), place)}
        if isinstance(value, np.ndarray | Array) and not np.ma.isMaskedArray(value):
            return self._array(np.asarray(value), place)
        if isinstance(value, kernels.Kernel | partial) or inspect.isroutine(value):
            if described := kernels.describe(kernels.get(value)):
                return {"kernel": described[0], "parameters": self.encode(described[1], place)}
            raise ValueError(
                f"{place} is your own function, and a model file holds no code. If it is a kernel, name it "
                "with rbfjax.kernels.register, here and before loading."
            )
        raise ValueError(
            f"{place} is a {type(value).__name__}, which a model file cannot hold. It holds rbfjax's "
            "networks and fitted models, arrays, numbers, strings, and lists, tuples and dicts of those."
        )

    def pack_text(self, node: Any) -> Any:
        """Move a description out of the header."""
        return {"json": self._pack(json.dumps(node, allow_nan=False, separators=(",", ":")).encode())}

    def _pack(self, content: bytes) -> list[int]:
        self.packed += bytes(-len(self.packed) % 16)
        self.packed += content
        return [len(self.packed) - len(content), len(self.packed)]

    def _each(self, items: Sequence[Any], encode: Callable[[int, Any], Any]) -> Any:
        def part(start: int) -> list[Any]:
            return [encode(index, item) for index, item in enumerate(items[start : start + _PART], start)]

        if len(items) <= _PART:
            return part(0)
        return {"parts": [self.pack_text(part(start)) for start in range(0, len(items), _PART)]}

    def _array(self, array: np.ndarray, place: str) -> Any:
        kind = array.dtype.kind
        if kind in "OU":
            items = self.encode(array.ravel().tolist(), place)
            return {"items": items, "dtype": "object" if kind == "O" else "str", "shape": array.shape}
        if kind not in _BYTES and array.dtype.newbyteorder("=") not in _TENSOR_TYPES:
            raise ValueError(
                f"{place} has the type {array.dtype}, which a model file cannot hold. Convert it."
            )
        # safetensors writes the memory as it lies, so it must lie in C order.
        array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        if len(self.tensors) >= _NAMED_TENSORS:
            return {"packed": self._pack(array.tobytes()), "dtype": array.dtype.str, "shape": array.shape}
        name = place if place not in self.tensors else f"{place}#{len(self.tensors)}"
        if kind not in _BYTES:
            self.tensors[name] = array
            return {"array": name}
        self.tensors[name] = array.ravel().view(np.uint8)
        return {"bytes": name, "dtype": str(array.dtype), "shape": array.shape}


class _Reader(NamedTuple):
    """Builds values from their descriptions, through the migrations that the file's version needs."""

    tensors: dict[str, np.ndarray]
    migrations: Mapping[str, Callable[..., Any]]

    def decode(self, node: Any) -> Any:
        """The value that `node` describes."""
        if not isinstance(node, dict):
            return list(map(self.decode, node)) if isinstance(node, list) else node
        match node:
            case {"packed": [start, end], "dtype": dtype, "shape": shape}:
                return self.tensors["packed"][start:end].view(dtype).reshape(shape)
            case {"class": name, "fields": stored}:
                fields = {key: self.decode(item) for key, item in stored.items()}
                migration = self.migrations.get(name)
                return migration(**fields) if migration else records.build(name, **fields)
            case {"class": name, "member": member}:
                return records.lookup(name).__members__[member]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"float": text}:
                return float(text)
            case {"kernel": name}:
                return kernels.rebuild(name, self.decode(node.get("parameters", [])))
            case {"scalar": array}:
                return self.decode(array)[()]
            case {"array": name}:
                return self.tensors[name]
            case {"bytes": name, "dtype": dtype, "shape": shape} if np.dtype(dtype).kind in _BYTES:
                return self.tensors[name].view(dtype).reshape(shape)
            case {"items": items, "dtype": "object" | "str" as dtype, "shape": shape}:
                return np.fromiter(self.decode(items), object).astype(dtype).reshape(shape)
            case {"json": [start, end]}:
                return self.decode(json.loads(self.tensors["packed"][start:end].tobytes()))
            case {"parts": parts}:
                return [item for part in parts for item in self.decode(part)]
        raise ValueError(f"unknown entry {str(node)[:60]}")
