"""Prediction intervals: normalized conformal prediction (Papadopoulos et al., 2008), widened off the data."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import scipy

from rbfjax.basis import Basis, squared_distances
from rbfjax.estimators.linear import fit_linear
from rbfjax.records import storable

# Far from the data, the error's deviation grows by this many of the target's for each of the inputs'.
_DRIFT = 0.5


@storable("estimators.Aging")
class Aging(NamedTuple):
    """How errors grow after the last time in the table: as a random walk does, and then as a trend."""

    column: int
    end: float
    horizon: float
    rate: Any  # the half width at the horizon, over Student's quantile

    def growth(self, ahead: np.ndarray) -> np.ndarray:
        """The deviation so far ahead, over that at the horizon."""
        steps = np.maximum(ahead, 0)[:, None] / self.horizon
        return np.sqrt((steps + steps**2) / 2)

    def half_width(self, z: np.ndarray, level: float) -> np.ndarray:
        """What standardized rows add. A few origins gave the rate, so the tails are heavy."""
        return (
            scipy.special.stdtrit(3, (1 + level) / 2) * self.rate * self.growth(z[:, self.column] - self.end)
        )


def fit_aging(column: int, end: float, ahead: np.ndarray, errors: np.ndarray, half: np.ndarray) -> Aging:
    """From errors so far `ahead` of their origins, beyond the 90% half widths of rows among the data."""
    aging = Aging(column, end, float(ahead.max()), 0.0)
    excess = np.sqrt(np.maximum(errors**2 - half**2, 0)) / aging.growth(ahead)
    return aging._replace(rate=np.quantile(excess, 0.85, axis=0) / scipy.special.ndtri(0.925))


@storable("estimators.ErrorBars")
@dataclasses.dataclass(frozen=True)
class ErrorBars:
    """half width² = (quantile · size(x))² + (normal quantile · drift · distance beyond the data)².

    size(x) is the exponential of a linear model of the held-out errors' logarithms. The quantile is that of
    those errors, each divided by its size. All is in standard deviations of the targets.
    """

    slopes: np.ndarray  # of ln size, on the warped inputs and the predictions
    limits: np.ndarray  # the least and the most that the slopes may contribute
    scores: np.ndarray  # sorted, with a column for each target
    reach: float  # the distance to the nearest landmark that rows of the data rarely exceed
    aging: Aging | None = None

    def half_width(
        self, u: np.ndarray, predicted: np.ndarray, distance: np.ndarray, level: float
    ) -> np.ndarray:
        """For each row and target, from its warped inputs, its predictions and `nearest_distance`."""
        n, normal = len(self.scores), scipy.special.ndtri((1 + level) / 2)
        # n scores support levels up to n / (n + 1). Beyond that the tail is taken to be Student's.
        supported = min(level, n / (n + 1))
        tails = scipy.special.stdtrit(min(n, 5), (1 + np.array([level, supported])) / 2)
        quantile = np.quantile(self.scores, min(1, supported * (n + 1) / n), axis=0) * tails[0] / tails[1]
        size = np.exp(np.clip(_features(u, predicted) @ self.slopes, *self.limits))
        return np.hypot(quantile * size, normal * _DRIFT * np.maximum(distance - self.reach, 0)[:, None])


def _features(u: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    bounded = 2 * np.tanh(predicted / 2)
    return np.concatenate([u, bounded, bounded**2], axis=1)


def nearest_distance(z: np.ndarray, landmarks: Any) -> np.ndarray:
    """The distance from each row to the nearest landmark."""
    unit_spread: Any = np.zeros((1, 1))
    ruler, squares = Basis(landmarks, unit_spread, distances="product"), np.empty(len(z))
    for start in range(0, len(z), 1024):
        r2 = squared_distances(ruler, z[start : start + 1024])
        squares[start : start + 1024] = r2.min(axis=1)
    return np.sqrt(np.maximum(squares, 0))


def fit_error_bars(
    u: np.ndarray, predicted: np.ndarray, y: np.ndarray, weight: np.ndarray, distances: np.ndarray
) -> ErrorBars:
    """Learn from predictions for rows that were held out, and the distances of some that made no landmark."""
    errors, features = np.abs(y - predicted), _features(u, predicted)
    # The offset keeps a lucky error near 0 from dominating the logarithms.
    model = fit_linear(features, np.log(errors + 0.5 * errors.mean(axis=0) + 1e-12), weight)
    limits = np.quantile(features @ model.slopes, [0.01, 0.99], axis=0)
    scores = errors / np.exp(np.clip(model.held_out - model.bias, *limits))
    levels = (np.arange(len(y)) + 0.5) / len(y)
    scores = np.quantile(scores, levels, axis=0, weights=weight, method="inverted_cdf")
    return ErrorBars(model.slopes, limits, scores, float(np.quantile(distances, 0.99)))
