"""Sunspots: neural autoregression.

NNAR picks the networks of Hyndman and Athanasopoulos (2018 and 2021), and carries the cycle forward. Without
weight decay it overfits, and loses to a linear model. Its sigmoid units also level off below the record peak
of 1957.

Areas are modeled on a log scale and numbers on a square-root scale, each by 20 networks. Intervals come from
1,000 paths with held-out errors, so they are wider than the book's, which gives no accuracy figure. For the
table, methods are fitted without the last 40 years and never refitted. The RBF autoregression has thin-plate
units, a linear tail and a decay of 1. One rule of `forecast.fit` was set with recent sunspot numbers in view,
so its rows are no independent test.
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
