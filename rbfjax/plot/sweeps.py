"""Pictures of a sweep: scores over one or two settings, and learning curves."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from rbfjax import validation
from rbfjax.plot import style
from rbfjax.sweeps.result import SweepResult
from rbfjax.sweeps.tabular import plot_label, value_text

# A numeric setting with more values than this, or one that never repeats a value, as in a random search,
# is cut into at most this many bins.
_MOST_VALUES = 12
_BINS = 6


def _influential(result: SweepResult, given: list[str | None]) -> list[str]:
    """The given names, with each None replaced by the other setting that moves the best score most."""
    for name in filter(None, given):
        validation.one_of("The setting to draw", name, result.names)

    def effect(name: str) -> float:
        best = result.summary["score"].groupby(_levels(result.summary[name])[0]).max()
        return best.max() - best.min()

    others = sorted((name for name in result.varied if name not in given), key=effect)
    if given.count(None) > len(others):
        raise ValueError(
            f"This plot needs {len(given)} settings that vary, but the sweep has {len(result.varied)}."
        )
    return [name or others.pop() for name in given]


def _levels(values: pd.Series, *, on_grid: bool = False) -> tuple[np.ndarray, list[str]]:
    """Each value's place on an axis, and the axis's labels."""
    scattered = on_grid and values.is_unique and len(values) > 3
    if pd.api.types.is_numeric_dtype(values) and (scattered or values.nunique() > _MOST_VALUES):
        bins = min(_BINS, round(len(values) ** 0.5)) if on_grid else _BINS
        values = values.groupby(pd.qcut(values, bins, duplicates="drop"), observed=True).transform("median")
        values = values.map(lambda value: float(f"{value:.3g}"))
    places, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
    return places, [plot_label(value_text(level)) for level in levels]


def _label(name: str) -> str:
    return "Centers" if name == "n_centers" else name.replace("_", " ").capitalize()


def _metric(result: SweepResult) -> str:
    return plot_label(result.metric).replace("R²", "$R^2$")


def sweep_heat_map(
    result: SweepResult, x: str | None = None, y: str | None = None, ax: Axes | None = None
) -> Axes:
    """The held-out score over two settings, at the best values of the others. A box marks the best cell.

    By default these are the two that matter most. Cells in which every setting diverged have a cross.
    """
    x, y = _influential(result, [x, y])
    (columns, x_labels), (rows, y_labels) = (_levels(result.summary[name], on_grid=True) for name in (x, y))
    scores = np.full((len(y_labels), len(x_labels)), np.nan)
    # The summary is ranked, so the first setting in a cell is its best.
    cells = result.summary.assign(row=rows, column=columns).drop_duplicates(["row", "column"])
    scores[cells["row"], cells["column"]] = cells["score"]
    # A few failures must not use up the range of colors.
    low, high = np.nanquantile(scores, 0.15, method="lower"), np.nanmax(scores)
    norm = Normalize(min(low, high - 1e-6), high)
    with style.axes(ax) as ax:
        image = ax.imshow(scores, origin="lower", aspect="auto", norm=norm)
        extend: Any = "min" if np.nanmin(scores) < low else "neither"
        ax.figure.colorbar(image, ax=ax, label=f"Held-out {_metric(result)}", extend=extend)
        for cell in cells.itertuples():
            text = "×" if cell.diverged else f"{cell.score:.3f}" if cell.score > -1 else "< −1"
            color = "white" if norm(cell.score) < 0.55 else "black"
            if cell.diverged or max(scores.shape) <= 7:
                ax.text(
                    cell.column,
                    cell.row,
                    text.replace("-", "−"),
                    color=color,
                    ha="center",
                    va="center",
                    size=7,
                )
        ax.add_patch(
            mpl.patches.Rectangle(
                (columns[0] - 0.5, rows[0] - 0.5), 1, 1, fill=False, clip_on=False, zorder=3
            )
        )
        ax.set_xticks(range(len(x_labels)), x_labels, rotation=45 if len("".join(x_labels)) > 32 else 0)
        ax.set_yticks(range(len(y_labels)), y_labels)
        ax.set(xlabel=_label(x), ylabel=_label(y))
    return ax


def sweep_profile(result: SweepResult, x: str | None = None, ax: Axes | None = None) -> Axes:
    """Training and held-out scores along one setting, at the best values of the others.

    Bars show one standard deviation over folds and seeds.
    """
    [x] = _influential(result, [x])
    places, labels = _levels(result.summary[x])
    best = result.summary.assign(place=places).drop_duplicates("place").sort_values("place")
    with style.axes(ax) as ax:
        ax.plot(best["place"], best["train_score"], "s--", color=style.GRAY, label="Training")
        ax.errorbar(
            best["place"], best["score"], best["score_sd"], fmt="o-", color=style.BLUE, label="Held out"
        )
        ax.set_xticks(range(len(labels)), labels, rotation=45 if len("".join(labels)) > 40 else 0)
        ax.set(xlabel=_label(x), ylabel=_metric(result)[0].upper() + _metric(result)[1:])
        ax.legend()
    return ax


def sweep_curves(result: SweepResult, top: int = 5, ax: Axes | None = None) -> Axes:
    """The training objective of the `top` trained settings, averaged over folds and seeds."""
    trials = result.table
    if "round" in trials:
        trials = trials[trials["round"] == trials.groupby("setting")["round"].transform("max")]
    curves = result.curves.join(trials["setting"], on="trial", how="inner")
    trained = result.summary[result.summary["setting"].isin(curves["setting"])][:top]
    if trained.empty:
        raise ValueError("No trial was trained, so there are no learning curves. Put steps in the grid.")
    names = [name for name in result.varied if trained[name].nunique(dropna=False) > 1]
    with style.axes(ax) as ax:
        for _, row in trained.astype(object).iterrows():
            mean = curves[curves["setting"] == row["setting"]].groupby("step")["loss"].mean()
            ax.plot(mean.index, mean, label=plot_label(", ".join(value_text(row[name]) for name in names)))
        positive = curves["loss"].min() > 0  # A likelihood's need not be.
        ax.set(xlabel="Step", ylabel="Training objective", yscale="log" if positive else "linear")
        if names:
            # Curves fall from the upper left, which leaves room above their ends.
            low, high = ax.get_ylim()
            ax.set_ylim(low, high * (high / low) ** 0.5 if positive else high + (high - low) / 2)
            ax.legend(loc="upper right", title=", ".join(map(_label, names)).capitalize(), title_fontsize=8)
    return ax


def sweep_overview(result: SweepResult) -> Figure | None:
    """Whichever of the three plots the sweep allows, side by side; None if it allows none."""
    trained = result.curves["loss"].notna().any()
    allowed = {
        sweep_heat_map: len(result.varied) > 1,
        sweep_profile: len(result.varied) == 1,
        sweep_curves: trained,
    }
    plots: list[Any] = [plot for plot, possible in allowed.items() if possible]
    if not plots:
        return None
    with style.context():
        figure, axes = style.subplots(
            1, len(plots), width=style.PAGE if len(plots) > 1 else style.COLUMN, squeeze=False
        )
        for plot, ax in zip(plots, axes[0], strict=True):
            plot(result, ax=ax)
    return figure
