"""Tables, with no tuning.

`RBFRegressor` and `RBFClassifier` beside CatBoost and xRFM, all at their defaults, and an SVM with the better
of two penalties, on three splits of 29 tables. Nine from UCI have their first three published splits, and
four from StatLog their published split and two random ones of its size. In sixteen from R's packages and
scikit-learn, rows with gaps are dropped, text becomes indicators, and a quarter of the rows are the test set.
xRFM runs on up to 1,500 training rows, and the SVM is left out of the largest tables. The defaults were
chosen with these tables and some sixty others in view.

Errors are the mean RMSE over the training targets' deviation, or the share of wrong classes. Times are the
median processor seconds for one fit, over all cores, and so leave out compiling. The peers' results are kept
between runs, under their version and a hash of the rows.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from paper_figures.table import Table
from rbfjax.plot import style

OURS, REFERENCE = "rbfjax", "CatBoost"
LOOKS = {
    OURS: {"color": style.RED, "marker": "o"},
    "SVM": {"color": style.GRAY, "marker": "s", "mfc": "none"},
    "xRFM": {"color": style.BLUE, "marker": "^", "mfc": "none"},
}


def _ratios(measured: dict[str, dict[str, float]], method: str) -> dict[str, float]:
    return {name: row[method] / row[REFERENCE] for name, row in measured.items() if method in row}


def _errors(result: dict[str, Any]) -> dict[str, dict[str, float]]:
    more = result["drawing"]["xRFM"]
    return {
        name: row | ({"xRFM": more[name]} if name in more else {})
        for name, row in result["numbers"]["error"].items()
    }


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = style.subplots(1, 2, width=style.PAGE, height=3.2, sharex=True, sharey=True)
    for ax, classify, title in zip(axes, (False, True), ("(a) regression", "(b) classes"), strict=True):
        for method, look in LOOKS.items():
            errors, times = _ratios(_errors(result), method), _ratios(result["timings"], method)
            names = [name for name in errors if result["settings"]["tables"][name]["classify"] == classify]
            points = [(times[name], errors[name]) for name in names]
            ax.plot(
                *np.reshape(points, (-1, 2)).T,
                linestyle="",
                markersize=4,
                label=None if classify else method,
                **look,
            )
            for name, point in zip(names, points, strict=True):
                if method == OURS and not 0.8 < point[1] < 1.15:
                    ax.annotate(
                        name, point, xytext=(-5, -5), textcoords="offset points", fontsize=7, ha="right"
                    )
        ax.axhline(1, color=style.BLACK, linewidth=0.6)
        ax.axvline(1, color=style.BLACK, linewidth=0.6)
        ax.set(xscale="log", yscale="log", xlabel=f"processor time to fit / {REFERENCE}'s")
        ax.set_title(title, loc="left")
    axes[0].set(ylabel=f"test error / {REFERENCE}'s", yticks=[0.1, 0.2, 0.5, 1, 2, 5], ylim=(0.08, 5))
    axes[0].yaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
    axes[0].xaxis.set_major_formatter(FormatStrFormatter("%g"))
    figure.legend(loc="outside lower center", ncols=3)
    return {"tables": figure}


def _cells(row: dict[str, float], methods: list[str], form: str) -> list[str]:
    return [format(row[method], form) if method in row else "" for method in methods]


def tables(result: dict[str, Any]) -> dict[str, Table]:
    numbers, methods, sources = result["numbers"], result["settings"]["methods"], result["settings"]["tables"]
    pair, rows = [OURS, REFERENCE], []
    for name in sorted(sources, key=lambda name: sources[name]["classify"]):
        errors = _cells(_errors(result)[name], methods, ".2%" if sources[name]["classify"] else ".3f")
        rows.append(
            [name, f"{sources[name]['rows']:,}", *errors, *_cells(result["timings"][name], pair, ".1f")]
        )

    losses = numbers["error"] | numbers["log_loss"]
    ratios = np.array(list(_ratios(losses, OURS).values()))
    seconds = {method: sum(row[method] for row in result["timings"].values()) for method in pair}
    means = [
        ["RMSE or log loss over CatBoost's, geometric mean", f"{np.exp(np.log(ratios).mean()):.2f}", "1"],
        ["tables won by more than 5%", str(np.sum(ratios < 1 / 1.05)), str(np.sum(ratios > 1.05))],
        ["processor seconds for all", *_cells(seconds, pair, ".0f")],
    ]

    level = f"{result['settings']['level']:.0%}"
    checks = [[name, f"{share[OURS]:.1%}", "", ""] for name, share in numbers["coverage"].items()]
    checks += [[name, "", *_cells(loss, pair, "#.3g")] for name, loss in numbers["log_loss"].items()]
    return {
        "tables": Table(
            ["table", "training rows", *methods, *(f"{method}'s seconds" for method in pair)],
            rows,
            "Test RMSE over the targets' deviation, or the share of wrong classes, and processor time.",
        ),
        "tables-means": Table(
            ["", *pair], means, f"On the test rows of {len(ratios)} tables, at the defaults."
        ),
        "tables-uncertainty": Table(
            ["table", f"test rows inside the {level} interval", "log loss", f"{REFERENCE}'s log loss"],
            checks,
            "Prediction intervals and probabilities on the test rows.",
        ),
    }
