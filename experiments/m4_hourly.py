"""`forecast.fit_many` on the hourly series of M4 (Makridakis, Spiliotis and Assimakopoulos, 2020).

python -m experiments m4_hourly    # about a minute
"""

import numpy as np

from experiments.competitions import compete
from experiments.datasets import m4_hourly
from experiments.results import Result, Tolerance, fingerprint
from rbfjax import forecast

SEEDS, PERIOD = range(3), 24
# From the competition's published evaluation of its entries on the hourly series.
PUBLISHED = {
    "M4's winner": {"mase": 0.893, "smape": 9.33},
    "M4's best on hourly": {"mase": 0.801, "smape": 8.91},
}


def run() -> Result:
    past, actual = m4_hourly()
    found = compete(past, actual, PERIOD, SEEDS)
    naive = np.array([np.tile(y[-PERIOD:], 2) for y in past])
    mase = np.mean([forecast.mase(*row, PERIOD) for row in zip(actual, naive, past, strict=True)])
    peers = {"seasonal naive": {"mase": mase, "smape": forecast.smape(actual, naive)}, **PUBLISHED}
    return Result(
        settings={"period": PERIOD, "horizon": actual.shape[1], "paths": 1000},
        seeds=list(SEEDS),
        numbers={"scores": found["scores"], "peers": peers},
        drawing={"coverage": found["coverage"]},
        timings={"fit_and_intervals": found["seconds"]},
        data={"M4 hourly": fingerprint(np.concatenate(past), actual)},
        tolerance=Tolerance(0.01),
    )
