"""The stage of an estimator's form that holds more than the ensemble's network."""

import dataclasses
from typing import Any

from rbfjax._runtime.precision import dot, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax.basis import Basis
from rbfjax.estimators.patches import Patches
from rbfjax.network import Network
from rbfjax.records import storable


@storable("estimators.Layers")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Layers:
    """u ↦ network(u) + fine(u), followed by the columns of a logistic regression. Either may be absent."""

    network: Network
    fine: Patches | None
    logistic: Any = None  # (features + 1, classes), with the intercepts last

    def __call__(self, u: Any) -> Any:
        scores = self.network(u) if self.fine is None else self.network(u) + self.fine(u)
        if self.logistic is None:
            return scores
        return namespace(scores).hstack([scores, dot(u, self.logistic[:-1]) + self.logistic[-1]])

    @property
    def suits_numpy(self) -> bool:
        """As for a `Chain`."""
        return self.network.suits_numpy

    @property
    def basis(self) -> Basis:
        """The network's units, which are the ones to read."""
        return self.network.basis
