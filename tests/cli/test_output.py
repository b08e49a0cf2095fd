"""Whatever becomes of the terminal or the disk, no finished result is lost and no file is half-written."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rbfjax
from rbfjax.cli import main, output

X = np.linspace(0, 1, 30)
FIT = "fit in.csv --target y --method grnn --set steps=0 --out m.rbf"
INTERPOLATE = "interpolate in.csv --target y --grid 5"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spare").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spare"))
    pd.DataFrame({"x": X, "y": np.sin(3 * X)}).to_csv("in.csv", index=False)


def assert_whole(path):
    assert np.corrcoef(rbfjax.load(path).predict(X[:, None]), np.sin(3 * X))[0, 1] > 0.9
    assert not list(Path().rglob("*.partial*"))


@pytest.mark.parametrize("command", [FIT, f"{INTERPOLATE} --save m.rbf"])
def test_a_closed_pipe_loses_no_model(monkeypatch, command):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(command.split()) == 0
    assert_whole("m.rbf")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_log_loses_no_model_and_is_an_error(monkeypatch, capsys):
    with Path("/dev/full").open("w") as full:
        monkeypatch.setattr(sys, "stdout", full)
        assert main(FIT.split()) == 1
    assert "No space left" in capsys.readouterr().err
    assert_whole("m.rbf")


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdout")
def test_standard_output_by_name_is_appended_to_and_holds_only_the_table():
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        command = [sys.executable, "-m", "rbfjax", *INTERPOLATE.split(), "--out", "/dev/stdout"]
        subprocess.run(command, stdout=log, stderr=subprocess.DEVNULL, check=True)
    earlier, header, *rows = Path("log").read_text().splitlines()
    assert (earlier, header, len(rows)) == ("earlier", "x,prediction", 5)


def test_on_a_full_disk_the_old_file_stays_and_the_result_goes_elsewhere(monkeypatch, capsys):
    def replace(path, target, replace=Path.replace):
        if target == Path("m.rbf").resolve():
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(path, target)

    Path("m.rbf").write_text("old")
    monkeypatch.setattr(Path, "replace", replace)
    assert main([*INTERPOLATE.split(), "--save", "m.rbf", "--out", "grid.csv"]) == 1
    (spare,) = Path("spare").absolute().rglob("m.rbf")
    assert f"No space left on device. It is in {spare}" in capsys.readouterr().err
    assert (Path("m.rbf").read_text(), len(pd.read_csv("grid.csv"))) == ("old", 5)
    assert_whole(spare)


def test_an_interrupt_while_scoring_keeps_the_model(monkeypatch):
    monkeypatch.setattr("rbfjax.cli.scores.describe", lambda *_: signal.raise_signal(signal.SIGINT))
    assert main(FIT.split()) == 130
    assert_whole("m.rbf")


@pytest.mark.parametrize(("presses", "written"), [(1, ["a", "b"]), (2, [])])
def test_only_a_second_interrupt_stops_the_writing(presses, written):
    def write(path):
        for _ in range(presses * (path.name == "a")):
            signal.raise_signal(signal.SIGINT)
        path.touch()

    with pytest.raises(KeyboardInterrupt):
        output.write_all((Path("a"), write), (Path("b"), write))
    assert [name for name in "ab" if Path(name).exists()] == written
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("command", ["fit", "predict", "forecast", "interpolate", "sweep"])
def test_every_command_that_reads_a_table_can_settle_a_doubt(capsys, command):
    assert main([command, "--help"]) == 0
    shown = capsys.readouterr().out
    assert all(flag in shown for flag in ("--no-header", "--decimal", "--day-first", "--sheet", "--missing"))


def test_the_options_reach_the_reader_and_end_with_the_command(capsys):
    Path("in.csv").write_text("950;1\n1.020;2\n1.150;4\n-9;x\n")
    command = "interpolate in.csv --target column_2 --grid 2 --missing x"
    assert main([*command.split(), "--decimal", "comma", "--no-header", "--separator", ";"]) == 0
    assert [line.split(",")[0] for line in capsys.readouterr().out.split()] == ["column_1", "950.0", "1150.0"]
    assert main(command.split()) == 1
    assert "--decimal" in capsys.readouterr().err
