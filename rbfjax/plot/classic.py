"""Plots of the classical designs: a map's U-matrix, a ridge path, and the error as a network grows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from rbfjax.plot import style
from rbfjax.plot.tables import label

_CRITERIA = {"loo": "leave-one-out", "gcv": "GCV", "bic": "BIC", "evidence": "marginal likelihood"}


def u_matrix(som: Any, x: Any = None, labels: Any = None, *, ax: Axes | None = None) -> Axes:
    """Shade each unit of a self-organizing map by the distance to its neighbors; dark ridges part clusters.

    Given rows `x` and their `labels`, each unit shows the commonest label among the rows that it wins.
    """
    if (x is None) != (labels is None):
        raise ValueError("To label the units, pass both x and labels.")
    if (som.places % 1).any():
        angles = np.pi / 6 + np.arange(6) * np.pi / 3
        corners = np.column_stack([np.cos(angles), np.sin(angles)]) / 3**0.5
    else:
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    with style.axes(ax) as ax:
        cells = PolyCollection(list(som.places[:, None] + corners), array=som.u_matrix, cmap="Greys")
        cells.set(edgecolor=style.GRAY, linewidth=0.3)
        ax.add_collection(cells)
        ax.autoscale_view()
        ax.set_aspect("equal")
        ax.set_axis_off()
        ax.figure.colorbar(cells, ax=ax, label="Distance to neighbors", shrink=0.8)
        if x is not None:
            winners, (names, codes) = som.predict(x), np.unique(np.ravel(labels), return_inverse=True)
            if len(codes) != len(winners):
                raise ValueError(f"There are {len(codes)} labels for {len(winners)} rows.")
            halo = [withStroke(linewidth=1.5, foreground="white")]
            for unit in np.unique(winners):
                text = label(names[np.bincount(codes[winners == unit]).argmax()], 8)
                ax.annotate(text, som.places[unit], ha="center", va="center", size=7, path_effects=halo)
    return ax


def ridge_path(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the four criteria of `global_ridge` against the ridge, with a dot at each one's minimum."""
    ridges = np.asarray(model.path["ridge"])
    with style.axes(ax) as ax:
        for (name, title), dashes in zip(_CRITERIA.items(), ("-", "--", "-.", ":"), strict=True):
            values = np.nan_to_num(np.array(model.path[name], float), nan=np.inf, posinf=np.inf)
            ax.loglog(ridges, values, dashes, marker="o", markevery=[values.argmin()], label=title)
        ax.set(xlabel="Ridge", ylabel="Estimated squared error")
        ax.legend()
    return ax


def growth(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the error of `newrb`, with its goal, or a forward selection's criterion, against the units."""
    grown = model.method == "newrb"
    with style.axes(ax) as ax:
        values = model.errors if grown else model.scores
        ax.semilogy(values, marker="o", markevery=1 if len(values) < 40 else [len(model.centers)])
        if grown and model.goal > 0:
            ax.axhline(model.goal, color=style.GRAY, linestyle="--", label="goal")
            ax.legend()
        ax.set(
            xlabel="Units",
            ylabel="Mean squared error" if grown else f"Criterion ({_CRITERIA[model.criterion]})",
        )
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax
