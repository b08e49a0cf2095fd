"""Inputs on which interpolators fail in silence. Any warning that a test does not expect is a failure."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.interpolate
from hypothesis import given
from hypothesis import strategies as st

import rbfjax
from rbfjax.interpolate import PartitionOfUnity, RationalInterpolator, RBFInterpolator, halton

pytestmark = pytest.mark.filterwarnings("error")

WAVE = np.linspace(0, 1, 30)[:, None]
BETWEEN = np.linspace(0, 1, 200)[:, None]
HILLS, FRESH = np.split(np.random.default_rng(0).random((320, 2)), [120])
METHODS = {
    "dense": RBFInterpolator,
    "neighbors": lambda y, d: RBFInterpolator(y, d, 20),
    "partition": lambda y, d: PartitionOfUnity(y, d, 20),
    "rational": lambda y, d: RationalInterpolator(y, d, epsilon=3),
}
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def hills(x):
    return np.sin(3 * x[:, 0]) + np.cos(3 * x[:, 1])


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize("gap", [0, 1e-15, 1e-12, 1e-9, 1e-7])
def test_a_repeated_site_with_two_values_gets_their_mean(gap):
    with pytest.warns(UserWarning, match="Rows 1 and 2 give different values"):
        model = RBFInterpolator([0, 1, 1 + gap, 2, 3], [0, 1, 3, 4, 9])
    np.testing.assert_allclose(model([0, 1, 2, 3]), [0, 2, 4, 9], atol=1e-10)


@pytest.mark.parametrize("gap", [2e-6, 1e-5, 1e-4])
def test_close_sites_with_two_values_do_not_overshoot_in_silence(gap):
    with pytest.warns(UserWarning, match="strays|misses"):
        RBFInterpolator([0, 1, 1 + gap, 2, 3], [0, 1, 3, 4, 9])([1.5])


@every_method
def test_repeats_with_equal_values_change_nothing(method):
    rows = np.r_[:120, 3, 3, 7]
    model = method(HILLS[rows], hills(HILLS)[rows])
    np.testing.assert_allclose(model(FRESH), method(HILLS, hills(HILLS))(FRESH), atol=1e-8)
    assert "(3 repeated)" in repr(model)


def test_graded_sites_are_not_taken_for_repeats():
    sites = np.geomspace(1e-9, 1, 40)[np.r_[0, :40]]
    np.testing.assert_allclose(
        RBFInterpolator(sites, np.log(sites), kernel="linear")(sites), np.log(sites), atol=1e-6
    )


def test_one_site_repeated_many_times_is_a_constant():
    model = RBFInterpolator(np.ones((100_000, 2)), np.full(100_000, 7.0), kernel="gaussian")
    assert model([[0.0, 5.0]]) == 7


@given(st.integers(0, 2**32 - 1), st.sampled_from(["thin_plate_spline", "quintic"]), st.sampled_from([1, 2]))
def test_sites_in_a_subspace_are_fitted_within_it(seed, kernel, spanned):
    rng = np.random.default_rng(seed)
    frame, origin = np.linalg.qr(rng.normal(size=(3, 3)))[0], rng.normal(size=3) * 100
    within, x = halton(15, spanned), rng.random((5, spanned))
    values = np.sin(3 * within.sum(axis=1))
    with pytest.warns(UserWarning, match="line, plane or curve"):
        model = RBFInterpolator(origin + within @ frame[:spanned], values, kernel=kernel)
    x3, expected = (
        origin + x @ frame[:spanned],
        scipy.interpolate.RBFInterpolator(within, values, kernel=kernel)(x),
    )
    np.testing.assert_allclose(model(x3), expected, atol=1e-7)
    np.testing.assert_allclose(model(x3 + 0.01 * frame[2]), model(x3 - 0.01 * frame[2]), atol=1e-7)


S = np.linspace(0, 1, 7)
CIRCLE = np.c_[np.cos(np.arange(20) / 3.3), np.sin(np.arange(20) / 3.3)]


@pytest.mark.parametrize(
    ("sites", "values", "x", "expected", "options"),
    [
        (np.c_[S, 0.3 * S + 0.1], S**2, [0.5, 0.26], 0.25, {}),
        (np.c_[S, S / 7].round(6), S**2, [0.5, 0.08], 0.25, {}),
        (np.c_[S, (S + 0.3) - S], S**2, [0.5, 0.31], 0.25, {}),
        (np.c_[:4, [4] * 4], [0, 1, 4, 9], [2, 4], 4, {}),
        ([[0, 0], [1, 1]], [1, 3], [1, 0], 2, {}),
        ([[2, 5]], [3], [0, 0], 3, {}),
        (CIRCLE, CIRCLE[:, 0] + 1, [0.5, 0], 1.5, {"kernel": "quintic"}),
        (
            np.mgrid[:10, 0:21:10].reshape(2, -1).T,
            np.add(*np.mgrid[:10, 0:21:10]).ravel(),
            [4.2, 0.5],
            4.2,
            {"neighbors": 5},
        ),
    ],
)
def test_too_little_geometry_for_the_tail(sites, values, x, expected, options):
    with pytest.warns(UserWarning, match="do not determine a polynomial"):
        assert RBFInterpolator(sites, values, **options)([x]) == pytest.approx(expected, abs=0.01)


def test_a_collinear_neighborhood_does_not_sink_a_large_batch(monkeypatch):
    monkeypatch.setattr("rbfjax.interpolate.local._LARGE_JOB", 0)
    sites = np.concatenate([halton(300), np.c_[np.linspace(5, 6, 40), np.linspace(5, 6, 40)]])
    x = np.concatenate([np.random.default_rng(0).random((2999, 2)), [[5.4, 5.6]]])
    with pytest.warns(UserWarning, match="query row 2999"):
        found = RBFInterpolator(sites, sites.sum(axis=1), neighbors=30)(x)
    np.testing.assert_allclose(found, x.sum(axis=1), atol=1e-8)


@pytest.mark.parametrize(
    ("epsilon", "advice"), [(0.1, "too wide"), (0.01, "too wide"), (1000, "do not overlap")]
)
@pytest.mark.parametrize("neighbors", [None, 20])
def test_a_bad_width_is_explained(epsilon, advice, neighbors):
    with pytest.warns(UserWarning, match=advice):
        RBFInterpolator(WAVE, np.sin(6 * WAVE), neighbors, kernel="gaussian", epsilon=epsilon)(BETWEEN)


@pytest.mark.parametrize("epsilon", [None, 1])
def test_a_good_width_is_accurate_however_ill_conditioned(epsilon):
    model = RBFInterpolator(WAVE, np.sin(6 * WAVE), kernel="gaussian", epsilon=epsilon)
    assert abs(model(BETWEEN) - np.sin(6 * BETWEEN)).max() < 1e-4


def test_double_precision_in_any_mode_and_thread():
    sites = np.mgrid[:32, :32].reshape(2, -1).T
    values = sites[:, 0] + np.random.default_rng(0).uniform(-0.1, 0.1, 1024)

    def fitted():
        return RBFInterpolator(sites, values)(sites)

    with jax.enable_x64(), ThreadPoolExecutor(1) as pool:
        inside, in_a_thread = fitted(), pool.submit(fitted).result()
    np.testing.assert_allclose(in_a_thread, values, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(inside, in_a_thread)
    assert not jax.config.jax_enable_x64


def test_epsilon_is_the_inverse_of_the_width():
    def at_half(epsilon):
        return RBFInterpolator(range(4), [0, 1, 0, 1], kernel="gaussian", epsilon=epsilon, degree=-1)([0.5])[
            0
        ]

    assert [at_half(0.5), at_half(2)] == pytest.approx([0.875488, 0.361501], abs=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"epsilon": 0}, "epsilon must be positive"),
        ({"epsilon": -1}, "epsilon must be positive"),
        ({"epsilon": [1, 2]}, "epsilon must be a number"),
        ({"smoothing": -1}, "smoothing must be zero or positive"),
        ({"smoothing": [1, 2]}, "120 numbers"),
        ({"smoothing": "gcv"}, '"auto"'),
        ({"degree": -2}, "degree"),
        ({"degree": 500}, "Lower the degree"),
        ({"neighbors": 0}, "neighbors"),
        ({"neighbors": 2}, "At least 3 neighbors"),
        ({"kernel": "gauss"}, "Unknown kernel"),
        ({"rescale": "yes"}, "rescale"),
        ({"d": np.ones(119)}, "120 sites"),
        ({"d": np.where(np.arange(120) == 4, np.nan, 1j)}, "values.*NaN at row 4"),
        ({"d": np.ma.masked_equal(np.arange(120), 9)}, "values.*NaN at row 9"),
        ({"y": np.where(HILLS[6, 1] == HILLS, np.inf, HILLS)}, "sites.*inf at row 6, column 1"),
        ({"y": np.zeros((0, 2)), "d": []}, "no rows"),
        ({"y": 1e200 * HILLS}, "overflows"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        RBFInterpolator(**{"y": HILLS, "d": hills(HILLS)} | change)


@pytest.mark.parametrize("options", [{"tolerance": 0}, {"kernel": "gaussian"}])
def test_a_dense_fit_that_is_too_large_is_refused(options):
    sites = np.random.default_rng(0).random((225_000, 2))
    with pytest.raises(MemoryError, match=r"225,000 points needs \d+.* GB.*PartitionOfUnity"):
        RBFInterpolator(sites, sites[:, 0], **options)


@every_method
def test_a_large_offset_changes_nothing(method):
    i, x = np.arange(30.0) / 4, np.arange(0.125, 7, 0.25)
    np.testing.assert_allclose(method(1.7e9 + i, np.sin(i))(1.7e9 + x), method(i, np.sin(i))(x), atol=1e-7)


@pytest.mark.parametrize("rescale", [True, "auto"])
def test_rescaling_undoes_different_units(rescale):
    model = RBFInterpolator(HILLS * [1e-3, 1e4], hills(HILLS), rescale=rescale)
    assert model.rescale and rmse(model(FRESH * [1e-3, 1e4]) - hills(FRESH)) < 0.01


def test_an_elongated_domain_is_not_rescaled_unasked():
    sites = halton(300) * [10, 1]
    assert not RBFInterpolator(sites, hills(sites), rescale="auto").rescale


@every_method
def test_the_size_of_the_values_does_not_matter(method):
    plain = method(HILLS, hills(HILLS))(FRESH)
    for factor in (1e-200, 1e200):
        np.testing.assert_allclose(method(HILLS, factor * hills(HILLS))(FRESH) / factor, plain, atol=1e-6)
    np.testing.assert_allclose(method(HILLS, np.full(120, 7))(FRESH), 7, rtol=1e-12)


def test_shapes_types_and_named_columns():
    frame = pd.DataFrame((halton(120) * 255).astype(np.uint8), columns=["a", "b"])
    model = RBFInterpolator(frame, pd.Series(hills(HILLS)))
    np.testing.assert_allclose(model(frame[["b", "a"]]), hills(HILLS), atol=1e-9)
    assert model(np.zeros((0, 2))).shape == (0,) and model.hessian(np.zeros((0, 2))).shape == (0, 2, 2)
    with pytest.raises(ValueError, match="lacks the columns"):
        model(frame[["a"]])
    with pytest.raises(ValueError, match="NaN at row 1"):
        model([[0, 0], [np.nan, 0]])


@every_method
def test_a_model_is_a_value(method, tmp_path):
    sites, values = HILLS.copy(), np.c_[hills(HILLS) + 1j * HILLS[:, 0]]
    model = method(sites, values)
    expected = model(FRESH)
    sites *= 2
    values *= 2
    rbfjax.save(tmp_path / "model.rbf", model)
    for copy in (model, pickle.loads(pickle.dumps(model)), rbfjax.load(tmp_path / "model.rbf")):
        np.testing.assert_array_equal(copy.predict(FRESH), expected)
        np.testing.assert_allclose(copy.d, values / 2, atol=1e-14)
        assert repr(copy) == repr(model) and copy.leave_one_out().shape == (120, 1)


def test_a_saved_interpolant_grows_in_step_with_its_points(tmp_path):
    sites = halton(1000)
    rbfjax.save(tmp_path / "model.rbf", RBFInterpolator(sites, hills(sites)))
    assert (tmp_path / "model.rbf").stat().st_size < 150 * 1000


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(["linear", "cubic", "quintic", "gaussian"]),
    st.integers(-14, 0),
)
def test_a_fit_meets_its_data_or_says_why_not(seed, kernel, exponent):
    rng = np.random.default_rng(seed)
    sites, values = rng.random((25, 2)), rng.normal(size=25)
    sites[:5] = sites[5:10] + 10.0**exponent * rng.normal(size=(5, 2))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = RBFInterpolator(sites, values, kernel=kernel, epsilon=10 ** rng.uniform(-2, 1))(sites)
    assert caught or abs(found - values).max() < 1e-4


@pytest.mark.parametrize("sign", [1, -1])
def test_huge_values_do_not_round_away_small_ones(sign):
    values, x = sign * np.exp(60 * HILLS[:, 0]), [[0.1, 0.5]]
    model = RBFInterpolator(HILLS, values, 10)
    np.testing.assert_allclose(model(x), scipy.interpolate.RBFInterpolator(HILLS, values, 10)(x), rtol=1e-8)
    np.testing.assert_allclose(model.d, values, rtol=1e-14)


@pytest.mark.parametrize("far", [1e7, -1e18])
def test_one_stray_site_does_not_make_repeats_of_the_others(far):
    model = RBFInterpolator(np.r_[HILLS, [[far, far]]], np.append(hills(HILLS), 0), 20)
    np.testing.assert_allclose(model(FRESH), RBFInterpolator(HILLS, hills(HILLS), 20)(FRESH), atol=1e-10)


def test_a_masked_complex_value_is_missing():
    with pytest.raises(ValueError, match="NaN at row 1"):
        RBFInterpolator([0, 1, 2], np.ma.array([1j, 99, 2], mask=[0, 1, 0]))


def test_whole_numbers_of_any_type():
    model = RBFInterpolator(HILLS, hills(HILLS), np.float32(9), degree=np.array(1))
    assert (model.neighbors, model.degree) == (9, 1)


@pytest.mark.parametrize(
    ("kernel", "message"), [(lambda r2: np.exp(-r2), "jax.numpy"), (lambda r2: r2 / r2, "not finite")]
)
def test_an_unusable_kernel_is_refused_at_any_size(kernel, message):
    with pytest.raises(ValueError, match=message):
        RBFInterpolator([0, 1, 2], [0, 1, 4], kernel=kernel, epsilon=1)
