"""XOR: a perceptron fails, two Gaussians succeed.

No line separates the classes (Minsky and Papert, 1969), but one does after Gaussians exp(−‖x − c‖²) at (0, 0)
and (1, 1) (Haykin, 1999).

Panels a to e show a typical one of the best seeds, with class 1 shaded; bars are exact 95% intervals.
Rosenblatt's rule stops when no row is wrong, and Adam at a mean squared error of 0.01. Learned centers start
at random (hollow diamonds).
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import binomtest

from paper_figures.table import Table
from rbfjax.plot import style


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    drawing, methods = result["drawing"], result["drawing"]["methods"]
    figure, axes = style.subplots(2, 3, width=style.PAGE, height=4.8)
    line, fixed, hidden, learned, layered, shares = axes.flat
    for ax, name in zip((line, fixed, learned, layered), methods, strict=False):
        _boundary(ax, drawing["axis"], methods[name]["surface"], drawing["x"], drawing["y"])
        ax.set(xlabel="$x_1$", ylabel="$x_2$")
    fixed.plot(
        *np.transpose(result["settings"]["centers"]),
        "kD",
        markersize=11,
        fillstyle="none",
        mew=0.7,
        label="fixed center",
    )

    axis = np.linspace(-0.15, 1.15, 2)
    first, second, bias = methods["2 fixed Gaussians"]["line"]
    surface = first * axis + second * axis[:, None] + bias
    _boundary(hidden, axis, surface, methods["2 fixed Gaussians"]["hidden"], drawing["y"])
    hidden.set(xlabel=r"$\varphi_1$, centered on (0, 0)", ylabel=r"$\varphi_2$, centered on (1, 1)")

    for path in np.swapaxes(methods["2 learned centers"]["paths"], 0, 1):
        learned.plot(*path.T, "k-D", linewidth=0.8, markevery=[-1], markersize=4)
        learned.plot(*path[0], "kD", markerfacecolor="white", markersize=4, mew=0.7)

    _share_solved(shares, result)
    titles = ["perceptron", "2 fixed Gaussians", "their hidden space", "2 learned centers", "MLP 2-2-1"]
    for ax, letter, title in zip(
        axes.flat, "abcdef", [*titles, f"{len(result['seeds'])} seeds"], strict=True
    ):
        ax.set_title(f"({letter}) {title}", loc="left")
    handles = hidden.get_legend_handles_labels()[0] + [fixed.lines[-1]]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, handletextpad=0.4)
    return {"xor": figure}


def _boundary(ax: Axes, axis: Any, surface: Any, points: Any, labels: Any) -> None:
    ax.contourf(axis, axis, surface, levels=[0, np.inf], colors=[style.RED], alpha=0.15)
    ax.contour(axis, axis, surface, levels=[0], colors=[style.GRAY], linewidths=0.8)
    for label, (color, marker) in enumerate([(style.BLUE, "o"), (style.RED, "s")]):
        rows = np.array(points)[np.equal(labels, label)]
        ax.plot(*rows.T, marker, color=color, markersize=6, label=f"class {label}")
    ax.set(aspect="equal", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])


def _share_solved(ax: Axes, result: dict[str, Any]) -> None:
    n = len(result["seeds"])
    for row, (name, scores) in enumerate(result["numbers"].items()):
        solved = scores["percent_solved"]
        low, high = 100 * np.array(binomtest(round(solved * n / 100), n).proportion_ci())
        ax.barh(row, solved, 0.3, xerr=[[solved - low], [high - solved]], color="0.7", error_kw={"lw": 0.8})
        ax.text(2, row - 0.2, name, va="bottom", size=8)
    ax.set(xlabel="seeds solved (%)", xlim=(0, 101), ylim=(len(result["numbers"]) - 0.6, -0.7), yticks=[])


def tables(result: dict[str, Any]) -> dict[str, Table]:
    rows = []
    for name, scores in result["numbers"].items():
        quartiles = scores["step_quartiles"]
        steps = "{1:.0f} ({0:.0f}–{2:.0f})".format(*quartiles) if quartiles else "never"
        step = "perceptron pass" if name in ("perceptron", "2 fixed Gaussians") else "Adam"
        step += " and a solve" * (name == "2 learned centers")
        rows.append([name, step, f"{scores['percent_solved']:.0f}", f"{scores['percent_right']:.1f}", steps])
    header = ["method", "a step is", "seeds solved (%)", "rows right (%)", "steps: median (quartiles)"]
    caption = f"{len(result['seeds'])} seeds, at most {result['settings']['steps']:,} steps."
    return {"xor": Table(header, rows, f"{caption} Steps are counted over the seeds that reach the goal.", 2)}
