import json
import pickle
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import rbfjax
from rbfjax import kernels, storage


def network(kernel="gaussian"):
    rng = np.random.default_rng(0)
    basis = rbfjax.make_basis(rng.normal(size=(4, 2)), 1.5, kernel)
    return rbfjax.Network(basis, rng.normal(size=4), bias=np.float64(0.5))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rbf"


def write_description(path, model, version=storage.VERSION):
    description = json.dumps({"written_by": "9.9", "model": model, "notes": {"dict": []}})
    header = f"{version} {storage._checksum(version, description, {})} {description}"
    safetensors.numpy.save_file({}, path, {"rbfjax": header})


def assert_same(loaded, saved):
    assert type(loaded) is type(saved)
    if isinstance(saved, np.ndarray):
        assert (loaded.shape, loaded.dtype.kind) == (saved.shape, saved.dtype.kind)
        assert saved.dtype.kind == "U" or loaded.dtype == saved.dtype.newbyteorder("=")
    np.testing.assert_equal(loaded, saved)


kinds = arrays.scalar_dtypes() | arrays.unicode_string_dtypes(max_len=3)
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
leaves |= arrays.arrays(kinds, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
values = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(value=values)
def test_loaded_equals_saved(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "value.rbf"
    rbfjax.save(path, value)
    assert_same(rbfjax.load(path), value)


@pytest.mark.parametrize(
    "value",
    [
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.arange(12.0).reshape(3, 4)[::-1, ::2],
        np.broadcast_to(np.float32(2), (2, 3)),
        np.array(["a", None, 3, (1, 2)], object),
        np.float32(0.1),
    ],
)
def test_arrays_in_any_layout_survive(path, value):
    rbfjax.save(path, value)
    assert_same(rbfjax.load(path), value)


@pytest.mark.parametrize("kernel", kernels.KERNELS)
def test_built_in_kernels_come_back_by_name(path, kernel):
    rbfjax.save(path, network(kernel))
    assert rbfjax.load(path).basis.kernel is kernels.KERNELS[kernel]


def test_a_loaded_network_predicts_the_same_and_can_be_differentiated(path):
    saved, x = network(), np.linspace(0, 1, 6).reshape(3, 2)
    rbfjax.save(path, saved, notes={"inputs": ["a", "b"]})
    loaded, notes, written_by = storage.read(path)
    assert (notes, written_by) == ({"inputs": ["a", "b"]}, rbfjax.__version__)
    np.testing.assert_array_equal(rbfjax.predict(loaded, x), rbfjax.predict(saved, x))
    assert jax.grad(lambda net: rbfjax.predict(net, x).sum())(loaded).bias == 3


def test_float64_stays_float64_with_64_bit_mode_off(path):
    with jax.enable_x64(True):
        saved = network()
        rbfjax.save(path, saved)
        centers = np.asarray(saved.centers)
    assert rbfjax.load(path).centers.dtype == np.float64
    np.testing.assert_array_equal(rbfjax.load(path).centers, centers)


def test_the_same_model_gives_the_same_bytes(path):
    rbfjax.save(path, network())
    first = path.read_bytes()
    rbfjax.save(path, rbfjax.load(path))
    assert path.read_bytes() == first


def gaussian(r2):
    return 1 / (1 + r2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: network(gaussian), "model.basis.kernel is your own function"),
        (lambda: [{1}], r"model\[0\] is a set"),
        (lambda: np.ma.masked_equal([1, 2], 2), "model is a MaskedArray"),
    ],
)
def test_what_cannot_be_stored_is_named_and_the_old_file_stays(path, model, message):
    path.write_text("old")
    with pytest.raises(ValueError, match=message):
        rbfjax.save(path, model())
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_every_truncation_is_refused(path):
    rbfjax.save(path, network())
    whole = path.read_bytes()
    for size in [0, *range(40, len(whole), 37), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="cut short or damaged"):
            rbfjax.load(path)


def test_every_changed_byte_is_refused(path):
    rbfjax.save(path, network())
    whole = path.read_bytes()
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(ValueError, match=r"damaged|not an rbfjax model"):
            rbfjax.load(path)


