"""Model files: arrays in safetensors, with a versioned JSON description. Loading runs no code."""

import dataclasses
import enum
import functools
import hashlib
import importlib
import inspect
import json
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors
import safetensors.numpy

import rbfjax
from rbfjax.files import PathLike, atomic
from rbfjax.kernels import KERNELS, Kernel
from rbfjax.records import STORABLE

VERSION = 1
"""The newest version of the format, which is the one written."""

# What safetensors holds under its own type. Complex numbers and dates are held as bytes.
_NATIVE = "biuf"
_BYTES = "cmM"


class ModelFile(NamedTuple):
    """A model, the notes saved with it, and the version of rbfjax that wrote them."""

    model: Any
    notes: dict[str, Any]
    written_by: str


def save(path: PathLike, model: Any, *, notes: Mapping[str, Any] | None = None) -> None:
    """Write a network or a fitted model, or a list or dict of them, whole or not at all.

    `notes` are any plain values to keep beside it; `read` returns them.
    """
    tensors: dict[str, np.ndarray] = {}
    content = {
        "model": _encode(model, "model", tensors),
        "notes": _encode(dict(notes or {}), "notes", tensors),
    }
    description = json.dumps({"written_by": rbfjax.__version__, **content}, allow_nan=False)
    header = f"{VERSION} {_checksum(description, tensors)} {description}"
    with atomic(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(tensors, {"rbfjax": header}))


def load(path: PathLike) -> Any:
    """Read what `save` wrote. Arrays come back as NumPy arrays, in the precision that they had."""
    return read(path).model


def read(path: PathLike) -> ModelFile:
    """Read a model together with its notes."""
    description, tensors = _verified(Path(path))
    try:
        content = json.loads(description)
        model, notes = (_decode(content[part], tensors) for part in ("model", "notes"))
        return ModelFile(model, dict(notes), str(content["written_by"]))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} describes a model that rbfjax {rbfjax.__version__} cannot build ({error}). "
            "If a newer version wrote it, upgrade rbfjax."
        ) from None


def _verified(path: Path) -> tuple[str, dict[str, np.ndarray]]:
    with path.open("rb") as file:
        start = file.read(64)
    foreign = f"{path} is not an rbfjax model file. Those come from rbfjax.save or from rbfjax fit --out."
    damaged = f"{path} is cut short or damaged. Copy it again, or fit and save the model again."
    try:
        with safetensors.safe_open(path, framework="numpy") as stored:
            header = (stored.metadata() or {}).get("rbfjax")
            if header is None:
                raise ValueError(foreign)
            version, _, rest = header.partition(" ")
            if version.isdecimal() and int(version) > VERSION:
                raise ValueError(
                    f"{path} is in version {version} of the model format, and rbfjax {rbfjax.__version__} "
                    f"reads up to version {VERSION}. Upgrade rbfjax."
                )
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError):
        raise ValueError(damaged if b'"rbfjax"' in start or not start else foreign) from None
    checksum, _, description = rest.partition(" ")
    if version != str(VERSION) or checksum != _checksum(description, tensors):
        raise ValueError(damaged)
    return description, tensors


