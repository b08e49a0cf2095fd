"""The one base of fitted models: all that commands, plots and users may ask of any of them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rbfjax import validation
from rbfjax._runtime.deferred import jax
from rbfjax._runtime.precision import is_x64
from rbfjax.pipeline import Chain, Scaling, Shift, Skip, Warp, for_float32

if TYPE_CHECKING:
    import pandas as pd

    from rbfjax.data.encoding import Encoder

# The error in float32, as a share of the outputs' range, up to which the pure form comes without a warning.
_SINGLE_TOLERANCE = 1e-3


class HiddenUnits(NamedTuple):
    """Radial units in the inputs' own units, one in each row. Rotated units have no `spreads`."""

    centers: np.ndarray
    spreads: np.ndarray | None


class Fitted:
    """A fitted model. A subclass gives `form_` and `columns`, and overrides what else it can answer.

    Attributes:
        form_: The model as a chain of float64 NumPy arrays, from rows to outputs.
        columns: The inputs' names, if they came in a data frame.
    """

    form_: Chain
    columns: tuple[str, ...] | None

    forecasts = False  # whether it has `forecast`, in place of rows to predict
    has_intervals = False  # whether it has `predict_interval`

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The inputs' names; absent after a fit to an array, as in scikit-learn."""
        if self.columns is None:
            raise AttributeError("This model was fitted on columns without names.")
        return np.array(self.columns, object)

    @property
    def n_features_in_(self) -> int:
        """The number of inputs."""
        return self.form_.width

    def predict(self, x: Any) -> np.ndarray:
        """The predictions for the rows of `x`: values shaped like the targets, or class labels."""
        outputs, classes = self._outputs(self._rows(x)), self.labels()
        return outputs if classes is None else classes[outputs.argmax(axis=1)]

    def pure_form(self) -> Any:
        """The model as a callable pytree, for `jax.jit`, `vmap` and `grad`. It follows JAX's precision."""
        return for_float32(self.form_)

    def input_names(self, count: int, given: Sequence[Any] = ()) -> list[Any]:
        """The names that the model knows its inputs by, or else those given, or else x0, x1 and so on."""
        return list(self.columns or given) or [f"x{index}" for index in range(count)]

    def labels(self) -> np.ndarray | None:
        """A classifier's `classes_`, or None."""
        return None

    def has_probabilities(self) -> bool:
        """Whether `predict_proba` applies."""
        return False

    def encoder(self) -> "Encoder | None":
        """How the columns are read, each by its kind; None for a model that takes only numbers."""
        return None

    def hidden_units(self) -> HiddenUnits | None:
        """The centers and spreads, if the model has radial units on its inputs."""
        return _units(self.form_.stages)

    def centers_table(self, names: Sequence[Any] = ()) -> "pd.DataFrame":
        """The centers, with a column for each input after encoding. `names` serve a model that knows none."""
        import pandas as pd

        if (units := self.hidden_units()) is None:
            raise ValueError("This model has no centers.")
        own = self.input_names(units.centers.shape[1], names)
        if encoder := self.encoder():
            renamed = dict(zip(encoder.names, names, strict=False)) if self.columns is None else {}
            own = [renamed.get(name, name) for name in encoder.outputs]
        # The caller's labels may be numbers, which a model knows as text.
        given = {str(name): name for name in names}
        return pd.DataFrame(np.array(units.centers), columns=[given.get(name, name) for name in own])

    def curves(self) -> dict[str, Any]:
        """The "training" and "validation" loss at each step of training, as far as they were kept."""
        return {}

    def curve_label(self) -> str:
        """What `curves` measure."""
        return "Loss"

    def relevance(self) -> np.ndarray | None:
        """Each input's share in the outputs, if the model ranks them."""
        return None

    def out_of_fold(self) -> tuple[np.ndarray, float] | None:
        """Each training row's outputs while it was held out, or NaN, and a linear model's score on them."""
        return None

    def __repr__(self) -> str:
        return f"{type(self).__name__} on {self.n_features_in_} inputs"

    def _rows(self, x: Any) -> np.ndarray:
        """A user's rows as `form_` takes them, with their columns matched by name."""
        return validation.as_matrix(x, n_features=self.n_features_in_, columns=self.columns)

    def _outputs(self, rows: np.ndarray) -> np.ndarray:
        return self.form_.evaluate(rows)

    def _checked_in_float32(self, form: Any, rows: np.ndarray, size: Any = 0) -> Any:
        """The form, after a warning if float32 falls short on some of the rows, for outputs of this size."""
        if not is_x64():
            some = rows[:: -(-len(rows) // 16)]
            with jax.ensure_compile_time_eval():
                exact, error = self._outputs(some), np.asarray(form(jax.numpy.asarray(some)))
            error, size = abs(error - exact), np.maximum(size, abs(exact - exact[0]).max(axis=0))
            if not (error <= _SINGLE_TOLERANCE * size + 1e-5 * abs(exact)).all():
                validation.warn(
                    f"In float32 this model is off by {error.max():.1g}. "
                    "Use its pure form inside `with jax.enable_x64():`."
                )
        return form


def _units(stages: tuple[Any, ...]) -> HiddenUnits | None:
    """The units of the first network, carried back through the stages before it if those can be undone."""
    first = stages[0]
    if isinstance(first, Skip):
        return _units(first.inner.stages)
    if isinstance(first, Scaling | Warp):
        if (later := _units(stages[1:])) is None:
            return None
        centers = first.inverse(later.centers)
        with np.errstate(divide="ignore"):
            return HiddenUnits(
                centers, None if later.spreads is None else later.spreads / first.slope(centers)
            )
    if not hasattr(first, "basis"):
        return None
    basis, centers = first.basis, np.asarray(first.basis.centers)
    used = slice(None) if basis.mask is None else np.asarray(basis.mask) > 0
    spreads = np.broadcast_to(np.exp(basis.log_spreads), centers.shape)[used]
    return HiddenUnits(centers[used], spreads if basis.shear is None else None)


class Classifying(Fitted):
    """A model with an output for each of `classes_`, of which the largest wins."""

    classes_: np.ndarray

    def labels(self) -> np.ndarray | None:
        """A classifier's `classes_`, or None."""
        return self.classes_


class Probabilistic(Classifying):
    """A classifier whose outputs are probabilities."""

    def has_probabilities(self) -> bool:
        """Whether `predict_proba` applies."""
        return self.classes_ is not None

    def predict_proba(self, x: Any) -> np.ndarray:
        """The probabilities, with a column for each of `classes_`."""
        rows = self._rows(x)
        if not self.has_probabilities():
            raise ValueError("This model predicts numbers, which have no class probabilities.")
        return self._outputs(rows)


class TableModel(Fitted):
    """A model of a table with text, dates and gaps, which `encoder_` turns into numbers."""

    encoder_: "Encoder"

    @property
    def columns(self) -> tuple[str, ...] | None:  # type: ignore[override]
        return self.encoder_.names if self.encoder_.named else None

    @property
    def n_features_in_(self) -> int:
        """The number of inputs."""
        return len(self.encoder_.names)

    def encoder(self) -> "Encoder":
        """How the columns are read, each by its kind."""
        return self.encoder_

    def pure_form(self) -> Chain:
        """The model as a callable pytree, for `jax.jit`, `vmap` and `grad`. It takes rows from `encode`."""
        return for_float32(self.form_, encoded=True)

    def encode(self, x: Any) -> np.ndarray:
        """A table as the numbers that the pure form takes: text as indicators, dates as days, gaps filled.

        A column that float32 would flatten, such as Unix times, is measured from its middle.
        """
        rows, first = self._rows(x), self.pure_form().stages[0]
        return first.encode(rows) if isinstance(first, Shift) else rows

    @property
    def centers_(self) -> "pd.DataFrame":
        """The units' centers in the table's units, with a column for each encoded column."""
        return self.centers_table()

    @property
    def spreads_(self) -> "pd.DataFrame":
        """Each unit's spread along each encoded column, in the table's units, measured at its center."""
        spreads, table = self.hidden_units().spreads, self.centers_  # type: ignore[union-attr]
        if spreads is None:
            raise AttributeError("This model's units are rotated, so they have no spreads along the columns.")
        table[:] = spreads
        return table

    def _rows(self, x: Any) -> np.ndarray:
        return self.encoder_.transform(x, owner=type(self).__name__)
