"""An image from Gaussians and from sines.

A gray photograph of 192 × 192 pixels (scikit-learn's china.jpg, by danielbuechele, CC BY 2.0) is fitted as a
function of place, and scored on those same pixels. Fixed Gaussians lie on a grid and take one solve. Learned
ones start so, and then move, stretch and turn for 300 Adam steps. Both use `distances="local"`. The
sinusoidal MLP (Sitzmann et al., 2020) takes 3,000 steps on 2,048 pixels; its score is the mean of three
seeds. No method's settings were searched. Times are processor seconds, with compiling.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from paper_figures.table import Table
from rbfjax.plot import style

METHODS = {"fixed": "fixed Gaussians", "learned": "learned Gaussians", "sinusoidal": "sinusoidal MLP"}


def figures(result: dict[str, Any]) -> dict[str, Figure]:
    figure, unused = style.subplots(1, 1, width=style.PAGE, height=4.4)
    unused.remove()
    halves: Any = figure.subfigures(2, 1, height_ratios=(1, 1.25))
    above, below = halves
    titles, side = {"photograph": "photograph", **METHODS}, result["settings"]["side"]
    for ax, letter, (name, title) in zip(above.subplots(1, 4), "abcd", titles.items(), strict=True):
        pixels = np.frombuffer(bytes.fromhex(result["drawing"][name]), np.uint8).reshape(side, side)
        ax.imshow(pixels, cmap="gray", vmin=0, vmax=255)
        ax.set_title(f"({letter}) {title[0].upper()}{title[1:]}", loc="left")
        ax.set_axis_off()
    by_size, by_time = below.subplots(1, 2)
    for (name, label), marker in zip(METHODS.items(), style.MARKERS, strict=False):
        rows = result["numbers"][name]
        psnr = [row["psnr"] for row in rows]
        by_size.semilogx([row["parameters"] for row in rows], psnr, marker=marker, label=label)
        by_time.plot(result["timings"][name], psnr, marker=marker, linestyle="none")
    by_size.set(xlabel="Parameters", ylabel="PSNR (dB)")
    by_size.set_xticks([400, 1500, 4000], ["400", "1,500", "4,000"])
    by_size.minorticks_off()
    by_size.set_title("(e) By size; (b) to (d) are the largest", loc="left")
    by_size.legend(loc="upper left")
    by_time.set(xlabel="Processor time (s)", ylabel="PSNR (dB)", xlim=(0, None))
    by_time.set_title("(f) By time", loc="left")
    return {"image": figure}


def tables(result: dict[str, Any]) -> dict[str, Table]:
    rows = [
        [label, f"{row['parameters']:,}", f"{row['psnr']:.1f}", f"{seconds:.1f}"]
        for name, label in METHODS.items()
        for row, seconds in zip(result["numbers"][name], result["timings"][name], strict=True)
    ]
    header = ["Method", "Parameters", "PSNR (dB)", "Seconds"]
    return {"image-scores": Table(header, rows, "Peak signal-to-noise ratio on the fitted pixels.")}
