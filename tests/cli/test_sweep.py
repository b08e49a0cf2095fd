import numpy as np
import pandas as pd
import pytest

from rbfjax.cli import main


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.normal(size=80), "kind": rng.choice(["p", "q"], 80), "site": np.arange(80) // 8}
    )
    frame["y"] = np.sin(frame["a"]) + (frame["kind"] == "p")
    frame.loc[5, "a"] = np.nan
    frame.to_csv("data.csv", index=False)
    return frame


def sweep(*options):
    return main(["sweep", "data.csv", "--target", "y", "--out", "runs", *options])


def test_a_sweep_writes_its_results_resumes_and_predicts(table, tmp_path, capsys):
    options = "--grid", "n-centers=2,12", "--grid", "ridge=1e-5..1e-2", "--settings", "6", "--group", "site"
    assert sweep(*options) == 0
    assert "Best: n_centers=12" in capsys.readouterr().out
    assert (
        len(pd.read_csv("runs/trials.csv")) == 30
        and pd.read_csv("runs/summary.csv")["ridge"].between(1e-5, 1e-2).all()
    )
    written = {path: path.read_bytes() for path in (tmp_path / "runs").iterdir()}
    assert len(written) == 6

    assert sweep(*options) == 0
    assert "Resuming: 30 of 30" in capsys.readouterr().err
    assert sweep(*options, "--seed", "1") == 1
    assert written == {path: path.read_bytes() for path in (tmp_path / "runs").iterdir()}

    table[["kind", "a"]].to_csv("new.csv", index=False)
    assert main(["predict", "runs/best.rbf", "new.csv", "--out", "out.csv"]) == 0
    assert (pd.read_csv("out.csv")["prediction"] - table["y"]).abs().median() < 0.05
    assert main(["predict", "runs/best.rbf", "new.csv", "--interval", "0.9"]) == 1
    assert "Leave it out" in capsys.readouterr().err
    assert main(["inspect", "runs/best.rbf"]) == 0
    assert "n_centers=12" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("ridge", "NAME=VALUES"),
        ("ridge=1..0", "two rising"),
        ("ridge=1..2", "--settings"),
        ("ridge=a", "must be a number"),
        ("rigde=1", "Did you mean"),
    ],
)
def test_a_bad_grid_is_named_and_nothing_is_written(grid, message, tmp_path, capsys):
    assert sweep("--grid", grid) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "runs").exists()


def test_files_of_others_are_not_overwritten(tmp_path, capsys):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/summary.csv").write_text("mine")
    assert sweep() == 1
    assert "not from a sweep" in capsys.readouterr().err
