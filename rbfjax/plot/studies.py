"""Pictures of a study: ranks with their critical difference, and curves with bands."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from rbfjax import validation
from rbfjax.plot import style
from rbfjax.sweeps.comparison import Comparison, half_width, joined, others_varied
from rbfjax.sweeps.studies import StudyResult
from rbfjax.sweeps.tabular import plot_label

_DASHES = ("-", "--", "-.", ":")


def cliques(ranks: np.ndarray, distance: float) -> list[tuple[int, int]]:
    """The first and last of each longest run of sorted ranks that lie within `distance` of each other.

    >>> cliques(np.array([1.0, 1.5, 2.2, 4.0]), 1.0)
    [(0, 1), (1, 2)]
    """
    ends = np.searchsorted(ranks, ranks + distance) - 1
    return [(i, int(end)) for i, end in enumerate(ends) if end > i and (i == 0 or end > ends[i - 1])]


def critical_difference(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Each method's mean rank. Bars join methods that Nemenyi's test does not tell apart (Demšar, 2006)."""
    ranks, distance = comparison.ranks, comparison.critical_difference
    k = len(ranks)
    if k < 2 or comparison.across is None:
        raise ValueError(
            "Ranks need two methods or more, compared across data sets: give across= to compare."
        )
    bars = cliques(ranks.to_numpy(), distance)
    top, rows = 0.5 * len(bars) + 0.9, (k + 1) // 2
    right = max(k, 1 + distance)
    with style.axes(ax, height=0.75 + 0.17 * (top + rows)) as ax:
        for place, (method, rank) in enumerate(ranks.items()):
            left = place < rows
            depth, end = top + (place if left else k - 1 - place), 1 if left else right
            ax.plot([rank, rank, end], [0, depth, depth], color=style.GRAY, linewidth=0.7, clip_on=False)
            ax.annotate(
                f"{plot_label(str(method))} ({rank:.2f})",
                (end, depth),
                (-3 if left else 3, 0),
                textcoords="offset points",
                ha="right" if left else "left",
                va="center",
                size=8,
                annotation_clip=False,
            )
        for row, ends in enumerate(bars):
            at = [0.5 * (row + 1)] * 2
            ax.plot(ranks.iloc[list(ends)], at, "k", linewidth=2.5, solid_capstyle="round", clip_on=False)
        ax.plot([1, 1 + distance], [-2.2, -2.2], "k|-", linewidth=0.8)
        ax.text(
            1 + distance / 2, -2.5, f"Critical difference {distance:.2f}", ha="center", va="bottom", size=8
        )
        ax.set(xlim=(1 - 0.01 * k, right + 0.01 * k), ylim=(top + rows - 0.5, -3.4), yticks=[])
        ax.spines[["left", "bottom"]].set_visible(False)
        ax.spines["top"].set(visible=True, position=("data", 0), bounds=(1, k))
        ax.xaxis.tick_top()
        ax.set_xticks(range(1, k + 1, 1 + k // 12))
        ax.set_xlabel("Mean rank (1 is best)")
    return ax


def study_curves(
    result: StudyResult,
    y: str,
    by: str | Sequence[str] | None = None,
    x: str | None = None,
    *,
    level: float = 0.95,
    held_out: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A curve for each method: the mean of `y` over seeds, in a band that is its confidence interval.

    `y` is an array with a value for each step, such as `fit.history`, or else a number that is drawn against
    the setting `x`. Other settings are averaged over; `result.where` picks one data set.
    """
    table = result.table
    validation.one_of("y", y, [name for name in table if name not in (*result.names, "seed")])
    if any(map(np.ndim, table[y])) != (x is None):
        raise ValueError(f'Give x, a setting to draw "{y}" against, if and only if that is a single number.')
    methods = pd.Series("", table.index) if by is None else joined(table, by, result.names)
    places = None if x is None else joined(table, x, result.names)
    with style.axes(ax) as ax:
        for number, (method, rows) in enumerate(table.groupby(methods, sort=False)):
            if places is None:
                curves = pd.DataFrame([np.ravel(curve) for curve in rows[y]], rows["seed"], dtype=float)
                samples = curves.groupby("seed").mean()
            else:
                samples = rows[y].astype(float).groupby([rows["seed"], places]).mean().unstack()
            mean, half = samples.mean(), half_width(samples, level, held_out)
            color = style.COLORS[number % len(style.COLORS)]
            look = {"linestyle": _DASHES[number % len(_DASHES)], "label": plot_label(str(method))}
            marker = None if x is None else style.MARKERS[number % len(style.MARKERS)]
            ax.plot(list(mean.index), mean, color=color, marker=marker, **look)  # type: ignore[arg-type]
            ax.fill_between(list(mean.index), mean - half, mean + half, color=color, alpha=0.18, linewidth=0)
        averaged = others_varied(table, result.names, by, x)
        over = f", mean over {' and '.join(averaged)}" if averaged else ""
        ax.set(xlabel=plot_label(x or "step"), ylabel=plot_label(y + over))
        if x is None:
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        if by is not None:
            ax.legend(title=plot_label(str(methods.name)), title_fontsize=8)
    return ax
