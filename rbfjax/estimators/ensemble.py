"""How an estimator's members are trained and merged."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from rbfjax._runtime.threads import in_threads
from rbfjax.basis import Basis
from rbfjax.estimators.group import Recipe
from rbfjax.estimators.linear import fit_linear
from rbfjax.estimators.member import Member, fit_member
from rbfjax.estimators.rows import FOLDS, Arrangement
from rbfjax.estimators.warp import fit_warp
from rbfjax.kernels import Kernel
from rbfjax.network import Network
from rbfjax.pipeline import Warp

MEMBER_ROWS = 2**17
"""The most rows that one member sees. Larger tables get more members, which keeps memory bounded."""

_GROUP = 64
_ROWS_PER_GROUP = 800
_MOST_GROUPS = 4
# The mean squared distance between two rows at the start, in spreads.
_TYPICAL_R2 = 12
_SHARES_FOR_NONE_AND_ALL = (0.3, 0.8)
_FEWEST_TO_HOLD_OUT = 2 * FOLDS
_STEEPEST = 4.0  # A standardized slope beyond this must be cancelled by another.
_WIDEST_TAIL = 1024


class EnsembleSettings(NamedTuple):
    """An estimator's checked parameters. None leaves the choice to the data."""

    n_centers: int | None
    n_members: int | None
    steps: int
    kernel: Kernel


class TrainedEnsemble(NamedTuple):
    """The parts of the model that were learned, and what the rows that were held out say of them."""

    warp: Warp
    network: Network
    slopes: np.ndarray
    held_out: np.ndarray  # NaN for rows that no member held out
    linear_held_out: np.ndarray
    linear_share: float
    n_members: int
    curve: np.ndarray


def train_ensemble(
    z: np.ndarray,
    y: np.ndarray,
    rows: Arrangement,
    settings: EnsembleSettings,
    rng: np.random.Generator,
    progress: Callable[[int, int], None] | None,
) -> TrainedEnsemble:
    """Fit standardized inputs and targets: average the members, then blend in a linear model if it helps."""
    warp = fit_warp(z)
    u, linear = warp.apply_in_bulk(z), fit_linear(z, y, rows.weight)
    recipe = _recipe(u, y, rows, settings)
    splits = _splits(rows, settings.n_members, rng)
    seeds = rng.spawn(len(splits))

    def fit(index: int) -> Member:
        own, held = splits[index]
        return fit_member(u[own], y[own], rows.weight[own], held, recipe, seeds[index])

    members = []
    with jax.enable_x64(False):
        for member in in_threads(fit, range(len(splits))):
            members.append(member)
            if progress is not None:
                progress(len(members), len(splits))
    total, votes = np.zeros_like(y), np.zeros((len(y), 1))
    for member, (own, held) in zip(members, splits, strict=True):
        total[own[:held]] += member.held_out
        votes[own[:held]] += 1
    if votes.any():
        held_out = total / np.where(votes > 0, votes, np.nan)
        share = _linear_share(y - held_out, linear.held_out - held_out, rows.weight)
        held_out += share * (linear.held_out - held_out)
    else:
        held_out, share = linear.held_out, 0.0
    network = _average(members, settings.kernel, 1 - share)
    network = dataclasses.replace(network, bias=network.bias + share * linear.bias)
    return TrainedEnsemble(
        warp, network, share * linear.slopes, held_out, linear.held_out, share, len(members), members[0].curve
    )


def _recipe(u: np.ndarray, y: np.ndarray, rows: Arrangement, settings: EnsembleSettings) -> Recipe:
    """Start the spreads equal, but narrower along the features that a linear model relies on."""
    (n, d), some = u.shape, slice(None, None, -(-len(u) // 8192))
    sample = u[some].astype(float)
    guide = fit_linear(sample, y[some], rows.weight[some])
    if np.abs(guide.slopes).max() > _STEEPEST:
        # Warping bends a column that is a sum of others slightly away from that sum. Huge opposed slopes can
        # fit a curve with the difference, and go wild off it. The ridge for a prior variance of 1 stops them.
        noise = np.average(((y[some] - guide.held_out) ** 2).mean(axis=1), weights=rows.weight[some])
        guide = fit_linear(sample, y[some], rows.weight[some], least_ridge=noise)
    squares = (guide.slopes**2).sum(axis=1)
    relevance = (squares / (squares.mean() + 1e-30) + 0.1) ** 0.3
    log_spreads = 0.5 * np.log((relevance @ sample.var(axis=0) + 1e-6) * 2 / _TYPICAL_R2 / relevance)

    n_centers = min(settings.n_centers or _GROUP, rows.distinct_inputs)
    groups = 1 if settings.n_centers else int(np.clip(n // _ROWS_PER_GROUP, 1, _MOST_GROUPS))
    # The units take over part of the linear model's work, so the tail gets a stronger ridge than it did.
    tail_ridge = 3 * guide.ridge if d <= _WIDEST_TAIL else None
    return Recipe(settings.kernel, settings.steps, n_centers, groups, log_spreads, tail_ridge)


def _splits(
    rows: Arrangement, n_members: int | None, rng: np.random.Generator
) -> list[tuple[np.ndarray, int]]:
    """For each member, its rows with the held-out ones first, and how many those are."""
    n = len(rows.fold)
    parts = np.array_split(rng.permutation(n), -(-n // MEMBER_ROWS))
    count = n_members or max(FOLDS if n < 10_000 else 2 if n > 30_000 else 4, len(parts))
    splits = []
    for index in range(count):
        own = parts[index % len(parts)]
        held = (rows.fold[own] == index % FOLDS) & (n >= _FEWEST_TO_HOLD_OUT)
        splits.append((np.r_[own[held], own[~held]], int(held.sum())))
    return splits


def _linear_share(errors: np.ndarray, change: np.ndarray, weight: np.ndarray) -> float:
    """How far to move toward the linear model, by least squares on held-out rows (Breiman, 1996).

    Those rows judge single members, which are noisier than their mean, so a small share counts as none.
    They also chose each member's step, which flatters it, so a large share counts as all.
    """
    weighted = weight[:, None] * change
    share = np.nansum(weighted * errors) / (np.nansum(weighted * change) + 1e-300)
    return float(np.interp(share, _SHARES_FOR_NONE_AND_ALL, (0, 1)))


def _average(members: list[Member], kernel: Kernel, factor: float) -> Network:
    """`factor` times the members' mean, as one network that has all their units."""
    centers: Any = np.concatenate([member.centers for member in members], dtype=float)
    log_spreads: Any = np.concatenate([member.log_spreads for member in members], dtype=float)
    share = factor / len(members)
    weights: Any = share * np.concatenate([member.solution[-len(member.centers) :] for member in members])
    affine: Any = share * sum(member.solution[: -len(member.centers)] for member in members)
    basis = Basis(centers, log_spreads, kernel=kernel, distances="product")
    return Network(basis, weights, bias=affine[0], linear=affine[1:] if len(affine) > 1 else None)
