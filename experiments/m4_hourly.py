"""`forecast.fit_many` on the hourly series of M4 (Makridakis, Spiliotis and Assimakopoulos, 2020).

python -m experiments m4_hourly    # about a minute
"""

import numpy as np

from experiments.competitions import Collection, by_step, compete, scores
from experiments.datasets import m4_hourly
from experiments.results import Result, Tolerance, fingerprint

SEEDS, PERIOD = range(3), 24
# From the competition's published evaluation of its entries on the hourly series.
PUBLISHED = {
    "M4's winner": {"mase": 0.893, "smape": 9.33},
    "M4's best on hourly": {"mase": 0.801, "smape": 8.91},
}


def run() -> Result:
    past, actual = m4_hourly()
    hourly = Collection(past, actual, PERIOD)
    found = compete({"hourly": hourly}, SEEDS, "separate fits")
    peers = {"seasonal naive": hourly.errors(np.array([np.tile(y[-PERIOD:], 2) for y in past])), **PUBLISHED}
    return Result(
        settings={"period": PERIOD, "horizon": actual.shape[1], "paths": 1000},
        seeds=list(SEEDS),
        numbers={"scores": scores(found), "peers": peers},
        drawing={"coverage": by_step(found)},
        timings={"fit_and_intervals": found.set_index("method")["seconds"][["fit_many, mean"]].iloc[0]},
        data={"M4 hourly": fingerprint(np.concatenate(past), actual)},
        tolerance=Tolerance(0.01),
    )
