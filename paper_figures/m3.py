"""The M3 competition.

On short business series the smoother does nearly all the work. It beats ETS and Theta; with the shared
network it is level with the pretrained Chronos-2.

Every tenth monthly series of M3 (Makridakis and Hibon, 2000), 18 months ahead. "Separate fits" is
`share=False`, and "smoother alone" adds `autoregression=False`. Bands span the seeds. The peers (gray) were
each measured once at their defaults, with R 4.4.3 and forecast 9.0.2; Chronos-2 may have been trained on
these series.

Our settings were chosen on M1, tourism, R's series and the rest of M3. So the second table is no independent
test, and the sample a mild one: it shares its years and industries with the rest.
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
