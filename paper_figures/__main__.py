"""Redraw from results/ without training: `python -m paper_figures [NAME...]`."""

from typing import Annotated

import typer

from experiments.discovery import choose
from paper_figures import render


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Results to draw. Default: all.")] = None,
) -> None:
    """Write figures and LaTeX tables to paper_figures/rendered/, and refresh the tables in the docs."""
    for name in choose(names, render.available()):
        print(name, flush=True)
        render.render(name)


if __name__ == "__main__":
    typer.run(main)
