"""One definition of a table, set as LaTeX for papers, as Markdown for the docs and for the terminal."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import rich.box
import rich.table
from numpy.typing import ArrayLike
from rich.text import Text

from rbfjax.sweeps.tabular import booktabs, latex_cell


def mean_sd(values: ArrayLike, style: str = ".1f") -> str:
    """Give the mean and the sample standard deviation over seeds.

    >>> mean_sd([1, 2, 3])
    '2.0 ± 1.0'
    """
    values = np.asarray(values, dtype=float)
    return f"{values.mean():{style}}" + (f" ± {values.std(ddof=1):{style}}" if values.size > 1 else "")


@dataclass(frozen=True)
class Table:
    """Cells of plain text. The first `labels` columns are flush left, the rest flush right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    labels: int = 1

    def __post_init__(self) -> None:
        for row in self.rows:
            if len(row) != len(self.header):
                raise ValueError(f"Row {list(row)} needs {len(self.header)} cells, one for each heading.")

    @property
    def alignment(self) -> str:
        return "l" * self.labels + "r" * (len(self.header) - self.labels)

    def latex(self) -> str:
        """Set a booktabs tabular. The caption is a comment, since the paper writes its own."""
        header, *rows = ([latex_cell(cell) for cell in row] for row in [self.header, *self.rows])
        return booktabs(self.alignment, [header], rows, comment=self.caption)

    def markdown(self) -> str:
        cells = [[re.sub(r"([\\|*`<])", r"\\\1", cell) for cell in row] for row in [self.header, *self.rows]]
        cells.insert(1, [":--" if side == "l" else "--:" for side in self.alignment])
        grid = "\n".join(f"| {' | '.join(row)} |" for row in cells)
        return f"{grid}\n\n{self.caption}".strip()

    def terminal(self) -> rich.table.Table:
        table = rich.table.Table(
            caption=Text(self.caption),
            caption_justify="left",
            box=rich.box.SIMPLE,
            collapse_padding=True,
            pad_edge=False,
            show_edge=False,
        )
        for heading, side in zip(self.header, self.alignment, strict=True):
            table.add_column(Text(heading), justify="left" if side == "l" else "right", overflow="fold")
        for row in self.rows:
            table.add_row(*map(Text, row))
        return table
