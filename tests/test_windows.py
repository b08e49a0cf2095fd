import jax
import numpy as np
import pytest

from rbfjax.data.windows import lagged


def test_rows_match_a_loop_over_times_and_channels():
    series = np.arange(20.0).reshape(10, 2)
    expected = [np.concatenate([series[t - lag] for lag in (0, 1, 3)]) for t in range(4, 10)]
    np.testing.assert_array_equal(lagged(series, (0, 1, 3), start=4), expected)
    np.testing.assert_array_equal(jax.jit(lambda s: lagged(s, (0, 1, 3), start=4))(series), expected)


def test_a_series_shorter_than_its_lags_gives_no_rows():
    assert lagged(np.arange(3.0), [1, 5]).shape == (0, 2)


@pytest.mark.parametrize(("lags", "start"), [([-1], None), ([3], 2)])
def test_windows_never_wrap_around(lags, start):
    with pytest.raises(ValueError, match="Lags must lie"):
        lagged(np.arange(9.0), lags, start)
