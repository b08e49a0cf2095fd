"""Sunspots: neural autoregression.

The two examples of *Forecasting: Principles and Practice* (Hyndman and Athanasopoulos, 2018 and 2021): yearly
sunspot area on a log scale, and sunspot numbers on a square-root scale. The lags and sizes are found from the
data, and each model averages 20 networks. The top panels show the 30-year forecast with intervals from 1,000
paths, the middle panels nine of those paths, and the bottom panels the held-out years.

The book draws its errors from the training residuals; ours come from held-out rows, so the intervals are
wider. It publishes no accuracy figure. For the table, each method is fitted without the last 40 years, with
lags chosen on what remains, and then forecasts from every one of those years without refitting. The RBF
autoregression has thin-plate units, a linear tail and a weight decay of 1.

NNAR loses to the linear model because it overfits. Each network has dozens of weights and no penalty, for
only 100 to 250 years. It errs less than the linear model on the training years, and more on the held-out
ones. Decay cures that on the areas. On the numbers it does not one year ahead, for sigmoid units also level
off below the record peak of 1957, which a linear term reaches.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style
from rbfjax.plot.forecast import fan


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = style.subplots(3, 2, width=style.PAGE, height=6.2)
    for (top, middle, bottom), letters, (name, drawn) in zip(
        axes.T, ("ace", "bdf"), result["drawing"].items(), strict=True
    ):
        years, values = np.array(drawn["years"]), np.array(drawn["values"])
        ahead = years[-1] + 1 + np.arange(len(drawn["mean"]))
        top.plot(years[-70:], values[-70:], color=style.BLACK, linewidth=0.7, label="observed")
        fan(top, ahead, drawn["mean"], {float(level): ends for level, ends in drawn["intervals"].items()})
        top.lines[-1].set_label("NNAR")
        top.plot(ahead, drawn["radial"], "--", color=style.RED, label="RBF autoregression")
        top.set_title(f"({letters[0]}) {result['numbers'][name]['model']}", loc="left")

        middle.plot(years[-15:], values[-15:], color=style.BLACK, linewidth=0.7)
        futures = np.vstack([np.full(len(drawn["futures"]), values[-1]), np.transpose(drawn["futures"])])
        middle.plot([years[-1], *ahead], futures, color=style.BLUE, linewidth=0.5, alpha=0.6)
        middle.set_title(f"({letters[1]}) nine of its paths", loc="left")

        tested = slice(-result["settings"]["test_years"], None)
        bottom.plot(years[tested], values[tested], ".-", color=style.BLACK, linewidth=0.7, markersize=2.5)
        bottom.plot(years[tested], drawn["held_out"]["NNAR"], color=style.BLUE)
        bottom.plot(years[tested], drawn["held_out"]["RBF autoregression"], "--", color=style.RED)
        bottom.plot(years[tested], drawn["held_out"]["linear AR"], ":", color=style.GRAY, label="linear AR")
        bottom.set_title(f"({letters[2]}) held-out years, one year ahead", loc="left")
        logs = result["settings"]["series"][name]["boxcox"] == 0
        for ax in (top, middle, bottom):
            ax.set(xlabel="year", ylabel=name, yscale="log" if logs and ax is not bottom else "linear")
    handles = [handle for ax in axes[:, 0] for handle in ax.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside lower center", ncols=6, columnspacing=1)
    return {"sunspots": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    rows, found = [], []
    for name, scores in result["numbers"].items():
        found.append(
            f"{name} gives {scores['model']} (published: {result['settings']['series'][name]['published']})"
        )
        for index, (method, errors) in enumerate(scores["rmse"].items()):
            columns = scores["training"][method], *errors.values()
            cells = [mean_sd(seeds) if np.ptp(seeds) else f"{seeds[0]:.1f}" for seeds in columns]
            rows.append(["" if index else name, method, *cells])
    caption = (
        f"Root mean square error over the last {result['settings']['test_years']} years, mean ± sd of "
        f"{len(result['seeds'])} seeds. On all years, {' and '.join(found)}."
    )
    return {
        "sunspots": Table(
            ["series", "method", "training years", "1 year ahead", "5 years ahead"], rows, caption, labels=2
        )
    }
