import signal
import subprocess
import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import rbfjax
from rbfjax.sweeps.provenance import fingerprint

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2))
Y = np.sin(X[:, 0])


def draw(key, shape, scale, size, power):
    values = {"normal": jax.random.normal, "flat": jax.random.uniform}[shape](key, (size,))
    return {"total": scale * values.sum() * 10**-power, "draws": values}


def test_a_study_equals_a_loop_and_compiles_once_for_each_structure(compilations):
    grid = {"shape": ["normal", "flat"], "scale": [0.5, 1, 2.0], "size": [2, 3], "power": [1, 2]}
    rbfjax.study(
        draw, {"shape": "flat", "scale": [1.0, 2.0], "size": 1, "power": 1}
    )  # JAX's own small programs.
    compilations.clear()
    table = rbfjax.study(draw, grid, seeds=[3, 7]).table
    assert len(compilations) == 4 or jax.default_backend() != "cpu"
    assert list(table) == [*grid, "seed", "total", "draws"] and len(table) == 48
    for row in table.itertuples():
        expected = draw(jax.random.key(row.seed), row.shape, row.scale, row.size, row.power)
        assert row.total == pytest.approx(float(expected["total"]), rel=1e-5)
        np.testing.assert_allclose(row.draws, expected["draws"], rtol=1e-5)


def test_a_peer_runs_beside_networks_and_a_failure_sinks_nothing():
    def network(key, x, y):
        return rbfjax.init(key, x, y, 5)(x)

    def peer(key, x, y):
        return Ridge(random_state=int(jax.random.bits(key))).fit(x, y).predict(x)

    def trial(key, method, data):
        return {"error": jnp.mean((method(key, *data) - data[1]) ** 2)}

    grid = {"method": [network, peer, lambda *_: 1 / 0], "data": {"sine": (X, Y)}}
    with pytest.warns(UserWarning, match="2 of 6 trials failed.*ZeroDivisionError"):
        table = rbfjax.study(trial, grid, seeds=2).table
    assert table["method"].unique().tolist() == ["network", "peer", "method 1"]
    expected = [
        trial(jax.random.key(i), method, (X, Y))["error"] for method in (network, peer) for i in (0, 1)
    ]
    np.testing.assert_allclose(table["error"], [*expected, np.nan, np.nan], rtol=1e-3)
    assert table["failure"].notna().tolist() == [False] * 4 + [True] * 2


def test_clocks_and_numpy_s_random_numbers_are_never_frozen_into_a_program():
    rng = np.random.default_rng(0)
    noisy = rbfjax.study(lambda key: {"a": (0 * jax.random.normal(key) + rng.normal(size=3)).sum()}, seeds=4)
    timed = rbfjax.study(lambda key: {"a": jax.random.normal(key), "at": time.perf_counter()}, seeds=4)
    assert noisy.table["a"].nunique() == timed.table["at"].nunique() == 4


def test_more_seeds_settings_and_data_run_only_what_is_new(tmp_path):
    calls, tables = [], {"a": X}

    def trial(key, data, rate):
        calls.append((data, rate))
        return {"value": rate * tables[data].sum() + float(jax.random.normal(key)), "note": data}

    run = partial(rbfjax.study, trial, compile=False)
    run({"data": "a", "rate": [1, 2]}, seeds=2, out=tmp_path)
    tables["b"] = Y
    grid = {"rate": [0.5, 1, 2], "data": ["a", "b"]}
    grown = run(grid, seeds=3, out=tmp_path)
    assert len(calls) == len(grown.table) == len(rbfjax.sweeps.read(tmp_path).table) == 18
    pd.testing.assert_frame_equal(grown.table.sort_index(axis=1), run(grid, seeds=3).table.sort_index(axis=1))
    assert [(one["versions"]["jax"], "calls.append" in one["code"]) for one in grown.runs] == [
        (jax.__version__, True)
    ] * 2
    assert len(run({"data": "b", "rate": 1}, out=tmp_path).table) == 1 and len(calls) == 36


