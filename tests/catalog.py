"""One small fitted model of every kind, and the answers that each gives to fixed questions.

`python -m tests.catalog FOLDER` saves them with those answers. A release that changes the model format adds
such a folder to tests/fixtures/, and every later release must open it and answer the same.
"""

import sys
from functools import cache
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd

import rbfjax
from rbfjax import classic, estimators, forecast, interpolate, mlp, neural, training
from rbfjax.interpolate import iterative

_rng = np.random.default_rng(0)
_key = jax.random.key


def _numbers(n):
    x = _rng.uniform(-1, 1, (n, 3))
    return pd.DataFrame({"a": x[:, 0], "b": 5 + 2 * x[:, 1], "c": np.exp(3 * x[:, 2])})


def _mixed(numbers):
    n = len(numbers)
    return numbers.assign(
        a=numbers.a.where(np.arange(n) % 7 > 0),
        town=_rng.choice(["Ely", "Looe", "Rye"], n),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(_rng.integers(0, 300, n), "D"),
    )


X, NEW = _numbers(60), _numbers(6)
TABLE, NEW_TABLE = _mixed(X), _mixed(NEW)
Y = (np.sin(2 * X.a) + 0.3 * X.b + 0.2 * np.log(X.c)).to_numpy() + _rng.normal(0, 0.05, len(X))
TWO = np.column_stack([Y, 100 * X.a * X.b])
LABELS = np.array(["low", "mid", "high"])[np.digitize(Y, np.quantile(Y, [1 / 3, 2 / 3]))]
PLANE, NEW_PLANE = X[["a", "b"]], NEW[["a", "b"]]
SIGNAL = np.convolve(X.a, [0.5, 0.3, 0.2])[: len(X)] ** 2
_t = np.arange(72)
SERIES = pd.Series(
    50 + 0.3 * _t + 8 * np.sin(np.pi * _t / 6) + _rng.normal(0, 1, len(_t)),
    pd.date_range("2018-01-01", periods=len(_t), freq="MS"),
)
CYCLE = 10 + 3 * np.sin(0.7 * np.arange(120)) ** 3 + _rng.normal(0, 0.1, 120)
QUICK = {"epochs": 5, "n_starts": 1}


def _network(**options):
    return rbfjax.init(_key(0), X.to_numpy(), Y, 5, **options)


def _iterated():
    with mock.patch.object(iterative, "FEWEST_SITES", 50):
        return interpolate.RBFInterpolator(PLANE, Y, tolerance=1e-8)


def _places(plane):
    return plane.assign(a=180 + 170 * plane.a, b=40 * (plane.b - 5))


def _poisson_solution():
    nodes = interpolate.polygon_nodes([(-1, 3), (1, 3), (1, 7), (-1, 7)], 30)
    return interpolate.collocate(interpolate.laplacian, 1.0, nodes, dirichlet=0.0)


def _perceptron():
    return neural.perceptron(X, np.where(X.a > 0, "right", "left"))


# Each name has the rows that the model is asked about (None for a forecaster), and how to fit it.
def _fine_regressor():
    x = pd.DataFrame(
        np.random.default_rng(1).normal(PLANE.mean(), PLANE.std(), (300, 2)), columns=PLANE.columns
    )
    z = ((x - x.mean()) / x.std()).to_numpy()
    return estimators.RBFRegressor(n_members=2, steps=0).fit(x, np.sin(3 * z[:, 0]) * np.cos(2 * z[:, 1]))


