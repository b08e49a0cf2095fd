"""Loops over chunks of work, as programs that serve many sizes and that a CPU's cores share.

A `Chunked` table is padded to one of a few lengths, and a loop over it stops at its last chunk in use.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rbfjax._runtime import xla
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Tracer, jax
from rbfjax._runtime.threads import cores, in_threads, on_accelerator

T = TypeVar("T")

# An accelerator needs chunks this many times as large as those that stay in a core's cache.
_ACCELERATOR_CHUNKS = 32


def chunk_size(on_a_core: int) -> int:
    """The rows in a chunk on the default device."""
    return _ACCELERATOR_CHUNKS * on_a_core if on_accelerator() else on_a_core


def chunks(array: np.ndarray, size: int) -> np.ndarray:
    """The rows in chunks of `size`, the last filled with zeros."""
    return with_zeros(array, -(-len(array) // size) * size).reshape(-1, size, *array.shape[1:])


def with_zeros(array: np.ndarray, length: int) -> np.ndarray:
    """The array, lengthened by rows of zeros. Whole numbers become 32-bit."""
    longer = np.zeros((length, *array.shape[1:]), np.int32 if array.dtype.kind == "i" else array.dtype)
    longer[: len(array)] = array
    return longer


class Stride(NamedTuple):
    """One of `count` shares of a loop, which takes every `count`-th chunk."""

    index: Any = np.int32(0)
    count: Any = np.int32(1)


def parts(traced: bool) -> list[Stride]:
    """A part for each core. An accelerator, or a program that is being traced, has one."""
    count = 1 if traced or on_accelerator() else cores()
    return [Stride(np.int32(index), np.int32(count)) for index in range(count)]


class Chunked(NamedTuple):
    """Arrays whose first axis counts chunks, and how many chunks are in use."""

    arrays: Any
    used: Any

    @classmethod
    def of(cls, *arrays: np.ndarray) -> "Chunked":
        """The table without padding."""
        return cls(arrays, np.int32(len(arrays[0])))

    def padded(self, length: int) -> "Chunked":
        """The table with room for `length` chunks."""
        return Chunked(tuple(with_zeros(array, length) for array in self.arrays), self.used)

    def fold(
        self, step: Callable[..., T], state: T, part: Stride | None = None, *, reverse: bool = False
    ) -> T:
        """`state = step(state, number, *chunk)` for each chunk of a part, or of the whole."""
        first, stride = part or Stride()

        def body(turn: Any, state: T) -> T:
            number = self.used - 1 - turn if reverse else first + turn * stride
            return step(state, number, *(rows(array, number) for array in self.arrays))

        return jax.lax.fori_loop(
            np.int32(0), jax.lax.div(self.used - first + stride - 1, stride), body, state
        )


def rows(array: Any, numbers: Any) -> Any:
    """`array[numbers]`, for numbers from 0 that are known to be in range."""
    if not numbers.ndim:
        return jax.lax.dynamic_index_in_dim(array, numbers, keepdims=False, allow_negative_indices=False)
    return array.at[numbers].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_rows(array: Any, numbers: Any, values: Any) -> Any:
    """The array with values added to those rows."""
    return array.at[numbers].add(values, mode="promise_in_bounds", wrap_negative_indices=False)


class Shared:
    """A function of a part and further arguments, with static keywords. Each part is run by one thread."""

    def __init__(self, function: Callable[..., Any], *static: str) -> None:
        self.function = function
        self.program = jit(function, static_argnames=static, compiler_options=xla.ONE_CORE)

    def each(self, shares: Sequence[Any], *arguments: Any, **static: Any) -> list[Any]:
        """The result for each share."""
        if any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves((shares, arguments))):
            return [self.function(share, *arguments, **static) for share in shares]
        return list(
            in_threads(lambda share: jax.block_until_ready(self.program(share, *arguments, **static)), shares)
        )

    def total(self, shares: Sequence[Any], *arguments: Any, **static: Any) -> Any:
        """The sum of those results. A single one stays on its device."""
        results = self.each(shares, *arguments, **static)
        return results[0] if len(results) == 1 else reduce(operator.add, map(np.asarray, results))
