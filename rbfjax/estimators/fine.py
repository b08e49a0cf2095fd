"""Fit the fine layer: kernel regression on overlapping patches, where held-out rows show that it pays."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from rbfjax._runtime.padding import pad_rows
from rbfjax._runtime.threads import in_threads
from rbfjax.data.repeats import distinct
from rbfjax.estimators.bisection import Leaf, bisect
from rbfjax.estimators.blurring import blurred
from rbfjax.estimators.metric import Metric, MetricLearner
from rbfjax.estimators.patches import Patches
from rbfjax.estimators.regressors import PatchFit, fit_patch
from rbfjax.estimators.rows import FOLDS

FEWEST_ROWS = 100
PILOT_FOLDS = 2
"""The first folds, which judge a metric that is learned from the others."""

_PATCH_ROWS, _WIDENING = 1250, 2.5
_PILOT_PATCHES, _MORE_PATCHES = 2, 8
_PILOT_ROUNDS, _FINAL_ROUNDS = 7, 14
_FEWEST_JUDGED, _ENOUGH_JUDGED = 25, 1400
_BLOCK = 8192
# The layer must remove this share of the held-out error, and this many standard errors of that gain.
_WORTHWHILE, _SIGNIFICANT = 0.03, 2.0
_CARRYING_SHARE = 0.8


class FineRows(NamedTuple):
    """The rows' targets, weights and folds, and the ensemble's held-out predictions, or NaN."""

    y: np.ndarray
    weight: np.ndarray
    fold: np.ndarray
    held_out: np.ndarray


class Stack(NamedTuple):
    """The layer's best share beside the ensemble on held-out rows (Breiman, 1996), and what it gains."""

    share: float
    gain: float  # as a share of the ensemble's error
    doubt: float  # its standard error

    @classmethod
    def of(cls, rows: FineRows, predicted: np.ndarray) -> "Stack":
        """From the layer's held-out predictions, or NaN."""
        held = ~np.isnan(predicted + rows.held_out)[:, 0]
        root = np.sqrt(rows.weight[held, None])
        errors, change = root * (rows.y - rows.held_out)[held], root * (predicted - rows.held_out)[held]
        if len(errors) < _FEWEST_JUDGED or not errors.any():
            return cls(0.0, 0.0, 0.0)
        share = float(np.clip(np.sum(errors * change) / (np.sum(change**2) or 1), 0, 1))
        gains = np.sum(errors**2 - (errors - share * change) ** 2, axis=1) / np.sum(errors**2)
        return cls(share, gains.sum(), gains.std() * np.sqrt(len(gains)))

    @property
    def pays(self) -> bool:
        """Whether the gain is real. A large one may rest on a few rows, which the ensemble missed by far."""
        return self.gain > max(_WORTHWHILE, min(_SIGNIFICANT * self.doubt, 1 / 4))

    @property
    def carries(self) -> bool:
        """Whether the layer leaves so little to the ensemble that more members would not help."""
        return self.pays and self.share > _CARRYING_SHARE


class _Verdict(NamedTuple):
    parameters: np.ndarray
    judged: np.ndarray  # the rows that the final patches must predict without their folds
    held_out: np.ndarray | None  # or else those predictions


