import dataclasses
import pickle

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import null_space
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern

import rbfjax
from rbfjax import kernels, posterior
from rbfjax._runtime.precision import in_numpy
from rbfjax.posterior.blocks import BlockLikelihood

SPREADS = np.array([0.7, 2.0])
PRIOR = posterior.Prior(1 / SPREADS, kernels.matern52, 3.0, 0.01)


def sample(seed, n=24):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (n, 2))
    return x, np.sin(2 * x[:, 0]) + x[:, 1] + 0.1 * rng.normal(size=n), rng.uniform(0.5, 2, n)


@pytest.mark.parametrize("bias", [False, True])
def test_mean_variance_and_likelihood_match_scikit_learn(bias, x64):
    (x, y, weight), new, vast = sample(0), sample(1)[0], 1e6
    prior, kernel = dataclasses.replace(PRIOR, bias=bias), 3.0 * Matern(SPREADS, nu=2.5)
    peer = GaussianProcessRegressor(kernel + ConstantKernel(vast) if bias else kernel, optimizer=None)
    mean, deviation = peer.set_params(alpha=0.03 / weight).fit(x, y).predict(new, return_std=True)
    fit = posterior.condition(prior, x, y, weight)
    np.testing.assert_allclose(fit.network(new), mean, atol=1e-5)
    np.testing.assert_allclose(fit.variance(new), deviation**2, atol=1e-5)
    expected = peer.log_marginal_likelihood_value_ + bias * np.log(2 * np.pi * vast) / 2
    np.testing.assert_allclose(posterior.log_likelihood(prior, x, y, weight), expected, atol=1e-4)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_updates_padding_and_leaving_out_equal_conditioning_afresh(seed):
    (x, y, weight), new = sample(seed), sample(seed + 1)[0]
    prior = dataclasses.replace(PRIOR, metric=np.random.default_rng(seed).normal(size=(2, 2)))
    y, kept = np.column_stack([y, y**2]), np.arange(24) != seed % 24
    with jax.enable_x64():
        whole = posterior.condition(prior, x, y, weight)
        grown = posterior.condition(prior, x[:20], y[:20], weight[:20]).update(x[20:], y[20:], weight[20:])
        np.testing.assert_allclose(grown(new), whole(new), atol=1e-8)
        np.testing.assert_allclose(grown.variance(new), whole.variance(new), atol=1e-8)
        without = posterior.condition(prior, x, np.where(kept[:, None], y, np.nan), weight * kept)
        mean, variance = whole.leave_one_out()
        np.testing.assert_allclose(mean[~kept], without(x)[~kept], atol=1e-8)
        np.testing.assert_allclose(variance[~kept], (without.variance(x) + 0.03 / weight)[~kept], atol=1e-8)


