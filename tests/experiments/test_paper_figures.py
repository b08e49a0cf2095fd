import re
import shutil
import subprocess

import pytest

from experiments import results
from experiments.discovery import scripts
from paper_figures import render
from paper_figures.table import Table

AWKWARD = Table(["a_b", "% right"], [[r"R&D | \input{x}", "1 ± 2"], ["[first]", "σ² ≤ −2×"]], "50% of\nall")


def test_markdown_keeps_text_as_text():
    assert AWKWARD.markdown().splitlines()[:3] == [
        "| a_b | % right |",
        "| :-- | --: |",
        r"| R&D \| \\input{x} | 1 ± 2 |",
    ]


def test_a_ragged_table_is_refused():
    with pytest.raises(ValueError, match="needs 2 cells"):
        Table(["a", "b"], [["1"]])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_every_table_compiles(tmp_path):
    tables = [path.read_text("utf-8") for path in (results.ROOT / render.RENDERED).glob("*.tex")]
    body = "\n\n".join([AWKWARD.latex(), *tables])
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout[-800:].decode(errors="replace")


def test_rendering_fills_the_docs_and_gives_the_same_bytes_again(tmp_path):
    results.write("xor", results.read("xor"), tmp_path / "results")
    (tmp_path / "docs").mkdir()
    (tmp_path / render.GALLERY).write_text("# Gallery\n")
    other = "<!-- generated: other -->\nkept\n<!-- end -->\n"
    (tmp_path / "README.md").write_text(f"Before\n<!-- generated: xor -->\nstale\n<!-- end -->\n{other}")

    def rendered():
        render.render("xor", tmp_path)
        return {path.name: path.read_bytes() for path in tmp_path.rglob("*.*")}

    first = rendered()
    assert first == rendered()
    assert b"/FontFile2" in first["xor.pdf"] and b"CreationDate" not in first["xor.pdf"]
    assert b"xor.png" in first["gallery.md"] and rb"\toprule" in first["xor.tex"]
    readme = first["README.md"].decode()
    assert "| perceptron" in readme and "stale" not in readme and readme.endswith(other)


@pytest.mark.parametrize("name", render.available())
def test_the_docs_show_the_committed_result(name):
    assert not list(render.outdated_pages(name)), f"Run python -m paper_figures {name}"


def test_every_generated_block_has_a_source():
    keys = {key for page in render.pages() for key in render.BLOCK.findall(page.read_text("utf-8"))}
    known = {path.stem for path in (results.ROOT / render.RENDERED).glob("*.tex")}
    assert keys <= known | {f"gallery-{name}" for name in render.available()}


@pytest.mark.parametrize("name", scripts(results.ROOT / "experiments", "run"))
def test_every_experiment_has_a_figure_script_and_a_portable_result(name):
    assert name in render.available()
    assert not re.search(r'"(/|[A-Z]:\\\\)\w+[/\\]', (results.RESULTS / f"{name}.json").read_text("utf-8"))
