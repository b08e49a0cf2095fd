"""The pure form of this package's models: scalings and networks, applied one after another."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.padding import call_padded
from rbfjax._runtime.precision import in_float64
from rbfjax.records import storable
from rbfjax.training.supervised import apply


@storable("neural.Scaling")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Scaling:
    """x ↦ (x − origin) · gain + level, column by column. A constant column has gain 0, and so no effect."""

    origin: np.ndarray
    gain: np.ndarray
    level: np.ndarray

    def __call__(self, x: Any) -> Any:
        return (x - self.origin) * self.gain + self.level

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.origin)

    @property
    def inverse(self) -> "Scaling":
        """The way back. A constant column gets its constant."""
        return Scaling(self.level, _reciprocal(self.gain), self.origin)

    @property
    def unit(self) -> float:
        """What a scaled squared error of 1 is in the units of the widest column."""
        return float(self.inverse.gain.max() ** 2) or 1.0


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


def by_range(x: np.ndarray) -> Scaling:
    """The scaling of each column to [−1, 1]."""
    half = np.ptp(x, axis=0) / 2
    return Scaling(x.min(axis=0) + half, _reciprocal(half), np.zeros_like(half))


def by_deviation(x: np.ndarray) -> Scaling:
    """The scaling of each column to mean 0 and standard deviation 1."""
    shifted = x - x[0]  # Makes a constant column's mean and deviation exact.
    return Scaling(x[0] + shifted.mean(axis=0), _reciprocal(shifted.std(axis=0)), np.zeros_like(x[0]))


@storable("neural.Chain")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Chain:
    """A callable pytree that passes rows through its stages. With `vector`, it returns shape (rows,)."""

    stages: tuple[Any, ...]
    vector: bool = dataclasses.field(default=False, metadata={"static": True})

    def __call__(self, x: Any) -> Array:
        if jnp.ndim(x) < 2:  # As in `rbfjax.predict`: one sample, unless there is one feature.
            outputs = self(x.reshape(-1, self.stages[0].width))
            return outputs if jnp.ndim(x) and self.stages[0].width == 1 else outputs[0]
        for stage in self.stages:
            x = apply(stage, x)
        return x[:, 0] if self.vector else x


_apply = jit(apply)


def evaluate(function: Any, x: np.ndarray) -> np.ndarray:
    """A network's or a callable pytree's outputs for any number of rows, in double precision."""
    return in_float64(call_padded, lambda rows: _apply(function, rows), x)
