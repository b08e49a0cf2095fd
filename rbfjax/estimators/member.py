"""One member of the ensemble: groups of units are added for as long as its held-out rows gain from them."""

from typing import NamedTuple

import jax
import numpy as np

from rbfjax.basis import Basis
from rbfjax.estimators.linear import gram
from rbfjax.estimators.stage import TILE, Pool, Schedule, learn_units, tile_units
from rbfjax.kernels import Kernel
from rbfjax.padding import padded_size

# The ridge is this multiple of the noise variance: the inverse of a prior variance for the weights.
_PRIOR = 1.0
# Another group of units is tried only after one that removed this share of the held-out error.
_WORTHWHILE = 0.08
_PULL = 0.03
_PATIENCE = 20
_NARROWING = 0.3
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


class Member(NamedTuple):
    """A fitted network as arrays, and how it did on the rows that it held out."""

    centers: np.ndarray
    log_spreads: np.ndarray
    solution: np.ndarray  # the bias, the tail and the units' weights, with a column for each output
    held_out: np.ndarray
    curve: np.ndarray  # the training and validation errors at each step


class _Readout(NamedTuple):
    from_training: np.ndarray
    from_all: np.ndarray
    error: float


def padded_width(d: int) -> int:
    """The number of columns that the program sees."""
    return padded_size(d, smallest=32, steps=1 if d <= 64 else 2)


def fit_member(
    u: np.ndarray, y: np.ndarray, weight: np.ndarray, held: int, recipe: Recipe, rng: np.random.Generator
) -> Member:
    """Fit shuffled rows, of which the first `held` only judge the fit until the final solve."""
    d, k, m = u.shape[1], y.shape[1], recipe.n_centers
    tail = u if recipe.tail_ridge is not None else u[:, :0]
    design = np.concatenate([y, np.ones((len(u), 1)), tail], axis=1, dtype=np.float32)
    fixed = np.r_[1e-9, np.full(tail.shape[1], recipe.tail_ridge, float)]
    readout = _solve(design, weight, held, k, fixed, 1.0)
    padded, groups, curves = _pad(u, len(u), padded_width(d)), [], []

    for _ in range(recipe.groups):
        residuals = y - design[:, k:] @ readout.from_training.astype(np.float32)
        basis, curve = _learn(padded, residuals, weight, held, recipe, readout.error, bool(groups), rng)
        wider = np.concatenate([design, _outputs(basis, padded)[:, :m]], axis=1)
        trial = _solve(wider, weight, held, k, fixed, readout.error)
        gain = 1 - trial.error / readout.error
        if gain > 0 or not groups:
            design, readout = wider, trial
            groups.append((basis.centers[:m, :d], basis.log_spreads[:m, :d]))
            curves.append(curve)
        if gain < _WORTHWHILE:
            break
    centers, log_spreads = map(np.concatenate, zip(*groups, strict=True))
    held_out = design[:held, k:] @ readout.from_training
    return Member(centers, log_spreads, readout.from_all, held_out, np.concatenate(curves))


def _pad(a: np.ndarray, rows: int, columns: int) -> np.ndarray:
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
    penalty = np.where(np.arange(slots) < recipe.n_centers, _PRIOR * noise + 1e-4, 1e20)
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


def _learn(
    u: np.ndarray,
    residuals: np.ndarray,
    weight: np.ndarray,
    held: int,
    recipe: Recipe,
    noise: float,
    later: bool,
    rng: np.random.Generator,
) -> tuple[Basis, np.ndarray]:
    """A new group of units for the residuals, and its learning curve."""
    (n, width), k = u.shape, residuals.shape[1]
    training = held + rng.permutation(n - held)[:_TRAINING_ROWS]
    y = _pad(residuals / np.sqrt(noise * k), n, 1 if k == 1 else padded_size(k, smallest=16))
    pool = _pool(u, y, weight, np.arange(held or n)[:_JUDGING_ROWS], training)

    slots, starts = padded_size(recipe.n_centers, smallest=64, steps=2), training
    shared = _pad(recipe.log_spreads[None], 1, width)[0]
    if later:
        # Later units start narrower, on rows drawn in proportion to their errors.
        urgency = np.abs(residuals[training]).sum(axis=1) / rng.exponential(size=len(training))
        starts, shared = training[np.argsort(-urgency)], shared - _NARROWING
    schedule = _schedule(recipe, slots, noise, len(training))
    stage = jax.device_get(learn_units(u[np.resize(starts, slots)], shared, pool, schedule, recipe.kernel))
    curve = noise * np.column_stack([stage.training, stage.validation])
    basis = Basis(stage.centers, stage.log_spreads, kernel=recipe.kernel, distances="product")
    return basis, curve[~np.isnan(curve[:, 0])]


def _outputs(basis: Basis, u: np.ndarray) -> np.ndarray:
    size = 2 * TILE
    tiles = [tile_units(basis, _pad(u[at : at + size], size, u.shape[1])) for at in range(0, len(u), size)]
    return np.concatenate(tiles)[: len(u)]


def _solve(
    design: np.ndarray, weight: np.ndarray, held: int, k: int, fixed: np.ndarray, noise: float
) -> _Readout:
    """Regress the first `k` columns on the others, with a ridge on the units that follows the noise."""
    training = gram(design[held:], weight[held:])
    judging = gram(design[:held], weight[:held]) if held else training

    def solution(sums: np.ndarray, noise: float) -> np.ndarray:
        ridges = np.r_[fixed, np.full(len(sums) - k - len(fixed), _PRIOR * noise)]
        return np.linalg.solve(sums[k:, k:] + np.diag(ridges + 1e-11 * np.diag(sums)[k:]), sums[k:, :k])

    for _ in range(12):
        used, weights = noise, solution(training, noise)
        contrast = np.r_[np.eye(k), -weights]
        noise = max(float(np.sum(contrast * (judging @ contrast)) / (k * judging[k, k])), 1e-9)
        if noise > used / 2:
            break
    return _Readout(weights, solution(training + judging, used) if held else weights, noise)
