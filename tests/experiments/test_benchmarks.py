import textwrap
from importlib import import_module

import pytest

from experiments import results
from experiments.benchmarks.__main__ import run_area
from experiments.benchmarks.comparison import gaps, speedups
from experiments.discovery import scripts
from paper_figures.benchmarks import tables

AREA = """
    import sys
    import numpy as np
    from experiments.benchmarks import Case, SelfTimed, command

    def inputs(rng):
        open("table.csv", "w").close()
        return {"x": rng.uniform()}

    def ours(x):
        assert "jax" not in sys.modules and "pytest" not in sys.modules
        return lambda: SelfTimed(x)

    def hungry(x):
        np.ones(100_000_000, np.uint8)
        return lambda: SelfTimed(3 * x)

    def absent(x):
        import no_such_peer

    def cases():
        peers = {"hungry": hungry, "absent": absent, "unknown": command("no-such-program")}
        return [
            Case("sum", "function", "small", "1", inputs, ours, peers),
            Case("sum", "command line", "small", "1", inputs, command("cat", "table.csv")),
        ]
"""


def test_contenders_run_apart_on_the_same_inputs_and_partial_runs_merge(tmp_path, monkeypatch):
    (tmp_path / "toy_area.py").write_text(textwrap.dedent(AREA))
    monkeypatch.syspath_prepend(tmp_path)
    run_area("toy_area", [1], "one device", tmp_path)
    run_area("toy_area", [0], "one device", tmp_path)

    rows = results.read("toy_area", tmp_path)["timings"]["cases"]
    assert [row["interface"] for row in rows] == ["function", "command line"]
    measured = rows[0]["contenders"]
    assert measured["hungry"]["warm"] == pytest.approx(3 * measured["rbfjax"]["warm"], rel=1e-5)
    assert measured["hungry"]["peak_mb"] - measured["rbfjax"]["peak_mb"] == pytest.approx(100, abs=15)
    assert "no_such_peer" in measured["absent"]["skipped"]
    assert "not installed" in measured["unknown"]["skipped"]
    assert len(run_area("toy_area", [1], "another device", tmp_path)) == 1


def row(feature, target, **times):
    contenders = {name: {"warm": warm, "cold": cold, "peak_mb": 100} for name, (warm, cold) in times.items()}
    described = {"feature": feature, "interface": "function", "size": "small", "shape": "9", "target": target}
    return described | {"contenders": contenders | {"absent": {"skipped": "not installed"}}}


ROWS = [
    row("wins", 2, rbfjax=(1, 1), A=(4, 4)),
    row("short", {"B": 8}, rbfjax=(1, 1), A=(3, 3), B=(4, 2)),
    row("cold", None, rbfjax=(0.001, 5), A=(0.002, 1)),
    row("alone", 2, rbfjax=(1, 1)),
]


def test_gaps_rank_losses_and_missed_targets():
    assert gaps(ROWS) == [
        (5, "cold, function, small: cold 0.20× A, wanted 1×"),
        (2, "short, function, small: warm 4.00× B, wanted 8×"),
    ]


def test_the_table_shows_losses_and_misses():
    area = {"timings": {"cases": ROWS}, "device": "a CPU", "versions": {"jax": "1"}}
    _, short, cold, alone = tables({"area": area})["benchmarks"].rows
    assert short[-4:] == ["3", "2 (B)", "", "8 missed (4 over B)"]
    assert cold[3:] == ["A", "0.001 / 0.002", "5 / 1", "100 / 100", "2", "0.2", "", ""]
    assert alone[3:5] == ["none", "1"]


def test_a_second_run_is_set_against_the_peers_first():
    row = {"contenders": {"rbfjax": {"cold": 4, "again": 1}, "A": {"cold": 3}, "B": {"skipped": "absent"}}}
    assert (speedups(row, "cold"), speedups(row, "again")) == ({"A": 0.75}, {"A": 3})


@pytest.mark.parametrize("area", scripts(results.ROOT / "experiments" / "benchmarks", "cases"))
def test_each_case_has_a_row_of_its_own(area):
    cases = import_module(f"experiments.benchmarks.{area}").cases()
    assert len({case.key for case in cases}) == len(cases) > 0
