import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.optimize import rosen

import rbfjax
from rbfjax import Stop, losses
from rbfjax._runtime.optimizers import StaticOptimizer
from rbfjax.training import minimize
from tests.core import naive

KEY = jax.random.key(0)
X, FRESH = np.random.default_rng(0).uniform(size=(2, 120, 2))


def hills(x):
    return np.sin(3 * x[:, 0]) + np.cos(3 * x[:, 1])


def error(network, x=FRESH):
    return np.mean((naive.predict(network, x) - hills(x)) ** 2)


Y = hills(X)


@pytest.fixture(scope="module")
def start():
    return rbfjax.init(KEY, X, Y, 8)


def test_solved_weights_beat_joint_descent(start):
    solved, joint = (rbfjax.train(start, X, Y, steps=60, solve=solve) for solve in (None, False))
    assert error(solved.network) < 0.2 * error(joint.network) < 0.2 * error(start)
    assert (solved.stop, solved.steps, solved.reason) == (Stop.STEPS, 60, "took all its steps")
    assert solved.loss == np.min(solved.history)
    assert solved.loss == pytest.approx(float(losses.mse(solved.network, X, Y, ridge=1e-4)), rel=1e-3)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-3, 1e9), (1e4, 1e-9)])
def test_units_do_not_matter(start, x_unit, y_unit):
    x, y = (X + 5) * x_unit, Y * y_unit
    scaled = rbfjax.train(rbfjax.init(KEY, x, y, 8), x, y, steps=60)
    plain = rbfjax.train(start, X, Y, steps=60)
    np.testing.assert_allclose(scaled.history[:10] / y_unit**2, plain.history[:10], rtol=0.02)


def test_joint_descent_on_standardized_data_is_plain_optax(x64):
    x, y = (X - X.mean(0)) / X.std(0), Y / Y.std()
    network = rbfjax.Network(rbfjax.make_basis(x[:5], np.ones(5)), np.full(5, 0.1), np.zeros(()))
    fit = rbfjax.train(network, x, y, optax.sgd(0.1), 3, solve=False, ridge=0, record_paths=True)
    gradient = jax.jit(jax.grad(losses.mse))
    for step in range(4):
        naive.assert_close(fit.center_paths[step], network.centers, 1e-12)
        assert fit.history[step] == pytest.approx(np.mean((naive.predict(network, x) - y) ** 2))
        network = jax.tree.map(lambda a, slope: a - 0.1 * np.asarray(slope), network, gradient(network, x, y))


def test_lbfgs_converges(start):
    fit = rbfjax.train(start, X, Y, optax.lbfgs(), 500, tolerance=1e-6)
    assert fit.stop == Stop.CONVERGED and fit.steps < 500
    assert error(fit.network) < 0.02 * error(start)


def test_only_the_chosen_parts_change(start):
    fit = rbfjax.train(start, X, Y, optax.adam(0.003), 30, learn="spreads")
    for part in "centers", "weights", "bias":
        np.testing.assert_array_equal(getattr(fit.network, part), getattr(start, part))
    assert error(fit.network, X) < error(start, X)


def test_early_stopping_returns_the_best_step():
    noisy = Y + np.random.default_rng(1).normal(size=120)
    network = rbfjax.init(KEY, X, noisy, 8)
    fit = rbfjax.train(network, X, noisy, validation_data=(FRESH, hills(FRESH)), patience=7)
    assert fit.stop == Stop.VALIDATION and fit.steps == fit.best_step + 7
    assert error(fit.network) == pytest.approx(np.nanmin(fit.validation_history), rel=1e-3)
    assert np.isnan(fit.history[fit.steps + 1 :]).all()


@pytest.mark.parametrize("batch_size", [16, 80])
def test_minibatches_learn(start, batch_size):
    fit = rbfjax.train(start, X, Y, optax.adam(0.02), 300, batch_size=batch_size)
    assert error(fit.network) < 0.5 * error(start)


def test_cross_entropy_learns_a_ring():
    labels = (np.linalg.norm(X - 0.5, axis=1) < 0.35).astype(int)
    network = rbfjax.init(KEY, X, np.eye(2)[labels], 8)
    fit = rbfjax.train(network, X, labels, loss="cross_entropy")
    assert fit.loss < 0.2 * losses.cross_entropy(network, X, labels)
    assert (
        np.mean(naive.predict(fit.network, FRESH).argmax(1) == (np.linalg.norm(FRESH - 0.5, axis=1) < 0.35))
        > 0.9
    )


def test_huber_shrugs_off_outliers(start):
    spoiled = Y + 30 * (np.arange(120) % 20 == 0)
    robust = rbfjax.train(start, X, spoiled, optax.adam(0.003), loss="huber", learn="weights")
    assert error(robust.network) < 0.05 * error(rbfjax.init(KEY, X, spoiled, 8))


def test_divergence_is_reported_and_spares_other_trials(start):
    def trial(rate):
        return rbfjax.train(start, X, Y, optax.adam(rate), 60)

    fits = jax.jit(jax.vmap(trial))(np.float32([0.05, 1e30, 1e3]))
    assert list(fits.diverged) == [False, True, True]
    assert np.isnan(fits.loss[1:]).all() and np.isnan(fits.network.weights[1:]).all()
    np.testing.assert_allclose(fits.history[0, :10], trial(0.05).history[:10], rtol=0.02)


def test_gradient_through_a_whole_trial(x64):
    def trial(log_ridge):
        settings = {"ridge": jnp.exp(log_ridge)}
        network = rbfjax.init(KEY, X, Y, 4, centers="sample", **settings)
        return losses.mse(
            rbfjax.train(network, X, Y, optax.sgd(0.3), 3, **settings).network, FRESH, hills(FRESH)
        )

    slope_at = jax.jit(jax.value_and_grad(trial))
    difference = (slope_at(-2 + 1e-5)[0] - slope_at(-2 - 1e-5)[0]) / 2e-5
    assert slope_at(-2.0)[1] == pytest.approx(float(difference), rel=1e-5)


def test_float32_stays_float32_in_64_bit_mode(start, x64):
    x, y = X.astype("f4"), Y.astype("f4")
    fit = jax.eval_shape(lambda: rbfjax.train(rbfjax.init(KEY, x, y, 8), x, y, batch_size=16, steps=2))
    assert {leaf.dtype for leaf in jax.tree.leaves(fit.network)} == {np.dtype("f4")}


def test_an_equal_optimizer_compiles_nothing(start, compilations):
    rbfjax.train(start, X, Y, steps=60)
    compilations.clear()
    rbfjax.train(dataclasses.replace(start), X, Y, optax.adam(0.05), 60)
    assert not compilations
    others = [optax.adam(0.05), optax.adam(0.04), optax.adam(0.05, b1=0.8), optax.adamw(0.05), optax.lbfgs()]
    others += [optax.adam(lambda _: 0.05) for _ in range(2)]
    assert len({StaticOptimizer(optimizer) for optimizer in others}) == len(others)


def test_minimize_reaches_a_goal_on_any_pytree(x64):
    def objective(p):
        return (1 - p["a"]) ** 2 + 100 * (p["b"] - p["a"] ** 2) ** 2

    descent = jax.jit(lambda p: minimize(objective, p, optax.lbfgs(), 100, goal=1e-12))({"a": -1.2, "b": 1.0})
    assert descent.stop == Stop.GOAL
    assert rosen(np.array([descent.params["a"], descent.params["b"]])) <= 1e-12
