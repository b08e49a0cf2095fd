"""What the classical designs return: a fitted function of the inputs, or a classifier built on one."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax.basis import Basis
from rbfjax.classic.rows import TrainingSet
from rbfjax.classic.smoother import Smoother
from rbfjax.fitted import Classifying, Fitted, Probabilistic
from rbfjax.network import Network
from rbfjax.pipeline import Chain
from rbfjax.records import storable


@storable("classic.RadialModel")
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RadialModel(Fitted):
    """A fitted network, held as float64 NumPy in the units of the data.

    Attributes:
        method: The name of the design.
        network: The pytree that makes the predictions.
        columns: The inputs' names, if it was fitted to a data frame.
        details: The settings and the scores. Each is also an attribute, as in `model.spread`.
    """

    method: str
    network: Network | Smoother
    columns: tuple[str, ...] | None
    details: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("details", ()):
            raise AttributeError(f"This model has no {name}.")
        return self.details[name]

    @property
    def centers(self) -> np.ndarray:
        """The centers, one in each row."""
        return np.asarray(self.network.basis.centers)

    @property
    def weights(self) -> np.ndarray:
        """The output weights, a row for each center."""
        return np.asarray(self.network.weights)

    @property
    def bias(self) -> np.ndarray | float:
        """The output bias."""
        return np.asarray(self.network.bias) if isinstance(self.network, Network) else 0.0

    @cached_property
    def form_(self) -> Chain:  # type: ignore[override]
        return Chain((self.network,))

    def pure_form(self) -> Chain:
        """The model as a callable pytree, for `jax.jit` and `jax.grad`. It warns if float32 falls short."""
        return self._checked_in_float32(super().pure_form(), self.centers)

    def curves(self) -> dict[str, Any]:
        return self.details.get("learning_curve_", {})

    def curve_label(self) -> str:
        return "Squared error / variance"

    def __repr__(self) -> str:
        return summary(
            f"{self.method}: {len(self.centers):,} centers in {self.centers.shape[1]}-D", self.details
        )


def summary(title: str, details: dict[str, Any]) -> str:
    """A title, followed by the details that are single values."""
    shown = {name: value for name, value in details.items() if np.isscalar(value)}
    texts = (
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value!s}"
        for name, value in shown.items()
    )
    return ", ".join([title, *texts])


def fitted(
    method: str, rows: TrainingSet, basis: Basis, weights: Any, bias: Any, **details: Any
) -> RadialModel:
    """The model with these weights (centers, outputs) and bias, and its `mse` on the training rows."""
    network = Network(basis, weights.reshape(-1, *rows.output_shape), bias.reshape(rows.output_shape))
    model = RadialModel(method, network, rows.columns, details)
    misses = model.predict(rows.x).reshape(rows.y.shape) - rows.y
    details["mse"] = float(np.average(np.mean(misses**2, axis=1), weights=rows.weight))
    return model


@storable("classic.RadialClassifier")
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RadialClassifier(Classifying):
    """A model with one output for each of `classes_`; the largest wins. It shares the model's attributes."""

    model: Any
    classes_: np.ndarray

    def __getattr__(self, name: str) -> Any:
        if "model" not in vars(self) or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.model, name)

    def decision_function(self, x: Any) -> np.ndarray:
        """Each class's score, with shape (rows, classes)."""
        return self.model.predict(x)

    def pure_form(self) -> Any:
        """The scores as a callable pytree."""
        return self.model.pure_form()

    def encoder(self) -> Any:
        return self.model.encoder()

    def curves(self) -> dict[str, Any]:
        return self.model.curves()

    def _rows(self, x: Any) -> Any:
        return x

    def _outputs(self, rows: Any) -> np.ndarray:
        return self.decision_function(rows)

    @property
    def n_features_in_(self) -> int:
        """The number of inputs."""
        return self.model.n_features_in_

    def __repr__(self) -> str:
        return f"{self.model!r}, {len(self.classes_)} classes"


@storable("classic.ProbabilisticClassifier")
class ProbabilisticClassifier(RadialClassifier, Probabilistic):
    """A classifier whose scores are probabilities."""


def one_hot(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and a row of indicators for each label. A matrix of indicators has classes 0, 1, …"""
    labels = np.asarray(y)
    if labels.ndim == 2 and labels.shape[1] > 1:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
            raise ValueError(
                f"y has shape {labels.shape}. Give each row one label, or a 1 among 0s. Rows are samples."
            )
        return np.arange(labels.shape[1]), labels.astype(float)
    classes, codes = validation.as_labels(y, labels.size)
    return classes, 1.0 * (codes[:, None] == np.arange(len(classes)))


def one_against_all(method: Callable[..., Any], x: Any, y: Any, **settings: Any) -> RadialClassifier:
    """Make a classifier of any regression design, by fitting it to indicators of the labels `y`."""
    classes, indicators = one_hot(y)
    return RadialClassifier(method(x, indicators, **settings), classes)
