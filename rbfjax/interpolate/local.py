"""Many small problems at once, for the methods that fit each neighborhood by itself."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from rbfjax._runtime.padding import pad_rows
from rbfjax._runtime.pytrees import map_arrays
from rbfjax._runtime.threads import cores, in_threads
from rbfjax.interpolate import anchored, surface
from rbfjax.interpolate.surface import Problem, Solved

T = TypeVar("T")

# Matrix entries that are built and solved together, and the total that repays a compilation.
_CHUNK = 2**16
_COMPILED_CHUNK = 2**19
_LARGE_JOB = 2**23
# Sites that one thread holds at once, and the rows that repay starting threads.
_BLOCK = 2**17
_FEW_ROWS = 512


def join(parts: list[T]) -> T:
    """Concatenate pytrees of rows. Scalars are common to all parts."""
    if len(parts) == 1:
        return parts[0]
    return map_arrays(lambda *arrays: np.concatenate(arrays), *parts)


def map_blocks(function: Callable[[np.ndarray], T], rows: np.ndarray, width: int) -> T:
    """`function(rows)` in blocks, on every core: LAPACK gives a small matrix only one.

    `width` is about how many sites each row brings with it.
    """
    if len(rows) < _FEW_ROWS:
        return function(rows)

    def run(block: np.ndarray) -> T:
        with np.errstate(all="ignore"):
            return function(block)

    # With two threads to a core, one searches while the other waits for XLA.
    threads = min(2 * cores(), 2 * len(rows) // _FEW_ROWS)
    rounds = -(-len(rows) * width // (_BLOCK * threads))
    return join(list(in_threads(run, np.array_split(rows, min(rounds * threads, len(rows))), threads)))


def map_nearby(function: Callable[[np.ndarray], T], x: np.ndarray, width: int) -> T:
    """`function(x)` in blocks of nearby points, which share neighborhoods and cache lines."""
    if len(x) < _FEW_ROWS:
        return function(x)
    from scipy.spatial import KDTree

    order = KDTree(x, leafsize=64, balanced_tree=False, compact_nodes=False).indices
    places = np.empty_like(order)
    places[order] = np.arange(len(x))
    return map_arrays(lambda a: a[places], map_blocks(function, x[order], width))


def is_large(count: int, size: int) -> bool:
    """Whether `count` problems of `size` sites are worth compiling for."""
    return count * size**2 > _LARGE_JOB


def solve(problem: Problem, members: np.ndarray, *, compiled: bool) -> Solved:
    """The batch of surfaces through the sites that each row of `members` lists, and their worst misses."""
    step = max(1, (_COMPILED_CHUNK if compiled else _CHUNK) // members.shape[1] ** 2)
    parts = []
    for start in range(0, max(len(members), 1), step):
        chunk = members[start : start + step]
        solved = anchored.solve(problem.take(pad_rows(chunk, step)), len(chunk)) if compiled else None
        solved = solved or surface.solve(problem.take(chunk))
        parts.append(solved._replace(misses=solved.misses.max(axis=1)))
    return join(parts)
