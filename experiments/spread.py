"""A spread must let neighboring units overlap without making them all alike.

python -m experiments spread    (about 2 s)
"""

import warnings

import numpy as np

from experiments.problems import DEMO_X, DEMO_Y
from experiments.results import Result, Tolerance, fingerprint
from rbfjax.classic import newrb

GOAL = 0.02
SPREADS = {"too small": 0.01, "right": 1.0, "too large": 100.0}


def run() -> Result:
    grid, numbers, drawing = np.linspace(-1, 1, 801), {}, {}
    for name, spread in SPREADS.items():
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = newrb(DEMO_X, DEMO_Y, GOAL, spread)
        numbers[name] = {"first_error": model.errors[0], "met": model.mse < GOAL, "warned": bool(caught)}
        # With the largest spread these depend on rounding.
        drawing[name] = {"curve": model.predict(grid), "errors": model.errors, "indices": model.indices}
    return Result(
        settings={"goal": GOAL, "spreads": SPREADS},
        seeds=[],
        numbers=numbers | {"published": {"first_error": 0.176192}},
        drawing=drawing | {"x": DEMO_X, "y": DEMO_Y, "grid": grid},
        data={"demo": fingerprint(DEMO_X, DEMO_Y)},
        tolerance=Tolerance(1e-6),
    )
