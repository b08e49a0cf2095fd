"""The sunspot benchmark of Weigend, Huberman and Rumelhart (1990), with settings chosen on 1700–1920.

python -m experiments sunspot_benchmark    # about a minute
"""

from functools import partial
from typing import Any

import numpy as np

from experiments.autoregressions import linear, quietly
from experiments.datasets import sunspot_numbers
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import run_trials, seed_of
from rbfjax import forecast

LAGS, SIZE, VARIANCE = 12, 8, 1535.0
ORDER = 9  # What AIC picks on 1700–1920, with or without square roots; the networks use only these lags.
PERIODS = {
    "1700–1920": (1700, 1920),
    "1921–55": (1921, 1955),
    "1956–79": (1956, 1979),
    "1980–2008": (1980, 2008),
}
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
    train = y[years <= 1920]

    def validation(key: Any, family: str, **settings: Any) -> dict[str, float]:
        return {"arv": validation_error(train, settings)}

    def trial(key: Any, method: Any) -> dict[str, Any]:
        return {"fitted": method(train, random_state=seed_of(key)).apply(y).fitted}

    with quietly():
        grids = [{"family": name} | GRID | family for name, family in FAMILIES.items()]
        tried = run_trials(validation, grids, [0]).drop(columns="seed")
        best = tried.loc[tried.groupby("family", sort=False)["arv"].idxmin()].set_index("family")
        validated, chosen = best.pop("arv").to_dict(), best.to_dict("index")
        methods = {name: partial(forecast.nnar, p=ORDER, size=SIZE, **one) for name, one in chosen.items()}
        table = run_trials(trial, {"method": methods | {"forecast.fit": forecast.fit}}, SEEDS)
    fitted = {"linear AR(12)": linear(train, LAGS).apply(y).fitted[None]}
    fitted |= {name: np.stack(rows["fitted"]) for name, rows in table.groupby("method", sort=False)}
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
