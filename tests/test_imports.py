"""Jobs that must not import what they do not use. Each runs in a process in which those imports fail."""

import subprocess
import sys

import numpy as np
import pandas as pd

import rbfjax
from rbfjax._runtime.precision import in_float64
from tests import catalog

ESTIMATORS = ["regressor", "count_regressor", "fine_regressor", "classifier", "binary_classifier"]


def run_without(libraries, script, folder):
    blocked = f"import sys; sys.modules.update(dict.fromkeys({libraries!r}))\n"
    finished = subprocess.run([sys.executable, "-c", blocked + script], cwd=folder, capture_output=True)
    assert finished.returncode == 0, finished.stderr.decode()


def by_jax(model, rows):
    return in_float64(lambda: model.pure_form()(model.encode(rows)))


def test_the_command_predicts_without_jax_or_scikit_learn(tmp_path):
    script = "from rbfjax.cli import main\n"
    for name in ESTIMATORS:
        model = catalog.fitted(name)
        rbfjax.save(tmp_path / f"{name}.rbf", model)
        catalog.MODELS[name][0].to_csv(tmp_path / f"{name}.csv", index=False)
        more = "--interval 0.9" if model.has_intervals else "--probabilities"
        script += f"assert not main('predict {name}.rbf {name}.csv --out {name}.tsv {more}'.split())\n"
    run_without(["jax", "sklearn"], script, tmp_path)
    for name in ESTIMATORS:
        model, rows = catalog.fitted(name), catalog.MODELS[name][0]
        written = pd.read_csv(tmp_path / f"{name}.tsv", sep="\t")
        outputs = written.prediction if model.has_intervals else written.filter(like="probability_")
        np.testing.assert_allclose(outputs, by_jax(model, rows), rtol=1e-5, atol=1e-7)
        if model.has_intervals:
            np.testing.assert_allclose(written.upper_90, model.predict_interval(rows, 0.9)[1], rtol=1e-9)


def test_a_loaded_estimator_predicts_many_rows_without_jax(tmp_path):
    model = catalog.fitted("fine_regressor")
    rows = catalog.PLANE.sample(9000, replace=True, random_state=0) + np.linspace(0, 1, 9000)[:, None]
    rbfjax.save(tmp_path / "model.rbf", model)
    rows.to_pickle(tmp_path / "rows")
    script = """
import numpy, pandas, rbfjax
numpy.save("outputs.npy", rbfjax.load("model.rbf").predict(pandas.read_pickle("rows")))
"""
    run_without(["jax"], script, tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "outputs.npy"), by_jax(model, rows), atol=1e-5)
    np.testing.assert_array_equal(np.load(tmp_path / "outputs.npy"), model.predict(rows))


def test_a_model_that_was_loaded_before_jax_is_a_pytree_after_it(tmp_path):
    rbfjax.save(tmp_path / "model.rbf", catalog.fitted("regressor_of_two"))
    script = """
import numpy, rbfjax
model, x = rbfjax.load("model.rbf"), numpy.ones((1, 3))
assert "jax" not in sys.modules
import jax
assert numpy.allclose(jax.jit(lambda form, x: form(x))(model.pure_form(), x), model.predict(x), rtol=1e-3)
"""
    run_without([], script, tmp_path)
