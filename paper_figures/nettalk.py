"""NETtalk: learning the centers (Wettschereck and Dietterich, 1991).

From a window of seven letters, learned centers get the phoneme and stress of 76% of letters right, and
k-means centers 63%. As in the paper, what is learned peaks on the middle letter. Unlike in it, also learning
feature weights or variances does little harm.

Each draw trains on 1,000 words and tests on 1,000 others; no word is in two draws. The paper's draws are not
published, and it codes outputs in 26 bits with no stated decoding. Ours are one-hot, and decoded to the
nearest pair seen in training. Centers start at half of random rows and move by Adam, with the weights solved
at each step. The ablation starts from 250 k-means centers, trains on 800 of the training words and scores
200. Bars are one standard deviation.

The last row and column go beyond the paper. The committee averages 500 learned centers with two MLPs. "By
word" decodes a word's letters together, by an n-gram model of the training words' stresses, and so sees more
than the window. All settings were chosen on training words.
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
    for method in numbers["published"] | numbers["test"]:
        if published := numbers["published"].get(method):
            rows.append([method, "published", *(f"{published[name]:.1f}" for name in SCORES), ""])
        if ours := numbers["test"].get(method):
            scores = [mean_sd([draw[name] for draw in ours]) for name in (*SCORES, "by word")]
            rows.append(["" if published else method, "rbfjax", *scores])
    ablation = [
        [learned, f"{published:.1f}", mean_sd(numbers["ablation"][learned])]
        for learned, published in numbers["published_ablation"].items()
    ]
    caption = f"Percent correct on the test words, mean ± sd of {draws} draws."
    return {
        "nettalk": Table(["method", "source", *SCORES, "letter, by word"], rows, caption, labels=2),
        "nettalk-ablation": Table(
            ["learned besides the output weights", "published", "rbfjax"],
            ablation,
            f"Percent of validation letters correct, over {result['settings']['ablation']['draws']} draws.",
        ),
    }
