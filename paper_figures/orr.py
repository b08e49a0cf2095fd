"""Orr's methods

The Hermite curve (100 points, noise 0.1), and the impedance and phase of a circuit (200 points in four
inputs, noise 175 and 0.44), each scored on 1,000 exact points. Every rbfjax method runs with its defaults
and chooses its spread and ridge on the training points. Orr's own tables were not at hand, so the comparison
is with scikit-learn: a Gaussian process with a length scale for each input, and a random forest. On the
circuit, whose inputs matter unequally, the Gaussian process is more accurate than any of Orr's methods, and
forward selection, with one shared spread and few units, is the least accurate of them.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax import plot
from rbfjax.plot import style


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    drawing = result["drawing"]
    figure, (curve, path) = style.subplots(1, 2, width=style.PAGE, height=2.4)
    curve.plot(drawing["x"], drawing["y"], "o", color=style.GRAY, markersize=2)
    curve.plot(drawing["grid"], drawing["truth"], "--", color=style.BLACK, linewidth=0.8, label="truth")
    curve.plot(drawing["grid"], drawing["fit"], label="fit")
    curve.plot(
        drawing["centers"], np.full(len(drawing["centers"]), 0.6), "^", color=style.RED, label="centers"
    )
    curve.set(xlabel="$x$", ylabel="$y$", title="Forward selection on the Hermite curve")
    curve.legend()
    plot.ridge_path(SimpleNamespace(path=drawing["path"]), ax=path).set_title("The ridge path of 100 units")
    return {"orr": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    errors, units, rows = result["drawing"]["errors"], result["drawing"]["units"], []
    for name in result["settings"]["methods"]:
        sizes = " / ".join(
            f"{np.mean(units[problem][name]):.0f}" for problem in errors if units[problem].get(name)
        )
        rows.append([name, *(mean_sd(errors[problem][name], ".3f") for problem in errors), sizes])
    caption = f"Test RMSE over the function's standard deviation; mean ± sd of {len(result['seeds'])} draws."
    return {"orr": Table(["Method", *errors, "Units"], rows, caption)}
