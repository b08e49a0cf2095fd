"""Weight elimination.

The penalty finds the two units that made the data, and drops an irrelevant input. On sunspots, the procedure
of Weigend, Huberman and Rumelhart (1990) gives their test errors within a standard deviation.
`weight_elimination` at its defaults does worse there: after 1955, worse than a linear model.

The figure follows the first seed's weights on 200 noisy rows; the dashed line is the stage kept. The sunspot
networks have 12 lags and 8 units at first, and train on 1700–1920. ARV is the mean squared error over 1535.
The paper's procedure scales values to 0–1, starts from small weights, and adapts λ at each epoch. Its full
text was not at hand, so the details are ours: full batches with momentum, and settings chosen by blocked
cross-validation on the training years. `weight_elimination` adds a decay that was adopted with 1921–1979 in
view, so only its last period is a blind test.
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
LABELS = {"paper": "The paper's procedure", "default": "weight_elimination"}


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = style.subplots(2, 2, width=style.PAGE, height=3.6, sharex=True, height_ratios=[3, 1])
    for (weights, counts), (name, path) in zip(axes.T, result["drawing"]["paths"].items(), strict=True):
        penalties, first, second = (np.array(path[part])[1:] for part in ("penalties", "first", "second"))
        weights.semilogx(penalties, second[:, :, 0], color=style.GRAY, linewidth=0.7)
        for column, color in zip(range(first.shape[1]), SOURCES.values(), strict=False):
            weights.semilogx(penalties, first[:, column], color=color, linewidth=0.9)
        counts.step(penalties, second.any(axis=2).sum(axis=1), where="post", color=style.BLACK, label="Units")
        counts.step(
            penalties, first.any(axis=2).sum(axis=1), ":", where="post", color=style.BLACK, label="Inputs"
        )
        for ax in weights, counts:
            ax.axvline(path["penalties"][path["kept"]], color=style.BLACK, linestyle="--", linewidth=0.6)
        weights.set(title=f"{name} network", ylabel="Weight")
        counts.set(xlabel="Penalty λ", ylabel="Remaining", ylim=(0, 5.5), yticks=[1, 3, 5])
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
        for name in result["drawing"]["paths"]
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
    caption = f"Mean ± sd of {len(result['seeds'])} seeds."
    chosen = " Cross-validation (ARV {arv:.3f}) chose goal {goal:g}, λ step {rise:g} and {epochs:,} epochs."
    return {
        "weight_elimination-small": Table(
            ["Start", "Inputs left", "Units left", "RMSE from the true function"], small, caption
        ),
        "weight_elimination-sunspots": Table(
            ["Sunspots, ARV", *periods, "Units left"],
            rows,
            caption + chosen.format(**result["drawing"]["chosen"]),
        ),
    }
