"""Compiling is most of a small job. These are the ways to do less of it, and to keep only so much of it."""

import glob
import os
import re
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any

import jax
import platformdirs

from rbfjax._runtime.memory import require_memory

OLDER_XLA = jax.__version_info__ < (0, 11)
"""Whether XLA's CPU code is that of JAX 0.10, which favors other forms of a few computations."""

# Where XLA still has its older code generator for CPUs, that takes about half the time.
# Some programs then run slower, as Adam steps in a sweep do, so measure before using it.
QUICK = {"xla_cpu_use_fusion_emitters": False} if OLDER_XLA else {}

MOST_PROGRAMS = 64
"""Compiled between two releases. Each takes up to 500 of the 65,530 memory maps that Linux allows."""
MOST_RELEASED = 512
"""Traces released before JAX's own caches are emptied too, which keep something of every shape."""
_FEW_SHAPES = 2
_CACHE_ERROR = re.compile(r"Error (?:reading|writing) persistent compilation cache entry for '(.+?)'")

_traces: dict[Any, int] = {}  # For each function, since its programs were last released.
_tracing = threading.local()
_programs = _released = 0
_forked = False


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for a module's functions, whose programs do not pile up as new shapes keep coming.

    After every `MOST_PROGRAMS` new programs, the functions that have met more than a few shapes release
    theirs. A result too large for memory is refused. This is all done in tracing, and slows no call.
    """

    @wraps(function)
    def counted(*arguments: Any, **named: Any) -> Any:
        nested = getattr(_tracing, "active", False)
        if not nested:
            _make_room()
        _traces[jitted] = _traces.get(jitted, 0) + 1
        _tracing.active = True
        try:
            result = function(*arguments, **named)
        finally:
            _tracing.active = nested
        if not nested:
            n_bytes = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(result))
            job = f"The result of {function.__name__.lstrip('_')}"
            require_memory(n_bytes, job, "Use fewer rows at a time, or a smaller model.", on_device=True)
        return result

    jitted = jax.jit(counted, **options)
    return jitted


quick_jit = partial(jit, compiler_options=QUICK)
"""`jit` for front doors. Not for pure functions: JAX refuses it inside another `jit`."""


def _make_room() -> None:
    global _programs, _released
    refuse_forked()
    _programs += 1
    if _programs > MOST_PROGRAMS:
        _programs = 1
        _released += sum(count for count in _traces.copy().values() if count > _FEW_SHAPES)
        _release(_FEW_SHAPES)
        if _released > MOST_RELEASED:
            _released = 0
            jax.clear_caches()


def _release(kept: int) -> None:
    for jitted, count in _traces.copy().items():
        if count > kept:
            _traces.pop(jitted, None)
            jitted.clear_cache()


def _after_fork() -> None:
    """Send the child's every call through tracing, which refuses it."""
    global _forked
    _forked = _forked or _programs > 0
    _release(0)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def refuse_forked() -> None:
    """Raise in a fork of a process that had run JAX, where a program would wait for threads that are gone."""
    if _forked:
        raise RuntimeError(
            "This process was forked after JAX had started, and JAX would hang in it. Start workers with "
            'multiprocessing.get_context("spawn"), or use joblib or threads.'
        )


def enable_compilation_cache() -> None:
    """Keep compiled programs between processes, in `JAX_COMPILATION_CACHE_DIR` or a per-user folder."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("rbfjax") / "compiled"
        try:
            # Whoever can write to the cache can run code in this process.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    warnings.filterwarnings("always", _CACHE_ERROR.pattern)
    warnings.showwarning = partial(_repair_cache, warnings.showwarning)


def _repair_cache(show: Callable[..., None], message: Any, *details: Any, **more: Any) -> None:
    """Delete the entries of a program that JAX failed to read or write. It would never replace them."""
    if not (failed := _CACHE_ERROR.match(str(message))):
        return show(message, *details, **more)
    for entry in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{glob.escape(failed[1])}-*"):
        with suppress(OSError):
            entry.unlink()
