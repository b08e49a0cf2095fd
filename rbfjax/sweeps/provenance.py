"""What results were made from: fingerprints of code and data, and the versions and device of a run."""

import dis
import functools
import hashlib
import inspect
import platform
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from types import CodeType, FunctionType, ModuleType
from typing import Any

import jax
import numpy as np
import pandas as pd

import rbfjax
from rbfjax import kernels
from rbfjax._runtime.precision import is_x64
from rbfjax._runtime.threads import cores

PACKAGES = ("jax", "optax", "numpy", "scipy", "scikit-learn")
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


@functools.cache
def versions(*others: str) -> dict[str, str]:
    """The versions of Python, of the libraries that results rest on, and of `others`."""
    own = {"python": platform.python_version(), "rbfjax": rbfjax.__version__}
    return own | {name: version(name) for name in (*PACKAGES, *others)}


def device() -> str:
    """What JAX computes on."""
    host, first = f"{platform.machine()} CPU, {cores()} cores", jax.devices()[0]
    return host if first.platform == "cpu" else f"{first.device_kind} ({host})"


def this_run(function: Any = None) -> dict[str, Any]:
    """The date, versions and device, and the source of a function if it can be found."""
    run: dict[str, Any] = {"date": datetime.now(UTC).isoformat(timespec="seconds"), "versions": versions()}
    run |= {"device": device(), "devices": jax.device_count(), "x64": is_x64()}
    with suppress(OSError, TypeError):
        run["code"] = inspect.getsource(getattr(function, "func", function))
    return run


def _is_installed(thing: Any) -> bool:
    """Whether a module, class or function belongs to a library, whose version stands for its code."""
    name = str(thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", ""))
    path = getattr(sys.modules.get(name), "__file__", None) or ""
    own = name.partition(".")[0] in ("rbfjax", *sys.stdlib_module_names)
    return name != "__main__" and (own or path.startswith(_LIBRARIES))


def _names(code: CodeType, *operations: str) -> set[str]:
    """The names that these operations take, in a function and those inside it."""
    inner = (_names(constant, *operations) for constant in code.co_consts if isinstance(constant, CodeType))
    return {step.argval for step in dis.get_instructions(code) if step.opname in operations}.union(*inner)


def _inputs(function: FunctionType) -> dict[str, Any]:
    """The values outside a function that it reads, by name."""
    found = {"defaults": (function.__defaults__, function.__kwdefaults__)}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not yet assigned.
            found[name] = cell.cell_contents
    if not _is_installed(function):
        names = sorted(_names(function.__code__, "LOAD_GLOBAL", "LOAD_NAME"))
        found |= {name: function.__globals__[name] for name in names if name in function.__globals__}
        for name, module in list(found.items()):
            if isinstance(module, ModuleType) and not _is_installed(module):
                parts = sorted(_names(function.__code__, "LOAD_ATTR", "LOAD_METHOD") & set(vars(module)))
                found |= {f"{name}.{part}": vars(module)[part] for part in parts}
    return found


def _contents(value: Any) -> Any:
    """Bytes or text that identify a value, or else the parts that do."""
    if isinstance(value, str):
        with suppress(ValueError):
            if (kernel := kernels.get(value)).name not in kernels.KERNELS:
                return [repr(value).encode(), kernel.profile]
    if isinstance(value, bool | int | float | complex | str | None):
        return repr(value).encode()
    if isinstance(value, bytes):
        return value
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        array = np.asarray(value, order="C")
        held = (
            array.tolist()
            if array.dtype.hasobject
            else hashlib.sha256(array.reshape(-1).view("u1").data).digest()
        )
        return [str(array.dtype), array.shape, held]
    if isinstance(value, pd.DataFrame | pd.Series):
        hashes = pd.util.hash_pandas_object(value).to_numpy()
        return [list(map(str, pd.DataFrame(value).columns)), hashes]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, ModuleType):
        return [value.__name__.encode()]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if callable(value) and _is_installed(value) and "<" not in (name := getattr(value, "__qualname__", "<")):
        return [f"{value.__module__}.{name}", getattr(value, "__self__", None)]
    if isinstance(value, FunctionType):
        return [value.__qualname__ if _is_installed(value) else value.__code__, _inputs(value)]
    if isinstance(value, type):
        own = {name: part for name, part in vars(value).items() if name == "__call__" or name[:2] != "__"}
        return [value.__name__, value.__bases__, own]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # A lock, an open file or the like holds nothing that results depend on.
        return [type(value)]
    return (
        [reduced]
        if isinstance(reduced, str)
        else [list(p) if isinstance(p, Iterator) else p for p in reduced]
    )


def fingerprint(value: Any) -> str:
    """A hash that is the same in every process. A function's covers its code and all that it reads."""
    known: dict[int, tuple[Any, bytes]] = {}  # Holding each value keeps its id its own.

    def hashed(value: Any) -> bytes:
        if id(value) not in known:
            known[id(value)] = value, b"itself"
            contents = _contents(value)
            joined = contents if isinstance(contents, bytes) else b"[" + b"".join(map(hashed, contents))
            known[id(value)] = value, hashlib.sha256(joined).digest()
        return known[id(value)][1]

    return hashed(value).hex()[:16]


def fingerprints(named: Mapping[str, Any], labels: Collection[Any] = ()) -> dict[str, str]:
    """A hash for each value, and for each that a function among them reads, so that a change has a name.

    A dict with one of `labels` among its keys is hashed entry by entry, so that it may gain entries.
    """

    def parts(path: str, value: Any, above: tuple[int, ...]) -> Iterator[tuple[str, str]]:
        inner: dict[str, Any] = {}
        if id(value) in above:
            return
        if isinstance(value, FunctionType) and not _is_installed(value):
            yield path, fingerprint(value.__code__)
            inner = {f"{path} > {name}": part for name, part in _inputs(value).items()}
        elif isinstance(value, functools.partial):
            inner = {path: value.func, f"{path} > arguments": value.args}
            inner |= {f"{path} > {name}=": part for name, part in value.keywords.items()}
        elif isinstance(value, Mapping) and any(isinstance(key, str) and key in labels for key in value):
            inner = {f"{path}[{key!r}]": part for key, part in value.items()}
        else:
            yield path, fingerprint(value)
            if hasattr(value, "get_params") and not isinstance(value, type):  # These outlast a fit.
                yield f"{path} > parameters", fingerprint([type(value), value.get_params(deep=False)])
        for name, part in inner.items():
            yield from parts(name, part, (*above, id(value)))

    return dict(part for name, value in named.items() for part in parts(name, value, ()))
