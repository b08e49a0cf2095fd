"""Rational interpolation of a steep front.

The front is tanh(50x) on even points in [−1, 1], and the kernel is the inverse quadratic with no polynomial.
The method is that of Jakobsson et al. (2009) in the form of Sarra and Bai (2018). The reference figures come
from an independent computation with that form, not from a table in those papers. The curved front is
tanh(25(y − 0.3 − x²/2)) on Halton points in the unit square, scored on a grid over [0.05, 0.95]².
"""

from typing import Any

from matplotlib.figure import Figure

from paper_figures.table import Table
from rbfjax.plot import style

METHODS = {"plain": "one interpolant", "rational": "ratio of two"}


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    drawing, settings = result["drawing"], result["settings"]
    figure, (along, by_size) = style.subplots(1, 2, width=style.PAGE, height=2.6)
    for (name, label), marker in zip(METHODS.items(), style.MARKERS, strict=False):
        along.semilogy(drawing["x"][1:-1], drawing["errors"][name][1:-1], linewidth=0.7)
        by_size.semilogy(
            settings["sizes"], [row[name] for row in drawing["by size"]], marker=marker, label=label
        )
    along.set(xlabel="$x$", ylabel="Absolute error", ylim=(1e-10, 0.1))
    along.set_title(f"(a) Error with {settings['points']} sites", loc="left")
    by_size.set(xlabel="Sites", ylabel="Largest error")
    by_size.set_title("(b) Convergence", loc="left")
    by_size.legend(loc="lower left")
    return {"rational": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    settings, numbers, drawing = result["settings"], result["numbers"], result["drawing"]
    line = f"tanh(50x), {settings['points']} sites"
    cases = {
        f"{line}, ε = {settings['epsilon']:g}: reference": numbers["reference"],
        f"{line}, ε = {settings['epsilon']:g}": numbers["largest"],
        f"{line}, chosen ε": drawing["chosen"],
        f"Curved front, {settings['plane points']} sites, chosen ε": drawing["plane"],
    }
    rows = [[case, *(f"{errors[name]:.1e}" for name in METHODS)] for case, errors in cases.items()]
    return {
        "rational-errors": Table(["Problem", *map(str.capitalize, METHODS.values())], rows, "Largest error.")
    }
