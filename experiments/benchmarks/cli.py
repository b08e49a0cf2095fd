"""The commands as whole processes, beside the scripts that one would write for the same jobs.

Cold is the first run, with an empty compilation cache. Warm is a repeat.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks import Case, Job, command

ROWS = {"small": 1_000, "usual": 10_000, "large": 100_000}
FEATURES = 8

FIT = ("fit", "data.csv", "--target", "y", "--out", "model.rbf")
READ = "import catboost, pandas; x = pandas.read_csv('data.csv'); y = x.pop('y'); "
CATBOOST_FIT = READ + "catboost.CatBoostRegressor(verbose=0).fit(x, y).save_model('model.cbm')"
CATBOOST_PREDICT = READ + (
    "model = catboost.CatBoostRegressor().load_model('model.cbm'); "
    "x.assign(y=y, prediction=model.predict(x)).to_csv('predictions.csv', index=False)"
)


def table(rows: int, rng: np.random.Generator, name: str = "data.csv") -> dict[str, Any]:
    """Write Friedman's first problem, with three inputs that do not matter."""
    x = rng.uniform(size=(rows, FEATURES))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    header = ",".join([*(f"x{index}" for index in range(FEATURES)), "y"])
    np.savetxt(name, np.column_stack([x, rng.normal(y)]), "%.6g", ",", header=header, comments="")
    return {}


def table_and_models(rows: int, rng: np.random.Generator) -> dict[str, Any]:
    """Fit each contender to a small table, then write the one that they are to predict."""
    table(ROWS["small"], rng)
    command("rbfjax", *FIT)()()
    if _has_catboost():
        catboost(CATBOOST_FIT)()
    return table(rows, rng)


def _has_catboost() -> bool:
    from importlib.util import find_spec

    return find_spec("catboost") is not None


def catboost(script: str) -> Job:
    if not _has_catboost():
        raise ModuleNotFoundError("No module named 'catboost'")
    return command(Path(sys.executable).name, "-c", script)()


def cases() -> list[Case]:
    found = [Case("rbfjax --help", "command line", "small", "", lambda rng: {}, command("rbfjax", "--help"))]
    jobs = [
        (FIT, table, CATBOOST_FIT),
        (("predict", "model.rbf", "data.csv", "--out", "out.csv"), table_and_models, CATBOOST_PREDICT),
    ]
    return found + [
        Case(
            f"rbfjax {arguments[0]}",
            "command line",
            size,
            f"{rows:,} × {FEATURES}",
            partial(inputs, rows),
            command("rbfjax", *arguments),
            {"CatBoost script": partial(catboost, script)},
        )
        for arguments, inputs, script in jobs
        for size, rows in ROWS.items()
    ]
