"""An input-training network rebuilds a circle and meat spectra, and feeds an RBF model of their fat.

python -m experiments input_training    (1 min)
"""

import dataclasses
from typing import Any

import numpy as np
from sklearn.linear_model import LinearRegression

from experiments.compressing import N_TRAIN, compare, meat_spectra, pca
from experiments.results import Result
from experiments.trials import run_trials, seed_of
from rbfjax.neural import input_training, latent_rbf

N_COMPONENTS = 3
FAT_SEEDS = range(20)  # One seed's error can be three times another's, so only their mean is claimed.


def _fat_errors() -> tuple[list[float], float]:
    """The error of the network for each seed, and of regression on principal components."""
    (x, fresh), (y, truth) = (np.split(array, [N_TRAIN]) for array in meat_spectra())

    def rmse(predicted: np.ndarray) -> float:
        return np.sqrt(np.mean((predicted - truth) ** 2))

    def trial(key: Any) -> dict[str, float]:
        seed = seed_of(key)
        front_end = input_training(x, N_COMPONENTS, random_state=seed)
        return {"rmse": rmse(latent_rbf(front_end, x, y, random_state=seed).predict(fresh))}

    scores = pca(x, N_COMPONENTS).transform
    linear = rmse(LinearRegression().fit(scores(x), y).predict(scores(fresh)))
    return run_trials(trial, {}, FAT_SEEDS)["rmse"].tolist(), linear


def run() -> Result:
    result, (networks, linear) = compare(input_training), _fat_errors()
    fat = {"components": N_COMPONENTS, "network": np.mean(networks), "pca": linear}
    return dataclasses.replace(
        result,
        settings=result.settings | {"fat_seeds": FAT_SEEDS},
        numbers=result.numbers | {"fat": fat},
        drawing=result.drawing | {"fat": networks},
    )
