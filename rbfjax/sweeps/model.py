"""A sweep's best network, with the encoding and scaling that it was fitted under."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from rbfjax.data.encoding import Encoder, as_table
from rbfjax.fitted import Probabilistic, TableModel
from rbfjax.network import Network
from rbfjax.pipeline import Chain
from rbfjax.records import storable


def as_columns(x: Any) -> Any:
    """A matrix or a data frame. A vector is one column."""
    return as_table(pd.DataFrame(x) if np.ndim(x) == 1 else x)


@storable("sweeps.SweptModel")
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class SweptModel(TableModel, Probabilistic):
    """One network that takes tables like the one that was swept, and answers in the target's units.

    Its probabilities are a softmax after cross-entropy, and else clipped outputs.
    """

    encoder_: Encoder
    form_: Chain
    classes_: Any  # None for regression
    settings: dict[str, Any]

    @property
    def network(self) -> Network:
        """The network itself, on standardized rows."""
        return self.form_.stages[1]

    def _rows(self, x: Any) -> np.ndarray:
        return self.encoder_.transform(as_columns(x))

    def __repr__(self) -> str:
        goal = "regression" if self.classes_ is None else f"{len(self.classes_)} classes"
        chosen = ", ".join(f"{name}={value}" for name, value in self.settings.items() if value is not None)
        return f"SweptModel for {goal}, on {len(self.encoder_.columns)} columns: {chosen}"
