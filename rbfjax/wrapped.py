"""Anything that predicts, behind the contract of `Fitted`, so that commands and plots need only that."""

from typing import Any

import numpy as np

from rbfjax.fitted import Fitted, HiddenUnits
from rbfjax.mlp import MLP
from rbfjax.network import Network
from rbfjax.pipeline import Chain


def _histories(record: Any) -> dict[str, Any]:
    names = {"training": "history", "validation": "validation_history"}
    return {name: getattr(record, field, None) for name, field in names.items()}


class Bare(Fitted):
    """A network without a front door, and the result of training that held it, if any."""

    def __init__(self, network: Network | MLP, holder: Any) -> None:
        self.form_, self.columns, self._holder = Chain((network,)), None, holder

    def pure_form(self) -> Chain:
        return self.form_

    def curves(self) -> dict[str, Any]:
        return _histories(self._holder)


class Foreign(Fitted):
    """Another library's model, or any object with some of scikit-learn's attributes."""

    def __init__(self, model: Any) -> None:
        names = getattr(model, "feature_names_in_", None)
        self._model, self.columns = model, None if names is None else tuple(names)

    def predict(self, x: Any) -> np.ndarray:
        return np.asarray(self._model.predict(x))

    def labels(self) -> np.ndarray | None:
        return getattr(self._model, "classes_", None)

    def hidden_units(self) -> HiddenUnits | None:
        centers = getattr(self._model, "centers_", getattr(self._model, "centers", None))
        return None if centers is None else HiddenUnits(np.asarray(centers), None)

    def curves(self) -> dict[str, Any]:
        return getattr(self._model, "learning_curve_", None) or _histories(self._model)

    def relevance(self) -> np.ndarray | None:
        return getattr(self._model, "feature_importances_", None)


def as_fitted(model: Any) -> Fitted:
    """The model itself if it is `Fitted`, or else a wrapper that is."""
    if isinstance(model, Fitted):
        return model
    network = getattr(model, "network", model)  # The result of training holds its network.
    return Bare(network, model) if isinstance(network, Network | MLP) else Foreign(model)
