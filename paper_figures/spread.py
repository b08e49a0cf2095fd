"""Choosing the spread.

Narrow units meet the goal but predict nothing between the points. Wide ones are nearly equal, so rounding
decides their weights, and the curve differs between machines.

`newrb` on the example of MATLAB's documentation, with a goal of 0.02. Filled points became centers.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table
from rbfjax.plot import style


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    drawing = result["drawing"]
    x, y = np.array(drawing["x"]), np.array(drawing["y"])
    figure, axes = style.subplots(1, 3, width=style.PAGE, height=2.1, sharey=True)
    for ax, (name, spread) in zip(axes, result["settings"]["spreads"].items(), strict=True):
        chosen = drawing[name]["indices"]
        ax.plot(drawing["grid"], drawing[name]["curve"], linewidth=0.9)
        ax.plot(x, y, "o", color=style.BLACK, markerfacecolor="white", markeredgewidth=0.6)
        ax.plot(x[chosen], y[chosen], "o", color=style.BLACK, markeredgewidth=0.6)
        ax.set(title=f"Spread {spread:g}: {name}, {len(chosen)} units", xlabel="Input")
    axes[0].set_ylabel("Output")
    return {"spread": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    rows = []
    for name, spread in result["settings"]["spreads"].items():
        errors, numbers = result["drawing"][name]["errors"], result["numbers"][name]
        flags = ["yes" if numbers[flag] else "no" for flag in ("met", "warned")]
        rows.append([f"{spread:g}", f"{errors[0]:.6f}", str(len(errors) - 1), f"{errors[-1]:.2g}", *flags])
    header = ["Spread", "MSE, no units", "Units", "Final MSE", "Goal met", "Warned"]
    published = result["numbers"]["published"]["first_error"]
    return {"spread": Table(header, rows, f"With no units, MATLAB prints {published}.")}
