"""The one validation layer: users' arrays and settings in, clean NumPy or a ValueError out.

Rows are counted from 0 in messages, as NumPy indexes them.
"""

import inspect
import warnings
from collections.abc import Callable, Collection, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from rbfjax._runtime.deferred import Array, Tracer
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.precision import is_x64
from rbfjax.data.frames import to_pandas
from rbfjax.data.names import select_columns

_FEW_CLASSES = 20


def warn(message: str) -> None:
    """Tell users of something that was changed for them, pointing at their own line of code."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("rbfjax."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def as_numbers(values: Any, name: str) -> np.ndarray:
    """A float64 copy, so that later edits of the caller's array cannot reach a model."""
    values = to_pandas(values)
    if hasattr(values, "__array__") and not hasattr(values, "shape"):
        values = np.asarray(values)  # Such an object may refuse NumPy's functions.
    if np.iscomplexobj(values):
        raise ValueError(f"{name} holds complex numbers. Pass real and imaginary parts as separate columns.")
    is_frame = hasattr(values, "columns")
    dtypes = values.dtypes if is_frame else [getattr(values, "dtype", None)]
    if any(getattr(dtype, "kind", None) in ("m", "M") for dtype in dtypes):
        raise ValueError(
            f"{name} holds dates or durations, whose unit would be a guess. "
            'Convert them to numbers, as in (t - start) / np.timedelta64(1, "D").'
        )
    try:
        array = np.array(values.astype(float) if hasattr(values, "iloc") else values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}.") from None
    return np.where(np.ma.getmaskarray(values), np.nan, array) if np.ma.is_masked(values) else array


def finite(name: str, values: Any, first_row: int = 0) -> None:
    """Refuse NaN and infinity, naming the first row that holds one."""
    array = np.atleast_1d(values)
    good = np.isfinite(array)
    if not good.all():
        place = tuple(np.argwhere(~good)[0])
        where = f"row {first_row + place[0]}" + (f", column {place[1]}" if array.ndim == 2 else "")
        value = "NaN" if np.isnan(array[place]) else array[place]
        raise ValueError(f"{name} holds {value} at {where}. Remove the row or fill in the value.")


def as_matrix(
    x: Any, name: str = "x", *, n_features: int | None = None, columns: Sequence[str] | None = None
) -> np.ndarray:
    """Finite float64 inputs, a sample in each row. When predicting, give what the model was fitted on.

    A vector is a column of samples, unless the model has several features: then it is one sample.
    """
    array = as_numbers(select_columns(x, columns, name), name)
    if array.ndim < 2:
        array = array.reshape(-1, n_features if n_features and array.size in (0, n_features) else 1)
    if array.ndim > 2 or array.shape[1] == 0:
        raise ValueError(f"{name} has shape {array.shape}, but needs shape (samples, features).")
    if n_features not in (None, array.shape[1]):
        hint = " Rows are samples: transpose it." if len(array) == n_features else ""
        raise ValueError(f"{name} has {array.shape[1]} columns, but the model takes {n_features}.{hint}")
    finite(name, array)
    return array


def same_rows(name: str, shape: tuple[int, ...], n_rows: int) -> None:
    """Refuse an array that is not a vector or a matrix of this many rows."""
    if n_rows == 0:
        raise ValueError("There are no rows to fit.")
    if len(shape) not in (1, 2) or shape[0] != n_rows:
        raise ValueError(f"{name} has shape {shape}, but there are {n_rows} rows. Rows are samples.")


