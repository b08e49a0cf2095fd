"""`GaussianProcess` beside scikit-learn's, with a length scale for each input and no restarts."""

from functools import partial
from typing import Any

import numpy as np

from experiments.benchmarks import Case, Job

ROWS = 500


def values(name: str, rng: np.random.Generator) -> dict[str, Any]:
    from experiments.simulators import SIMULATORS

    x, y = SIMULATORS[name].sample(ROWS, rng)
    return {"x": x, "y": y}


def ours(x: np.ndarray, y: np.ndarray) -> Job:
    from rbfjax.estimators import GaussianProcess

    return lambda: GaussianProcess().fit(x, y)


def scikit_learn(x: np.ndarray, y: np.ndarray) -> Job:
    from experiments.gaussian_peer import scikit_learn

    return lambda: scikit_learn(x.shape[1], "gaussian").fit(x, y)


def cases() -> list[Case]:
    peers: dict[str, Any] = {"scikit-learn": scikit_learn}
    inputs = partial(values, "Borehole")
    return [Case("GaussianProcess fit", "front door", "usual", f"{ROWS} × 8", inputs, ours, peers, target=5)]
