import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import rbfjax
from rbfjax.sweeps import runner, store

SETUP = """
import numpy as np
import rbfjax
x = np.random.default_rng(0).normal(size=(60, 2))
call = {"x": x, "y": np.sin(x[:, 0]), "grid": {"n_centers": 5, "ridge": np.logspace(-4, 0, 40)}, "folds": 3}
"""
UNTIL_KILLED = """
import sys, time
def progress(done, total):
    print(done, flush=True)
    time.sleep(0.05)
rbfjax.sweep(**call, out=sys.argv[1], progress=progress)
"""


@pytest.fixture
def call():
    exec(SETUP, names := {})
    return names["call"]


def test_a_killed_sweep_resumes_with_nothing_lost_or_repeated(call, tmp_path, monkeypatch):
    with subprocess.Popen(
        [sys.executable, "-c", SETUP + UNTIL_KILLED, tmp_path], stdout=subprocess.PIPE
    ) as child:
        try:
            assert b"10\n" in child.stdout
            with pytest.raises(ValueError, match="Another sweep is running"):
                rbfjax.sweep(**call, out=tmp_path)
        finally:
            child.kill()
        reported = int([10, *child.stdout][-1])
    assert child.returncode == -signal.SIGKILL

    with pytest.raises(ValueError, match="stopped after"):
        rbfjax.sweeps.read(tmp_path)

    expected = rbfjax.sweep(**call)
    ran, seen, run = [], [], runner.Runner.run
    monkeypatch.setattr(runner.Runner, "run", lambda self, trials: ran.extend(trials) or run(self, trials))
    for _ in range(2):
        resumed = rbfjax.sweep(**call, out=tmp_path, progress=lambda done, total: seen.append(done))
        pd.testing.assert_frame_equal(resumed.table, expected.table)
        assert len(set(ran)) == len(ran) == 120 - seen[0]
    assert seen[0] in (reported, reported + 1) and seen[0] < 120


def test_a_folder_from_another_sweep_is_refused_and_kept(call, tmp_path):
    rbfjax.sweep(**call, out=tmp_path)
    before = (tmp_path / store.FILE).read_bytes()
    x = call["x"].copy()
    x[17, 1] += 1e-9
    changes = [
        ("data", {"x": x}),
        ("data", {"y": -call["y"]}),
        ("data", {"sample_weight": np.arange(60) + 1}),
        ("folds", {"folds": 4}),
        ("targets or scores", {"scoring": "neg_mean_absolute_error"}),
        ("code or data: estimator", {"estimator": Ridge(), "grid": {"alpha": 1}}),
    ]
    for cause, change in changes:
        with pytest.raises(ValueError, match=f"made with other {cause}"):
            rbfjax.sweep(**call | change, out=tmp_path)
    assert (tmp_path / store.FILE).read_bytes() == before


def trials_run(**call):
    """A sweep's result, and how many of its trials the folder lacked."""
    seen = []
    result = rbfjax.sweep(**call, refit=False, progress=lambda done, total: seen.append(total - done))
    return result, seen[0]


RIDGES = st.lists(st.sampled_from([0.001, 0.1, 1, 10]), min_size=1, unique=True)
SEEDS = st.lists(st.integers(0, 2), min_size=1, max_size=2, unique=True)


@settings(max_examples=4)
@given(st.lists(st.tuples(RIDGES, SEEDS, st.sampled_from([{}, {"bias": True}])), min_size=3, max_size=3))
def test_any_change_of_settings_and_seeds_runs_only_the_new_trials(tmp_path_factory, calls):
    x, folder, done = np.random.default_rng(0).normal(size=(60, 2)), tmp_path_factory.mktemp("runs"), set()
    for ridges, seeds, default in calls:
        grid = {"n_centers": 5, "ridge": ridges} | default
        call = {"x": x, "y": np.sin(x[:, 0]), "grid": grid, "folds": 3, "seeds": seeds}
        result, n_run = trials_run(**call, out=folder)
        wanted = {(ridge, seed) for ridge in ridges for seed in seeds}
        assert n_run == 3 * len(wanted - done)
        done |= wanted
        expected = rbfjax.sweep(**call, refit=False).table
        pd.testing.assert_frame_equal(result.table, expected)
        pd.testing.assert_frame_equal(rbfjax.sweeps.read(folder).table, expected)


def test_an_estimator_s_folder_grows_too(call, tmp_path):
    call |= {"estimator": Ridge(), "grid": {"alpha": [1, 100]}, "out": tmp_path}
    first, _ = trials_run(**call)
    grown, n_run = trials_run(**call | {"grid": {"alpha": [0.1, 100, 1]}})
    assert n_run == 3 and grown.table["score"][6:].tolist() == first.table["score"][:3].tolist()


def test_a_damaged_store_is_named(call, tmp_path):
    (tmp_path / store.FILE).write_text("notes " * 100)
    with pytest.raises(OSError, match="cannot be used"):
        rbfjax.sweep(**call, out=tmp_path)


def version_1_sweep(folder, *more_ridges, **options):
    """The call that made version-1/, which every release must be able to read and resume."""
    x = np.column_stack([np.arange(60) % 7, np.arange(60) / 8])
    grid = {"n_centers": 5, "ridge": [*more_ridges, 0.001, 0.01, 0.1, 1, 10, 100]}
    return rbfjax.sweep(x, x[:, 0] * x[:, 1], grid, folds=3, search="halving", out=folder, **options)


def test_a_folder_of_version_1_is_read_and_resumed(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("version-1"), tmp_path / "runs")
    stored = rbfjax.sweeps.read(folder)
    assert (len(stored.table), stored.best, stored.model) == (12, {"n_centers": 5, "ridge": 0.001}, None)
    with closing(sqlite3.connect(folder / store.FILE, isolation_level=None)) as database:
        database.execute("DELETE FROM trials WHERE rowid > 7")
    pd.testing.assert_frame_equal(version_1_sweep(folder).table, stored.table, atol=0.05)
    seen = []
    grown = version_1_sweep(folder, 1000, progress=lambda done, total: seen.append(done))
    assert seen[0] == 6 and grown.table["score"][1:7].tolist() == stored.table["score"][:6].tolist()

    with closing(sqlite3.connect(folder / store.FILE)) as database:
        database.execute(f"PRAGMA user_version = {store.VERSION + 1}")
    with pytest.raises(ValueError, match="Upgrade rbfjax"):
        rbfjax.sweeps.read(folder)


def test_a_folder_of_version_1_with_repeated_rows_resumes_on_its_own_folds(call, tmp_path):
    # That version dealt such rows out one by one.
    x, y = np.tile(call["x"][:15], (4, 1)), np.tile(call["y"][:15], 4)
    call |= {"x": x, "y": y, "out": tmp_path}
    stored = rbfjax.sweep(**call, groups=np.arange(60))
    with pytest.warns(UserWarning, match="as version 0.1 did"):
        pd.testing.assert_frame_equal(rbfjax.sweep(**call).table, stored.table)


def test_a_finished_sweep_in_a_read_only_folder_is_read(call, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).stat().st_mode & 0o200)  # Binds root too.
    finished, empty = tmp_path / "finished", tmp_path / "empty"
    expected = rbfjax.sweep(**call, out=finished).table
    empty.mkdir(0o555), (finished / store.FILE).chmod(0o444), finished.chmod(0o555)
    pd.testing.assert_frame_equal(rbfjax.sweeps.read(finished).table, expected)
    pd.testing.assert_frame_equal(rbfjax.sweep(**call, out=finished).table, expected)
    with pytest.raises(OSError, match="read-only"):
        rbfjax.sweep(**call, out=empty)
