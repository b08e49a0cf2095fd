"""How a model of a table learned, how well it predicts, and which inputs it uses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from rbfjax.files import plot_text
from rbfjax.plot import style
from rbfjax.wrapped import as_fitted

MAX_POINTS = 5000  # A scatter of more rows shows nothing more, and makes a slow, large file.


def label(text: object, width: int = 24) -> str:
    """A user's name, cut in the middle if it is long, since long names tend to differ at their ends."""
    text = str(text)
    return plot_text(text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}")


def learning_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the error at each step of an estimator, of `rbfjax.train`, or in a dict of curves."""
    curves = _curves(model)
    if not curves:
        raise ValueError(f"A {type(model).__name__} keeps no learning curve.")
    with style.axes(ax) as ax:
        steps = curves.pop("step", None)
        for index, (name, curve) in enumerate(curves.items()):
            x = np.arange(len(curve)) if steps is None else steps
            ax.plot(x, curve, "-" if index % 2 == 0 else "--", label=label(name))
        drawn = np.concatenate(list(curves.values()))
        drawn = drawn[np.isfinite(drawn)]
        if 0 < 100 * drawn.min() < drawn.max():
            ax.set_yscale("log")
        else:
            ax.set_ylim(bottom=min(0, drawn.min()))
        ax.set(xlabel="Step", ylabel=as_fitted(model).curve_label())
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        if len(curves) > 1:
            ax.legend()
    return ax


def _curves(model: Any) -> dict[str, np.ndarray]:
    curves = model if isinstance(model, Mapping) else as_fitted(model).curves()
    arrays = {name: np.asarray(curve, float) for name, curve in curves.items()}
    return {name: curve for name, curve in arrays.items() if curve.ndim == 1 and np.isfinite(curve).any()}


def predicted_against_actual(
    actual: ArrayLike, predicted: ArrayLike, *, name: str = "", ax: Axes | None = None
) -> Axes:
    """Draw predictions of the target `name` against its true values, with the line on which they agree."""
    actual, predicted = _paired(actual, predicted)
    shown = np.random.default_rng(0).permutation(len(actual))[:MAX_POINTS]
    with style.axes(ax, height=style.COLUMN) as ax:
        crowd = len(shown) > 500
        ax.scatter(
            actual[shown], predicted[shown], s=4 if crowd else 9, alpha=0.4 if crowd else 0.7, linewidths=0
        )
        limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
        ax.plot(limits, limits, color=style.BLACK, linewidth=0.6)
        ax.set(xlim=limits, ylim=limits, xlabel=f"Actual {label(name)}", ylabel=f"Predicted {label(name)}")
        ax.set_box_aspect(1)
        ax.locator_params(nbins=5)
        ax.ticklabel_format(scilimits=(-3, 5), useMathText=True)
    return ax


def confusion_matrix(actual: ArrayLike, predicted: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Count each true class (rows) by its predicted class (columns). The shade is the share of the row."""
    actual, predicted = _paired(actual, predicted)
    classes, codes = np.unique(np.stack([actual, predicted]), return_inverse=True)
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, tuple(codes.reshape(2, -1)), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    with style.axes(ax, height=style.COLUMN) as ax:
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        ticks = range(0, len(classes), -(-len(classes) // 15))
        names = [label(classes[tick], 16) for tick in ticks]
        slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(ticks, names, **(slant if len(names) * max(map(len, names)) > 24 else {}))
        ax.set_yticks(ticks, names)
        ax.set(xlabel="Predicted class", ylabel="Actual class")
        ax.spines[:].set_visible(True)
        ax.tick_params(length=0)
        if len(classes) <= 12:
            size = min(9, 170 / (len(classes) * max(2, len(str(counts.max())))))
            for row, column in np.argwhere(counts | (len(classes) <= 5)):
                color = "white" if shares[row, column] > 0.55 else "black"
                ax.text(column, row, counts[row, column], ha="center", va="center", color=color, size=size)
    return ax


def _paired(actual: ArrayLike, predicted: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.asarray(actual), np.asarray(predicted)
    if not 0 < len(first) == first.size == second.size:
        raise ValueError(
            f"actual has shape {first.shape} and predicted {second.shape}. Give one column of each."
        )
    return first.ravel(), second.ravel()


def relevance(model: Any, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """Draw the share of each of the `top` inputs in an estimator's `feature_importances_`."""
    fitted = as_fitted(model)
    if (ranking := fitted.relevance()) is None:
        raise ValueError(f"This {type(model).__name__} does not rank its inputs. A fitted RBFRegressor does.")
    shares = np.asarray(ranking)
    names = fitted.input_names(len(shares))
    order = np.argsort(-shares, kind="stable")[:top]
    with style.axes(ax, height=0.7 + 0.17 * len(order)) as ax:
        ax.barh(range(len(order)), shares[order], height=0.7)
        ax.set_yticks(range(len(order)), [label(names[index], 20) for index in order])
        ax.set_ylim(max(len(order), 3) - 0.4, -0.6)
        ax.set_xlabel("Relevance" + (f" (top {top} of {len(shares)})" if len(shares) > top else ""))
        ax.tick_params(axis="y", length=0)
    return ax


def overview(
    model: Any,
    actual: ArrayLike,
    predicted: ArrayLike,
    *,
    classification: bool = False,
    targets: Sequence[str] = (),
    title: str = "",
) -> Figure:
    """Draw side by side whichever a model has of its learning curve, its errors and its inputs' relevance."""
    truths, guesses = (np.reshape(values, (np.shape(actual)[0], -1)).T for values in (actual, predicted))
    learns, ranks = bool(_curves(model)), as_fitted(model).relevance() is not None
    count = learns + len(truths) + ranks
    rows, columns = -(-count // 3), min(count, 3)
    with style.context():
        width = style.PAGE if count > 1 else style.COLUMN
        figure, grid = style.subplots(rows, columns, width=width, height=rows * (2.4 if count > 2 else 3.2))
        panels = iter(np.ravel(grid))
        if learns:
            learning_curve(model, ax=next(panels)).set_title("Learning curve")
        for index, (truth, guess) in enumerate(zip(truths, guesses, strict=True)):
            if classification:
                ax = confusion_matrix(truth, guess, ax=next(panels))
            else:
                ax = predicted_against_actual(
                    truth, guess, name="".join(targets[index:][:1]), ax=next(panels)
                )
            ax.set_title(plot_text(title))
        if ranks:
            relevance(model, ax=next(panels)).set_title("Inputs")
        for unused in panels:
            unused.remove()
    return figure
