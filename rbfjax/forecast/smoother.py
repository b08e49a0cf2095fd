"""Level, trend and season, averaged over a bank of structural models by how well each predicted the past."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from rbfjax._runtime.padding import pad_rows, padded_size
from rbfjax.forecast import boxcox, kalman
from rbfjax.forecast.autoregression import Inputs
from rbfjax.forecast.kalman import DRIFT, SLOPE, TREND_STATES, Bank
from rbfjax.forecast.season import Season, has_season, measure_season
from rbfjax.forecast.series import FEWEST_VALUES, Series
from rbfjax.records import storable

# The bank holds every combination of a level, a trend and a season. Each row ends with its log prior weight,
# fitted to M1, to M3 outside the benchmark sample, and to series from R's packages.
# The share of a step's variance that moves the level for good; the rest is noise.
LEVELS = [(0.005, -0.6), (0.03, 1.1), (0.12, 0.0), (0.45, -0.2), (0.97, 0.4)]
# The variance of the slope's shocks, the slope's damping, and the variance of the constant drift.
TRENDS = [
    (0.0, 0.0, 0.0, 1.6),
    (0.0, 0.0, 1.0, 2.0),
    (0.003, 0.95, 0.01, 0.0),
    (0.05, 0.8, 0.1, 0.0),
    (0.5, 0.8, 1.0, -1.2),
    (0.05, 0.98, 30.0, -1.8),
]
# The variance of the pattern, that of its change in one season, and how fast higher harmonics fade.
SEASONS = [
    (0.0, 0.0, 0.0, -0.3),
    (1.0, 0.02, 0.0, 0.1),
    (10.0, 0.05, 1.0, -0.2),
    (100.0, 0.5, 0.5, -0.5),
    (1000.0, 2.0, 1.0, 1.3),
    (1000.0, 12.0, 1.0, -0.3),
]
TRANSFORMS = {None: 0.0, 0.5: 2.0, 0.0: -2.0}

MEMORY = 2048  # The values that are filtered, counted back from the last.
_UNKNOWN = 1e6  # The prior variance of the first level and of a regressor's coefficient.


@storable("forecast.Smoother")
@dataclasses.dataclass(frozen=True, eq=False)
class StructuralSmoother:
    """The bank after the last known value, on the transformed scale.

    Attributes:
        power: The λ of the transform.
        end: The position after the last known value.
        origin: The position at which the harmonics have phase 0.
        season: Its columns in the design.
        inputs: The center and scale of the values, and of the regressors.
        weights: The models' posterior weights, with the axes (levels, trends, seasons).
        states: Shape (states, models).
        gain: How one more error would move each model's state, with the same shape.
        damping: Each model's damping of the slope.
        errors: The one-step errors, each divided by its `unsettled`; NaN in gaps.
        unsettled: How many times larger than now an error was expected to be, while the bank was learning.
        exact: Whether the errors are so slight beside the values' spread that their course can be trusted
            wherever it leads: through zero, or far out of their range.
    """

    power: float | None
    end: int
    origin: int
    season: Season
    inputs: Inputs
    weights: np.ndarray
    states: np.ndarray
    gain: np.ndarray
    damping: np.ndarray
    errors: np.ndarray
    unsettled: np.ndarray
    exact: bool

    @property
    def seasonal(self) -> bool:
        """Whether the data all but rule out the models without a season."""
        return bool(self.weights[..., 0].sum() < 0.01)

    def extend(self, regressors: np.ndarray, errors: np.ndarray, rng: Any = None) -> np.ndarray:
        """The values (paths, steps) that these one-step errors would lead to.

        With `rng`, each path follows a model drawn by its weight; without, the models' weighted mean.
        """
        (n_paths, steps), weights = errors.shape, self.weights.ravel()
        ahead, last = np.nan_to_num(self.inputs.standard_regressors(regressors)), self.end - self.origin - 1
        times = last + 1 + np.arange(steps)
        ahead = np.hstack([self.season.detail[self.season.phases(times)], ahead])
        means = self._project(self.states, times, ahead)
        means = means @ weights if rng is None else means.T[rng.choice(weights.size, n_paths, p=weights)]
        # The filters are linear, so each error adds the same response to the steps that follow it.
        response = self._project(self.gain, times - 1, np.zeros_like(ahead)) @ weights
        response[0] = 1
        carried = np.fft.irfft(np.fft.rfft(errors, 2 * steps) * np.fft.rfft(response, 2 * steps))[:, :steps]
        return self.inputs.center + self.inputs.scale * means + carried

    def influence(self, series: Series, lags: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives, by the values at these lags, of the next value and of the errors at those lags."""
        known, places = _filtered_times(series), self.end - np.array(lags)
        standard = self.inputs.standard(boxcox.transform(series.values[known], self.power))
        _, design, (gain, _, damping, _) = _bank(series, known, standard, self.inputs)
        impulses = (self.origin + np.arange(len(design))[:, None] == places) & np.isin(places, known)
        length, weights = self.end - self.origin, self.weights.ravel()
        states, errors = kalman.run(gain, damping, np.float32(design), np.float32(impulses), length)
        now = np.array([length])
        ahead = np.pad(self.season.detail[self.season.phases(now)], ((0, 0), (0, self.inputs.varying.sum())))
        errors = np.asarray(errors)[np.maximum(places - self.origin, 0)] @ weights
        errors *= (np.isin(places, known[1:]) / self.unsettled[np.maximum(places, 0)])[:, None]
        return _design(now, self.season, ahead)[0] @ (np.asarray(states) @ weights), errors.T

    def _project(self, states: np.ndarray, times: np.ndarray, regressors: np.ndarray) -> np.ndarray:
        """What each model expects (times, models) from these states at the first of the times."""
        k, damping = np.arange(len(times))[:, None], self.damping
        trend = k * states[DRIFT] + (1 - damping**k) / (1 - damping) * states[SLOPE]
        return _design(times, self.season, regressors) @ states + trend

    def describe(self) -> dict[str, str]:
        """The weight that the data gave to each kind of level, trend and season."""
        levels, trends, seasons = (self.weights.sum(axis=axes) for axes in ((1, 2), (0, 2), (0, 1)))
        stable, changing = seasons[1:3].sum(), seasons[3:].sum()
        return {
            "Level": f"{levels @ [row[0] for row in LEVELS]:.0%} of each step's variance is lasting",
            "Trend": f"none {trends[0]:.0%}, steady {trends[1]:.0%}, changing {trends[2:].sum():.0%}",
            "Season": f"none {seasons[0]:.0%}, stable {stable:.0%}, changing {changing:.0%}",
        }


