"""An accelerator agrees with the CPU."""

import jax
import numpy as np
import pytest

import rbfjax

needs_gpu = pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")


def hills(n, seed):
    x = np.random.default_rng(seed).random((n, 2))
    return x, np.sin(3 * x[:, 0]) + np.cos(3 * x[:, 1])


@needs_gpu
@pytest.mark.parametrize("distances", ["exact", "product"])
def test_the_same_weights_predict_as_on_the_cpu(distances):
    (x, y), (fresh, _) = hills(120, 0), hills(200, 1)
    network = jax.device_get(rbfjax.init(jax.random.key(0), x, y, 20, ridge=0.01, distances=distances))
    on_gpu = rbfjax.predict(network, fresh)
    with jax.default_device(jax.devices("cpu")[0]):
        np.testing.assert_allclose(on_gpu, rbfjax.predict(network, fresh), atol=1e-5)


@needs_gpu
def test_a_sweep_repeats_and_agrees_with_the_cpu():
    grid = {"n_centers": [10, 20], "ridge": 0.01, "steps": [0, 5]}
    first, second, cpu = (
        rbfjax.sweep(*hills(120, 0), grid, devices=jax.devices(kind)).table["score"]
        for kind in ("gpu", "gpu", "cpu")
    )
    np.testing.assert_allclose(first, second, atol=1e-4)
    np.testing.assert_allclose(first, cpu, atol=1e-3)


@needs_gpu
def test_interpolation_keeps_double_precision():
    nodes = np.mgrid[:32, :32].reshape(2, -1).T.astype(float)
    values = nodes[:, 0] + np.random.default_rng(0).uniform(-0.1, 0.1, len(nodes))
    for _ in range(2):
        np.testing.assert_allclose(
            rbfjax.interpolate.RBFInterpolator(nodes, values)(nodes), values, atol=1e-8
        )


@needs_gpu
def test_a_large_offset_changes_nothing():
    steps = np.arange(30.0)[:, None]
    plain, shifted = (
        rbfjax.sweep(steps + offset, np.sin(steps[:, 0] / 5), {"n_centers": 8}).model.predict(steps + offset)
        for offset in (0, 1.7e9)
    )
    np.testing.assert_allclose(shifted, plain, atol=1e-5)
