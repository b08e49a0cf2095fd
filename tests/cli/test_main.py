import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import rbfjax
from rbfjax import mlp
from rbfjax.cli import COMMANDS, main, output
from rbfjax.cli.startup import Deferred


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from rbfjax.cli import main; assert main(['--help']) == main(['fit', '--help']) == 0;"
        "sys.exit(sorted({'jax', 'numpy', 'pandas', 'rich'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert all(command in done.stdout for command in COMMANDS)


@pytest.mark.parametrize(
    "use", ["from slow import value", "from slow.part import value", "value = slow.value"]
)
def test_a_deferred_module_loads_when_it_is_used_and_not_before(tmp_path, monkeypatch, use):
    (tmp_path / "slow").mkdir()
    for name in ("__init__.py", "part.py"):
        (tmp_path / "slow" / name).write_text("value = 7")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "slow", Deferred("slow"))
    names = {}
    exec("import slow", names)
    assert isinstance(sys.modules["slow"], Deferred)
    exec(use, names)
    assert names["value"] == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit absent.csv --target y --out new.rbf", "absent.csv: No such file"),
        ("fit typo.csv --target y --out new.rbf", 'typo.csv, line 4: column "x" holds "3,O"'),
        ("fit shifted.csv --target y --out new.rbf", "the header has 2 names, but line 2 has 3"),
        ("fit header.csv --target y --out new.rbf", "no rows"),
        ("fit good.csv --target y --out good.csv", "also an input"),
        ("fit good.csv --target y --out link.csv", "also an input"),
        ("fit good.csv --target y --out a.png --plot a.png", "also another output"),
        ("fit good.csv --target y --out good.csv/new.rbf", "cannot be written"),
        ("fit good.csv --target y --out new.rbf --plot fit.doc", "kind of image"),
        ("fit good.csv --target y --out new.rbf --method magic", 'no method "magic"'),
        ("fit good.csv --target y --out new.rbf --set size=3", 'no setting "size"'),
        ("fit good.csv --target y --out new.rbf --set n_centers=-3", "n_centers"),
        ("predict net.rbf good.csv --out net.rbf", "also an input"),
        ("predict net.rbf good.csv --input x --out new.xlsx", "workbook"),
        ("predict good.csv net.rbf --out new.csv", "not an rbfjax model file"),
        ("predict net.rbf good.csv --out new.csv", "takes 1 input"),
        ("predict net.rbf good.csv --input x --interval 0.9", "does not apply"),
        ("predict net.rbf good.csv --input x --interval 150", "0.95 or 95"),
        ("inspect good.csv", "not an rbfjax model file"),
    ],
)
def test_an_error_is_one_message_and_changes_no_file(folder, capsys, arguments, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(arguments.split()) == 1
    errors = capsys.readouterr().err
    assert errors.count("Error: ") == 1 and "Traceback" not in errors
    assert message in errors.splitlines()[-1]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.csv").write_text("x,y\n0,0.5\n1,1.5\n2,0.1\n")
    (tmp_path / "typo.csv").write_text("x;y\n1,5;0,5\n2;1\n3,O;2\n")
    (tmp_path / "shifted.csv").write_text("x,y\n1,2,3\n4,5,6\n")
    (tmp_path / "header.csv").write_text("x,y\n")
    (tmp_path / "link.csv").hardlink_to(tmp_path / "good.csv")
    with jax.enable_x64():
        rbfjax.save("net.rbf", rbfjax.Network(rbfjax.make_basis(np.ones((1, 1))), np.array([2.0])))
    return tmp_path


def test_a_bare_network_predicts_in_its_own_precision(folder):
    assert main(["predict", "net.rbf", "good.csv", "--input", "x", "--out", "out.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], 2 * np.exp([-1, 0, -1]), rtol=1e-14)


def test_a_bare_perceptron_and_a_complex_interpolant_predict(folder):
    x = np.array([[0.0], [1.0], [2.0]])
    layers = mlp.init(jax.random.key(0), (1, 3, 2))
    for model, expected in [
        (layers, mlp.apply(layers, x)),
        (rbfjax.interpolate.RBFInterpolator(x, np.array([1, 2j, 3])), [[1, 0], [0, 2], [3, 0]]),
    ]:
        rbfjax.save("other.rbf", model)
        assert main(["predict", "other.rbf", "good.csv", "--input", "x", "--out", "out.csv"]) == 0
        np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, 2:], expected, atol=1e-6)


def test_a_bare_network_is_inspected(folder, capsys):
    assert main(["inspect", "net.rbf", "--centers", "centers.csv"]) == 0
    assert "gaussian" in capsys.readouterr().out
    assert (folder / "centers.csv").read_text() == "x0\n1.0\n"


def test_a_mistake_in_the_options_has_its_own_status(capsys):
    assert main(["fit", "data.csv"]) == 2
    assert "--target" in capsys.readouterr().err


def test_control_characters_never_reach_the_terminal(capsys):
    output.say("a\x1b[2Jb\nc")
    assert capsys.readouterr().out == "a [2Jb\nc\n"
