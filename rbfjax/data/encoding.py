"""From a table with text, dates and gaps to a matrix of numbers, in the table's own units."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rbfjax import validation
from rbfjax.data.cells import numbers_sorted_rows
from rbfjax.data.columns import Column, learn_column, new_levels, read_levels, write_numbers, write_text
from rbfjax.data.frames import to_pandas
from rbfjax.data.names import column_names, select_columns
from rbfjax.records import storable

_FEW_ROWS = 100


@storable("estimators.Encoder")
@dataclasses.dataclass(frozen=True)
class Encoder:
    """Numbers stay, dates become days since 1970, text becomes indicators, and gaps get the median.

    >>> table = pd.DataFrame({"size": [1.0, None, 3.0], "color": ["red", "blue", "red"]})
    >>> encoder = Encoder.fit(table)
    >>> encoder.outputs
    ['size', 'size is missing', 'color=blue', 'color=red']
    >>> encoder.transform(table)[1].tolist()
    [2.0, 1.0, 1.0, 0.0]
    """

    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def fit(cls, x: Any, targets: Any = None, *, classes: bool = False, n_effects: int = 0) -> "Encoder":
        """Learn how to read a data frame or a matrix. Warns of the columns that it will ignore.

        The `targets` expose row numbers that have no telling name. With `n_effects`, the rare levels of a
        column with many get that many numbers each, which the caller then fits.
        """
        x = as_table(x)
        names = column_names(x)
        labels = names or [f"x{index}" for index in range(x.shape[1])]
        columns = [
            learn_column(name, values, n_effects) for name, values in zip(labels, _columns(x), strict=True)
        ]
        for index, values in enumerate(_columns(x) if targets is not None and len(columns) > 1 else ()):
            # An array cannot mark its whole numbers by their type.
            whole = values.dtype.kind in "iu" or (classes and isinstance(x, np.ndarray))
            if whole and numbers_sorted_rows(
                labels[index], np.asarray(values, float), targets, classes=classes
            ):
                columns[index] = Column(labels[index], "ignored")
        encoder = cls(tuple(columns), names is not None)
        remedy = "To use a column of whole numbers all the same, convert it to floats."
        if not encoder.outputs:
            raise ValueError(f"Every column of x is empty or names its rows, so nothing is left. {remedy}")
        if encoder.ignored:
            validation.warn(f"Ignoring {encoder.ignored}, which are empty or name the rows. {remedy}")
        return encoder

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the table's columns; x0, x1… if it had none."""
        return tuple(column.name for column in self.columns)

    @cached_property
    def outputs(self) -> list[str]:
        """The names of the matrix's columns."""
        return [name for column in self.columns for name in column.outputs]

    @cached_property
    def sources(self) -> np.ndarray:
        """For each column of the matrix, the index of the table's column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [len(column.outputs) for column in self.columns])

    @property
    def effect_columns(self) -> dict[int, slice]:
        """For each of the table's columns that has effects, where they are in the matrix."""
        pairs = enumerate(zip(self.columns, self._starts[1:], strict=True))
        return {i: slice(end - c.effects.shape[1], end) for i, (c, end) in pairs if c.effects is not None}

    @property
    def ignored(self) -> list[str]:
        """The names of the columns that carry nothing to learn from."""
        return [column.name for column in self.columns if column.kind == "ignored"]

    def transform(self, x: Any, *, owner: str = "the model", warn: bool = True) -> np.ndarray:
        """A new, finite float64 matrix. A level that training did not see counts as no level."""
        x = self._matched(x, owner)
        matrix, unseen = np.zeros((len(x), len(self.outputs))), {}
        done = self._write_plain(matrix, x)
        for index, column in enumerate(self.columns):
            if done[index] or column.kind == "ignored":
                continue
            block = matrix[:, self._starts[index] : self._starts[index + 1]]
            values = x[:, index] if isinstance(x, np.ndarray) else x[x.columns[index]]
            if column.kind == "text":
                unseen[column.name] = write_text(block, column, values)
            else:
                write_numbers(block, column, values)
        if warn and (notes := [f'"{name}" ({_some(new)})' for name, new in unseen.items() if new]):
            validation.warn(
                f"Categories that training did not see count as none of the known: {'; '.join(notes)}."
            )
        return matrix

    def unseen(self, x: Any) -> dict[str, list[str]]:
        """For each text column that has any, the levels that training did not see."""
        pairs = zip(self.columns, _columns(self._matched(x, "the model")), strict=True)
        found = {c.name: new_levels(c, read_levels(values)[1]) for c, values in pairs if c.kind == "text"}
        return {name: levels for name, levels in found.items() if levels}

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.searchsorted(self.sources, np.arange(len(self.columns) + 1))

    @cached_property
    def _numeric(self) -> np.ndarray:
        return np.array([column.kind == "number" and column.decimal != "," for column in self.columns])

    def _write_plain(self, matrix: np.ndarray, x: Any) -> np.ndarray:
        """Write all the numeric columns at once if they are finite, and say which columns are done.

        Going column by column through a data frame would be most of the time that one prediction takes.
        """
        numeric = self._numeric
        if len(x) <= _FEW_ROWS or numeric.all():
            cells = x if isinstance(x, np.ndarray) else x.to_numpy()
            with contextlib.suppress(TypeError, ValueError):  # The slow way names the cell at fault.
                numbers = np.asarray(cells if numeric.all() else cells[:, numeric], np.float64)
                if cells.dtype.kind in "biufO" and np.isfinite(numbers).all():
                    matrix[:, self._starts[:-1][numeric]] = numbers
                    return numeric
        return np.zeros_like(numeric)

    def _matched(self, x: Any, owner: str) -> Any:
        x = as_table(x)
        if isinstance(x, pd.DataFrame) and tuple(x.columns.tolist()) != self.names:
            x = select_columns(x, self.names if self.named else None, optional=self.ignored)
        if x.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {x.shape[1]} features, but {owner} is expecting {len(self.names)} features as input."
            )
        return x


def as_table(x: Any) -> Any:
    """A matrix of real numbers, or else a data frame. Nothing is copied unless it must be."""
    x = to_pandas(x)
    if isinstance(x, pd.DataFrame):
        return x if x.columns.is_unique or column_names(x) else x.set_axis(range(x.shape[1]), axis=1)
    if hasattr(x, "toarray"):
        raise TypeError("Sparse input is not supported. Convert it with x.toarray().")
    array = np.ma.filled(x.astype(float), np.nan) if np.ma.isMaskedArray(x) else np.asarray(x)
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported. Pass real and imaginary parts as separate columns.")
    if array.ndim != 2:
        raise ValueError(
            f"x has shape {array.shape}, but needs shape (samples, features). Reshape your data with "
            "x.reshape(-1, 1) for one feature, or x.reshape(1, -1) for one sample."
        )
    if array.shape[1] == 0:
        raise ValueError(f"x has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")
    if array.dtype.kind in "biuf":
        return array
    # NumPy would turn the numbers in a list of mixed rows into text.
    return pd.DataFrame(array if isinstance(x, np.ndarray) else np.asarray(x, dtype=object))


def _columns(x: Any) -> Iterator[Any]:
    return iter(x.T) if isinstance(x, np.ndarray) else (values for _, values in x.items())


def _some(levels: Sequence[str]) -> str:
    return ", ".join(levels[:5]) + (f" and {len(levels) - 5} more" if len(levels) > 5 else "")
