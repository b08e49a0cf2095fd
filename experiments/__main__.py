"""Run experiments: `python -m experiments NAME...`, `--all`, and `--check` to compare instead of write."""

import os
import time
import traceback
from pathlib import Path
from typing import Annotated, Any

import rich
import typer
from rich.table import Table
from rich.text import Text

from experiments import results, settings
from experiments.discovery import choose, scripts
from paper_figures import render
from rbfjax.cli.methods import parse_settings


def reproduce(
    name: str, check: bool, folder: Path = results.RESULTS, changes: dict[str, Any] | None = None
) -> tuple[bool, str]:
    """Run one experiment, write or compare its result, and say whether all is well and what happened."""
    try:
        with settings.loaded(name, changes or {}) as experiment:
            fresh = results.record(experiment.run()) | ({"set": changes} if changes else {})
    except results.Unavailable as reason:
        return True, f"skipped, committed result kept. {reason}"
    except Exception as error:  # One failure should not cost the rest of a long run.
        traceback.print_exc()
        return False, f"failed, committed result kept. {error!r}"
    if not check:
        results.write(name, fresh, folder)
        return True, f"wrote {folder.name}/{name}.json"
    if not (folder / f"{name}.json").exists():
        return False, "no committed result to compare with"
    committed = results.read(name, folder)
    if found := results.differences(fresh, committed):
        return False, "\n".join([f"differs in {len(found)} values", *found[:5]])
    return True, "agrees within {relative:.1%} + {absolute:g}".format(**committed["tolerance"])


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Experiments to run.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Run every experiment.")] = False,
    check: Annotated[bool, typer.Option(help="Compare with results/ and write nothing.")] = False,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change a setting, as in seeds=20."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write here, and leave results/ and the docs alone.")
    ] = None,
) -> None:
    """Run experiments, write results/NAME.json and draw their figures and tables."""
    import jax

    known = scripts(Path(__file__).parent, "run")
    if bool(names) == everything:
        raise typer.BadParameter(f"give either --all or some of: {', '.join(known)}.")
    names = choose(names, known)
    folder = out.resolve() if out else results.RESULTS
    try:
        changes = parse_settings(assignments or [])
        for name in names if changes else []:
            with settings.loaded(name, changes):
                if folder == results.RESULTS:
                    raise ValueError("--set needs --out DIR, so that the committed results stay as they are.")
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    # Times that include compiling must not gain from an earlier run, here or in a process started from here.
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    jax.config.update("jax_enable_compilation_cache", False)

    summary = Table("experiment", "seconds", "outcome", box=None)
    all_well = True
    for number, name in enumerate(names, 1):
        print(f"[{number}/{len(names)}] {name}", flush=True)
        start = time.perf_counter()
        well, outcome = reproduce(name, check, folder, changes)
        if well and not check and (folder / f"{name}.json").exists() and name in render.drawable():
            try:
                for table in (render.draw(name, folder, folder) if out else render.render(name)).values():
                    rich.print(table.terminal())
            except LookupError as lacking:
                if not changes:
                    raise
                outcome += f", but drew nothing: that needs {lacking}, which --set left out"
        summary.add_row(name, f"{time.perf_counter() - start:.0f}", Text(outcome))
        all_well &= well
        # Compiled programs are of no use to the next experiment, and hundreds of them add up.
        jax.clear_caches()
    rich.print(summary)
    if not check:
        print(f"Figures and LaTeX tables are in {out or render.RENDERED}.")
    raise typer.Exit(0 if all_well else 1)


if __name__ == "__main__":
    typer.run(main)
