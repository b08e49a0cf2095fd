from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbfjax.sweeps import iterate_trials, map_trials, mapping
from rbfjax.sweeps.programs import buckets


def trial(key, settings, x):
    return {"draw": jax.random.normal(key, dtype=jnp.float32), "scaled": settings["rate"] * x}


def run(keys, **options):
    return map_trials(trial, keys, {"rate": list(range(len(keys)))}, shared=(np.array([1, 0.1]),), **options)


@pytest.mark.parametrize("batch_size", [None, 3])
def test_mapped_equals_looped(batch_size):
    results = run(range(7), batch_size=batch_size)
    np.testing.assert_allclose(
        results["draw"], [jax.random.normal(jax.random.key(i)) for i in range(7)], 1e-6
    )
    np.testing.assert_allclose(results["scaled"], np.outer(range(7), [1, 0.1]), 1e-6)


def test_keys_may_be_typed_or_raw():
    keys = jax.random.split(jax.random.key(5), 3)
    for given_keys in (keys, jax.random.key_data(keys)):
        np.testing.assert_allclose(run(given_keys)["draw"], jax.vmap(jax.random.normal)(keys), 1e-6)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator compiles for each batch size")
def test_the_number_of_trials_compiles_nothing(compilations):
    run(range(2))
    compilations.clear()
    assert len(run(range(50))["draw"]) == 50
    assert not compilations


def test_precision_reaches_the_trials_and_not_the_caller():
    with jax.enable_x64():
        assert run(range(4))["scaled"].dtype == np.float64
    for _, result in iterate_trials(trial, range(2), {"rate": [1, 2]}, shared=(np.ones(2),), x64=True):
        assert result["scaled"].dtype == np.float64 and not jax.config.jax_enable_x64


def test_an_accelerator_batches_as_far_as_its_memory_allows(monkeypatch):
    def count_of_batch(key):
        return jax.random.normal(key, (1000,)).sum()

    sizes, program = [], mapping._batches().program
    expected = map_trials(count_of_batch, range(21))
    monkeypatch.setattr(
        mapping._batches(), "program", lambda rows, *rest: sizes.append(len(rows[0])) or program(rows, *rest)
    )
    monkeypatch.setattr(mapping, "on_cpu", lambda mesh: False)
    monkeypatch.setattr(mapping, "_trials_that_fit", lambda program, mesh: 11)
    np.testing.assert_allclose(
        map_trials(count_of_batch, range(21), devices=jax.devices()[:1]), expected, atol=1e-3
    )
    assert sizes == [1, 8]


def test_batched_factorizations_never_run_side_by_side(monkeypatch):
    monkeypatch.setattr(mapping, "in_threads", lambda *_: pytest.fail("XLA's threads could deadlock"))
    factors = map_trials(
        lambda key, a: jnp.linalg.cholesky(a), range(4), np.tile(4 * np.eye(2), (4, 3, 1, 1))
    )
    np.testing.assert_allclose(factors[3, 2], 2 * np.eye(2))


def test_a_trial_that_cannot_fit_is_refused_before_it_runs(monkeypatch):
    monkeypatch.setattr(mapping, "device_memory", lambda mesh: 10**6)
    with pytest.raises(MemoryError, match=r"One trial needs 0\.4 GB"):
        map_trials(lambda key: jnp.zeros(10**8), [0])


@pytest.mark.parametrize(
    ("keys", "setting", "message"),
    [
        ([], [], "a key or"),
        ([0.5], [1], "a key or"),
        ([-1], [1], "between"),
        ([0, 1], [1], "2 keys"),
        ([0], ["a"], "partial"),
    ],
)
def test_bad_arguments_are_named(keys, setting, message):
    with pytest.raises(ValueError, match=message):
        map_trials(lambda key, value: value, keys, setting)


@given(st.sets(st.integers(1, 4096), min_size=1), st.floats(0, 1e12))
def test_buckets_are_few_and_large_enough(sizes, price):
    padded = buckets(Counter(sizes), lambda size: price * size)
    assert all(padded[size] >= size for size in sizes)
    assert len(set(padded.values())) <= 1 + np.log(max(sizes) / min(sizes)) / np.log(1.5) + 1e-9
