"""Run independent jobs on all cores. Compiled programs and LAPACK release the interpreter's lock."""

import importlib
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import threadpoolctl

from rbfjax._runtime.deferred import has_jax, jax
from rbfjax._runtime.precision import is_x64

T = TypeVar("T")

# Beyond this many unknowns, a factorization gains more from BLAS's threads than their spinning costs.
_LARGE_SOLVE = 1024

_lock = threading.RLock()
_limit = ExitStack()
_holders = 0
_limited = None


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_accelerator() -> bool:
    """Whether JAX is in use and its default device is not a CPU."""
    if not has_jax():
        return False
    chosen = jax.default_device.value or jax.default_backend()
    return getattr(chosen, "platform", chosen) != "cpu"


def default_devices() -> list[Any]:
    """The device that `jax.default_device` has chosen, or else all of this host's."""
    chosen = jax.default_device.value
    return jax.local_devices(backend=chosen) if isinstance(chosen, str | None) else [chosen]


@cache
def _blas(with_scipy: bool) -> threadpoolctl.ThreadpoolController:
    """The libraries loaded so far. Finding them is slow, so it is repeated only when SciPy adds its own."""
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from waking its threads, which spin after each call and take the cores from other work.

    The limit is the whole process's, so it lasts until the last thread that asked for it has left.
    """
    global _holders, _limited
    with _lock:
        blas = _blas("scipy.linalg" in sys.modules)
        if not _holders or blas is not _limited:
            _limit.enter_context(blas.limit(limits=1))
            _limited = blas
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


def solving_often(n_unknowns: int, run: Callable[[], T]) -> T:
    """`run()`, for a compiled loop that solves for this many unknowns at each step. It may be traced."""
    if not 0 < n_unknowns <= _LARGE_SOLVE or on_accelerator():
        return run()
    importlib.import_module("scipy.linalg")  # JAX's LAPACK, which it would load too late to be limited.
    with one_blas_thread():
        return jax.block_until_ready(run())


def in_threads(run: Callable[[Any], T], jobs: Iterable[Any], threads: int | None = None) -> Iterator[T]:
    """Each `run(job)` in order, with the caller's precision and device, which threads do not inherit.

    Few jobs are queued at a time, so that an interruption is prompt and memory stays bounded.
    """
    threads, inherited = threads or cores(), (is_x64(), jax.default_device.value) if has_jax() else None

    def work(job: Any) -> T:
        if inherited is None:
            return run(job)
        with jax.enable_x64(inherited[0]), jax.default_device(inherited[1]):
            return run(job)

    pool, queued = ThreadPoolExecutor(threads), deque[Future[T]]()
    with one_blas_thread():
        try:
            for job in jobs:
                queued.append(pool.submit(work, job))
                if len(queued) >= 4 * threads:
                    yield queued.popleft().result()
            while queued:
                yield queued.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
