"""The command line. Each command is the function of its name in the module of its name.

Those modules import only typer at the top and the rest inside the command, which keeps ``--help`` instant.
"""

import contextvars
import importlib
import os
import warnings
from collections.abc import Callable, Sequence
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

import rbfjax
from rbfjax.cli import output, startup
from rbfjax.cli.options import READING, DayFirst
from rbfjax.data import hints

COMMANDS = [
    "fit",
    "predict",
    "inspect",
    "forecast",
    "interpolate",
    "sweep",
]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Any failure becomes one message."""
    if arguments is None:
        startup.shorten()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: output.note(str(message))
            contextvars.copy_context().run(build_app(), arguments, prog_name="rbfjax")
    except SystemExit as stop:
        return int(stop.code or 0)
    except Exception as error:
        if os.environ.get("RBFJAX_TRACEBACK"):
            raise
        output.note(_explain(error), label="Error")
        return 1
    return 0


def build_app() -> typer.Typer:
    """Collect the commands. Help is plain text, because drawing it with rich would double its time."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in COMMANDS:
        app.command(name)(_as_command(getattr(importlib.import_module(f"rbfjax.cli.{name}"), name)))
    return app


def _version(wanted: bool) -> None:
    if wanted:
        output.say(f"rbfjax {rbfjax.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
    day_first: DayFirst = None,
) -> None:
    """Radial basis function networks for tables, time series and scattered points."""
    hints.DAY_FIRST.set(day_first)


def _as_command(command: Callable[..., None]) -> Callable[..., None]:
    """Add what the commands share: the reporting of output, and the options for reading `data`."""
    own = signature(command, eval_str=True)
    shared = READING if "data" in own.parameters else {}

    def run(**options: Any) -> None:
        for name in shared:
            if (value := options.pop(name)) is not None:
                getattr(hints, name.upper()).set(value)
        with output.reporting():
            command(**options)

    added = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=shared[name]) for name in shared
    ]
    run.__doc__ = command.__doc__
    run.__signature__ = own.replace(parameters=[*own.parameters.values(), *added])  # type: ignore[attr-defined]
    return run


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | OSError | MemoryError | ImportError | ArithmeticError):
        return str(error) or type(error).__name__
    return f"{type(error).__name__}: {error}. Set RBFJAX_TRACEBACK=1 to see where this happened."
