import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.gaussian_process.kernels import Matern

from rbfjax import kernels
from tests.core.naive import PROFILES

RADII = np.array([0, 1e-9, 1e-4, 0.3, 0.99, 1.0, 2.5, 30.0])

# The Laplacian at the center in two dimensions, from each profile's series.
LAPLACIANS = {
    "gaussian": -4,
    "multiquadric": 2,
    "inverse_multiquadric": -2,
    "inverse_quadratic": -4,
    "cubic": 0,
    "quintic": 0,
    "matern32": -6,
    "matern52": -10 / 3,
    "wendland": -40,
}


@pytest.mark.parametrize("name", kernels.KERNELS)
def test_values_match_the_definitions(name, x64):
    kernel = kernels.get(name)
    np.testing.assert_allclose(jax.jit(kernel)(RADII**2), PROFILES[name](RADII), rtol=1e-12, atol=1e-14)
    assert np.isnan(jax.jit(kernel)(RADII * np.nan)).all()
    if kernel.log_profile:
        np.testing.assert_allclose(np.exp(jax.jit(kernel.log_profile)(RADII**2)), PROFILES[name](RADII))


@pytest.mark.parametrize(("name", "nu"), [("matern32", 1.5), ("matern52", 2.5)])
def test_matern_matches_scikit_learn(name, nu, x64):
    np.testing.assert_allclose(
        jax.jit(kernels.get(name))(RADII**2), Matern(nu=nu)(RADII[:, None], [[0]])[:, 0]
    )


@pytest.mark.parametrize("name", kernels.KERNELS)
def test_derivatives_at_and_near_a_center(name):
    def surface(point):
        return kernels.get(name)(jnp.sum(point**2))

    derivatives = jax.jit(jax.vmap(lambda point: (jax.grad(surface)(point), jax.hessian(surface)(point))))
    gradients, hessians = derivatives(np.float32([[0, 0], [1e-12, 0], [1e-7, 1e-7], [3e-4, 3e-4]]))
    assert np.isfinite(hessians).all()
    np.testing.assert_array_equal(gradients[0], 0)
    if name in LAPLACIANS:
        laplacians = np.trace(hessians, axis1=1, axis2=2)
        np.testing.assert_allclose(laplacians[0], LAPLACIANS[name], rtol=1e-6)
        np.testing.assert_allclose(laplacians, LAPLACIANS[name], rtol=3e-3, atol=5e-3)


def test_names_and_functions():
    assert kernels.get("Thin-plate spline") is kernels.thin_plate
    exponential = kernels.get(kernels.of_radius(lambda r: jnp.exp(-r)))
    np.testing.assert_allclose(jax.jit(exponential)(np.float32([0, 4])), np.exp([0, -2]), rtol=1e-6)
    with pytest.raises(ValueError, match=r"Unknown kernel.*gaussian"):
        kernels.get("gauss")


@pytest.mark.parametrize("name", kernels.KERNELS)
def test_numpy_input_is_computed_by_numpy(name):
    kernel, r2 = kernels.get(name), np.array([0.0, 0.3, 2.0], np.float32)
    assert type(kernel(r2)) is np.ndarray and kernel(r2).dtype == np.float32
    np.testing.assert_allclose(kernel(r2), jax.jit(kernel)(r2), rtol=1e-5)
    assert pickle.loads(pickle.dumps(kernel)) is kernel
