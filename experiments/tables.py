"""With no tuning, the estimators are as accurate as gradient boosting on tables of many kinds.

    python -m experiments tables

About two minutes on two cores, most of it the peers'. Every method runs at its defaults.
"""

import itertools
import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, neural_network, svm
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import accuracy_score, log_loss, r2_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from experiments import datasets
from experiments.results import Result, Tolerance, fingerprint
from rbfjax.estimators import RBFClassifier, RBFRegressor

SEED = 0
TEST_SHARE = 0.25
LEVEL = 0.95
# The time of a kernel machine grows with the square of the rows or faster.
MOST_ROWS = {"SVM": 10_000}


class Source(NamedTuple):
    """Where a table comes from, and what to predict."""

    package: str
    target: str
    classify: bool = False
    drop: tuple[str, ...] = ()


# The defaults were chosen on other tables. The first eight were watched meanwhile; the rest were not.
TABLES = {
    "Auto": Source("ISLR", "mpg", drop=("name",)),
    "concrete": Source("modeldata", "compressive_strength"),
    "SaratogaHouses": Source("mosaicData", "price"),
    "Computers": Source("Ecdat", "price"),
    "diamonds": Source("ggplot2", "price"),
    "digits": Source("scikit-learn", "digit", classify=True),
    "credit_data": Source("modeldata", "Status", classify=True),
    "spam7": Source("DAAG", "yesno", classify=True),
    "SLID": Source("carData", "wages"),
    "biomass": Source("modeldata", "HHV", drop=("sample", "dataset")),
    "stackoverflow": Source("modeldata", "Salary"),
    "NMES1988": Source("AER", "visits"),
    "penguins": Source("modeldata", "body_mass_g"),
    "BEPS": Source("carData", "vote", classify=True),
    "parabolic": Source("modeldata", "class", classify=True),
    "k401ksubs": Source("wooldridge", "pira", classify=True),
}


@cache
def split(name: str) -> list[np.ndarray]:
    """Training and test inputs, then training and test targets: complete rows, with text as indicators."""
    source = TABLES[name]
    if name == "digits":
        x, y = datasets.digits()
    else:
        table = datasets.r_table(source.package, name).drop(columns=list(source.drop)).dropna()
        target = table.pop(source.target)
        x = pd.get_dummies(table).to_numpy(float)
        y = pd.factorize(target, sort=True)[0] if source.classify else target.to_numpy(float)
    return train_test_split(x, y, test_size=TEST_SHARE, random_state=SEED)


def _scaled(classify: bool, *steps: Any) -> Any:
    model = make_pipeline(StandardScaler(), *steps)
    return model if classify else TransformedTargetRegressor(model, transformer=StandardScaler())


def catboost(classify: bool, n_features: int) -> Any:
    package = datasets.require("catboost", "table-peers")
    model = package.CatBoostClassifier if classify else package.CatBoostRegressor
    return model(verbose=0, allow_writing_files=False)


def _boosting(classify: bool, n_features: int) -> Any:
    model = ensemble.HistGradientBoostingClassifier if classify else ensemble.HistGradientBoostingRegressor
    return model(random_state=SEED)


def _mlp(classify: bool, n_features: int) -> Any:
    model = neural_network.MLPClassifier if classify else neural_network.MLPRegressor
    return _scaled(classify, model(random_state=SEED))


def _kmeans_ridge(classify: bool, n_features: int) -> Any:
    """100 Gaussians with the width of scikit-learn's SVM, and a ridge chosen by leave-one-out."""
    gaussians = FunctionTransformer(lambda distances: np.exp(-(distances**2) / n_features))
    ridge = linear_model.RidgeClassifierCV if classify else linear_model.RidgeCV
    return _scaled(classify, KMeans(100, random_state=SEED), gaussians, ridge(np.logspace(-6, 2, 9)))


def _linear(classify: bool, n_features: int) -> Any:
    return _scaled(classify, linear_model.LogisticRegression() if classify else linear_model.RidgeCV())


# Each gives a model for a task, or None if it has none.
METHODS: dict[str, Callable[[bool, int], Any]] = {
    "rbfjax": lambda classify, _: RBFClassifier() if classify else RBFRegressor(),
    "CatBoost": catboost,
    "HistGradientBoosting": _boosting,
    "SVM": lambda classify, _: _scaled(classify, svm.SVC() if classify else svm.SVR()),
    "MLP": _mlp,
    "k-means + ridge": _kmeans_ridge,
    "erbf": lambda classify, _: (
        None if classify else datasets.require("erbf", "table-peers").ERBFRegressor(random_state=SEED)
    ),
    "linear": _linear,
}


def evaluate(name: str, method: str) -> dict[str, float]:
    """One method's time to fit one table and its test scores; nothing if it does not apply."""
    (x, x_test, y, y_test), classify = split(name), TABLES[name].classify
    model = METHODS[method](classify, x.shape[1])
    if model is None or len(x) > MOST_ROWS.get(method, np.inf):
        return {}
    with warnings.catch_warnings(action="ignore"):  # The MLP often ends on its limit of epochs.
        start = time.process_time()
        model.fit(x, y)
        found = {"seconds": time.process_time() - start}
    found["score"] = (accuracy_score if classify else r2_score)(y_test, model.predict(x_test))
    if classify and method in ("rbfjax", "CatBoost"):
        found["log_loss"] = log_loss(y_test, model.predict_proba(x_test))
    elif method == "rbfjax":
        lower, upper = model.predict_interval(x_test, LEVEL)
        found["coverage"] = np.mean((lower <= y_test) & (y_test <= upper))
    return found


def run() -> Result:
    numbers: dict[str, Any] = {"score": {}, "log_loss": {}, "coverage": {}, "seconds": {}}
    for name, method in itertools.product(TABLES, METHODS):
        for measure, value in evaluate(name, method).items():
            numbers[measure].setdefault(name, {})[method] = value
    seconds = numbers.pop("seconds")
    # erbf's scores move by 0.04 with the processor and its threads, so they are shown but not compared.
    erbf = {name: {"erbf": row.pop("erbf")} for name, row in numbers["score"].items() if "erbf" in row}
    settings = {"test_share": TEST_SHARE, "level": LEVEL, "methods": list(METHODS)}
    return Result(
        settings | {"tables": {name: source._asdict() for name, source in TABLES.items()}},
        [SEED],
        numbers,
        drawing={"score": erbf},
        timings=seconds,
        data={name: fingerprint(*split(name)) for name in TABLES},
        peers=("catboost", "erbf"),
        tolerance=Tolerance(relative=0.02, absolute=0.02),
    )
