"""``rbfjax interpolate``: from scattered points to other points, or to a grid."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rbfjax
from rbfjax.cli import output
from rbfjax.cli.options import Data, Drop, Keep, Target

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from rbfjax.cli.task import Task
    from rbfjax.data.table import Table
    from rbfjax.interpolate.sphere import Sphere

DENSE_POINTS = 5000  # Up to here one fit to all the points takes about a second.


class Construction(StrEnum):
    """How the surface is built."""

    auto = "auto"
    dense = "dense"
    patches = "partition"
    rational = "rational"


def interpolate(
    data: Data,
    target: Target,
    at: Annotated[Path | None, typer.Option(help="A table of the points at which values are wanted.")] = None,
    grid: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Or a grid over the points, such as 100 or 200x50.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A .csv, .tsv or .parquet file. Default: print.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw contours in this .png, .pdf or .svg file.")] = None,
    save: Annotated[Path | None, typer.Option(help="Save the interpolant, for rbfjax predict.")] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input", metavar="COLUMN", help="A coordinate. Default: the other columns of numbers."
        ),
    ] = None,
    drop: Drop = None,
    keep: Keep = None,
    method: Annotated[
        Construction,
        typer.Option(help="auto is one surface through all the points where that is quick, else partition."),
    ] = Construction.auto,
    kernel: Annotated[
        str | None, typer.Option(help="Such as linear or gaussian. Default: thin plate.")
    ] = None,
    epsilon: Annotated[float | None, typer.Option(help="1 / width. Default: by leave-one-out.")] = None,
    smoothing: Annotated[
        str | None,
        typer.Option(
            help="For noisy values: a number, or auto. Default: 0, unless gaps between the points need it."
        ),
    ] = None,
    degree: Annotated[int | None, typer.Option(help="Of the polynomial; -1 for none.")] = None,
    neighbors: Annotated[int | None, typer.Option(help="Fit each point, or patch, to this many.")] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="Of the iteration for many points, as a share of the values' range.")
    ] = None,
    rescale: Annotated[
        bool | None, typer.Option(help="Give all coordinates one extent. Default: if that predicts better.")
    ] = None,
    sphere: Annotated[
        bool | None, typer.Option(help="Take longitude and latitude on a sphere. Default: if named so.")
    ] = None,
) -> None:
    """Interpolate values at scattered points to other points, or to a grid."""
    output.check_outputs(out, save, inputs=[data, at], plot=plot)
    if (at and grid) or (out and not (at or grid)):
        raise ValueError("Say where values are wanted, with one of --at points.csv and --grid 100.")
    given: dict[str, Any] = {"kernel": kernel, "epsilon": epsilon, "degree": degree, "neighbors": neighbors}
    given["smoothing"], given["tolerance"] = _smoothing(smoothing), tolerance
    # A width or an amount of smoothing is given in the file's units, which rescaling would change.
    in_units = epsilon is not None or given["smoothing"] not in (None, "auto", 0)
    given["rescale"] = "auto" if rescale is None and not in_units else rescale

    import pandas as pd

    from rbfjax.cli.predict import named_columns
    from rbfjax.cli.task import read_task
    from rbfjax.data.table import read_table

    task = read_task(data, target, task="regression", drop=drop, keep=keep, only=inputs)
    names, targets = _coordinates(task), task.notes["targets"]
    if plot and len(names) > 2:
        raise ValueError(f"--plot shows one or two coordinates, not {len(names)}. Choose them with --input.")
    sites, queries = _frame(task.table, names), read_table(at) if at else None
    globe = _sphere(sites, sphere)
    given["sphere"] = globe is not None
    region = pd.DataFrame(globe.unwrapped(sites.to_numpy()), columns=names) if globe else sites
    x = _frame(queries, names) if queries is not None else _grid(region, grid) if grid else None
    wanted = _scattered(region) if x is None else x

    with _rows_as_lines(task.table, queries):
        settings = {name: value for name, value in given.items() if value is not None}
        model = _fit_for_gaps(sites, task.y, method, settings, wanted)
        report = [str(model), *_accuracy(model, targets, wanted)]
        results = None if x is None else pd.DataFrame(named_columns("prediction", model(x), targets))
    notes = task.notes | {"inputs": dict.fromkeys(names, "number"), "report": report[1:]}

    def write(path: Path | None) -> None:
        if x is not None:
            output.write_table(
                x.join(results, lsuffix="_input") if queries is None else results, path, queries
            )

    try:
        output.write_all(
            (out, write),
            (save, lambda path: rbfjax.save(path, model, notes=notes)),
            (plot, lambda path: rbfjax.plot.save(rbfjax.plot.contours(model, name=targets[0]), path)),
        )
    finally:
        output.say("\n".join(report), err=results is not None and out is None)
        if out is None:
            write(None)
    if written := [str(path) for path in (out, save, plot) if path]:
        output.say(f"Wrote {', '.join(written)}.", err=results is not None and out is None)


def _smoothing(text: str | None) -> float | str | None:
    try:
        return text if text in (None, "auto") else float(text)
    except ValueError:
        raise ValueError(f"--smoothing takes a number or auto, not {text}.") from None


def _coordinates(task: Task) -> list[str]:
    from rbfjax.data.names import listing

    kinds = task.notes["inputs"]
    names = [name for name, kind in kinds.items() if kind == "number"]
    if not names:
        raise ValueError(f"{task.table.path} has no column of numbers to take for a coordinate.")
    if others := [name for name in kinds if name not in names]:
        output.note(f"Only numbers can be coordinates, which leaves out {listing(others)}.")
    output.note(f"The coordinates are {listing(names, 10)}.")
    return names


def _frame(table: Table, names: list[str]) -> pd.DataFrame:
    import pandas as pd

    try:
        found = table.find_all(names)
    except ValueError as error:
        raise ValueError(f"{error} If it is no coordinate, name it in --drop.") from None
    return pd.DataFrame(table.matrix(found), columns=names)


def _sphere(sites: pd.DataFrame, asked: bool | None) -> Sphere | None:
    from rbfjax.interpolate.sphere import Sphere, named

    globe = named(list(sites))
    if asked is not None:
        if asked and sites.shape[1] < 2:
            raise ValueError("--sphere needs a column of longitudes and one of latitudes.")
        return (globe or Sphere(0, 1)) if asked else None
    if globe is None:
        return None
    pair = f'"{sites.columns[globe.longitude]}" and "{sites.columns[globe.latitude]}"'
    if len(globe.strays(sites.to_numpy())) > len(sites) / 2 and abs(sites.to_numpy()).max() > 360:
        output.note(f"{pair} are not in degrees, so they are taken for coordinates on a plane.")
        return None
    output.note(f"{pair} are taken for degrees on a sphere. --no-sphere takes them as they are.")
    return globe


def _scattered(sites: pd.DataFrame) -> np.ndarray:
    """Random points in the sites' bounding box."""
    import numpy as np

    return np.random.default_rng(0).uniform(sites.min(), sites.max(), (1000, sites.shape[1]))


