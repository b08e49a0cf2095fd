"""Tables, with no tuning.

`RBFRegressor` and `RBFClassifier` beside other methods, all at their defaults, on sixteen tables from R's
packages and scikit-learn. Rows with gaps are dropped, text becomes indicators, and a quarter of the rows are
the test set. The SVM, the MLP, k-means with ridge and the linear model get standardized inputs and targets.
erbf does not classify, and the SVM is left out of the largest table. The estimators' defaults were chosen on
forty other tables. The scores of the first eight in the figure were in view meanwhile, the others not.
There is one split, so on a small table a gap under 0.02 is a tie.

Times are processor seconds for one fit, over all cores, and include compiling. The table sums them over the
tables that every method fitted.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table
from rbfjax.plot import style

OURS, REFERENCE = "rbfjax", "CatBoost"
SHOWN_GAP = 0.1


def _looks(methods: list[str]) -> dict[str, dict[str, Any]]:
    colors = [style.RED, style.BLACK, *(color for color in style.COLORS if color != style.RED), style.GRAY]
    return {
        method: {
            "color": color,
            "marker": marker,
            "linestyle": "",
            "mfc": color if method == OURS else "none",
        }
        for method, color, marker in zip(methods, colors, "o|s^vDP<", strict=False)
    }


def _scores(result: dict[str, Any]) -> dict[str, dict[str, float]]:
    more = result["drawing"]["score"]
    return {name: row | more.get(name, {}) for name, row in result["numbers"]["score"].items()}


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    scores, methods = _scores(result), result["settings"]["methods"]
    figure, (gaps, times) = style.subplots(
        1, 2, width=style.PAGE, height=4.4, sharey=True, width_ratios=[3, 2]
    )
    rows = np.arange(len(scores))
    for method, look in _looks(methods).items():
        look |= {"markersize": 6 if method == OURS else 4.5, "zorder": 3 if method == OURS else 2}
        gap = np.array([table.get(method, np.nan) - table[REFERENCE] for table in scores.values()])
        gaps.plot(np.maximum(gap, -SHOWN_GAP), rows, label=method, clip_on=False, **look)
        times.plot([result["timings"][name].get(method, np.nan) for name in scores], rows, **look)
    gaps.axvline(0, color=style.BLACK, linewidth=0.6)
    gaps.set_yticks(rows, [f"{name} ({_measure(result, name)})" for name in scores])
    gaps.set(xlabel=f"test score minus {REFERENCE}'s (cut off at −{SHOWN_GAP})", ylim=(len(rows) - 0.5, -0.5))
    gaps.set_xlim(left=-SHOWN_GAP)
    times.set(xscale="log", xlabel="processor time to fit (s)")
    for ax, title in (gaps, "(a) accuracy"), (times, "(b) time"):
        ax.set_title(title, loc="left")
        ax.grid(axis="y", linewidth=0.3)
    figure.legend(loc="outside lower center", ncols=4)
    return {"tables": figure}


def _measure(result: dict[str, Any], name: str) -> str:
    return "accuracy" if result["settings"]["tables"][name]["classify"] else "R²"


def _mean_row(label: str, tables: list[dict[str, float]], methods: list[str]) -> list[str]:
    means = [np.mean([table.get(method, np.nan) for table in tables]) for method in methods]
    return [label, *("" if np.isnan(mean) else f"{mean:.3f}" for mean in means)]


def tables(result: dict[str, Any]) -> dict[str, Table]:
    numbers, methods = result["numbers"], result["settings"]["methods"]
    rows, means = [], []
    for measure in "R²", "accuracy":
        group = {name: row for name, row in _scores(result).items() if _measure(result, name) == measure}
        rows += [_mean_row(name, [row], methods) for name, row in group.items()]
        means.append(_mean_row(f"mean {measure}, {len(group)} tables", list(group.values()), methods))
        rows.append(means[-1])
    complete = [row for row in result["timings"].values() if len(row) == len(methods)]
    seconds = [f"{sum(row[method] for row in complete):.1f}" for method in methods]
    rows.append([f"processor seconds, {len(complete)} tables", *seconds])

    level = f"{result['settings']['level']:.0%}"
    checks = [[name, f"{share[OURS]:.1%}", "", ""] for name, share in numbers["coverage"].items()]
    checks += [
        [name, "", f"{loss[OURS]:.3f}", f"{loss[REFERENCE]:.3f}"]
        for name, loss in numbers["log_loss"].items()
    ]
    return {
        "tables": Table(["table", *methods], rows, "Test R² or accuracy, with every method at its defaults."),
        "tables-means": Table(["", *methods], means, "On test rows, with every method at its defaults."),
        "tables-uncertainty": Table(
            ["table", f"test rows inside the {level} interval", "log loss", f"{REFERENCE}'s log loss"],
            checks,
            "Prediction intervals and probabilities on the test rows.",
        ),
    }
