import dataclasses
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import huber, log_softmax

import rbfjax
from rbfjax import Basis, Network, kernels, losses
from rbfjax._runtime import tiling, xla
from tests.core import naive

N, M, D = 523, 16, 5


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    """Several tiles, the last of them overlapping, at a size that tests can afford."""
    monkeypatch.setattr(tiling, "CPU_TILE", 2**11)


def problem(seed=0, *, shape=(M, 1), outputs=(), spread=2.0, offset=0.0, rotated=False, dtype="f4", **static):
    rng = np.random.default_rng(seed)

    def draw(*shape):
        return rng.normal(size=shape).astype(dtype)

    x = draw(N, D)
    x[M : 4 * M] = np.tile(x[:M], (3, 1)) + 0.3 * spread * draw(
        3 * M, D
    )  # Rows that narrow units respond to.
    x += offset
    log_spreads = (np.log(spread) + 0.2 * draw(*shape)).astype(dtype)
    basis = Basis(x[:M], log_spreads, 0.3 * draw(M, D, D) if rotated else None, **static)
    return (
        Network(basis, draw(M, *outputs), draw(*outputs), 0.1 * draw(D, *outputs), x[-1]),
        x,
        draw(N, *outputs),
    )


def dense_mse(network, x, y):
    """The loss by plain autodiff on the whole matrix of differences."""
    scaled = (x[:, None] - network.centers) / network.spreads
    hidden = network.basis.kernel(jnp.sum(scaled**2, axis=2))
    return jnp.mean(
        (hidden @ network.weights + network.bias + (x - network.origin) @ network.linear - y) ** 2
    )


def assert_trees_close(actual, expected, tolerance):
    jax.tree.map(lambda a, b: naive.assert_close(a, b, tolerance), actual, expected)


@pytest.mark.parametrize("name", kernels.KERNELS)
def test_every_kernel_matches_the_dense_version(name):
    network, x, _ = problem(kernel=kernels.get(name))
    naive.assert_close(rbfjax.predict(network, x), naive.predict(network, x), 1e-5)


@pytest.mark.parametrize(
    "layout",
    [
        {"shape": (1, 1), "outputs": (1,)},
        {"shape": (1, D), "outputs": (3,)},
        {"shape": (M, D), "normalized": True},
        {"shape": (M, D), "rotated": True},
    ],
    ids=str,
)
@given(seed=st.integers(0, 999), spread=st.floats(-3, 1), offset=st.sampled_from([0.0, 1000.0]))
def test_float32_is_accurate_at_any_spread_and_offset(layout, seed, spread, offset):
    spread = 10 ** (max(spread, -0.3) if layout.get("normalized") else spread)
    network, x, _ = problem(seed, spread=spread, offset=offset, **layout)
    naive.assert_close(rbfjax.predict(network, x), naive.predict(network, x), 1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"shape": (M, D), "kernel": kernels.matern32}, {"outputs": (2,)}], ids=str
)
def test_gradients_match_plain_autodiff_in_float64(options):
    fast, dense = (jax.jit(jax.value_and_grad(loss, (0, 1, 2))) for loss in (losses.mse, dense_mse))
    for spread, offset in [(2.0, 0.0), (0.5, 1000.0), (0.01, 0.0)]:
        case = problem(spread=spread, offset=offset, **options)
        with jax.enable_x64():
            expected = jax.device_get(dense(*jax.tree.map(naive.wide, case)))
        assert_trees_close(fast(*case), expected, 1e-4)


def odd_problem(n, d, spread, outputs=(), distances="auto"):
    """67 units, which fill no whole number of vectors."""
    draw = np.random.default_rng(d).standard_normal
    x, y, linear = draw((n, d), "f4"), draw((n, *outputs), "f4"), draw((d, *outputs), "f4")
    basis = Basis(x[:67], np.full((67, 1), np.log(spread), "f4"), distances=distances)
    return Network(basis, y[:67], y[0], linear, x[1]), x, y


def dense_gradient(case):
    with jax.enable_x64():
        return jax.device_get(jax.jit(jax.grad(dense_mse, (0, 1)))(*jax.tree.map(naive.wide, case)))


@pytest.mark.parametrize(
    "options",
    [(2, 1.0), (2, 0.02), (12, 3.0), (3, 1.0, (3,), "product"), (12, 3.0, (9,), "product")],
    ids=str,
)
def test_large_tiles_take_other_forms_with_the_same_values(options, monkeypatch):
    monkeypatch.undo()
    case = odd_problem(2100, *options)
    naive.assert_close(rbfjax.predict(*case[:2]), naive.predict(*case[:2]), 1e-5)
    assert_trees_close(jax.jit(jax.grad(losses.mse, (0, 1)))(*case), dense_gradient(case), 1e-4)


def test_a_program_for_one_core_has_the_same_values_and_a_trace_of_its_own():
    case, gradient = odd_problem(99, 3, 1.0, distances="product"), jax.jit(jax.grad(losses.mse, (0, 1)))
    alone = jax.jit(lambda *case: xla.on_one_core(gradient, *case))
    assert_trees_close(alone(*case), dense_gradient(case), 1e-4)
    assert ["shift_left" in f.lower(*case).as_text() for f in (alone, gradient)] == [True, False]


