"""`RBFRegressor` and `RBFClassifier` beside CatBoost, both at their defaults.

The eight tables are the first eight of the experiment `tables`, fitted in turn in one process. The other
cases are Friedman's first problem, with inputs that do not matter added.
"""

from functools import partial
from typing import Any

import numpy as np

from experiments.benchmarks import Case, Job

FEATURES = 16
ROWS = {"small": 1_000, "usual": 10_000, "large": 100_000}


def eight_tables(rng: np.random.Generator) -> dict[str, Any]:
    from experiments.tables import TABLES, split

    return {"tables": [(TABLES[name].classify, *split(name)[::2]) for name in list(TABLES)[:8]]}


def friedman(rows: int, rng: np.random.Generator) -> dict[str, Any]:
    x = rng.uniform(size=(rows, FEATURES))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return {"tables": [(False, x, rng.normal(y))]}


def queries(rows: int, rng: np.random.Generator) -> dict[str, Any]:
    return friedman(ROWS["small"], rng) | {"new": rng.uniform(size=(rows, FEATURES))}


def ours(classify: bool) -> Any:
    from rbfjax.estimators import RBFClassifier, RBFRegressor

    return RBFClassifier() if classify else RBFRegressor()


def catboost(classify: bool) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor

    return (CatBoostClassifier if classify else CatBoostRegressor)(verbose=0, allow_writing_files=False)


def fit(build: Any, tables: list[Any]) -> Job:
    build(False)  # A missing peer shows here, before the timing.
    return lambda: [build(classify).fit(x, y) for classify, x, y in tables]


def predict(build: Any, tables: list[Any], new: np.ndarray) -> Job:
    (model,) = fit(build, tables)()
    return lambda: model.predict(new)


def cases() -> list[Case]:
    def case(feature: str, size: str, shape: str, inputs: Any, job: Any, target: float | None = None) -> Case:
        peers: dict[str, Any] = {"CatBoost": partial(job, catboost)}
        return Case(feature, "front door", size, shape, inputs, partial(job, ours), peers, target=target)

    million = partial(friedman, 1_000_000)
    return [
        case("Estimators, eight tables", "usual", "294 to 40,455 rows", eight_tables, fit, target=2),
        *(
            case("RBFRegressor fit", size, f"{rows:,} × {FEATURES}", partial(friedman, rows), fit, target=2)
            for size, rows in ROWS.items()
        ),
        case("RBFRegressor predict", "small", f"1 × {FEATURES}", partial(queries, 1), predict),
        case("RBFRegressor predict", "large", f"100,000 × {FEATURES}", partial(queries, 100_000), predict),
        Case(
            "RBFRegressor, a million rows",
            "front door",
            "large",
            f"1,000,000 × {FEATURES}",
            million,
            partial(fit, ours),
        ),
    ]
