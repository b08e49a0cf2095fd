"""A relay for temperature control.

A 1-10-1 network learns a relay to the goal of Nguyen, Prasad, Walker and Walker (2003). Being slightly soft,
it then holds a heated tank with less chatter than the ideal relay.

It learns the sign of 50 samples of a damped sinusoid, by Levenberg–Marquardt. The book's sinusoid was not at
hand, so the constants are ours. The figure shows the first seed.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

COLORS = {"book": style.BLUE, "tight": style.RED}


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    drawing, goals = result["drawing"], result["settings"]["goals"]
    figure, (relay, training, loop) = style.subplots(
        1, 3, width=style.PAGE, height=2.2, width_ratios=[1, 1, 1.5]
    )
    relay.plot(drawing["x"], np.sign(drawing["x"]), "o", color=style.GRAY, markersize=2.5)
    loop.plot(drawing["set_points"], ":", color=style.BLACK, label="Set point")
    loop.plot(drawing["ideal"]["temperature"], color=style.GRAY, linewidth=0.7, label="Ideal relay")
    for name, color in COLORS.items():
        relay.plot(drawing["grid"], drawing[name]["output"], color=color)
        training.semilogy(drawing[name]["history"], color=color, zorder=3 if name == "book" else 2)
        training.axhline(goals[name], color=color, linestyle=":", linewidth=0.7)
        loop.plot(drawing[name]["temperature"], color=color, linewidth=0.9, label=f"Goal {goals[name]}")
    relay.set(xlabel="Input", ylabel="Output", title="The learned relay")
    training.set(xlabel="Epoch", ylabel="Mean squared error", title="Training")
    loop.set(xlabel="Time (s)", ylabel="Temperature (°C)", title="The closed loop")
    loop.legend(loc="lower right", ncols=2)
    return {"relay": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    numbers, rows = result["numbers"], []
    for name, goal in result["settings"]["goals"].items():
        scores = numbers[name]
        reached = f"{sum(error <= goal for error in scores['error'])} of {len(scores['error'])}"
        rows.append(
            [f"Network, goal {goal}", reached, mean_sd(scores["epochs"]), mean_sd(scores["tracking"], ".2f")]
        )
    rows.append(["Ideal relay", "", "", f"{numbers['ideal']['tracking']:.2f}"])
    header = ["Controller", "Reached the goal", "Epochs", "Settled RMS error (K)"]
    return {"relay-table": Table(header, rows, "Mean ± standard deviation over seeds.")}