def _grid(sites: pd.DataFrame, size: str) -> pd.DataFrame:
    """Points over the sites' bounding box. The first coordinate runs fastest."""
    import numpy as np
    import pandas as pd

    from rbfjax._runtime.memory import require_memory

    d = sites.shape[1]
    counts = [int(part) if part.isdecimal() else 0 for part in re.split(r"\s*[xX×,]\s*", size.strip())]
    if len(counts) not in (1, d) or min(counts) < 1:
        raise ValueError(f"--grid takes one count, or {d} joined by x, such as {'x'.join(['50'] * d)}.")
    counts *= d // len(counts)
    total = math.prod(counts)
    require_memory(64 * (d + 1) * min(total, 10**30), f"A grid of {total:,} points", "Use a coarser one.")
    axes = [np.linspace(c.min(), c.max(), n) for (_, c), n in zip(sites.items(), counts, strict=True)]
    columns = [axis.ravel(order="F") for axis in np.meshgrid(*axes, indexing="ij")]
    return pd.DataFrame(dict(zip(sites, columns, strict=True)))


def _fit(sites: pd.DataFrame, values: np.ndarray, method: Construction, settings: dict[str, Any]) -> Any:
    from rbfjax import kernels
    from rbfjax.interpolate import RationalInterpolator, RBFInterpolator, iterative, partition

    if method == Construction.rational:
        if unused := sorted({"smoothing", "degree", "neighbors", "tolerance"} & set(settings)):
            raise ValueError(f"--{unused[0]} does not apply to --method rational. Leave it out.")
        return RationalInterpolator(sites, values, **settings)
    if method == Construction.dense:
        settings = {"tolerance": 0} | settings
    many = len(sites) > DENSE_POINTS and not iterative.suits(
        kernels.get(settings.get("kernel", "thin_plate")),
        settings.get("degree"),
        sites.shape[1] + settings["sphere"],
    )
    if method == Construction.auto and many and "neighbors" not in settings:
        if sites.shape[1] > partition.MAX_DIMENSIONS:
            return RBFInterpolator(sites, values, 20 * sites.shape[1], **settings)
        method = Construction.patches
    return (partition.PartitionOfUnity if method == Construction.patches else RBFInterpolator)(
        sites, values, **settings
    )


