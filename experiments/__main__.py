"""Run experiments: `python -m experiments NAME...`, `--all`, and `--check` to compare instead of write."""

import time
import traceback
from importlib import import_module
from pathlib import Path
from typing import Annotated

import rich
import typer
from rich.table import Table
from rich.text import Text

from experiments import results
from experiments.discovery import choose, scripts
from paper_figures import render


def reproduce(name: str, check: bool, folder: Path = results.RESULTS) -> tuple[bool, str]:
    """Run one experiment, write or compare its result, and say whether all is well and what happened."""
    try:
        fresh = results.record(import_module(f"experiments.{name}").run())
    except results.Unavailable as reason:
        return True, f"skipped, committed result kept. {reason}"
    except Exception as error:  # One failure should not cost the rest of a long run.
        traceback.print_exc()
        return False, f"failed, committed result kept. {error!r}"
    if not check:
        results.write(name, fresh, folder)
        return True, f"wrote results/{name}.json"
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
) -> None:
    """Run experiments, write results/NAME.json and draw their figures and tables."""
    import jax

    from rbfjax._runtime.compiling import enable_compilation_cache

    known = scripts(Path(__file__).parent, "run")
    if bool(names) == everything:
        raise typer.BadParameter(f"give either --all or some of: {', '.join(known)}.")
    names = choose(names, known)
    enable_compilation_cache()

    summary = Table("experiment", "seconds", "outcome", box=None)
    all_well = True
    for number, name in enumerate(names, 1):
        print(f"[{number}/{len(names)}] {name}", flush=True)
        start = time.perf_counter()
        well, outcome = reproduce(name, check)
        if well and not check and name in render.available():
            for table in render.render(name).values():
                rich.print(table.terminal())
        summary.add_row(name, f"{time.perf_counter() - start:.0f}", Text(outcome))
        all_well &= well
        # Compiled programs are of no use to the next experiment, and hundreds of them add up.
        jax.clear_caches()
    rich.print(summary)
    if not check:
        print("Figures and LaTeX tables are in paper_figures/rendered/.")
    raise typer.Exit(0 if all_well else 1)


if __name__ == "__main__":
    typer.run(main)
