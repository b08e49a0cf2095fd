import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import rbfjax
from rbfjax.estimators import RBFClassifier


@pytest.fixture(scope="module")
def rings():
    """Inputs, labels, the true probabilities of "outer", and a model of the first 1,000 rows."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 3))
    chance = expit(4 * (np.hypot(x[:, 0], x[:, 1]) - 1.2))
    y = np.where(rng.random(3000) < chance, "outer", "inner")
    return x[1000:], y[1000:], chance[1000:], RBFClassifier().fit(x[:1000], y[:1000])


def test_probabilities_are_nearly_the_true_ones(rings):
    x, y, chance, model = rings
    probabilities = model.predict_proba(x)
    assert model.classes_.tolist() == ["inner", "outer"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert log_loss(y, probabilities) < 1.08 * log_loss(y, chance)
    assert model.validation_score_ == pytest.approx(model.score(x, y), abs=0.03)
    assert model.validation_predictions_.shape == (1000, 2)


def test_gradients_are_those_of_the_probabilities(rings):
    x, model = rings[0][:5], rings[3]
    step = np.array([0, 1e-5, 0])
    expected = (model.predict_proba(x + step) - model.predict_proba(x - step)) / 2e-5
    np.testing.assert_allclose(model.input_gradients(x)[:, 1], expected, atol=1e-6)


def test_far_rows_and_no_rows(rings):
    np.testing.assert_allclose(rings[3].predict_proba([[1e6, -1e6, 0]]).sum(), 1)
    assert rings[3].predict(np.empty((0, 3))).shape == (0,)


def test_saving_keeps_the_labels(rings, tmp_path):
    rbfjax.save(tmp_path / "model.rbf", rings[3])
    assert rbfjax.load(tmp_path / "model.rbf").predict([[0, 0, 0], [2, 2, 0]]).tolist() == ["inner", "outer"]


def test_replicated_cells_get_their_own_proportions():
    cells, chances = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0.1, 0.8, 0.7, 0.3])
    y = (np.arange(100) < 100 * chances[:, None]).ravel()
    model = RBFClassifier().fit(np.repeat(cells, 100, axis=0), y)
    np.testing.assert_allclose(model.predict_proba(cells)[:, 1], chances, atol=0.05)


def test_the_four_rows_of_xor():
    x = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert RBFClassifier().fit(x, [0, 1, 1, 0]).predict(x).tolist() == [0, 1, 1, 0]


def test_a_class_with_one_row_keeps_its_column():
    x = np.arange(41.0)[:, None]
    model = RBFClassifier(n_members=2, steps=3).fit(x, ["a"] * 20 + ["b"] * 20 + ["c"])
    assert model.predict_proba(x).shape == (41, 3)
    assert model.predict([[3], [28]]).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("y", "message"), [(np.arange(60), "regression"), (np.array(["a", None] * 30), "missing labels")]
)
def test_labels_that_are_not_classes(y, message):
    with pytest.raises(ValueError, match=message):
        RBFClassifier().fit(np.arange(60)[:, None], y)
