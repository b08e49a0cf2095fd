"""A spread must let neighboring units overlap without making them all alike.

python -m experiments spread    (about 2 s)
"""

import warnings
from typing import Any

import numpy as np

from experiments.problems import DEMO_X, DEMO_Y
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import run_trials
from rbfjax.classic import newrb

GOAL = 0.02
SPREADS = {"too small": 0.01, "right": 1.0, "too large": 100.0}
_GRID = np.linspace(-1, 1, 801)


def trial(key: Any, spread: float) -> dict[str, Any]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = newrb(DEMO_X, DEMO_Y, GOAL, spread)
    scores = {"first_error": model.errors[0], "met": model.mse < GOAL, "warned": bool(caught)}
    return scores | {"curve": model.predict(_GRID), "errors": model.errors, "indices": model.indices}


def run() -> Result:
    table = run_trials(trial, {"spread": SPREADS}, [0], compile=False).set_index("spread")
    numbers = table[["first_error", "met", "warned"]].to_dict("index")
    # With the largest spread these depend on rounding.
    drawing = table[["curve", "errors", "indices"]].to_dict("index")
    return Result(
        settings={"goal": GOAL, "spreads": SPREADS},
        seeds=[],
        numbers=numbers | {"published": {"first_error": 0.176192}},
        drawing=drawing | {"x": DEMO_X, "y": DEMO_Y, "grid": _GRID},
        data={"demo": fingerprint(DEMO_X, DEMO_Y)},
        tolerance=Tolerance(1e-6),
    )
