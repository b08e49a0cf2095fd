"""Each loss's solve agrees with an independent fit, and works at default settings on targets of any size."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import optimize, special, stats
from sklearn import linear_model

import rbfjax
from rbfjax import Stop, losses

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
X, FRESH = RNG.uniform(-1, 1, (2, 600, 2))
NOISE, OUTLIERS = RNG.normal(size=600), 30 * (RNG.random(600) < 0.05)


def wave(x):
    return np.sin(3 * x[:, 0]) * x[:, 1]


def deviation(x):
    return 0.125 + 0.075 * x[:, 0]


def rmse(a, b):
    return np.sqrt(np.mean((np.asarray(a) - b) ** 2))


def fitted(loss, y, steps=60, **options):
    return rbfjax.train(rbfjax.init(KEY, X, y, 16, loss=loss), X, y, steps=steps, loss=loss, **options)


Y = wave(X) + deviation(X) * NOISE
COUNTS = RNG.poisson(5 * np.exp(wave(X))).astype(float)
LABELS = np.digitize(Y, [-0.2, 0.2])


class Cauchy(losses.Loss):
    width: float = 1.0

    def errors(self, outputs, y):
        return jnp.log1p(((outputs - y) / self.width) ** 2)


def test_values_match_their_definitions():
    net = rbfjax.layer(KEY, 2, 4, 2)
    outputs, two = np.asarray(net(X)), np.c_[COUNTS, COUNTS[::-1]]
    deviance = stats.poisson.logpmf(two, two) - stats.poisson.logpmf(two, np.exp(outputs))
    assert losses.poisson(net, X, two) == pytest.approx(deviance.mean(), rel=1e-5)
    likelihood = stats.norm.logpdf(Y, outputs[:, 0], np.exp(outputs[:, 1]))
    assert losses.gaussian(net, X, Y) == pytest.approx(-likelihood.mean(), rel=1e-5)
    pinball = np.maximum(0.9 * (two - outputs), -0.1 * (two - outputs))
    assert losses.quantile(0.9)(net, X, two) == pytest.approx(pinball.mean(), rel=1e-5)


def test_solved_weights_match_scikit_learn_and_scipy(x64):
    def solved(loss, y):
        return rbfjax.init(KEY, X, y, centers=X[:6], loss=loss, ridge=0.5)

    net = solved("poisson", COUNTS)
    hidden = np.asarray(net.basis(X))
    peer = linear_model.PoissonRegressor(alpha=1 / 600, tol=1e-12, solver="newton-cholesky").fit(
        hidden, COUNTS
    )
    np.testing.assert_allclose(net.weights, peer.coef_, atol=1e-6)

    peer = linear_model.LogisticRegression(C=3, tol=1e-12, max_iter=9999).fit(hidden, LABELS)
    found = special.softmax(solved("cross_entropy", LABELS)(X), axis=1)
    np.testing.assert_allclose(found, peer.predict_proba(hidden), atol=2e-3)

    def objective(errors, w):
        return errors(hidden @ w[1:] + w[0] - Y).sum() + 0.5 * w[1:] @ w[1:]

    for loss, errors in [
        (partial(losses.huber, delta=0.1), partial(special.huber, 0.1)),
        (Cauchy(0.5), lambda e: np.log1p(4 * e**2)),
        (losses.quantile(0.8), lambda e: np.maximum(0.2 * e, -0.8 * e)),
    ]:
        net = solved(loss, Y)
        least = optimize.minimize(partial(objective, errors), np.zeros(7), method="SLSQP", tol=1e-10).fun
        assert objective(errors, np.r_[net.bias, net.weights]) == pytest.approx(least, rel=1e-3)


def test_an_extreme_quantile_does_not_chase_the_few_rows_above_it():
    def covered(seed):
        y = wave(X) + 0.2 * np.random.default_rng(seed).standard_t(3, len(X))
        upper = fitted(losses.quantile(0.98), y, steps=200).network(FRESH)
        return np.mean(stats.t.cdf(upper, 3, wave(FRESH), 0.2))

    assert np.mean([covered(seed) for seed in range(3)]) > 0.945


@pytest.mark.parametrize("size", [1e-4, 1, 1e6])
def test_any_size_of_targets(size):
    robust = fitted("huber", size * (Y + OUTLIERS)).network(FRESH) / size
    assert rmse(robust, wave(FRESH)) < 0.15

    upper = fitted(losses.quantile(0.9), size * Y).network
    assert np.mean(size * Y < upper(X)) == pytest.approx(0.9, abs=0.02)
    assert rmse(upper(FRESH) / size, stats.norm.ppf(0.9, wave(FRESH), deviation(FRESH))) < 0.08

    mean, log_deviation = fitted("gaussian", size * Y).network(FRESH).T
    assert rmse(mean / size, wave(FRESH)) < 0.05
    assert rmse(log_deviation, np.log(size * deviation(FRESH))) < 0.25


@pytest.mark.parametrize(("rate", "error"), [(3, 0.25), (300, 0.03), (1e6, 0.02)])
def test_any_size_of_counts_even_from_a_start_for_squares(rate, error):
    counts = np.random.default_rng(1).poisson(rate * np.exp(wave(X))).astype(float)
    for fit in (
        fitted("poisson", counts),
        rbfjax.train(rbfjax.init(KEY, X, counts, 16), X, counts, loss="poisson"),
    ):
        assert rmse(fit.network(FRESH), np.log(rate) + wave(FRESH)) < error


def test_a_likelihood_of_your_own_gets_the_same_fit_at_any_size():
    def likelihood(network, x, y, sample_weight, ridge):
        mean, log_deviation = network(x).T
        return jnp.mean(((y - mean) * jnp.exp(-log_deviation)) ** 2 / 2 + log_deviation)

    for size in 0.01, 1, 100:
        start = rbfjax.init(KEY, X, np.c_[size * Y, 0 * Y], 16)
        mean, log_deviation = rbfjax.train(start, X, size * Y, steps=100, loss=likelihood).network(FRESH).T
        assert rmse(mean / size, wave(FRESH)) < 0.06
        assert rmse(log_deviation, np.log(size * deviation(FRESH))) < 0.25


def test_nothing_depends_on_a_functions_identity():
    start, y = rbfjax.init(KEY, X, 100 * Y, 16), 100 * Y
    train = partial(rbfjax.train, start, X, y, optax.sgd(0.01), 5)
    for same in partial(losses.huber, delta=1.0), lambda *arguments: losses.huber(*arguments):
        np.testing.assert_allclose(train(loss=same).history, train(loss="huber").history, rtol=1e-5)

    def squares(network, x, y, sample_weight, ridge):
        return jnp.mean((rbfjax.predict(network, x) - y) ** 2)

    by_hand, named = (train(loss=loss, solve=False, ridge=0).history for loss in (squares, "mse"))
    np.testing.assert_allclose(by_hand, named, rtol=1e-3)


@pytest.mark.parametrize("solve", [None, False])
def test_a_start_that_validation_prefers_is_a_fit(solve):
    y, held = wave(X) + 0.1 * NOISE, (FRESH, wave(FRESH) + 0.1 * NOISE[::-1])
    start = rbfjax.init(KEY, X, y, 64)
    fit = rbfjax.train(start, X, y, loss="huber", validation_data=held, patience=20, solve=solve)
    assert fit.stop == Stop.VALIDATION
    assert losses.huber(fit.network, *held) == pytest.approx(np.nanmin(fit.validation_history), rel=1e-3)


def test_targets_and_networks_that_a_loss_cannot_take():
    with pytest.raises(ValueError, match="Poisson"):
        rbfjax.init(KEY, X, Y, 16, loss="poisson")
    with pytest.raises(ValueError, match="level"):
        losses.quantile(90)
    with pytest.raises(AssertionError, match="same loss to init"):
        rbfjax.train(rbfjax.init(KEY, X, Y, 16), X, Y, loss="gaussian")


def test_small_minibatches_end_on_settled_weights():
    fit = fitted(losses.quantile(0.9), Y, batch_size=32)
    assert np.mean(fit.network(X) > Y) == pytest.approx(0.9, abs=0.03)


def test_learned_noise_stays_finite_on_a_constant():
    outputs = fitted("gaussian", np.full(len(X), 7.0)).network(FRESH)
    np.testing.assert_allclose(outputs[:, 0], 7)
    assert outputs[:, 1].max() < -10
