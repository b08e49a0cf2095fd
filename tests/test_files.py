import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbfjax import files


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "result.txt"
    files.write_text(path, "old")
    with pytest.raises(KeyboardInterrupt), files.atomic(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_writing_creates_folders_follows_links_and_keeps_permissions(tmp_path):
    path, link = tmp_path / "new" / "private.txt", tmp_path / "link.txt"
    files.write_text(path, "one")
    path.chmod(0o600)
    link.symlink_to(path)
    files.write_text(link, "two")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("two", 0o600, True)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with files.atomic(tmp_path / "pipe") as target:
        assert target.is_fifo()


def test_latex_text_is_inert():
    assert files.latex_text("\\input{x}\n[50%]") == r"\textbackslash{}input\{x\} {[}50\%{]}"


@pytest.mark.parametrize("cell", ["=SUM(A1)", "+cmd", "-1+2", "@x", "\t=1"])
def test_formulas_are_marked_as_text(cell):
    assert files.spreadsheet_text(cell) == "'" + cell


@pytest.mark.parametrize("cell", ["-1.5e-3", "+7", "-", "+", "a=b", ""])
def test_numbers_and_signs_are_left_alone(cell):
    assert files.spreadsheet_text(cell) == cell


@settings(max_examples=100, derandomize=True)
@given(st.text("=+-@1a. ", max_size=6))
def test_spreadsheet_text_can_be_undone(cell):
    assert files.from_spreadsheet_text(files.spreadsheet_text(cell)) == cell