def _checksum(description: str, tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(tensors):
        digest.update(f"{name} {tensors[name].dtype} {list(tensors[name].shape)}".encode())
        digest.update(tensors[name].data)
    return digest.hexdigest()


def _encode(value: Any, place: str, tensors: dict[str, np.ndarray]) -> Any:
    """Describe `value` in JSON, moving its arrays to `tensors`. `place` names it, as in ``model.weights``."""

    def each(items: Any) -> list[Any]:
        return [_encode(item, f"{place}[{index}]", tensors) for index, item in enumerate(items)]

    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if np.isfinite(value) else {"float": str(value)}
    if name := next((name for name, cls in STORABLE.items() if cls is type(value)), None):
        if isinstance(value, enum.Enum):
            return {"class": name, "member": value.name}
        fields = {key: _encode(item, f"{place}.{key}", tensors) for key, item in _fields(value).items()}
        return {"class": name, "fields": fields}
    if type(value) is list:
        return each(value)
    if type(value) is tuple:
        return {"tuple": each(value)}
    if type(value) is dict:
        return _encode_dict(value, place, tensors)
    if isinstance(value, np.generic):
        return {"scalar": _encode_array(np.asarray(value), place, tensors)}
    if isinstance(value, np.ndarray | jax.Array) and not np.ma.isMaskedArray(value):
        return _encode_array(np.asarray(value), place, tensors)
    if isinstance(value, Kernel) and KERNELS.get(value.name) is value:
        return {"kernel": value.name}
    if isinstance(value, Kernel) or inspect.isroutine(value):
        raise ValueError(
            f"{place} is your own function, and a model file holds no code. Use a built-in kernel by its "
            "name, or save the model's arrays and rebuild it around your function."
        )
    raise ValueError(
        f"{place} is a {type(value).__name__}, which a model file cannot hold. It holds rbfjax's "
        "networks and fitted models, arrays, numbers, strings, and lists, tuples and dicts of those."
    )


def _encode_dict(value: dict[Any, Any], place: str, tensors: dict[str, np.ndarray]) -> Any:
    pairs = [
        [_encode(key, f"{place}.keys[{index}]", tensors), _encode(item, f"{place}[{key!r}]", tensors)]
        for index, (key, item) in enumerate(value.items())
    ]
    return {"dict": pairs}


def _encode_array(array: np.ndarray, place: str, tensors: dict[str, np.ndarray]) -> Any:
    if array.dtype.kind in "OU":
        items = _encode(array.ravel().tolist(), place, tensors)
        return {"items": items, "dtype": "object" if array.dtype.kind == "O" else "str", "shape": array.shape}
    if array.dtype.kind not in _NATIVE + _BYTES:
        raise ValueError(f"{place} has the type {array.dtype}, which a model file cannot hold. Convert it.")
    # safetensors writes the memory as it lies, so it must lie in C order.
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    name = place if place not in tensors else f"{place}#{len(tensors)}"
    if array.dtype.kind in _NATIVE:
        tensors[name] = array
        return {"array": name}
    tensors[name] = array.ravel().view(np.uint8)
    return {"bytes": name, "dtype": str(array.dtype), "shape": array.shape}


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    cls = type(value)
    return {
        k: v for k, v in vars(value).items() if not isinstance(getattr(cls, k, 0), functools.cached_property)
    }


def _decode(node: Any, tensors: dict[str, np.ndarray]) -> Any:
    decode = functools.partial(_decode, tensors=tensors)
    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return list(map(decode, node))
        case {"float": text}:
            return float(text)
        case {"kernel": name}:
            return KERNELS[name]
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": pairs}:
            return dict(decode(pairs))
        case {"scalar": array}:
            return decode(array)[()]
        case {"array": name}:
            return tensors[name]
        case {"bytes": name, "dtype": dtype, "shape": shape} if np.dtype(dtype).kind in _BYTES:
            return tensors[name].view(dtype).reshape(shape)
        case {"items": items, "dtype": "object" | "str" as dtype, "shape": shape}:
            return np.fromiter(decode(items), object).astype(dtype).reshape(shape)
        case {"class": name, "member": member}:
            return _class(name).__members__[member]
        case {"class": name, "fields": fields}:
            return _build(_class(name), {key: decode(item) for key, item in fields.items()})
    raise ValueError(f"unknown entry {str(node)[:60]}")


def _class(name: str) -> Any:
    """Look a name up among the registered classes, importing nothing but a part of rbfjax."""
    package, _, attribute = name.partition(".")
    parts = {part.name for part in pkgutil.iter_modules(rbfjax.__path__)}
    if name not in STORABLE and package in parts:
        module = importlib.import_module(f"rbfjax.{package}")
        getattr(module, attribute, None)  # A package may load its modules on first use.
        for part in pkgutil.iter_modules(getattr(module, "__path__", [])):
            if name not in STORABLE:
                importlib.import_module(f"{module.__name__}.{part.name}")
    if name not in STORABLE:
        raise ValueError(f"unknown class {name}")
    return STORABLE[name]


def _build(cls: Any, fields: dict[str, Any]) -> Any:
    """Restore the stored state as it was: a constructor would fit or validate all over again."""
    if issubclass(cls, tuple):
        return cls(**fields)  # type: ignore[call-overload]
    instance = object.__new__(cls)
    for key, value in fields.items():
        if key.startswith("__"):
            raise ValueError(f"unknown field {key}")
        object.__setattr__(instance, key, value)
    _fields(instance)  # Fails now, not at the first prediction, if a dataclass lacks a field.
    return instance
