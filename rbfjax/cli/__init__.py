"""The command line. Each command is the function of its name in the module of its name.

Those modules import only typer at the top and the rest inside the command, which keeps ``--help`` instant.
"""

import contextvars
import functools
import importlib
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

import rbfjax
from rbfjax.cli import output, startup
from rbfjax.data.hints import DAY_FIRST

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
        app.command(name)(_with_cache(getattr(importlib.import_module(f"rbfjax.cli.{name}"), name)))
    return app


def _version(wanted: bool) -> None:
    if wanted:
        output.say(f"rbfjax {rbfjax.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
    day_first: Annotated[
        bool | None,
        typer.Option(
            "--day-first/--month-first", help="How to read dates like 01/02/2024.", show_default=False
        ),
    ] = None,
) -> None:
    """Radial basis function networks for tables, time series and scattered points."""
    DAY_FIRST.set(day_first)


def _with_cache(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**options: Any) -> None:
        from rbfjax._runtime.compiling import enable_compilation_cache

        enable_compilation_cache()
        command(**options)

    return run


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | OSError | MemoryError | ImportError | ArithmeticError):
        return str(error) or type(error).__name__
    return f"{type(error).__name__}: {error}. Set RBFJAX_TRACEBACK=1 to see where this happened."
