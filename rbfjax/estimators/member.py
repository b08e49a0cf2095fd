"""One member of the ensemble: groups of units are added for as long as its held-out rows gain from them."""

from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rbfjax._runtime.factoring import on_default_device, solve
from rbfjax.estimators.group import Group, Recipe, group_outputs, learn_group
from rbfjax.estimators.linear import gram

# With no more units than this, where each one starts matters.
_FEW_CENTERS = 16
_NARROWING = 0.3  # of the log spreads at which groups after the first start
_BATCH_ROWS = 2048
# Another group of units is tried only after one that removed this share of the held-out error.
_WORTHWHILE = 0.08
# Under this held-out error, wider units and smaller ridges are tried, and kept if the error is clearly less.
_NOISELESS = 0.05
_CLEARLY_LESS = 0.7
_WIDENINGS = (2.5, 6.0, 15.0)
_MOST_HELD_TO_WIDEN = 500
_NO_RIDGE = 1e-9
_ROUNDING = 1e-12

_solved = on_default_device(solve)
_error = attrgetter("error")


class Outline(NamedTuple):
    """What the table sets for all members."""

    groups: int  # at most
    log_spreads: np.ndarray  # where the spreads start
    tail_ridge: float | None  # None for no linear tail


class Member(NamedTuple):
    """A fitted network as arrays, and how it did on the rows that it held out."""

    centers: np.ndarray
    log_spreads: np.ndarray
    solution: np.ndarray  # the bias, the tail and the units' weights, with a column for each output
    held_out: np.ndarray
    curve: np.ndarray  # the training and validation errors at each step


class _Candidate(NamedTuple):
    design: np.ndarray  # the targets, ones, the tail's inputs and the units' outputs
    groups: tuple[Group, ...]
    from_training: np.ndarray
    from_all: np.ndarray
    error: float  # held out


def fit_member(
    u: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    held: int,
    recipe: Recipe,
    outline: Outline,
    rng: np.random.Generator,
) -> Member:
    """Fit shuffled rows, of which the first `held` only judge the fit."""
    if recipe.loss.quadratic:
        return _by_least_squares(u, y, weight, held, recipe, outline, rng)
    # Only squared error has residuals for a later group to fit, so here all the units are learned together.
    d, m = u.shape[1], (recipe.n_centers or 0) * outline.groups
    network, curve = learn_group((u, y, weight), held, recipe._replace(n_centers=m), outline.log_spreads, rng)
    bias = network.bias - network.origin.astype(float) @ network.linear
    solution = np.vstack([bias, network.linear[:d], network.weights[:m]])
    hidden = group_outputs(network.basis, u[: held or 1])[:held, :m]
    outputs = np.hstack([np.ones((held, 1)), u[:held], hidden]) @ solution
    return Member(network.centers[:m, :d], network.basis.log_spreads[:m, :d], solution, outputs, curve)


def _by_least_squares(
    u: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    held: int,
    recipe: Recipe,
    outline: Outline,
    rng: np.random.Generator,
) -> Member:
    """Learn each group on the residuals, solve for all weights in float64, and at last on all the rows."""
    d, k, m = u.shape[1], y.shape[1], recipe.n_centers or 0
    tail = u if outline.tail_ridge is not None else u[:, :0]
    tail_ridges = np.r_[_NO_RIDGE, np.full(tail.shape[1], outline.tail_ridge, float)]
    regress = partial(_solve, weight=weight, held=held, k=k, tail_ridges=tail_ridges, given=recipe.ridge)

    def extended(fit: _Candidate, group: Group, ridge: float) -> _Candidate:
        design = np.concatenate([fit.design, group_outputs(group.network.basis, u)[:, :m]], axis=1)
        return _Candidate(design, (*fit.groups, group), *regress(design, ridge))

    def learned(fit: _Candidate, targets: np.ndarray) -> _Candidate:
        # The noise variance is the ridge for weights of prior variance 1, on each batch.
        ridge = (fit.error + 1e-4) * max(1, (len(u) - held) / _BATCH_ROWS)
        own = recipe._replace(ridge=ridge) if recipe.ridge is None else recipe
        log_spreads, by_error = (
            outline.log_spreads - _NARROWING * bool(fit.groups),
            bool(fit.groups) or m <= _FEW_CENTERS,
        )
        group = learn_group((u, targets, weight), held, own, log_spreads, rng, by_error=by_error)
        plain = extended(fit, group, fit.error)
        if fit.groups or not 0 < held <= _MOST_HELD_TO_WIDEN or plain.error > _NOISELESS:
            return plain
        # A few rows without noise favor very flat units, whose weights the descent's float32 cannot solve.
        # Flatter units need larger weights, and so a smaller ridge.
        flat = min((extended(fit, group.widened(f), plain.error / f**4) for f in _WIDENINGS), key=_error)
        return flat if flat.error < _CLEARLY_LESS * plain.error else plain

    design = np.concatenate([y, np.ones((len(u), 1)), tail], axis=1, dtype=np.float32)
    fit = _Candidate(design, (), *regress(design, 1.0))
    for _ in range(outline.groups):
        residuals = y - fit.design[:, k:] @ fit.from_training.astype(np.float32)
        # A few units easily land in a poor optimum, so they get several starts, with the tail and without.
        attempts = [residuals, y] * 2 if m <= _FEW_CENTERS and held else [residuals]
        trial = min((learned(fit, targets) for targets in attempts), key=_error)
        gain = 1 - trial.error / fit.error
        fit = trial if gain > 0 or not fit.groups else fit
        if gain < _WORTHWHILE:
            break
    return Member(
        np.concatenate([group.network.basis.centers[:m, :d] for group in fit.groups]),
        np.concatenate([group.network.basis.log_spreads[:m, :d] for group in fit.groups]),
        fit.from_all,
        fit.design[:held, k:] @ fit.from_training,
        np.concatenate([group.curve for group in fit.groups]),
    )


def _solve(
    design: np.ndarray,
    noise: float,
    *,
    weight: np.ndarray,
    held: int,
    k: int,
    tail_ridges: np.ndarray,
    given: float | None,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Regress the first `k` columns on the others: from the training rows, from all, and the held-out error.

    Unless it is `given`, the units' ridge is the noise variance, or less if that is clearly better.
    """
    training = gram(design[held:], weight[held:])
    judging = gram(design[:held], weight[:held]) if held else training

    def solution(sums: np.ndarray, ridge: float) -> np.ndarray:
        ridges = np.r_[tail_ridges, np.full(len(sums) - k - len(tail_ridges), ridge)]
        return _solved(sums[k:, k:] + np.diag(ridges + _ROUNDING * np.diag(sums)[k:]), sums[k:, :k])

    def judged(ridge: float) -> tuple[np.ndarray, float]:
        weights = solution(training, ridge)
        contrast = np.r_[np.eye(k), -weights]
        return weights, max(float(np.sum(contrast * (judging @ contrast)) / (k * judging[k, k])), _NO_RIDGE)

    ridge = noise if given is None else given
    weights, error = judged(ridge)
    while given is None and ridge > _NO_RIDGE:
        noisier = error > ridge / 2
        if noisier and error > _NOISELESS and held:
            break
        lower = ridge / 30 if noisier else error
        trial_weights, trial_error = judged(lower)
        if noisier and trial_error > _CLEARLY_LESS * error:
            break
        ridge, weights, error = lower, trial_weights, trial_error
    return weights, solution(training + judging, ridge) if held else weights, error
