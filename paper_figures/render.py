"""Write one result's figures and tables, and keep their copies in the docs current."""

import inspect
import re
from importlib import import_module
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from experiments import results
from experiments.discovery import scripts
from paper_figures.table import Table
from rbfjax.files import write_text

RENDERED = Path("paper_figures/rendered")
GALLERY = Path("docs/gallery.md")
BLOCK = re.compile(r"<!-- generated: (\S+) -->\n.*?<!-- end -->", re.DOTALL)


def drawable() -> list[str]:
    """Name the scripts that draw a result."""
    return scripts(Path(__file__).parent, "figures", "tables")


def available(root: Path = results.ROOT) -> list[str]:
    """Name the scripts whose result exists."""
    stored = {path.stem for path in (root / "results").glob("*")}
    return [name for name in drawable() if name in stored]


def draw(name: str, stored: Path, out: Path) -> dict[str, Table]:
    """Write the result NAME, from the folder `stored`, as PDF, PNG and LaTeX, and return its tables."""
    from rbfjax.plot import style

    with style.context():
        for key, figure in _make("figures", name, stored).items():
            _label_alike(figure)
            for suffix in ("pdf", "png"):
                style.save(figure, out / f"{key}.{suffix}")
    tables = _make("tables", name, stored)
    for key, table in tables.items():
        write_text(out / f"{key}.tex", table.latex())
    return tables


def render(name: str, root: Path = results.ROOT) -> dict[str, Table]:
    """Draw a committed result, refresh its blocks in the docs, and return its tables."""
    tables = draw(name, root / "results", root / RENDERED)
    for page, text in outdated_pages(name, root).items():
        write_text(page, text)
    return tables


def _label_alike(figure: Any) -> None:
    """Letter the titled panels at their left, and begin titles and axis labels with a capital."""
    titled = [ax for ax in figure.axes if ax.get_title()]
    for letter, ax in zip(ascii_lowercase, titled if len(titled) > 1 else [], strict=False):
        ax.set_title(f"({letter}) {ax.get_title()}", loc="left")
        ax.set_title("")
    for ax in figure.axes:
        ax.set_title(_capitalized(ax.get_title("left")), loc="left")
        ax.set(xlabel=_capitalized(ax.get_xlabel()), ylabel=_capitalized(ax.get_ylabel()))


def _capitalized(text: str) -> str:
    """The first word of three letters or more, which spares symbols and names such as k-means."""
    return re.sub(r"^(\([a-z]\) )?([a-z])(?=[a-z]{2})", lambda m: (m[1] or "") + m[2].upper(), text)


def outdated_pages(name: str, root: Path = results.ROOT) -> dict[Path, str]:
    """Give the new text of each page whose generated blocks no longer match the result NAME."""
    blocks = {key: table.markdown() for key, table in _make("tables", name, root / "results").items()}
    entry = f"gallery-{name}"
    if name != "benchmarks":
        blocks[entry] = _gallery_entry(name, list(blocks.values()), root)

    outdated = {}
    for page in pages(root):
        text = page.read_text(encoding="utf-8")
        new = BLOCK.sub(lambda old: _block(old[1], blocks[old[1]]) if old[1] in blocks else old[0], text)
        if page == root / GALLERY and entry in blocks and entry not in BLOCK.findall(text):
            new += f"\n{_block(entry, blocks[entry])}\n"
        if new != text:
            outdated[page] = new
    return outdated


def pages(root: Path = results.ROOT) -> list[Path]:
    return [*root.glob("README.md"), *sorted(root.glob("docs/*.md"))]


def _make(kind: str, name: str, stored: Path) -> dict[str, Any]:
    """Call a script's `figures` or `tables` on its result. A folder of results is passed as a dict."""
    make: Any = getattr(import_module(f"paper_figures.{name}"), kind, lambda _result: {})
    folder = stored / name
    if folder.is_dir():
        made = make({path.stem: results.read(path.stem, folder) for path in sorted(folder.glob("*.json"))})
    else:
        made = make(results.read(name, folder.parent))
    for key in made:
        if key.partition("-")[0] != name:
            raise ValueError(f"paper_figures/{name}.py returns {key!r}. Call it {name!r} or '{name}-{key}'.")
    return made


def _block(key: str, text: str) -> str:
    return f"<!-- generated: {key} -->\n\n{text}\n\n<!-- end -->"


def _gallery_entry(name: str, tables: list[str], root: Path) -> str:
    """The script's docstring gives the heading, the claim and, after the pictures and tables, the method."""
    title, _, prose = (inspect.getdoc(import_module(f"paper_figures.{name}")) or name).partition("\n")
    drawn = sorted(path.stem for path in (root / RENDERED).glob("*.png"))
    pictures = [f"![{key}](../{RENDERED}/{key}.png)" for key in drawn if key.partition("-")[0] == name]
    claim, _, method = prose.strip().partition("\n\n")
    parts = [f"## {title.rstrip('.')}", f"`python -m experiments {name}`", claim, *pictures, *tables, method]
    return "\n\n".join(filter(None, parts))
