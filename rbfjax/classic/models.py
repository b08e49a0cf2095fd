"""What the classical designs return: a fitted function of the inputs, or a classifier built on one."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from rbfjax import validation
from rbfjax._runtime.padding import call_padded
from rbfjax._runtime.precision import in_float64, is_x64
from rbfjax.basis import Basis
from rbfjax.classic.rows import TrainingSet, design, is_small
from rbfjax.classic.smoother import Smoother, smooth, smooth_small
from rbfjax.network import Network, predict
from rbfjax.records import storable


@storable("classic.RadialModel")
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RadialModel:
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

    @property
    def feature_names_in_(self) -> tuple[str, ...]:
        """The inputs' names; absent after a fit to an array, as in scikit-learn."""
        if self.columns is None:
            raise AttributeError("feature_names_in_")
        return self.columns

    def pure_form(self) -> Callable[[Any], Array]:
        """The model as a callable pytree, for `jax.jit` and `jax.grad`. It warns if float32 falls short."""
        if not is_x64():
            some = self.centers[:: -(-len(self.centers) // 16)]
            with jax.ensure_compile_time_eval():
                exact, rough = self.predict(some), np.asarray(self._function()(some))
            if not (abs(rough - exact) <= 1e-3 * np.ptp(exact, axis=0) + 1e-5 * abs(exact)).all():
                validation.warn(
                    f"In float32 this model is off by {abs(rough - exact).max():.1g}. "
                    "Use its pure form inside `with jax.enable_x64():`."
                )
        return self._function()

    def _function(self) -> Callable[[Any], Array]:
        return jax.tree_util.Partial(predict if isinstance(self.network, Network) else smooth, self.network)

    def predict(self, x: Any) -> np.ndarray:
        """The outputs for the rows of `x`, shaped like the training targets."""
        rows = validation.as_matrix(x, n_features=self.centers.shape[1], columns=self.columns)
        if not is_small(self.network.basis, rows):
            return in_float64(call_padded, self._function(), rows)
        if isinstance(self.network, Smoother):
            return smooth_small(self.network, rows)
        return design(self.network.basis, rows) @ self.weights + self.bias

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
class RadialClassifier:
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

    def predict(self, x: Any) -> np.ndarray:
        """The label of each row."""
        return self.classes_[self.decision_function(x).argmax(axis=1)]

    def __repr__(self) -> str:
        return f"{self.model!r}, {len(self.classes_)} classes"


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
