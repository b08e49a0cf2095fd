"""What a release wrote still opens, and gives the answers that it gave then."""

import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import rbfjax
from tests import catalog

FIXTURES = Path(__file__).with_name("fixtures")
FILES = [path for path in sorted(FIXTURES.glob("models-*/*.rbf")) if path.stem != "answers"]


def assert_same_answers(found, expected):
    for part, value in expected.items():
        if value.dtype.kind == "f":
            size = np.nanmax(np.abs(value))
            np.testing.assert_allclose(found[part], value, rtol=1e-4, atol=1e-5 * size, err_msg=part)
        else:
            np.testing.assert_array_equal(found[part], value, err_msg=part)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_model_answers_as_it_did_and_can_be_saved_again(path, tmp_path):
    model, expected = rbfjax.load(path), rbfjax.load(path.with_stem("answers"))[path.stem]
    assert_same_answers(catalog.answers(path.stem, model), expected)
    assert str(model)
    rbfjax.save(tmp_path / "again.rbf", model)
    assert_same_answers(catalog.answers(path.stem, rbfjax.load(tmp_path / "again.rbf")), expected)


def test_a_released_sweep_of_trained_classifiers_is_read_whole(tmp_path):
    result = rbfjax.sweeps.read(shutil.copytree(FIXTURES / "sweep-1", tmp_path / "runs"))
    expected = pd.read_csv(FIXTURES / "sweep-1.csv")
    pd.testing.assert_frame_equal(result.table[list(expected)], expected, check_dtype=False)


def test_released_pure_forms_nodes_and_a_users_own_attribute_are_kept():
    saved = rbfjax.load(FIXTURES / "parts-1.rbf")
    with jax.enable_x64():
        for form, arguments, expected in saved["calls"]:
            np.testing.assert_allclose(form(*arguments), expected, rtol=1e-9, strict=True)
    assert saved["nodes"].interior.shape == (4, 2)
    assert saved["grnn"].remark == "mine"
