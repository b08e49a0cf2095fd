"""Compiled programs, kept on disk so that a later process neither traces nor compiles them.

JAX's own cache is a setting of the whole process, and traces a program in order to find it. Here a program is
found by what it is made from: the code, the shapes, the static arguments, JAX's settings and the machine.
One that involves code of the user's, which may have changed since, is never kept.
"""

import hashlib
import io
import os
import pickle
import platform
import sys
import threading
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
import platformdirs

from rbfjax._runtime.deferred import Array, jax, jnp, with_jax
from rbfjax._runtime.threads import cores
from rbfjax.files import atomic

MOST_BYTES = 2**28
"""Beyond this, the programs that were used longest ago are deleted."""

_LIBRARIES = ("jax", "jaxlib", "optax", "chex", "numpy")
_TRUSTED = {"rbfjax", *_LIBRARIES, *sys.stdlib_module_names}


def folder() -> Path | None:
    """Where programs are kept; None if JAX's cache is turned off, or lies in remote storage."""
    chosen = jax.config.values["jax_compilation_cache_dir"]
    if not jax.config.values["jax_enable_compilation_cache"] or "://" in (chosen or ""):
        return None
    return Path(chosen, "rbfjax") if chosen else platformdirs.user_cache_path("rbfjax") / "compiled"


_hits = threading.local()


def hits_in_jax() -> int:
    """How many programs this thread has read from JAX's own cache."""
    return getattr(_hits, "count", 0)


def _count_hit(event: str, **_: Any) -> None:
    _hits.count = hits_in_jax() + (event == "/jax/compilation_cache/cache_hits")


with_jax(lambda jax: jax.monitoring.register_event_listener(_count_hit))


def _source_hash() -> bytes:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"), key=str)
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).digest()


_IMPORTED_SOURCE = _source_hash()


@cache
def _machine() -> Any:
    from importlib.metadata import version

    device, processors = jax.devices()[0], Path("/proc/cpuinfo")
    processor = processors.read_text().split("\n\n")[0] if processors.exists() else platform.node()
    return (
        [line for line in processor.lower().splitlines() if "mhz" not in line and "bogomips" not in line],
        (device.device_kind, device.client.platform_version, jax.device_count(), cores()),
        (sys.version, os.environ.get("XLA_FLAGS"), *map(version, _LIBRARIES)),
    )


class _Describer(pickle.Pickler):
    """Writes a library's functions as their place in it and what they close over, and refuses any others."""

    def __init__(self, file: io.BytesIO, functions: list[FunctionType]) -> None:
        super().__init__(file)
        self.fast = True  # The same bytes, whether equal parts are one object or two.
        self.functions = functions

    def persistent_id(self, value: Any) -> Any:
        is_function = isinstance(value, FunctionType)
        if is_function and value in self.functions:
            return self.functions.index(value)
        if isinstance(value, jax.Device | jax.sharding.Mesh):
            devices = list(value.devices.flat) if isinstance(value, jax.sharding.Mesh) else [value]
            if devices != jax.devices()[:1]:
                raise pickle.PicklingError("Programs are kept only for the first device.")
            return repr(value)
        module = value.__globals__["__name__"] if is_function else getattr(value, "__module__", None)
        if (module or type(value).__module__).partition(".")[0] not in _TRUSTED:
            raise pickle.PicklingError("The user's code may change.")
        if isinstance(value, np.ndarray | Array):
            raise pickle.PicklingError("An array may be the user's data.")
        if not is_function:
            return None
        if (code := value.__code__).co_filename != value.__globals__.get("__file__"):
            raise pickle.PicklingError("This function is in no file.")
        self.functions.append(value)
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return module, code.co_firstlineno, code.co_linetable, cells, value.__defaults__, value.__kwdefaults__


class Entry:
    """The place in the cache of the program that is made from `recipe`. It is false if there can be none."""

    def __init__(self, recipe: Any) -> None:
        self.path: Path | None = None
        self._functions: list[FunctionType] = []
        if (place := folder()) is not None:
            with suppress(pickle.PicklingError, TypeError, ValueError, AttributeError, RecursionError):
                _Describer(file := io.BytesIO(), self._functions).dump((recipe, _machine()))
                self.path = place / hashlib.sha256(_IMPORTED_SOURCE + file.getvalue()).hexdigest()

    def __bool__(self) -> bool:
        return self.path is not None

    def load(self, inputs: Any) -> Any:
        """The compiled program, for arguments of this structure; None if it is absent or damaged."""
        from jax.experimental.serialize_executable import deserialize_and_load

        assert self.path is not None
        functions = self._functions

        class Reader(pickle.Unpickler):
            def persistent_load(self, place: int) -> FunctionType:
                return functions[place]

        try:
            code, outputs = Reader(io.BytesIO(zlib.decompress(self.path.read_bytes()))).load()
            if b"lapack_" in code:
                _start_lapack()
            compiled = deserialize_and_load(code, inputs, outputs, execution_devices=jax.devices()[:1])
        except (OSError, zlib.error, jax.errors.JaxRuntimeError):
            return None
        with suppress(OSError):
            os.utime(self.path)
        return compiled

    def store(self, compiled: Any) -> None:
        """Keep a compiled program, if JAX can write it and the disk takes it."""
        from jax.experimental.serialize_executable import serialize

        assert self.path is not None
        if _source_hash() != _IMPORTED_SOURCE:
            return
        places = {id(function): place for place, function in enumerate(self._functions)}

        class Writer(pickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                return places.get(id(value))

        with suppress(Exception):
            code, _, outputs = serialize(compiled)
            Writer(file := io.BytesIO()).dump((code, outputs))
            # Whoever can write to the cache can run code in this process.
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic(self.path) as temporary:
                temporary.write_bytes(zlib.compress(file.getvalue(), 1))
            _trim(self.path.parent)


@cache
def _start_lapack() -> None:
    """JAX finds LAPACK's routines when it first lowers a call of one. A loaded program would crash before."""
    jax.jit(jnp.linalg.cholesky).lower(np.eye(1, dtype=np.float32))


def _trim(place: Path) -> None:
    total = 0
    for entry in sorted(os.scandir(place), key=lambda entry: -entry.stat().st_mtime):
        total += entry.stat().st_size
        if total > MOST_BYTES:
            Path(entry).unlink(missing_ok=True)
