"""What every estimator shares: reading tables, the life cycle, and calling the fitted pure function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from rbfjax import validation
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.padding import call_padded
from rbfjax._runtime.threads import one_blas_thread
from rbfjax.data.encoding import Encoder, as_table

Progress = Callable[[int, int], None]

_evaluate = jit(lambda form, x: form(x))
# Kept outside the estimators, which must not change when they predict, nor pickle float64 JAX arrays.
_on_device: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


@jit
def _jacobians(form: Any, x: Array) -> Array:
    return jnp.moveaxis(jax.lax.map(jax.jacrev(form), x, batch_size=256), -1, 1)


class TableEstimator(BaseEstimator, ABC):
    """An estimator whose fitted state is `form_`, a callable pytree of NumPy arrays."""

    form_: Any
    encoder_: Encoder

    @abstractmethod
    def _settings(self) -> Any:
        """The parameters, checked."""

    @abstractmethod
    def _read_targets(self, y: Any, n_rows: int) -> np.ndarray:
        """The targets as numbers."""

    @abstractmethod
    def _fit(
        self, table: Any, targets: np.ndarray, weight: np.ndarray, settings: Any, progress: Progress | None
    ) -> None:
        """Set `form_` and the other fitted attributes. `encoder_` is ready."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, progress: Progress | None = None) -> Self:
        """Fit an array or a data frame. `progress(done, total)` is called as each member finishes.

        A row of weight 2 counts as that row twice, and a row of weight 0 as no row.
        """
        settings, table = self._settings(), as_table(X)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        # Working on a copy leaves the estimator as it was if anything fails.
        fitted = type(self)(**self.get_params(deep=False))
        targets = fitted._read_targets(y, len(table))
        weight = validation.as_weights(sample_weight, len(table))
        encoder = Encoder.fit(table if weight.all() else table[weight > 0])
        fitted.encoder_, fitted.n_features_in_ = encoder, len(encoder.columns)
        if encoder.named:
            fitted.feature_names_in_ = np.array(encoder.names, object)
        validation.require_memory(
            24 * len(table) * (len(encoder.outputs) + 2 * targets[0].size),
            f"Fitting {len(table):,} rows of {len(encoder.outputs):,} encoded columns",
            "Fit a sample of the rows, or use rbfjax.scale, which streams them.",
        )
        with one_blas_thread():
            fitted._fit(table, targets, weight, settings, progress)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        _on_device.pop(self, None)
        for name, value in vars(fitted).items():
            if name.endswith("_"):
                setattr(self, name, value)
        return self

    def pure_form(self) -> Any:
        """The model as a callable pytree, for `jax.jit`, `vmap` and `grad`. It takes rows from `encode`."""
        if not hasattr(self, "form_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.form_

    def encode(self, X: Any) -> np.ndarray:
        """A table as the numbers that the model takes: text as indicators, dates as days, gaps filled."""
        self.pure_form()
        return self.encoder_.transform(X, owner=type(self).__name__)

    def _call(self, x: np.ndarray, function: Callable[..., Array] = _evaluate) -> np.ndarray:
        with jax.enable_x64():
            if self not in _on_device:
                _on_device[self] = jax.device_put(self.form_)
            return call_padded(partial(function, _on_device[self]), x)

    def unseen_categories(self, X: Any) -> dict[str, list[str]]:
        """For each text column that has any, the values that training did not see."""
        self.pure_form()
        return self.encoder_.unseen(X)

    def input_gradients(self, X: Any) -> np.ndarray:
        """The derivative of each prediction or probability by each column of `X`, in the table's units.

        The shape is (rows, features), followed by an axis for several targets or for the classes.
        Dates count in days. Text columns have no derivative, and get NaN.
        """
        gradients = self._call(self.encode(X), _jacobians)
        columns, sources = self.encoder_.columns, self.encoder_.sources
        smooth = np.flatnonzero([column.kind in ("number", "date") for column in columns])
        result = np.full((len(gradients), len(columns), *gradients.shape[2:]), np.nan)
        result[:, smooth] = gradients[:, np.searchsorted(sources, smooth)]
        return result

    @property
    def ignored_columns_(self) -> list[str]:
        """The columns that are empty, or that name the rows."""
        return self.encoder_.ignored
