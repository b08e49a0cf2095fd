"""Each law, crossed with the one list of all models."""

import pickle
import re
from collections import Counter
from functools import cached_property, partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import rbfjax
from rbfjax import classic, estimators, interpolate, neural
from rbfjax.fitted import TableModel
from rbfjax.wrapped import as_fitted
from tests import catalog

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OF_ROWS = [name for name, (rows, _) in catalog.MODELS.items() if rows is not None]
NAMED = [name for name in OF_ROWS if isinstance(catalog.MODELS[name][0], pd.DataFrame)]
OF_SIGNALS = ["moving_window", "narx"]


@pytest.mark.parametrize("name", catalog.MODELS)
def test_loaded_equals_saved_and_prints_the_same(name, tmp_path):
    model = catalog.fitted(name)
    rbfjax.save(tmp_path / "model.rbf", model)
    loaded, expected = rbfjax.load(tmp_path / "model.rbf"), catalog.answers(name, model)
    for copy in loaded, pickle.loads(pickle.dumps(loaded)):
        np.testing.assert_equal(catalog.answers(name, copy), expected)
    assert "object at 0x" not in str(model)
    assert str(loaded) == str(jax.device_get(model) if name in BARE else model)
    # An attribute that is not declared would be lost in silence.
    lost = set(getattr(model, "__dict__", ())) - set(getattr(loaded, "__dict__", ()))
    lost -= {"validation_predictions_"}  # A file says nothing of single rows.
    assert all(isinstance(getattr(type(model), field, None), cached_property) for field in lost), lost


BARE = ["network", "rotated_network", "fit", "mlp", "marquardt_fit", "interpolant"]


def in_units_of_the_form(name, model, rows):
    """What the pure form must give, from the model's own methods."""
    if name == "interpolant":
        return np.asarray(model(rows))
    if name == "newsom":
        return np.exp(-(((rows.to_numpy()[:, None] - model.centers) / model.scales) ** 2).sum(axis=2))
    if name == "perceptron":
        return rows.to_numpy() @ model.weights + model.bias
    if model.labels() is None:
        return model.predict(rows)
    return model.predict_proba(rows) if model.has_probabilities() else model.decision_function(rows)


@pytest.mark.parametrize("name", [name for name in OF_ROWS if name not in OF_SIGNALS])
def test_the_pure_form_equals_predict_under_jit_vmap_and_grad(name):
    rows, model = catalog.MODELS[name][0], catalog.fitted(name)
    model = model if name == "interpolant" else as_fitted(model)
    expected = in_units_of_the_form(name, model, rows)
    x = model.encode(rows) if isinstance(model, TableModel) else np.asarray(rows)
    link = partial(jax.nn.softmax, axis=-1) if name == "patternnet" else np.asarray
    close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5 * np.abs(expected).max())
    direction, step = np.random.default_rng(0).normal(size=x.shape), 1e-5
    with jax.enable_x64():
        form = model if name == "interpolant" else model.pure_form()

        def both(form, row):
            outputs, pull = jax.vjp(form, row)
            return outputs, pull(jax.numpy.ones_like(outputs).at[(0,) * outputs.ndim].set(2))[0]

        outputs, slopes = jax.jit(jax.vmap(both, (None, 0)))(form, x)
        compiled = jax.jit(form)
        close(link(outputs), expected)
        close(link(compiled(x)), expected)
        change = np.reshape(compiled(x + step * direction) - compiled(x - step * direction), (len(x), -1))
        close(np.sum(slopes * direction, axis=1), (change.sum(axis=1) + change[:, 0]) / (2 * step), rtol=1e-2)


