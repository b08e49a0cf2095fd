"""With no tuning, the estimators are as accurate as gradient boosting, and far more so on smooth targets.

    python -m experiments tables

About twelve minutes of processor time, most of it the peers'. Their results are kept in the user's
cache, under their version and a hash of the rows, so a second run takes a third as long.
"""

import time
import warnings
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
import platformdirs
from sklearn import svm
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from experiments import datasets
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import run_trials, seed_of
from rbfjax.estimators import RBFClassifier, RBFRegressor

TEST_SHARE = 0.25
LEVEL = 0.95
SPLITS = 3
# The time of a kernel machine grows with the square of the rows or faster. By method, and for classes or not:
MOST_ROWS = {("SVM", True): 16_000, ("SVM", False): 5_000, ("xRFM", True): 1_500, ("xRFM", False): 1_500}
PACKAGES = {"CatBoost": "catboost", "SVM": "scikit-learn", "xRFM": "xrfm"}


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
        x, y = datasets.statlog(file, source.target)
        order = np.random.default_rng(index).permutation(len(x)) if index else np.arange(len(x))
        return [part for a in (x, y) for part in np.split(a[order], [count])]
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
    return _standardized(search, classify)


def _standardized(model: Any, classify: bool) -> Any:
    model = make_pipeline(StandardScaler(), model)
    return model if classify else TransformedTargetRegressor(model, transformer=StandardScaler())


class Xrfm(BaseEstimator):
    """As its manual has it: standardized inputs, and a fifth of the training rows to choose the iteration."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> "Xrfm":
        datasets.require("torch").set_num_threads(1)
        classes, labels = np.unique(y, return_inverse=True)
        self.classes_ = None if y.dtype.kind == "f" else classes
        y = y.astype(np.float32)[:, None] if self.classes_ is None else labels
        x, x_held, y, y_held = train_test_split(np.float32(x), y, test_size=0.2, random_state=0)
        self.model_ = datasets.require("xrfm").xRFM(device="cpu", random_state=0, verbose=False)
        self.model_.fit(x, y, x_held, y_held)
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        found = self.model_.predict(np.float32(x))
        return found if self.classes_ is None else self.classes_[found]


def _xrfm(classify: bool) -> Any:
    return _standardized(Xrfm(), classify)


METHODS: dict[str, Callable[[bool], Any]] = {
    "rbfjax": lambda classify: RBFClassifier() if classify else RBFRegressor(),
    "CatBoost": _catboost,
    "SVM": _svm,
    "xRFM": _xrfm,
}


def evaluate(key: Any, name: str, method: str) -> dict[str, float]:
    """One method's time to fit one split of a table and its test errors; NaN if it does not apply."""
    rows, classify = split(name, seed_of(key)), TABLES[name].classify
    if len(rows[0]) > MOST_ROWS.get((method, classify), np.inf) or (
        method == "xRFM" and not find_spec("xrfm")
    ):
        return {"error": np.nan}
    if method not in PACKAGES:
        return _measure(method, classify, rows)
    kept = joblib.Memory(platformdirs.user_cache_path("rbfjax-experiments"), verbose=0).cache(_measure_peer)
    return kept(method, version(PACKAGES[method]), classify, rows)


def _measure_peer(method: str, version: str, classify: bool, rows: list[np.ndarray]) -> dict[str, float]:
    return _measure(method, classify, rows)


def _measure(method: str, classify: bool, rows: list[np.ndarray]) -> dict[str, float]:
    (x, x_test, y, y_test), model = rows, METHODS[method](classify)
    with warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        model.fit(x, y)
        found = {"seconds": time.process_time() - start}
    predicted = np.ravel(model.predict(x_test))
    found["error"] = (
        np.mean(predicted != y_test) if classify else root_mean_squared_error(y_test, predicted) / y.std()
    )
    if classify and method in ("rbfjax", "CatBoost"):
        found["log_loss"] = log_loss(y_test, model.predict_proba(x_test), labels=np.unique(y))
    elif method == "rbfjax":
        lower, upper = model.predict_interval(x_test, LEVEL)
        found["coverage"] = np.mean((lower <= y_test) & (y_test <= upper))
    return found


def run() -> Result:
    _catboost(classify=False)  # A missing peer shows before any work.
    grid = {"name": list(TABLES), "method": list(METHODS)}
    table = run_trials(evaluate, grid, range(SPLITS), compile=False).set_index(list(grid))
    numbers: dict[str, Any] = {"error": {}, "log_loss": {}, "coverage": {}, "seconds": {}}
    for measure, found in numbers.items():
        splits = table[measure].dropna().groupby(list(grid), sort=False)
        # The median leaves out the time that the first table of each shape takes to compile.
        for (name, method), value in (splits.median() if measure == "seconds" else splits.mean()).items():
            found.setdefault(name, {})[method] = value
    # It needs PyTorch, from the extra "peers". Without it the rest can still be checked.
    optional = {name: row.pop("xRFM") for name, row in numbers["error"].items() if "xRFM" in row}
    settings = {"test_share": TEST_SHARE, "level": LEVEL, "methods": list(METHODS)}
    tables = {name: source._asdict() | {"rows": len(split(name)[0])} for name, source in TABLES.items()}
    return Result(
        settings | {"tables": tables},
        list(range(SPLITS)),
        numbers,
        drawing={"xRFM": optional},
        timings=numbers.pop("seconds"),
        data={name: fingerprint(*split(name)) for name in TABLES},
        peers=("catboost", "xrfm") if optional else ("catboost",),
        tolerance=Tolerance(relative=0.1, absolute=0.01),
    )
