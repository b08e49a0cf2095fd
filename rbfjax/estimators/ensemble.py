"""How an estimator's members are trained and merged."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from rbfjax._runtime.deferred import jax
from rbfjax._runtime.precision import in_numpy
from rbfjax._runtime.progress import Progress
from rbfjax._runtime.threads import cores, default_devices, in_threads
from rbfjax.basis import Basis
from rbfjax.estimators.fine import FEWEST_ROWS, PILOT_FOLDS, FineRows, Pilot
from rbfjax.estimators.group import Recipe
from rbfjax.estimators.linear import fit_linear
from rbfjax.estimators.logistic import Logits, fit_logistic
from rbfjax.estimators.member import Member, Outline, fit_member
from rbfjax.estimators.metric import MetricLearner
from rbfjax.estimators.patches import Patches
from rbfjax.estimators.rows import FOLDS, Arrangement
from rbfjax.estimators.warp import fit_warp
from rbfjax.kernels import Kernel
from rbfjax.network import Network
from rbfjax.pipeline import Chain, Scaling, Skip, Warp, by_deviation

MEMBER_ROWS = 2**17
"""The most rows that one member sees. Larger tables get more members, which keeps memory bounded."""

_GROUP = 64
_ROWS_PER_GROUP = 800
_MOST_GROUPS = 4
# The mean squared distance between two rows at the start, in spreads.
_TYPICAL_R2 = 12
_SHARES_FOR_NONE_AND_ALL = (0.3, 0.8)
_STEEPEST = 4.0  # A standardized slope beyond this must be cancelled by another.
_WIDEST_TAIL = 1024
_FINE_MEMBERS = 8  # The fine layer takes as many rows as this many members.
_EVIDENT = 3.5  # standard errors of a slope


class MergedMembers(NamedTuple):
    """The parts of the model that were learned, and what the rows that were held out say of them."""

    inputs: Scaling
    warp: Warp
    network: Network
    slopes: np.ndarray
    held_out: np.ndarray  # the network's outputs; NaN for rows that no member held out
    linear_held_out: np.ndarray
    linear_share: float
    n_members: int
    curve: np.ndarray
    limits: np.ndarray  # for `Skip`
    logits: Logits | None = None
    fine: Patches | None = None

    def coarse(self, z: np.ndarray) -> np.ndarray:
        """The outputs without the fine layer, by NumPy, so that nothing compiles."""
        return in_numpy(Skip(Chain((self.warp, self.network)), self.slopes, self.limits), z)


def train_ensemble(
    x: Any,
    y: np.ndarray,
    rows: Arrangement,
    recipe: Recipe,
    rng: np.random.Generator,
    progress: Progress | None = None,
    labels: np.ndarray | None = None,
    sources: np.ndarray | None = None,
) -> MergedMembers:
    """Average the members, then blend in a linear model if it helps.

    `y` is in the arrangement's order. `x` is only indexed, by at most `MEMBER_ROWS` rows at a time. The
    members take turns on the devices. With class `labels`, a logistic regression is fitted beside them.
    `sources` numbers the table's column behind each of `x`'s, for the fine layer.
    """
    sample = slice(None, None, -(-len(y) // MEMBER_ROWS))
    z = x[rows.source[sample]]
    inputs = by_deviation(z, two_valued=True).in_place(z)
    warp, linear = fit_warp(z), fit_linear(z, y[sample], rows.weight[sample])
    u = warp.apply_in_bulk(z)
    outline = _outline(u, y[sample], rows.weight[sample], recipe)
    recipe = recipe._replace(n_centers=min(recipe.n_centers or _GROUP, rows.distinct_inputs))
    splits, devices = _splits(rows, recipe.n_members, rng), default_devices()
    seeds, linear_held_out = rng.spawn(len(splits)), np.full_like(y, np.nan)
    linear_held_out[sample] = linear.held_out

    report = progress or (lambda done, total: None)

    def fit(index: int) -> Member:
        own, held = splits[index]
        if len(u) == len(y):
            warped = u[own]
        else:
            z = inputs(x[rows.source[own]])
            warped, new = warp.apply_in_bulk(z), np.isnan(linear_held_out[own, 0])
            linear_held_out[own[new]] = (z @ linear.slopes + linear.bias)[new]
        with jax.default_device(devices[index % len(devices)]):
            return fit_member(warped, y[own], rows.weight[own], held, recipe, outline, seeds[index])

    members: list[Member] = []
    # Only a column with an evident slope is followed far beyond the data.
    bounds = np.array([z.min(axis=0) - 1, z.max(axis=0) + 1])
    limits = np.where(linear.evidence > _EVIDENT, [[-np.inf], [np.inf]], bounds)

    def with_members(count: int) -> MergedMembers:
        with jax.enable_x64(False):
            for member in in_threads(fit, range(len(members), count), max(cores(), len(devices))):
                members.append(member)
                report(len(members), len(splits))
        held_out = _held_out(members, splits, len(y))
        share = _linear_share(y, held_out, linear_held_out, rows.weight) if recipe.loss.quadratic else 0.0
        network = _average(members, recipe.kernel, 1 - share)
        if share:
            network = dataclasses.replace(network, bias=network.bias + share * linear.bias)
            held_out += share * (linear_held_out - held_out)
        slopes, curve = share * linear.slopes, members[0].curve
        return MergedMembers(
            inputs, warp, network, slopes, held_out, linear_held_out, share, count, curve, limits
        )

    can_judge = splits[0][1] > 0 and x.shape[1] <= _WIDEST_TAIL
    can_refine = can_judge and len(y) >= FEWEST_ROWS and rows.fold[sample].max() >= PILOT_FOLDS
    if recipe.fine_layer and can_refine and sources is not None:
        merged = with_members(min(PILOT_FOLDS, len(splits)))
        scales = np.sqrt(np.exp(-2 * merged.network.basis.log_spreads).mean(axis=0))
        some = _fine_rows(merged, y, rows, sample)
        if len(u) < len(y):  # Few of these rows were held out, but among so many none is learned by heart.
            some = some._replace(held_out=np.concatenate([*map(merged.coarse, np.array_split(z, 16))]))
        pilot = Pilot(MetricLearner((u, *some[:3]), scales, sources), some, rng)
        spare_members = pilot.stack.carries and recipe.n_members is None
        merged = merged if spare_members else with_members(len(splits))
        refined = _refined(merged, pilot, u, x, y, rows) if pilot.is_promising else None
        merged = refined or with_members(len(splits))
        if len(members) < len(splits):
            report(len(splits), len(splits))
    else:
        merged = with_members(len(splits))
    if labels is not None and can_judge:
        fold = np.where(np.isnan(merged.held_out[sample, 0]), -1, rows.fold[sample])
        found = fit_logistic(u, labels[sample], max(2, y.shape[1]), rows.weight[sample], fold)
        logits = np.full((len(y), found.held_out.shape[1]), np.nan)
        logits[sample] = found.held_out
        merged = merged._replace(logits=found._replace(held_out=logits))
    return merged


def _held_out(members: list[Member], splits: list[tuple[np.ndarray, int]], n: int) -> np.ndarray:
    total, votes = np.zeros((n, members[0].solution.shape[1])), np.zeros((n, 1))
    for member, (own, held) in zip(members, splits, strict=False):
        total[own[:held]] += member.held_out
        votes[own[:held]] += 1
    return total / np.where(votes > 0, votes, np.nan)


def _fine_rows(merged: MergedMembers, y: np.ndarray, rows: Arrangement, some: slice) -> FineRows:
    return FineRows(y[some], rows.weight[some], rows.fold[some], merged.held_out[some])


def _refined(
    merged: MergedMembers, pilot: Pilot, u: np.ndarray, x: Any, y: np.ndarray, rows: Arrangement
) -> MergedMembers | None:
    """With the fine layer, if it keeps the pilot's promise."""
    some = slice(None, None, -(-len(y) // (_FINE_MEMBERS * MEMBER_ROWS)))
    parts = np.array_split(rows.source[some], _FINE_MEMBERS)
    blocks = (
        [u] if len(u) == len(y) else (merged.warp.apply_in_bulk(merged.inputs(x[part])) for part in parts)
    )
    if (found := pilot.finished(_fine_rows(merged, y, rows, some), blocks)) is None:
        return None
    held_out = np.full_like(y, np.nan)
    fine, share, held_out[some] = found
    kept = {name: (1 - share) * getattr(merged.network, name) for name in ("weights", "bias", "linear")}
    return merged._replace(
        network=dataclasses.replace(merged.network, **kept),
        slopes=(1 - share) * merged.slopes,
        held_out=held_out,
        linear_share=(1 - share) * merged.linear_share,
        fine=fine,
    )


def _outline(u: np.ndarray, y: np.ndarray, weight: np.ndarray, recipe: Recipe) -> Outline:
    """Start the spreads equal, but narrower along the features that a linear model relies on."""
    (n, d), some = u.shape, slice(None, None, -(-len(u) // 8192))
    sample, y, weight = u[some].astype(float), y[some], weight[some]
    if not recipe.loss.quadratic:
        y = by_deviation(y)(y)
    guide = fit_linear(sample, y, weight)
    if np.abs(guide.slopes).max() > _STEEPEST:
        # Warping bends a column that is a sum of others slightly away from that sum. Huge opposed slopes can
        # fit a curve with the difference, and go wild off it. The ridge for a prior variance of 1 stops them.
        noise = np.average(((y - guide.held_out) ** 2).mean(axis=1), weights=weight)
        guide = fit_linear(sample, y, weight, least_ridge=noise)
    squares = (guide.slopes**2).sum(axis=1)
    relevance = (squares / (squares.mean() + 1e-30) + 0.1) ** 0.3
    log_spreads = 0.5 * np.log((relevance @ sample.var(axis=0) + 1e-6) * 2 / _TYPICAL_R2 / relevance)

    groups = 1 if recipe.n_centers else int(np.clip(n // _ROWS_PER_GROUP, 1, _MOST_GROUPS))
    # The units take over part of the linear model's work, so the tail gets a stronger ridge than it did.
    tail_ridge = 3 * guide.ridge if d <= _WIDEST_TAIL else None
    return Outline(groups, log_spreads, tail_ridge)


def _splits(
    rows: Arrangement, n_members: int | None, rng: np.random.Generator
) -> list[tuple[np.ndarray, int]]:
    """For each member, its rows with the held-out ones first, and how many those are."""
    n, folds = len(rows.fold), np.unique(rows.fold)
    parts = np.array_split(rng.permutation(n), -(-n // MEMBER_ROWS))
    count = n_members or max(FOLDS if n < 10_000 else 2 if n > 30_000 else 4, len(parts))
    splits = []
    for index in range(count):
        own = parts[index % len(parts)]
        held = (rows.fold[own] == folds[index % len(folds)]) & (n >= FOLDS and len(folds) > 1)
        splits.append((np.r_[own[held], own[~held]], int(held.sum())))
    return splits


def _linear_share(y: np.ndarray, held_out: np.ndarray, linear: np.ndarray, weight: np.ndarray) -> float:
    """How far to move toward the linear model, by least squares on held-out rows (Breiman, 1996).

    Those rows judge single members, which are noisier than their mean, so a small share counts as none.
    They also chose each member's step, which flatters it, so a large share counts as all, unless the
    networks add something significant.
    """
    if np.isnan(held_out).all():
        # Too few rows to fill the folds are interpolated, unless a plane does better than their mean.
        return float(np.sum((y - linear) ** 2) < np.sum((y - y.mean(axis=0)) ** 2))
    errors, change = y - held_out, linear - held_out
    weighted = weight[:, None] * change
    share = np.nansum(weighted * errors) / (np.nansum(weighted * change) + 1e-300)
    share = float(np.interp(share, _SHARES_FOR_NONE_AND_ALL, (0, 1)))
    gains = weight * np.nansum((errors - change) ** 2 - (errors - share * change) ** 2, axis=1)
    return 1.0 if share > 0.5 and gains.sum() < 2 * np.linalg.norm(gains) else share


def _average(members: list[Member], kernel: Kernel, factor: float) -> Network:
    """`factor` times the members' mean, as one network that has all their units."""
    centers: Any = np.concatenate([member.centers for member in members], dtype=float)
    log_spreads: Any = np.concatenate([member.log_spreads for member in members], dtype=float)
    share = factor / len(members)
    weights: Any = share * np.concatenate([member.solution[-len(member.centers) :] for member in members])
    affine: Any = share * sum(member.solution[: -len(member.centers)] for member in members)
    basis = Basis(centers, log_spreads, kernel=kernel, distances="product")
    return Network(basis, weights, bias=affine[0], linear=affine[1:] if len(affine) > 1 else None)
