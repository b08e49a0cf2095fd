"""Input-training networks

The circle and the spectra of the autoassociative experiment, with no encoder: each new row is placed by a
search for its latent input (Tan and Mavrovouniotis, 1995). That map may jump, so the circle has no tear.
Unlike in the paper, the weights and the latent inputs train together by L-BFGS, from principal components
and from an unrolling of the rows. The last line of the table predicts the percentage of fat, by an RBF
network on the latent inputs and by linear regression on the principal components. Over twenty seeds
the network is no better on average, and varies widely.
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
