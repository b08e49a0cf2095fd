"""A season as columns of a design: its harmonics and, if it is long, the fine pattern that they leave."""

from typing import NamedTuple

import numpy as np

from rbfjax.forecast.series import Series
from rbfjax.records import storable

# A Kalman step costs the square of this.
_MOST_HARMONICS = 26
_SLOW_HARMONICS = 6


@storable("forecast.Season")
class Season(NamedTuple):
    """Times count from the first value that the season was measured on."""

    length: float
    frequencies: np.ndarray  # in cycles a step
    detail: np.ndarray  # (phases, 1), or (1, 0) if the harmonics are complete

    def harmonics(self, times: np.ndarray) -> np.ndarray:
        """The cosines, then the sines."""
        angles = 2 * np.pi * np.outer(times, self.frequencies)
        return np.hstack([np.cos(angles), np.sin(angles)])

    def phases(self, times: np.ndarray) -> np.ndarray:
        """The row of `detail` for each time."""
        return np.rint(times % self.length).astype(int) % len(self.detail)


def has_season(series: Series) -> bool:
    """Whether there is a period, and enough values to see a pattern repeat."""
    return series.period > 1 and int(np.isfinite(series.values).sum()) >= series.period + 4


def measure_season(times: np.ndarray, z: np.ndarray, length: float) -> tuple[Season, np.ndarray]:
    """The season of standardized values, and its detail at each time as the other seasons show it.

    A long season keeps its slowest and strongest harmonics, in order of strength. Its detail is the mean of
    the quick changes that they leave, at each phase.
    """
    frequencies = np.arange(1, max(length // 2, length > 1) + 1) / length
    if len(frequencies) <= _MOST_HARMONICS:
        return Season(length, frequencies, np.empty((1, 0))), np.empty((len(times), 0))
    rest = z - np.polynomial.Polynomial.fit(times, z, 1)(times)
    strength = np.abs(np.exp(2j * np.pi * np.outer(frequencies, times)) @ rest)
    # The slowest are always kept, since the detail cannot tell them from a wandering level.
    kept = np.r_[:_SLOW_HARMONICS, _SLOW_HARMONICS + np.argsort(-strength[_SLOW_HARMONICS:])][
        :_MOST_HARMONICS
    ]
    season = Season(length, frequencies[kept[np.argsort(-strength[kept])]], np.zeros((round(length), 1)))

    harmonics = season.harmonics(times)
    rest -= harmonics @ np.linalg.lstsq(harmonics, rest)[0]
    window = np.hanning(min(int(length / 4) | 1, len(rest)))
    rest -= np.convolve(rest, window / window.sum(), mode="same")
    phases = season.phases(times)
    sums, counts = (np.bincount(phases, weights, len(season.detail)) for weights in (rest, None))
    # A value must not help to predict itself, or noise would pass for pattern.
    others = (sums[phases] - rest) / np.maximum(counts[phases] - 1, 1)
    return season._replace(detail=(sums / np.maximum(counts, 1))[:, None]), others[:, None]