MODELS = {
    "network": (NEW.to_numpy(), lambda: _network(linear=True)),
    "rotated_network": (
        NEW.to_numpy(),
        lambda: _network(kernel="matern52", layout="rotated", normalized=True, n_active=4),
    ),
    "fit": (
        NEW.to_numpy(),
        lambda: rbfjax.train(_network(), X.to_numpy(), Y, steps=3, record_paths=True),
    ),
    "mlp": (NEW.to_numpy(), lambda: mlp.init(_key(0), (3, 4, 1), skip=True)),
    "marquardt_fit": (
        NEW.to_numpy(),
        lambda: training.levenberg_marquardt(mlp.init(_key(0), (3, 2, 1)), X.to_numpy(), Y, 3),
    ),
    "regressor": (NEW_TABLE, lambda: estimators.RBFRegressor(4, n_members=2, steps=10).fit(TABLE, Y)),
    "regressor_of_two": (
        NEW.to_numpy(),
        lambda: estimators.RBFRegressor(4, n_members=1, steps=10).fit(X.to_numpy(), TWO),
    ),
    "count_regressor": (
        NEW,
        lambda: estimators.RBFRegressor(4, n_members=1, steps=10, loss="poisson").fit(X, np.round(Y**2)),
    ),
    "fine_regressor": (NEW_PLANE, _fine_regressor),
    "classifier": (NEW_TABLE, lambda: estimators.RBFClassifier(4, n_members=2, steps=10).fit(TABLE, LABELS)),
    "binary_classifier": (NEW, lambda: estimators.RBFClassifier(4, n_members=2, steps=10).fit(X, Y > 1.5)),
    "grnn": (NEW_TABLE, lambda: estimators.GRNN(steps=2).fit(TABLE, Y)),
    "gaussian_process": (NEW_TABLE, lambda: estimators.GaussianProcess(n_members=2).fit(TABLE, Y)),
    "pnn": (NEW, lambda: estimators.PNN({"a": 0.5, "b": 1, "c": 9}, priors="equal").fit(X, LABELS)),
    "swept": (NEW_TABLE, lambda: rbfjax.sweep(TABLE, Y, {"n_centers": 5, "ridge": [0.1, 1]}, folds=2).model),
    "swept_classifier": (NEW, lambda: rbfjax.sweep(X, LABELS, {"n_centers": 5, "ridge": 0.1}, folds=2).model),
    "newrb": (NEW, lambda: classic.newrb(X, Y, spread=2, max_neurons=6, goal=0.2, rescale=True)),
    "newrbe": (NEW, lambda: classic.newrbe(X, Y, rescale=True)),
    "newgrnn": (NEW, lambda: classic.newgrnn(X, TWO, rescale=True)),
    "newpnn": (NEW, lambda: classic.newpnn(X, LABELS, 0.7, rescale=True)),
    "global_ridge": (NEW, lambda: classic.global_ridge(X, Y, 6)),
    "local_ridge": (NEW, lambda: classic.local_ridge(X, Y, 6)),
    "forward_selection": (NEW, lambda: classic.forward_selection(X, Y, max_centers=6)),
    "tree_rbf": (NEW, lambda: classic.tree_rbf(X, Y, max_centers=6)),
    "two_stage": (NEW, lambda: classic.two_stage(X, Y, 6)),
    "som_rbf": (NEW, lambda: classic.som_rbf(X, Y, 6)),
    "ppca_rbf": (NEW, lambda: classic.ppca_rbf(X, LABELS, 2, n_centers=6)),
    "one_against_all": (NEW, lambda: classic.one_against_all(classic.two_stage, X, LABELS, n_centers=6)),
    "newsom": (NEW, lambda: classic.newsom(X, (2, 3), rescale=True)),
    "interpolator": (NEW_PLANE, lambda: interpolate.RBFInterpolator(PLANE, TWO, rescale=True)),
    "smoothing_interpolator": (
        NEW_PLANE.to_numpy(),
        lambda: interpolate.RBFInterpolator(PLANE.to_numpy(), Y, kernel="gaussian", epsilon=1, smoothing=0.1),
    ),
    "iterated": (NEW_PLANE, _iterated),
    "sphere": (_places(NEW_PLANE), lambda: interpolate.RBFInterpolator(_places(PLANE), Y, sphere=True)),
    "neighbors": (NEW_PLANE, lambda: interpolate.RBFInterpolator(PLANE, Y, neighbors=12)),
    "partition": (NEW_PLANE, lambda: interpolate.PartitionOfUnity(PLANE, Y, neighbors=20)),
    "rational": (NEW_PLANE, lambda: interpolate.RationalInterpolator(PLANE, np.tanh(3 * X.a), epsilon=1)),
    "interpolant": (NEW_PLANE.to_numpy(), lambda: interpolate.fit(PLANE.to_numpy(), Y, smoothing=0.1)),
    "collocation": (NEW_PLANE.to_numpy(), _poisson_solution),
    "newff": (NEW, lambda: neural.newff(X, Y, 3, **QUICK)),
    "patternnet": (NEW, lambda: neural.patternnet(X, LABELS, 3, ridge=0.1, **QUICK)),
    "perceptron": (NEW, _perceptron),
    "weight_elimination": (NEW, lambda: neural.weight_elimination(X, Y, 2, n_starts=1)),
    "autoassociative": (NEW, lambda: neural.autoassociative(X, 2, 3, epochs=5)),
    "input_training": (NEW, lambda: neural.input_training(X, 2, 3, epochs=5)),
    "latent_rbf": (NEW, lambda: neural.latent_rbf(fitted("autoassociative"), X, Y, 4, ridge=0.1, **QUICK)),
    "input_compression": (
        NEW,
        lambda: neural.input_compression(X, Y, [["a", "b"]], 1, 3, ridge=0.1, **QUICK),
    ),
    "moving_window": (NEW, lambda: neural.moving_window(X, SIGNAL, 2, 3, ridge=0.1, **QUICK)),
    "narx": (NEW, lambda: neural.narx(X, SIGNAL, 1, 2, 3, horizon=5, ridge=0.1, **QUICK)),
    "forecaster": (None, lambda: forecast.fit(SERIES)),
    "cycle_forecaster": (None, lambda: forecast.fit(CYCLE)),
    "seasons_forecaster": (None, lambda: forecast.fit(SERIES, (4, 12))),
    "nnar": (None, lambda: forecast.nnar(SERIES, p=2, size=2, repeats=2, boxcox=0.5, steps=10)),
    "radial_nnar": (None, lambda: forecast.nnar(CYCLE, p=2, size=3, repeats=2, units="gaussian", steps=10)),
    "forecasters": (None, lambda: forecast.fit_many({"east": SERIES, "west": 2 * SERIES[6:]})),
}


