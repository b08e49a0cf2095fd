import jax
import numpy as np
import pytest
from scipy.stats import spearmanr

from rbfjax.neural import autoassociative, input_training, latent_rbf

RNG = np.random.default_rng(0)
STATE = RNG.uniform(-1, 1, 256)
CLEAN = np.column_stack([STATE, 10 * STATE**2, np.sin(2 * STATE), 300 + np.exp(STATE), np.cos(3 * STATE)])
SCALE = CLEAN.std(axis=0)
X, FRESH = np.split(CLEAN + 0.03 * SCALE * RNG.normal(size=CLEAN.shape), 2)
TRUTH = CLEAN[128:]


def error(rows):
    return np.sqrt(np.mean(((rows - TRUTH) / SCALE) ** 2))


@pytest.fixture(scope="module")
def models():
    return {method: method(X, 1, 6) for method in (autoassociative, input_training)}


@pytest.fixture(params=[autoassociative, input_training])
def model(request, models):
    return models[request.param]


def test_new_rows_come_back_with_less_noise(model):
    latents = model.encode(FRESH)
    assert abs(spearmanr(latents[:, 0], STATE[128:]).statistic) > 0.99
    assert error(model.decode(latents)) < 0.8 * error(FRESH)


def test_a_missing_sensor_is_estimated(model):
    assert error(model.predict(np.where(np.arange(5) == 1, np.nan, FRESH))) < error(FRESH)
    with pytest.raises(ValueError, match="Row 0 of x has too many gaps"):
        model.predict(np.full((1, 5), np.nan))


def test_a_faulty_sensor_is_found_and_replaced(model):
    faults = np.arange(128)[:, None] % 8 == np.arange(5)
    readings = FRESH + faults * SCALE
    assert np.mean((model.find_faults(readings) == faults).all(axis=1)) > 0.97
    assert error(model.filter(readings)) < 0.3 * error(model.predict(readings))


def test_placing_finds_the_minimum_that_brute_force_finds(models):
    model, scale = models[input_training], X.std(axis=0)
    curve = model.decode(np.linspace(model.search.anchors.min(), model.search.anchors.max(), 6000))
    brute = np.min(np.sum(((FRESH[:, None] - curve) / scale) ** 2, axis=2), axis=1)
    assert (np.sum(((model.predict(FRESH) - FRESH) / scale) ** 2, axis=1) <= brute + 1e-9).all()


def test_an_rbf_network_on_the_latent_inputs_and_its_slopes(models, x64):
    model = latent_rbf(models[input_training], X, np.sin(4 * STATE[:128]), 6, ridge=0.003, n_starts=1)
    assert np.sqrt(np.mean((model.predict(FRESH) - np.sin(4 * STATE[128:])) ** 2)) < 0.06
    up, down = np.split(model.predict(FRESH[0] + 1e-3 * np.r_[np.eye(5), -np.eye(5)]), 2)
    np.testing.assert_allclose(jax.jit(jax.grad(model.pure_form()))(FRESH[0]), (up - down) / 2e-3, atol=2e-3)


@pytest.mark.parametrize("method", [autoassociative, input_training])
def test_too_many_components_are_refused(method):
    with pytest.raises(ValueError, match="5 columns"):
        method(X, 5)
