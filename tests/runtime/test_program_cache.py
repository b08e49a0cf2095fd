import functools
import os
import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rbfjax
from rbfjax._runtime import compiling, program_cache
from rbfjax._runtime.optimizers import StaticOptimizer
from rbfjax._runtime.precision import dot

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(12, 2)


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """The files in a cache of the test's own."""
    if jax.config.values["jax_compilation_cache_dir"]:
        pytest.skip("JAX's own cache would serve these programs.")
    monkeypatch.setattr(program_cache, "folder", lambda: tmp_path)
    monkeypatch.setattr(compiling, "_uses_own_code", False)
    return lambda: sorted(tmp_path.iterdir())


def test_a_later_process_compiles_nothing_and_changes_no_setting(tmp_path):
    script = """
import jax, numpy as np, optax, rbfjax
before, events = dict(jax.config.values), []
key, x = jax.random.key(0), np.linspace(0, 1, 20)[:, None]
jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
fit = rbfjax.train(rbfjax.init(key, x, x[:, 0] ** 2, 3), x, x[:, 0] ** 2, optimizer=optax.adam(0.1), steps=3)
print(sum("backend_compile" in event for event in events), np.asarray(fit.network.weights).tobytes().hex())
assert before.items() <= jax.config.values.items()
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX")}
    environment["XDG_CACHE_HOME"] = environment["HOME"] = str(tmp_path)
    first, second = (
        subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment, check=True)
        for _ in range(2)
    )
    assert int(first.stdout.split()[0]) > 0
    assert second.stdout.split() == [b"0", first.stdout.split()[1]]


def test_a_program_from_the_users_own_jax_cache_is_not_kept_half(tmp_path):
    script = """
import jax, numpy as np, rbfjax
print(np.asarray(rbfjax.centers.kmeans(jax.random.key(0), np.arange(8.0)[:, None], 2)).sum())
"""
    settings = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}

    def run():
        return subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings)

    first = run()
    shutil.rmtree(tmp_path / "rbfjax")
    assert run() == first and not (tmp_path / "rbfjax").exists()


def test_shapes_types_and_settings_each_have_their_own_program(kept):
    def results():
        product = compiling.jit(dot)
        with jax.enable_x64():
            double = product(X.astype(float), X.T)
        return [product(X, X.T), product(X.T, X), product(X > 0, X.T), double]

    first, second = results(), results()
    assert len(kept()) == 4
    for a, b, expected in zip(first, second, [X @ X.T, X.T @ X, (X > 0) @ X.T, X @ X.T], strict=True):
        assert a.dtype == b.dtype and np.array_equal(a, b)
        np.testing.assert_allclose(b, expected, atol=1e-6)


def test_a_recipe_tells_apart_all_that_a_library_closes_over(kept):
    def path(recipe):
        return program_cache.Entry(recipe).path

    recipes = [
        *map(StaticOptimizer, [optax.adam(0.1), optax.adam(0.2), optax.adam(0.1, b1=0.5), optax.sgd(0.1)]),
        *(StaticOptimizer(optax.adam(optax.cosine_decay_schedule(0.1, steps))) for steps in (5, 6)),
        *(kernel.profile for kernel in rbfjax.kernels.KERNELS.values()),
        *map(jax.tree.structure, rbfjax.losses.LOSSES.values()),
        *(1, 1.0, True),
    ]
    assert len({path(recipe) for recipe in recipes} - {None}) == len(recipes)
    assert path(StaticOptimizer(optax.adam(0.1))) == path(recipes[0])


def own_profile(r2):
    return 1 / (1 + r2)


class OwnLoss(rbfjax.losses.Loss):
    pass


@functools.cache
def own_cached():
    pass


@pytest.mark.parametrize(
    "own",
    [
        own_profile,
        own_cached,
        jax.jit(own_profile),
        jax.vmap(own_profile),
        functools.partial(own_profile),
        functools.partial(dot, X),
        jax.tree.structure(rbfjax.kernels.get(own_profile)),
        jax.tree.structure(OwnLoss()),
        StaticOptimizer(optax.adam(own_profile)),
    ],
)
def test_the_users_code_and_data_are_never_kept(kept, own):
    assert not program_cache.Entry((1, [own]))


def test_a_kernel_that_is_named_in_a_trace_is_not_kept(kept, monkeypatch):
    monkeypatch.setattr(rbfjax.kernels, "_REGISTERED", {})
    rbfjax.kernels.register("own", own_profile)
    basis = compiling.jit(rbfjax.make_basis, static_argnames="kernel")(X, kernel="own")
    assert basis.kernel.profile is own_profile and not kept()


def test_a_damaged_program_is_compiled_and_written_again(kept):
    compiling.jit(dot)(X, X.T)
    [entry] = kept()
    whole = entry.read_bytes()
    for damaged in whole[: len(whole) // 2], whole[:100] + bytes([whole[100] ^ 1]) + whole[101:], b"":
        entry.write_bytes(damaged)
        np.testing.assert_allclose(compiling.jit(dot)(X, X.T), X @ X.T, atol=1e-6)
        assert entry.stat().st_size > 0.9 * len(whole) and entry.read_bytes() != damaged


def test_the_cache_is_bounded_and_keeps_what_was_used_last(kept, monkeypatch):
    compiling.jit(jnp.sin)(X)
    compiling.jit(dot)(X, X.T)
    steady = max(kept(), key=lambda entry: entry.stat().st_mtime)
    monkeypatch.setattr(program_cache, "MOST_BYTES", 3 * steady.stat().st_size)
    for rows in range(2, 8):
        compiling.jit(dot)(X[:rows], X.T)
        compiling.jit(dot)(X, X.T)
    assert steady in kept()
    assert sum(entry.stat().st_size for entry in kept()) <= program_cache.MOST_BYTES


def test_a_cache_that_cannot_be_written_costs_nothing_but_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(program_cache, "folder", lambda: tmp_path / "file" / "cache")
    np.testing.assert_allclose(compiling.jit(dot)(X, X.T), X @ X.T, atol=1e-6)


def test_nothing_runs_or_is_kept_under_a_transformation(kept, compilations):
    assert jax.eval_shape(lambda: compiling.jit(dot)(X, X.T)).shape == (12, 12)
    assert not compilations and not kept()
