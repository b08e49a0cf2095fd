"""Errors across the gaps between survey tracks or clusters, which leaving one site out cannot show.

Each held-out site takes with it all sites within a distance that is drawn from the queries' distances to
their nearest sites: nearest-neighbor distance matching (Milà et al., 2022).
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rbfjax.interpolate import checks
from rbfjax.interpolate.neighbors import kd_tree
from rbfjax.interpolate.selection import sample_rows
from rbfjax.interpolate.surface import Problem

# Fits a problem, and gives its values at some points.
Predict = Callable[[Problem, np.ndarray], np.ndarray]

# On evenly scattered sites, a query is about as far from its nearest site as a site is.
_WIDE = 2
_HOLES, _MOST_FOLDS, _REMOVED = 300, 8, 0.15
# Smoothing gives up passing through the data, so it must bring the error below this share.
_CLEAR_GAIN = 0.85


class GapFold(NamedTuple):
    """The sites that are fitted, and those in the middle of the holes."""

    kept: np.ndarray
    held: np.ndarray


def folds(sites: np.ndarray, x: np.ndarray) -> list[GapFold]:
    """Sets of holes as wide as the gaps in which the queries lie; none if the sites are no closer."""
    n, tree, rng = len(sites), kd_tree(sites), np.random.default_rng(0)
    radii = tree.query(x[sample_rows(len(x))])[0]
    if n * _REMOVED < 8 or not len(x) or np.median(radii) < _WIDE * checks.spacing(sites):
        return []
    found: list[GapFold] = []
    while len(found) < _MOST_FOLDS and sum(len(fold.held) for fold in found) < _HOLES:
        kept, held = np.ones(n, bool), []
        for site in rng.permutation(n)[:_HOLES]:
            hole = tree.query_ball_point(sites[site], rng.choice(radii))
            if kept[site] and len(hole) < n / 2:
                kept[hole] = False
                held.append(site)
            if kept.mean() < 1 - _REMOVED:
                break
        if not held:
            return []
        found.append(GapFold(np.flatnonzero(kept), np.array(held)))
    return found


def errors(problem: Problem, folds: list[GapFold], predict: Predict) -> np.ndarray:
    """The values in the middle of the holes, less what the sites around them predict."""
    parts = [problem.values[held] - predict(problem.take(kept), problem.sites[held]) for kept, held in folds]
    return np.concatenate(parts)


def smoothing(problem: Problem, folds: list[GapFold], predict: Predict) -> float:
    """The smoothing that predicts best across the holes, or 0 unless that is clearly better."""

    def score(amount: float) -> float:
        trial = dataclasses.replace(problem, smoothing=np.full(len(problem.sites), amount))
        return float(np.nan_to_num(np.sqrt(np.mean(errors(trial, folds, predict) ** 2)), nan=math.inf))

    gap = checks.spacing(problem.sites)
    amount = float(checks.sizes(problem.kernel, problem.epsilon * gap * np.arange(3)).max())
    exact = lowest = score(0)
    best, waited = 0.0, 0
    while waited < 2:
        error = score(amount)
        best, lowest, waited = (amount, error, 0) if error < 0.99 * lowest else (best, lowest, waited + 1)
        amount *= 8
    return best if lowest < _CLEAR_GAIN * exact else 0.0
