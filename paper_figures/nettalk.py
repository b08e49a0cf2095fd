"""NETtalk: learning the centers (Wettschereck and Dietterich, 1991).

The task is to give each letter of an English word its phoneme and stress, from a window of seven letters.
Each of five draws trains on 1,000 words and tests on 1,000 others. A letter is right when its phoneme and
stress both are, and a word when all its letters are. The ablation trains on 800 of the training words and
scores the other 200.

Departures from the paper:

- Its draws are not published. Ours are random, and no word is in two of them.
- It codes the outputs in 26 articulatory bits and gives no decoding rule. We use one-hot phonemes and
  stresses, decoded to the nearest pair seen in training. The error-correcting code is not run.
- Centers start at half of randomly chosen training rows and move by Adam, with the output weights solved at
  each step. The MLP minimizes cross-entropy by Adam on minibatches. These settings were chosen on one 800/200
  split.
- Every row of the ablation starts from the same 250 k-means centers and takes 60 steps, on three of the
  draws.

One finding is not reproduced: in the paper, centers do much worse after feature weights or together with
variances. Here neither makes much difference.

The paper's figure shows that both the feature weights and the scatter of the learned centers peak on the
middle letter. Ours averages over each position's symbols by their frequency; bars are one standard deviation
over draws.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table, mean_sd
from rbfjax.plot import style

SCORES = ("word", "letter", "phoneme", "stress")


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    figure, (weights, scatter) = style.subplots(1, 2, width=style.PAGE, height=2.4, sharex=True)
    positions = np.arange(result["settings"]["window"]) - result["settings"]["window"] // 2
    for ax, profile, label, color, look in [
        (weights, "feature weight", None, style.GREEN, "D-"),
        (scatter, "center deviation", "learned centers", style.RED, "o-"),
        (scatter, "k-means deviation", "k-means centers", style.BLUE, "s--"),
    ]:
        values = np.array(result["drawing"][profile])
        mean, deviation = values.mean(axis=0), values.std(axis=0, ddof=1)
        ax.errorbar(positions, mean, deviation, fmt=look, color=color, label=label, elinewidth=0.6)
        ax.set(xlabel="position in the window (0 is the letter pronounced)", xticks=positions)
    weights.set(ylabel="weight (1 at the start)", ylim=0)
    weights.set_title("(a) learned feature weights", loc="left")
    scatter.set(ylabel="s.d. of the centers' coordinates", ylim=0)
    scatter.set_title("(b) scatter of the centers", loc="left")
    scatter.legend()
    return {"nettalk": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    numbers, draws = result["numbers"], len(result["seeds"])
    rows = []
    for method, published in numbers["published"].items():
        rows.append([method, "published", *(f"{published[name]:.1f}" for name in SCORES), ""])
        if ours := numbers["test"].get(method):
            scores = [mean_sd([draw[name] for draw in ours]) for name in SCORES]
            seconds = result["timings"]["fit"][method]
            rows.append(["", "rbfjax", *scores, f"{seconds[0]:.1f} / {min(seconds):.1f}"])
    ablation = [
        [learned, f"{published:.1f}", mean_sd(numbers["ablation"][learned])]
        for learned, published in numbers["published_ablation"].items()
    ]
    caption = (
        f"Percent correct on the test words, mean ± sd of {draws} draws. Processor seconds are those of "
        f"the first fit, which compiles, and of the fastest, on: {result['device']}."
    )
    return {
        "nettalk": Table(["method", "source", *SCORES, "fit (s)"], rows, caption, labels=2),
        "nettalk-ablation": Table(
            ["learned besides the output weights", "published", "rbfjax"],
            ablation,
            f"Percent of validation letters correct, over {result['settings']['ablation']['draws']} draws.",
        ),
    }
