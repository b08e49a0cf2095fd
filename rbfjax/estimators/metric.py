"""Learn the fine layer's metric, on the columns and on smooth steps along them.

The squared distance between two rows' steps counts the knots between them, as an absolute difference would.
So a kernel on steps favors jumps along single columns, as trees do, and the likelihood weighs both kinds.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from rbfjax._runtime.factoring import on_default_device
from rbfjax.estimators.patches import Embedding
from rbfjax.kernels import Kernel
from rbfjax.posterior.blocks import ROUND, BlockLikelihood, likeliest

_KNOTS, _MOST_STEPPED, _MOST_MIXED = 12, 24, 64
_FIRST_STEPS = 0.7  # The length of a column's steps at the start, over the column's own.
_BLOCK_ROWS, _SAMPLE_ROWS, _MOST_NUMBERS, _MOST_OUTPUTS = 256, 4096, 2**22, 64
_LABEL_NOISE = 0.3
_MOST_AXES = 64
_LEAST_NOISE = 1e-9
_NEGLIGIBLE = 0.1  # Of the noise: the most by which the axes that are dropped may change the kernel.

_likeliest = on_default_device(likeliest)


class Metric(NamedTuple):
    """Coordinates in which the kernel is round, the kernel, and the noise as a share of its amplitude."""

    embedding: Embedding
    kernel: Kernel
    noise: float


def _steps(u: np.ndarray, columns: np.ndarray) -> Embedding:
    """Knots between the values of these columns: between all of a few, and else near quantiles."""
    found = [np.zeros((3, 0))]
    for column in columns:
        values = np.unique(ordered := np.sort(u[:, column]))
        quantiles = ordered[np.arange(1, _KNOTS + 1) * len(u) // (_KNOTS + 1)]
        above = np.unique(np.searchsorted(values, values if len(values) <= _KNOTS + 1 else quantiles).clip(1))
        knots = (values[above] + values[above - 1].astype(float)) / 2
        found.append(
            np.array([0 * knots + column, knots, np.gradient(np.r_[values[0], knots, values[-1]])[1:-1] / 2])
        )
    stepped, knots, widths = np.hstack(found)
    return Embedding(stepped.astype(np.int32), knots, widths, None)


class MetricLearner:
    """Warped rows, from which metrics are learned. Columns with one number in `sources` share a prior."""

    def __init__(
        self,
        rows: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
        scales: np.ndarray,
        sources: np.ndarray,
    ) -> None:
        (self.u, self.y, self.weight, self.fold), d = rows, len(scales)
        sample = self.u[:: -(-len(self.u) // _SAMPLE_ROWS)]
        scales = scales**0.75  # A column that starts out neglected would never be heard.
        lengths = scales * sample.std(axis=0)
        scales, lengths = (a / (np.linalg.norm(lengths) or 1) for a in (scales, lengths))
        graded = np.flatnonzero((np.diff(np.sort(sample, axis=0), axis=0) > 0).sum(axis=0) > 1)
        self.steps = _steps(sample, np.sort(graded[np.argsort(-lengths[graded])[:_MOST_STEPPED]]))
        self.sample, owners = self.steps.features(sample), self.steps.stepped
        variances = np.bincount(owners, self.sample[:, d:].var(axis=0), d)[owners]
        groups = np.r_[sources, sources.max() + 1 + owners]
        mixed = d if d <= _MOST_MIXED else 0
        self.blocks = BlockLikelihood(
            self.sample.astype(np.float32),
            None,
            None,
            np.r_[scales, _FIRST_STEPS * lengths[owners] / np.sqrt(variances)].astype(np.float32),
            (groups[:, None] == np.unique(groups)).astype(np.float32),
            np.eye(mixed, dtype=np.float32),
            np.arange(_BLOCK_ROWS),
        )

    def parameters(
        self, chosen: np.ndarray, rounds: int, rng: np.random.Generator, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Those of `BlockLikelihood` that are the most likely for the chosen rows."""
        some = rng.permutation(np.flatnonzero(chosen))[: _MOST_NUMBERS // self.sample.shape[1]]
        y = self.y[some, :_MOST_OUTPUTS]
        # Indicators are constant over most neighbors, which the likelihood would reward without end.
        blur = np.float32(_LABEL_NOISE**2) if len(np.unique(y[:, 0])) == 2 else None
        x, y, weight = (
            a.astype(np.float32) for a in (self.steps.features(self.u[some]), y, self.weight[some])
        )
        blocks = self.blocks._replace(
            x=x, y=y, weight=weight, block=self.blocks.block[: len(some)], blur=blur
        )
        return _likeliest(blocks, rng.integers(len(some), size=(rounds, ROUND)), start)[0]

    def metric(self, parameters: np.ndarray) -> Metric:
        """The parameters' metric, on the principal axes that count, and on the steps that count in those."""
        prior, d = self.blocks.prior(parameters), self.u.shape[1]
        matrix = np.diag(prior.metric) if prior.metric.ndim == 1 else prior.metric
        # The patches are solved in float64, which needs no allowance for rounding.
        noise = max(float(prior.noise) - self.blocks.least_noise, _LEAST_NOISE)
        slope = float(1 - prior.kernel(np.float64(1e-9))) / 1e-9  # type: ignore[arg-type]
        negligible = _NEGLIGIBLE * prior.noise / (2 * slope)
        v = prior.project(self.sample - self.sample.mean(axis=0))
        counts = np.r_[np.full(d, True), _largest(v[:, d:].var(axis=0), negligible)]
        variances, axes = np.linalg.eigh(v[:, counts].T @ v[:, counts] / len(v))
        count = np.clip(_largest(variances, negligible).sum(), 1, _MOST_AXES)
        steps = {name: getattr(self.steps, name)[counts[d:]] for name in ("stepped", "knots", "widths")}
        embedding = dataclasses.replace(
            self.steps, **steps, matrix=matrix[counts][:, counts] @ axes[:, -count:]
        )
        return Metric(embedding, prior.kernel, noise)


def _largest(values: np.ndarray, negligible: float) -> np.ndarray:
    """Which values to keep, so that the others add up to no more than this."""
    order = np.argsort(values)
    return (np.cumsum(values[order]) > negligible)[np.argsort(order)]
