"""Input-training networks.

With no encoder, each new row is placed by a search (Tan and Mavrovouniotis, 1995). That map may jump, so the
circle has no tear. For predicting fat, an RBF network on the latent inputs is no better than regression on
principal components, over twenty seeds.

The data are those of the autoassociative experiment. Unlike in the paper, weights and latent inputs train
together by L-BFGS, from principal components and from an unrolling of the rows.
"""

from typing import Any

from matplotlib.figure import Figure

from paper_figures.autoassociative import against_pca, score_rows, score_table
from paper_figures.table import Table, mean_sd


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    return {"input_training": against_pca(result)}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    fat, errors = result["numbers"]["fat"], result["drawing"]["fat"]
    row = ["Fat, RMS error", str(fat["components"]), mean_sd(errors, ".2f"), f"{fat['pca']:.2f}"]
    return {"input_training-table": score_table([*score_rows(result), row])}
