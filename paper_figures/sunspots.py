"""Sunspots: neural autoregression.

The two examples of *Forecasting: Principles and Practice* (Hyndman and Athanasopoulos, 2018 and 2021):
yearly sunspot area on a log scale, and sunspot numbers on a square-root scale. The lags and sizes are found
from the data, and each model averages 20 networks. The left panels show the 30-year forecast with intervals
from 1,000 paths, and the right panels nine of those paths.

The book draws its errors from the training residuals; ours come from held-out rows, so the intervals are
wider. It publishes no accuracy figure. For the table, each method is fitted without the last 40 years, with
lags chosen on what remains, and then forecasts from every one of those years without refitting. The RBF
autoregression has thin-plate units, a linear tail and a weight decay of 1.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style
from rbfjax.plot.forecast import fan


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = style.subplots(2, 2, width=style.PAGE, height=4.4, width_ratios=[3, 2], sharey="row")
    for (left, right), letters, (name, drawn) in zip(
        axes, ("ab", "cd"), result["drawing"].items(), strict=True
    ):
        years, values = np.array(drawn["years"]), np.array(drawn["values"])
        ahead = years[-1] + 1 + np.arange(len(drawn["mean"]))
        left.plot(years[-150:], values[-150:], color=style.BLACK, linewidth=0.7, label="observed")
        fan(left, ahead, drawn["mean"], {float(level): ends for level, ends in drawn["intervals"].items()})
        left.set_title(f"({letters[0]}) {result['numbers'][name]['model']}", loc="left")
        logs = result["settings"]["series"][name]["boxcox"] == 0
        left.set(ylabel=name, yscale="log" if logs else "linear")

        right.plot(years[-15:], values[-15:], color=style.BLACK, linewidth=0.7)
        futures = np.vstack([np.full(len(drawn["futures"]), values[-1]), np.transpose(drawn["futures"])])
        lines = right.plot([years[-1], *ahead], futures, color=style.RED, linewidth=0.6, alpha=0.6)
        lines[0].set_label("simulated future")
        right.set_title(f"({letters[1]}) nine of its paths", loc="left")
    for ax in axes[-1]:
        ax.set(xlabel="year")
    handles = [handle for ax in axes[0] for handle in ax.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside lower center", ncols=5)
    return {"sunspots": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    rows, found = [], []
    for name, scores in result["numbers"].items():
        found.append(
            f"{name} gives {scores['model']} (published: {result['settings']['series'][name]['published']})"
        )
        for index, (method, errors) in enumerate(scores["rmse"].items()):
            cells = [mean_sd(seeds) if np.ptp(seeds) else f"{seeds[0]:.1f}" for seeds in errors.values()]
            rows.append(["" if index else name, method, *cells])
    caption = (
        f"Root mean square error over the last {result['settings']['test_years']} years, mean ± sd of "
        f"{len(result['seeds'])} seeds. On all years, {' and '.join(found)}."
    )
    return {"sunspots": Table(["series", "method", "1 year ahead", "5 years ahead"], rows, caption, labels=2)}
