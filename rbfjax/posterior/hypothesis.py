"""The hyperparameters of a warped process, and their prior."""

import dataclasses
from typing import Any

import numpy as np

from rbfjax.posterior.warped import PROFILES, Arcsinh, WarpedPosterior, WarpedPrior, condition_warped
from rbfjax.records import storable

# The centers and the deviations of the priors, for the logarithms of variances, bends and metrics.
_VARIANCES, _VARIANCE_DOUBT = np.array([-4.0, 1, -2, -5]), np.array([3.0, 2, 2, 2])  # noise, then functions
_INPUT_BEND, _OUTPUT_BEND, WARP_DOUBT = 0.15, 0.3, 0.7
_METRIC_DOUBT = 1.2
# Their lower tails are long, so that a function or a feature that is of no use can vanish.
_VARIANCE_TAIL, _METRIC_TAIL = np.array([0.1, 0.3, 0.3, 0.3]), 0.5
_HEAD, _TABLE_ROWS = 3 + len(PROFILES), 4 + len(PROFILES)


def _long_tailed(value: Any, tail: Any) -> tuple[Any, Any]:
    """The value, but falling as its square below 0; and the derivative of that."""
    below = np.minimum(value, 0)
    return value - tail * below**2, 1 - 2 * tail * below


@storable("posterior.Hypothesis")
@dataclasses.dataclass(frozen=True, eq=False)
class Hypothesis:
    """A warped prior, in coordinates whose own prior is normal with a deviation of 1.

    Attributes:
        point: The output's bend and skew, the variances of the noise and of each function, and then a
            table. It has a column for each feature and one for the ridge. Its rows are the bend, the
            skew, the ridge's direction, the metric that the functions share, and each function's own.
        center: The mean of the point's prior.
        scales: The metrics at the point 0.
        noisy: Whether there is noise.
        warped: Whether the output is.
    """

    point: np.ndarray
    center: np.ndarray
    scales: np.ndarray
    noisy: bool
    warped: bool

    @classmethod
    def first(cls, x: np.ndarray, *, warped: bool, ridge: bool, rng: Any = None) -> "Hypothesis":
        """Where a search starts. With a random generator, the prior's center is drawn from the prior."""
        used = np.append(np.ptp(x, axis=0) > 0, ridge)
        d, head, table = max(1, used[:-1].sum()), np.zeros(_HEAD), np.zeros((_TABLE_ROWS, len(used)))
        if rng is not None:
            head, table[:, used] = rng.normal(size=_HEAD), rng.normal(size=(_TABLE_ROWS, used.sum()))
        center = np.append(head, table)
        head[2] = 0
        if ridge and rng is None:
            table[2, :-1] = used[:-1]  # A direction of 0 would be a saddle.
        # The first function is as wide as the data. The others are narrower, if rows are dense enough.
        narrowing = np.geomspace(1, max(1, len(x) ** (1 / d) / 3), len(PROFILES))
        return cls(
            np.append(head, table) / 2, center, np.outer(narrowing, used) / np.sqrt(2 * d), True, warped
        )

    @property
    def _table(self) -> np.ndarray:
        return self.point[_HEAD:].reshape(_TABLE_ROWS, -1)

    def _variances(self) -> tuple[np.ndarray, np.ndarray]:
        """The variances over the sum of the functions', and the slopes of their logarithms before that."""
        value, slope = _long_tailed(self.point[2:_HEAD], _VARIANCE_TAIL)
        logarithms = _VARIANCES + _VARIANCE_DOUBT * value
        variances = np.exp(logarithms - logarithms[1:].max())
        variances[0] *= self.noisy
        return variances / variances[1:].sum(), _VARIANCE_DOUBT * slope

    def _log_metrics(self) -> tuple[np.ndarray, np.ndarray]:
        value, slope = _long_tailed(_METRIC_DOUBT * (self._table[3] + self._table[4:]), _METRIC_TAIL)
        return value, _METRIC_DOUBT * slope

    def prior(self, rounding: float = 0) -> WarpedPrior:
        """The prior of the process."""
        (bends, skews), (bend, skew) = (
            WARP_DOUBT * self._table[:2, None, :-1],
            WARP_DOUBT * self.point[:2, None],
        )
        inputs = Arcsinh(_INPUT_BEND * np.exp(bends), skews)
        output = Arcsinh((_OUTPUT_BEND if self.warped else 1e-9) * np.exp(bend), self.warped * skew)
        metrics, variances = self.scales * np.exp(self._log_metrics()[0]), self._variances()[0]
        direction = self._table[2, :-1, None]
        return WarpedPrior(
            inputs, direction, metrics, variances[1:], variances[0], np.float64(rounding), output
        )

    def condition(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> WarpedPosterior:
        """The posterior. What is allowed for rounding grows tenfold until there is a Cholesky factor."""
        for rounding in len(x) * np.finfo(float).eps * 10.0 ** np.arange(16):
            if (found := condition_warped(x, y, weight, self.prior(rounding))).amplitude > 0:
                break
        return found

    def chain(self, output: np.ndarray, variances: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Derivatives by the point, with shape (values, coordinates), by the chain rule.

        Args:
            output: Those by the output's log bend and skew, (values, 2).
            variances: By the log variances of the noise and of each function, (values, 1 + functions).
            features: Through each function, by the log metric, the log bend, the skew and the direction,
                (functions, 4, values, features + 1).
        """
        shares, slopes = self._variances()
        variances = (variances - np.outer(variances.sum(axis=1), np.append(0, shares[1:]))) * slopes
        metrics = features[:, 0] * self._log_metrics()[1][:, None]
        bend, skew, direction = features[:, 1:].sum(axis=0)
        table = [WARP_DOUBT * bend, WARP_DOUBT * skew, direction, metrics.sum(axis=0), *metrics]
        return np.hstack([WARP_DOUBT * self.warped * output, variances, *table])
