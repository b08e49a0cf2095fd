"""RBF autoregression against linear AR and NNAR on the users connected to a server, minute by minute.

python -m experiments network_traffic    # about 10 s
"""

from functools import partial
from typing import Any

from experiments.autoregressions import from_each_origin, linear, quietly, rmse
from experiments.datasets import r_series
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import run_trials, seed_of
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

    def trial(key: Any, method: Any) -> dict[str, Any]:
        with quietly():
            model = method(y[:TRAINING_MINUTES], random_state=seed_of(key))
        errors = {str(steps): rmse(model, y, TRAINING_MINUTES, steps) for steps in STEPS_AHEAD}
        return errors | {"forecasts": from_each_origin(model, y, TRAINING_MINUTES, 1)[:, 0]}

    methods = run_trials(trial, {"method": METHODS}, SEEDS).groupby("method", sort=False)
    errors = {name: rows[list(map(str, STEPS_AHEAD))].to_dict("list") for name, rows in methods}
    forecasts = {name: rows["forecasts"].iloc[0] for name, rows in methods}
    return Result(
        settings={"training_minutes": TRAINING_MINUTES, "steps_ahead": STEPS_AHEAD},
        seeds=list(SEEDS),
        numbers={"rmse": errors},
        drawing={"minutes": minutes, "values": y, "forecasts": forecasts},
        data={"WWWusage": fingerprint(y)},
        tolerance=Tolerance(0.3),
    )