def as_targets(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """Finite float64 targets with shape (rows,) or (rows, outputs), as given."""
    array = as_numbers(y, name)
    same_rows(name, array.shape, n_rows)
    finite(name, array)
    return array


def as_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The two or more classes in `y`, sorted, and each row's place among them."""
    y = to_pandas(y)
    labels = np.asarray(y)
    same_rows("y", labels.shape, n_rows)
    if labels.size != n_rows:
        raise ValueError(f"y has shape {labels.shape}, but needs one label for each row, not a one-hot row.")
    # NumPy would turn a NaN in a list of words into one more word.
    given = np.asarray(y, object if isinstance(y, list | tuple) else None).ravel()
    try:
        classes, places = np.unique(labels.ravel(), return_inverse=True)
    except TypeError:
        raise ValueError("y has missing labels, or mixes text and numbers. Give each row a label.") from None
    if (missing := np.flatnonzero(given != given)).size:
        raise ValueError(f"y holds NaN at row {missing[0]}. Remove the row or give it a label.")
    if classes.dtype.kind == "f" and len(classes) > _FEW_CLASSES and (classes != np.round(classes)).any():
        raise ValueError("y holds continuous values, not classes. Use regression, or give labels as text.")
    if len(classes) < 2:
        raise ValueError(f"y holds only one class, {classes[0]}. Classifying takes two or more.")
    return classes, places


def enough_of_each(classes: np.ndarray, n_rows: int) -> None:
    """Refuse classes so many that no row of them could be held out: they are a quantity or identifiers."""
    if len(classes) > max(_FEW_CLASSES, n_rows / 2):
        raise ValueError(
            f"y has {len(classes):,} classes in {n_rows:,} rows. A quantity needs regression, on numbers."
        )


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """One weight for each row, none negative and not all zero; ones for None."""
    if sample_weight is None:
        return np.ones(n_rows)
    weight = as_targets(sample_weight, n_rows, "sample_weight")
    if weight.ndim != 1 or (weight < 0).any() or not weight.any():
        raise ValueError("sample_weight needs one number for each row, none negative and not all zero.")
    return weight


def positive(name: str, value: Any, *, zero: bool = False) -> None:
    """Refuse a setting, or an array of them, unless finite and above zero (or at zero, if `zero`)."""
    array = as_numbers(value, name)
    good = np.isfinite(array) & (array >= 0 if zero else array > 0)
    if not good.all():
        raise ValueError(
            f"{name} must be {'zero or ' if zero else ''}positive, not {array[~good].flat[0]:g}."
        )


def count(name: str, value: Any, minimum: int = 1) -> int:
    """A setting that must be a whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a setting that is not among the choices."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def _is_traced(values: Any) -> bool:
    return isinstance(values, Tracer)


def if_known(check: Callable[..., None], name: str, values: Any, **options: Any) -> None:
    """Run a check for the pure core, unless the values are absent or being traced."""
    if values is not None and not _is_traced(values):
        check(name, values, **options)


def _survives_float32(name: str, values: Any) -> None:
    """Refuse float64 or integer columns, such as timestamps, that JAX's default precision would flatten."""
    if is_x64() or values.dtype.itemsize < 8:
        return
    low, high = np.atleast_1d(values.min(axis=0), values.max(axis=0))
    flattened = (high > low) & (high - low < 100 * np.finfo(np.float32).eps * np.abs(high))
    if flattened.any():
        column = np.argmax(flattened)
        raise ValueError(
            f"Column {column} of {name} runs from {low[column]} to {high[column]}: float32 cannot tell its "
            "values apart. Subtract its mean, or work inside `with jax.enable_x64():`."
        )


def training_data(x: Any, y: Any, sample_weight: Any = None) -> tuple[Any, Any, Any]:
    """Check rows for the pure core without copying them or changing their precision."""
    if isinstance(x, np.memmap):
        require_memory(2 * x.nbytes, "Holding all of x", "rbfjax.scale.init and train read it in chunks.")
    x, y = (a if isinstance(a, Array) else np.asarray(a) for a in (x, y))
    same_rows("x", x.shape, len(x))
    same_rows("y", y.shape, len(x))
    for check in finite, _survives_float32:
        if_known(check, "x", x)
        if_known(check, "y", y)
    if sample_weight is not None and not _is_traced(sample_weight):
        sample_weight = as_weights(sample_weight, len(x))
    return x, y, sample_weight
