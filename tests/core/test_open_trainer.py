"""Kernels, penalties and schedules of a researcher's own, fits that go on, and networks as layers."""

import os
import pickle
import signal
import threading
from functools import partial

import equinox
import flax.serialization
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.tree_util import Partial
from sklearn.linear_model import Lasso

import rbfjax
from rbfjax import Stop, kernels, losses
from rbfjax.batches import Blocks, Rows, dealt

KEY = jax.random.key(0)
X, FRESH = np.random.default_rng(0).uniform(-1, 1, (2, 200, 2))


def wave(x):
    return np.sin(3 * x[:, 0]) * x[:, 1]


Y = wave(X)


def rational(a, r2):
    return (1 + r2) ** -a


@pytest.fixture(scope="module")
def start():
    return rbfjax.init(KEY, X, Y, 8)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(kernels, "_REGISTERED", {})


def assert_same(a, b, tolerance=1e-6):
    jax.tree.map(partial(np.testing.assert_allclose, rtol=tolerance, atol=tolerance), a, b)


def test_a_kernels_shape_is_learned_and_saved(tmp_path):
    y = (1 + np.sum(X**2, axis=1) / 0.25) ** -2.5
    net = rbfjax.init(KEY, X, y, kernel=Partial(rational, 1.0), centers=np.zeros((1, 2)), spread=0.5)
    net = rbfjax.train(net, X, y, learn=("weights", "kernel")).network
    assert net.basis.kernel.profile.args[0] == pytest.approx(2.5, rel=0.01)
    with pytest.raises(ValueError, match=r"kernels\.register"):
        rbfjax.save(tmp_path / "net.rbf", net)
    for registered in Partial(rational, 1.0), rational:
        kernels.register("rational", registered)
        rbfjax.save(tmp_path / "net.rbf", net)
        np.testing.assert_array_equal(rbfjax.load(tmp_path / "net.rbf")(FRESH), net(FRESH))
    kernels._REGISTERED.clear()
    with pytest.raises(ValueError, match="Unknown kernel 'rational'"):
        rbfjax.load(tmp_path / "net.rbf")


def test_a_kernel_may_be_a_network_with_functions_among_its_leaves():
    class Profile(equinox.Module):
        rate: jax.Array
        shape: object

        def __call__(self, r2):
            return self.shape(-self.rate * r2)

    net = rbfjax.layer(KEY, 2, 3, kernel=Profile(jnp.float32(2), jax.nn.sigmoid))
    assert jax.grad(lambda net: net(X[0]))(net).basis.kernel.profile.rate != 0


def test_a_registered_kernel_is_swept():
    kernels.register("own", Partial(rational, 1.0), smooth=True)
    table = rbfjax.sweep(X, Y, {"n_centers": 8, "kernel": ["own", "inverse_quadratic"]}, folds=2).table
    assert_same(*(scores.to_numpy() for _, scores in table.groupby("kernel").score), 1e-4)
    with pytest.raises(ValueError, match="built-in"):
        kernels.register("Gaussian", rational)


def test_a_kernel_without_parameters_has_none_to_learn(start):
    with pytest.raises(ValueError, match="no parameters"):
        rbfjax.train(start, X, Y, learn="kernel")


def test_a_penalty_on_the_centers_keeps_the_solve_and_stays_out_of_validation(start):
    def penalty(network):
        return 1e-3 * jnp.mean(network.centers**2)

    held = FRESH, wave(FRESH)
    fit = rbfjax.train(start, X, Y, steps=40, penalty=penalty, validation_data=held)
    assert_same(fit.network(X), rbfjax.ridge.solve_weights(fit.network.basis, X, Y)(X), 1e-3)
    assert_same(fit.loss / (losses.mse(fit.network, X, Y, ridge=1e-4) + penalty(fit.network)), 1, 1e-3)
    assert fit.validation_history[fit.best_step] == pytest.approx(
        float(losses.mse(fit.network, *held)), rel=1e-3
    )
    summed = rbfjax.train(
        start, X, Y, steps=40, loss=lambda net, *rest: losses.mse(net, *rest) + penalty(net)
    )
    assert_same(summed.history, fit.history, 1e-4)


def test_a_penalty_on_the_weights_enters_their_solve(x64):
    start = rbfjax.init(KEY, X, Y, 8, overlap=1.0)
    options = {"learn": "weights", "ridge": 0, "penalty": lambda net: 0.01 * jnp.sum(abs(net.weights))}
    lasso = Lasso(0.005, tol=1e-12, max_iter=99999).fit(np.asarray(start.basis(X)), Y)
    assert_same(rbfjax.train(start, X, Y, **options).network.weights, lasso.coef_, 2e-3)


def test_the_metric_finds_the_features_that_matter():
    net = rbfjax.init(KEY, X, np.sin(3 * X[:, 0]), 8, layout="shared")
    spreads = rbfjax.train(net, X, np.sin(3 * X[:, 0]), steps=60, learn=("metric", "weights")).network.spreads
    assert spreads.shape == (1, 2) and spreads[0, 1] > 5 * spreads[0, 0]


@pytest.mark.parametrize(
    "options",
    [
        {"record_paths": True},
        {
            "optimizer": optax.adam(optax.cosine_decay_schedule(0.05, 20)),
            "batch_size": 80,
            "key": jax.random.key(3),
        },
        {"loss": losses.quantile(0.8), "validation_data": (FRESH, wave(FRESH)), "patience": 99},
    ],
    ids=["plain", "minibatches", "reweighted"],
)
def test_training_goes_on_as_if_never_stopped(start, options):
    whole, first = (rbfjax.train(start, X, Y, steps=steps, **options) for steps in (20, 7))
    resumed = rbfjax.train(first, X, Y, steps=13, validation_data=options.get("validation_data"))
    assert_same(resumed[:-1], whole[:-1])


