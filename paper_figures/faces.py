"""Recognizing faces.

The RBF network beats eigenfaces (Turk and Pentland, 1991) and matches an SVM. With 40 components or more,
linear discriminant analysis is better.

40 people from AT&T Laboratories Cambridge, at 64 × 64 pixels: five random images of each train, and five
test. LDA and the SVM choose their settings by five-fold cross-validation on the training images, and
`ppca_rbf` by leave-one-out. Bars are one standard deviation.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

METHODS = {"eigenfaces": "Eigenfaces", "lda": "LDA", "svm": "SVM", "ppca": "PPCA, RBF network"}


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    components = result["settings"]["components"]
    figure, ax = style.subplots()
    for place, ((key, name), line) in enumerate(
        zip(METHODS.items(), ("s--", "^:", "D-.", "o-"), strict=True)
    ):
        scores = np.array(list(result["numbers"]["right"][key].values()))
        at = np.multiply(components, 1.04 ** (place - 1.5))  # Side by side, so that the bars do not overlap.
        ax.errorbar(at, scores.mean(axis=1), scores.std(axis=1, ddof=1), fmt=line, elinewidth=0.6, label=name)
    ax.set(xscale="log", xlabel="Components", ylabel="Test faces recognized (%)")
    ax.set_xticks(components, map(str, components))
    ax.minorticks_off()
    ax.legend(loc="lower right")
    return {"faces": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    numbers = result["numbers"]
    rows = [
        [str(q), *(mean_sd(numbers["right"][key][str(q)]) for key in METHODS)]
        for q in result["settings"]["components"]
    ]
    rows.append(["Chosen in training", *(mean_sd(numbers["chosen"][key]) for key in METHODS)])
    caption = f"Percent of test faces recognized; mean ± sd of {len(result['seeds'])} splits."
    return {"faces": Table(["Components", *METHODS.values()], rows, caption)}