@cache
def fitted(name):
    return MODELS[name][1]()


def answers(name, model):
    """What the documented methods of a model give, as arrays by name."""
    rows = MODELS[name][0]
    if rows is None:
        ahead = model.forecast(4, random_state=0)
        frame = ahead.to_frame()
        found = {"mean": ahead.mean, "upper": frame["upper_95"], "index": frame.index.map(str)}
        if name != "forecasters":
            found |= {"fitted": model.fitted, "lags": model.lags}
    elif isinstance(model, rbfjax.Fit):
        found = answers(name, model.network) | {"history": model.history, "reason": model.reason}
    elif isinstance(model, rbfjax.Network):
        found = {"predict": rbfjax.predict(model, rows)}
    elif isinstance(model, mlp.MLP):
        found = {"predict": mlp.apply(model, rows)}
    elif name == "interpolant":
        found = {"predict": model(rows)}
    elif name == "narx":
        found = {"predict": model.predict(rows, SIGNAL[:2])}
    else:
        found = {"predict": model.predict(rows)}
        methods = ["predict_interval", "decision_function", "gradient", "input_gradients", "encode"]
        methods += ["predict_proba"] * (getattr(model, "classes_", None) is not None)
        found |= {method: getattr(model, method)(rows) for method in methods if hasattr(model, method)}
        attributes = ["centers_", "spreads_", "centers", "weights", "validation_score_", "feature_names_in_"]
        attributes += ["feature_importances_", "u_matrix", "mse"]
        found |= {part: getattr(model, part) for part in attributes if hasattr(model, part)}
    arrays = {part: np.asarray(value) for part, value in found.items()}
    return {part: a.astype(str) if a.dtype == object else a for part, a in arrays.items()}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name in MODELS:
        rbfjax.save(folder / f"{name}.rbf", fitted(name))
    rbfjax.save(folder / "answers.rbf", {name: answers(name, fitted(name)) for name in MODELS})
