"""The regressor takes the trainer's losses, optimizers and ridge, and tables from a file."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import optax
import pytest
from scipy import stats

import rbfjax
from rbfjax import losses
from rbfjax.estimators import RBFRegressor, ensemble, rbf, table

RNG = np.random.default_rng(0)
X, FRESH = RNG.uniform(-1, 1, (2, 1500, 3))
NOISE = RNG.normal(size=len(X))


def wave(x):
    return np.sin(3 * x[:, 0]) * x[:, 1]


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def fitted(y, **settings):
    return RBFRegressor(n_members=2, **settings).fit(X, y)


@pytest.mark.parametrize(("level", "size"), [(0, 1e-5), (1e9, 1)])
def test_huber_withstands_outliers_in_any_units(level, size):
    y = wave(X) + 0.1 * NOISE + 30 * (np.arange(len(X)) % 20 == 0)
    assert rmse((fitted(level + size * y, loss="huber").predict(FRESH) - level) / size, wave(FRESH)) < 0.06


def test_a_quantile_follows_the_noise(tmp_path):
    model = fitted(wave(X) + (0.2 + 0.1 * X[:, 2]) * NOISE, loss=losses.quantile(0.9))
    below = stats.norm.cdf(model.predict(FRESH), wave(FRESH), 0.2 + 0.1 * FRESH[:, 2])
    assert below.mean() == pytest.approx(0.9, abs=0.03)
    rbfjax.save(tmp_path / "model.rbf", model)
    assert rbfjax.load(tmp_path / "model.rbf").loss.level == 0.9


def test_counts_get_their_rates_and_intervals():
    rng = np.random.default_rng(1)
    model = fitted(rng.poisson(3 * np.exp(2 * wave(X))), loss="poisson")
    rates, (lower, upper) = 3 * np.exp(2 * wave(FRESH)), model.predict_interval(FRESH)
    assert rmse(np.log(model.predict(FRESH)), np.log(rates)) < 0.2
    new = rng.poisson(rates)
    assert np.mean((lower <= new) & (new <= upper)) == pytest.approx(0.95, abs=0.03)
    with pytest.raises(ValueError, match="Poisson"):
        fitted(wave(X), loss="poisson")


def test_learned_noise_lets_the_quiet_rows_count_for_more():
    y = wave(X) + np.where(X[:, 2] > 0, 1, 0.02) * NOISE
    quiet = FRESH[FRESH[:, 2] < -0.2]
    errors = [rmse(fitted(y, loss=loss).predict(quiet), wave(quiet)) for loss in ("gaussian", "mse")]
    assert errors[0] < 0.5 * errors[1]


def test_the_optimizer_and_the_ridge_are_used_and_a_file_leaves_out_the_code(tmp_path):
    still, moving = (fitted(wave(X), n_centers=20, optimizer=optax.adam(rate)) for rate in (0.0, 0.03))
    assert rmse(moving.predict(FRESH), wave(FRESH)) < 0.3 * rmse(still.predict(FRESH), wave(FRESH))
    assert fitted(wave(X), ridge=1e9).score(FRESH, wave(FRESH)) < 0.1
    rbfjax.save(tmp_path / "model.rbf", moving)
    np.testing.assert_array_equal(rbfjax.load(tmp_path / "model.rbf").predict(FRESH), moving.predict(FRESH))
    assert moving.optimizer is not None


def test_a_memory_mapped_table_is_never_held_whole(tmp_path, monkeypatch):
    for module in ensemble, rbf:
        monkeypatch.setattr(module, "MEMBER_ROWS", 2000)
    monkeypatch.setattr(rbf, "cores", lambda: 1)
    monkeypatch.setattr(ensemble, "cores", lambda: 1)
    monkeypatch.setattr("rbfjax.estimators.fine._PATCH_ROWS", 200)
    monkeypatch.setattr(table, "_BLOCK_NUMBERS", 2**16)
    x = np.random.default_rng(2).uniform(-1, 1, (200_000, 30))
    x[7] = x[3]
    np.save(tmp_path / "x.npy", x)
    x, y, model = np.load(tmp_path / "x.npy", mmap_mode="r"), wave(x), RBFRegressor(n_members=1, steps=3)
    model.fit(x[:4001], y[:4001])
    monkeypatch.setattr("rbfjax.data.repeats._SURVEYED_ROWS", 2000)
    tracemalloc.start()
    model.fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes


def test_a_memory_mapped_table_on_two_devices_gives_the_same_model(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", X)
    script = """
import jax, numpy as np
from rbfjax.estimators import RBFRegressor, ensemble, rbf
ensemble.MEMBER_ROWS = rbf.MEMBER_ROWS = 500
used, fit_member = set(), ensemble.fit_member
ensemble.fit_member = lambda *given: used.add(jax.default_device.value) or fit_member(*given)
x = np.load("x.npy", mmap_mode="r")
np.save("found.npy", RBFRegressor().fit(x, np.sin(3 * x[:, 0]) * x[:, 1]).predict(x))
assert len(used) == 2
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    monkeypatch.setattr(ensemble, "MEMBER_ROWS", 500)
    held = RBFRegressor().fit(X, wave(X))
    np.testing.assert_allclose(np.load(tmp_path / "found.npy"), held.predict(X), atol=1e-6)
