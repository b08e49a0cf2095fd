from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression

import rbfjax
from rbfjax import plot

NAMES = [r"$\oops{$", "_hidden", "plain"]
MODEL = SimpleNamespace(
    learning_curve_={"step": [0, 5, 10], "training": [1, 0.1, 0.001], "validation": [1, 0.3, 0.4]},
    feature_importances_=[0.2, 0.7, 0.1],
    feature_names_in_=NAMES,
)
X = np.random.default_rng(0).uniform(size=(40, 3))


def test_the_learning_curve_draws_each_error_at_its_steps():
    training, validation = plot.learning_curve(MODEL).lines
    assert (training.get_label(), list(training.get_xdata())) == ("training", [0, 5, 10])
    assert list(validation.get_ydata()) == [1, 0.3, 0.4]
    assert (
        len(plot.learning_curve(SimpleNamespace(history=[3, 2, np.nan], validation_history=None)).lines) == 1
    )


def test_the_confusion_matrix_agrees_with_scikit_learn():
    actual, predicted = np.random.default_rng(0).choice(["a", "b", "c"], (2, 50))
    ax = plot.confusion_matrix(actual, predicted)
    assert [int(text.get_text()) for text in ax.texts] == list(
        metrics.confusion_matrix(actual, predicted).flat
    )


def test_predictions_are_drawn_upward_on_equal_axes():
    ax = plot.predicted_against_actual([1.0, 2.0], [[10.0], [20.0]])
    assert sorted(ax.collections[0].get_offsets().tolist()) == [[1, 10], [2, 20]]
    assert ax.get_xlim() == ax.get_ylim()
    with pytest.raises(ValueError, match="shape"):
        plot.predicted_against_actual([1.0, 2.0], [1.0])


def test_relevance_is_ranked():
    ax = plot.relevance(MODEL, top=2)
    assert [bar.get_width() for bar in ax.patches] == [0.7, 0.2]
    assert ax.get_yticklabels()[0].get_text().strip() == "_hidden"


def test_the_overview_has_a_panel_for_each_target_and_takes_any_names(tmp_path):
    figure = plot.overview(MODEL, X[:, :2], X[:, 1:], targets=NAMES[:2])
    plot.save(figure, tmp_path / "fit.svg")
    assert len(figure.axes) == 4


def test_ellipses_lie_one_spread_from_the_centers():
    basis = rbfjax.make_basis(X[:3], np.array([[1.0, 2.0, 3.0]]), mask=[1, 1, 0])
    ax = plot.centers(
        rbfjax.Network(basis, np.ones(3)), pd.DataFrame(X, columns=list("abc")), columns=("c", 0)
    )
    ellipses = ax.collections[-1]
    np.testing.assert_allclose(ellipses.get_offsets(), X[:2, [2, 0]], rtol=1e-6)
    np.testing.assert_allclose([ellipses.get_widths(), ellipses.get_heights()], [[6, 6], [2, 2]], rtol=1e-6)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")


def test_regions_follow_the_classifier_with_other_inputs_at_their_median():
    def predict(x):
        assert (x[:, 1] == np.median(X[:, 1])).all()
        return np.where(x[:, 2] > 0.5, "up", "down")

    model = SimpleNamespace(classes_=["down", "up"], predict=predict)
    image = plot.decision_surface(model, X, np.where(X[:, 2] > 0.5, "up", "down"), columns=(0, 2)).images[0]
    assert image.origin == "lower"
    assert (image.get_array()[0] == 0).all() and (image.get_array()[-1] == 1).all()


def test_contours_span_a_regressors_predictions():
    levels = plot.decision_surface(LinearRegression().fit(X, 10 * X[:, 0]), X).collections[0].levels
    assert -2 < levels[0] <= 0 and 10 <= levels[-1] < 12


def test_a_surface_needs_two_columns_of_numbers():
    with pytest.raises(ValueError, match=r"numeric columns \['a'\]"):
        plot.decision_surface(MODEL, pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}))


def test_what_cannot_be_drawn_is_named():
    with pytest.raises(ValueError, match="y has shape"):
        plot.decision_surface(MODEL, X[:5], X[:, 0])
    with pytest.raises(ValueError, match="does not rank its inputs"):
        plot.relevance(LinearRegression())


def test_a_swept_regressor_gets_contours_although_it_has_the_attribute_for_classes():
    model = SimpleNamespace(classes_=None, predict=lambda rows: rows[:, 0])
    assert plot.decision_surface(model, X).collections[0].levels[-1] >= 1
