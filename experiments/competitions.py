"""What the forecasting competitions share: scores of collections, with and without their shared network."""

import time
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from experiments.autoregressions import quietly
from experiments.trials import run_trials, seed_of
from rbfjax import forecast
from rbfjax.forecast.shared import share_network

LEVELS = (0.8, 0.95)


class Collection(NamedTuple):
    """Series, the values that followed them, and their period."""

    past: list[Any]
    actual: np.ndarray
    period: int

    def errors(self, points: np.ndarray) -> dict[str, float]:
        scaled = [
            forecast.mase(*row, self.period) for row in zip(self.actual, points, self.past, strict=True)
        ]
        return {"mase": float(np.mean(scaled)), "smape": forecast.smape(self.actual, points)}


def compete(collections: dict[str, Collection], seeds: Sequence[int], *baselines: str) -> pd.DataFrame:
    """The trials of `fit_many`, and of "separate fits" or the "smoother alone", which draw only paths."""

    @cache  # One set of separate fits serves every seed of `fit_many`'s second step.
    def separate(name: str, autoregression: bool) -> forecast.Forecasters:
        past, _, period = collections[name]
        return forecast.fit_many(past, period, share=False, autoregression=autoregression)

    def trial(key: Any, data: str, method: str) -> dict[str, Any]:
        collection, start = collections[data], time.perf_counter()
        actual, models = collection.actual, separate(data, method != "smoother alone")
        if method == "fit_many, mean":
            shared = share_network(models.models, seed_of(key))[0]
            models = forecast.Forecasters(models.names, tuple(shared), {})
        ahead = models.forecast(actual.shape[1])
        ends = {f"coverage_{100 * level:g}": ahead.interval(level) for level in LEVELS}
        covered = {
            name: ((low <= actual) & (actual <= high)).mean(axis=0) for name, (low, high) in ends.items()
        }
        found = covered | {"seconds": time.perf_counter() - start} | collection.errors(ahead.mean)
        return found | {f"median_{name}": error for name, error in collection.errors(ahead.median).items()}

    with quietly():
        # These run first, so that the first one's seconds include the separate fits.
        shared = run_trials(trial, {"data": list(collections), "method": "fit_many, mean"}, seeds)
        return pd.concat([run_trials(trial, {"data": list(collections), "method": baselines}, [0]), shared])


def scores(trials: pd.DataFrame) -> dict[str, Any]:
    """One collection's scores by method, with a value for each seed."""
    covered = {name: trials[name].map(np.mean) for name in trials.filter(like="coverage_")}
    methods = dict(list(trials.assign(**covered).groupby("method", sort=False)))
    found = {name: rows[["mase", "smape", *covered]].to_dict("list") for name, rows in methods.items()}
    medians = {name: methods["fit_many, mean"][f"median_{name}"].tolist() for name in ("mase", "smape")}
    return found | {"fit_many, median": medians}


def by_step(trials: pd.DataFrame) -> dict[str, np.ndarray]:
    """The coverage of `fit_many`'s intervals at each step, for each seed."""
    covered = trials[trials["method"] == "fit_many, mean"].filter(like="coverage_")
    return {name.removeprefix("coverage_"): np.stack(covered[name]) for name in covered}
