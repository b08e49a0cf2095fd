"""One member of the ensemble: groups of units are added for as long as its held-out rows gain from them."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rbfjax.estimators.group import FEW_CENTERS, Group, Recipe, group_outputs, learn_group, pad, padded_width
from rbfjax.estimators.linear import gram

# Another group of units is tried only after one that removed this share of the held-out error.
_WORTHWHILE = 0.08
# Under this held-out error, wider units and smaller ridges are tried, and kept if the error is clearly less.
_NOISELESS = 0.05
_CLEARLY_LESS = 0.7
_WIDENINGS = (2.5, 6.0, 15.0)
_MOST_HELD_TO_WIDEN = 500
_NO_RIDGE = 1e-9
_ROUNDING = 1e-12

_error = attrgetter("error")


class Member(NamedTuple):
    """A fitted network as arrays, and how it did on the rows that it held out."""

    centers: np.ndarray
    log_spreads: np.ndarray
    solution: np.ndarray  # the bias, the tail and the units' weights, with a column for each output
    held_out: np.ndarray
    curve: np.ndarray  # the training and validation errors at each step


class _Fit(NamedTuple):
    design: np.ndarray  # the targets, ones, the tail's inputs and the units' outputs
    groups: tuple[Group, ...]
    from_training: np.ndarray
    from_all: np.ndarray
    error: float  # held out


def fit_member(
    u: np.ndarray, y: np.ndarray, weight: np.ndarray, held: int, recipe: Recipe, rng: np.random.Generator
) -> Member:
    """Fit shuffled rows, of which the first `held` only judge the fit until the final solve."""
    d, k, m = u.shape[1], y.shape[1], recipe.n_centers
    tail = u if recipe.tail_ridge is not None else u[:, :0]
    tail_ridges = np.r_[_NO_RIDGE, np.full(tail.shape[1], recipe.tail_ridge, float)]
    padded = pad(u, len(u), padded_width(d))

    def extended(fit: _Fit, group: Group, ridge: float) -> _Fit:
        design = np.concatenate([fit.design, group_outputs(group.basis, padded)[:, :m]], axis=1)
        return _Fit(design, (*fit.groups, group), *_solve(design, weight, held, k, tail_ridges, ridge))

    def learned(fit: _Fit, targets: np.ndarray) -> _Fit:
        group = learn_group(padded, targets, weight, held, recipe, fit.error, bool(fit.groups), rng)
        plain = extended(fit, group, fit.error)
        if fit.groups or not 0 < held <= _MOST_HELD_TO_WIDEN or plain.error > _NOISELESS:
            return plain
        # A few rows without noise favor very flat units, whose weights the descent's float32 cannot solve.
        # Flatter units need larger weights, and so a smaller ridge.
        flat = min((extended(fit, group.widened(f), plain.error / f**4) for f in _WIDENINGS), key=_error)
        return flat if flat.error < _CLEARLY_LESS * plain.error else plain

    design = np.concatenate([y, np.ones((len(u), 1)), tail], axis=1, dtype=np.float32)
    fit = _Fit(design, (), *_solve(design, weight, held, k, tail_ridges, 1.0))
    for _ in range(recipe.groups):
        residuals = y - fit.design[:, k:] @ fit.from_training.astype(np.float32)
        # A few units easily land in a poor optimum, so they get several starts, with the tail and without.
        attempts = [residuals, y] * 2 if m <= FEW_CENTERS and held else [residuals]
        trial = min((learned(fit, targets) for targets in attempts), key=_error)
        gain = 1 - trial.error / fit.error
        fit = trial if gain > 0 or not fit.groups else fit
        if gain < _WORTHWHILE:
            break
    return Member(
        np.concatenate([group.basis.centers[:m, :d] for group in fit.groups]),
        np.concatenate([group.basis.log_spreads[:m, :d] for group in fit.groups]),
        fit.from_all,
        fit.design[:held, k:] @ fit.from_training,
        np.concatenate([group.curve for group in fit.groups]),
    )


def _solve(
    design: np.ndarray, weight: np.ndarray, held: int, k: int, tail_ridges: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Regress the first `k` columns on the others: from the training rows, from all, and the held-out error.

    The units' ridge is the noise variance, as for weights of prior variance 1, unless less is clearly better.
    """
    training = gram(design[held:], weight[held:])
    judging = gram(design[:held], weight[:held]) if held else training

    def solution(sums: np.ndarray, ridge: float) -> np.ndarray:
        ridges = np.r_[tail_ridges, np.full(len(sums) - k - len(tail_ridges), ridge)]
        return np.linalg.solve(sums[k:, k:] + np.diag(ridges + _ROUNDING * np.diag(sums)[k:]), sums[k:, :k])

    def judged(ridge: float) -> tuple[np.ndarray, float]:
        weights = solution(training, ridge)
        contrast = np.r_[np.eye(k), -weights]
        return weights, max(float(np.sum(contrast * (judging @ contrast)) / (k * judging[k, k])), _NO_RIDGE)

    ridge = noise
    weights, error = judged(ridge)
    while ridge > _NO_RIDGE:
        noisier = error > ridge / 2
        if noisier and error > _NOISELESS:
            break
        lower = ridge / 30 if noisier else error
        trial_weights, trial_error = judged(lower)
        if noisier and trial_error > _CLEARLY_LESS * error:
            break
        ridge, weights, error = lower, trial_weights, trial_error
    return weights, solution(training + judging, ridge) if held else weights, error
