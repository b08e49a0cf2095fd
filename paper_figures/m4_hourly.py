"""The hourly series of the M4 competition.

`fit_many` errs less than the competition's best entry on these series. The step from "separate fits"
(`share=False`) is what the shared RBF network adds.

All 414 series, 48 hours ahead (Makridakis, Spiliotis and Assimakopoulos, 2020); the entries' scores are the
published ones. `fit_many` is given only `period=24`, and adds the week itself. Bands span the seeds. Settings
were chosen on other collections, and on the last 48 training values of every third series.
"""

from typing import Any

from matplotlib.figure import Figure

from paper_figures import competitions
from paper_figures.table import Table


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    numbers = result["numbers"]
    return {"m4_hourly": competitions.figure(numbers["scores"], numbers["peers"], result["drawing"], "hours")}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    caption = f"The 414 hourly series of M4; mean ± sd of {len(result['seeds'])} seeds."
    return {"m4_hourly": competitions.table(result["numbers"]["scores"], result["numbers"]["peers"], caption)}
