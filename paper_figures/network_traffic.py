"""Network traffic: RBF against linear and sigmoid autoregressions.

The test minutes climb above any in training. Sigmoid units saturate there and thin-plate units keep growing,
while Gaussian units fade and leave the forecast to their linear tail.

Users connected to a server in each of 100 minutes (R's `WWWusage`; Durbin and Koopman, 2001). Methods are
fitted to the first 70 and never refitted. The autoregressions share the lags that AIC picks.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

LOOKS = {
    "linear AR": (style.GREEN, ":"),
    "NNAR": (style.BLUE, "-"),
    "RBF, thin-plate": (style.ORANGE, "-."),
    "RBF, Gaussian": (style.RED, "--"),
}


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    drawn, start = result["drawing"], result["settings"]["training_minutes"]
    minutes, values = np.array(drawn["minutes"]), np.array(drawn["values"])
    figure, (series, errors) = style.subplots(1, 2, width=style.PAGE, height=2.7, width_ratios=[3, 2])
    series.plot(minutes, values, "o", color=style.BLACK, markersize=1.6, label="observed", zorder=3)
    series.axvline(minutes[start] - 0.5, color=style.GRAY, linewidth=0.6)
    errors.axhline(0, color=style.GRAY, linewidth=0.6)
    for name, (color, dashes) in LOOKS.items():
        series.plot(minutes[start:], drawn["forecasts"][name], dashes, color=color, label=name)
        errors.plot(minutes[start:], values[start:] - drawn["forecasts"][name], dashes, color=color)
    series.set(xlabel="minute", ylabel="users")
    errors.set(xlabel="minute", ylabel="observed − forecast")
    series.set_title("(a) forecasts one minute ahead", loc="left")
    errors.set_title("(b) their errors", loc="left")
    figure.legend(loc="outside lower center", ncols=5)
    return {"network_traffic": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    rows = [
        [name, *(mean_sd(seeds, ".2f") if np.ptp(seeds) else f"{seeds[0]:.2f}" for seeds in errors.values())]
        for name, errors in result["numbers"]["rmse"].items()
    ]
    header = ["method", *(f"{steps} min ahead" for steps in result["settings"]["steps_ahead"])]
    caption = (
        f"Root mean square error in users over the test minutes, mean ± sd of {len(result['seeds'])} seeds."
    )
    return {"network_traffic": Table(header, rows, caption)}
