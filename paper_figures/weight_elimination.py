"""Weight elimination

Networks of five hidden units learn 200 noisy rows made by two units. The third input of the 3-5-1 network has
no effect on the target. The curves are the weights of the first seed as the penalty rises; the dashed line
is the stage kept.

The sunspot network has 12 lags and starts with 8 units, as in Weigend, Huberman and Rumelhart (1990). It is
trained on 1700–1920 and predicts one year ahead. ARV is the mean squared error over 1535, the customary
variance. Unlike in the paper, the data are standardized, the trainer is Levenberg–Marquardt, ordinary
weight decay is added, λ follows a fixed schedule, and the stage is chosen by an information criterion on the
training years, or as the smallest network that meets the published training error. The sigmoid networks have
the paper's w₀ of 1. The published errors on the later years are missed. The decay and the second rule
for the stage were adopted with the scores of 1921–1979 in view. The blind test is 1980–2008.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

SOURCES = {
    "From input 1": style.BLUE,
    "From input 2": style.GREEN,
    "From input 3": style.RED,
    "To the output": style.GRAY,
}
LABELS = {
    "goal": "Ours, sigmoid, to the published training error",
    "paper": "Ours, sigmoid",
    "default": "Ours, by default",
}


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = style.subplots(2, 2, width=style.PAGE, height=3.6, sharex=True, height_ratios=[3, 1])
    for (weights, counts), (name, path) in zip(axes.T, result["drawing"].items(), strict=True):
        penalties, (first, second) = path["penalties"][1:], (np.array(layer)[1:] for layer in path["weights"])
        weights.semilogx(penalties, second[:, :, 0], color=style.GRAY, linewidth=0.7)
        for column, color in zip(range(first.shape[1]), SOURCES.values(), strict=False):
            weights.semilogx(penalties, first[:, column], color=color, linewidth=0.9)
        counts.step(penalties, second.any(axis=2).sum(axis=1), where="post", color=style.BLACK, label="Units")
        counts.step(
            penalties, first.any(axis=2).sum(axis=1), ":", where="post", color=style.RED, label="Inputs"
        )
        for ax in weights, counts:
            ax.axvline(path["penalties"][path["kept"]], color=style.BLACK, linestyle="--", linewidth=0.6)
        weights.set(title=f"{name} network", ylabel="Weight")
        counts.set(xlabel="Penalty λ", ylabel="Left", ylim=(0, 5.5), yticks=[1, 3, 5])
    handles = [Line2D([], [], color=color, label=label) for label, color in SOURCES.items()]
    figure.legend(
        handles=handles + counts.get_legend_handles_labels()[0], loc="outside lower center", ncols=6
    )
    return {"weight_elimination": figure}


def _column(runs: list[dict[str, Any]], key: str) -> np.ndarray:
    return np.array([run[key] for run in runs])


def tables(result: dict[str, Any]) -> dict[str, Table]:
    numbers, spots = result["numbers"], result["numbers"]["sunspots"]
    styles = {"inputs": ".1f", "units": ".1f", "rmse": ".3f"}
    small = [
        [name, *(mean_sd(_column(numbers[name], key), form) for key, form in styles.items())]
        for name in result["drawing"]
    ]
    rows = [
        [
            "Published network",
            *("" if arv is None else f"{arv:g}" for arv in spots["published"]["arv"]),
            str(spots["published"]["units"]),
        ],
        ["Linear AR(12)", *(f"{arv:.3f}" for arv in spots["linear"]), ""],
    ]
    for name, label in LABELS.items():
        errors = (mean_sd(period, ".3f") for period in _column(spots[name], "arv").T)
        rows.append([label, *errors, mean_sd(_column(spots[name], "units"))])
    periods = [f"{first}–{last}" for first, last in result["settings"]["periods"]]
    caption = "Mean ± standard deviation over seeds."
    return {
        "weight_elimination-small": Table(
            ["Start", "Inputs left", "Units left", "RMSE from the true function"], small, caption
        ),
        "weight_elimination-sunspots": Table(["Sunspots, ARV", *periods, "Units left"], rows, caption),
    }
