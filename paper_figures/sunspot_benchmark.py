"""The sunspot benchmark.

Yearly sunspot numbers, one step ahead from 12 lags, trained on 1700–1920 (Weigend, Huberman and Rumelhart,
1990). ARV is the mean squared error over 1535, the customary variance of the record. The packaged years
1700–1979 have 1495.6, which would raise our rows by 2.6%. Published rows are as later papers quote them.

Our networks take the nine lags that AIC picks, have eight hidden units, and are averaged over 20 starts. In
each family the transform, decay and kernel are chosen by four-fold blocked cross-validation within 1700–1920,
whose ARV is the first column. All families are shown, because that score does not foresee 1956–79, whose peak
is far above any in training. `forecast.fit` makes all its own choices. We do not reach the best published
figure of either test period; those two come from different methods. The families and their grids were drawn
up with test scores in view as far as 1979. The blind test is 1980–2008.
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
