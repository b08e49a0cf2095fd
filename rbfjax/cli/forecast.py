"""``rbfjax forecast``: from a table of one series or many to their forecasts."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rbfjax
from rbfjax.cli import output
from rbfjax.cli.options import Seed

if TYPE_CHECKING:
    from rbfjax.cli.series import Collection


class ForecastMethod(StrEnum):
    """The recommended forecaster, or the textbook one."""

    auto = "auto"
    nnar = "nnar"


def _column(explanation: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar="COLUMN", help=explanation)


def forecast(
    data: Annotated[Path, typer.Argument(help="A table, or a .rbf file from --save.")],
    horizon: Annotated[
        int | None, typer.Option(min=1, help="Steps ahead. Default: two seasons, or 10.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A .csv, .tsv or .parquet file. Default: print.")] = None,
    target: Annotated[
        list[str] | None, _column("The values. Repeat it for several.", "--target", "--value")
    ] = None,
    date: Annotated[
        list[str] | None,
        _column(
            "The dates, years or step numbers, or none. Repeat it for parts of a date.", "--date", "--time"
        ),
    ] = None,
    identifier: Annotated[str | None, _column("What tells the series of a long table apart.", "--id")] = None,
    period: Annotated[
        list[float] | None,
        typer.Option(min=1, help="Steps in a season. Repeat it for several. Default: from dates and data."),
    ] = None,
    regressor: Annotated[
        list[str] | None, _column("A regressor. Repeat it for several.", "--regressor")
    ] = None,
    future: Annotated[
        Path | None,
        typer.Option(help="A table of future regressors. Default: the last rows, without a value."),
    ] = None,
    method: Annotated[
        ForecastMethod, typer.Option(help="The recommended model, or the textbook NNAR.")
    ] = ForecastMethod.auto,
    boxcox: Annotated[str | None, typer.Option(metavar="λ", help="A number, auto or none.")] = None,
    bounds: Annotated[
        str | None, typer.Option(metavar="LOW:HIGH", help="Possible values, as in 0:100 or 0:; or none.")
    ] = None,
    outliers: Annotated[bool, typer.Option(help="Find outliers and leave them out.")] = True,
    share: Annotated[bool, typer.Option(help="Let several series share an RBF network.")] = True,
    level: Annotated[
        list[float] | None, typer.Option(help="An interval, such as 90. Default: 80 and 95.")
    ] = None,
    backtest: Annotated[int, typer.Option(min=0, metavar="ORIGINS", help="Also score past forecasts.")] = 0,
    plot: Annotated[
        Path | None, typer.Option(help="Draw a fan chart in this .png, .pdf or .svg file.")
    ] = None,
    save: Annotated[Path | None, typer.Option(help="Where to save the model, as a .rbf file.")] = None,
    seed: Seed = 0,
) -> None:
    """Forecast one series or many, with intervals. Columns that are not named are found, and reported."""
    output.check_outputs(out, save, inputs=[data, future], plot=plot)
    levels = [value / 100 if value > 1 else value for value in level or (0.8, 0.95)]
    options: dict[str, Any] = {"random_state": seed} | ({} if boxcox is None else {"boxcox": _power(boxcox)})
    options |= ({"bounds": _bounds(bounds)} if bounds else {}) | ({} if outliers else {"outliers": False})
    if method == ForecastMethod.nnar and options.keys() & {"bounds", "outliers"}:
        raise ValueError("--bounds and --no-outliers do not apply to --method nnar, which has neither.")
    fitter = rbfjax.forecast.nnar if method == ForecastMethod.nnar else rbfjax.forecast.fit

    from rbfjax.cli.series import Roles, read_collection, read_future

    if data.suffix.lower() == ".rbf":
        if (
            target
            or date
            or identifier
            or period
            or regressor
            or len(options) > 1
            or not share
            or backtest
            or method != ForecastMethod.auto
        ):
            raise ValueError(
                f"{data} is already fitted. To change its settings, forecast from the table again."
            )
        model, roles = _load(data)
        ahead_of = read_future(future, roles) if future else {}
    else:
        given = Roles(target or [], date[0] if date else None, identifier, regressor or [], (date or [])[1:])
        collection = read_collection(data, given, future)
        roles, ahead_of = collection.roles, collection.future
        output.say(roles, err=True)
        model = _fit(collection, fitter, tuple(period) if period else None, share, options)
        first = model if isinstance(model, rbfjax.forecast.Forecaster) else next(filter(None, model))
        if not (period or collection.dated or first.periods):
            output.note("There are no dates to give a period. If the series has a season, give --period.")

    single = isinstance(model, rbfjax.forecast.Forecaster)
    output.say(model, err=True)
    if roles.regressors and not ahead_of:
        raise ValueError("Forecasts need the regressors' future values. Give them in a table, with --future.")
    horizon = horizon or min(map(len, ahead_of.values()), default=0)
    horizon = horizon or max(one.usual_horizon for one in ([model] if single else model) if one)
    # Rows without dates follow one another, so a longer table only goes further than is asked.
    rows = {name: frame if frame.index.name else frame[:horizon] for name, frame in ahead_of.items()}
    ahead = model.forecast(horizon, next(iter(rows.values()), None) if single else rows, random_state=seed)
    frame = ahead.to_frame(levels)
    frame.index.names = [*([] if single else [roles.identifier or "series"]), roles.time_name(frame)]
    if backtest:
        _backtest([model] if single else model.models, horizon, backtest, fitter, options)

    table = frame.reset_index(allow_duplicates=True)

    def draw(path: Path) -> None:
        chart = rbfjax.plot.fan_chart if single else rbfjax.plot.fan_charts
        rbfjax.plot.save(chart(ahead, levels=levels), path)

    try:
        output.write_all(
            (out, lambda path: output.write_table(table, path)),
            (save, lambda path: rbfjax.save(path, model, notes={"columns": vars(roles)})),
            (plot, draw),
        )
    finally:
        if out is None:
            output.write_table(table, None)
    if written := [str(path) for path in (out, plot, save) if path]:
        output.say(f"Wrote {', '.join(written)}.", err=out is None)


def _power(text: str) -> float | str | None:
    try:
        return {"auto": "auto", "none": None}[text] if text in ("auto", "none") else float(text)
    except ValueError:
        raise ValueError(f'--boxcox takes a number, auto or none, not "{text}".') from None


def _bounds(text: str) -> tuple[float | None, ...]:
    try:
        low, high = ("", "") if text == "none" else text.split(":")
        return tuple(float(end) if end else None for end in (low, high))
    except ValueError:
        raise ValueError(
            f'--bounds takes LOW:HIGH, of which either may be empty, or none; not "{text}".'
        ) from None


def _load(path: Path) -> tuple[Any, Any]:
    from rbfjax import storage
    from rbfjax.cli.series import Roles
    from rbfjax.fitted import Fitted

    model, notes, _ = storage.read(path)
    if not (isinstance(model, Fitted) and model.forecasts):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which does not forecast. Use rbfjax predict."
        )
    roles = (
        Roles(**notes["columns"]) if "columns" in notes else Roles([], None, None, list(model.columns or ()))
    )
    if not isinstance(roles.within, list | tuple):  # Version 1 has one name or none.
        roles.within = [str(roles.within)] if roles.within else []
    return model, roles


def _fit(collection: Collection, fitter: Any, period: Any, share: bool, options: dict[str, Any]) -> Any:
    series, regressors = collection.series, collection.regressors
    if len(series) == 1 and not collection.roles.identifier:
        (name,) = series
        return fitter(series[name], period, xreg=regressors.get(name), **options)
    with output.progress(f"Fitting {len(series):,} series"):
        return rbfjax.forecast.fit_many(
            series, period, xreg=regressors, share=share, method=fitter, **options
        )


def _backtest(models: Any, horizon: int, origins: int, fitter: Any, options: dict[str, Any]) -> None:
    """Score each series that is long enough, and give the means."""
    import warnings

    import numpy as np

    scores, problem = [], None
    with output.progress("Backtesting", len(models)) as advance, warnings.catch_warnings(action="ignore"):
        for model in filter(None, models):
            try:
                test = rbfjax.forecast.backtest(
                    model.series, horizon, origins=origins, method=fitter, **options
                )
                scores.append([test.mase, test.smape, *test.coverage.values()])
            except ValueError as error:
                problem = error
            advance()
    if not scores:
        raise ValueError(f"No backtest is possible. {problem}")
    summary = "MASE {:.3f}, sMAPE {:.2f}; 80% intervals cover {:.0%}, and 95% intervals {:.0%}."
    output.say(
        f"Backtest of {len(scores)} series, each on its own: {summary.format(*np.mean(scores, axis=0))}",
        err=True,
    )
