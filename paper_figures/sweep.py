"""Sweeps: error over spread and centers, and throughput.

Narrow units leave gaps, wide ones are held back by the ridge, and many rather narrow ones fit the noise.

Panel a is the median held-out error on 500 noisy samples of Franke's (1979) function, over five folds and
three seeds, with spreads in standard deviations and a star at the least. Panel b times compiled trials of 768
× 8, 32 centers and 200 Adam steps. The table searches Friedman's (1991) first problem; `GridSearchCV` has
`KMeans` and `Ridge`, on the same folds.
"""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    settings, errors = result["settings"], np.array(result["drawing"]["rmse"])
    figure, (surface, speed) = style.subplots(1, 2, width=style.PAGE, height=2.7, width_ratios=[1.15, 1])
    norm = LogNorm(settings["noise"], 8 * settings["noise"])
    image = surface.imshow(errors, origin="lower", aspect="auto", cmap="viridis_r", norm=norm)
    bar = figure.colorbar(
        image, label="held-out RMSE", extend="max" if errors.max() > norm.vmax else "neither"
    )
    levels = settings["noise"] * np.array([1, 2, 4, 8])
    bar.set_ticks(
        levels.tolist(), labels=[f"{levels[0]:g}\n(noise)", *(f"{level:g}" for level in levels[1:])]
    )
    bar.minorticks_off()
    bar.ax.yaxis.labelpad = -10  # Beside the short labels, and clear of the next panel.
    surface.plot(*np.unravel_index(errors.argmin(), errors.shape)[::-1], "k*", markersize=7)
    surface.set_xticks(range(1, errors.shape[1], 2), [f"{spread:g}" for spread in settings["spreads"][1::2]])
    surface.set_yticks(range(len(errors)), settings["centers"])
    surface.set(xlabel="spread", ylabel="centers")
    surface.set_title("(a) error", loc="left")

    for (name, seconds), look in zip(result["timings"].items(), ("o-", "s--"), strict=True):
        speed.plot(settings["trials"], np.divide(settings["trials"], seconds), look, label=name)
    speed.set(xscale="log", xlabel="trials", ylabel="trials per second", ylim=(0, None))
    speed.set_xticks(settings["trials"], settings["trials"])
    speed.minorticks_off()
    speed.set_title(f"(b) throughput on {result['device']}", loc="left")
    speed.legend()
    return {"sweep": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    rows = [[name, mean_sd(scores, ".3f")] for name, scores in result["numbers"]["search_r2"].items()]
    caption = (
        f"100 settings and five folds of {result['settings']['rows']} rows × 8 features; "
        f"mean ± sd of {len(result['seeds'])} draws of the rows."
    )
    return {"sweep": Table(["search", "best held-out R²"], rows, caption)}
