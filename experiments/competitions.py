"""What the forecasting competitions share: scores of a collection, with and without its shared network."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from experiments.autoregressions import quietly
from rbfjax import forecast
from rbfjax.forecast.shared import share_network

LEVELS = (0.8, 0.95)


def compete(past: list[Any], actual: np.ndarray, period: int, seeds: Sequence[int]) -> dict[str, Any]:
    """Scores by method, with a value for each seed; and the first seed's coverage by step, and time."""
    scores: dict[str, dict[str, list[Any]]] = {}

    def score(name: str, points: np.ndarray, **more: float) -> None:
        mase = np.mean([forecast.mase(*row, period) for row in zip(actual, points, past, strict=True)])
        for measure, value in {"mase": mase, "smape": forecast.smape(actual, points), **more}.items():
            scores.setdefault(name, {}).setdefault(measure, []).append(value)

    def predict(name: str, models: forecast.Forecasters) -> tuple[forecast.Forecasts, dict[str, np.ndarray]]:
        ahead = models.forecast(actual.shape[1])
        ends = {f"{100 * level:g}": ahead.interval(level) for level in LEVELS}
        by_step = {
            key: ((low <= actual) & (actual <= high)).mean(axis=0) for key, (low, high) in ends.items()
        }
        score(name, ahead.mean, **{f"coverage_{key}": shares.mean() for key, shares in by_step.items()})
        return ahead, by_step

    with quietly():
        # The separate fits draw nothing, so one set of them serves every seed of `fit_many`'s second step.
        start = time.perf_counter()
        separate = forecast.fit_many(past, period, share=False)
        fitting, runs = time.perf_counter() - start, []
        predict("separate fits", separate)
        for seed in seeds:
            start = time.perf_counter()
            models = tuple(share_network(separate.models, seed)[0])
            ahead, by_step = predict("fit_many, mean", forecast.Forecasters(separate.names, models, {}))
            runs.append({"coverage": by_step, "seconds": fitting + time.perf_counter() - start})
            score("fit_many, median", ahead.median)
    return {"scores": scores, **runs[0]}
