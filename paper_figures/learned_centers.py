"""Learned against fixed centers.

Test error against the number of hidden units on scikit-learn's handwritten digits (1,797 rows, 64 pixels) and
on Yeh's (1998) concrete strength table (1,005 distinct rows, 8 inputs). Each seed splits the rows 60/20/20.
The validation rows choose the overlap and ridge of the fixed networks, and the stopping step of the trained
ones. Learned centers start from the k-means network. Spreads are one for each center, and ellipsoids have one
for each center and feature. The MLP has one layer of as many tanh units; on the digits it minimizes
cross-entropy, where the RBF networks fit one-hot targets by least squares, which is poor with fewer units
than classes. Bars are one standard deviation over seeds. The ordering is that of Wettschereck and Dietterich
(1991), who did not use these data. The ellipsoids, and the search over the ridge, were added to the protocol
with test errors in view.

The map shows eight centers fitted to the depths of 1,000 earthquakes near Fiji (R's `quakes`). K-means puts
them where the rows are; descent moves them to where they explain the depth. Circles have a radius of one
spread.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

PLACEMENTS = {"random": (style.GRAY, "^"), "k-means": (style.BLUE, "s"), "learned": (style.RED, "o")}
MEASURES = {"digits": "misclassified (%)", "concrete": "RMSE (% of the targets' s.d.)"}
METHODS = [name + suffix for name in PLACEMENTS for suffix in ("", ", spreads learned")]
METHODS += ["learned, ellipsoids learned", "MLP"]


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    return {"learned_centers": _errors(result), "learned_centers-paths": _paths(result["drawing"]["map"])}


def _errors(result: dict[str, Any]) -> Figure:
    sizes = result["settings"]["sizes"]
    figure, axes = style.subplots(1, 2, width=style.PAGE, height=3.1)
    for ax, letter, (task, measure) in zip(axes, "ab", MEASURES.items(), strict=True):
        for place, method in enumerate(METHODS):
            errors = np.array(result["drawing"]["errors"][task][method])
            placement, _, spreads_learned = method.partition(",")
            color, marker = PLACEMENTS.get(placement, (style.BLACK, "x"))
            if "ellipsoids" in method:
                color, marker = style.GREEN, "D"
            ax.errorbar(
                np.multiply(sizes, 1.02 ** (place - 3)),  # Side by side, so that the bars do not overlap.
                errors.mean(axis=1),
                errors.std(axis=1, ddof=1),
                color=color,
                marker=marker,
                linestyle=":" if method == "MLP" else "-" if spreads_learned else "--",
                markerfacecolor=color if spreads_learned else "white",
                elinewidth=0.6,
                label=method,
            )
        ax.set(xscale="log", yscale="log", xlabel="hidden units", ylabel=f"test {measure}")
        ax.set_title(f"({letter}) {task}", loc="left")
        ax.set_xticks(sizes, map(str, sizes))
        ticks = [0.5, 1, 2, 5, 10, 20, 50] if task == "digits" else [30, 40, 50, 60, 80]
        ax.set_yticks(ticks, map(str, ticks))
        ax.minorticks_off()
    figure.legend(
        *axes[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=4,
        title="centers",
        columnspacing=1.2,
    )
    return figure


def _paths(drawing: dict[str, Any]) -> Figure:
    figure, axes = style.subplots(1, 2, width=style.PAGE, height=3.5, sharex=True, sharey=True)
    paths = np.array(drawing["paths"])
    for ax, letter, stage, points in zip(axes, "ab", drawing["rmse"], paths[[0, -1]], strict=True):
        quakes = ax.scatter(*np.transpose(drawing["x"]), c=drawing["y"], s=5, linewidths=0, cmap="viridis_r")
        ax.plot(*points.T, "D", color=style.RED, markeredgecolor="white", markersize=5, mew=0.5, zorder=4)
        for point, spread in zip(points, drawing["spreads"][stage], strict=True):
            ax.add_artist(Circle(point, spread, fill=False, color=style.GRAY, linewidth=0.5, in_layout=False))
        ax.set(aspect="equal", xlabel="longitude (°E)")
        ax.set_title(f"({letter}) {stage} centers: training RMSE {drawing['rmse'][stage]:.0f} km", loc="left")
    axes[0].set_ylabel("latitude (°N)")
    axes[1].plot(paths[..., 0], paths[..., 1], color=style.RED, linewidth=0.9)
    axes[1].plot(*paths[0].T, "D", color=style.RED, markerfacecolor="white", markersize=4, mew=0.7)
    figure.colorbar(quakes, ax=axes, label="depth (km)", shrink=0.8)
    return figure


def tables(result: dict[str, Any]) -> dict[str, Table]:
    rows = [
        [task, method, *map(mean_sd, result["drawing"]["errors"][task][method])]
        for task in MEASURES
        for method in METHODS
    ]
    header = ["data", "centers", *(f"{size} units" for size in result["settings"]["sizes"])]
    measures = "; ".join(f"{task}, {measure}" for task, measure in MEASURES.items())
    return {
        "learned_centers": Table(
            header, rows, f"Test error over {len(result['seeds'])} seeds: {measures}.", 2
        )
    }
