"""Sweep, fit and predict on whatever devices and hosts JAX has. Run as a script, it saves the results."""

import os
import sys
import warnings

import jax
import numpy as np


def compute(folder=None):
    import rbfjax

    rng = np.random.default_rng(0)
    x = rng.normal(size=(103, 2))
    y = np.sin(x[:, 0]) + x[:, 1] ** 2
    grid = {"ridge": [1e-3, 0.1, 1.0], "n_centers": 5}
    swept = rbfjax.sweep(x, y, grid, folds=2, out=folder)
    resumed = []
    rbfjax.sweep(
        x, y, grid, folds=2, out=folder, refit=False, progress=lambda done, total: resumed.append(done)
    )
    with jax.enable_x64():
        start = rbfjax.Network(rbfjax.make_basis(x[:5], 2.0), np.zeros(5), np.zeros(()))
        fit = rbfjax.scale.train(start, x, y, steps=2)
        streamed = rbfjax.scale.train(start, x, y, steps=2, chunk_rows=16, solve=False)
        predictions = rbfjax.scale.predict(fit.network, x, chunk_rows=16)

    def trial(key, kind):  # One kind is compiled, one runs in Python, and one fails.
        value = jax.random.normal(key)
        return {"value": {"a": lambda: value, "b": lambda: float(value)}[kind]()}

    with warnings.catch_warnings(action="ignore"):
        studied = rbfjax.study(trial, {"kind": list("abc")}, seeds=3, out=folder and f"{folder}-study")
    results = {
        "studied": studied.table["value"].fillna(9),
        "scores": swept.table["score"],
        "best": swept.model.predict(x),
        "predictions": predictions,
    }
    return results | {"held": fit.history, "streamed": streamed.history}, resumed[0]


if __name__ == "__main__":
    if "SLURM_PROCID" in os.environ:
        jax.distributed.initialize(initialization_timeout=120)
    results, resumed = compute(sys.argv[1])
    np.savez(f"{sys.argv[1]}.npz", devices=jax.device_count(), resumed=resumed, **results)
