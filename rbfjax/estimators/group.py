"""Learn one group of units: put NumPy rows into the shapes of the compiled program, and run it."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from rbfjax._runtime.padding import padded_size
from rbfjax.basis import Basis
from rbfjax.estimators.stage import TILE, Pool, Schedule, learn_units, tile_units
from rbfjax.kernels import Kernel

FEW_CENTERS = 16
"""With no more units than this, where each one starts matters."""

_PULL = 0.03
_PATIENCE = 20
_NARROWING = 0.3  # of the log spreads at which groups after the first start
_STEPS_PER_TILE = 15
_MOST_ADDED_TILES = 4
# The most rows that one group trains on, and that choose its best step. Together they fill the pool.
_TRAINING_ROWS = 126 * TILE
_JUDGING_ROWS = 2 * TILE
_POOL_NUMBERS = 2**21


class Recipe(NamedTuple):
    """What all members share."""

    kernel: Kernel
    steps: int
    n_centers: int  # in each group
    groups: int  # at most
    log_spreads: np.ndarray  # where the shared spreads start
    tail_ridge: float | None  # None for no linear tail


class Group(NamedTuple):
    """Padded units, and the training and validation errors at each step that led to them."""

    basis: Any
    curve: np.ndarray

    def widened(self, factor: float) -> "Group":
        """The same units with their spreads multiplied."""
        log_spreads = self.basis.log_spreads + np.log(factor, dtype=np.float32)
        return self._replace(basis=dataclasses.replace(self.basis, log_spreads=log_spreads))


def padded_width(d: int) -> int:
    """The number of columns that the program sees."""
    return padded_size(d, smallest=32, steps=1 if d <= 64 else 2)


def pad(a: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The matrix in float32, with zeros added up to this shape."""
    padded = np.zeros((rows, columns), np.float32)
    padded[: len(a), : a.shape[1]] = a
    return padded


def _pool(u: np.ndarray, y: np.ndarray, weight: np.ndarray, held: np.ndarray, training: np.ndarray) -> Pool:
    """Deal rows evenly into tiles. The held-out weights add up to 1, so that their error is a mean."""
    held_tiles, training_tiles = (-(-len(rows) // TILE) for rows in (held, training))
    capacity = max(_POOL_NUMBERS // (TILE * u.shape[1]), padded_size(held_tiles + training_tiles, smallest=2))
    rows = np.r_[held, training]
    place = np.r_[np.arange(len(held)), np.arange(len(training))]
    tiles = np.where(np.arange(len(rows)) < len(held), held_tiles, training_tiles)
    slot, tile = np.divmod(place, tiles)
    tile[len(held) :] += held_tiles

    def dealt(values: np.ndarray) -> np.ndarray:
        pool = np.zeros((capacity, TILE, *values.shape[1:]), np.float32)
        pool[tile, slot] = values
        return pool

    weights = np.r_[weight[held] / weight[held].sum(), weight[training]]
    return Pool(
        dealt(u[rows]), dealt(y[rows]), dealt(weights), np.int32(held_tiles), np.int32(training_tiles)
    )


def _schedule(recipe: Recipe, slots: int, noise: float, rows: int) -> Schedule:
    # An enormous ridge turns off the units that only pad.
    penalty = np.where(np.arange(slots) < recipe.n_centers, noise + 1e-4, 1e20)
    # Rough gradients do for the first steps. The batch grows as the descent settles.
    smallest = max(2, 8 * recipe.n_centers // TILE)
    growth = np.minimum(np.arange(recipe.steps + 1) // _STEPS_PER_TILE, _MOST_ADDED_TILES)
    batch_tiles = np.minimum(smallest + growth, -(-rows // TILE))
    # Few held-out rows give a noisy curve, and their steps are cheap.
    patience = _PATIENCE if rows > smallest * TILE else 2 * _PATIENCE
    # A prior weighs less against more rows.
    pull = _PULL * min(1, 1000 / rows)
    return Schedule(
        penalty.astype(np.float32), np.float32(pull), np.int32(patience), batch_tiles.astype(np.int32)
    )


def learn_group(
    u: np.ndarray,
    residuals: np.ndarray,
    weight: np.ndarray,
    held: int,
    recipe: Recipe,
    noise: float,
    later: bool,
    rng: np.random.Generator,
) -> Group:
    """A new group of units for the residuals, whose held-out mean square is `noise`."""
    (n, width), k = u.shape, residuals.shape[1]
    training = held + rng.permutation(n - held)[:_TRAINING_ROWS]
    y = pad(residuals / np.sqrt(noise * k), n, 1 if k == 1 else padded_size(k, smallest=16))
    pool = _pool(u, y, weight, np.arange(held or n)[:_JUDGING_ROWS], training)

    slots, starts = padded_size(recipe.n_centers, smallest=64, steps=2), training
    shared = pad(recipe.log_spreads[None] - (_NARROWING if later else 0), 1, width)[0]
    if later or recipe.n_centers <= FEW_CENTERS:
        # Draw rows in proportion to their errors.
        urgency = np.abs(residuals[training]).sum(axis=1) / rng.exponential(size=len(training))
        starts = training[np.argsort(-urgency)]
    schedule = _schedule(recipe, slots, noise, len(training))
    stage = jax.device_get(learn_units(u[np.resize(starts, slots)], shared, pool, schedule, recipe.kernel))
    curve = noise * np.column_stack([stage.training, stage.validation])
    basis = Basis(stage.centers, stage.log_spreads, kernel=recipe.kernel, distances="product")
    return Group(basis, curve[~np.isnan(curve[:, 0])])


def group_outputs(basis: Basis, u: np.ndarray) -> np.ndarray:
    """The units' outputs, from tiles of one shape."""
    size = 2 * TILE
    tiles = [tile_units(basis, pad(u[at : at + size], size, u.shape[1])) for at in range(0, len(u), size)]
    return np.concatenate(tiles)[: len(u)]
