"""The sunspot benchmark of Weigend, Huberman and Rumelhart (1990), with settings chosen on 1700–1920.

python -m experiments sunspot_benchmark    # about a minute
"""

from itertools import product
from typing import Any

import numpy as np

from experiments.autoregressions import linear, quietly
from experiments.datasets import sunspot_numbers
from experiments.results import Result, Tolerance, fingerprint
from rbfjax import forecast

LAGS, SIZE, VARIANCE = 12, 8, 1535.0
ORDER = 9  # What AIC picks on 1700–1920, with or without square roots; the networks use only these lags.
PERIODS = {"1700–1920": (1700, 1920), "1921–55": (1921, 1955), "1956–79": (1956, 1979)}
GRID: dict[str, list[Any]] = {"boxcox": [None, 0.5], "decay": [0.1, 0.3, 1.0]}
FAMILIES: dict[str, dict[str, list[Any]]] = {
    "NNAR": {"units": ["sigmoid"], "skip": [False]},
    "NNAR with skip": {"units": ["sigmoid"], "skip": [True]},
    "RBF": {"units": ["gaussian", "multiquadric"], "skip": [False]},
    "RBF with linear tail": {"units": ["gaussian", "multiquadric"], "skip": [True]},
}
SEEDS, FOLDS = range(5), 4
PUBLISHED = {
    "threshold autoregression": [0.097, 0.097, 0.28],
    "12-8-1 network, weight elimination": [0.082, 0.086, 0.35],
    "RBF network (He and Lapedes)": [None, 0.092, None],
    "soft weight sharing": [None, 0.072, None],
    "Bayesian mixture of experts": [0.079, 0.089, 0.26],
}


def validation_error(train: np.ndarray, settings: dict[str, Any]) -> float:
    """ARV on blocks of the training years, each made a gap while the networks are fitted."""
    errors = []
    for block in np.array_split(np.arange(LAGS, len(train)), FOLDS):
        gapped = train.copy()
        gapped[block] = np.nan
        errors.append(forecast.nnar(gapped, p=ORDER, size=SIZE, **settings).apply(train).residuals[block])
    return float(np.mean(np.concatenate(errors) ** 2) / VARIANCE)


def run() -> Result:
    years, y = sunspot_numbers()
    years, y, train = years[years <= 1979], y[years <= 1979], y[years <= 1920]
    models: dict[str, list[Any]] = {"linear AR(12)": [linear(train, LAGS)]}
    chosen, validated = {}, {}
    with quietly():
        for name, family in FAMILIES.items():
            grid = GRID | family
            candidates = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
            errors = [validation_error(train, settings) for settings in candidates]
            chosen[name], validated[name] = candidates[np.argmin(errors)], min(errors)
            models[name] = [
                forecast.nnar(train, p=ORDER, size=SIZE, random_state=s, **chosen[name]) for s in SEEDS
            ]
    models["forecast.fit"] = [forecast.fit(train, random_state=seed) for seed in SEEDS]

    fitted = {name: np.array([model.apply(y).fitted for model in fits]) for name, fits in models.items()}
    within = {
        period: (max(first, years[LAGS]) <= years) & (years <= last)
        for period, (first, last) in PERIODS.items()
    }
    arv = {
        name: {
            period: np.nanmean((y - guess)[:, rows] ** 2, axis=1) / VARIANCE
            for period, rows in within.items()
        }
        for name, guess in fitted.items()
    }
    tested = years > 1920
    return Result(
        settings={
            "lags": LAGS,
            "order": ORDER,
            "size": SIZE,
            "variance": VARIANCE,
            "grid": GRID,
            "families": FAMILIES,
        },
        seeds=list(SEEDS),
        numbers={"arv": arv, "cross_validated": validated, "published": PUBLISHED},
        drawing={
            "chosen": chosen,
            "years": years[tested],
            "values": y[tested],
            "fitted": {name: guess[0, tested] for name, guess in fitted.items()},
        },
        data={"sunspots": fingerprint(y)},
        tolerance=Tolerance(0.15),
    )
