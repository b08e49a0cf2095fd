"""Recognizing faces

400 images of 40 people from AT&T Laboratories Cambridge, at 64 × 64 pixels. Five random images of each
person train and the other five test. Eigenfaces (Turk and Pentland, 1991) give the nearest neighbor among
principal components; `ppca_rbf` chooses its spread and ridge by leave-one-out on the training images. The
last row of the table lets that choose the number of components too.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

METHODS = {"eigenfaces": "Eigenfaces, nearest neighbor", "ppca": "PPCA, RBF network"}


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    components = result["settings"]["components"]
    figure, ax = style.subplots()
    for (key, name), line in zip(METHODS.items(), ("s--", "o-"), strict=True):
        scores = np.array(result["numbers"][key])
        ax.errorbar(
            components, scores.mean(axis=0), scores.std(axis=0, ddof=1), fmt=line, capsize=2, label=name
        )
    ax.set(xscale="log", xlabel="Components", ylabel="Test faces recognized (%)")
    ax.set_xticks(components, map(str, components))
    ax.minorticks_off()
    ax.legend(loc="lower right")
    return {"faces": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    numbers = result["numbers"]
    rows = [
        [str(q), *(mean_sd(np.array(numbers[key])[:, index]) for key in METHODS)]
        for index, q in enumerate(result["settings"]["components"])
    ]
    rows.append(["By leave-one-out", "", mean_sd(numbers["chosen"])])
    caption = f"Percent of test faces recognized; mean ± sd of {len(result['seeds'])} splits."
    return {"faces": Table(["Components", *METHODS.values()], rows, caption)}