def test_it_goes_on_under_jit_and_after_an_early_stop(start):
    whole = rbfjax.train(start, X, Y, steps=20)
    first = rbfjax.train(start, X, Y, steps=10, stop_after=7)
    for resumed in (
        rbfjax.train(first, X, Y, steps=13),
        jax.jit(lambda f: rbfjax.train(f, X, Y, steps=13))(first),
    ):
        assert_same(resumed.history[:21], whole.history, 1e-4)
        assert resumed.steps == 20 and np.isnan(resumed.history[21:]).all()


def test_it_goes_on_from_a_file_and_asks_for_the_code_that_a_file_lacks(start, tmp_path):
    whole, first = (rbfjax.train(start, X, Y, optax.adam(0.04), steps) for steps in (20, 7))
    rbfjax.save(tmp_path / "fit.rbf", first)
    for loaded in rbfjax.load(tmp_path / "fit.rbf"), pickle.loads(pickle.dumps(first)):
        with pytest.raises(ValueError, match="pass its optimizer again"):
            rbfjax.train(loaded, X, Y, steps=13)
        assert_same(rbfjax.train(loaded, X, Y, optax.adam(0.04), 13)[:-1], whole[:-1])
    with pytest.raises(ValueError, match=r"fit\.network"):
        rbfjax.train(first, X, Y, optax.sgd(0.1))


def test_going_on_with_other_targets_fits_those(start):
    fit = rbfjax.train(rbfjax.train(start, X, Y, steps=20), X, Y + 10 * X[:, 0] ** 5, steps=20)
    assert fit.best_step > 20


def test_progress_is_reported_and_ctrl_c_is_answered(start):
    calls = []
    rbfjax.train(start, X, Y, steps=600, progress=lambda *call: calls.append(call))
    assert len(calls) > 2 and calls == sorted(calls) and calls[-1] == (600, 600)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        rbfjax.train(start, X, Y, steps=10**9)


@jax.jit
def visits(weight, seed):
    rows = Rows(jnp.arange(len(weight)), weight, weight)
    return Blocks.of(dealt(rows, seed)).fold(
        lambda x, _, weight: jnp.zeros_like(rows.weight).at[x].add(weight)
    )


@given(n=st.integers(1, 3000), seed=st.integers(0, 2**31))
def test_blocks_hold_each_row_once(n, seed):
    weight = np.float32(np.arange(3000) < n)
    np.testing.assert_array_equal(visits(weight, np.uint32(seed)), weight)


def test_batches_that_grow_learn_from_sorted_rows_and_end_on_all():
    x = np.random.default_rng(1).uniform(-1, 1, (3000, 2))
    x = x[np.argsort(x[:, 0])]
    start = rbfjax.init(KEY, x, wave(x), 8)
    fit = rbfjax.train(start, x, wave(x), steps=60, batch_size=optax.linear_schedule(512, 3000, 50))
    assert losses.mse(fit.network, FRESH, wave(FRESH)) < 0.1 * losses.mse(start, FRESH, wave(FRESH))
    assert fit.history[-1] == pytest.approx(float(losses.mse(fit.network, x, wave(x), ridge=1e-4)), rel=0.01)


def test_many_narrow_units_descend_from_the_first_step():
    x = np.stack(np.meshgrid(*[np.linspace(0, 1, 48)] * 2), axis=-1).reshape(-1, 2)
    y = np.sin(40 * x[:, 0] * x[:, 1]) + (np.hypot(*(x - 0.5).T) < 0.3)
    fit = rbfjax.train(rbfjax.init(KEY, x, y, 400, layout="rotated"), x, y, steps=3)
    assert fit.stop == Stop.STEPS and fit.best_step == 3


@pytest.mark.parametrize(("d", "outputs"), [(1, None), (3, 2)])
def test_a_layer_has_one_rule_for_axes(d, outputs):
    net, x = rbfjax.layer(KEY, d, 5, outputs), np.random.default_rng(0).normal(size=(4, 6, d))
    rows = rbfjax.predict(net, x.reshape(-1, d))
    for found in net(x), jax.vmap(jax.vmap(net))(x), jax.jit(net)(x):
        assert_same(found, rows.reshape(4, 6, *rows.shape[1:]))
    assert_same(jax.vmap(net.basis)(x[0]), rbfjax.activations(net.basis, x[0]))
    assert jax.jacrev(net)(x[0, 0]).shape == (*rows.shape[1:], d)
    with pytest.raises(ValueError, match="last axis"):
        net(np.zeros(4))


def test_activations_map_over_points(start):
    assert_same(jax.vmap(partial(rbfjax.activations, start.basis))(X), rbfjax.activations(start.basis, X))


def test_equinox_and_flax_serialize_a_network(tmp_path):
    saved, blank = (rbfjax.layer(jax.random.key(a), 2, 4, 3, Partial(rational, float(a))) for a in (1, 2))
    equinox.tree_serialise_leaves(tmp_path / "net.eqx", saved)
    np.testing.assert_array_equal(equinox.tree_deserialise_leaves(tmp_path / "net.eqx", blank)(X), saved(X))
    restored = flax.serialization.from_bytes({"head": blank}, flax.serialization.to_bytes({"head": saved}))
    np.testing.assert_array_equal(restored["head"](X), saved(X))


def test_a_loaded_network_is_jitted_in_either_precision():
    with jax.enable_x64():
        networks = jax.device_get((rbfjax.layer(KEY, 2, 3), rbfjax.mlp.init(KEY, (2, 3, 1))))
    single = [jax.jit(network)(X) for network in networks]
    with jax.enable_x64():
        assert_same([jax.jit(network)(X) for network in networks], single, 1e-5)
