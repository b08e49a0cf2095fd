"""scikit-learn's Gaussian process, as the experiment and the benchmark of surrogates set it up."""

from typing import Any

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor, kernels


def scikit_learn(inputs: int, kernel: str, *, noisy: bool = False, restarts: int = 0) -> Any:
    """The peer, with a length scale for each input, and with a noise term only where there is noise.

    From its default start and bounds it often ends on length scales near 0, and predicts a constant.
    """
    scales = np.full(inputs, 0.3), (0.05, 1e3)
    shape = kernels.RBF(*scales) if kernel == "gaussian" else kernels.Matern(*scales, nu=2.5)
    covariance = kernels.ConstantKernel() * shape
    covariance = covariance + kernels.WhiteKernel() if noisy else covariance
    return GaussianProcessRegressor(
        covariance, normalize_y=True, n_restarts_optimizer=restarts, random_state=0
    )