def _fit_for_gaps(
    sites: pd.DataFrame, values: np.ndarray, method: Construction, settings: dict[str, Any], x: Any
) -> Any:
    """The fit, smoothed if none was asked for and noise would throw the surface off in the gaps."""
    with warnings.catch_warnings(record=True) as caught:
        model = _fit(sites, values, method, settings)
    free = "smoothing" not in settings and method != Construction.rational
    if free and (amount := model.smoothing_for_gaps(x)):
        output.note(
            "Smoothing predicts clearly better in the gaps between the points. --smoothing 0 turns it off."
        )
        chosen = {"smoothing": amount, "epsilon": model.epsilon, "rescale": model.rescale}
        return _fit(sites, values, method, settings | chosen)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=1)
    return model


def _accuracy(model: Any, targets: list[str], x: Any) -> list[str]:
    import numpy as np

    from rbfjax.interpolate.selection import sample_rows

    if not np.ptp(model.y, axis=0).any():
        return []
    measure, errors = "Held-out RMSE, across gaps,", model.leave_gaps_out(x)
    if errors is None:
        rows = sample_rows(len(model.y)) if len(model.y) > DENSE_POINTS else slice(None)
        measure, errors = "Leave-one-out RMSE", model.leave_one_out(rows)
    errors = np.atleast_1d(np.sqrt(np.mean(errors**2, axis=0)))
    return [
        f'{measure} of "{name}": {error:.3g}, against a standard deviation of {deviation:.3g}.'
        for name, error, deviation in zip(targets, errors, np.atleast_1d(model.d.std(axis=0)), strict=True)
    ]


@contextmanager
def _rows_as_lines(points: Table, queries: Table | None) -> Iterator[None]:
    """Reword the library's warnings, which count rows from 0, so that they name the lines of the files."""

    def lines(match: re.Match[str]) -> str:
        table = queries if match[1] else points
        if table is None:
            return match[0]
        numbers = re.sub(r"\d+(?![\d,]* more)", lambda row: str(table.lines[int(row[0])]), match[4])
        word = f"{'L' if match[2] == 'R' else 'l'}ine" if table.separator else f"{match[2]}ow"
        return f"{word}{match[3]} {numbers} of {table.path}"

    def reworded(message: Any) -> str:
        rows = r"(query )?([Rr])ow(s?) (\d+(?:, \d+)*(?: and [\d,]*\d(?: more)?)?)"
        text = re.sub(r'(smoothing|kernel)="(\w+)"', r"--\1 \2", re.sub(rows, lines, str(message)))
        return text.replace("rescale=True", "--rescale")

    with warnings.catch_warnings(record=True) as caught:
        try:
            yield
        except ValueError as error:
            raise ValueError(reworded(error)) from error
    for warning in caught:
        output.note(reworded(warning.message))
