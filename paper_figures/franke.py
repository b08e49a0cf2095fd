"""Scattered data: Franke's function and real terrain.

The sites are Halton points and the errors are root mean squares on a 40 × 40 grid, as in Fasshauer (2007),
with Gaussians exp(−(εr)²) and no polynomial. Wider kernels are more accurate until the matrix becomes
singular in float64. The leave-one-out error, which needs no test data, follows the true one. Crosses mark
fits that came with a warning.

The terrain is a 344 × 403 elevation model of the Jacksboro fault, Tennessee. Each seed draws the known pixels
at random and scores on 10,000 others. The maps show every fifth pixel.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    return {"franke": _widths(result), "franke-maps": _maps(result)}


def _widths(result: dict[str, Any]) -> Figure:
    scan = {name: np.array(values) for name, values in result["drawing"]["scan"].items()}
    n, epsilon, warned = result["settings"]["scan points"], scan["epsilon"], scan["warned"].astype(bool)
    chosen = result["drawing"]["chosen"][str(n)]
    figure, (errors, conditions) = style.subplots(1, 2, width=style.PAGE, height=2.6)
    errors.loglog(epsilon, scan["error"], label="on the grid")
    errors.loglog(epsilon, scan["left out"], "--", label="leave-one-out")
    errors.plot(epsilon[warned], scan["error"][warned], "kx", mew=0.7, label="warned")
    errors.plot(chosen["epsilon"], chosen["error"], "ko", markersize=7, fillstyle="none", label="chosen")
    errors.set(ylabel="RMS error")
    errors.legend(loc="upper right", ncols=2, columnspacing=1)
    conditions.loglog(epsilon, scan["condition"])
    conditions.axhline(2**52, color=style.GRAY, linestyle=":", label="limit of float64")
    conditions.set(ylabel="Condition number")
    conditions.legend(loc="lower left")
    for ax, title in ((errors, f"(a) Error with {n} sites"), (conditions, "(b) Conditioning")):
        ax.set_title(title, loc="left")
        ax.set_xticks([1, 2, 5, 10, 20, 40], ["1", "2", "5", "10", "20", "40"])
        ax.set_xlabel(r"$\varepsilon$ (1 / width)")
    return figure


def _maps(result: dict[str, Any]) -> Figure:
    maps = result["drawing"]["maps"]
    true, rebuilt = np.array(maps["true"]), np.array(maps["rebuilt"])
    figure, axes = style.subplots(1, 3, width=style.PAGE, height=2.2, sharey=True)
    extent = (0, 5 * true.shape[1], 5 * true.shape[0], 0)
    look = {"extent": extent, "vmin": true.min(), "vmax": true.max(), "interpolation": "bilinear"}
    image = axes[0].imshow(true, **look)
    axes[1].plot(*maps["sites"][::-1], "k.", markersize=1.5, mew=0)
    axes[1].set(xlim=extent[:2], aspect="equal")
    axes[2].imshow(rebuilt, **look)
    titles = ("(a) Terrain", f"(b) {len(maps['sites'][0]):,} known pixels", "(c) Thin-plate spline")
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, loc="left")
        ax.set_xlabel("Column")
    axes[0].set_ylabel("Row")
    figure.colorbar(image, ax=axes, label="Elevation (m)", shrink=0.8, pad=0.02)
    return figure


def tables(result: dict[str, Any]) -> dict[str, Table]:
    numbers, chosen, settings = result["numbers"], result["drawing"]["chosen"], result["settings"]
    reference = [
        [
            f"{int(n):,}",
            f"{error:.6e}",
            f"{numbers['errors'][n]:.6e}",
            f"{chosen[n]['epsilon']:.1f}",
            f"{chosen[n]['error']:.1e}",
        ]
        for n, error in numbers["published"].items()
    ]
    terrain = [
        [name, *(mean_sd(errors[str(n)]) if str(n) in errors else "–" for n in settings["samples"])]
        for name, errors in numbers["terrain"].items()
    ]
    return {
        "franke-errors": Table(
            ["Sites", f"Reference, ε = {settings['epsilon']}", "rbfjax", "Chosen ε", "Its error"],
            reference,
            "RMS error on Franke's function with Gaussian kernels.",
        ),
        "franke-terrain": Table(
            ["Method", *(f"{n:,} samples" for n in settings["samples"])],
            terrain,
            f"RMS error in meters on held-out terrain, mean ± sd over {len(result['seeds'])} draws.",
        ),
    }
