import copy
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments import results
from experiments.results import Result, Tolerance


def example(**numbers):
    result = Result({"steps": 3}, [0, 1], numbers, timings={"fit": 1.0}, tolerance=Tolerance(0.1, 0.01))
    return results.record(result, "test device")


def test_arrays_and_non_finite_values_become_strict_json(tmp_path):
    results.write("a", example(errors=np.float32([[0.1, np.nan]]), best={2: np.int64(7)}), tmp_path)
    stored = json.loads((tmp_path / "a.json").read_bytes(), parse_constant=pytest.fail)
    assert stored["numbers"] == {"errors": [[0.1, None]], "best": {"2": 7}}
    assert {"python", "jax", "numpy", "rbfjax"} <= set(stored["versions"])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.recursive(
        st.none() | st.integers() | st.text(max_size=5),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    )
)
def test_read_equals_written(tmp_path_factory, value):
    folder = tmp_path_factory.mktemp("results")
    results.write("a", {"value": value}, folder)
    assert results.read("a", folder) == {"value": value}


@pytest.mark.parametrize(
    ("fresh", "agrees"),
    [([1.1, 0.009], True), ([1.12, 0], False), ([1, 0.02], False), ([1], False), ([np.nan, 0], False)],
)
def test_numbers_are_compared_within_the_tolerance(fresh, agrees):
    assert (results.differences(example(error=fresh), example(error=[1.0, 0.0])) == []) == agrees


def test_settings_are_compared_exactly_and_timings_not_at_all():
    committed = example(error=1.0)
    fresh = copy.deepcopy(committed)
    fresh["timings"]["fit"] = 50
    fresh["settings"]["steps"] = 3.01
    assert results.differences(fresh, committed) == ["settings/steps: 3.01, committed 3"]


def test_fingerprint_sees_values_and_shape_but_not_memory_order():
    x = np.arange(6.0).reshape(2, 3)
    assert results.fingerprint(x) == results.fingerprint(np.asfortranarray(x))
    assert len({results.fingerprint(other) for other in (x, x + 1, x.reshape(3, 2))}) == 3