class Pilot:
    """A brief trial of the layer on a few patches, judged by rows that its metric has not seen."""

    def __init__(self, learner: MetricLearner, rows: FineRows, rng: np.random.Generator) -> None:
        self.learner, self.rows, self.rng = learner, rows, rng
        self.parameters, self.held_out = self._trial(0, rng)
        self.stack = Stack.of(rows, self.held_out)

    @property
    def is_promising(self) -> bool:
        """Whether the gain may well be worth having, so that the layer deserves a longer trial."""
        return self.stack.gain + self.stack.doubt > _WORTHWHILE

    def _trial(self, part: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The parameters that are learned without one part of the folds, and their predictions for it."""
        judged = self.rows.fold // PILOT_FOLDS == part
        parameters = self.learner.parameters(~judged, _PILOT_ROUNDS, rng)
        return parameters, self._sampled(parameters, judged, _PILOT_PATCHES, rng)

    def _sampled(
        self, parameters: np.ndarray, judged: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The held-out predictions from so many patches."""
        metric = self.learner.metric(parameters)
        v = _embedded(metric, [self.learner.u])
        depth, size = _patching(len(v))
        leaves = bisect(v, depth, count)[1]

        def fit(job: tuple[Leaf, np.random.Generator]) -> PatchFit:
            some = job[0].widened(v, size - len(job[0].own))
            centers = blurred(v[some], len(some), job[1]).astype(np.float32)
            return _fit(metric, v, self.rows, some, len(job[0].own), judged, centers)

        return _gathered(self.rows, leaves, in_threads(fit, zip(leaves, rng.spawn(len(leaves)), strict=True)))

    def _cross_fitted(self, rows: FineRows) -> _Verdict | None:
        """A metric can learn a small table by heart, so each row is predicted by one that has not seen it."""
        parts = range(1, rows.fold.max() // PILOT_FOLDS + 1)
        others = in_threads(
            lambda job: self._trial(*job), zip(parts, self.rng.spawn(len(parts)), strict=True)
        )
        parameters, held_out = zip((self.parameters, self.held_out), *others, strict=True)
        if Stack.of(rows, found := np.fmax.reduce(held_out)).gain <= _WORTHWHILE:
            return None
        final = self.learner.parameters(rows.fold >= 0, _PILOT_ROUNDS, self.rng, np.mean(parameters, axis=0))
        return _Verdict(final, np.full(len(found), False), found)

    def _prolonged(self, rows: FineRows) -> _Verdict | None:
        """Learn for longer, and hear more patches if the first were not clear."""
        few, first = len(rows.y) * PILOT_FOLDS < _ENOUGH_JUDGED * FOLDS, self.rows.fold < PILOT_FOLDS
        parameters = self.learner.parameters(~first, _FINAL_ROUNDS, self.rng, self.parameters)
        if (
            not self.stack.pays
            and not Stack.of(self.rows, self._sampled(parameters, first, _MORE_PATCHES, self.rng)).pays
        ):
            return None
        return _Verdict(parameters, (rows.fold < PILOT_FOLDS) | few, None)

    def finished(
        self, rows: FineRows, blocks: Iterable[np.ndarray]
    ) -> tuple[Patches, float, np.ndarray] | None:
        """The layer for all the rows, whose inputs come in blocks; its share; and held-out predictions."""
        is_small = len(rows.y) == len(self.rows.y) <= _PATCH_ROWS
        if (verdict := (self._cross_fitted if is_small else self._prolonged)(rows)) is None:
            return None
        layer, found = _cover(self.learner.metric(verdict.parameters), rows, blocks, verdict.judged, self.rng)
        held_out = found if verdict.held_out is None else verdict.held_out
        share = Stack.of(rows, held_out).share
        coarse = np.where(np.isnan(rows.held_out) & self.stack.carries, held_out, rows.held_out)
        return (layer.times(share), share, coarse + share * (held_out - coarse)) if share else None


def _patching(n: int) -> tuple[int, int]:
    """How often to halve so many rows, and the rows in a patch. Those of a very large table are smaller."""
    size = _PATCH_ROWS * min(1, (50_000 / n) ** 0.3)
    depth = 0 if n <= size else int(np.ceil(np.log2(2 * n / size)))
    return depth, int(min(size, _WIDENING * n / 2**depth))


def _embedded(metric: Metric, blocks: Iterable[np.ndarray]) -> np.ndarray:
    parts = (u[at : at + _BLOCK] for u in blocks for at in range(0, len(u), _BLOCK))
    return np.concatenate([metric.embedding(u).astype(np.float32) for u in parts])


def _fit(
    metric: Metric,
    v: np.ndarray,
    rows: FineRows,
    some: np.ndarray,
    own: int,
    judged: np.ndarray,
    centers: Any,
) -> PatchFit:
    """Fit a patch, whose first rows are its own. Those that are judged are predicted without their fold."""
    fold = rows.fold[some]
    folds = [np.flatnonzero(fold == number) for number in np.unique(fold[:own][judged[some[:own]]])]
    return fit_patch((v[some], rows.y[some], rows.weight[some]), folds, centers, metric.kernel, metric.noise)


def _gathered(rows: FineRows, leaves: list[Leaf], fits: Iterable[PatchFit]) -> np.ndarray:
    held_out = np.full(rows.y.shape, np.nan)
    for leaf, fit in zip(leaves, fits, strict=True):
        held_out[leaf.own] = fit.held_out[: len(leaf.own)]
    return held_out


def _cover(
    metric: Metric, rows: FineRows, blocks: Iterable[np.ndarray], judged: np.ndarray, rng: np.random.Generator
) -> tuple[Patches, np.ndarray]:
    """Patches over all the rows, and their held-out predictions. They share centers, one near each row."""
    v = _embedded(metric, blocks)
    depth, size = _patching(len(v))
    (planes, leaves), centers = bisect(v, depth), np.full_like(v, np.nan)
    for leaf in leaves:
        first = leaf.own[distinct(v[leaf.own])[0]]
        # A leaf of one repeated row has no others to blur it with.
        centers[first] = blurred(v[first] if len(first) > 1 else np.r_[v[first], v], len(first), rng)

    def fit(leaf: Leaf) -> PatchFit:
        some = leaf.widened(v, size - len(leaf.own))
        near = some[~np.isnan(centers[some, 0])]
        found = _fit(metric, v, rows, some, len(leaf.own), judged, centers[near])
        return found._replace(units=near[found.units])

    fits = list(in_threads(fit, leaves))
    most = max(len(fit.units) for fit in fits)
    used, units = np.unique([pad_rows(fit.units, most) for fit in fits], return_inverse=True)
    layer = Patches(
        metric.embedding,
        planes,
        centers[used],
        metric.kernel,
        units.reshape(len(fits), most).astype(np.int32),
        np.array([np.pad(fit.weights, ((0, most - len(fit.units)), (0, 0))) for fit in fits]),
        np.array([fit.level for fit in fits]),
    )
    return layer, _gathered(rows, leaves, fits)
