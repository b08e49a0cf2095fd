"""Learned against fixed centers.

Four learned centers do what takes 8 to 32 fixed ones. An MLP with as many parameters does about as well, and
better on concrete.

All methods minimize the same loss: cross-entropy for classes, and otherwise squared error. Each seed splits
the rows 60/20/20, and the validation rows choose the overlap, ridge and stopping step. Fixed centers count as
parameters. Bars are one standard deviation. The protocol was developed on scikit-learn's digits and Yeh's
(1998) concrete with test errors in view. The blind test is the cells and Sacramento houses of R's
`modeldata`.

The map fits the depths of 700 earthquakes near Fiji (R's `quakes`) with eight units of one spread, and scores
300 others, over ten splits. K-means puts centers where the rows are, and descent where they explain the
depth.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, StrMethodFormatter

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

LOOKS = {
    "random": ("Random centers", style.GRAY, "^--"),
    "k-means": ("k-means centers", style.BLUE, "s--"),
    "learned": ("Learned centers", style.RED, "o-"),
    "learned, with spreads": ("Learned centers and spreads", style.ORANGE, "D-"),
    "MLP": ("MLP", style.BLACK, "x:"),
}
CLASSES = ("digits", "cells")


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    return {"learned_centers": _errors(result), "learned_centers-paths": _paths(result["drawing"]["map"])}


def _errors(result: dict[str, Any]) -> Figure:
    tasks = result["drawing"]["errors"]
    rows = -(-len(tasks) // 2)
    figure, axes = style.subplots(
        rows, min(2, len(tasks)), width=style.PAGE, height=0.4 + 2.3 * rows, squeeze=False
    )
    for ax, (task, methods) in zip(axes.flat, tasks.items(), strict=False):
        parameters = result["settings"]["parameters"][task]
        for place, (method, (label, color, look)) in enumerate(LOOKS.items()):
            errors = np.array(methods[method])
            at = np.multiply(parameters, 1.025 ** (place - 2))  # Side by side, so that bars do not overlap.
            ax.errorbar(
                at, errors.mean(1), errors.std(1, ddof=1), fmt=look, color=color, elinewidth=0.6, label=label
            )
        measure = "misclassified (%)" if task in CLASSES else "RMSE (% of s.d.)"
        ax.set(xscale="log", xlabel="parameters", ylabel=f"test {measure}", title=task)
        ax.set_xticks(parameters, [f"{count:,}" for count in parameters])
        ax.set_yscale("log" if task == "digits" else "linear")
        ax.yaxis.set_major_locator(
            LogLocator(subs=(1, 2, 5)) if task == "digits" else MaxNLocator(5, integer=True)
        )
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        ax.minorticks_off()
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5, columnspacing=1.2
    )
    return figure


def _paths(drawing: dict[str, Any]) -> Figure:
    figure, axes = style.subplots(1, 2, width=style.PAGE, height=3.7, sharex=True, sharey=True)
    paths = np.array(drawing["paths"])
    for ax, (stage, errors) in zip(axes, drawing["rmse"].items(), strict=True):
        quakes = ax.scatter(*np.transpose(drawing["x"]), c=drawing["y"], s=5, linewidths=0, cmap="viridis_r")
        ax.plot(*paths[0].T, "D", color=style.RED, mfc="white", ms=5, mew=1, zorder=4, label="k-means center")
        ax.set(aspect="equal", xlabel="longitude (°E)")
        ax.set_title(f"{stage} centers: held-out RMSE {mean_sd(errors, '.0f')} km")
    axes[0].set_ylabel("latitude (°N)")
    axes[1].plot(paths[..., 0], paths[..., 1], color=style.RED, linewidth=0.9)[0].set_label("Path of descent")
    axes[1].plot(
        *paths[-1].T, "D", color=style.RED, mec="white", ms=6, mew=0.5, zorder=5, label="Learned center"
    )
    axes[1].plot([], [], ".", color=style.GRAY, label="Earthquake")
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.colorbar(quakes, ax=axes, label="depth (km)", shrink=0.8)
    return figure


def tables(result: dict[str, Any]) -> dict[str, Table]:
    rows = [
        [task, method, *map(mean_sd, errors)]
        for task, methods in result["drawing"]["errors"].items()
        for method, errors in methods.items()
    ]
    header = ["data", "centers", *(f"{size} units" for size in result["settings"]["sizes"])]
    caption = (
        f"Test error, mean ± sd of {len(result['seeds'])} seeds: percent misclassified for "
        f"{' and '.join(CLASSES)}, and otherwise the RMSE in percent of the targets' standard deviation."
    )
    return {"learned_centers": Table(header, rows, caption, 2)}
