import jax
import numpy as np

from rbfjax._runtime.xla import MANY_VALUES, decay

S = np.linspace(-1, 80, MANY_VALUES, dtype=np.float32)


def test_it_is_as_accurate_as_its_float32_argument():
    error = np.abs(np.array(jax.jit(decay)(S), float) / np.exp(-S.astype(float)) - 1)
    assert (error < 3e-7 + 1e-7 * np.abs(S)).all()


def test_the_ends_of_the_range():
    ends = np.float32([0, 110, 1e30, np.inf, -100, -np.inf, np.nan])
    found = jax.jit(decay)(np.resize(ends, MANY_VALUES))[: len(ends)]
    np.testing.assert_array_equal(found, [1, 0, 0, 0, np.inf, np.inf, np.nan])


def test_first_and_second_derivatives():
    slope = jax.grad(lambda s: decay(s).sum())
    first, second = jax.jit(lambda s: jax.jvp(slope, (s,), (np.ones_like(S),)))(S)
    np.testing.assert_allclose(first, -np.exp(-S), rtol=1e-5)
    np.testing.assert_allclose(second, np.exp(-S), rtol=1e-5)
