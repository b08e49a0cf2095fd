"""Several devices and two real processes give the result of one device."""

import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

WORKER = Path(__file__).with_name("worker.py")


@pytest.fixture(scope="module")
def alone():
    return runpy.run_path(str(WORKER))["compute"]()[0]


def launch(folders, environments):
    base = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    processes = [
        subprocess.Popen([sys.executable, WORKER, folder], env=base | {"JAX_PLATFORMS": "cpu"} | environment)
        for folder, environment in zip(folders, environments, strict=True)
    ]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
    return [np.load(f"{folder}.npz") for folder in folders]


def assert_same(results, alone, devices):
    assert (results["devices"], results["resumed"]) == (devices, 6)
    for name, expected in alone.items():
        np.testing.assert_allclose(results[name], expected, rtol=1e-4, atol=1e-5, err_msg=name)


def test_four_devices(alone, tmp_path):
    [results] = launch([tmp_path / "runs"], [{"JAX_NUM_CPU_DEVICES": "4"}])
    assert_same(results, alone, devices=4)


def test_two_processes_started_as_slurm_starts_them(alone, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2", "SLURM_LOCALID": "0"}
    job |= {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    folders = [tmp_path / "first", tmp_path / "second"]
    for results in launch(folders, [job | {"SLURM_PROCID": str(index)} for index in range(2)]):
        assert_same(results, alone, devices=2)
    assert [folder.exists() for folder in folders] == [True, False]
