import sys
from types import SimpleNamespace
from urllib.error import URLError

import pytest
import typer

from experiments import datasets, results, settings
from experiments.__main__ import reproduce
from experiments.discovery import choose, scripts


@pytest.fixture
def toy(monkeypatch):
    module = SimpleNamespace(error=1.0)
    module.run = lambda: results.Result({}, [0], {"error": module.error})
    monkeypatch.setitem(sys.modules, "experiments.toy", module)
    return module


def test_check_fails_on_a_changed_number_and_writes_nothing(toy, tmp_path):
    assert reproduce("toy", True, tmp_path) == (False, "no committed result to compare with")
    reproduce("toy", False, tmp_path)
    assert reproduce("toy", True, tmp_path)[0]
    toy.error = 2.0
    well, outcome = reproduce("toy", True, tmp_path)
    assert not well and "numbers/error: 2.0, committed 1.0" in outcome
    assert results.read("toy", tmp_path)["numbers"] == {"error": 1.0}


@pytest.mark.parametrize(
    ("load", "remedy"),
    [
        (datasets.nettalk, "RBFJAX_DATA"),
        (datasets.faces, "RBFJAX_DATA"),
        (lambda: datasets.require("no_such_peer"), "[peers]"),
    ],
)
def test_missing_data_or_peer_keeps_the_committed_result(toy, tmp_path, monkeypatch, load, remedy):
    monkeypatch.setenv("RBFJAX_DATA", str(tmp_path))
    reproduce("toy", False, tmp_path)
    before = (tmp_path / "toy.json").read_bytes()
    toy.run = load
    well, outcome = reproduce("toy", False, tmp_path)
    assert well and outcome.startswith("skipped") and remedy in outcome
    assert (tmp_path / "toy.json").read_bytes() == before


@pytest.mark.filterwarnings("ignore:Retry downloading")
@pytest.mark.parametrize("load", [datasets.nettalk, datasets.faces])
def test_a_failed_download_names_the_way_out(load, tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise URLError("offline")

    monkeypatch.delenv("RBFJAX_DATA", raising=False)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    monkeypatch.setattr("pooch.retrieve", offline)
    monkeypatch.setattr("sklearn.datasets._base.urlretrieve", offline)
    with pytest.raises(results.Unavailable, match="Set RBFJAX_DATA"):
        load()


def test_nettalk_drops_the_notice_broken_rows_and_repeated_words(tmp_path, monkeypatch):
    rows = ["A notice of four", "", "cat\tk@t\t>1<\t0", "dog\tdcg\t0\t", "cat\tkat\t>1<\t1", "be\tbi\t>1\t0"]
    (tmp_path / "nettalk.data").write_text("\n".join(rows))
    monkeypatch.setenv("RBFJAX_DATA", str(tmp_path))
    assert datasets.nettalk() == [("cat", "k@t", ">1<"), ("be", "bi", ">1")]


def test_package_data_has_its_published_extent():
    years, numbers = datasets.sunspot_numbers()
    assert (years[0], years[-1], numbers[0]) == (1700, 2008, 5)
    years, lynx = datasets.r_series("datasets", "lynx")
    assert (years[0], len(lynx), lynx[0]) == (1821, 114, 269)
    assert datasets.terrain().shape == (344, 403)


def test_scripts_are_found_without_being_imported(tmp_path):
    (tmp_path / "claim.py").write_text("import no_such_module\ndef run(): ...")
    (tmp_path / "helper.py").write_text("def load(): ...")
    assert scripts(tmp_path, "run") == ["claim"]
    with pytest.raises(typer.BadParameter, match="Choose from: claim"):
        choose(["helper"], ["claim"])


def test_a_changed_setting_reaches_what_is_derived_from_it_and_nothing_else():
    from experiments import compressing, xor

    with settings.loaded("xor", {"seeds": 3, "axis": [0.0, 1.0], "trials": "perceptron"}) as changed:
        assert (changed.SEEDS, changed.GRID.shape, list(changed.TRIALS)) == (
            [0, 1, 2],
            (4, 2),
            ["perceptron"],
        )
    with settings.loaded("autoassociative", {"components": 2}) as changed:
        assert changed.compare.__globals__["COMPONENTS"] == (2,)
    assert sys.modules["experiments.xor"] is xor and sys.modules["experiments.compressing"] is compressing
    assert len(xor.SEEDS) == 100


@pytest.mark.parametrize(
    ("change", "message"), [("seed", "It has: .*seeds"), ("mlp.step", "no setting mlp.step")]
)
def test_a_wrong_setting_is_named(change, message):
    with pytest.raises(ValueError, match=message), settings.loaded("learned_centers", {change: 1}):
        pass


def test_a_failing_experiment_is_reported_and_writes_nothing(toy, tmp_path):
    toy.run = lambda: 1 / 0
    well, outcome = reproduce("toy", False, tmp_path)
    assert not well and "ZeroDivisionError" in outcome
    assert not list(tmp_path.iterdir())
