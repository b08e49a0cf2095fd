"""Neural autoregressions carry the sunspot cycle forward (Hyndman and Athanasopoulos, 2018 and 2021).

python -m experiments sunspots    # about 20 s
"""

from functools import partial
from typing import Any

import numpy as np

from experiments.autoregressions import from_each_origin, linear, quietly, rmse
from experiments.datasets import r_series
from experiments.results import Result, Tolerance, fingerprint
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


def study(years: np.ndarray, y: np.ndarray, boxcox: float) -> tuple[dict[str, Any], dict[str, Any]]:
    """The scores on the last years of one series, and the forecast from all of it."""
    start, errors, training, held_out = len(y) - TEST_YEARS, {}, {}, {}
    for name, method in METHODS.items():
        with quietly():
            models = [method(y[:start], boxcox=boxcox, random_state=seed) for seed in SEEDS]
        errors[name] = {steps: [rmse(model, y, start, steps) for model in models] for steps in STEPS_AHEAD}
        training[name] = [np.sqrt(np.nanmean((y[:start] - model.fitted) ** 2)) for model in models]
        held_out[name] = from_each_origin(models[0], y, start, 1)[:, 0]

    model = forecast.nnar(y, boxcox=boxcox)
    ahead = model.forecast(HORIZON)
    drawing = {
        "years": years,
        "values": y,
        "mean": ahead.mean,
        "radial": METHODS["RBF autoregression"](y, boxcox=boxcox).predict(HORIZON),
        "held_out": held_out,
        "intervals": {level: ahead.interval(level) for level in (0.8, 0.95)},
        "futures": ahead.paths[:FUTURES],
    }
    return {"model": model.method, "rmse": errors, "training": training}, drawing


def run() -> Result:
    numbers, drawing, data = {}, {}, {}
    for name, settings in SERIES.items():
        years, y = r_series(*settings["source"])
        numbers[name], drawing[name] = study(years, y, settings["boxcox"])
        data[name] = fingerprint(y)
    return Result(
        settings={"series": SERIES, "horizon": HORIZON, "test_years": TEST_YEARS, "paths": 1000},
        seeds=list(SEEDS),
        numbers=numbers,
        drawing=drawing,
        data=data,
        # A hundred steps without decay amplify rounding, so another machine gives, in effect, other seeds.
        tolerance=Tolerance(0.35),
    )
