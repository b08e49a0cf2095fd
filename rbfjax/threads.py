"""Run independent jobs on all cores. Compiled programs and LAPACK release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax

from rbfjax.precision import is_x64

T = TypeVar("T")


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(run: Callable[[Any], T], jobs: Iterable[Any], threads: int | None = None) -> Iterator[T]:
    """`run(job)` for each job, in order and in the caller's precision, which other threads do not inherit.

    Few jobs are queued at a time, so that an interruption is prompt and memory stays bounded.
    """
    threads, x64 = threads or cores(), is_x64()

    def work(job: Any) -> T:
        with jax.enable_x64(x64):
            return run(job)

    pool, queued = ThreadPoolExecutor(threads), deque[Future[T]]()
    try:
        for job in jobs:
            queued.append(pool.submit(work, job))
            if len(queued) >= 4 * threads:
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
