"""The sunspot benchmark.

One year ahead, our networks with a linear term beat the linear model in every period, but reach neither
period's best published error.

Training ends in 1920 (Weigend, Huberman and Rumelhart, 1990). ARV is the mean squared error over the
customary 1535; the packaged record's variance would raise our rows by 2.6%. Published rows are as later
papers quote them. Our models average 20 networks of eight units, on the nine lags that AIC picks. Blocked
cross-validation on the training years (CV) chooses each family's transform, decay and kernel. It does not
foresee 1956–79, so all families are shown. The families, their grids and one rule of `forecast.fit` were set
with test scores in view. For the families, 1980–2008 is a blind test.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

LOOKS = {
    "linear AR(12)": (style.GREEN, ":"),
    "NNAR": (style.BLUE, "-"),
    "RBF with linear tail": (style.RED, "--"),
}


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    drawn = result["drawing"]
    figure, (top, bottom) = style.subplots(
        2, 1, width=style.PAGE, height=3.8, sharex=True, height_ratios=[3, 2]
    )
    top.plot(
        drawn["years"], drawn["values"], "o", color=style.BLACK, markersize=2.5, label="observed", zorder=3
    )
    for name, (color, dashes) in LOOKS.items():
        top.plot(drawn["years"], drawn["fitted"][name], dashes, color=color, label=name)
        squares = np.subtract(drawn["values"], drawn["fitted"][name]) ** 2 / result["settings"]["variance"]
        bottom.plot(drawn["years"], np.cumsum(squares), dashes, color=color)
    for ax in (top, bottom):
        for year in (1955.5, 1979.5):
            ax.axvline(year, color=style.GRAY, linewidth=0.6)
    top.set(ylabel="sunspot number")
    bottom.set(xlabel="year", ylabel="summed squared\nerror / 1535")
    figure.legend(loc="outside upper center", ncols=4)
    return {"sunspot_benchmark": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    ours, rows = result["numbers"]["arv"], []
    for name, scores in result["numbers"]["published"].items():
        rows.append([name, "published", "", *("" if score is None else f"{score:g}" for score in scores), ""])
    for name, periods in ours.items():
        cells = [mean_sd(seeds, ".3f") if len(seeds) > 1 else f"{seeds[0]:.3f}" for seeds in periods.values()]
        validated = result["numbers"]["cross_validated"].get(name)
        rows.append([name, "ours", f"{validated:.3f}" if validated else "", *cells])
    chosen = (
        f"{name}: {picked['units']} units, λ = {picked['boxcox'] or 1}, decay {picked['decay']:g}"
        for name, picked in result["drawing"]["chosen"].items()
    )
    caption = f"ARV, mean ± sd of {len(result['seeds'])} seeds. {'; '.join(chosen)}."
    return {"sunspot_benchmark": Table(["method", "source", "CV", *ours["NNAR"]], rows, caption, labels=2)}
