"""Chaotic series.

Mackey–Glass with a delay of 17, read every 3 time units, and the x of the Lorenz system, read every 0.05,
each with noise of 1% of its deviation. Every method is fitted to 1,000 values at its defaults, and forecasts
from eight later origins without refitting. `forecast.fit` finds the dynamics nonlinear, and uses its RBF
autoregression. The left panels show the first origin of the first seed, and the right panels the mean of all.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

LOOKS = {"linear AR": (style.GRAY, ":"), "NNAR": (style.RED, "--"), "forecast.fit": (style.BLUE, "-")}


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = style.subplots(2, 2, width=style.PAGE, height=4.2, width_ratios=[3, 2])
    for (left, right), letters, (system, drawn) in zip(
        axes, ("ab", "cd"), result["drawing"].items(), strict=True
    ):
        steps = np.arange(1, len(drawn["values"]) // 2 + 1)
        left.plot(
            np.r_[steps - len(steps), steps], drawn["values"], ".", color=style.BLACK, ms=3, label="observed"
        )
        for name, curves in drawn["methods"].items():
            color, dashes = LOOKS[name]
            left.plot(steps, curves["first"], dashes, color=color, label=name)
            right.plot(steps, curves["by_step"], dashes, color=color)
        left.set(xlabel="steps ahead", ylabel="x")
        right.set(xlabel="steps ahead", ylabel="error / deviation", yscale="log")
        left.set_title(f"({letters[0]}) {system}", loc="left")
        right.set_title(f"({letters[1]}) its mean absolute error", loc="left")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return {"chaos": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    systems = result["numbers"]
    rows = [[name, *(mean_sd(errors[name], ".3f") for errors in systems.values())] for name in LOOKS]
    caption = (
        "Mean absolute error over the series' deviation, through 40 steps of Mackey–Glass and 20 of Lorenz; "
        f"mean ± sd of {len(result['seeds'])} seeds."
    )
    return {"chaos": Table(["method", *systems], rows, caption)}
