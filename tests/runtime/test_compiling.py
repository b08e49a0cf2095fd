import gc
import subprocess
import sys

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest

from rbfjax._runtime import compiling
from rbfjax._runtime.threads import in_threads


@pytest.fixture
def few_programs(monkeypatch):
    monkeypatch.setattr(compiling, "MOST_PROGRAMS", 4)
    monkeypatch.setattr(compiling, "_traces", {})


def live_programs():
    gc.collect()
    return len(jax.extend.backend.get_backend().live_executables())


def test_new_shapes_release_old_programs_but_not_those_in_steady_use(few_programs, compilations):
    total = compiling.jit(lambda x: jnp.sum(x))
    steady, users = compiling.jit(lambda x: 2 * x), jax.jit(lambda x: total(x) + 1)
    one = np.ones(1)
    steady(one), users(one)
    before = live_programs()
    assert [total(np.ones(n)).item() for n in range(2, 20)] == list(range(2, 20))
    assert live_programs() <= before + 6
    compilations.clear()
    assert (steady(one).item(), users(one).item()) == (2, 2)
    assert not compilations


def test_releasing_is_safe_under_transformations_and_threads(few_programs, monkeypatch):
    monkeypatch.setattr(compiling, "MOST_RELEASED", 8)
    squares = compiling.jit(lambda x: jnp.sum(x**2))
    slopes = in_threads(lambda n: jax.vmap(jax.grad(squares))(np.ones((2, n))), range(1, 9), threads=3)
    assert all((np.asarray(slope) == 2).all() for slope in slopes)


@pytest.mark.skipif(sys.platform != "linux", reason="Needs fork.")
def test_a_pool_forked_after_a_fit_gets_an_error_and_one_forked_before_works():
    script = """
import multiprocessing
import jax, numpy as np, rbfjax
from rbfjax.neural import newff

def core(n):
    x = np.linspace(0, 1, n)[:, None]
    key = np.zeros(2, np.uint32)  # A JAX call of the worker's own could hang before it reaches rbfjax.
    return rbfjax.init(key, x, x[:, 0], 3).weights.shape

def front_door(n):
    newff(np.arange(n), np.arange(n))

def in_pool(function, n):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            print(pool.apply_async(function, [n]).get(60))
        except RuntimeError as error:
            print(error)

in_pool(core, 20)
core(20)
in_pool(core, 20), in_pool(core, 21), in_pool(front_door, 20)
"""
    lines = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.splitlines()
    assert ['get_context("spawn")' in line for line in lines] == [False, True, True, True]
