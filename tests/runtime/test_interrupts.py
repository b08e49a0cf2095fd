import signal
import subprocess
import sys

import pytest

from rbfjax._runtime.interrupts import step_limit

# Each job would run for many minutes. The signal comes once its program has been compiled and is running.
SCRIPT = """
import os, signal, threading
import jax, numpy as np, optax, rbfjax
from rbfjax import neural
x = np.random.default_rng(0).normal(size=(4000, 3))
y = np.random.default_rng(1).normal(size=4000)

def compiled(event, duration, fun_name=None, **_):
    if event.endswith("backend_compile_duration") and fun_name == "jit({program})":
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()

jax.monitoring.register_event_duration_secs_listener(compiled)
try:
    {job}
except KeyboardInterrupt:
    print("stopped", flush=True)
    for array in jax.live_arrays():
        array.block_until_ready()
"""
JOBS = {
    "newff": ("_fit", "neural.newff(x, y, 50, epochs=10**6, optimizer=optax.adam(0.1), patience=10**6)"),
    "sweep": ("_run_batch", "rbfjax.sweep(x, y, {'n_centers': 60, 'steps': 10**6}, folds=2, seeds=2)"),
}


@pytest.mark.skipif(sys.platform == "win32", reason="Sends a signal.")
@pytest.mark.parametrize("name", JOBS)
def test_ctrl_c_ends_the_compiled_loop_itself(name):
    program, job = JOBS[name]
    script = SCRIPT.format(program=program, job=job)
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=90).stdout == b"stopped\n"
    )


def test_a_handler_that_lets_the_work_go_on_is_called_and_put_back():
    heard = []
    previous = signal.signal(signal.SIGINT, handler := lambda *_: heard.append(True))
    try:
        with step_limit(7) as limit:
            signal.raise_signal(signal.SIGINT)
            assert heard and limit.item() == 7
        assert signal.getsignal(signal.SIGINT) is handler
    finally:
        signal.signal(signal.SIGINT, previous)