def _trust(times: np.ndarray, period: int) -> np.ndarray:
    """How much the error at each of these times counts as evidence. Recent ones count most."""
    lasting = 0.45 if 1 < period <= 4 else 0.15
    return lasting + 0.75 * 0.5 ** ((times[-1] - times) / (8 + 3 * period))


def _filtered_times(series: Series) -> np.ndarray:
    known = np.flatnonzero(~np.isnan(series.values) & ~np.isnan(series.regressors).any(axis=1))
    return known[known > known.max(initial=0) - MEMORY]


def _bank(series: Series, known: np.ndarray, standard: np.ndarray, inputs: Inputs) -> tuple[Any, ...]:
    """The season, the padded design with rows of 0 in the gaps, and what `_prepare` gives for it."""
    times, length = known - known[0], int(known[-1] - known[0]) + 1
    season, detail = measure_season(times, standard, series.season if has_season(series) else 1)
    given = np.hstack([detail, inputs.standard_regressors(series.regressors[known])])
    size = padded_size(length, smallest=32, steps=1 if length <= 512 else 4)
    columns = np.zeros((size, given.shape[1]))
    columns[times] = given
    design = _design(np.arange(size), season, columns)
    design[np.setdiff1d(np.arange(length), times)] = 0
    return season, design, _prepare(design.tobytes(), size, len(season.frequencies), season.length)


