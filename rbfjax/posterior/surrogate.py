"""A weighted mean of warped Gaussian processes, with the deviation of their mixture."""

import dataclasses
from typing import Any

import numpy as np

from rbfjax._runtime.precision import as_float, dot
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.tiling import map_rows
from rbfjax.pipeline import Formula
from rbfjax.posterior.hypothesis import Hypothesis
from rbfjax.posterior.warped import WarpedPosterior
from rbfjax.records import storable

# Hyperparameters have seen the rows that leave-one-out leaves out, so new rows lie further off than those do.
_OPTIMISM = 4 / 3


@storable("posterior.Surrogate")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Surrogate(Formula):
    """A stage from standardized rows to standardized outputs.

    Attributes:
        members: The processes, stacked along a first axis. Each has one output.
        shares: The weight of each member in each output, (members, outputs).
        widening: For each output, the factor on its deviation that leave-one-out calls for.
    """

    members: WarpedPosterior
    shares: Any
    widening: Any

    def __call__(self, z: Any) -> Any:
        size = self.members.weights.size
        return map_rows(lambda tile: dot(self.members(tile).T, self.shares), as_float(z), size)


@storable("posterior.Uncertainty")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Uncertainty(Formula):
    """A stage that gives a surrogate's standard deviation: of the function, or of a `noisy` measurement."""

    surrogate: Surrogate
    noisy: Any

    def __call__(self, z: Any) -> Any:
        return map_rows(self._of_tile, as_float(z), self.surrogate.members.weights.size)

    def _of_tile(self, z: Any) -> Any:
        shares = self.surrogate.shares
        means, variances, noises = (a.T for a in self.surrogate.members.moments(z))
        between = (shares * (means[:, :, None] - dot(means, shares)[:, None]) ** 2).sum(axis=1)
        variance = _OPTIMISM**2 * (dot(variances, shares) + between) + self.noisy * dot(noises, shares)
        return self.surrogate.widening * variance**0.5


def _stacked(*items: Any) -> Any:
    if isinstance(items[0], np.ndarray | float):
        return np.stack(items)
    return type(items[0])(*map(_stacked, *(vars(item).values() for item in items)))


def combine(
    hypotheses: list[list[Hypothesis]], x: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> Surrogate:
    """Condition each output's hypotheses on the rows, and weigh them by their leave-one-out precision."""
    members, shares, widening = [], [], []
    for own, target, column in zip(hypotheses, y.T, np.eye(y.shape[1]), strict=True):
        members += (found := [one.condition(x, target, weight) for one in own])
        errors, variances = np.transpose([one.leave_one_out(target) for one in found], (1, 0, 2))
        precision = 1 / (errors**2 @ weight + np.finfo(float).eps ** 2)
        share = precision / precision.sum()
        scores = abs(share @ errors) / np.sqrt(share @ (variances + (errors - share @ errors) ** 2))
        shares.append(np.outer(share, column))
        widening.append(max(1, np.quantile(scores, 0.95) / 1.96))
    return Surrogate(_stacked(*members), np.vstack(shares), np.array(widening, float))
