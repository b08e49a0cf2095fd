"""What every estimator shares: scikit-learn's life cycle, around a model of a table."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from rbfjax import validation
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.progress import Progress
from rbfjax._runtime.threads import one_blas_thread
from rbfjax.data.encoding import Encoder, as_table
from rbfjax.fitted import TableModel
from rbfjax.pipeline import Chain


@jit
def jacobians(form: Any, x: Array) -> Array:
    """The derivatives of a form's outputs, with shape (rows, features, …)."""
    return jnp.moveaxis(jax.lax.map(jax.jacrev(form), x, batch_size=256), -1, 1)


class TableEstimator(BaseEstimator, TableModel, ABC):
    """An estimator whose fitted state is `form_`, a chain of NumPy arrays."""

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

    def _encoder(self, table: Any, targets: np.ndarray) -> Encoder:
        return Encoder.fit(table, targets, classes=self.labels() is not None)

    def _rows_held(self, table: Any) -> int:
        """How many encoded rows a fit holds at once."""
        return len(table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, progress: Progress | None = None) -> Self:
        """Fit an array or a data frame. `progress(done, total)` is called as each member finishes.

        A row of weight 2 counts as that row twice, and a row of weight 0 as no row.
        """
        return self._fit_whole(as_table(X), y, sample_weight, self._settings(), progress)

    def _fit_whole(
        self, table: Any, y: Any, sample_weight: Any, settings: Any, progress: Progress | None
    ) -> Self:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        # Working on a copy leaves the estimator as it was if anything fails.
        fitted = type(self)(**self.get_params(deep=False))
        targets = fitted._read_targets(y, len(table))
        weight = validation.as_weights(sample_weight, len(table))
        fitted.encoder_ = encoder = fitted._encoder(
            table if weight.all() else table[weight > 0], targets[weight > 0]
        )
        require_memory(
            24 * (self._rows_held(table) * len(encoder.outputs) + len(table) * (4 + 2 * targets[0].size)),
            f"Fitting {len(table):,} rows of {len(encoder.outputs):,} encoded columns",
            "Fit a sample of the rows. RBFRegressor and RBFClassifier stream an array, such as an np.memmap.",
        )
        with one_blas_thread():
            fitted._fit(table, targets, weight, settings, progress)
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        for name, value in vars(fitted).items():
            if name.endswith("_"):
                setattr(self, name, value)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The predictions: values shaped like the targets, or the most probable class of each row."""
        return super().predict(X)

    def pure_form(self) -> Chain:
        """The model as a callable pytree, for `jax.jit`, `vmap` and `grad`. It takes rows from `encode`."""
        self._require_fit()
        return super().pure_form()

    def encode(self, X: Any) -> np.ndarray:
        """A table as the numbers that the pure form takes: text as indicators, dates as days, gaps filled."""
        return super().encode(X)

    def _require_fit(self) -> None:
        if not hasattr(self, "form_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _rows(self, x: Any) -> np.ndarray:
        self._require_fit()
        return super()._rows(x)

    def unseen_categories(self, X: Any) -> dict[str, list[str]]:
        """For each text column that has any, the values that training did not see."""
        self._require_fit()
        return self.encoder_.unseen(X)

    def input_gradients(self, X: Any) -> np.ndarray:
        """The derivative of each prediction or probability by each column of `X`, in the table's units.

        The shape is (rows, features), followed by an axis for several targets or for the classes.
        Dates count in days. Text columns have no derivative, and get NaN.
        """
        rows = self._rows(X)
        gradients = self.form_.evaluate(rows, jacobians)
        columns, sources = self.encoder_.columns, self.encoder_.sources
        smooth = np.flatnonzero([column.kind in ("number", "date") for column in columns])
        result = np.full((len(gradients), len(columns), *gradients.shape[2:]), np.nan)
        result[:, smooth] = gradients[:, np.searchsorted(sources, smooth)]
        return result

    @property
    def ignored_columns_(self) -> list[str]:
        """The columns that are empty, or that name the rows."""
        return self.encoder_.ignored
