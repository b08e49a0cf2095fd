"""`rbfjax interpolate`, from files to files."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.interpolate

from rbfjax.cli import interpolate as command
from rbfjax.cli import main
from rbfjax.interpolate import halton

SITES, NEW = np.split(halton(70), [60])
VALUES = np.sin(3 * SITES[:, 0]) + np.cos(3 * SITES[:, 1])
EXPECTED = scipy.interpolate.RBFInterpolator(SITES, VALUES)(NEW)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"id": range(60), "x": SITES[:, 0], "y": SITES[:, 1], "z": VALUES}).to_csv(
        "points.csv", index=False
    )
    pd.DataFrame({"y": NEW[:, 1], "name": "a", "x": NEW[:, 0]}).to_csv("new.csv", index=False)

    def run(options, status=0):
        assert main(["interpolate", "points.csv", "--target", "z", *options.split()]) == status
        return capsys.readouterr()

    return run


def predictions(text):
    return pd.read_csv(io.StringIO(text))["prediction"]


def test_other_points_are_matched_by_name(run, capsys):
    printed = run("--at new.csv --save model.rbf")
    np.testing.assert_allclose(predictions(printed.out), EXPECTED, atol=1e-10)
    assert "Leave-one-out RMSE" in printed.err
    assert main(["predict", "model.rbf", "new.csv"]) == 0
    assert capsys.readouterr().out == printed.out


def test_a_grid_and_its_contours(run, tmp_path):
    run("--grid 4x3 --out grid.csv --plot map.png")
    grid = pd.read_csv("grid.csv")
    assert grid.nunique().tolist() == [4, 3, 12] and (tmp_path / "map.png").stat().st_size > 10_000
    expected = scipy.interpolate.RBFInterpolator(SITES, VALUES)(grid[["x", "y"]].to_numpy())
    np.testing.assert_allclose(grid["prediction"], expected, atol=1e-10)


def test_coordinates_in_different_units(run):
    for name in ("points.csv", "new.csv"):
        pd.read_csv(name).eval("x = x / 1000\ny = y * 10000").to_csv(name, index=False)
    np.testing.assert_allclose(predictions(run("--at new.csv").out), EXPECTED, atol=1e-3)
    assert "rescale" not in run("--smoothing 0.1").out  # The amount is in the file's units.


@pytest.mark.parametrize(
    ("options", "summary"),
    [
        ("--method rational", "RationalInterpolator"),
        ("--kernel gaussian --method dense --smoothing auto", "by leave-one-out"),
        ("--neighbors 30", "neighbors=30"),
        ("--input y,x", "RBFInterpolator"),
        ("--kernel matern52 --epsilon 1", "PartitionOfUnity"),
    ],
)
def test_methods(run, monkeypatch, options, summary):
    monkeypatch.setattr(command, "DENSE_POINTS", 50)
    printed = run(f"--at new.csv {options}")
    assert summary in printed.err
    np.testing.assert_allclose(
        predictions(printed.out), np.sin(3 * NEW[:, 0]) + np.cos(3 * NEW[:, 1]), atol=0.1
    )


def test_clashing_rows_are_named_by_line(run, tmp_path):
    (tmp_path / "points.csv").write_text("x,z\n0,0\n0.5,\n1,1\n1,3\n2,4\n3,9\n")
    printed = run("--grid 4 --plot curve.png")
    assert (
        "Lines 4 and 5 of points.csv give different values" in printed.err
        and "--smoothing auto" in printed.err
    )
    np.testing.assert_allclose(predictions(printed.out), [0, 2, 4, 9], atol=1e-10)


@pytest.mark.parametrize(
    ("options", "new", "message"),
    [
        ("", "", "--at points.csv and --grid"),
        ("--grid 3x3x3", "", "--grid takes"),
        ("--grid 9999999", "", "Use a coarser one"),
        ("--grid 3 --smoothing much", "", "number or auto"),
        ("--at new.csv", "x,w\n1,2\n", 'no column "y"'),
        ("--at new.csv", "x,y\n1,2\n3,\n", "new.csv, line 3"),
    ],
)
def test_faults_leave_no_file(run, tmp_path, options, new, message):
    (tmp_path / "new.csv").write_text(new)
    assert message in run(f"{options} --out out.csv", status=1).err
    assert not (tmp_path / "out.csv").exists()