def test_derivatives_match_finite_differences(x64):
    x, y, weight = sample(0)

    def both(metric):
        prior = dataclasses.replace(PRIOR, metric=metric, kernel=kernels.mixture)
        fit = posterior.condition(prior, x, y, weight)
        return posterior.log_likelihood(prior, x, y * metric[0], weight) + fit(metric) + fit.variance(metric)

    both, at = jax.jit(jax.value_and_grad(both)), 1 / SPREADS
    differences = [(both(at + h)[0] - both(at - h)[0]) / 2e-6 for h in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(both(at)[1], differences, rtol=1e-5)


def test_learning_recovers_the_prior_that_drew_the_rows(x64):
    rng = np.random.default_rng(0)
    x, spreads = rng.uniform(0, 1, (200, 2)) * [1, 1000], np.array([0.2, 600])
    covariance = 4 * np.exp(-cdist(x / spreads, x / spreads, "sqeuclidean")) + 0.01 * np.eye(200)
    prior = posterior.learn(x, 50 + np.linalg.cholesky(covariance) @ rng.normal(size=200), kernel="gaussian")
    np.testing.assert_allclose(1 / prior.metric, spreads, rtol=0.2)
    np.testing.assert_allclose(prior.amplitude * prior.noise, 0.01, rtol=0.25)


def test_blocks_find_the_one_direction_of_noiseless_rows_in_float32():
    x, direction = np.random.default_rng(0).normal(size=(1000, 3)), np.array([2, -2, 1]) / 3
    y, weight = np.sin(3 * x @ direction), np.arange(1000) < 900
    prior = posterior.learn_locally(
        jax.random.key(0), x, np.where(weight, y, 99), weight, steps=200, block_size=48
    )
    directions, strengths, _ = np.linalg.svd(prior.metric)
    assert abs(directions[:, 0] @ direction) > 0.999 and strengths[1] < 0.25 * strengths[0]
    assert np.median(abs(posterior.condition(prior, x[:300], y[:300])(x[900:]) - y[900:])) < 0.01


@pytest.mark.parametrize("blur", [None, 0.1])
def test_the_blocks_gradient_is_that_of_the_likelihood(blur, x64):
    rng, groups = np.random.default_rng(0), np.eye(3)[[0, 1, 2, 2]]
    x, y, weight = rng.normal(size=(12, 4)), rng.normal(size=(12, 2)), np.r_[rng.uniform(1, 2, 11), 0]
    blocks = BlockLikelihood(x, y, weight, np.full(4, 0.4), groups, np.eye(2), np.arange(12), blur)
    at = rng.normal(0, 0.5, 14)
    found, amplitude = in_numpy(blocks.gradient, at, np.arange(12), 0.0)

    def loss(at):
        prior = blocks.prior(at, amplitude)
        covariance = prior.kernel(cdist(*[x[:11] @ prior.metric] * 2) ** 2) + np.diag(
            prior.noise / weight[:11]
        )
        contrasts = null_space(np.ones((1, 11)))
        covariance, values = amplitude * contrasts.T @ covariance @ contrasts, contrasts.T @ y[:11]
        scatter = values @ values.T / 2 + (blur or 0) * np.eye(10)
        misfit = np.trace(np.linalg.solve(covariance, scatter)) + np.linalg.slogdet(covariance)[1]
        doubts = np.r_[[np.inf] * 3, [2] * 7, [2.25] * 4]
        return misfit / 20 + np.sum((at / doubts) ** 2) / 44

    expected = [(loss(at + step) - loss(at - step)) / 2e-5 for step in 1e-5 * np.eye(14)]
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-7)


def test_the_hyperbolic_kernel_runs_from_the_exponential_to_the_gaussian():
    r = np.linspace(0, 3, 7)
    rough, smooth = (kernels.rebuild("hyperbolic", [np.array(s)])(r**2) for s in (-20.0, 9.0))
    np.testing.assert_allclose([rough, smooth], [np.exp(-r), np.exp(-(r**2) / 2)], atol=1e-3)


def test_the_mixture_is_the_weighted_mean_of_its_profiles_and_is_saved(tmp_path, x64):
    r, shares = np.array([[0], [1e-4], [0.3], [2]]), np.array([0.1, 0.2, 0.3, 0.4])
    parts = [RBF(0.5**0.5), *(Matern((2 * nu) ** 0.5 / 3, nu=nu) for nu in (2.5, 1.5, 0.5))]
    values = np.column_stack([part(r, [[0]]) for part in parts])
    for kernel, own in (kernels.mixture, shares), (kernels.smooth_mixture, shares[:3]):
        kernel = jax.tree.map(lambda _, own=own: np.log(own), kernel)
        rbfjax.save(tmp_path / "prior.rbf", posterior.Prior(SPREADS, kernel))
        for same in kernel, rbfjax.load(tmp_path / "prior.rbf").kernel, pickle.loads(pickle.dumps(kernel)):
            np.testing.assert_allclose(same(r[:, 0] ** 2), values[:, : len(own)] @ own / own.sum())


def test_a_kernel_that_is_no_covariance_is_refused():
    with pytest.raises(ValueError, match="positive definite"):
        posterior.learn(*sample(0), kernel="cubic")
