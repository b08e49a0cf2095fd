"""Let Ctrl-C end a compiled loop.

XLA cannot cancel a program, and one that calls back into Python cannot be cached on disk. But on a CPU an
argument can share its memory with a NumPy array, so a loop that reads its step limit anew at each step sees
that limit fall to 0. The exception then discards what the loop returns. Where the argument is copied, as to
a GPU, the loop runs to its end.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rbfjax._runtime.deferred import Array, jax

_ALIGNMENT = 64  # XLA copies a buffer that does not start at a multiple of this.


@contextmanager
def step_limit(steps: int = 2**31 - 1) -> Iterator[Array]:
    """A number for `stop_after` that falls to 0 on Ctrl-C. Pass it into the loop unchanged."""
    space = np.full(_ALIGNMENT, steps, np.int32)
    start = -space.ctypes.data % _ALIGNMENT // space.itemsize
    previous: Any = signal.getsignal(signal.SIGINT)

    def interrupt(*arguments: Any) -> None:
        try:
            previous(*arguments)
        except BaseException:
            space[start] = 0
            raise

    listening = callable(previous) and threading.current_thread() is threading.main_thread()
    if listening:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield jax.device_put(space[start : start + 1].reshape(()), may_alias=True)
    finally:
        if listening:
            signal.signal(signal.SIGINT, previous)


def interruptibly(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """A jitted function's result in double precision, as NumPy. It gets a `step_limit` as `stop_after`."""
    with jax.enable_x64(), step_limit(options.pop("stop_after", 2**31 - 1)) as limit:
        return jax.device_get(jax.block_until_ready(function(*arguments, stop_after=limit, **options)))
