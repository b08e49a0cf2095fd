"""Run benchmarks: `python -m experiments.benchmarks [AREA...]` writes results/benchmarks/AREA.json."""

from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path
from typing import Annotated

import typer

from experiments import results
from experiments.benchmarks import harness
from experiments.benchmarks.comparison import Row, gaps, label, speedups
from experiments.discovery import choose, scripts
from paper_figures import render

FOLDER = results.RESULTS / "benchmarks"
DESCRIPTION = ("feature", "interface", "size", "shape", "target", "operations")
PEERS = (
    "catboost",
    "ferreus_rbf",
    "minisom",
    "pyGRNN",
    "statsmodels",
    "torch",
    "torch-levenberg-marquardt",
)


def run_area(module: str, wanted: list[int], device: str, folder: Path) -> list[Row]:
    """Measure the wanted cases of an area. After each, merge it with the file's rows from the same device."""
    area = module.rpartition(".")[2]
    cases = import_module(module).cases()
    peers = tuple(name for name in PEERS if any(distributions(name=name)))
    rows = {}
    if (folder / f"{area}.json").exists() and (earlier := results.read(area, folder))["device"] == device:
        rows = {(row["feature"], row["interface"], row["size"]): row for row in earlier["timings"]["cases"]}
    for index in wanted:
        case = cases[index]
        row = {name: getattr(case, name) for name in DESCRIPTION}
        print(f"{area}: {label(row)} ({case.shape})", flush=True)
        rows[case.key] = row | {"contenders": harness.measure(module, index)}
        _print_row(rows[case.key])
        settings = {"warm_seconds": harness.WARM_SECONDS, "warm_calls": harness.WARM_CALLS}
        timings = {"cases": [rows[case.key] for case in cases if case.key in rows]}
        result = results.Result(settings, [harness.SEED], numbers={}, timings=timings, peers=peers)
        results.write(area, results.record(result, device), folder)
    return [rows[case.key] for case in cases if case.key in rows]


def _print_row(row: Row) -> None:
    ratios = {name: f"  {ratio:.2f}× our time" for name, ratio in speedups(row).items()}
    for name, measured in row["contenders"].items():
        layout = "cold {cold:6.2f} s  warm {warm:9.5f} s {peak_mb:6.0f} MB"
        layout += "  again {again:6.2f} s" * ("again" in measured)
        layout = "sampled" if "samples" in measured else layout
        text = f"skipped: {measured['skipped']}" if "skipped" in measured else layout.format(**measured)
        print(f"  {name:24} {text}{ratios.get(name, '')}", flush=True)


def main(
    areas: Annotated[list[str] | None, typer.Argument(help="Areas to time. Default: all.")] = None,
    feature: Annotated[str, typer.Option(help="Only features whose name contains this.")] = "",
    interface: Annotated[str, typer.Option(help="Only interfaces whose name contains this.")] = "",
    size: Annotated[list[str] | None, typer.Option(help="Only small, usual or large. Repeatable.")] = None,
    out: Annotated[Path, typer.Option(help="Where results go.", show_default=False)] = FOLDER,
) -> None:
    """Time rbfjax beside its peers, cold and warm, and rank the gaps."""
    areas = choose(areas, scripts(Path(__file__).parent, "cases"))
    sizes = choose(size, list(harness.SIZES))
    wanted = {
        module: [
            index
            for index, case in enumerate(import_module(module).cases())
            if feature in case.feature and interface in case.interface and case.size in sizes
        ]
        for module in (f"experiments.benchmarks.{area}" for area in areas)
    }
    if not any(wanted.values()):
        raise typer.BadParameter("no case matches --feature, --interface and --size.")

    # Asking here would start JAX in this process, which would then hold a GPU's memory.
    device = harness.in_fresh_process(results.device)
    print(f"Device: {device}")
    rows = [row for module, indices in wanted.items() for row in run_area(module, indices, device, out)]
    if out == FOLDER:
        render.render("benchmarks")
    ranked = gaps(rows)
    print("\nGaps, widest first:" if ranked else "\nNo case is slower than a peer or short of its target.")
    for factor, description in ranked:
        print(f"{factor:7.1f}×  {description}")


if __name__ == "__main__":
    typer.run(main)
