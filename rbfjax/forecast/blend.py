"""Long seasons, several seasons and intermittent demand: cascades, blended by their errors over the horizon.

The blend changes with the step ahead, so the last value can lead the next hour and the season next week.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rbfjax.forecast import boxcox, cascades
from rbfjax.forecast.cascades import Cascade, Stage
from rbfjax.forecast.intervals import lattice, student_scale
from rbfjax.forecast.series import FEWEST_VALUES, Series
from rbfjax.records import storable

if TYPE_CHECKING:
    from rbfjax.data.calendar import Calendar

_FOLDS = 4  # stretches of time, each backtested with a blend that was chosen on the others
_PICKS = 32  # cascades in a blend, counting repeats
_RIVALS = 96  # the best cascades, from which those are picked
_PAIRS = 768  # backtests for each step at which a blend is chosen
_PHASES = 24  # parts of the shortest season that have their own scale of errors


@storable("forecast.ModelBlend")
@dataclasses.dataclass(frozen=True, eq=False)
class ModelBlend:
    """A smoother on the transformed scale, in local time.

    Attributes:
        power: The λ of the transform.
        periods: The seasons, from the shortest.
        cascades: Those that have any weight.
        knots: The steps ahead at which weights were chosen. Between them, weights are interpolated.
        weights: Shape (1 + folds, knots, cascades): from all backtests, and then without each fold.
        folds: The local times at which the second and later folds start.
        scales: The scale of the held-out errors at each knot.
        by_phase: How much wider than that each part of the shortest season errs.
        seasonal: Whether the seasons clearly lower the errors.
        slopes: The regressors' coefficients, and last the sum of their effects at their means.
        values: The series less the regressors' effects, by local time.
        calendar: The dates, for the changes of the clocks.
        end: The position after the last known value.
        errors: The one-step errors; NaN in gaps.
    """

    power: float | None
    periods: tuple[int, ...]
    cascades: tuple[Cascade, ...]
    knots: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    scales: np.ndarray
    by_phase: np.ndarray
    seasonal: bool
    slopes: np.ndarray
    values: np.ndarray
    calendar: "Calendar | None"
    end: int
    errors: np.ndarray

    unsettled = 1.0

    def scale_of(self, errors: np.ndarray) -> float:
        """The scale of the next step's error, which the backtests have measured."""
        return float(self.scales[0])

    def expect(self, regressors: np.ndarray, rng: Any = None, n_paths: int = 1) -> np.ndarray:
        """The next values, which all paths share."""
        origins, steps = np.full(len(regressors), self.end - 1), np.arange(1, len(regressors) + 1)
        return self._blended(*self._in_local_time(origins, steps)) + _effects(regressors, self.slopes)

    def response(self, steps: int) -> np.ndarray:
        """What an error of 1 adds to its own step and to later ones, so that errors grow as measured."""
        variances = (self._scale(np.arange(1, steps + 1)) / (self.scales[0] or 1)) ** 2
        return np.r_[1, np.sqrt(np.diff(variances).clip(0))]

    def stretch(self, steps: int) -> np.ndarray:
        """How much wider than usual each step errs."""
        return self.by_phase[
            _phases(cascades.local_times(self.calendar, self.end + np.arange(steps)), self.periods)
        ]

    def refilter(self, series: Series) -> Self:
        """The same blend and transform on another series. No error depends on a later value."""
        values, known = _local_values(series, self.power, self.slopes), np.flatnonzero(series.known)
        moved = dataclasses.replace(self, values=values, calendar=series.calendar, end=int(known[-1]) + 1)
        errors, later = np.full(len(series), np.nan), known[1:]
        z = boxcox.transform(series.values[later], self.power) - _effects(
            series.regressors[later], self.slopes
        )
        errors[later] = z - moved._blended(*moved._in_local_time(later - 1, np.ones_like(later)))
        return dataclasses.replace(moved, errors=errors)

    def first_origin(self) -> int:
        """The earliest position from which a backtest says something of today's errors."""
        return max(_first_origin(self.values, self.periods), self.end // 4)

    def backtest(self, series: Series, origins: np.ndarray, steps: np.ndarray) -> tuple[Any, Any]:
        """Forecasts so many `steps` past each of the `origins`, and their errors' expected scale."""
        origins, steps = self._in_local_time(origins, steps)
        means = self._blended(origins, steps, 1 + np.searchsorted(self.folds, origins + steps, "right"))
        return means, self._scale(steps) * self.by_phase[_phases(origins + steps, self.periods)]

    def describe(self) -> dict[str, str]:
        """The share of the blend, over all steps, that has a trend and each season."""

        def share(test: Any) -> str:
            return f"{self.weights[0].mean(axis=0) @ [any(map(test, one)) for one in self.cascades]:.0%}"

        seasons = [
            f"{m} steps {share(lambda stage, m=m: abs(stage.period - m) < m / 50)}" for m in self.periods
        ]
        return {
            "Blend": f"{self.weights[0].any(axis=0).sum()} smoothers, tested to step {self.knots[-1]:.0f}",
            "Trend": share(lambda stage: stage.trend),
            "Season": ", ".join(seasons) or "none",
        }

    def _in_local_time(self, origins: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        origins, steps = cascades.local_pairs(self.calendar, origins, steps)
        return origins.clip(max=len(self.values) - 1), steps

    def _blended(self, origins: np.ndarray, steps: np.ndarray, folds: Any = 0) -> np.ndarray:
        shares, folds = _shares(steps, self.knots), np.broadcast_to(folds, steps.shape)
        weights = self.weights[: folds.max() + 1]
        used = np.flatnonzero(weights[:, shares.any(axis=1)].any(axis=(0, 1)))
        base = self.values[~np.isnan(self.values)][0]  # Measured from a value, a constant stays exact.
        each = cascades.forecasts(self.values - base, [self.cascades[i] for i in used], origins, steps)
        return base + _mixed(each, weights[:, :, used], shares, folds)

    def _scale(self, steps: np.ndarray) -> np.ndarray:
        """Past the last knot, errors go on growing as they did before it, at most in step with time."""
        (near, far), (first, last) = self.knots[-2:], self.scales[-2:]
        pace = min(np.log(last / first) / np.log(far / near), 1) if first else 0
        return self.scales @ _shares(steps, self.knots) * np.maximum(steps / far, 1) ** pace


def blend(
    series: Series, powers: Sequence[float | None], periods: tuple[int, ...], by_squares: bool = False
) -> ModelBlend:
    """Backtest every cascade, and pick those that lower the error of their mean (Caruana et al., 2004).

    Large errors are discounted, unless the blend is chosen `by_squares`, as a rate must be.
    """
    if (count := int(series.known.sum())) < FEWEST_VALUES:
        raise ValueError(f"Only {count} values have all their regressors. Fill in the gaps.")
    slopes = [_regression(series, power, periods) for power in powers]
    versions = [_local_values(series, *pair) for pair in zip(powers, slopes, strict=True)]
    knots, origins, steps = _backtests(versions[0], periods)
    best = 0
    if len(powers) > 1:
        trials = zip(versions, powers, strict=True)
        best = int(np.argmin([_trial(z, power, periods, origins[::4], steps[::4]) for z, power in trials]))
    z, every, targets = versions[best], cascades.candidates(periods), origins + steps
    z = z - z[~np.isnan(z)][0]
    errors = np.array([z[targets] - one for one in cascades.forecasts(z, every, origins, steps)])

    if by_squares:
        kept = _better_than_mean(errors, targets, every.index((Stage(1, 0.0),)))
        every, errors = [every[i] for i in kept], errors[kept]
    bounds = np.quantile(targets, np.arange(1, _FOLDS) / _FOLDS)
    shares, folds = _shares(steps, knots), np.searchsorted(bounds, targets, "right")
    weights = np.stack([_pick(errors, share, folds, by_squares) for share in shares], axis=1)
    held_out = _mixed(errors, weights, shares, 1 + folds)
    scales = np.maximum.accumulate([student_scale(held_out[row > 0.3]) for row in shares])
    sizes = np.abs(held_out) / np.maximum(scales @ shares, np.finfo(float).tiny ** 0.5)
    plain = [all(stage.period == 1 for stage in cascade) for cascade in every]
    seasonal = bool(np.abs(held_out).mean() < 0.9 * np.abs(errors[plain]).mean(axis=1).min())
    used = np.flatnonzero(weights.any(axis=(0, 1)))
    by_phase = _by_phase(sizes, _phases(targets, periods), len(np.unique(targets)))
    scales *= student_scale(sizes / by_phase[_phases(targets, periods)]) / (student_scale(sizes) or 1)
    chosen = tuple(every[i] for i in used), knots, weights[:, :, used], bounds, scales, by_phase, seasonal
    return ModelBlend(powers[best], periods, *chosen, slopes[best], z, None, 0, z).refilter(series)


def _local_values(series: Series, power: float | None, slopes: np.ndarray) -> np.ndarray:
    """The transformed values less the regressors' effects, by local time, up to the last that is known."""
    z = boxcox.transform(series.values, power) - _effects(series.regressors, slopes)
    return cascades.by_local_time(np.where(series.known, z, np.nan), series.calendar)


def _effects(regressors: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """What the regressors add, measured from their means. A row with a gap adds nothing."""
    return np.nan_to_num(regressors @ slopes[:-1] - slopes[-1])


def _regression(series: Series, power: float | None, periods: tuple[int, ...]) -> np.ndarray:
    """The regressors' slopes by least squares, once they and the values have lost their seasons and level."""
    if not series.regressors.size:
        return np.zeros(1)
    table = np.column_stack([series.regressors, boxcox.transform(series.values, power)])
    table[~series.known] = np.nan
    means, sizes = np.nanmean(table, axis=0), np.nanstd(table, axis=0)
    sizes[sizes <= 1e-12 * np.abs(means)] = np.inf
    columns = list(((table - means) / sizes).T)
    usual = [period for period in periods if 4 * period <= len(series)]
    for stage in [*(Stage(period, 0.1) for period in usual[-1:]), Stage(1, 0.1)]:
        columns = [column - cascades.follow(column, stage)[: len(column)] for column in columns]
    rows = np.nan_to_num(np.column_stack(columns))
    slopes = np.linalg.lstsq(rows[:, :-1], rows[:, -1], rcond=1e-6)[0] * np.nanstd(table[:, -1]) / sizes[:-1]
    return np.r_[slopes, means[:-1] @ slopes]


def _first_origin(z: np.ndarray, periods: tuple[int, ...]) -> int:
    """The end of the longest season's first round, or a quarter of the series if there is none."""
    known = np.flatnonzero(~np.isnan(z))
    return int(min(known[0] + max(periods, default=len(known) // 4 + 1) - 1, known[-1] - 1))


def _backtests(z: np.ndarray, periods: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Knots, and the origins and steps of backtests: even in the logarithm of the step, and mostly recent."""
    first, last = _first_origin(z, periods), len(z) - 1
    wanted = max(2 * periods[0], periods[-1]) if periods else 10
    longest = max(min(wanted, 0.75 * (last - first)), 2)
    knots = np.geomspace(1, longest, 1 + max(round(np.log(longest) / np.log(3.5)), 1))
    along, back = lattice(_PAIRS * len(knots))
    steps = np.minimum(np.rint(longest ** (1.1 * along - 0.05)).clip(1, longest), last - first).astype(int)
    known = np.flatnonzero(~np.isnan(z))
    room = np.minimum(len(known) - np.searchsorted(known, first + steps), max(24 * wanted, 1000))
    return knots, known[len(known) - 1 - (room * back**1.5).astype(int)] - steps, steps


def _trial(z: np.ndarray, power: float | None, periods: Any, origins: np.ndarray, steps: np.ndarray) -> float:
    """The mean absolute error, in the series' units, of the best of a few cascades under this transform."""
    actual = boxcox.inverse(z[origins + steps], power)
    each = cascades.forecasts(z, cascades.candidates(periods, brief=True), origins, steps)
    error = min(np.abs(boxcox.inverse(one, power) - actual).mean() for one in each)
    # Where they forecast alike, a transform keeps intervals positive and in step with the level.
    return float(error) * {0.5: 0.99, 0.0: 0.985}.get(power, 1)  # type: ignore[arg-type]


def _shares(steps: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The weights (knots, steps) that interpolate in the logarithm of the step."""
    return np.array([np.interp(np.log(steps), np.log(knots), one) for one in np.eye(len(knots))])


def _mixed(
    each: Iterable[np.ndarray], weights: np.ndarray, shares: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """The blend of each cascade's values, under each pair's own fold and step."""
    places = folds * len(folds) + np.arange(len(folds))
    pairs = zip(each, weights.transpose(2, 0, 1), strict=True)
    return sum(
        (values * (own @ shares).take(places) for values, own in pairs if own.any()), np.zeros(len(folds))
    )


def _pick(errors: np.ndarray, share: np.ndarray, folds: np.ndarray, by_squares: bool) -> np.ndarray:
    """Weights (1 + folds, cascades) at one knot: each pick most lowers the blend's error."""
    near, weight, folds = errors[:, share > 0], share[share > 0], folds[share > 0]
    weights, best = (
        np.zeros((1 + _FOLDS, len(near))),
        np.argsort(np.abs(near) @ weight, kind="stable")[:_RIVALS],
    )
    near = near[best] / (np.abs(near[best]).max(initial=0) or 1)
    if not by_squares:  # Dividing by the size of good cascades' errors turns squares into absolute values.
        sizes = np.abs(near[:8]).mean(axis=0)
        weight = weight / (sizes + sizes.sum() / max(len(sizes), 1) + 1e-30)
    parts = [(near * np.sqrt(weight))[:, folds == fold] for fold in range(_FOLDS)]
    grams = np.array([part @ part.T for part in parts])
    grams = np.concatenate([[whole := grams.sum(axis=0)], (1 + 1e-9) * whole - grams])
    pull, every = np.diagonal(grams, axis1=1, axis2=2) / 2, np.arange(len(grams))
    for _ in range(_PICKS):
        picked = np.argmin(pull, axis=1)
        weights[every, best[picked]] += 1 / _PICKS
        pull += grams[every, picked]
    return weights


def _better_than_mean(errors: np.ndarray, targets: np.ndarray, mean: int) -> np.ndarray:
    """The plain mean, and the cascades that beat it by more than chance. A few sales can fit any of them."""
    gains = np.array([np.bincount(targets, row) for row in errors[mean] ** 2 - errors**2])
    gains = gains[:, (counts := np.bincount(targets)) > 0] / counts[counts > 0]
    clear = gains.mean(axis=1) * np.sqrt(gains.shape[1]) > 2.5 * gains.std(axis=1)
    return np.union1d(np.flatnonzero(clear), [mean])


def _phases(times: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    period = periods[0] if periods else 1
    return times % period * _PHASES // period


def _by_phase(sizes: np.ndarray, phases: np.ndarray, distinct: int) -> np.ndarray:
    """The mean size of errors in each phase over that in all, drawn toward 1 by eight values."""
    counts = np.bincount(phases, minlength=_PHASES) * distinct / len(sizes)
    totals = np.bincount(phases, sizes / (sizes.mean() or 1), _PHASES) * distinct / len(sizes)
    return (totals + 8) / (counts + 8)
