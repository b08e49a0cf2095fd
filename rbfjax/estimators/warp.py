"""A smooth, increasing map of each input that evens out skewed columns and never saturates."""

import dataclasses
from typing import Any

import jax
import numpy as np

from rbfjax._runtime.precision import namespace
from rbfjax.records import storable

_KNOTS = 16
_SAMPLE_ROWS = 4096
# Correlations between a column and its ranks at which it is warped fully, and not at all.
_BENT_TO_STRAIGHT = (0.92, 0.98)


@storable("estimators.Warp")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Warp:
    """u = (1 − s) z + s (asinh(z/2) + rank(z)), for each column of standardized inputs z.

    rank(z) = gain · meanₖ tanh((z − knotₖ) / widthₖ) is a smoothed distribution function. The strength s is
    0 for columns that are about uniform or normal, or have two values, and 1 for heavily skewed ones.
    """

    strength: Any  # (bent,)
    gain: Any  # (bent,)
    knots: Any  # (knots, bent)
    widths: Any  # (knots, bent)
    bent: Any  # The columns whose strength is not 0. The others cost nothing.
    places: Any  # For each column, its place among all the columns followed by the bent ones.

    def __call__(self, z: Any) -> Any:
        """Warp rows of a NumPy or a JAX array."""
        xp = namespace(z, self.bent)
        part = xp.take(z, self.bent, axis=-1)
        even = xp.arcsinh(part / 2) + self.gain * _rank(part, self.knots, self.widths)
        both = xp.concatenate([z, (1 - self.strength) * part + self.strength * even], axis=-1)
        return xp.take(both, self.places, axis=-1)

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


def _rank(z: Any, knots: Any, widths: Any) -> Any:
    return namespace(z).tanh((z[..., None, :] - knots) / widths).mean(axis=-2)


def standardize(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scale the columns of `x` in place, and return their origins and their scales.

    A column gets mean 0 and deviation 1; or, if it has two values, a distance of 1 between them. A constant
    column gets an infinite scale, so that it is 0 whatever value it takes later.
    """
    low, span = x.min(axis=0), np.ptp(x, axis=0)
    x -= low
    x /= np.where(span > 0, span, 1)
    binary = ((x == 0) | (x == 1)).all(axis=0)
    mean = x.mean(axis=0)
    x -= mean
    deviation = np.where(binary, 1, np.sqrt(np.einsum("ij,ij->j", x, x) / len(x)))
    x /= deviation
    return low + span * mean, np.where(span > 0, span * deviation, np.inf)


def fit_warp(z: np.ndarray) -> Warp:
    """Put each column's knots on its quantiles, and bend it as far as it differs from its ranks."""
    sample = np.sort(z[:: -(-len(z) // _SAMPLE_ROWS)], axis=0)
    knots = sample[((np.arange(_KNOTS) + 0.5) / _KNOTS * len(sample)).astype(int)]
    strength, gain, widths = np.zeros(z.shape[1]), np.zeros(z.shape[1]), np.ones_like(knots)
    for index in np.flatnonzero((np.diff(sample, axis=0) > 0).sum(axis=0) > 1):
        column, own = sample[:, index], knots[:, index]
        distinct = np.unique([column[0], *own, column[-1]])
        # One wild value can squeeze all the knots together, so the least width follows their range.
        least = 1e-3 * min(np.ptp(own) or 1, 1)
        widths[:, index] = 0.75 * np.clip(np.interp(own, distinct, np.gradient(distinct)), least, 1)
        ranks = _rank(column[:, None], own[:, None], widths[:, [index]])[:, 0]
        strength[index] = np.interp(np.corrcoef(column, ranks)[0, 1], _BENT_TO_STRAIGHT, (1, 0))
        gain[index] = 0.5 / ranks.std()
    bent, places = np.flatnonzero(strength), np.arange(z.shape[1])
    places[bent] = z.shape[1] + np.arange(len(bent))
    return Warp(strength[bent], gain[bent], knots.take(bent, 1), widths.take(bent, 1), bent, places)