def test_a_folder_made_from_other_code_or_data_is_refused(tmp_path):
    def made(x=X, peer=None, helper=lambda a: a + 1, **options):
        def trial(key, peer):
            return {"value": helper(peer.fit(x, Y).intercept_)}

        return rbfjax.study(trial, {"peer": {"ridge": peer or Ridge()}}, out=tmp_path, **options)

    first = made().table
    pd.testing.assert_frame_equal(made(X.copy()).table, first)
    for change, cause in [
        ({"x": X + 1e-9}, "x"),
        ({"helper": lambda a: a + 2}, "helper"),
        ({"peer": Ridge(2)}, "parameters"),
    ]:
        with pytest.raises(ValueError, match=f"{cause} has changed"):
            made(**change)
    with pytest.raises(ValueError, match="trial has changed"):
        rbfjax.study(lambda key, peer: {"value": 1}, {"peer": "ridge"}, out=tmp_path)
    with pytest.raises(ValueError, match="holds a study, not a sweep"):
        rbfjax.sweep(X, Y, {"n_centers": 3}, out=tmp_path)
    pd.testing.assert_frame_equal(made(X + 1, force=True).table, first)


def test_only_the_globals_that_a_trial_reads_count(tmp_path):
    exec("def trial(key):\n    return {'value': X.mean()}", script := {"X": X, "mean": 1})
    first = rbfjax.study(script["trial"], out=tmp_path).table
    script["mean"] = 2
    pd.testing.assert_frame_equal(rbfjax.study(script["trial"], out=tmp_path).table, first)
    script["X"] = Y
    with pytest.raises(ValueError, match="X has changed"):
        rbfjax.study(script["trial"], out=tmp_path)


@pytest.mark.filterwarnings("ignore:1 of 2")
def test_a_method_that_failed_can_be_mended_and_runs_again(tmp_path):
    def run(second):
        grid = {"method": {"good": lambda: 1, "bad": second}}
        return rbfjax.study(lambda key, method: {"value": method()}, grid, out=tmp_path).table

    assert "failure" in run(lambda: 1 / 0)
    assert run(lambda: 2).to_dict("list") == {"method": ["good", "bad"], "seed": [0, 0], "value": [1, 2]}


SCRIPT = """
import os, signal, sys
import numpy as np, optax, pandas as pd, rbfjax
DATA = {"a": pd.DataFrame({"x": [1.0, 2.0], "t": ["p", "q"]}), "b": pd.DataFrame({"x": [3.0]})}
OPTIMIZER, KINDS = optax.adam(0.1), {"p", "q", "r"}
def trial(key, data):
    OPTIMIZER, KINDS
    return {"value": DATA[data]["x"].sum(), "process": sys.argv[2]}
def progress(done, total):
    if sys.argv[2] == "first" and done == 3:
        os.kill(os.getpid(), signal.SIGKILL)
rbfjax.study(trial, {"data": list(DATA)}, seeds=4, out=sys.argv[1], progress=progress)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Sends a signal.")
def test_a_killed_study_goes_on_in_another_process(tmp_path):
    ends = [subprocess.run([sys.executable, "-c", SCRIPT, tmp_path, name]) for name in ("first", "second")]
    assert [end.returncode for end in ends] == [-signal.SIGKILL, 0]
    assert rbfjax.sweeps.read(tmp_path).table["process"].tolist() == ["first"] * 3 + ["second"] * 5


def test_fingerprints_see_inside_what_researchers_vary():
    def made():
        power = partial(jax.tree_util.Partial, lambda a, r2: (1 + r2) ** -a)
        return [
            *(optax.adam(0.1), optax.adam(0.2), optax.sgd(0.1), power(1.0), power(2.0), Ridge(1), Ridge(2)),
            *(rbfjax.losses.quantile(0.1), rbfjax.losses.quantile(0.9), jnp.tanh, jnp.exp, np.exp, np.log),
            *(
                jax.jit(lambda a: a + 1),
                jax.jit(lambda a: a + 2),
                jax.random.key(0),
                jax.random.key(1),
                X,
                X.T,
            ),
        ]

    hashes = list(map(fingerprint, made()))
    assert hashes == list(map(fingerprint, made())) and len(set(hashes)) == len(hashes)


@pytest.mark.parametrize(
    ("trial", "grid", "message"),
    [
        (lambda key, a: {}, {"b": [1]}, r"calls trial\(key, b=…\)"),
        (lambda key, seed: {}, {"seed": [1]}, "seeds="),
        (lambda key: 1.0, {}, "returns a dict"),
        (lambda key: {"model": Ridge()}, {}, '"model" is a Ridge'),
        (lambda key, a: {}, [{"a": {"x": X}}, {"a": {"x": Y}}], 'both called "x"'),
    ],
)
def test_a_mistake_is_named(trial, grid, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rbfjax.study(trial, grid)
