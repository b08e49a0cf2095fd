"""RBF autoregression against linear AR and NNAR on the users connected to a server, minute by minute.

python -m experiments network_traffic    # about 10 s
"""

from functools import partial
from typing import Any

from experiments.autoregressions import from_each_origin, linear, quietly, rmse
from experiments.datasets import r_series
from experiments.results import Result, Tolerance, fingerprint
from rbfjax import forecast

METHODS: dict[str, Any] = {
    "linear AR": linear,
    "NNAR": forecast.nnar,
    "RBF, thin-plate": partial(forecast.nnar, units="thin_plate", skip=True),
    "RBF, Gaussian": partial(forecast.nnar, units="gaussian", skip=True),
    "forecast.fit": forecast.fit,
}
SEEDS = range(5)
TRAINING_MINUTES, STEPS_AHEAD = 70, (1, 3, 5)


def run() -> Result:
    minutes, y = r_series("datasets", "WWWusage")
    errors, forecasts = {}, {}
    for name, method in METHODS.items():
        with quietly():
            models = [method(y[:TRAINING_MINUTES], random_state=seed) for seed in SEEDS]
        errors[name] = {k: [rmse(model, y, TRAINING_MINUTES, k) for model in models] for k in STEPS_AHEAD}
        forecasts[name] = from_each_origin(models[0], y, TRAINING_MINUTES, 1)[:, 0]
    return Result(
        settings={"training_minutes": TRAINING_MINUTES, "steps_ahead": STEPS_AHEAD},
        seeds=list(SEEDS),
        numbers={"rmse": errors},
        drawing={"minutes": minutes, "values": y, "forecasts": forecasts},
        data={"WWWusage": fingerprint(y)},
        tolerance=Tolerance(0.3),
    )
