"""A sweep's best network, with the encoding and scaling that it was fitted under."""

import dataclasses
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.padding import call_padded
from rbfjax.data.encoding import Encoder, as_table
from rbfjax.network import Network, predict
from rbfjax.records import storable
from rbfjax.sweeps.trial import probabilities


def as_columns(x: Any) -> Any:
    """A matrix or a data frame. A vector is one column."""
    return as_table(pd.DataFrame(x) if np.ndim(x) == 1 else x)


@storable("sweeps.Scaled")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Scaled:
    """f(x) = level + deviation · network((x − origin) / scale). For classes, `link` gives probabilities."""

    network: Network
    origin: Any
    scale: Any
    level: Any
    deviation: Any
    link: str | None = dataclasses.field(default=None, metadata={"static": True})

    def __call__(self, x: Any) -> Array:
        """The result for a matrix of encoded rows, or for one row given as a vector."""
        if x.ndim == 1:
            return self(x[None])[0]
        outputs = self.level + self.deviation * predict(self.network, (x - self.origin) / self.scale)
        return outputs if self.link is None else probabilities(outputs, self.link)


_evaluate = jit(Scaled.__call__)


@storable("sweeps.SweptModel")
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class SweptModel:
    """One network that takes tables like the one that was swept, and answers in the target's units."""

    encoder_: Encoder
    form: Scaled
    classes_: np.ndarray | None
    settings: dict[str, Any]

    @property
    def network(self) -> Network:
        """The network itself, on standardized rows."""
        return self.form.network

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names, if the table had any."""
        if not self.encoder_.named:
            raise AttributeError("This model was fitted on columns without names.")
        return np.array(self.encoder_.names, object)

    @property
    def centers_(self) -> pd.DataFrame:
        """The centers in the table's units, with a column for each encoded column."""
        centers = self.form.origin + self.network.centers * np.nan_to_num(self.form.scale, posinf=0)
        return pd.DataFrame(centers, columns=self.encoder_.outputs)

    def pure_form(self) -> Scaled:
        """The model as a callable pytree, for `jax.jit`, `vmap` and `grad`. It takes rows from `encode`."""
        return self.form

    def encode(self, x: Any) -> np.ndarray:
        """A table as numbers: text as indicators, dates as days, gaps filled."""
        return self.encoder_.transform(as_columns(x))

    def _outputs(self, x: Any) -> np.ndarray:
        with jax.enable_x64():
            return call_padded(lambda rows: _evaluate(self.form, rows), self.encode(x))

    def predict(self, x: Any) -> np.ndarray:
        """Values shaped like the targets, or class labels."""
        outputs = self._outputs(x)
        return outputs if self.classes_ is None else self.classes_[outputs.argmax(axis=1)]

    def predict_proba(self, x: Any) -> np.ndarray:
        """A probability for each of `classes_`: a softmax after cross-entropy, and else clipped outputs."""
        if self.classes_ is None:
            raise ValueError("This model predicts numbers, which have no class probabilities.")
        return self._outputs(x)

    def __repr__(self) -> str:
        goal = "regression" if self.classes_ is None else f"{len(self.classes_)} classes"
        chosen = ", ".join(f"{name}={value}" for name, value in self.settings.items() if value is not None)
        return f"SweptModel for {goal}, on {len(self.encoder_.columns)} columns: {chosen}"
