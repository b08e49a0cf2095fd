"""One RBF network for a collection, which corrects each series' own forecast over the whole horizon.

Its units sit on kinds of windows. Each has a linear model of the error, in terms of how simple forecasts
differ from the series' own, and the normalized units blend them (Stokbro, Umberger and Hertz, 1990). Series
and times that it did not see choose its ridge and its share, and calibrate the intervals.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rbfjax import ridge, selection
from rbfjax._runtime.threads import one_blas_thread
from rbfjax.basis import Basis, squared_distances
from rbfjax.forecast import boxcox
from rbfjax.forecast.adjustment import Adjustment
from rbfjax.forecast.forecaster import Forecaster
from rbfjax.forecast.intervals import calibrate
from rbfjax.forecast.windows import SeriesWindows, horizon_of, windows

_ROWS = 160_000  # backtests of all the series together
_FEWEST_WINDOWS = 24  # Backtests that span fewer horizons than this, in all series, teach too little.
_ROWS_PER_UNIT = 6000
_COMPONENTS = 15  # of the differences, on which the units' linear models act
_TILE = 2048  # rows of the design matrix that exist at once
_FOLDS = 3
_PASSES = 2  # of reweighting, each on half the rows
_RIDGES = np.geomspace(0.003, 1, 6)  # for each unit of weight
_SHARES = np.linspace(0, 1, 11)


class _Layer(NamedTuple):
    """From windows to the network's design matrix."""

    origin: np.ndarray
    scale: np.ndarray
    directions: np.ndarray  # (signals, components)
    basis: Basis

    @classmethod
    def place(cls, rows: SeriesWindows, rng: np.random.Generator) -> "_Layer":
        """Centers on random rows, and one spread, that of the rows about their mean."""
        directions = np.linalg.eigh(np.cov(rows.differences.T))[1][:, : -_COMPONENTS - 1 : -1].astype(
            np.float32
        )
        x = np.hstack([rows.summaries, rows.differences @ directions])
        origin, scale = x.mean(axis=0), x.std(axis=0) + np.float32(1e-3)
        scale[-_COMPONENTS:] = scale[-_COMPONENTS]
        x = (x - origin) / scale
        log_spread = np.log(x.var(axis=0).sum()).reshape(1, 1) / 2
        centers = x[rng.choice(len(x), 8 + len(x) // _ROWS_PER_UNIT)]
        return cls(origin, scale, directions, Basis(centers, log_spread, distances="product"))  # type: ignore[arg-type]

    def outputs(self, rows: SeriesWindows, part: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The design matrix of these rows times the weights, a tile at a time."""
        return np.concatenate([self.design(rows, tile) @ weights for tile in _tiles(part)])

    def design(self, rows: SeriesWindows, tile: np.ndarray) -> np.ndarray:
        """The differences, which all units share, and each unit's activation times each component and 1."""
        differences, summaries = rows.differences[tile], rows.summaries[tile]
        components = differences @ self.directions
        r2 = squared_distances(self.basis, (np.hstack([summaries, components]) - self.origin) / self.scale)
        units = self.basis.kernel(r2 - r2.min(axis=1, keepdims=True))
        units = (units / units.mean(axis=1, keepdims=True) - 1) / np.float32(units.shape[1] ** 0.5)
        local = units[:, :, None] * np.pad(components, ((0, 0), (0, 1)), constant_values=1)[:, None]
        return np.hstack([differences, local.reshape(len(units), -1)])


@one_blas_thread()
def share_network(
    models: Sequence[Forecaster | None], seed: int
) -> tuple[list[Forecaster | None], float | None]:
    """The models with what they learn from each other, and the share of their error that it removes.

    The share is None if there are too few backtests. Series with regressors, an autoregression or
    intermittent demand keep their own forecasts.
    """
    members = {i: model for i, model in enumerate(models) if model and _can_share(model)}
    if len(members) < 2:
        return list(models), None
    rng, count = np.random.default_rng(seed), int(np.clip(_ROWS // len(members), 64, 512))
    taught = set(rng.permutation(list(members))[: _ROWS // count].tolist())
    tables = (windows(model, count * (i in taught), (seed % 997 + i) * count) for i, model in members.items())
    pasts, futures = zip(*tables, strict=True)
    if sum(past.ages.max(initial=0) for past in pasts) < _FEWEST_WINDOWS:
        return list(models), None
    width = max(future.differences.shape[1] for future in futures)
    rows, ahead = _joined(pasts, width), _joined(futures, width)
    owners = np.repeat(np.arange(len(pasts)), [len(past.steps) for past in pasts])
    # Later steps err more, and count for as much more in a forecast's score.
    weight = rows.scales / (np.bincount(owners, rows.scales) / np.bincount(owners).clip(1))[owners]

    layer = _Layer.place(rows, rng)
    weights, bias, held_out = _train(layer, rows, weight, owners)
    gain = 1 - weight @ np.abs(rows.errors - held_out) / (weight @ np.abs(rows.errors))
    outputs = layer.outputs(ahead, np.arange(len(ahead.steps)), weights)
    shifts = np.split(ahead.scales * (outputs + bias), np.cumsum([len(future.steps) for future in futures]))

    horizons = np.array([horizon_of(model) for model in members.values()])
    laws, results = {}, list(models)
    for horizon in np.unique(horizons):
        own = horizons[owners] == horizon
        laws[horizon] = calibrate(
            (rows.errors - held_out)[own], rows.steps[own], owners[own], rows.ages[own], horizon
        )
    for (i, model), shift, horizon in zip(members.items(), shifts, horizons, strict=False):
        stretches, freedom = laws[horizon]
        results[i] = dataclasses.replace(
            model,
            method="Smoother with a shared RBF network" if gain else model.method,
            autoregression=dataclasses.replace(model.autoregression, freedom=freedom),
            adjustment=Adjustment(shift, stretches, round(min(model.periods, default=1))),
            gain=float(gain),
        )
    return results, float(gain)


def _tiles(part: np.ndarray) -> list[np.ndarray]:
    return np.array_split(part, 1 + len(part) // _TILE)


def _can_share(model: Forecaster) -> bool:
    plain = bool(model.smoother and model.bounded) and model.sizes is None and not model.n_features_in_
    # Where a smoother is exact, its errors are only rounding.
    spread = np.nanstd(boxcox.transform(model.cleaned.values, model.boxcox))
    return bool(plain and model.autoregression.idle and model.autoregression.sigma > 1e-4 * spread > 0)


def _joined(tables: Sequence[SeriesWindows], width: int) -> SeriesWindows:
    """All the rows in one table. Series with one season have no differences for a second."""
    wide = (np.pad(one.differences, ((0, 0), (0, width - one.differences.shape[1]))) for one in tables)
    return SeriesWindows(
        np.concatenate(list(wide)), *map(np.concatenate, list(zip(*tables, strict=True))[1:])
    )


def _train(
    layer: _Layer, rows: SeriesWindows, weight: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Weights and a bias for the least absolute error, by reweighted ridge; and the held-out predictions."""
    # A block is held out with all that shares its series or its stretch of time, for both share its shocks.
    stretches = np.searchsorted(np.quantile(rows.ages, np.arange(1, _FOLDS) / _FOLDS), rows.ages)
    blocks, y = stretches * _FOLDS + owners % _FOLDS, rows.errors
    parts = {divmod(block, _FOLDS): np.flatnonzero(blocks == block) for block in np.unique(blocks)}

    def of_tile(tile: np.ndarray, left: np.ndarray) -> ridge.Moments:
        robust = weight[tile] / np.maximum(np.abs(left[tile]), 0.3)
        single: Any = layer.design(rows, tile), y[tile, None].astype(np.float32), robust.astype(np.float32)
        return ridge.Moments(*(moment.astype(float) for moment in ridge.moments(*single)))

    def moments(part: np.ndarray, left: np.ndarray) -> ridge.Moments:
        return functools.reduce(ridge.merge, (of_tile(tile, left) for tile in _tiles(part)))

    total = np.sum(weight / np.maximum(np.abs(y), 0.3))

    def solutions(sums: Sequence[ridge.Moments]) -> tuple[np.ndarray, np.ndarray]:
        path = selection.ridge_path(functools.reduce(ridge.merge, sums))
        weights, biases = zip(*(selection.solve_path(path, r * total) for r in _RIDGES), strict=True)
        return np.hstack(weights, dtype=np.float32), np.hstack(biases)

    left = y
    for turn in range(_PASSES):
        weights, biases = solutions([moments(np.arange(turn % 2, len(y), 2), left)])
        left = y - layer.outputs(rows, np.arange(len(y)), weights[:, 1]) - biases[1]
    sums = {block: moments(part, left) for block, part in parts.items()}
    guesses = np.zeros((len(y), len(_RIDGES)))
    for (stretch, group), part in parts.items():
        if others := [sums[block] for block in sums if block[0] != stretch and block[1] != group]:
            weights, biases = solutions(others)
            guesses[part] = layer.outputs(rows, part, weights) + biases
    losses = np.array([weight @ np.abs(y[:, None] - share * guesses) for share in _SHARES])
    which, best = np.unravel_index(np.argmin(losses), losses.shape)
    # The gain must be more than chance, with each series' stretch of time as one observation.
    gains = np.bincount(
        owners * _FOLDS + stretches, weight * (np.abs(y) - np.abs(y - _SHARES[which] * guesses[:, best]))
    )
    share = _SHARES[which] * (gains.sum() > 1.5 * np.sqrt(gains @ gains))
    weights, biases = solutions(list(sums.values()))
    return share * weights[:, best], share * biases[best], share * guesses[:, best]
