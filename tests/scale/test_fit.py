"""Streaming gives what the core gives with all rows in memory."""

import tracemalloc

import jax
import numpy as np
import optax
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rbfjax
from rbfjax import scale
from rbfjax.scale import fit, rows

KEY = jax.random.key(0)


@pytest.fixture
def data(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(301, 2))
    np.save(tmp_path / "x.npy", x)
    weight = rng.uniform(0.5, 2, len(x))
    weight[64:128] = 0  # A whole chunk.
    return np.load(tmp_path / "x.npy", mmap_mode="r"), np.sin(x[:, 0]) + x[:, 1] ** 2, weight


def test_a_streamed_fit_equals_the_fit_in_memory(data, x64, tmp_path):
    x, y, weight = data
    start = rbfjax.init(KEY, x, y, 6, sample_weight=weight, ridge=0.1)
    expected = rbfjax.train(start, x, y, steps=4, sample_weight=weight, ridge=0.1)

    streamed = scale.init(KEY, x, y, 6, sample_weight=weight, ridge=0.1, chunk_rows=64)
    np.testing.assert_allclose(streamed.weights, start.weights, rtol=1e-8)
    result = scale.train(streamed, x, y, steps=4, sample_weight=weight, ridge=0.1, chunk_rows=64)
    np.testing.assert_allclose(result.history, expected.history, rtol=1e-8)

    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", float, y.shape)
    assert scale.predict(result.network, x, out=out, chunk_rows=64) is out
    np.testing.assert_allclose(out, rbfjax.predict(expected.network, x), atol=1e-8)


def test_beyond_the_sample_every_row_still_counts(data, x64, monkeypatch):
    x, y, weight = data
    monkeypatch.setattr(fit, "SAMPLE_ROWS", 40)
    monkeypatch.setattr(fit, "_ROWS_PER_CENTER", 1)
    options = {"sample_weight": weight, "chunk_rows": 64}
    before, after = (scale.kmeans(KEY, x, 6, passes=passes, **options) for passes in (0, 1))
    nearest = np.linalg.norm(x[:, None] - before, axis=2).argmin(axis=1)
    means = [np.average(x[nearest == k], axis=0, weights=weight[nearest == k]) for k in range(6)]
    np.testing.assert_allclose(after, means, rtol=1e-10)

    start = scale.init(KEY, x, y, 6, passes=1, **options)
    np.testing.assert_allclose(start.centers, after)
    result = scale.train(start, x, y, optax.adam(0.01), 3, batch_size=10, ridge=0.1, **options)
    hidden = np.exp(
        -((np.linalg.norm(x[:, None] - result.network.centers, axis=2) / result.network.spreads.T) ** 2)
    )
    design = np.column_stack([hidden, np.ones(len(x))])
    solution = np.linalg.solve(design.T * weight @ design + np.diag([0.1] * 6 + [0]), design.T * weight @ y)
    np.testing.assert_allclose(result.network.weights, solution[:6], rtol=1e-7)
    objective = (weight @ (design @ solution - y) ** 2 + 0.1 * solution[:6] @ solution[:6]) / weight.sum()
    assert result.loss == pytest.approx(objective)


@given(st.integers(1, 60), st.integers(1, 70), st.integers(0, 3))
def test_the_sample_holds_distinct_rows_that_have_weight(n, size, gap):
    weight = (np.arange(n) % (gap + 1) == 0) * 2.0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows, "CHUNK", 21)
        sample = rows.Source(np.arange(n), None, weight).survey(size, None)
    chosen = sample.x[:, 0].astype(int)
    assert len(set(chosen)) == min(size, np.count_nonzero(weight))
    assert weight[chosen].all()
    assert sample.total == weight.sum()


def test_the_rows_are_never_held_together(monkeypatch):
    monkeypatch.setattr(rows, "CHUNK", 2**12)
    x = np.broadcast_to(np.float32([1, 2, 3, 4]), (250_000, 4))
    tracemalloc.start()
    rows.Source(x, x[:, 0], None).survey(100, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.size * 4 / 10


def test_bad_rows_are_named(data, monkeypatch):
    x, y, weight = (np.array(a) for a in data)
    monkeypatch.setattr(rows, "CHUNK", 200)
    network = rbfjax.Network(rbfjax.make_basis(x[:3]), np.ones(3))
    assert scale.predict(network, x[:0]).shape == (0,)
    with pytest.raises(ValueError, match="rows of 2 features"):
        scale.predict(network, x.T)
    with pytest.raises(ValueError, match="there are 301 rows"):
        scale.init(KEY, x, y[1:])
    with pytest.raises(ValueError, match="negative at row 7"):
        scale.init(KEY, x, y, sample_weight=np.where(np.arange(301) == 7, -1, weight))
    with pytest.raises(ValueError, match="float32 cannot tell"):
        scale.kmeans(KEY, x.astype(float) + 1.7e9, 3)
    with pytest.raises(ValueError, match="NaN at row 9, column 0"):
        scale.predict(network, np.ma.masked_equal(x, x[9, 0]))
    x[250, 1] = np.nan
    for call in (lambda: scale.init(KEY, x, y), lambda: scale.predict(network, x, chunk_rows=64)):
        with pytest.raises(ValueError, match="NaN at row 250, column 1"):
            call()


def test_what_cannot_fit_is_refused_with_an_alternative(data, monkeypatch):
    huge = np.broadcast_to(np.float32(1), (10**13, 2))
    with pytest.raises(MemoryError, match=r"GB.*fewer centers"):
        scale.init(KEY, huge, huge[:, 0], 10**7)
    with pytest.raises(MemoryError, match=r"GB.*open_memmap"):
        scale.predict(rbfjax.Network(rbfjax.make_basis(np.eye(2)), np.ones(2)), huge)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"available": 100}))
    with pytest.raises(MemoryError, match=r"rbfjax\.scale"):
        rbfjax.init(KEY, *data[:2])
