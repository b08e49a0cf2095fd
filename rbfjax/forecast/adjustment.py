"""What backtests add to a model: a correction of the forecast, and calibrated intervals."""

from typing import NamedTuple

import numpy as np

from rbfjax.records import storable


@storable("forecast.Adjustment")
class Adjustment(NamedTuple):
    """Values for each step that was backtested."""

    shifts: np.ndarray  # on the transformed scale
    stretches: np.ndarray  # of the errors
    period: int

    def shift(self, steps: int) -> np.ndarray:
        """The correction of each step. Past the backtests, that of their last season repeats."""
        k, count = np.arange(steps), len(self.shifts)
        return self.shifts[np.where(k < count, k, count - 1 - (count - 1 - k) % min(self.period, count))]

    def stretch(self, steps: int) -> np.ndarray:
        """How much wider than its own model expects each step errs."""
        return self.stretches[np.minimum(np.arange(steps), len(self.stretches) - 1)]

    def without_shift(self) -> "Adjustment":
        """What still holds for other values than those that the network saw."""
        return self._replace(shifts=0 * self.shifts)
