import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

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
        ("settings", {"grid": call["grid"] | {"kernel": "cubic"}}),
        ("folds", {"folds": 4}),
        ("seeds", {"seeds": 2}),
    ]
    for cause, change in changes:
        with pytest.raises(ValueError, match=f"made with other {cause}"):
            rbfjax.sweep(**call | change, out=tmp_path)
    assert (tmp_path / store.FILE).read_bytes() == before


def test_a_damaged_store_is_named(call, tmp_path):
    (tmp_path / store.FILE).write_text("notes " * 100)
    with pytest.raises(OSError, match="cannot be used"):
        rbfjax.sweep(**call, out=tmp_path)
