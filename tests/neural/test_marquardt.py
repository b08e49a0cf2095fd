import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy.optimize import least_squares

import rbfjax
from rbfjax import mlp
from rbfjax._runtime import tiling
from rbfjax.mlp import MLP
from rbfjax.training import Damping, Stop, levenberg_marquardt

pytestmark = pytest.mark.usefixtures("x64")

T = np.linspace(0, 2, 30)
NOISY = 2 * np.exp(-3 * T) + 0.05 * np.random.default_rng(0).normal(size=30)


def decay(p, t):
    return p["size"] * jnp.exp(-p["rate"] * t)


def network(rng, d, hidden, outputs):
    weights = rng.normal(size=(d, hidden)), rng.normal(size=(hidden, outputs))
    return MLP(weights, (rng.normal(size=hidden), np.zeros(outputs)), None, ("tanh", "linear"))


def test_a_step_over_tiles_is_the_dense_formula(monkeypatch):
    monkeypatch.setattr(tiling, "CPU_TILE", 1)
    rng = np.random.default_rng(0)
    start, x, y, weight = (
        network(rng, 3, 4, 2),
        rng.normal(size=(41, 3)),
        rng.normal(size=(41, 2)),
        rng.random(41),
    )
    fit = levenberg_marquardt(start, x, y, 1, ridge=0.7, sample_weight=weight, damping=Damping(2.0))

    def residuals(p):
        first, second, hidden, level = np.split(p, [12, 20, 24])
        errors = np.tanh(x @ first.reshape(3, 4) + hidden) @ second.reshape(4, 2) + level - y
        return np.r_[(errors * weight[:, None] ** 0.5).ravel(), 0.7**0.5 * p[:20]]

    p = np.concatenate(jax.tree.leaves(start), axis=None)
    jacobian = np.transpose([residuals(p + 1e-20j * unit).imag * 1e20 for unit in np.eye(len(p))])
    gram = jacobian.T @ jacobian
    expected = p - np.linalg.solve(
        gram + 2 * np.diag(gram).mean() * np.eye(len(p)), jacobian.T @ residuals(p)
    )
    np.testing.assert_allclose(ravel_pytree(fit.network)[0], expected, atol=1e-10)
    np.testing.assert_allclose(fit.loss, np.sum(residuals(expected) ** 2) / (2 * weight.sum()))
    assert fit.stop == Stop.STEPS


@pytest.mark.parametrize("scale", [1.0, 1e-9, 1e9])
def test_any_pytree_reaches_scipys_minimum_in_any_units(scale):
    expected = least_squares(lambda p: p[0] * np.exp(-p[1] * T) - NOISY, [1, 1], xtol=1e-14, ftol=1e-14).x
    fit = levenberg_marquardt({"size": scale, "rate": 1.0}, T, scale * NOISY, outputs=decay)
    np.testing.assert_allclose([fit.network["size"] / scale, fit.network["rate"]], expected, rtol=1e-5)
    assert fit.stop == Stop.CONVERGED


def test_the_goal_stops_the_first_step_that_meets_it():
    fit = levenberg_marquardt({"size": 1.0, "rate": 1.0}, T, NOISY, goal=0.01, outputs=decay)
    history, steps = np.asarray(fit.history), int(fit.steps)
    assert fit.reason == "reached the goal"
    assert history[steps] <= 0.01 < history[steps - 1]


def test_a_start_that_is_not_finite_is_reported():
    fit = levenberg_marquardt({"size": 1.0, "rate": -1e3}, T, NOISY, outputs=decay)
    assert fit.diverged
    assert np.isnan([fit.loss, fit.network["size"]]).all()


def test_an_rbf_network_recovers_its_teacher_far_from_the_origin():
    x = 1e6 + 1e3 * np.random.default_rng(0).uniform(-2, 2, (100, 2))
    centers = 1e6 + np.array([[-1e3, 0], [1e3, 500]])
    y = 1e-6 * (np.exp(-np.sum((x[:, None] - centers) ** 2, axis=2) / 800**2) @ [1, -2] + 3)
    start = rbfjax.Network(
        rbfjax.Basis(centers + 200, np.full((2, 1), 7.0)), np.array([1e-6, -1e-6]), np.zeros(())
    )
    found = levenberg_marquardt(start, x, y, 100).network
    np.testing.assert_allclose(found.centers, centers, atol=1e-3)
    np.testing.assert_allclose(found.spreads, 800, rtol=1e-6)


def test_memory_does_not_grow_with_rows_times_weights():
    start, n = network(np.random.default_rng(0), 2, 100, 1), 500_000
    rows = jax.ShapeDtypeStruct((n, 2), float), jax.ShapeDtypeStruct((n,), float)
    program = jax.jit(lambda x, y: levenberg_marquardt(start, x, y, 5).loss).lower(*rows).compile()
    assert program.memory_analysis().temp_size_in_bytes < 0.1 * (8 * n * 401)


def test_a_million_weights_are_refused_with_an_alternative():
    huge = dataclasses.replace(network(np.random.default_rng(0), 1, 1, 1), weights=(np.zeros((1000, 1000)),))
    with pytest.raises(ValueError, match=r"1,000,002 weights needs [\d,.]+ GB.*L-BFGS"):
        levenberg_marquardt(huge, T, NOISY)


@pytest.mark.parametrize("damping", [Damping(0.0), Damping(increase=1.0), Damping(decrease=-1.0)])
def test_a_schedule_that_would_never_end_is_refused(damping):
    with pytest.raises(ValueError, match="damping"):
        levenberg_marquardt({"size": 1.0, "rate": 1.0}, T, NOISY, outputs=decay, damping=damping)


def test_the_published_sigmoid_neuron():
    neuron = MLP((np.array([[0.25], [0.75]]),), (np.array([-0.75]),), None, ("sigmoid",))
    np.testing.assert_allclose(mlp.apply(neuron, np.array([1.0, 2.0])), 0.73105857863)
