import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbfjax import validation
from rbfjax._runtime import padding
from rbfjax._runtime.memory import require_memory


def test_columns_are_matched_by_name():
    frame = pd.DataFrame({"b": [1, 2], "other": ["u", "v"], "a": [3, 4]})
    np.testing.assert_array_equal(validation.as_matrix(frame, columns=("a", "b")), [[3, 1], [4, 2]])
    row = frame.iloc[1]
    np.testing.assert_array_equal(validation.as_matrix(row, n_features=2, columns=("a", "b")), [[4, 2]])
    with pytest.raises(ValueError, match=r"lacks the columns \['c'\]"):
        validation.as_matrix(frame, columns=("a", "c"))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[1, 2], [3, np.inf]], "inf at row 1, column 1"),
        (np.ma.masked_equal([[1, 2], [3, 4]], 3), "NaN at row 1, column 0"),
        ([[1, 2, 3], [4, 5, 6]], "transpose"),
        ([[1j, 2]], "complex"),
        ([["one", "two"]], "array of numbers"),
        (np.zeros((3, 2), "M8[D]"), "dates or durations"),
        (pd.DataFrame({"a": [1.0], "b": pd.to_timedelta([1], "D")}), "dates or durations"),
        (pd.DataFrame({"a": [1, None], "b": [1, 2]}, dtype="Float64"), "NaN at row 1, column 0"),
    ],
)
def test_bad_matrices_are_named(x, message):
    with pytest.raises(ValueError, match=message):
        validation.as_matrix(x, n_features=2)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b", np.nan] * 10, "NaN at row 2"),
        (np.linspace(0, 1, 30), "continuous"),
        ([1] * 30, "one class"),
    ],
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        validation.as_labels(y, 30)


def test_too_much_memory_is_refused_with_an_alternative():
    with pytest.raises(MemoryError, match=r"The fit needs 1,000,000\.0 GB.*Use fewer\."):
        require_memory(1e15, "The fit", "Use fewer.")


@given(st.integers(0, 10**7), st.sampled_from([1, 2, 4]))
def test_padded_sizes_are_few_and_tight(n, steps):
    size = padding.padded_size(n, steps=steps)
    assert n <= size <= max(8, n * (1 + 1 / steps))
    assert padding.padded_size(size, steps=steps) == size


def test_padding_never_alters_results(compilations):
    double = jax.jit(lambda x: 2 * x)
    for n in [*range(200), 70_000]:
        np.testing.assert_array_equal(padding.call_padded(double, np.arange(n, dtype="f4")), 2 * np.arange(n))
    assert len(compilations) <= 7
