"""With no tuning, the estimators are as accurate as gradient boosting, and far more so on smooth targets.

    python -m experiments tables

About five minutes on two cores, most of it CatBoost's.
"""

import itertools
import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments import datasets
from experiments.results import Result, Tolerance, fingerprint
from rbfjax.estimators import RBFClassifier, RBFRegressor

TEST_SHARE = 0.25
LEVEL = 0.95
# Tables of up to this many training rows have few test rows too, and get several splits.
SPLITS, FEW_ROWS = 3, 1500
# The time of a kernel machine grows with the square of the rows or faster.
MOST_SVM_ROWS = {True: 16_000, False: 5_000}


class Source(NamedTuple):
    """Where a table comes from, and what to predict."""

    package: str
    target: str = ""
    classify: bool = False
    drop: tuple[str, ...] = ()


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
    **{name: Source("UCI") for name in ("kin40k", "protein", "elevators", "sml", "pendulum")},
    **{name: Source("UCI") for name in ("UCI concrete", "energy", "yacht", "wine")},
    "letter": Source("StatLog", "lettr", classify=True),
    "satellite": Source("StatLog", "classes", classify=True),
    "dna": Source("StatLog", "Class", classify=True),
    "shuttle": Source("StatLog", "Class", classify=True),
}
# Each file, and how many of its first rows are the published training set.
STATLOG = {
    "letter": ("LetterRecognition", 16_000),
    "satellite": ("Satellite", 4_435),
    "dna": ("DNA", 2_000),
    "shuttle": ("Shuttle", 43_500),
}


@cache
def split(name: str, index: int = 0) -> list[np.ndarray]:
    """Training and test inputs, then training and test targets: complete rows, with text as indicators."""
    source = TABLES[name]
    if source.package == "UCI":
        x, y, masks = datasets.uci(name.removeprefix("UCI "))
        return [a[rows] for a in (x, y) for rows in (~masks[index], masks[index])]
    if source.package == "StatLog":
        file, count = STATLOG[name]
        return [part for a in datasets.statlog(file, source.target) for part in np.split(a, [count])]
    if name == "digits":
        x, y = datasets.digits()
    else:
        table = datasets.r_table(source.package, name).drop(columns=list(source.drop)).dropna()
        target = table.pop(source.target)
        x = pd.get_dummies(table).to_numpy(float)
        y = pd.factorize(target, sort=True)[0] if source.classify else target.to_numpy(float)
    return train_test_split(x, y, test_size=TEST_SHARE, random_state=index)


def _catboost(classify: bool) -> Any:
    """On one thread, which gives the same trees in the least processor time."""
    package = datasets.require("catboost", "table-peers")
    model = package.CatBoostClassifier if classify else package.CatBoostRegressor
    return model(verbose=0, allow_writing_files=False, thread_count=1)


def _svm(classify: bool) -> Any:
    """Standardized, with the better of two penalties on a fifth of the training rows."""
    fifth = ShuffleSplit(1, test_size=0.2, random_state=0)
    search = GridSearchCV(svm.SVC() if classify else svm.SVR(), {"C": [1, 30]}, cv=fifth)
    model = make_pipeline(StandardScaler(), search)
    return model if classify else TransformedTargetRegressor(model, transformer=StandardScaler())


METHODS: dict[str, Callable[[bool], Any]] = {
    "rbfjax": lambda classify: RBFClassifier() if classify else RBFRegressor(),
    "CatBoost": _catboost,
    "SVM": _svm,
}


def evaluate(name: str, method: str, index: int) -> dict[str, float]:
    """One method's time to fit one split of a table and its test errors; nothing if it does not apply."""
    (x, x_test, y, y_test), classify = split(name, index), TABLES[name].classify
    if method == "SVM" and len(x) > MOST_SVM_ROWS[classify]:
        return {}
    model = METHODS[method](classify)
    with warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        model.fit(x, y)
        found = {"seconds": time.process_time() - start}
    predicted = np.ravel(model.predict(x_test))
    found["error"] = (
        np.mean(predicted != y_test) if classify else root_mean_squared_error(y_test, predicted) / y.std()
    )
    if classify and method != "SVM":
        found["log_loss"] = log_loss(y_test, model.predict_proba(x_test), labels=np.unique(y))
    elif method == "rbfjax":
        lower, upper = model.predict_interval(x_test, LEVEL)
        found["coverage"] = np.mean((lower <= y_test) & (y_test <= upper))
    return found


def run() -> Result:
    numbers: dict[str, Any] = {"error": {}, "log_loss": {}, "coverage": {}, "seconds": {}}
    for name, method in itertools.product(TABLES, METHODS):
        splits = [evaluate(name, method, i) for i in range(SPLITS if len(split(name)[0]) <= FEW_ROWS else 1)]
        for measure in splits[0]:
            numbers[measure].setdefault(name, {})[method] = np.mean([found[measure] for found in splits])
    settings = {"test_share": TEST_SHARE, "level": LEVEL, "methods": list(METHODS), "few_rows": FEW_ROWS}
    tables = {name: source._asdict() | {"rows": len(split(name)[0])} for name, source in TABLES.items()}
    return Result(
        settings | {"tables": tables},
        list(range(SPLITS)),
        numbers,
        timings=numbers.pop("seconds"),
        data={name: fingerprint(*split(name)) for name in TABLES},
        peers=("catboost",),
        tolerance=Tolerance(relative=0.1, absolute=0.01),
    )
