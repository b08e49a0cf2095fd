"""Scores and intervals describe rows that the user has not seen, and odd tables get the right answer."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score

import rbfjax
from rbfjax.data.clumps import near_copies
from rbfjax.data.encoding import Encoder
from rbfjax.estimators import RBFClassifier, RBFRegressor


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def coverage(model, x, y):
    lower, upper = model.predict_interval(x)
    return np.mean((lower <= y) & (y <= upper))


def test_equal_weights_change_nothing(rng):
    x, y = rng.normal(size=(50, 3)), rng.normal(size=50)
    plain, heavy = (RBFRegressor().fit(x, y, weight) for weight in (None, np.full(50, 10)))
    assert heavy.validation_score_ == plain.validation_score_ < 0.2


@pytest.mark.parametrize(("d", "jitter"), [(1, 0), (3, 0), (3, 0.01)])
def test_copies_and_near_copies_share_a_fold(rng, d, jitter):
    x = rng.uniform(-2, 2, (1300, d))
    y = np.sin(x[:, 0]) + 2 * rng.normal(size=1300)
    copies = np.repeat(x[:300], 5, axis=0) + jitter * rng.normal(size=(1500, d))
    model = RBFRegressor().fit(copies, np.repeat(y[:300], 5) + 0.01 * rng.normal(size=1500))
    assert coverage(model, x[300:], y[300:]) == pytest.approx(0.95, abs=0.035)


@pytest.mark.parametrize("named", [True, False])
def test_the_score_and_the_intervals_hold_for_new_patients(rng, named):
    patient = np.repeat(np.arange(200), 10)
    x = np.column_stack([rng.normal(size=(200, 4))[patient], rng.uniform(size=2000)])
    x += named * 0.3 * rng.normal(size=x.shape)
    y = rng.normal(size=200)[patient] + 0.1 * rng.normal(size=2000)
    model = RBFRegressor().fit(x[:600], y[:600], groups=patient[:600].astype(str) if named else None)
    assert model.validation_score_ < 0.2
    assert coverage(model, x[600:], y[600:]) > 0.87


def test_grids_and_tight_classes_are_no_near_copies(rng):
    grid = np.stack(np.meshgrid(np.arange(20.0), np.arange(20.0), [0, 1]), axis=-1).reshape(-1, 3)
    labels = np.arange(600) % 30
    blobs = rng.normal(size=(30, 4))[labels] + 0.01 * rng.normal(size=(600, 4))
    assert near_copies(blobs, np.eye(30)[labels]) is None
    x = rng.normal(size=(500, 2))
    assert near_copies(x, x[:, :1]) is None
    found = near_copies(grid, grid[:, :1])
    assert found is None or np.bincount(found).max() == 2
    uneven = np.repeat(np.arange(9.0), 2)[:17] + np.tile([0, 0.01], 9)[:17]
    speeds = np.stack(np.meshgrid(uneven, np.arange(14.0)), axis=-1).reshape(-1, 2)
    assert near_copies(speeds[:200], speeds[:200, 1:]) is None


@pytest.mark.parametrize(
    ("groups", "message"), [([1, 2], "one label for each"), ([1, None, 2], "row 1"), ([1] * 3, "only one")]
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(ValueError, match=message):
        RBFRegressor().fit([[1], [2], [3]], [1, 2, 3], groups=groups)


def test_a_random_walk_is_judged_on_its_latest_rows(rng):
    frame, covered, scores = pd.DataFrame({"when": pd.date_range("2020", periods=500)}), [], []
    for _ in range(4):
        y = rng.normal(size=500).cumsum()
        model = RBFRegressor(n_members=2, fine_layer=False).fit(frame[:400], y[:400])
        covered.append(coverage(model, frame[400:], y[400:]))
        scores.append(model.latest_score_)
    assert np.mean(covered) > 0.88
    assert np.median(scores) < 0.2
    assert f"{model.latest_score_:.3f}" in str(model)


def test_row_numbers_of_a_sorted_table_are_ignored_under_any_name(rng):
    frame, y = pd.DataFrame({"case": np.arange(200), "size": rng.normal(size=200)}), np.repeat([0, 1], 100)
    for x in frame, frame.to_numpy():
        with pytest.warns(UserWarning, match="Ignoring"):
            assert RBFClassifier().fit(x[::2], y[::2]).validation_score_ < 0.65
    with pytest.warns(UserWarning, match="case"):
        Encoder.fit(frame, np.sort(rng.normal(size=200)))
    for lawful in frame.case**2, frame.case + rng.normal(size=200):
        assert not Encoder.fit(frame, lawful.to_numpy()).ignored


@pytest.mark.parametrize("n", [5, 11])
def test_a_few_noisy_rows_of_a_line_give_nearly_the_line(rng, n):
    x, new = np.linspace(0, 1, n)[:, None], rng.uniform(size=(200, 1))
    models = (RBFRegressor().fit(x, 3 * x[:, 0] + 0.5 * rng.normal(size=n)) for _ in range(3))
    assert np.median([model.score(new, 3 * new[:, 0]) for model in models]) > 0.8


def test_a_saved_model_holds_no_row(rng, tmp_path):
    x = rng.normal(size=(400, 3))
    rbfjax.save(tmp_path / "model.rbf", RBFRegressor().fit(x, rng.normal(size=400)))
    model = rbfjax.load(tmp_path / "model.rbf")
    kept = np.vstack([model.centers_, model.form_.stages[0].inverse(model.landmarks_)])
    assert cdist(kept, x).min() > 1e-3
    assert not hasattr(model, "validation_predictions_")


@pytest.mark.parametrize(("levels", "rows"), [(1000, 10), (3000, 3)])
def test_many_levels_do_as_well_as_their_means(rng, levels, rows):
    code = np.tile(np.arange(levels), rows + 1)
    frame = pd.DataFrame({"postcode": [f"p{c}" for c in code], "size": rng.normal(size=len(code))})
    y = rng.normal(size=levels)[code] + frame["size"].to_numpy() + 0.3 * rng.normal(size=len(code))
    model = RBFRegressor(n_members=2).fit(frame[levels:], y[levels:])
    best = 1 - 0.09 * (1 + 1 / rows) / 2.09
    assert model.score(frame[:levels], y[:levels]) > best - 0.015
    assert best - 0.05 < model.validation_score_ < best + 0.01
    assert model.unseen_categories(frame[:1].assign(postcode="new")) == {"postcode": ["new"]}


def test_levels_that_mean_nothing_gain_nothing(rng):
    frame = pd.DataFrame({"code": [f"c{c}" for c in rng.integers(0, 400, 2000)]})
    model, y = RBFRegressor(), rng.normal(size=2000)
    assert model.fit(frame[:1500], y[:1500]).validation_score_ < 0.02
    assert r2_score(y[1500:], model.predict(frame[1500:])) > -0.03


def test_rare_positives_are_ranked_as_by_logistic_regression(rng):
    x = rng.normal(size=(24_000, 10))
    y = rng.random(24_000) < expit(x @ rng.normal(0, 0.7, 10) - 7)
    models = (model.fit(x[:4000], y[:4000]) for model in (RBFClassifier(), LogisticRegression()))
    ours, theirs = (roc_auc_score(y[4000:], model.predict_proba(x[4000:])[:, 1]) for model in models)
    assert ours > theirs - 0.01


def test_many_gaussian_classes_are_told_apart_as_by_logistic_regression(rng, tmp_path):
    y = np.tile(np.arange(16), 100)
    x = rng.normal(size=(16, 5))[y] + 0.6 * rng.normal(size=(1600, 5))
    ours, theirs = (m.fit(x[:240], y[:240]) for m in (RBFClassifier(fine_layer=False), LogisticRegression()))
    assert ours.score(x[240:], y[240:]) > theirs.score(x[240:], y[240:]) - 0.015
    rbfjax.save(tmp_path / "model.rbf", ours)
    np.testing.assert_array_equal(rbfjax.load(tmp_path / "model.rbf").predict_proba(x), ours.predict_proba(x))


def test_a_far_value_in_an_idle_column_changes_little(rng):
    x = rng.normal(size=(500, 3))
    model = RBFRegressor().fit(x, 2 * x[:, 0] + np.sin(2 * x[:, 1]) + 0.3 * rng.normal(size=500))
    for far in -1e5, 1e5:
        assert abs(model.predict(x * [1, 1, 0] + [0, 0, far]) - model.predict(x * [1, 1, 0])).mean() < 0.3


def test_a_skewed_amount_is_never_predicted_below_zero(rng):
    x = rng.normal(size=(2500, 4))
    model = RBFRegressor().fit(x[:500], np.exp(x[:500, 0] + x[:500, 1] + 0.5 * rng.normal(size=500)))
    assert model.predict(3 * x).min() > 0
    assert model.predict_interval(x)[0].min() >= 0


def test_relevance_of_a_wide_table_takes_one_pass(rng, monkeypatch):
    x = rng.normal(size=(200, 300))
    model = RBFRegressor(n_members=1, steps=3).fit(x, 5 * x[:, 7])
    monkeypatch.setattr(model, "_outputs", None)
    assert "Most relevant: x7" in str(model)
