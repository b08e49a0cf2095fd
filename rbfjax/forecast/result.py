"""Forecasts: a point for each step, simulated paths, and the intervals that they give."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rbfjax.forecast.series import Series

LEVELS = (0.8, 0.95)


def bounds(point: np.ndarray, paths: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Interval ends (levels, 2, steps): the paths' type 8 quantiles, widened if need be to hold the point."""
    for level in levels:
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, as 0.95 does; got {level}.")
    tails = (1 + np.outer(levels, [-1, 1])) / 2
    ends = np.quantile(np.sort(paths.T), tails, axis=1, method="median_unbiased")
    return np.stack([np.minimum(ends[:, 0], point), np.maximum(ends[:, 1], point)], axis=1)


def columns(point: np.ndarray, ends: np.ndarray, levels: Sequence[float]) -> dict[str, np.ndarray]:
    """The point and the ends from `bounds` under the names mean, lower_80, upper_80 and so on."""
    named = {"mean": point}
    for level, (lower, upper) in zip(levels, ends, strict=True):
        named |= {f"lower_{100 * level:g}": lower, f"upper_{100 * level:g}": upper}
    return named


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Forecast:
    """What a model expects of the next steps. Results are pandas series if the history had dates.

    Attributes:
        history: The series that is continued.
        point: The point forecast as an array.
        middle: The median as an array.
        simulate: Draws the paths. They are left undrawn until an interval or a path is asked for.
        notes: What a user should know of this forecast. Each is also given as a warning.
    """

    history: Series
    point: np.ndarray
    middle: np.ndarray
    simulate: Callable[[], np.ndarray]
    notes: tuple[str, ...] = ()

    @property
    def mean(self) -> Any:
        """The expected values, which add up to expected totals. For `nnar`, as in R, the noise-free path."""
        return self.history.dated(self.point, len(self.history))

    @property
    def median(self) -> Any:
        """The values that are as likely to be exceeded as not, and that err least in absolute terms."""
        return self.history.dated(self.middle, len(self.history))

    @property
    def index(self) -> Any:
        """The dates of the steps, or their positions counted from the start of the series."""
        return self.history.times(len(self.history), len(self.history) + len(self.point))

    @cached_property
    def paths(self) -> np.ndarray:
        """Simulated futures, with shape (paths, steps)."""
        return self.simulate()

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """The lower and upper ends that hold each step's value with probability `level`."""
        lower, upper = bounds(self.point, self.paths, [level])[0]
        return self.history.dated(lower, len(self.history)), self.history.dated(upper, len(self.history))

    def to_frame(self, levels: Sequence[float] = LEVELS) -> Any:
        """A data frame with the columns mean, lower_80, upper_80, lower_95 and upper_95."""
        import pandas as pd

        return pd.DataFrame(columns(self.point, bounds(self.point, self.paths, levels), levels), self.index)

    def __getstate__(self) -> dict[str, Any]:
        return {
            **vars(self),
            "paths": self.paths,
            "simulate": self.paths.copy,
        }  # A closure cannot be pickled.

    def __repr__(self) -> str:
        return f"Forecast of {len(self.point)} steps: {np.array2string(self.point, precision=4, threshold=8)}"
