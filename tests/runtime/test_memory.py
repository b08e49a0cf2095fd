import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import psutil
import pytest

import rbfjax
from rbfjax import classic, forecast, interpolate, neural
from rbfjax._runtime import memory
from rbfjax.estimators import RBFRegressor

MB = 10**6
KEY = jax.random.key(0)
X = np.random.default_rng(0).random((4000, 2))
Y = X.sum(axis=1)
BASIS = rbfjax.Basis(X.astype(np.float32), np.zeros((1, 1), np.float32))


@pytest.mark.parametrize(
    "files",
    [
        {
            "membership": "0::/job/step",
            "job/step/memory.max": "max",
            "job/memory.max": 500 * MB,
            "job/memory.current": 450 * MB,
            "job/memory.stat": f"anon {400 * MB}\nactive_file {20 * MB}\ninactive_file {30 * MB}",
        },
        {
            # In a container, the process's own group is mounted as the root.
            "membership": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/",
            "memory/memory.limit_in_bytes": 500 * MB,
            "memory/memory.usage_in_bytes": 450 * MB,
            "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {50 * MB}",
        },
    ],
    ids=["version 2", "version 1"],
)
def test_a_cgroup_leaves_its_limit_less_what_cannot_be_reclaimed(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.free_memory() == 100 * MB


def test_a_device_with_its_own_memory_is_asked():
    device = SimpleNamespace(memory_stats=lambda: {"bytes_limit": 9 * MB, "bytes_in_use": 2 * MB})
    assert memory.free_memory(device) == 7 * MB


JOBS = {
    "init": lambda: rbfjax.init(KEY, X, Y, 3000),
    "train": lambda: rbfjax.train(rbfjax.Network(BASIS, np.ones(4000, np.float32)), X, Y),
    "solve_weights": lambda: rbfjax.ridge.solve_weights(BASIS, X, Y),
    "activations": lambda: rbfjax.activations(BASIS, X),
    "RBFInterpolator": lambda: interpolate.RBFInterpolator(X, Y),
    "interpolate.fit": lambda: interpolate.fit(X, Y),
    "newrbe": lambda: classic.newrbe(X, Y),
    "two_stage": lambda: classic.two_stage(X, Y, 3000),
    "newff": lambda: neural.newff(X, Y, 1000),
    "patternnet": lambda: neural.patternnet(X, Y > 1, (1000, 1000)),
    "nnar": lambda: forecast.nnar(Y[:200], p=50, size=10_000),
    "sweep": lambda: rbfjax.sweep(X, Y, {"n_centers": 3000}),
    "RBFRegressor": lambda: RBFRegressor(3000).fit(X, Y),
}


@pytest.mark.parametrize("name", JOBS)
def test_every_way_in_refuses_a_job_that_is_too_large(name, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=50 * MB))
    with pytest.raises(MemoryError, match=r"needs .* GB, but .* GB is free"):
        JOBS[name]()


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not enforce the limit.")
def test_a_limit_on_address_space_gives_the_refusal_and_no_signal():
    script = """
import resource, jax, numpy as np, psutil
from rbfjax.interpolate import RBFInterpolator
jax.devices()
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 3 * 10**9, -1))
x = np.random.default_rng(0).random((20_000, 2))
RBFInterpolator(x, x[:, 0], tolerance=0)
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "MemoryError: A dense fit to 20,000 points needs 3.5 GB" in finished.stderr
