"""JAX's loops and indexed reductions, which within `precision.in_numpy` run in Python and NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rbfjax._runtime.deferred import jax
from rbfjax._runtime.precision import is_numpy


def scan(step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, values: Any) -> tuple[Any, Any]:
    """`jax.lax.scan` over one array."""
    if not is_numpy():
        return jax.lax.scan(step, carry, values)
    outputs = []
    for value in values:
        carry, output = step(carry, value)
        outputs.append(output)
    return carry, jax.tree.map(lambda *leaves: np.array(leaves), *outputs)


def while_loop(goes_on: Callable[[Any], Any], step: Callable[[Any], Any], state: Any) -> Any:
    """`jax.lax.while_loop`."""
    if not is_numpy():
        return jax.lax.while_loop(goes_on, step, state)
    while goes_on(state):
        state = step(state)
    return state


def largest(values: Any, count: int) -> Any:
    """The `count` largest values in each row, in falling order."""
    return np.sort(values)[:, : -count - 1 : -1] if is_numpy() else jax.lax.top_k(values, count)[0]


def segment_sum(values: Any, segments: Any, count: int) -> Any:
    """`jax.ops.segment_sum` of a vector or of a matrix's rows."""
    if not is_numpy():
        return jax.ops.segment_sum(values, segments, count)
    sums = [np.bincount(segments, column, count) for column in np.atleast_2d(values.T)]
    return np.array(sums, values.dtype).T.reshape(count, *values.shape[1:])
