"""From a network's outputs to rates, amounts and class probabilities."""

import dataclasses
from typing import Any

from rbfjax._runtime.precision import namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax.pipeline.chain import Formula
from rbfjax.records import NAMES, storable


@storable("pipeline.Response")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Response:
    """From a network's outputs to what they predict under a loss, such as rates from log rates."""

    loss: Any

    def __call__(self, outputs: Any) -> Any:
        return self.loss.predicted(outputs[:, None] if outputs.ndim == 1 else outputs)

    @property
    def suits_numpy(self) -> bool:
        """As for a `Chain`."""
        return type(self.loss) in NAMES


@storable("pipeline.Floor")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Floor(Formula):
    """y above the knee a, and a² / (2a − y) below it, which is positive. A knee of 0 sets no floor."""

    knee: Any

    def __call__(self, y: Any) -> Any:
        xp, below = namespace(y, self.knee), (y < self.knee) & (self.knee > 0)
        return xp.where(below, self.knee * (self.knee / xp.where(below, 2 * self.knee - y, 1)), y)


@storable("pipeline.Link")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Link(Formula):
    """Class probabilities p ∝ softplus(sharpness · (score − floor))^power, from least-squares scores.

    The second of two classes has a factor of exp(tilt). Least squares on indicators estimates probabilities,
    but strays below 0 and above 1. A sharp link only clips them, and a soft one is Platt's (1999) softmax.
    """

    parameters: Any  # ln power, ln sharpness, floor, tilt

    def logarithms(self, scores: Any) -> Any:
        """Log probabilities, from a score for each class or one for the second of two."""
        xp = namespace(scores)
        log_power, log_sharpness, floor, tilt = self.parameters
        binary = scores.shape[1] == 1
        scores = xp.concatenate([1 - scores, scores], axis=1) if binary else scores
        lifted = xp.logaddexp(0, xp.maximum(xp.exp(log_sharpness) * (scores - floor), -60))
        return _normalized(xp.exp(log_power) * xp.log(lifted) + (tilt * xp.arange(2) if binary else 0))

    def __call__(self, scores: Any) -> Any:
        return namespace(scores).exp(self.logarithms(scores))


@storable("pipeline.Pool")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Pool(Formula):
    """A logarithmic pool (Genest and Zidek, 1986) of a link's probabilities and those of logits.

    The columns are the link's scores, and then a logit for each class.
    """

    link: Link
    powers: Any  # of the two

    def logarithms(self, columns: Any) -> Any:
        """Log probabilities."""
        scores, logits = columns[:, : columns.shape[1] // 2], columns[:, columns.shape[1] // 2 :]
        return _normalized(self.powers[0] * self.link.logarithms(scores) + self.powers[1] * logits)

    def __call__(self, columns: Any) -> Any:
        return namespace(columns).exp(self.logarithms(columns))


def _normalized(logits: Any) -> Any:
    xp, logits = namespace(logits), logits - logits.max(axis=1, keepdims=True)
    return logits - xp.log(xp.exp(logits).sum(axis=1, keepdims=True))


@storable("pipeline.Shares")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Shares(Formula):
    """Class probabilities without calibration: the softmax of `logits`, or else the scores clipped at 0."""

    logits: bool = dataclasses.field(metadata={"static": True})

    def __call__(self, scores: Any) -> Any:
        xp, top = namespace(scores), scores.max(axis=-1, keepdims=True)
        mass = xp.exp(scores - top) if self.logits else xp.where(top > 0, scores.clip(0), scores == top)
        return mass / mass.sum(axis=-1, keepdims=True)
