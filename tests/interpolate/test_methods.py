"""Leave-one-out, derivatives, partition of unity and rational interpolation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.interpolate

from rbfjax.interpolate import PartitionOfUnity, RationalInterpolator, RBFInterpolator, fit, halton

pytestmark = pytest.mark.filterwarnings("error")

SITES = halton(40)
X = np.random.default_rng(0).uniform(0.1, 0.9, (6, 2))


def hills(x):
    return np.sin(3 * x[:, 0]) + np.cos(3 * x[:, -1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "quintic", "smoothing": 1e-4},
        {"kernel": "gaussian", "epsilon": 4, "degree": -1},
        {"kernel": "cubic", "degree": -1},
        {"kernel": "multiquadric", "epsilon": 3, "neighbors": 10},
    ],
)
def test_leave_one_out_equals_refitting(options):
    values = np.c_[hills(SITES), 5j * SITES[:, 0] ** 2]

    def predicted(row):
        return scipy.interpolate.RBFInterpolator(
            np.delete(SITES, row, 0), np.delete(values, row, 0), **options
        )(SITES[row, None])[0]

    expected = values - [predicted(row) for row in range(40)]
    np.testing.assert_allclose(RBFInterpolator(SITES, values, **options).leave_one_out(), expected, atol=1e-8)


def test_repeats_are_left_out_together():
    twice = RBFInterpolator(np.tile(SITES, (2, 1)), np.tile(hills(SITES), 2)).leave_one_out()
    np.testing.assert_allclose(
        twice, np.tile(RBFInterpolator(SITES, hills(SITES)).leave_one_out(), 2), atol=1e-10
    )


def test_leaving_out_the_only_site_off_a_line():
    sites = np.array([[0, 0], [1, 0], [2, 0], [3, 0], [1, 1]])
    np.testing.assert_allclose(
        RBFInterpolator(sites, [0, 1, 2, 3, 5]).leave_one_out(), [0, 0, 0, 0, 4], atol=1e-10
    )


@pytest.mark.parametrize("kernel", ["gaussian", "multiquadric", "matern52", "wendland"])
def test_the_chosen_width_is_about_the_best(kernel):
    values = np.sin(7 * SITES[:, 0]) * np.exp(-9 * (SITES[:, 1] - 0.5) ** 2)

    def error(epsilon):
        return np.std(RBFInterpolator(SITES, values, kernel=kernel, epsilon=epsilon).leave_one_out())

    assert error(None) < 1.1 * min(map(error, np.geomspace(1.5, 6, 12)))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (RBFInterpolator, {}),
        (RBFInterpolator, {"kernel": "gaussian"}),
        (RBFInterpolator, {"neighbors": 40}),
        (PartitionOfUnity, {"kernel": "cubic"}),
    ],
)
def test_chosen_smoothing_removes_noise_in_any_units(method, options):
    sites, x = halton(150), halton(250)[150:]
    noisy = hills(sites) + 0.2 * np.random.default_rng(0).normal(size=150)
    model = method(1000 * sites, noisy, smoothing="auto", **options)
    assert np.std(model(1000 * x) - hills(x)) < 0.1
    again = method(1000 * sites, noisy, smoothing=model.smoothing, epsilon=model.epsilon, **options)
    np.testing.assert_allclose(again(1000 * x), model(1000 * x), atol=1e-8)


@pytest.mark.parametrize(
    "make",
    [
        lambda y, d: RBFInterpolator(y * [1, 2], d, rescale=True),
        lambda y, d: RBFInterpolator(y, d, 15, kernel="cubic"),
        lambda y, d: PartitionOfUnity(y, d, 15, kernel="cubic"),
        lambda y, d: RationalInterpolator(y, d, epsilon=2),
    ],
    ids=["dense", "neighbors", "partition", "rational"],
)
def test_derivatives_and_the_pure_form(make, x64):
    model, steps = make(SITES, hills(SITES) + 1j * SITES[:, 0] ** 2), 1e-6 * np.eye(2)

    def differences(function):
        return np.stack([(function(X + step) - function(X - step)) / 2e-6 for step in steps], axis=-1)

    np.testing.assert_allclose(model.gradient(X), differences(model), atol=1e-6)
    np.testing.assert_allclose(model.hessian(X), differences(model.gradient), atol=1e-5)
    np.testing.assert_allclose(model.laplacian(X), np.einsum("nii->n", model.hessian(X)))
    value, slope = jax.jit(jax.value_and_grad(lambda x, pure: pure(x).real))(X[0], model.pure_form())
    np.testing.assert_allclose([value, *slope], [model(X)[0].real, *model.gradient(X)[0].real], atol=1e-9)


def test_derivatives_at_a_site():
    assert RBFInterpolator(range(4), [0, 1, 4, 9], kernel="cubic").gradient([1]) == pytest.approx(1.8)
    one_unit = RBFInterpolator([[0, 0]], [1], kernel="wendland", epsilon=1, degree=-1)
    assert one_unit.laplacian([[0, 0]]) == pytest.approx(-40)
    with pytest.warns(UserWarning, match="no derivative of order 2 at a site, so rows 1 are NaN"):
        found = RBFInterpolator(SITES, hills(SITES)).laplacian([X[0], SITES[3]])
    assert np.isnan(found).tolist() == [False, True]


@pytest.mark.parametrize("neighbors", [None, 12])
def test_fit_is_differentiable_in_sites_and_values(neighbors, x64):
    rng, values = np.random.default_rng(0), hills(SITES)
    moved, changed = rng.normal(size=(40, 2)), rng.normal(size=40)

    def reference(t):
        return scipy.interpolate.RBFInterpolator(SITES + t * moved, values + t * changed, neighbors)(X).sum()

    total = jax.jit(jax.value_and_grad(lambda y, d: fit(y, d, neighbors=neighbors)(X).sum(), (0, 1)))
    value, (by_sites, by_values) = jax.tree.map(np.asarray, total(SITES, values))
    assert value == pytest.approx(reference(0), abs=1e-10)
    slope = np.vdot(by_sites, moved) + by_values @ changed
    assert slope == pytest.approx((reference(1e-6) - reference(-1e-6)) / 2e-6, rel=1e-6)


def test_a_pure_fit_that_misses_its_data_is_nan(x64):
    assert np.isnan(fit(np.array([0.0, 1, 1, 2]), np.array([0.0, 1, 3, 4]))(0.5))


def test_single_precision_is_used_only_where_it_suffices():
    model = RBFInterpolator(SITES, hills(SITES))
    np.testing.assert_allclose(jax.jit(jax.grad(model))(X[0]), model.gradient(X)[0], atol=1e-3)
    with pytest.warns(UserWarning, match="enable_x64"):
        RBFInterpolator(SITES + 1e6, hills(SITES)).pure_form()
    assert not jax.config.jax_enable_x64


def test_a_kernel_of_ones_own():
    own = RBFInterpolator(SITES, hills(SITES), kernel=lambda r2: jnp.exp(-r2), epsilon=3)
    np.testing.assert_allclose(own(X), RBFInterpolator(SITES, hills(SITES), kernel="gaussian", epsilon=3)(X))


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_partition_interpolates_and_reproduces_planes_everywhere(d):
    rng = np.random.default_rng(d)
    sites = np.concatenate([halton(300, d), 0.3001 + 0.0013 * halton(200, d)])
    values = np.c_[rng.normal(size=500), sites.sum(axis=1)]
    model, x = PartitionOfUnity(sites, values), rng.uniform(1.1, 4, (200, d)) * rng.choice([-1, 1], (200, d))
    np.testing.assert_allclose(model(sites), values, atol=1e-6)
    np.testing.assert_allclose(model(x)[:, 1], x.sum(axis=1), atol=1e-6)


def test_a_partition_is_smooth_where_neighbors_jump():
    sites, line = np.random.default_rng(0).random((600, 2)), np.linspace([-0.2, 0.1], [1.2, 0.8], 4000)
    blended, pieced = (
        method(sites, hills(sites), 20)(line) for method in (PartitionOfUnity, RBFInterpolator)
    )
    assert abs(np.diff(blended, 2)).max() < 3e-5 < 1e-3 < abs(np.diff(pieced, 2)).max()
    assert abs(blended - hills(line))[700:3300].max() < 3e-3


def test_a_partition_refuses_many_dimensions():
    with pytest.raises(ValueError, match="neighbors="):
        PartitionOfUnity(halton(500, 8), np.ones(500))


def test_a_ratio_follows_a_steep_front():
    sites, x = np.linspace(-1, 1, 80), np.linspace(-1, 1, 1000)

    def error(method, **options):
        return abs(method(sites, np.tanh(50 * sites), **options)(x) - np.tanh(50 * x)).max()

    assert error(RBFInterpolator, kernel="inverse_quadratic", epsilon=6, degree=-1) == pytest.approx(
        2.5e-2, rel=0.05
    )
    assert error(RationalInterpolator, epsilon=6) == pytest.approx(4.1e-4, rel=0.05)
    assert error(RationalInterpolator) < 1e-3


def test_a_pole_is_reported():
    sites = np.linspace(-1, 1, 20)
    with pytest.warns(UserWarning, match="pole"):
        found = RationalInterpolator(sites, 1 / (sites - 0.3), epsilon=2)([0.0, 0.6])
    np.testing.assert_allclose(found, [-1 / 0.3, 1 / 0.3], rtol=1e-3)
