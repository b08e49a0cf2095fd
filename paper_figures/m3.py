"""The M3 competition.

Every tenth monthly series of M3 (Makridakis and Hibon, 2000), 18 months ahead. The peers' scores were
measured with R 4.4.3 and forecast 9.0.2 at their defaults. "Smoother alone" is `forecast.fit` with its
networks' corrections set to zero: on these short business series the smoother does nearly all the work.

The default's priors and interval widths were fitted to M1, to series from R's packages, and to the M3
series outside this sample. So the second table, of all 3,003 series, is no independent test, and the sample
is a mild one: its series cover the same years and industries as their neighbors.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

COLUMNS = {"mase": (1, ".3f"), "smape": (1, ".2f"), "coverage_80": (100, ".1f"), "coverage_95": (100, ".1f")}
HEADER = ["MASE", "sMAPE", "80% cover (%)", "95% cover (%)"]


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    numbers = result["numbers"]
    figure, (errors, cover) = style.subplots(1, 2, width=style.PAGE, height=2.4)
    mase = {name: scores["mase"] for name, scores in numbers["peers"].items()}
    mase["forecast.fit"] = np.mean(numbers["sample"]["mase"])
    bars = errors.barh(list(mase), list(mase.values()), color=[style.GRAY] * (len(mase) - 1) + [style.BLUE])
    errors.bar_label(bars, fmt="%.3f", padding=2, fontsize=8)
    errors.set(xlabel="MASE", xlim=(0, 1.3))
    errors.invert_yaxis()
    errors.set_title("(a) error on 143 monthly series", loc="left")

    for (level, shares), marker in zip(result["drawing"]["coverage"].items(), style.MARKERS, strict=False):
        steps = np.arange(1, len(shares) + 1)
        (line,) = cover.plot(steps, 100 * np.array(shares), marker=marker, label=f"{level}% interval")
        cover.axhline(float(level), color=line.get_color(), linestyle=":", linewidth=0.8)
    cover.set(xlabel="months ahead", ylabel="values covered (%)", ylim=(60, 100), xticks=[1, 6, 12, 18])
    cover.legend(loc="lower center", ncols=2)
    cover.set_title("(b) coverage of forecast.fit", loc="left")
    return {"m3": figure}


def _cells(scores: dict[str, float]) -> list[str]:
    return [
        f"{unit * scores[name]:{form}}" if name in scores else "" for name, (unit, form) in COLUMNS.items()
    ]


def tables(result: dict[str, Any]) -> dict[str, Table]:
    numbers = result["numbers"]
    ours = [mean_sd(unit * np.array(numbers["sample"][name]), form) for name, (unit, form) in COLUMNS.items()]
    sample = [[name, *_cells(scores)] for name, scores in numbers["peers"].items()]
    sample += [["smoother alone", *_cells(numbers["smoother_alone"])], ["forecast.fit", *ours]]
    whole = [[kind, f"{scores['series']:,}", *_cells(scores)] for kind, scores in numbers["all"].items()]
    seconds = result["timings"]["all_series_with_compilation"]
    return {
        "m3": Table(
            ["method", *HEADER], sample, f"143 monthly series; mean ± sd of {len(result['seeds'])} seeds."
        ),
        "m3-all": Table(
            ["kind", "series", *HEADER],
            whole,
            f"forecast.fit on all of M3, with intervals, in {seconds:.0f} s ({result['device']}).",
        ),
    }
