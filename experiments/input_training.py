"""An input-training network rebuilds a circle and meat spectra, and feeds an RBF model of their fat.

python -m experiments input_training    (1 min)
"""

from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression

from experiments.compressing import N_TRAIN, SEEDS, compare, meat_spectra, pca
from experiments.results import Result
from rbfjax.neural import Compression, input_training, latent_rbf

N_COMPONENTS = 3


def _fat(models: dict[int, list[Compression]]) -> dict[str, Any]:
    (x, fresh), (y, truth) = (np.split(array, [N_TRAIN]) for array in meat_spectra())

    def rmse(predicted: np.ndarray) -> float:
        return np.sqrt(np.mean((predicted - truth) ** 2))

    front_ends, scores = zip(SEEDS, models[N_COMPONENTS], strict=True), pca(x, N_COMPONENTS).transform
    network = [rmse(latent_rbf(front, x, y, random_state=seed).predict(fresh)) for seed, front in front_ends]
    linear = rmse(LinearRegression().fit(scores(x), y).predict(scores(fresh)))
    return {"fat": {"components": N_COMPONENTS, "network": network, "pca": linear}}


def run() -> Result:
    return compare(input_training, _fat)
