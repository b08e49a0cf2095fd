"""Orr's methods.

On the Hermite curve, a few selected units match a Gaussian process. On the circuit, whose inputs matter
unequally, the process is better than any of Orr's methods.

The curve has 100 points with noise 0.1, and the circuit 200 in four inputs with noise 175 and 0.44. Each is
scored on 1,000 exact points. Our methods run at their defaults, and scikit-learn's process has a length scale
for each input. Orr's own tables were not at hand.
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