def test_forward_mode_and_second_derivatives(x64):
    network, x, y = problem(dtype="f8", distances="product")
    direction = problem(1, dtype="f8", distances="product")[0]

    def derivatives(loss):
        at = jax.tree_util.Partial(loss, x=x, y=y)
        return jax.jvp(at, (network,), (direction,)), jax.jvp(jax.grad(at), (network,), (direction,))

    assert_trees_close(*(jax.jit(derivatives, static_argnums=0)(f) for f in (losses.mse, dense_mse)), 1e-10)


def test_gradient_of_predict_in_the_inputs_matches_differences(x64):
    network, x, _ = problem(dtype="f8")
    slopes = jax.jit(jax.grad(lambda x: rbfjax.predict(network, x).sum()))(x)
    step = 1e-6 * np.eye(D)[2]
    naive.assert_close(
        slopes[:, 2], (naive.predict(network, x + step) - naive.predict(network, x - step)) / 2e-6, 1e-7
    )


def test_mapped_equals_looped_when_only_one_trial_is_narrow():
    cases = [problem(0), problem(1, spread=0.01)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *cases)
    for (network, x, _), outputs in zip(cases, jax.jit(jax.vmap(rbfjax.predict))(*stacked[:2]), strict=True):
        naive.assert_close(outputs, naive.predict(network, x), 1e-5)


def test_losses_match_their_definitions():
    network, x, y = problem(outputs=(3,))
    weight, labels = np.arange(N) % 4, np.arange(N) % 3
    outputs = naive.predict(network, x)
    penalty = 0.7 * (np.sum(network.weights**2) + np.sum(network.linear**2)) / 3 / weight.sum()
    for actual, errors in [
        (losses.mse(network, x, y, weight, 0.7), np.mean((outputs - y) ** 2, axis=1)),
        (losses.huber(network, x, y, weight, 0.7, delta=0.5), huber(0.5, outputs - y).mean(axis=1)),
        (losses.cross_entropy(network, x, labels, weight, 0.7), -log_softmax(outputs, 1)[range(N), labels]),
    ]:
        assert actual == pytest.approx(np.average(errors, weights=weight) + penalty, rel=1e-5)
    assert np.isnan(losses.cross_entropy(network, x, labels + 1, weight, 0.7))


def test_shapes_never_broadcast_by_mistake():
    network, x, y = problem()
    assert losses.mse(network, x[:9], y[:9, None]) == pytest.approx(losses.mse(network, x[:9], y[:9]))
    assert rbfjax.predict(network, x[0]).shape == ()
    assert rbfjax.predict(network, x[:0]).shape == (0,)
    for bad_x, bad_y in [(x, np.stack([y, y], 1)), (x, y[1:]), (x[:, :1], y)]:
        with pytest.raises(AssertionError):
            losses.mse(network, bad_x, bad_y)


def test_bytes_act_as_numbers():
    basis, x = rbfjax.make_basis(np.uint8([[10], [200]]), 100), np.uint8([0, 255])
    naive.assert_close(rbfjax.activations(basis, x), naive.activations(basis, x[:, None]), 1e-6)


@pytest.mark.parametrize("kernel", ["gaussian", "matern52"])
def test_normalized_units_follow_the_nearest_center_far_away(kernel):
    basis = rbfjax.make_basis(np.arange(3.0), 0.01, kernel, normalized=True)
    np.testing.assert_allclose(rbfjax.activations(basis, np.array([-50.0, 50.0])), [[1, 0, 0], [0, 0, 1]])


def test_masked_units_play_no_part():
    network, x, _ = problem()
    masked = dataclasses.replace(
        network, basis=dataclasses.replace(network.basis, mask=1.0 * (np.arange(M) < 9))
    )
    silenced = dataclasses.replace(network, weights=network.weights * (np.arange(M) < 9))
    naive.assert_close(rbfjax.predict(masked, x), naive.predict(silenced, x), 1e-5)


def test_a_gradient_over_a_million_rows_needs_little_memory(monkeypatch):
    monkeypatch.undo()
    x, y = jax.ShapeDtypeStruct((10**6, 16), "f4"), jax.ShapeDtypeStruct((10**6,), "f4")
    network = Network(Basis(np.ones((1024, 16), "f4"), np.ones((1024, 1), "f4")), np.ones(1024, "f4"))
    lowered = jax.jit(jax.value_and_grad(losses.mse)).lower(network, x, y)
    assert lowered.compile().memory_analysis().temp_size_in_bytes < 100e6
    products = re.findall(r"dot_general .*", lowered.as_text())
    assert products and all("HIGHEST" in product for product in products)


def test_importing_is_light_and_changes_no_setting():
    code = """
import sys, jax
before = dict(jax.config.values)
import rbfjax
rbfjax.init, rbfjax.train, rbfjax.predict, rbfjax.losses
assert all(jax.config.values[name] == value for name, value in before.items())
assert not {"pandas", "sklearn", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
