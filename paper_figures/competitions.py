"""The figure and the table that the forecasting competitions share."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

COLUMNS = {"mase": (1, ".3f"), "smape": (1, ".2f"), "coverage_80": (100, ".1f"), "coverage_95": (100, ".1f")}
HEADER = ["MASE", "sMAPE", "80% cover (%)", "95% cover (%)"]


def figure(ours: dict[str, Any], peers: dict[str, Any], drawing: dict[str, Any], unit: str) -> Figure:
    """Each method's MASE, and the coverage of our intervals at each step."""
    drawn, (errors, cover) = style.subplots(1, 2, width=style.PAGE, height=2.4)
    for name, scores in (peers | ours).items():
        mase = np.atleast_1d(scores["mase"])
        spread, color = (
            mase.std(ddof=1) if len(mase) > 1 else None,
            style.BLUE if name in ours else style.GRAY,
        )
        bar = errors.barh(name, mase.mean(), xerr=spread, color=color, error_kw={"linewidth": 0.8})
        errors.bar_label(bar, fmt="%.3f", padding=2, fontsize=8)
    errors.set(xlabel="MASE")
    errors.margins(x=0.2, y=0.02)
    errors.invert_yaxis()
    errors.set_title("(a) error", loc="left")

    for (level, shares), marker in zip(drawing["coverage"].items(), style.MARKERS, strict=False):
        percent = 100 * np.array(shares)
        steps, label = np.arange(1, percent.shape[1] + 1), f"{level}% interval"
        color = cover.plot(steps, percent.mean(axis=0), marker=marker, ms=2.5, label=label)[0].get_color()
        cover.fill_between(steps, percent.min(axis=0), percent.max(axis=0), color=color, alpha=0.2, lw=0)
        cover.axhline(float(level), color=color, linestyle=":", linewidth=0.8)
    cover.set(xlabel=f"{unit} ahead", ylabel="values covered (%)", ylim=(50, 100))
    cover.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[3, 6], nbins=8))
    cover.legend(loc="lower center", ncols=2)
    cover.set_title("(b) coverage of fit_many", loc="left")
    return drawn


def cells(scores: dict[str, Any]) -> list[str]:
    """One method's scores, with their deviation where there are several seeds."""
    values = {name: COLUMNS[name][0] * np.atleast_1d(scores[name]) for name in COLUMNS if name in scores}
    texts = {
        name: mean_sd(seeds, COLUMNS[name][1]) if len(seeds) > 1 else f"{seeds[0]:{COLUMNS[name][1]}}"
        for name, seeds in values.items()
    }
    return [texts.get(name, "") for name in COLUMNS]


def table(ours: dict[str, Any], peers: dict[str, Any], caption: str) -> Table:
    return Table(["method", *HEADER], [[name, *cells(one)] for name, one in (peers | ours).items()], caption)
