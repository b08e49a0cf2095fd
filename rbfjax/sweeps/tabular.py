"""Tables for papers: LaTeX that needs only booktabs."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from rbfjax.files import latex_text, one_line, plot_text

# Pandoc's rule for $mathematics$, by which "$5 and $6" stays text.
_MARKED = re.compile(r"(\$(?=\S)[^$]+(?<=[^\s\\])\$(?!\d))")
_MINUS = re.compile(r"(?<![\w)-])-(?=\.?\d)|(?<=\de)-(?=\d)")
# pdfLaTeX lacks these characters in text.
_SYMBOLS = {"−": "-", "±": r"\pm", "≤": r"\le", "≥": r"\ge", "≈": r"\approx", "∞": r"\infty", "√": r"\surd"}
_GREEK = {"α": "alpha", "β": "beta", "γ": "gamma", "ε": "varepsilon", "λ": "lambda", "μ": "mu", "σ": "sigma"}
_MATH = str.maketrans(
    {symbol: f"${code}$" for symbol, code in _SYMBOLS.items()}
    | {letter: f"$\\{name}$" for letter, name in _GREEK.items()}
)


def value_text(value: Any) -> str:
    """A setting's value for a table or an axis."""
    return "auto" if pd.isna(value) else f"{value:.4g}" if isinstance(value, float) else str(value)


def true_minus(text: str) -> str:
    """Give negative numbers a minus sign, and leave hyphens alone.

    >>> true_minus("MLP 2-4-1: -0.5 ± 1e-3")
    'MLP 2-4-1: −0.5 ± 1e−3'
    """
    return _MINUS.sub("−", text)


def latex_cell(text: str, *, bold: bool = False) -> str:
    r"""Text as it is, apart from mathematics between dollar signs.

    >>> print(latex_cell(r"$\sigma^2$ of a_1 & -2"))
    $\sigma^2$ of a\_1 \& $-$2
    """
    parts = _MARKED.split(one_line(text))
    parts[::2] = [latex_text(true_minus(part)).translate(_MATH) for part in parts[::2]]
    return rf"{{\boldmath\textbf{{{''.join(parts)}}}}}" if bold else "".join(parts)


def plot_label(text: str) -> str:
    """The same for matplotlib."""
    parts = _MARKED.split(one_line(text))
    parts[::2] = [plot_text(true_minus(part)) for part in parts[::2]]
    return "".join(parts)


def booktabs(alignment: str, *blocks: Iterable[Sequence[str]], comment: str = "") -> str:
    """A tabular of blocks of rows, the header first, with rules between. The cells are LaTeX already."""
    body = "\\midrule\n".join("".join(" & ".join(row) + " \\\\\n" for row in block) for block in blocks)
    comments = "".join(f"% {one_line(line)}\n" for line in comment.splitlines())
    return f"{comments}\\begin{{tabular}}{{{alignment}}}\n\\toprule\n{body}\\bottomrule\n\\end{{tabular}}\n"
