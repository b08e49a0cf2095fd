"""Level, trend and a short season, averaged over a bank of structural models by how well each predicted."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rbfjax._runtime.padding import padded_size
from rbfjax.forecast import boxcox, kalman
from rbfjax.forecast.autoregression import Inputs
from rbfjax.forecast.kalman import DRIFT, SLOPE, TREND_STATES, Bank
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
_ERROR_SCALE = 0.82  # over the root mean square error; below 1, as Student's t is wider than its scale
# Quarterly series strayed this much further than their one-step errors implied, in M1 and in R's packages.
_QUARTERLY = 1.15


@storable("forecast.Season")
class Season(NamedTuple):
    """A season as columns of a design. Times count from the first value that is filtered."""

    length: float
    frequencies: np.ndarray  # in cycles a step
    detail: np.ndarray  # (1, 0); files of version 1 hold a long season's fine pattern here, as (phases, 1)

    def columns(self, times: np.ndarray) -> np.ndarray:
        """The cosines, the sines, and the detail."""
        angles = 2 * np.pi * np.outer(times, self.frequencies)
        phases = np.rint(times % self.length).astype(int) % len(self.detail)
        return np.hstack([np.cos(angles), np.sin(angles), self.detail[phases]])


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

    @property
    def periods(self) -> tuple[float, ...]:
        """The length of its season, if it has one."""
        return (self.season.length,) if self.season.length > 1 else ()

    @property
    def seasonal(self) -> bool:
        """Whether the data all but rule out the models without a season."""
        return bool(self.weights[..., 0].sum() < 0.01)

    def scale_of(self, errors: np.ndarray) -> float:
        """The scale of the errors that will follow these one-step errors."""
        times = np.flatnonzero(~np.isnan(errors))
        return _coming_error(errors[times][None], times, times[-1:], self.season.length).item()

    def expect(self, regressors: np.ndarray, rng: Any = None, n_paths: int = 1) -> np.ndarray:
        """The next values: the models' weighted mean or, with `rng`, those of a model for each path."""
        ahead, weights = np.nan_to_num(self.inputs.standard_regressors(regressors)), self.weights.ravel()
        means = self._project(self.states, self.end - self.origin + np.arange(len(ahead)), ahead)
        means = means @ weights if rng is None else means.T[rng.choice(weights.size, n_paths, p=weights)]
        return self.inputs.center + self.inputs.scale * means

    def response(self, steps: int) -> np.ndarray:
        """What an error of 1 adds to its own step and to those that follow."""
        times, none = self.end - self.origin - 1 + np.arange(steps), self.inputs.varying.sum()
        return np.r_[1, (self._project(self.gain, times, np.zeros((steps, none))) @ self.weights.ravel())[1:]]

    def stretch(self, steps: int) -> np.ndarray:
        """How much wider than usual each step errs: all alike."""
        return np.ones(steps)

    def refilter(self, series: Series) -> Self:
        """The same weights and transform on another series. No error depends on a later value."""
        known = _filtered_times(series)
        z = boxcox.transform(series.values[known], self.power)
        inputs = self.inputs._replace(center=float(z[0]))
        filtered = _filter(series, known, inputs.standard(z)[:, None], inputs, self.season, known[-1:])
        return dataclasses.replace(self, **_last_state(series, known, filtered, 0, inputs, self.weights))

    def first_origin(self) -> int:
        """The earliest position from which a backtest says something of today's errors."""
        return self.origin + max(int(self.season.length) + 4, (self.end - self.origin) // 3)

    def backtest(self, series: Series, origins: np.ndarray, steps: np.ndarray) -> tuple[Any, Any]:
        """Forecasts so many `steps` past each of the `origins`, and their errors' expected scale.

        The models are weighed afresh at each origin, by the values up to it.
        """
        known, (ends, which) = _filtered_times(series), np.unique(origins, return_inverse=True)
        z = self.inputs.standard(boxcox.transform(series.values[known], self.power))
        filtered = _filter(series, known, z[:, None], self.inputs, self.season, ends)
        evidence = _evidence(filtered, _trust(known[1:], ends, self.season.length))[:, 0]
        weights = np.exp(evidence - np.logaddexp.reduce(evidence, axis=1, keepdims=True))
        spread = weights @ filtered.spread.T
        errors = weights @ filtered.errors[:, 0].T / np.maximum(spread / spread.min(axis=1)[:, None], 1)
        sigma = _coming_error(errors[:, 1:], known[1:], ends, self.season.length)
        times = np.arange(self.end - self.origin + steps.max())
        design = _design(times, self.season, np.empty((len(times), 0)))

        def averaged(states: np.ndarray, lead: int) -> np.ndarray:
            k, mean = np.arange(steps.max()), (states @ weights[:, :, None])[:, :, 0]
            rows = design[ends[:, None] - self.origin + lead + k]
            trend = k * mean[:, DRIFT, None] + (weights * states[:, SLOPE]) @ self._carried(k).T
            return (rows @ mean[:, :, None])[:, :, 0] + trend

        response = averaged(filtered.gain[ends - self.origin], 0)
        response[:, 0] = 1
        scales = sigma[:, None] * np.sqrt(np.cumsum(response**2, axis=1))
        means = self.inputs.center + self.inputs.scale * averaged(filtered.states[:, :, 0], 1)
        return means[which, steps - 1], self.inputs.scale * scales[which, steps - 1]

    def describe(self) -> dict[str, str]:
        """The weight that the data gave to each kind of level, trend and season."""
        levels, trends, seasons = (self.weights.sum(axis=axes) for axes in ((1, 2), (0, 2), (0, 1)))
        stable, changing = seasons[1:3].sum(), seasons[3:].sum()
        return {
            "Level": f"{levels @ [row[0] for row in LEVELS]:.0%} of each step's variance is lasting",
            "Trend": f"none {trends[0]:.0%}, steady {trends[1]:.0%}, changing {trends[2:].sum():.0%}",
            "Season": f"none {seasons[0]:.0%}, stable {stable:.0%}, changing {changing:.0%}",
        }

    def _carried(self, k: np.ndarray) -> np.ndarray:
        """What a slope of 1 adds in k steps, with shape (steps, models)."""
        return (1 - self.damping ** k[:, None]) / (1 - self.damping)

    def _project(self, states: np.ndarray, times: np.ndarray, regressors: np.ndarray) -> np.ndarray:
        """What each model expects (times, models) from these states at the first of the times."""
        k = np.arange(len(times))
        trend = k[:, None] * states[DRIFT] + self._carried(k) * states[SLOPE]
        return _design(times, self.season, regressors) @ states + trend


def smooth(series: Series, powers: Sequence[float | None], period: float) -> StructuralSmoother:
    """Filter the series under each transform, keep the most probable transform, and weigh the models."""
    known = _filtered_times(series)
    y, regressors = series.values[known], series.regressors[known]
    versions = [boxcox.transform(y, power) for power in powers]
    scalings = [Inputs.measure(z, regressors) for z in versions]
    standard = np.column_stack([s.standard(z) for s, z in zip(scalings, versions, strict=True)])
    season = Season(period, np.arange(1, max(period // 2, period > 1) + 1) / period, np.empty((1, 0)))
    filtered = _filter(series, known, standard, scalings[0], season, known[-1:])

    credit = _trust(known[1:], known[-1:], period)
    evidence = _evidence(filtered, credit)[0]
    for row, power, scaling in zip(evidence, powers, scalings, strict=True):
        row += TRANSFORMS.get(power, 0) + credit[0] @ (_log_slope(y, power)[1:] - np.log(scaling.scale))
    best = int(np.argmax(np.logaddexp.reduce(evidence, axis=1)))
    weights = np.exp(evidence[best] - np.logaddexp.reduce(evidence[best]))
    weights = weights.reshape(len(LEVELS), len(TRENDS), -1)
    state = _last_state(series, known, filtered, best, scalings[best], weights)
    return StructuralSmoother(powers[best], season=season, weights=weights, damping=filtered.damping, **state)


class _Filtered(NamedTuple):
    states: np.ndarray  # (kept, states, versions, models)
    errors: np.ndarray  # (known, versions, models)
    spread: np.ndarray  # (known, models): the errors' expected size
    gain: np.ndarray  # (times, states, models)
    damping: np.ndarray
    prior: np.ndarray


def _filtered_times(series: Series) -> np.ndarray:
    known = np.flatnonzero(series.known)
    known = known[known > known.max(initial=0) - MEMORY]
    if len(known) < FEWEST_VALUES:
        raise ValueError(f"Only {len(known)} recent values have all their regressors. Fill in the gaps.")
    return known


def _filter(
    series: Series, known: np.ndarray, standard: np.ndarray, inputs: Inputs, season: Season, kept: np.ndarray
) -> _Filtered:
    """Run the bank over versions of the known values, and keep its states at some positions."""
    times, length = known - known[0], int(known[-1] - known[0]) + 1
    # Series with no gaps or regressors are padded alike, so that they share their gains.
    plain = len(known) == length and not inputs.varying.any()
    size = padded_size(length, smallest=32, steps=1) if plain else length
    given, values = np.zeros((size, inputs.varying.sum())), np.zeros((length, standard.shape[1]))
    given[times], values[times] = inputs.standard_regressors(series.regressors[known]), standard
    design = _design(np.arange(size), season, given)
    design[:length][np.bincount(times) == 0] = 0
    gain, variance, damping, prior = _prepare(design.tobytes(), size, len(season.frequencies), season.length)
    states, errors = kalman.run(gain, damping, design, values, kept - known[0])
    return _Filtered(states, errors[times], np.sqrt(variance[times]), gain, damping, prior)


def _trust(times: np.ndarray, ends: np.ndarray, period: float) -> np.ndarray:
    """How much each error counts as evidence at each end, (ends, times). Recent ones count most."""
    age, lasting = ends[:, None] - times, 0.45 if 1 < period <= 4 else 0.15
    return (age >= 0) * (lasting + 0.75 * np.exp2(np.abs(age) / -(8 + 3 * period)))


def _evidence(filtered: _Filtered, credit: np.ndarray) -> np.ndarray:
    """Log weights (ends, versions, models). Absolute errors keep an outlier from deciding them."""
    # The first value only places the level.
    spread, total = filtered.spread[1:], credit.sum(axis=1)[:, None, None]
    typical = np.tensordot(credit, np.abs(filtered.errors[1:]) / spread[:, None], 1) / (total + 1e-12)
    return filtered.prior - total * np.log(typical + 1e-6) - (credit @ np.log(spread))[:, None]


def _last_state(
    series: Series, known: np.ndarray, filtered: _Filtered, version: int, inputs: Inputs, weights: np.ndarray
) -> dict[str, Any]:
    """The fields of a smoother that follow from its series."""
    errors, unsettled = np.full(len(series), np.nan), np.ones(len(series))
    spread = filtered.spread @ weights.ravel()
    unsettled[known] = np.maximum(spread / spread.min(), 1)
    errors[known[1:]] = (inputs.scale * (filtered.errors[:, version] @ weights.ravel()) / unsettled[known])[
        1:
    ]
    return {
        "origin": int(known[0]),
        "end": int(known[-1]) + 1,
        "inputs": inputs,
        "states": filtered.states[-1, :, version].copy(),
        "gain": filtered.gain[known[-1] - known[0]].copy(),
        "errors": errors,
        "unsettled": unsettled,
    }


def _coming_error(errors: np.ndarray, times: np.ndarray, ends: np.ndarray, period: float) -> np.ndarray:
    """The scale of errors after each end. The last season counts most, as errors grow and shrink."""
    age = ends[:, None] - times
    weights = (age >= 0) * (0.08 + np.exp2(np.abs(age) / -(2 + 0.75 * period)))
    typical = np.sqrt((weights * errors**2).sum(axis=1) / (weights.sum(axis=1) + 1e-12))
    # Few values understate the errors, because the same values chose the model.
    few = 1 + 7 / np.maximum((age >= 0).sum(axis=1), 1)
    return _ERROR_SCALE * few * typical * (_QUARTERLY if period == 4 else 1)


def _log_slope(y: np.ndarray, power: float | None) -> np.ndarray:
    """ln dz/dy, which makes errors under different transforms comparable. It is bounded at y = 0."""
    if power is None:
        return np.zeros_like(y)
    return (power - 1) * np.log(np.where(y == 0, 0.05 * np.abs(y).mean() or 1, np.abs(y)))


def _design(times: np.ndarray, season: Season, regressors: np.ndarray) -> np.ndarray:
    """For each time, what multiplies each state: the level counts once, the slope and drift not at all."""
    trend = np.tile(np.eye(1, TREND_STATES), (len(times), 1))
    return np.hstack([trend, season.columns(times), regressors])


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
    gain, variance = kalman.gains(Bank(initial, shocks, 1 - lasting, damping), rows)
    return gain, variance, np.float32(damping), levels[-1] + trends[-1] + seasons[-1]
