"""Rolling-origin backtests: fit on the past alone, forecast, move on, and score."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax.forecast import scores
from rbfjax.forecast.automatic import fit
from rbfjax.forecast.forecaster import Forecaster
from rbfjax.forecast.result import LEVELS, bounds
from rbfjax.forecast.series import FEWEST_VALUES, read_series


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Backtest:
    """Forecasts from several origins, and their scores.

    Attributes:
        origins: How many values each fit saw.
        actual: What came next, with shape (origins, steps).
        mean: The point forecasts, with the same shape.
        mase: The mean over the origins, each scaled by its own past.
        smape: In percent.
        coverage: For each level, the share of the actual values in their intervals.
    """

    origins: np.ndarray
    actual: np.ndarray
    mean: np.ndarray
    mase: float
    smape: float
    coverage: dict[float, float]

    def __repr__(self) -> str:
        covered = ", ".join(
            f"{level:.0%} intervals cover {share:.0%}" for level, share in self.coverage.items()
        )
        size = f"{len(self.origins)} origins, {self.mean.shape[1]} steps"
        return f"Backtest of {size}: MASE {self.mase:.3f}, sMAPE {self.smape:.2f}, {covered}"


def backtest(
    y: Any,
    horizon: int,
    period: Any = None,
    *,
    origins: int = 5,
    step: int | None = None,
    xreg: Any = None,
    method: Callable[..., Forecaster] = fit,
    levels: tuple[float, ...] = LEVELS,
    **options: Any,
) -> Backtest:
    """Refit at each of several origins, the last of them `horizon` before the end, and score the forecasts.

    Args:
        y: The series.
        horizon: The steps to forecast from each origin.
        period: As in `fit`.
        origins: How many fits to make.
        step: The distance between origins. The default is the horizon, or less if the first fit would
            otherwise see under half of the series.
        xreg: Regressors. Their true future values are used.
        method: `fit` or `nnar`.
        levels: The intervals to score.
        options: Passed to `method`.
    """
    series = read_series(y, period, xreg)
    horizon, origins = validation.count("horizon", horizon), validation.count("origins", origins)
    last = len(series) - horizon
    if step is None:
        step = int(np.clip((last - len(series) // 2) // max(origins - 1, 1), 1, horizon))
    ends = last - validation.count("step", step) * np.arange(origins)[::-1]
    if ends[0] < 0 or np.isfinite(series.values[: ends[0]]).sum() < FEWEST_VALUES:
        raise ValueError(
            f"{len(series)} values are too few for {origins} origins and {horizon} steps. Ask for fewer."
        )
    ends = np.array([end for end in ends if np.isfinite(series.values[end : end + horizon]).any()])
    if not ends.size:
        raise ValueError("Every value after the origins is missing. Drop the gap at the end of the series.")

    actual = series.values[ends[:, None] + np.arange(horizon)]
    points, intervals, scaled = [], [], []
    for end, truth in zip(ends, actual, strict=True):
        future = series.regressors[end : end + horizon] if series.regressors.size else None
        ahead = method(series.head(end), **options).forecast(horizon, future)
        points.append(ahead.point)
        intervals.append(bounds(ahead.point, ahead.paths, levels))
        scaled.append(scores.mase(truth, ahead.point, series.values[:end], series.period))
    limits = np.stack(intervals, axis=2)
    covered = {level: scores.coverage(actual, *pair) for level, pair in zip(levels, limits, strict=True)}
    return Backtest(
        ends, actual, np.array(points), float(np.mean(scaled)), scores.smape(actual, points), covered
    )
