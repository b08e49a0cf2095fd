import matplotlib as mpl
import pytest

from rbfjax.files import plot_text
from rbfjax.plot import style


def test_a_pdf_embeds_truetype_fonts_and_repeats_exactly(tmp_path):
    before = dict(mpl.rcParams)
    for name in ("first.pdf", "second.pdf"):
        with style.axes() as ax:
            ax.set_xlabel(plot_text(r"$\undefined{ cost in $"))
        style.save(ax, tmp_path / name)
    written = (tmp_path / "first.pdf").read_bytes()
    assert written == (tmp_path / "second.pdf").read_bytes()
    assert b"/FontFile2" in written and b"/Type3" not in written
    assert ax.figure.get_figwidth() == style.COLUMN
    assert dict(mpl.rcParams) == before


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.png, \.pdf or \.svg"):
        style.save(style.subplots()[0], tmp_path / "figure.csv")
    assert not list(tmp_path.iterdir())
