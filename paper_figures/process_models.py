"""Process models in free run.

The networks beat a linear ARX model, except that one trained only a step ahead can be unstable on its own
outputs.

Each model learns the first part of a record, and runs on the rest from the inputs alone. Two simulated tanks
have a pump and a valve, and are scored against the noiseless level. Victoria's daily electricity demand in
2014 has temperature and working days; January to September train. The ARX orders are chosen on the last fifth
of the training times, and the networks have their defaults.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

BLOWN_UP = 999
SHOWN = {"Linear ARX": style.RED, "Input compression": style.GREEN, "NARX, RBF, rollout": style.BLUE}
AXES = {
    "tanks": ("Samples into the free run", "Level"),
    "electricity": ("Days from 1 October", "Demand (GWh)"),
}


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    figure, axes = style.subplots(2, 1, width=style.PAGE, height=4.0)
    for ax, (name, (xlabel, ylabel)) in zip(axes, AXES.items(), strict=True):
        runs = {model: np.array(outputs)[:250] for model, outputs in result["drawing"][name].items()}
        ax.plot(runs["measured"], "o", color=style.GRAY, markersize=2, label="Measured")
        for model, color in SHOWN.items():
            ax.plot(
                runs[model], "--" if model == "Linear ARX" else "-", color=color, linewidth=0.9, label=model
            )
        ax.set(xlabel=xlabel, ylabel=ylabel)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return {"process_models": figure}


def _cell(errors: list[float], form: str) -> str:
    unstable = sum(error > BLOWN_UP for error in errors)
    return f"unstable in {unstable} of {len(errors)}" if unstable else mean_sd(errors, form)


def tables(result: dict[str, Any]) -> dict[str, Table]:
    tanks, electricity = result["numbers"]["tanks"], result["numbers"]["electricity"]
    rows = [[model, _cell(tanks[model], ".3f"), _cell(electricity[model], ".1f")] for model in tanks]
    caption = "RMS error in free run; mean ± standard deviation over seeds."
    return {"process_models-table": Table(["Model", "Tanks", "Electricity"], rows, caption)}
