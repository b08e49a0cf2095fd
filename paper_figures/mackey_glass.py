"""The Mackey–Glass series.

Learning the centers cuts the error by four to seven times. An MLP with as many parameters is better with 50
units, and worse with 143.

Lags 0, 6, 12 and 18 of the series (τ = 17) predict 50 or 85 steps ahead. Each seed draws another stretch, of
1,000 points to train and 500 later ones to test; settings were fixed on still others. Fixed centers come from
`two_stage`, learned ones from 300 steps of `train`, and the MLP from 100 of Levenberg–Marquardt. Platt's
(1991) network sees each point only once, which is harder; no off-line table was at hand.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

MODELS = ("Fixed centers", "Learned centers", "MLP")


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    curves = {name: np.array(values) for name, values in result["drawing"]["curves"].items()}
    horizon, units = result["settings"]["tasks"][0]
    figure, (top, bottom) = style.subplots(2, 1, width=style.PAGE, height=3.2, sharex=True)
    top.plot(curves["series"], color=style.BLACK, linewidth=0.8)
    top.set(ylabel="$x(t)$", title=f"The test series, and the errors of {units} units {horizon} steps ahead")
    for name, dashes in zip(MODELS, ("--", "-", ":"), strict=True):
        bottom.plot(curves[name] - curves["series"], dashes, linewidth=0.9, label=name)
    bottom.set(xlabel="Time", ylabel="Error", xlim=(0, len(curves["series"])))
    figure.legend(loc="outside lower center", ncols=3)
    return {"mackey_glass": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    published = result["numbers"]["published"]
    rows = [
        [*task.split(), *(mean_sd(scores[name], ".4f") for name in MODELS), str(published.get(task, ""))]
        for task, scores in result["drawing"]["errors"].items()
    ]
    caption = f"Test RMSE over the series' standard deviation; mean ± sd of {len(result['seeds'])} seeds."
    return {"mackey_glass": Table(["Horizon", "Units", *MODELS, "Platt, on-line"], rows, caption, labels=2)}
