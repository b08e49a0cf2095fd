"""Poisson's equation and diffusion on an L-shaped domain.

The manufactured solution is sin 3x cos 2y, with its flux given on the two edges of the notch and its values
on the others. The kernel is r⁵ with a polynomial, on stencils (Flyer et al., 2016) or on all nodes. The order
is the slope of the error against the node spacing, fitted over all sizes. The solution is smooth: one that is
singular at the corner would converge more slowly.

The diffusion run starts from three modes that vanish on the boundary, and takes Crank–Nicolson steps with the
35-neighbor Laplacian. Its error is relative to the exact solution at the same time.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Polygon

from paper_figures.table import Table
from rbfjax.plot import style


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    return {"poisson": _convergence(result), "poisson-diffusion": _diffusion(result)}


def _convergence(result: dict[str, Any]) -> Figure:
    drawing, sizes = result["drawing"], result["settings"]["sizes"]
    figure, (nodes, curves) = style.subplots(1, 2, width=style.PAGE, height=2.8, width_ratios=(1, 1.7))
    boundary = np.array(drawing["boundary"])
    notch = boundary.min(axis=0) >= 1
    nodes.plot(*drawing["interior"], ".", color=style.GRAY, label="interior")
    nodes.plot(*boundary[:, ~notch], "o", color=style.BLACK, markersize=2.5, label="Dirichlet")
    nodes.plot(*boundary[:, notch], "s", color=style.RED, markersize=2.5, label="Neumann")
    nodes.set(aspect="equal", xlabel="$x$", ylabel="$y$", xticks=[0, 1, 2], yticks=[0, 1, 2])
    nodes.legend(loc="upper right", handletextpad=0.2)
    nodes.set_title(f"(a) {sizes[0]} interior nodes", loc="left")
    for (name, errors), marker in zip(result["numbers"]["errors"].items(), style.MARKERS, strict=False):
        curves.loglog(sizes[: len(errors)], errors, marker=marker, label=name)
    curves.set(xlabel="Interior nodes", ylabel="RMS error")
    curves.set_xticks(sizes, [f"{n:,}" for n in sizes])
    curves.set_xticks([], minor=True)
    curves.legend(loc="lower left")
    curves.set_title("(b) Convergence", loc="left")
    return figure


def _diffusion(result: dict[str, Any]) -> Figure:
    drawing, corners = result["drawing"], np.array(result["settings"]["domain"], float)
    figure, (*maps, curve) = style.subplots(1, 3, width=style.PAGE, height=2.2)
    # The boundary, where u = 0, lets the contours reach the edges.
    edge = np.concatenate(np.linspace(corners, np.roll(corners, -1, axis=0), 40, endpoint=False))
    x = np.concatenate([drawing["x"], edge.T], axis=1)
    for ax, letter, (time, state) in zip(maps, "ab", drawing["states"].items(), strict=True):
        filled = ax.tricontourf(*x, np.pad(state, (0, len(edge))), np.linspace(-2.1, 2.1, 22), cmap="RdBu_r")
        filled.set_clip_path(ax.add_patch(Polygon(corners, fill=False, linewidth=0.6)))
        ax.set(aspect="equal", xlabel="$x$", ylabel="$y$", xticks=[0, 1, 2], yticks=[0, 1, 2])
        ax.set_title(f"({letter}) $t$ = {time}", loc="left")
    figure.colorbar(filled, ax=maps, label="$u$", ticks=[-2, -1, 0, 1, 2], pad=0.02)
    curve.plot(drawing["times"], drawing["relative"])
    curve.set(xlabel="$t$", ylabel="Relative error", ylim=(0, None))
    curve.ticklabel_format(axis="y", scilimits=(0, 0), useMathText=True)
    curve.set_title("(c) Error", loc="left")
    return figure


def tables(result: dict[str, Any]) -> dict[str, Table]:
    sizes, rows = result["settings"]["sizes"], []
    for name, errors in result["numbers"]["errors"].items():
        order = -2 * np.polyfit(np.log(sizes[: len(errors)]), np.log(errors), 1)[0]
        cells = [f"{error:.1e}" for error in errors] + ["–"] * (len(sizes) - len(errors))
        rows.append([name, *cells, f"{order:.1f}"])
    header = ["Method", *(f"{n:,}" for n in sizes), "Order"]
    return {
        "poisson-errors": Table(
            header, rows, "RMS error of Poisson's equation, by the number of interior nodes."
        )
    }
