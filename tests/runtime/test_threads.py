import subprocess
import sys

import scipy.linalg  # noqa: F401
import threadpoolctl

from rbfjax._runtime import threads


def blas_threads():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_limits_on_blas_end_with_the_last_and_leave_no_trace():
    with threadpoolctl.threadpool_limits(2):
        first, second = threads.one_blas_thread(), threads.one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}


def test_jobs_come_back_in_order_and_abandoning_them_lifts_the_limit():
    with threadpoolctl.threadpool_limits(2):
        assert list(threads.in_threads(abs, range(0, -30, -1), 3)) == list(range(30))
        jobs = threads.in_threads(lambda _: blas_threads(), range(30))
        assert next(jobs) == {1}
        jobs.close()
        assert blas_threads() == {2}


def test_workers_use_the_callers_default_device():
    script = """
import jax, jax.numpy as jnp
from rbfjax._runtime.threads import in_threads
jax.config.update("jax_num_cpu_devices", 2)
with jax.default_device(jax.devices()[1]):
    print(*in_threads(lambda n: jnp.ones(n).device.id, [1, 2]))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout == b"1 1\n"