@pytest.mark.parametrize("name", OF_SIGNALS)
def test_the_pure_form_of_a_process_equals_predict_under_jit_vmap_and_grad(name):
    model, u = catalog.fitted(name), catalog.NEW.to_numpy()
    measured = (catalog.SIGNAL[:2],) * (name == "narx")
    with jax.enable_x64():
        form = model.pure_form()
        outputs = np.ravel(jax.jit(form)(u, *measured))
        total = jax.value_and_grad(lambda u, form: form(u, *measured).sum())
        sums, slopes = jax.jit(jax.vmap(total, (0, None)))(np.stack([u, u + 1e-6]), form)
        sums, slopes = np.asarray(sums), np.asarray(slopes)
    np.testing.assert_allclose(outputs, model.predict(u, *measured)[-len(outputs) :], rtol=1e-9)
    np.testing.assert_allclose(
        [outputs.sum(), slopes[0].sum()], [sums[0], np.diff(sums)[0] / 1e-6], rtol=1e-3
    )


@pytest.mark.parametrize("name", NAMED)
def test_columns_match_by_name(name):
    rows, model = catalog.MODELS[name][0], catalog.fitted(name)
    predict = partial(model.predict, y=catalog.SIGNAL[:2]) if name == "narx" else model.predict
    assert (list(model.feature_names_in_), model.n_features_in_) == (list(rows), rows.shape[1])
    np.testing.assert_array_equal(predict(rows.iloc[:, ::-1].assign(spare=1)), predict(rows))
    with pytest.raises(ValueError, match=r"lacks.*\bb\b"):
        predict(rows.drop(columns="b"))


SECONDS = np.arange(60.0)[:, None] * 3
WAVE = np.sin(SECONDS[:, 0] / 20)
ON_TIMES = {
    "regressor": lambda t: estimators.RBFRegressor(4, n_members=2, steps=10).fit(t, WAVE),
    "grnn": lambda t: estimators.GRNN(5.0).fit(t, WAVE),
    "swept": lambda t: rbfjax.sweep(t, WAVE, {"n_centers": 5, "ridge": 0.1}, folds=2).model,
    "newgrnn": lambda t: classic.newgrnn(t, WAVE, 5.0),
    "two_stage": lambda t: classic.two_stage(t, WAVE, 6, overlap=1),
    "newff": lambda t: neural.newff(t, WAVE, 3, **catalog.QUICK),
    "interpolator": lambda t: interpolate.RBFInterpolator(t, WAVE, kernel="linear"),
    "rescaled": lambda t: interpolate.RBFInterpolator(t, WAVE, kernel="linear", rescale=True),
}


@pytest.mark.parametrize("name", ON_TIMES)
def test_the_pure_form_is_right_on_unix_times_in_float32(name):
    model, new = ON_TIMES[name](1.7e9 + SECONDS), 1.7e9 + SECONDS[::7] + 1.3
    form, close = (
        model.pure_form(),
        partial(np.testing.assert_allclose, desired=model.predict(new), atol=1e-3),
    )
    assert np.ptp(model.predict(new)) > 0.5
    close(form(new))
    close(jax.jit(lambda f: f(new))(form))
    if isinstance(model, TableModel):
        close(jax.jit(lambda f, x: f(x))(form, model.encode(new)))
        np.testing.assert_array_equal(model.encoder_.transform(new), new)
    with jax.enable_x64():
        close(jax.jit(form)(new))
    close(model.predict(new))


def test_no_two_classes_share_a_name():
    sources = [path.read_text(encoding="utf-8") for path in Path(rbfjax.__file__).parent.rglob("*.py")]
    counts = Counter(name for source in sources for name in re.findall(r"^class (\w+)", source, re.MULTILINE))
    assert len(counts) > 50
    assert [name for name, count in counts.items() if count > 1] == []


def test_narrow_units_on_an_ordinary_column_leave_it_as_it_is():
    x = np.linspace(0, 1000, 60)[:, None]
    model = estimators.GRNN(0.1).fit(x, WAVE)
    np.testing.assert_array_equal(model.encode(x), x)
    np.testing.assert_allclose(model.pure_form()(x), WAVE, atol=1e-5)