@pytest.mark.parametrize(
    "content", [b"a,b\n1,2\n", pickle.dumps([1]), safetensors.numpy.save({"w": np.ones(2)})]
)
def test_foreign_files_are_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(ValueError, match="not an rbfjax model file"):
        rbfjax.load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    write_description(path, None, version=storage.VERSION + 1)
    with pytest.raises(ValueError, match=r"version 3 of the model format.*Upgrade"):
        rbfjax.load(path)


@pytest.mark.parametrize("name", ["this.s", "os.system", "storage.Path", "network.Missing"])
def test_only_registered_classes_are_built(path, name):
    write_description(path, {"class": name, "fields": {}})
    with pytest.raises(ValueError, match=f"unknown class {name}"):
        rbfjax.load(path)
    assert "this" not in sys.modules


def test_a_model_that_lacks_a_field_fails_on_loading(path):
    write_description(path, {"class": "network.Network", "fields": {"bias": 1.0}})
    with pytest.raises(ValueError, match="cannot build"):
        rbfjax.load(path)


def test_a_file_in_version_1_still_predicts_what_it_did():
    folder = Path(__file__).parent / "fixtures"
    models, rows = rbfjax.load(folder / "version-1.rbf"), pd.read_csv(folder / "version-1.csv")
    np.testing.assert_allclose(models["regressor"].predict(rows), rows["prediction"], rtol=1e-5)
    np.testing.assert_allclose(models["regressor"].predict_interval(rows)[1], rows["upper"], rtol=1e-5)
    np.testing.assert_allclose(models["classifier"].predict_proba(rows)[:, 0], rows["high"], rtol=1e-4)
    np.testing.assert_allclose(rbfjax.predict(models["network"], 1.0), 1 / (1 + 0.25) - 2 + 0.5, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["F8_E4M3", "F8_E5M2", "BOOL", "I8", "nonsense"])
def test_a_header_edited_to_another_type_is_damage(path, dtype):
    rbfjax.save(path, np.arange(8, dtype=np.uint8))
    whole = path.read_bytes()
    end = 8 + int.from_bytes(whole[:8], "little")
    header = whole[8:end].replace(b'"U8"', f'"{dtype}"'.encode())
    path.write_bytes(len(header).to_bytes(8, "little") + header + whole[end:])
    with pytest.raises(ValueError, match="damaged"):
        rbfjax.load(path)


def test_the_header_does_not_grow_with_the_number_of_models(path):
    def parts(index):
        arrays = np.full((index % 3, 2), index, np.float32), np.array([index], "m8[s]"), np.array(1j * index)
        return [*arrays, np.int8(index % 99), np.array([True, False, True]), f"series {index}"]

    sizes = []
    for n in 600, 6000:
        saved = {f"series {index}": parts(index) for index in range(n)}
        rbfjax.save(path, saved)
        sizes.append(int.from_bytes(path.read_bytes()[:8], "little"))
    loaded = rbfjax.load(path)
    assert list(loaded) == list(saved)
    for name in list(saved)[::97]:
        for found, expected in zip(loaded[name], saved[name], strict=True):
            assert_same(found, expected)
    assert sizes[1] < 1.05 * sizes[0]


def test_a_long_description_leaves_the_header(path):
    rbfjax.save(path, "x" * 2**21, notes={"seed": 1})
    assert int.from_bytes(path.read_bytes()[:8], "little") < 1000
    assert storage.read(path)[:2] == ("x" * 2**21, {"seed": 1})


def test_only_declared_fields_are_stored_and_accepted(path):
    model = rbfjax.estimators.GRNN(1.0).fit([[0], [1]], [2, 3])
    model.scribble = print
    rbfjax.save(path, [model, rbfjax.estimators.GRNN(steps=3)])
    loaded, unfitted = rbfjax.load(path)
    assert set(vars(model)) - set(vars(loaded)) == {"scribble"}
    assert vars(unfitted) == vars(rbfjax.estimators.GRNN(steps=3))
    write_description(path, {"class": "estimators.GRNN", "fields": {"predict": 1}})
    with pytest.raises(ValueError, match="no field predict"):
        rbfjax.load(path)
