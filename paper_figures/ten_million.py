"""Ten million rows from a file.

`rbfjax.scale` fits ten times the rows with no more memory beyond the data.

One untuned run on Friedman's first problem with 11 irrelevant features: k-means and a solve on all rows, 200
Adam steps on minibatches, and a prediction for every row. Times include compiling. The data are
memory-mapped, so the system can drop their pages.
"""

from typing import Any

from paper_figures.table import Table


def tables(result: dict[str, Any]) -> dict[str, Table]:
    header = [
        "rows",
        "init (s)",
        "train (s)",
        "predict (s)",
        "data (MB)",
        "peak beyond data (MB)",
        "fresh R²",
    ]
    rows = [
        [
            f"{int(n):,}",
            *(f"{one[stage]:.0f}" for stage in ("init", "train", "predict", "data_mb")),
            f"{one['peak_mb'] - one['data_mb']:.0f}",
            f"{result['numbers']['r2'][n]:.3f}",
        ]
        for n, one in result["timings"].items()
    ]
    shape = "{features} features and {centers} centers".format(**result["settings"])
    return {
        "ten_million": Table(header, rows, f"{shape}. CPU seconds, summed over cores, on {result['device']}.")
    }
