"""Training rows as the classical designs take them, and Gaussian units on those rows as NumPy."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rbfjax import validation
from rbfjax._runtime.padding import pad_rows, padded_size
from rbfjax._runtime.precision import in_numpy
from rbfjax._runtime.threads import in_threads
from rbfjax.basis import Basis, map_tiles, squared_distances, units
from rbfjax.data import repeats
from rbfjax.data.names import column_names
from rbfjax.pipeline import deviations

_GAP_SAMPLE = 128
_BLOCK = 2**19


class TrainingSet(NamedTuple):
    """Checked training data. A spread s means s · scales in the units of `x`."""

    x: np.ndarray
    y: np.ndarray  # (rows, outputs)
    weight: np.ndarray
    scales: np.ndarray  # (1, features), or (1, 1) for raw distances
    output_shape: tuple[int, ...]
    columns: tuple[str, ...] | None

    @property
    def standardized(self) -> np.ndarray:
        """The inputs, centered and divided by their scales."""
        shifted = self.x - self.x[0]  # Exact, whatever the offset.
        return (shifted - shifted.mean(axis=0)) / self.scales

    def restore(self, standardized: Any) -> np.ndarray:
        """Points given like `standardized`, in the units of `x`."""
        return np.asarray(standardized) * self.scales + self.x.mean(axis=0)

    def centered(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Columns whose plain least squares is the weighted fit with a bias, and their means."""
        means = columns[0] + np.average(columns - columns[0], 0, self.weight)  # Exact for a constant.
        return (columns - means) * np.sqrt(self.weight)[:, None], means

    def take(self, indices: np.ndarray) -> "TrainingSet":
        """Some of the rows."""
        return self._replace(x=self.x[indices], y=self.y[indices], weight=self.weight[indices])

    def padded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x, y and weight, with rows of weight 0 up to one of a few sizes."""
        size = shared_size(len(self.x))
        return pad_rows(self.x, size), pad_rows(self.y, size), np.pad(self.weight, (0, size - len(self.x)))


def shared_size(n: int) -> int:
    """The size to pad to, so that fits of about one size share a compiled program."""
    return padded_size(n, smallest=32, steps=1 if n < 256 else 8)


def read_rows(x: Any, y: Any, sample_weight: Any = None, *, rescale: bool) -> TrainingSet:
    """Validate once, and drop the rows of weight 0."""
    inputs = validation.as_matrix(x)
    if len(inputs) == 1 < inputs.shape[1] and np.shape(y)[-1:] == inputs.shape[1:] and np.ndim(y) < 3:
        raise ValueError(
            f"x is one row of {inputs.shape[1]}. Rows are samples, unlike in MATLAB: pass x.T, y.T."
        )
    targets = validation.as_targets(y, len(inputs))
    weight = validation.as_weights(sample_weight, len(inputs))
    scales = deviations(inputs, weight)[None] if rescale else np.ones((1, 1))
    rows = TrainingSet(
        inputs,
        targets.reshape(len(inputs), -1),
        weight,
        scales,
        targets.shape[1:],
        column_names(x),
    )
    return rows if weight.all() else rows.take(np.flatnonzero(weight))


def merge_copies(rows: TrainingSet) -> TrainingSet:
    """The rows with each set of copies replaced by one row of their mean target and total weight."""
    first, groups = repeats.distinct(repeats.copy_groups(rows.x, rows.y)[:, None])
    if len(first) == len(groups):
        return rows
    y, weight = repeats.means(groups, rows.y, rows.weight), np.bincount(groups, rows.weight)
    return rows.take(first)._replace(y=y, weight=weight)


def one_number(name: str, value: Any, *, zero: bool = False) -> None:
    """Refuse a setting unless it is a single number above zero (or at zero, if `zero`)."""
    if np.ndim(value):
        raise ValueError(f"{name} must be one number, not a list.")
    validation.positive(name, value, zero=zero)


def limit_centers(wanted: int | None, available: int, default: int, name: str = "n_centers") -> int:
    """The number of centers asked for, or `default`, cut down to the number of distinct inputs."""
    if wanted is not None and validation.count(name, wanted) > available:
        validation.warn(
            f"There are only {available} distinct inputs, so {name} is reduced from {wanted} to {available}."
        )
    return min(default if wanted is None else wanted, available)


def gaussians(centers: np.ndarray, spreads: Any) -> Basis:
    """A Gaussian basis held as NumPy. `spreads` has shape (1 or centers, 1 or features)."""
    return Basis(centers, np.log(spreads))  # type: ignore[arg-type]


def pad_basis(basis: Any) -> Basis:
    """The basis with masked units added, up to one of a few sizes."""
    m, size = len(basis.centers), shared_size(len(basis.centers))
    log_spreads = basis.log_spreads if len(basis.log_spreads) == 1 else pad_rows(basis.log_spreads, size)
    return Basis(pad_rows(basis.centers, size), log_spreads, mask=1.0 * (np.arange(size) < m))  # type: ignore[arg-type]


def design(basis: Basis, x: np.ndarray) -> np.ndarray:
    """The units' outputs (rows, centers), filled in by blocks so that the matrix is held only once."""
    outputs, size = np.empty((len(x), len(basis.centers))), _BLOCK // max(len(basis.centers), 1) + 1

    def fill(start: int) -> None:
        outputs[start : start + size] = in_numpy(partial(map_tiles, units, basis), x[start : start + size])

    if len(x) > size:
        list(in_threads(fill, range(0, len(x), size)))
    elif outputs.size:
        fill(0)
    return outputs


def _nearest_other(basis: Basis, x: Any) -> Any:
    r2 = squared_distances(basis, x)
    return np.min(r2, axis=1, where=r2 > 0, initial=np.inf)


def extent(x: np.ndarray) -> tuple[float, float]:
    """The median distance from a row to the nearest different one, and the diagonal of the rows' box.

    Both are 1 if all rows are equal.
    """
    diagonal = float(np.linalg.norm(np.ptp(x, axis=0)))
    if diagonal == 0:
        return 1.0, 1.0
    basis = dataclasses.replace(gaussians(x, [[1.0]]), distances="exact")
    sample = x[np.random.default_rng(0).permutation(len(x))[:_GAP_SAMPLE]]
    gaps = in_numpy(partial(map_tiles, _nearest_other, basis), sample)
    return float(np.sqrt(np.median(gaps))), diagonal
