"""The smooth map that evens out skewed columns."""

import dataclasses
from typing import Any

import numpy as np

from rbfjax._runtime.precision import namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax.pipeline.chain import Formula
from rbfjax.records import storable


@storable("pipeline.Warp")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Warp(Formula):
    """u = (1 − s) z + s (asinh(z/2) + gain · rank(z)), for each column of standardized inputs z.

    The strength s is 0 for columns that are about uniform or normal, or have two values, and 1 for heavily
    skewed ones. The map is smooth and increasing, and never saturates.
    """

    strength: Any  # (bent,)
    gain: Any  # (bent,)
    knots: Any  # (knots, bent)
    widths: Any  # (knots, bent)
    bent: Any  # The columns whose strength is not 0. The others cost nothing.
    places: Any  # Where each column's result lies in the concatenation of z and the bent columns.

    def __call__(self, z: Any) -> Any:
        xp = namespace(z, self.bent)
        part = xp.take(z, self.bent, axis=-1)
        even = xp.arcsinh(part / 2) + self.gain * smooth_rank(part, self.knots, self.widths)
        both = xp.concatenate([z, (1 - self.strength) * part + self.strength * even], axis=-1)
        return xp.take(both, self.places, axis=-1)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.places)

    def inverse(self, u: np.ndarray) -> np.ndarray:
        """The z that maps to u, by bisection on asinh z."""
        middle = np.zeros(u.shape)
        for half in 64 * 0.5 ** np.arange(1, 56):
            middle += np.where(self(np.sinh(middle)) < u, half, -half)
        return np.sinh(middle)

    def slope(self, z: np.ndarray, step: float = 1e-6) -> np.ndarray:
        """du/dz, by central differences."""
        step = step * np.maximum(1, np.abs(z))
        return (self(z + step) - self(z - step)) / (2 * step)

    def apply_in_bulk(self, z: np.ndarray) -> np.ndarray:
        """The warp as float32, a block of rows at a time."""
        u = np.empty(z.shape, np.float32)
        for start in range(0, len(u), 1024):
            u[start : start + 1024] = self(z[start : start + 1024])
        return u


def smooth_rank(z: Any, knots: Any, widths: Any) -> Any:
    """meanₖ tanh((z − knotₖ) / widthₖ): a smoothed distribution function, from −1 to 1."""
    return namespace(z).tanh((z[..., None, :] - knots) / widths).mean(axis=-2)
