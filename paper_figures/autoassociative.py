"""Autoassociative networks.

A bottleneck (Kramer, 1991) rebuilds a circle and meat spectra better than PCA. A continuous encoder must tear
the circle, and points at a tear are rebuilt badly: hence the median.

The circle has 100 noisy points, and 200 new ones are scored against their noiseless places. Tecator's spectra
(Borggaard and Thodberg, 1992) are each standardized, at every fourth channel; 172 train and 43 test. PCA sees
the same columns. No errors were published for either set.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style


def against_pca(result: dict[str, Any]) -> Figure:
    """The circle rebuilt, its latent input, and the error on the spectra."""
    drawing, spectra = result["drawing"], result["numbers"]["spectra"]
    figure, (circle, latent, errors) = style.subplots(1, 3, width=style.PAGE, height=2.5)
    for name, label, color in [
        ("noisy", "New rows", "0.75"),
        ("pca", "PCA", style.RED),
        ("network", "Network", style.BLUE),
    ]:
        circle.plot(
            *np.transpose(drawing[name]),
            "o",
            markersize=3.5 if name == "noisy" else 1.3,
            color=color,
            label=label,
        )
    circle.set(aspect="equal", xlabel="$x_1$", ylabel="$x_2$", title="The circle through one unit")
    circle.set(xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    latent.plot(np.degrees(drawing["angles"]), drawing["latents"], "o", markersize=1.3, color=style.BLUE)
    latent.set(
        xlabel="True angle (degrees)",
        ylabel="Latent input",
        xticks=range(0, 361, 90),
        title="What the unit learned",
    )
    components = list(map(int, spectra))
    errors.plot(components, [scores["pca"] for scores in spectra.values()], "s--", color=style.RED)
    seeds = np.array([scores["network"] for scores in spectra.values()])
    errors.errorbar(
        components, seeds.mean(1), seeds.std(1, ddof=1), fmt="o-", color=style.BLUE, elinewidth=0.6
    )
    errors.set(
        xlabel="Components", ylabel="RMS error", xticks=components, ylim=(0, None), title="New spectra"
    )
    figure.legend(loc="outside lower center", ncols=3, markerscale=2)
    return figure


def score_rows(result: dict[str, Any]) -> list[list[str]]:
    """The network's and PCA's errors on each set."""
    circle, spectra = result["numbers"]["circle"], result["numbers"]["spectra"]
    rows = [
        [
            f"Circle, {label}",
            "1",
            *(mean_sd([run[name][key] for run in circle], ".3f") for name in ("network", "pca")),
        ]
        for key, label in {"rms": "RMS error", "median": "median error"}.items()
    ]
    for k, scores in spectra.items():
        rows.append(["Spectra, RMS error", k, mean_sd(scores["network"], ".4f"), f"{scores['pca']:.4f}"])
    return rows


def score_table(rows: list[list[str]]) -> Table:
    return Table(["New rows", "Components", "Network", "PCA"], rows, "Mean ± sd over seeds, as are the bars.")


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    return {"autoassociative": against_pca(result)}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    return {"autoassociative-table": score_table(score_rows(result))}
