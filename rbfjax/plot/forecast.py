"""Fan charts: a series, its forecast, and intervals that fade with their level."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from rbfjax.plot import style
from rbfjax.plot.tables import label


def fan(ax: Axes, times: Any, mean: ArrayLike, intervals: dict[float, Any]) -> None:
    """Draw a point forecast over its intervals, given as {level: (lower, upper)}."""
    single = len(times) == 1  # One step has no width to shade.
    for rank, level in enumerate(sorted(intervals, reverse=True)):
        color = 1 - (1 - np.array(to_rgb(style.BLUE))) * (0.18 + 0.44 * rank / len(intervals))
        shade = ax.vlines if single else ax.fill_between
        shade(times, *intervals[level], color=tuple(color), lw=6 * single, label=f"{100 * level:g}% interval")
    ax.plot(times, mean, "o" if single else "-", color=style.BLUE, label="forecast")


def fan_chart(
    ahead: Any,
    *,
    levels: Sequence[float] = (0.8, 0.95),
    history: int | None = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a `forecast.Forecast` after the last `history` values: by default 120, or six horizons if more."""
    series, n = ahead.history, len(ahead.history)
    start = max(n - (max(120, 6 * len(ahead.point)) if history is None else history), 0)
    if series.calendar and series.calendar.unit == "week":  # Codes such as 202252 leap at each new year.
        series = dataclasses.replace(series, calendar=dataclasses.replace(series.calendar, unit="clock"))
    times = series.times(start, n + len(ahead.point))
    times = times.to_timestamp() if hasattr(times, "to_timestamp") else times
    times = np.asarray(times.tz_localize(None) if hasattr(times, "tz") else times)
    with style.axes(ax, width=style.PAGE, height=2.8) as ax:
        # The markers show values that stand alone between gaps.
        past = series.values[start:]
        ax.plot(times[: n - start], past, ".-", color=style.BLACK, lw=0.8, markersize=1, label="observed")
        fan(ax, times[n - start :], ahead.point, {level: ahead.interval(level) for level in levels})
        if times.dtype.kind == "M":
            ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        time = series.calendar.name if series.calendar else None
        ax.set(xlabel=label(time or "time"), ylabel=label(series.name or "value"))
        if legend:
            ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0, columnspacing=1)
    return ax


def fan_charts(ahead: Any, *, levels: Sequence[float] = (0.8, 0.95), limit: int = 12) -> Figure:
    """Draw the first `limit` series of a `forecast.Forecasts`, one in each panel."""
    shown = [(name, one) for name, one in zip(ahead.names, ahead, strict=True) if one][:limit]
    columns = 1 if len(shown) < 3 else 2
    rows = -(-len(shown) // columns)
    with style.context():
        figure, axes = style.subplots(rows, columns, width=style.PAGE, height=0.5 + 1.7 * rows, squeeze=False)
        for ax, (name, one) in zip(axes.flat, shown, strict=False):
            fan_chart(one, levels=levels, legend=False, ax=ax).set(title=label(name, 48), xlabel="")
        for ax in axes.flat[len(shown) :]:
            ax.remove()
        figure.legend(*axes.flat[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
        if len(shown) < len(ahead):
            figure.suptitle(f"{len(shown)} of {len(ahead):,} series")
    return figure
