"""The one figure style: journal column widths, embedded fonts and colorblind-safe colors."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from rbfjax.files import PathLike, atomic

COLUMN = 3.4
"""Width of one column of a two-column journal, in inches."""
PAGE = 7.0
"""Width of both columns, in inches."""

# The palette of Okabe and Ito (2008), its palest colors last.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY, BLACK, YELLOW = COLORS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
    "#000000",
    "#F0E442",
)
GRAY = "#777777"
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")

SETTINGS: dict[Any, Any] = {
    # STIX ships with matplotlib and matches Times, so a figure looks the same on every machine.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "grid.linewidth": 0.4,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "image.cmap": "viridis",
    "figure.constrained_layout.use": True,
    "savefig.dpi": 300,
    # Journals refuse the Type 3 fonts that matplotlib writes by default.
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "svg.hashsalt": "rbfjax",
    "text.usetex": False,
}
_UNDATED: dict[str, dict[str, Any]] = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


def context() -> AbstractContextManager[None]:
    """Apply the style inside a ``with`` block, leaving matplotlib's own settings as they were."""
    return mpl.rc_context(SETTINGS)


def subplots(
    rows: int = 1, columns: int = 1, *, width: float = COLUMN, height: float | None = None, **options: Any
) -> tuple[Figure, Any]:
    """Make a figure `width` inches wide and its axes. Call it, and draw, inside `context`."""
    figure = Figure(figsize=(width, height or 0.75 * rows * width / columns))
    return figure, figure.subplots(rows, columns, **options)


@contextmanager
def axes(ax: Axes | None = None, *, width: float = COLUMN, height: float | None = None) -> Iterator[Axes]:
    """Draw in the style, on the caller's `ax` or on a new figure."""
    with context():
        yield ax if ax is not None else subplots(width=width, height=height)[1]


def check_format(path: PathLike) -> None:
    """Refuse a file name whose suffix is no image format."""
    if Path(path).suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"{path} does not name a kind of image. End it in .png, .pdf or .svg.")


def save(drawing: Any, path: PathLike) -> None:
    """Write a figure, or the figure of some axes, atomically. The same figure gives the same bytes."""
    check_format(path)
    suffix = Path(path).suffix.lower()
    options: dict[str, Any] = {"metadata": _UNDATED[suffix]} if suffix in _UNDATED else {}
    with context(), atomic(path) as temporary:
        drawing.figure.savefig(temporary, format=suffix[1:], **options)
