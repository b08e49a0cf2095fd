"""The circle and the meat spectra, on which both kinds of compression meet PCA."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments.datasets import r_table
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import nested, run_trials, seed_of
from rbfjax.neural import Compression

SEEDS = [0, 1, 2]
RADIUS, NOISE, N_TRAIN = 0.8, 0.02, 172
COMPONENTS = (1, 2, 3)
Method = Callable[..., Compression]


def meat_spectra() -> tuple[np.ndarray, np.ndarray]:
    """Tecator's 215 near-infrared spectra, each scaled to mean 0 and deviation 1, and the fat content."""
    table = r_table("modeldata", "meats")
    spectra = table.filter(like="x_").to_numpy()[:, ::4]  # Neighboring channels are almost the same.
    return (spectra - spectra.mean(axis=1, keepdims=True)) / spectra.std(axis=1, keepdims=True), table[
        "fat"
    ].to_numpy()


def pca(x: np.ndarray, n_components: int) -> Pipeline:
    """PCA on standardized columns, which is what the networks see."""
    return make_pipeline(StandardScaler(), PCA(n_components, svd_solver="full")).fit(x)


def _through(linear: Pipeline, x: np.ndarray) -> np.ndarray:
    return linear.inverse_transform(linear.transform(x))


def _errors(rebuilt: np.ndarray, x: np.ndarray) -> dict[str, float]:
    squares = np.mean((rebuilt - x) ** 2, axis=1)
    return {"rms": np.mean(squares) ** 0.5, "median": np.median(squares) ** 0.5}


def _circle(method: Method, key: Any) -> dict[str, Any]:
    seed = seed_of(key)
    rng = np.random.default_rng(seed)
    angles = rng.uniform(0, 2 * np.pi, 300)
    clean = RADIUS * np.column_stack([np.cos(angles), np.sin(angles)])
    x, fresh = np.split(clean + NOISE * rng.normal(size=clean.shape), [100])
    model, linear = method(x, 1, random_state=seed), pca(x, 1)
    rebuilt = {"network": model.predict(fresh), "pca": _through(linear, fresh), "noisy": fresh}
    return rebuilt | {"clean": clean[100:], "angles": angles[100:], "latents": model.encode(fresh)[:, 0]}


def compare(method: Method) -> Result:
    """Score a method on new rows of both sets."""
    circles = run_trials(partial(_circle, method), {}, SEEDS).drop(columns="seed").to_dict("records")
    rebuilt = [
        {name: _errors(one[name], one["clean"]) for name in ("network", "pca", "noisy")} for one in circles
    ]
    spectra, _ = meat_spectra()
    x, fresh = np.split(spectra, [N_TRAIN])

    def trial(key: Any, k: int) -> dict[str, float]:
        return _errors(method(x, k, random_state=seed_of(key)).predict(fresh), fresh)

    scores = {
        k: {"network": errors, "pca": _errors(_through(pca(x, k), fresh), fresh)["rms"]}
        for k, errors in nested(run_trials(trial, {"k": COMPONENTS}, SEEDS), "rms", "k").items()
    }
    return Result(
        {"radius": RADIUS, "noise": NOISE, "training_spectra": N_TRAIN},
        SEEDS,
        {"circle": rebuilt, "spectra": scores},
        {name: values for name, values in circles[0].items() if name != "clean"},
        data={"meats": fingerprint(spectra)},
        tolerance=Tolerance(0.35, 0.002),
    )
