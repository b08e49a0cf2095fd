"""A model seen in the plane of two of its inputs: where its centers lie, and what it predicts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import ListedColormap

from rbfjax import validation
from rbfjax.data.frames import to_pandas
from rbfjax.plot import style
from rbfjax.plot.tables import MAX_POINTS, label
from rbfjax.wrapped import as_fitted


def centers(model: Any, x: Any = None, *, columns: Sequence[Any] = (0, 1), ax: Axes | None = None) -> Axes:
    """Draw the centers over the rows `x`, with an ellipse one spread from each if there are 50 or fewer.

    `columns` are two names or positions.
    """
    model = as_fitted(model)
    rows = None if x is None else _table(model, x)
    table = model.centers_table([] if rows is None else list(rows.columns))
    spreads = model.hidden_units().spreads
    pair = _pair(table, columns if rows is None else _pair(rows, columns))
    points = table[pair].to_numpy(float)
    with style.axes(ax) as ax:
        if rows is not None:
            across, up = _some(rows)[pair].to_numpy(float).T
            ax.scatter(across, up, s=4, color=style.GRAY, alpha=0.5, linewidths=0, label="rows")
        ax.plot(*points.T, "x", color=style.RED, label="centers")
        if spreads is not None and len(points) <= 50:
            widths, heights = 2 * spreads[:, table.columns.get_indexer(pair)].T
            look: dict[str, Any] = {"facecolors": "none", "edgecolors": style.RED, "linewidths": 0.5}
            ellipses = EllipseCollection(
                widths, heights, 0, units="xy", offsets=points, offset_transform=ax.transData, **look
            )
            ax.add_collection(ellipses, autolim=False)
        ax.set(xlabel=label(pair[0], 40), ylabel=label(pair[1], 40))
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def decision_surface(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    columns: Sequence[Any] = (0, 1),
    resolution: int = 200,
    ax: Axes | None = None,
) -> Axes:
    """Draw a classifier's regions, or a regressor's contours, and the rows, over two `columns` of `x`.

    The other inputs are held at their median, or at their commonest category.
    """
    model, x = as_fitted(model), to_pandas(x)
    table = _table(model, x)
    if y is not None:
        validation.same_rows("y", np.shape(y), len(table))
    pair = _pair(table, columns)
    points = table[pair].to_numpy(float)
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 1)
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, resolution).T)
    grid = pd.DataFrame({name: _typical(column) for name, column in table.items()}, index=range(across.size))
    grid[pair] = np.column_stack([across.ravel(), up.ravel()])
    rows = grid if isinstance(x, pd.DataFrame) else grid.to_numpy()
    predicted = model.predict(rows)
    if predicted.size != across.size:
        raise ValueError("This model has several outputs, and a surface shows one.")
    predicted = predicted.reshape(across.shape)
    shown = _some(pd.DataFrame(points)).index.to_numpy() if y is not None else np.arange(0)
    values = np.ravel(y)[shown]
    dots: dict[str, Any] = {"s": 12, "edgecolors": "white", "linewidths": 0.3}
    with style.axes(ax) as ax:
        if model.labels() is not None:
            classes = np.asarray(model.labels())
            colors = [style.COLORS[index % len(style.COLORS)] for index in range(len(classes))]
            codes = pd.Index(classes).get_indexer(predicted.ravel()).reshape(across.shape)
            extent = across.min(), across.max(), up.min(), up.max()
            shading: dict[str, Any] = {"vmin": 0, "vmax": len(classes) - 1, "alpha": 0.2, "aspect": "auto"}
            ax.imshow(codes, ListedColormap(colors), extent=extent, origin="lower", **shading)
            for index, name in enumerate(classes):
                # Markers repeat out of step with the colors, so that every class differs in one of them.
                marker = style.MARKERS[index % (len(style.MARKERS) - 1)]
                members = points[shown[values == name]]
                ax.scatter(*members.T, color=colors[index], marker=marker, label=label(name), **dots)
            ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), handletextpad=0.1, borderaxespad=0)
        else:
            contours = ax.contourf(across, up, predicted, levels=12)
            dots.update(c=values.astype(float), norm=contours.norm)
            ax.scatter(*points[shown].T, **dots)
            ax.figure.colorbar(contours, ax=ax, label="Prediction")
        ax.set(xlabel=label(pair[0], 40), ylabel=label(pair[1], 40))
    return ax


def _pair(table: pd.DataFrame, columns: Sequence[Any]) -> list[Any]:
    """The names of two columns of numbers, given by name or by position."""
    names = list(table.columns)
    pair = [c if c in names else names[c] if c in range(len(names)) else None for c in columns]
    numeric = list(table.select_dtypes("number"))
    if len(pair) != 2 or pair[0] == pair[1] or not all(name in numeric for name in pair):
        raise ValueError(f"columns is {tuple(columns)}, but must be two of the numeric columns {numeric}.")
    return pair


def _typical(column: pd.Series) -> Any:
    measured = column.dtype.kind in "iufM"
    return column.median() if measured else next(iter(column.mode()), None)


def _some(table: pd.DataFrame) -> pd.DataFrame:
    return table.sample(min(len(table), MAX_POINTS), random_state=0)


def _table(model: Any, x: Any) -> pd.DataFrame:
    x = to_pandas(x)
    return x if isinstance(x, pd.DataFrame) else pd.DataFrame(x, columns=model.input_names(np.shape(x)[1]))