def smooth(series: Series, powers: Sequence[float | None]) -> StructuralSmoother:
    """Filter the series under each transform, keep the most probable transform, and weigh the models."""
    known = _filtered_times(series)
    if len(known) < FEWEST_VALUES:
        raise ValueError(f"Only {len(known)} recent values have all their regressors. Fill in the gaps.")
    origin, end, times = int(known[0]), int(known[-1]) + 1, known - known[0]
    y, regressors = series.values[known], series.regressors[known]
    versions = [boxcox.transform(y, power) for power in powers]
    scalings = [Inputs.measure(z, regressors) for z in versions]
    standard = np.column_stack([s.standard(z) for s, z in zip(scalings, versions, strict=True)])
    season, design, (gain, variance, damping, prior) = _bank(series, known, standard[:, 0], scalings[0])
    values = np.zeros((len(design), len(powers)), np.float32)
    values[times] = standard
    # Three versions always, so that one program serves every series.
    filtered = kalman.run(gain, damping, np.float32(design), pad_rows(values.T, 3).T, end - origin)
    states, errors = np.asarray(filtered[0]), np.asarray(filtered[1])[times, : len(powers)]

    # The first value only places the level. Absolute errors keep an outlier from deciding the weights.
    spread, credit = np.sqrt(variance[times]), _trust(times, series.period)[1:]
    typical = np.einsum(
        "tm,tvm->vm", np.float32(credit[:, None] / credit.sum()) / spread[1:], np.abs(errors[1:])
    )
    evidence = prior - credit.sum() * np.log(typical + 1e-6, dtype=float) - credit @ np.log(spread[1:])
    for row, power, scaling in zip(evidence, powers, scalings, strict=True):
        row += TRANSFORMS.get(power, 0) + credit @ (_log_slope(y, power)[1:] - np.log(scaling.scale))
    best = int(np.argmax(np.logaddexp.reduce(evidence, axis=1)))
    weights = np.exp(evidence[best] - np.logaddexp.reduce(evidence[best]))

    misses, unsettled = np.full(len(series), np.nan), np.ones(len(series))
    unsettled[known] = np.maximum(spread @ weights / np.min(spread @ weights), 1)
    misses[known[1:]] = (scalings[best].scale * errors[:, best] @ weights / unsettled[known])[1:]
    # Beside logarithms that span many powers of ten, any error would look slight.
    slight = min(0.025 * scalings[best].scale, 0.01 if powers[best] == 0 else np.inf)
    return StructuralSmoother(
        powers[best],
        end,
        origin,
        season,
        scalings[best],
        weights.reshape(len(LEVELS), len(TRENDS), -1),
        states[:, best].copy(),
        np.asarray(gain)[times[-1]].copy(),
        np.asarray(damping),
        misses,
        unsettled,
        bool(np.nanstd(misses) < slight),
    )


def _log_slope(y: np.ndarray, power: float | None) -> np.ndarray:
    """ln dz/dy, which makes errors under different transforms comparable. It is bounded at y = 0."""
    if power is None:
        return np.zeros_like(y)
    return (power - 1) * np.log(np.where(y == 0, 0.05 * np.abs(y).mean() or 1, np.abs(y)))


def _design(times: np.ndarray, season: Season, regressors: np.ndarray) -> np.ndarray:
    """For each time, what multiplies each state: the level counts once, the slope and drift not at all."""
    trend = np.tile(np.eye(1, TREND_STATES), (len(times), 1))
    return np.hstack([trend, season.harmonics(times), regressors])


@functools.lru_cache(maxsize=6)
def _prepare(design: bytes, size: int, harmonics: int, length: float) -> tuple[Any, ...]:
    """The bank's gains, variances, dampings and log priors, which series without gaps or regressors share."""
    rows = np.frombuffer(design).reshape(size, -1)
    combinations = itertools.product(LEVELS, TRENDS, SEASONS if harmonics else SEASONS[:1])
    levels, trends, seasons = (np.array(part).T for part in zip(*combinations, strict=True))
    (lasting, _), (shock, damping, drift, _), (pattern, change, fade, _) = levels, trends, seasons

    shares = np.tile(np.arange(1, harmonics + 1)[:, None] ** -fade, (2, 1))
    shares = 2 * shares / np.maximum(shares.sum(axis=0), 1)
    regressors = np.ones((rows.shape[1] - TREND_STATES - len(shares), len(lasting)))
    unknown = np.full_like(lasting, _UNKNOWN)
    initial = np.vstack([unknown, shock / (1 - damping**2), drift, pattern * shares, unknown * regressors])
    shocks = np.vstack([lasting, shock, 0 * drift, change / length * shares, 0 * regressors])
    # Variances fall from `_UNKNOWN` to about 1 by subtraction, which single precision cannot follow.
    with jax.enable_x64():
        gain, variance = kalman.gains(Bank(initial, shocks, 1 - lasting, damping), rows)
    return gain, np.asarray(variance), np.float32(damping), levels[-1] + trends[-1] + seasons[-1]
