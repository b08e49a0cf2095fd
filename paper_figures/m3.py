"""The M3 competition.

Every tenth monthly series of M3 (Makridakis and Hibon, 2000), 18 months ahead. The peers' scores are stored:
R 4.4.3 with forecast 9.0.2, and the pretrained Chronos-2, each measured once on this sample at its defaults.
Chronos-2 may have been trained on these series. "Separate fits" is `share=False`: on these short business
series the smoother does nearly all the work. Absolute errors favor the median, so it is shown beside the
mean.

The smoother's priors and the shared network's settings were chosen on M1, the tourism series, series from R's
packages, and the M3 series outside this sample. So the second table, of all 3,003 series, is no independent
test, and the sample is a mild one: its series cover the same years and industries as their neighbors.
"""

from typing import Any

from matplotlib.figure import Figure

from paper_figures import competitions
from paper_figures.table import Table


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    numbers = result["numbers"]
    return {"m3": competitions.figure(numbers["sample"], numbers["peers"], result["drawing"], "months")}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    numbers = result["numbers"]
    whole = [
        [
            kind,
            f"{scores['series']:,}",
            competitions.cells(scores["separate fits"])[0],
            *competitions.cells(scores["fit_many, mean"]),
        ]
        for kind, scores in numbers["all"].items()
    ]
    caption = f"143 monthly series of M3; mean ± sd of {len(result['seeds'])} seeds."
    return {
        "m3": competitions.table(numbers["sample"], numbers["peers"], caption),
        "m3-all": Table(
            ["kind", "series", "MASE, separate fits", *competitions.HEADER],
            whole,
            "The means of fit_many on all of M3, one kind at a time.",
        ),
    }
