"""Neural autoregressions carry the sunspot cycle forward (Hyndman and Athanasopoulos, 2018 and 2021).

python -m experiments sunspots    # about 20 s
"""

from functools import partial
from typing import Any

import numpy as np

from experiments.autoregressions import from_each_origin, linear, quietly, rmse
from experiments.datasets import r_series
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import nested, run_trials, seed_of
from rbfjax import forecast

SERIES: dict[str, dict[str, Any]] = {
    "sunspot area": {"source": ("fpp2", "sunspotarea"), "boxcox": 0.0, "published": "NNAR(10,6)"},
    "sunspot number": {"source": ("datasets", "sunspot.year"), "boxcox": 0.5, "published": "NNAR(9,5)"},
}
METHODS: dict[str, Any] = {
    "linear AR": linear,
    "NNAR": forecast.nnar,
    "NNAR with decay": partial(forecast.nnar, decay=1.0),
    "forecast.fit": forecast.fit,
    "RBF autoregression": partial(forecast.nnar, units="thin_plate", skip=True, decay=1.0),
}
SEEDS = range(5)
HORIZON, TEST_YEARS, STEPS_AHEAD, FUTURES = 30, 40, (1, 5), 9


def trial(key: Any, series: dict[str, Any], method: Any) -> dict[str, Any]:
    """A method's errors on the last years of a series, which it was fitted without."""
    y = r_series(*series["source"])[1]
    start = len(y) - TEST_YEARS
    with quietly():
        model = method(y[:start], boxcox=series["boxcox"], random_state=seed_of(key))
    return {str(steps): rmse(model, y, start, steps) for steps in STEPS_AHEAD} | {
        "training": np.sqrt(np.nanmean((y[:start] - model.fitted) ** 2)),
        "held_out": from_each_origin(model, y, start, 1)[:, 0],
    }


def run() -> Result:
    table = run_trials(trial, {"series": SERIES, "method": METHODS}, SEEDS)
    numbers, drawing, data = {}, {}, {}
    for name, rows in table.groupby("series", sort=False):
        (years, y), boxcox = r_series(*SERIES[name]["source"]), SERIES[name]["boxcox"]
        model, methods = forecast.nnar(y, boxcox=boxcox), rows.groupby("method", sort=False)
        ahead, data[name] = model.forecast(HORIZON), fingerprint(y)
        numbers[name] = {
            "model": model.method,
            "rmse": {method: one[list(map(str, STEPS_AHEAD))].to_dict("list") for method, one in methods},
            "training": nested(rows, "training", "method"),
        }
        drawing[name] = {
            "years": years,
            "values": y,
            "mean": ahead.mean,
            "radial": METHODS["RBF autoregression"](y, boxcox=boxcox).predict(HORIZON),
            "held_out": {method: one["held_out"].iloc[0] for method, one in methods},
            "intervals": {level: ahead.interval(level) for level in (0.8, 0.95)},
            "futures": ahead.paths[:FUTURES],
        }
    return Result(
        settings={"series": SERIES, "horizon": HORIZON, "test_years": TEST_YEARS, "paths": 1000},
        seeds=list(SEEDS),
        numbers=numbers,
        drawing=drawing,
        data=data,
        # A hundred steps without decay amplify rounding, so another machine gives, in effect, other seeds.
        tolerance=Tolerance(0.35),
    )
