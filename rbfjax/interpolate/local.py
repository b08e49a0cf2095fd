"""Many small problems at once, for the methods that fit each neighborhood by itself."""

import dataclasses
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rbfjax import kernels
from rbfjax.interpolate import surface
from rbfjax.interpolate.surface import Problem, Solved
from rbfjax.interpolate.tail import Tail, box_tail, product
from rbfjax.padding import pad_rows

T = TypeVar("T")

# Matrix entries that are built and solved together, and the total that repays a compilation.
_CHUNK = 2**18
_LARGE_JOB = 2**21
_BLOCK_ROWS = 2**12


def join(parts: list[T]) -> T:
    """Concatenate pytrees of rows. Scalars are common to all parts."""
    if len(parts) == 1:
        return parts[0]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays) if np.ndim(arrays[0]) else arrays[0], *parts)


def map_blocks(function: Callable[[np.ndarray], T], rows: np.ndarray) -> T:
    """`function(rows)` in blocks, on every core: LAPACK gives a small matrix only one."""
    count = 2 * -(-len(rows) // (2 * _BLOCK_ROWS))
    if len(rows) < 512:
        return function(rows)

    def run(block: np.ndarray) -> T:
        with jax.enable_x64(), np.errstate(all="ignore"):  # Neither setting reaches a new thread.
            return function(block)

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        return join(list(pool.map(run, np.array_split(rows, count))))


def is_large(count: int, size: int) -> bool:
    """Whether `count` problems of `size` sites are worth compiling for."""
    return count * size**2 > _LARGE_JOB


def solve(problem: Problem, members: np.ndarray, *, compiled: bool) -> Solved:
    """The batch of surfaces through the sites that each row of `members` lists, and their worst misses."""
    step = max(1, _CHUNK // members.shape[1] ** 2)
    parts = []
    for start in range(0, len(members), step):
        chunk = members[start : start + step]
        solved = _solve_compiled(problem, chunk, step) if compiled else None
        solved = solved or surface.solve(problem.take(chunk))
        parts.append(solved._replace(misses=solved.misses.max(axis=1)))
    return join(parts)


def _solve_compiled(problem: Problem, members: np.ndarray, size: int) -> Solved | None:
    """Build with XLA and solve with NumPy, the faster at each. None if a tail needs choosing with care."""
    built = _build(problem.take(pad_rows(members, size)))
    tail, matrix, clear = jax.tree.map(lambda a: np.asarray(a)[: len(members)], built)
    if not clear.all():
        return None
    batch = problem.take(members)
    return surface.solve_system(batch, tail, matrix, surface.right_sides(batch.values, matrix.shape[-1]))


@jax.jit
def _build(batch: Problem) -> tuple[Tail, Array, Array]:
    tail = box_tail(batch.sites, batch.degree)
    terms = tail(batch.sites)
    pivots = jnp.linalg.diagonal(jnp.linalg.cholesky(product(terms.mT, terms) / terms.shape[1]))
    units = dataclasses.replace(batch, kernel=_THIN_PLATE) if batch.kernel is kernels.thin_plate else batch
    matrix = surface.bordered(batch, surface.kernel_matrix(units, batch.sites), terms)
    return tail, matrix, jnp.all(pivots > 1e-3, axis=1)


def _log(v: Any) -> Array:
    """ln v to rounding error, for v ≥ 0 in float64; finite at 0. XLA vectorizes this, and not its own.

    With v = 2ᵏ m and m within √2 of 1, ln v = k ln 2 + 2 artanh((m − 1) / (m + 1)).
    """
    bits = v.view(jnp.int64)
    k = (bits - int(np.float64(math.sqrt(0.5)).view(np.int64))) >> 52
    m = (bits - (k << 52)).view(jnp.float64)
    s = (m - 1) / (m + 1)
    series = reduce(lambda total, power: total * (s * s) + 2 / power, range(17, 0, -2), 2 / 19)
    return k.astype(jnp.int32) * np.float64(math.log(2)) + s * series


_THIN_PLATE = dataclasses.replace(kernels.thin_plate, profile=lambda r2: 0.5 * r2 * _log(r2))
