"""Chaotic series.

`forecast.fit` finds the dynamics nonlinear, and its RBF autoregression follows them far better than NNAR or a
linear model.

Mackey–Glass (delay 17) is read every 3 time units and Lorenz's x every 0.05, with 1% noise. Methods are
fitted to 1,000 values at their defaults, and forecast from eight later origins without refitting. The left
panels show the first; bands span the seeds.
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
        for name, (color, dashes) in LOOKS.items():
            errors = np.array(drawn["by_step"][name])
            left.plot(steps, drawn["first"][name], dashes, color=color, label=name)
            right.plot(steps, errors.mean(axis=0), dashes, color=color)
            right.fill_between(steps, errors.min(axis=0), errors.max(axis=0), color=color, alpha=0.15, lw=0)
        left.axvline(0.5, color=style.GRAY, linewidth=0.5)
        left.set(xlabel="steps ahead", ylabel="$x$")
        right.set(xlabel="steps ahead", ylabel="error / s.d. of the series", yscale="log")
        left.set_title(f"({letters[0]}) {system}", loc="left")
        right.set_title(f"({letters[1]}) {system}, mean absolute error", loc="left")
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
