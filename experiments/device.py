"""Check and time rbfjax on whatever JAX computes on: `python -m experiments.device`.

It runs the tests and then the benchmarks, and writes both to results/devices/DEVICE/. The committed results,
which come from another machine, stay as they are.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated
from xml.etree import ElementTree

import typer

from experiments import results
from experiments.benchmarks.harness import in_fresh_process


def python(*arguments: str | Path) -> int:
    """Run a module in a process of its own. Those that it starts in turn must find room on a GPU."""
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
    return subprocess.run([sys.executable, "-m", *arguments], cwd=results.ROOT, env=environment).returncode


def outcomes(report: Path) -> dict[str, int | list[str]]:
    """How many tests of a JUnit report passed, and which failed or were skipped."""
    cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []

    def having(*tags: str) -> list[str]:
        return [
            f"{c.get('classname')}::{c.get('name')}" for c in cases if any(part.tag in tags for part in c)
        ]

    failed, skipped = having("failure", "error"), having("skipped")
    return {"passed": len(cases) - len(failed) - len(skipped), "failed": failed, "skipped": skipped}


def main(
    areas: Annotated[list[str] | None, typer.Argument(help="Areas to time. Default: all.")] = None,
    tests: Annotated[list[str] | None, typer.Option(help="Test files or folders. Default: all.")] = None,
    benchmarks: Annotated[bool, typer.Option(help="Whether to time anything.")] = True,
    out: Annotated[Path, typer.Option(help="Where each device's folder goes.")] = results.RESULTS / "devices",
) -> None:
    """Run the tests and the benchmarks on this machine's device, and record which device that was."""
    device = in_fresh_process(results.device)
    folder = out.absolute() / re.sub(r"\W+", "-", device.lower()).strip("-")
    print(f"Device: {device}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch) / "report.xml"
        status = python("pytest", "-q", f"--junitxml={report}", *tests or ())
        checks = results.Result({"tests": tests or "all"}, [], {"exit_status": status, **outcomes(report)})
    results.write("checks", results.record(checks, device), folder)
    if benchmarks:
        status = python("experiments.benchmarks", *areas or (), "--out", folder) or status
    print(f"{'Something failed' if status else 'All is well'} on {device}. The record is in {folder}.")
    raise typer.Exit(1 if status else 0)


if __name__ == "__main__":
    typer.run(main)
