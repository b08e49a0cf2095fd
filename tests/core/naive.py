"""Dense float64 NumPy versions of the core, written from the definitions."""

import numpy as np
from scipy.special import xlogy

PROFILES = {
    "gaussian": lambda r: np.exp(-(r**2)),
    "multiquadric": lambda r: np.hypot(1, r),
    "inverse_multiquadric": lambda r: 1 / np.hypot(1, r),
    "inverse_quadratic": lambda r: 1 / (1 + r**2),
    "linear": lambda r: r,
    "cubic": lambda r: r**3,
    "quintic": lambda r: r**5,
    "thin_plate": lambda r: xlogy(r**2, r),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
    "wendland": lambda r: np.where(r < 1, 1 - 10 * r**2 + 20 * r**3 - 15 * r**4 + 4 * r**5, 0),
}


def wide(array):
    return np.asarray(array, np.float64)


def activations(basis, x):
    scaled = (wide(x)[:, None] - wide(basis.centers)) / np.exp(wide(basis.log_spreads))
    if basis.shear is not None:
        scaled = scaled + np.einsum("mij,nmj->nmi", np.tril(wide(basis.shear), -1), scaled)
    hidden = PROFILES[basis.kernel.name](np.linalg.norm(scaled, axis=2))
    return hidden / hidden.sum(axis=1, keepdims=True) if basis.normalized else hidden


def predict(network, x):
    outputs = activations(network.basis, x) @ wide(network.weights)
    if network.linear is not None:
        outputs += (wide(x) - (0 if network.origin is None else wide(network.origin))) @ wide(network.linear)
    return outputs if network.bias is None else outputs + wide(network.bias)


def assert_close(actual, expected, tolerance):
    """Equal to within a share of the largest expected value."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.max(np.abs(expected)))
