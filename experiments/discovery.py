"""Find scripts by file name, so that adding one edits no list."""

import ast
from pathlib import Path


def scripts(folder: Path, *entry_points: str) -> list[str]:
    """Name the files in `folder` that define one of the entry points, without importing them."""
    return [path.stem for path in sorted(folder.glob("[!_]*.py")) if _defined(path) & set(entry_points)]


def _defined(path: Path) -> set[str]:
    module = ast.parse(path.read_bytes(), path)
    return {node.name for node in module.body if isinstance(node, ast.FunctionDef)}


def choose(asked: list[str] | None, known: list[str]) -> list[str]:
    """Return the names asked for on the command line, or all of them if none was."""
    import typer

    for name in asked or []:
        if name not in known:
            raise typer.BadParameter(f"there is no {name!r}. Choose from: {', '.join(known)}.")
    return asked or known
