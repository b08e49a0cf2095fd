"""An interpolant over its sites."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from rbfjax.plot import style
from rbfjax.plot.tables import MAX_POINTS, label


def contours(
    model: Any, *, output: int = 0, name: str = "", resolution: int = 200, ax: Axes | None = None
) -> Axes:
    """Draw one output of an interpolator, called `name`, and its sites: contours in 2-D, a curve in 1-D."""
    sites, values = model.y, model.d.reshape(len(model.y), -1)[:, output].real
    d, sphere = sites.shape[1], model.form_.stages[0].sphere
    sites = sphere.unwrapped(sites) if sphere else sites
    if d > 2:
        raise ValueError(f"A plot shows one or two coordinates, but there are {d}.")
    low, high = sites.min(axis=0), sites.max(axis=0)
    padding = np.where(high > low, 0, 0.1 * (high - low).max() or 1)
    grid = np.meshgrid(*np.linspace(low - padding, high + padding, resolution * (5 if d == 1 else 1)).T)
    if sphere:
        np.clip(grid[sphere.latitude], -90, 90, out=grid[sphere.latitude])
    surface = model(np.column_stack([axis.ravel() for axis in grid]))
    surface = surface.reshape(len(surface), -1)[:, output].real.reshape(grid[0].shape)
    names = [label(n, 40) for n in model.columns or ()] or ["$x_1$", "$x_2$"]
    if sphere:
        order = [sphere.longitude, sphere.latitude]
        names = [names[k] for k in order] if model.columns else ["Longitude (°)", "Latitude (°)"]
        grid, sites = tuple(grid[k] for k in order), sites[:, order]
    title = label(name, 40) or "Value"
    with style.axes(ax) as ax:
        if d == 1:
            ax.plot(grid[0], surface)
            step = -(-len(sites) // MAX_POINTS)
            ax.plot(sites[::step, 0], values[::step], "o", color=style.BLACK, markersize=2)
            ax.set(xlabel=names[0], ylabel=title)
            return ax
        filled = ax.contourf(*grid, surface, levels=14)
        ax.contour(filled, colors="black", linewidths=0.25, linestyles="solid")
        # More dots than this would hide the surface.
        if len(sites) <= 2000:
            size = min(10, 1000 / len(sites))
            ax.scatter(
                sites[:, 0],
                sites[:, 1],
                s=size,
                color="white",
                edgecolors="black",
                linewidths=size / 25,
                zorder=3,
                clip_on=False,
            )
        alike = (high - low).max() < 3 * (high - low).min() and not model.rescale
        ax.set(xlabel=names[0], ylabel=names[1], aspect="equal" if alike else "auto")
        ax.locator_params(axis="x", nbins=4)
        ax.figure.colorbar(filled, cax=ax.inset_axes((1.04, 0, 0.045, 1)), label=title)
    return ax
