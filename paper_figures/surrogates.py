"""Surrogates from few values: `GaussianProcess` beside scikit-learn's.

Each seed draws a Latin hypercube to fit, and another of 1,000 points to test on. The error is the root mean
square over the function's standard deviation. Marks are medians over the seeds, and lines span their range.
Friedman's function has noise of a tenth of its deviation, and five inputs that do not matter.

scikit-learn's process has a length scale for each input, normalized targets and two restarts, and is told
whether there is noise. rbfjax is at its defaults, which were chosen on other functions and on other draws of
these.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table
from rbfjax.plot import style


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    sizes, inputs = result["numbers"], result["settings"]["inputs"]
    figure, axes = style.subplots(2, len(sizes), width=style.PAGE, height=5.6, sharey=True, sharex="row")
    for column, (rows, functions) in enumerate(sizes.items()):
        for row, (score, unit) in enumerate({"error": 1, "coverage": 100}.items()):
            ax = axes[row, column]
            for index, (method, marker) in enumerate(zip(next(iter(functions.values())), "os^", strict=True)):
                values = unit * np.array([functions[name][method][score] for name in inputs])
                low, middle, high = np.quantile(values, [0, 0.5, 1], axis=1)
                places, span = np.arange(len(inputs)) + 0.25 * (index - 1), [middle - low, high - middle]
                ax.errorbar(middle, places, xerr=span, fmt=marker, markersize=3, elinewidth=0.8, label=method)
            ax.set_title(f"({'abcd'[2 * row + column]}) {score.capitalize()} with {rows} values", loc="left")
        axes[0, column].set(xscale="log", xlabel="RMS error / standard deviation")
        axes[1, column].set(xlabel="Test values inside the 95% interval (%)")
        axes[1, column].axvline(95, color=style.GRAY, linestyle=":", zorder=0)
    axes[0, 0].set_yticks(range(len(inputs)), [f"{name} ({count})" for name, count in inputs.items()])
    axes[0, 0].invert_yaxis()
    figure.supylabel("Function (inputs)", fontsize="medium")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return {"surrogates": figure}


def _cells(methods: dict[str, Any]) -> list[str]:
    own, *peers = (np.median(scores["error"]) for scores in methods.values())
    return [f"{own:.2g}", f"{own / min(peers):.2g}", f"{np.mean(methods['rbfjax']['coverage']):.0%}"]


def tables(result: dict[str, Any]) -> dict[str, Table]:
    sizes = result["numbers"]
    header = [heading for rows in sizes for heading in (f"Error, {rows} values", "Ratio", "Coverage")]
    rows = [
        [name, *(cell for functions in sizes.values() for cell in _cells(functions[name]))]
        for name in result["settings"]["inputs"]
    ]
    caption = (
        f"Median RMS error over the function's deviation, of {len(result['seeds'])} designs; its ratio to "
        "that of scikit-learn with the better of two kernels; and the mean coverage of 95% intervals."
    )
    return {"surrogates": Table(["Function", *header], rows, caption)}
