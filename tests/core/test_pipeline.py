import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from rbfjax.pipeline import Chain, Scaling, Shares, by_deviation, by_range, for_float32


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.sampled_from([0, 1e12]), st.sampled_from([1e-200, 1, 1e200]))
def test_weights_are_repeats_whatever_the_offset_and_the_unit(seed, offset, unit):
    rng = np.random.default_rng(seed)
    small, counts = rng.integers(0, 99, (40, 2)) * 1.0, rng.integers(0, 4, 40)
    unit = 2.0 ** np.round(np.log2(unit))
    x = np.c_[(small + offset) * unit, np.full(40, 0.1)]
    scaling, repeated = by_deviation(x, 1.0 * counts), small.repeat(counts, axis=0)
    np.testing.assert_allclose(scaling.scale, [*repeated.std(axis=0) * unit, 0], rtol=1e-12)
    np.testing.assert_allclose(scaling(x)[:, :2], (small - repeated.mean(0)) / repeated.std(0), atol=1e-4)
    np.testing.assert_allclose(scaling.inverse(scaling(x)), x, rtol=1e-14, atol=1e-12 * unit)
    assert (scaling.inverse(scaling(x))[:, 2] == 0.1).all()


def test_two_values_lie_1_apart_and_ranges_end_at_1():
    x = np.array([[5.0, 0], [5, 1], [5, 2], [9, 3]])
    np.testing.assert_allclose(by_deviation(x, two_valued=True).scale, [4, 1.25**0.5])
    np.testing.assert_allclose(by_range(x)(x)[[0, -1]], [[-1, -1], [1, 1]])


@pytest.mark.parametrize(
    ("width", "shape", "expected"),
    [(2, (2,), (2,)), (2, (4, 3, 2), (4, 3, 2)), (1, (), (1,)), (1, (1,), (1,)), (1, (5,), (5, 1))],
)
def test_the_last_axis_holds_the_features(width, shape, expected):
    chain = Chain((Scaling.of(np.ones(width), np.full(width, 2.0)),))
    np.testing.assert_array_equal(chain(np.full(shape, 5.0)), np.full(expected, 2.0), strict=True)
    with pytest.raises(ValueError, match=f"must hold {width} features"):
        chain(np.ones((3, 3 - width)))


@pytest.mark.parametrize("start", [1.7e9, -1.7e9, 1.7e12])
def test_unix_times_survive_float32(start):
    x = np.c_[start + np.arange(50.0), np.arange(50.0)]
    scaling = by_deviation(x)
    plain, encoded = (for_float32(Chain((scaling,)), encoded=flag) for flag in (False, True))
    for form in plain, encoded:
        np.testing.assert_allclose(jax.jit(lambda f: f(x))(form), scaling(x), atol=1e-3)
        with jax.enable_x64():
            np.testing.assert_allclose(jax.jit(form)(x), scaling(x), atol=1e-9)
    far = np.r_[x, [[start * factor, 0] for factor in (-1, 0, 0.5, 1.124, 1.126, 3)]]
    rows = encoded.stages[0].encode(far)
    np.testing.assert_array_equal(rows[:, 1], far[:, 1])
    np.testing.assert_allclose(jax.jit(lambda f, x: f(x))(encoded, rows), scaling(far), rtol=1e-5, atol=1e-3)
    np.testing.assert_allclose(jax.jit(encoded)(rows), scaling(far), rtol=1e-5, atol=1e-3)
    slopes = jax.vmap(jax.jacrev(encoded))(rows)
    np.testing.assert_allclose(slopes, np.tile(np.diag(scaling.gain), (len(far), 1, 1)), rtol=1e-6)


def test_shares_are_probabilities():
    scores = np.array([[0.9, 0.3, -0.2], [-1, -2, -3]])
    np.testing.assert_allclose(Shares(logits=True)(scores), softmax(scores, axis=1))
    np.testing.assert_allclose(Shares(logits=False)(scores), [[0.75, 0.25, 0], [1, 0, 0]])
