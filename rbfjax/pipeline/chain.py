"""Stages one after another, and how a chain is evaluated for a front door."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from rbfjax import mlp
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, jax
from rbfjax._runtime.padding import call_padded
from rbfjax._runtime.precision import as_float, dot, fresh_views, in_numpy, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.threads import in_threads, on_accelerator
from rbfjax.records import storable

_SLOPES_REACH = 4
_NUMPY_ROWS = 2**13  # that a thread takes at a time
_WORTH_COMPILING = 2**22  # rows × units

_call = jit(lambda chain, x: chain(x))
# Kept outside the chains, which must not change when they predict, nor pickle float64 JAX arrays.
_on_device: WeakKeyDictionary["Chain", "Chain"] = WeakKeyDictionary()


class Formula:
    """A stage that is written for NumPy's arrays and JAX's alike."""

    suits_numpy = True


@storable("pipeline.Chain")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Chain:
    """Stages applied one after another. With `vector`, a single column of outputs loses its axis.

    The last axis of `x` is the features, after any leading axes. For one feature it may be left out.
    """

    stages: tuple[Any, ...]
    vector: bool = dataclasses.field(default=False, metadata={"static": True})

    def __call__(self, x: Any) -> Any:
        x, width = x if isinstance(x, Array) else np.asarray(x), self.width
        if x.ndim != 2 or x.shape[1] != width:
            if x.shape[-1:] != (width,) and (width != 1 or x.ndim > 1):
                raise ValueError(f"x has shape {x.shape}, but its last axis must hold {width} features.")
            leading = x.shape[:-1] if x.shape[-1:] == (width,) else x.shape
            outputs = self(x.reshape(-1, width))
            return outputs if len(leading) == 1 else outputs.reshape(leading + outputs.shape[1:])
        for stage in fresh_views(self.stages):
            x = stage(x)
        return x[:, 0] if self.vector else x

    def __getitem__(self, part: slice) -> "Chain":
        return Chain(self.stages[part], self.vector and part.stop is None)

    @property
    def width(self) -> int:
        """The number of features."""
        first = self.stages[0]
        if isinstance(first, mlp.MLP):
            return len(first.weights[0])
        return first.basis.centers.shape[1] if hasattr(first, "basis") else first.width

    @property
    def suits_numpy(self) -> bool:
        """Whether every stage computes without JAX, which then need not be imported nor compile."""
        return all(getattr(stage, "suits_numpy", False) for stage in self.stages)

    def _numpy_is_sooner(self, n_rows: int) -> bool:
        """It follows from the sizes alone, so that any process gives the same bits.

        A stage's `dense_units` are those that every row meets, in sums that JAX takes many times as fast.
        """
        small = n_rows * sum(getattr(stage, "dense_units", 0) for stage in self.stages) <= _WORTH_COMPILING
        return small and self.suits_numpy and (n_rows <= _NUMPY_ROWS or not on_accelerator())

    def evaluate(self, x: np.ndarray, function: Callable[["Chain", Any], Any] = _call) -> Any:
        """The outputs, or a jitted `function(chain, x)`, for any number of rows, as float64 NumPy."""
        if function is _call and self._numpy_is_sooner(len(x)):
            if len(x) <= _NUMPY_ROWS:
                return in_numpy(self, x)
            parts = np.array_split(x, -(-len(x) // _NUMPY_ROWS))
            return np.concatenate(list(in_threads(partial(in_numpy, self), parts)))
        with jax.enable_x64():
            if (held := _on_device.get(self)) is None:
                held = _on_device[self] = jax.device_put(fresh_views(self))
            return call_padded(partial(function, held), x)


@storable("pipeline.Skip")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Skip:
    """x ↦ inner(x) + x · slopes, with x `fenced` by any limits. The slopes are followed further out."""

    inner: Chain
    slopes: Any
    limits: Any = None

    def __call__(self, x: Any) -> Array:
        x = as_float(x)
        if self.limits is None:
            return self.inner(x) + dot(x, self.slopes)
        return self.inner(fenced(x, self.limits)) + dot(fenced(x, _SLOPES_REACH * self.limits), self.slopes)

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.slopes)

    @property
    def suits_numpy(self) -> bool:
        """As for a `Chain`."""
        return self.inner.suits_numpy


def fenced(x: Any, limits: Any) -> Any:
    """x between each column's lower and upper limit. Beyond them it levels off smoothly, within 1."""
    inside = namespace(x, limits).clip(x, limits[0], limits[1])
    return inside + namespace(inside).tanh(x - inside)
