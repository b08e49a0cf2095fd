from concurrent.futures import ThreadPoolExecutor

import jax
import joblib
import numpy as np
import optax
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import loguniform, randint
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import TimeSeriesSplit

import rbfjax
from rbfjax._runtime import tiling
from rbfjax.sweeps import programs, runner, settings
from rbfjax.sweeps.splits import make_splits

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (90, 3)) * [1, 1e3, 1e-3] + [0, 1.7e9, 0]
Y = 50 + 10 * (np.sin(2 * X[:, 0]) + (1e3 * X[:, 2]) ** 2) + RNG.normal(size=90)
SPLIT = np.arange(60), np.arange(60, 90)
GRID = {"n_centers": [4, 12], "spread": [1.0, 3.0], "ridge": [1e-3, 1.0]}


def standardized(values):
    return (values - values[:60].mean(axis=0)) / values[:60].std(axis=0)


def r2(predicted):
    return 1 - np.mean((np.array(predicted) - Y[60:]) ** 2) / Y.var()


@pytest.fixture(scope="module")
def result():
    return rbfjax.sweep(X, Y, GRID, folds=3, seeds=2)


def test_the_tables_hold_every_trial_and_rank_the_settings(result):
    assert len(result.table.drop_duplicates([*GRID, "fold", "seed"])) == len(result.table) == 48
    means = result.table.groupby(list(GRID))["score"].mean()
    assert result.best == dict(zip(GRID, means.idxmax(), strict=True))
    np.testing.assert_allclose(result.summary["score"], means.sort_values(ascending=False))
    assert "48 trials of 8 settings" in str(result)
    assert result.to_latex(3).count(r"\pm") == 3 and r"n\_centers" in result.to_latex()


def test_scores_equal_scikit_learn_on_the_fold_s_own_scales():
    table, z = rbfjax.sweep(X, Y, GRID, folds=[SPLIT]).table, standardized(X)
    centers = {m: rbfjax.centers.kmeans(jax.random.key(0), z[:60], m) for m in GRID["n_centers"]}
    for trial in table.itertuples():
        hidden = rbf_kernel(z, np.array(centers[trial.n_centers]), gamma=trial.spread**-2)
        predicted = Ridge(trial.ridge).fit(hidden[:60], Y[:60]).predict(hidden[60:])
        assert trial.score == pytest.approx(r2(predicted), abs=1e-5)
        assert trial.rmse == pytest.approx(np.sqrt(np.mean((predicted - Y[60:]) ** 2)), rel=1e-4)


def test_the_best_model_is_fitted_on_all_rows_and_can_be_saved(result, tmp_path):
    z, model = (X - X.mean(axis=0)) / X.std(axis=0), result.model
    hidden = rbf_kernel(z, model.network.centers, gamma=result.best["spread"] ** -2)
    assert len(model.network.centers) == result.best["n_centers"]
    np.testing.assert_allclose(
        model.predict(X), Ridge(result.best["ridge"]).fit(hidden, Y).predict(hidden), 1e-6
    )
    rbfjax.save(tmp_path / "best.rbf", model)
    np.testing.assert_array_equal(rbfjax.load(tmp_path / "best.rbf").predict(X), model.predict(X))


TRAINED = {"learning_rate": [0.01, 1e30, 0.001], "steps": [1, 2, 20], "n_centers": [4, 6], "ridge": 0.01}


def test_a_diverged_trial_is_never_chosen_and_the_others_equal_their_solo_fits():
    result, z, target = rbfjax.sweep(X, Y, TRAINED, folds=[SPLIT]), standardized(X), standardized(Y)
    assert result.table["diverged"].equals(result.table["learning_rate"] > 1)
    assert result.table["score"].isna().equals(result.table["diverged"])
    assert result.best["learning_rate"] < 1 and "diverged" in result.to_latex(None)

    assert result.model.network.basis.anchor is None

    start = rbfjax.init(jax.random.key(0), z[:60], target[:60], 4, ridge=0.01)
    for trial in result.table.query("n_centers == 4 and learning_rate == 0.01 and steps != 2").itertuples():
        fit = rbfjax.train(start, z[:60], target[:60], optax.adam(0.01), trial.steps, ridge=0.01)
        predicted = rbfjax.predict(fit.network, z[60:]) * Y[:60].std() + Y[:60].mean()
        assert trial.score == pytest.approx(r2(predicted), abs=1e-4)
        curve = result.curves[result.curves["trial"] == trial.Index]
        np.testing.assert_allclose(curve["loss"], np.array(fit.history)[curve["step"]], rtol=1e-3)

    with pytest.raises(ValueError, match="Every setting diverged"):
        rbfjax.sweep(X, Y, TRAINED | {"learning_rate": 1e30}, folds=[SPLIT])
    assert not jax.config.jax_enable_x64
    for plot in (rbfjax.plot.sweep_heat_map, rbfjax.plot.sweep_profile, rbfjax.plot.sweep_curves):
        assert plot(result).has_data()


def test_a_setting_whose_refit_diverges_gives_way_to_the_next(result, monkeypatch, tmp_path):
    refit, best = runner.Runner.refit, result.summary["setting"][0]
    monkeypatch.setattr(
        runner.Runner, "refit", lambda self, i, seed: None if i == best else refit(self, i, seed)
    )
    with pytest.warns(UserWarning, match="next best"):
        second = rbfjax.sweep(X, Y, GRID, folds=3, seeds=2, out=tmp_path)
    assert second.best == rbfjax.sweeps.read(tmp_path).best == result.summary.loc[1, list(GRID)].to_dict()


def test_numbers_compile_nothing_and_neither_does_the_number_of_rows_to_predict(result, compilations):
    rbfjax.sweep(
        X, Y, {"n_centers": [3, 7, 12], "spread": [0.7, 2], "ridge": [0.3, 3, 30]}, folds=3, random_state=4
    )
    assert not compilations or jax.default_backend() != "cpu"
    compilations.clear()
    many = np.tile(X, (3, 1))[:200]
    expected = result.model.predict(many)
    for n in range(201):
        np.testing.assert_allclose(result.model.predict(many[:n]), expected[:n], rtol=1e-10)
    assert len(compilations) <= 5


@pytest.mark.parametrize(
    ("y", "grid"),
    [
        (
            np.column_stack([Y, X[:, 0]]),
            {"bias": False, "linear": True, "spread": "largest", "kernel": "cubic"},
        ),
        (np.digitize(Y, [48, 56]).astype(str), {"layout": "feature", "neighbors": 3, "kernel": "matern52"}),
    ],
)
def test_a_small_search_compiles_no_fit_and_equals_the_compiled_one(y, grid, compilations, monkeypatch):
    grid |= {"n_centers": [1, 5, 12], "ridge": [1e-3, 1.0]}
    call = {"x": X, "y": y, "grid": grid, "folds": 4, "seeds": 2, "sample_weight": 1 + np.arange(90) % 3}
    monkeypatch.setattr(tiling, "NUMPY_TILE", 128)
    direct = rbfjax.sweep(**call)
    assert len(compilations) <= 1 or jax.default_backend() != "cpu"
    monkeypatch.setattr(runner, "on_cpu", lambda mesh: False)
    compiled = rbfjax.sweep(**call)
    pd.testing.assert_frame_equal(direct.table, compiled.table, atol=1e-5)
    np.testing.assert_allclose(direct.model.form_(X), compiled.model.form_(X), rtol=1e-4, atol=1e-5)


def test_more_centers_than_distinct_rows_are_solved_without_a_ridge():
    x = np.tile(X[:10], (6, 1))
    with pytest.warns(UserWarning, match="cannot place"):
        result = rbfjax.sweep(x, np.tile(Y[:10], 6), {"n_centers": 70, "ridge": 0}, groups=np.arange(60))
    np.testing.assert_allclose(result.model.predict(X[:10]), Y[:10], rtol=1e-6)


def test_the_result_is_the_same_in_any_precision_thread_or_worker(result):
    def in_a_worker(x, y, grid):
        return rbfjax.sweep(x, y, grid, folds=3, seeds=2, refit=False).table["score"]

    with jax.enable_x64(), ThreadPoolExecutor(1) as pool:
        found = [in_a_worker(X, Y, GRID), pool.submit(in_a_worker, X, Y, GRID).result()]
        assert jax.config.jax_enable_x64
    found += joblib.Parallel(2, timeout=600)([joblib.delayed(in_a_worker)(X, Y, GRID)])
    np.testing.assert_allclose(found, [result.table["score"]] * 3, atol=1e-6)


def test_spreads_too_narrow_for_the_product_are_fitted_by_differences():
    x = np.concatenate([RNG.normal(size=(45, 3)) * 1e-4 + side for side in (-1, 1)])
    y = 1e4 * (x[:, 0] - np.sign(x[:, 0]))
    grid = {"n_centers": 12, "ridge": 0.01, "precision": ["float32", "float64"]}
    single, double = rbfjax.sweep(x, y, grid, folds=[(SPLIT[0] + 15, np.r_[:15, 75:90])]).table["score"]
    assert single == pytest.approx(double, abs=1e-3) and single > 0.5


def test_halving_carries_the_best_third_on_and_repeats_no_trial(result, monkeypatch):
    ran, run = [], runner.Runner.run
    monkeypatch.setattr(runner.Runner, "run", lambda self, trials: ran.extend(trials) or run(self, trials))
    halved = rbfjax.sweep(X, Y, GRID, folds=3, seeds=2, search="halving")
    first, last = (rows.groupby("setting")["score"] for _, rows in halved.table.groupby("round"))
    assert (first.size().tolist(), last.size().tolist(), len(ran)) == ([2] * 8, [6] * 3, 16 + 12)
    assert set(last.groups) == set(first.mean().nlargest(3).index)
    assert halved.best == result.best and halved.best_score == pytest.approx(result.best_score)


def test_halving_gives_trained_settings_more_steps():
    grid = {"learning_rate": [0.001, 0.01, 0.03, 1e30], "n_centers": [4, 6], "steps": 30}
    halved = rbfjax.sweep(X, Y, grid, folds=[SPLIT], search="halving")
    assert halved.table.groupby(["round", "steps"]).size().to_dict() == {(0, 10): 8, (1, 30): 3}
    assert halved.curves.groupby("trial")["step"].max().tolist() == halved.table["steps"].tolist()


def test_classes_from_a_data_frame():
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 2] > 0, "up", "down")})
    labels = np.where(X[:, 2] < 0, "low", np.where(X[:, 0] > 0, "right", "left"))
    frame.loc[3, "a"] = np.nan
    result = rbfjax.sweep(frame, labels, {"n_centers": [1, 10]}, folds=3)
    assert (result.metric, result.best) == ("accuracy", {"n_centers": 10}) and result.best_score > 0.9
    shuffled = frame[["b", "a"]]
    probabilities = result.model.predict_proba(shuffled)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (result.model.classes_[probabilities.argmax(axis=1)] == result.model.predict(shuffled)).all()
    assert np.mean(result.model.predict(shuffled) == labels) > 0.95


def test_rows_of_weight_zero_count_for_nothing(result):
    x, y = np.concatenate([X, X[:9] * 5]), np.append(Y, np.full(9, 1e6))
    weighted = rbfjax.sweep(x, y, GRID, folds=3, seeds=2, sample_weight=np.arange(99) < 90)
    np.testing.assert_allclose(weighted.table["score"], result.table["score"], atol=1e-6)


def test_the_scores_do_not_depend_on_the_targets_units(result):
    huge = rbfjax.sweep(X, Y * 1e200, GRID, folds=3, seeds=2)
    np.testing.assert_allclose(huge.table["score"], result.table["score"], atol=1e-6)
    np.testing.assert_allclose(huge.table["rmse"], 1e200 * result.table["rmse"], rtol=1e-5)


def test_random_settings_are_seeded_and_distinct():
    grid = {"ridge": loguniform(1e-6, 1), "n_centers": randint(2, 9), "kernel": ["gaussian", "Thin-Plate"]}
    drawn = settings.expand(grid, 30, 0)
    assert drawn == settings.expand(grid, 30, 0) != settings.expand(grid, 30, 1)
    assert {point["kernel"] for point in drawn} == {"gaussian", "thin_plate"} and len(drawn) == 30
    assert (len(settings.expand(GRID, 5, 0)), len(settings.expand([GRID, GRID], 50, 0))) == (5, 8)


def test_only_structure_and_large_differences_in_size_make_programs():
    grid = {
        "n_centers": [8, 16, 500, 512],
        "ridge": [0.1, 1],
        "learning_rate": [0.1, 1],
        "optimizer": ["adam", "sgd"],
    }
    points = [settings.complete(point, False) for point in settings.expand(grid, None, 0)]
    planned = {
        (p.structure.optimizer, p.structure.n_centers)
        for p in programs.plan(points, 5, (500, 3), False, False)
    }
    assert planned == {("adam", 16), ("adam", 512), ("sgd", 16), ("sgd", 512)}


@given(st.lists(st.integers(0, 2), min_size=5, max_size=60), st.integers(2, 5))
def test_folds_part_the_rows_and_share_out_each_class(labels, k):
    labels = np.array(labels)
    splits = make_splits(k, None, labels, True, None, 0)
    assert sorted(np.concatenate([held for _, held in splits])) == list(range(len(labels)))
    assert all(sorted([*fitted, *held]) == list(range(len(labels))) for fitted, held in splits)
    assert np.ptp([np.bincount(labels[held], minlength=3) for _, held in splits], axis=0).max() <= 1


def test_tripled_answers_to_a_questionnaire_do_not_predict_coin_flips():
    rng = np.random.default_rng(0)
    x, y = np.tile(rng.integers(1, 6, (100, 12)), (3, 1)), np.tile(rng.integers(0, 2, 100), 3)
    assert rbfjax.sweep(x, y, {"n_centers": 80, "ridge": 1e-3}, refit=False).table["score"].mean() < 0.65


def test_a_share_or_a_splitter_gives_the_folds():
    [(fitted, held)] = make_splits(0.2, X, Y, False, None, 0)
    assert (len(fitted), len(held)) == (72, 18)
    assert all(
        fitted.max() < held.min() for fitted, held in make_splits(TimeSeriesSplit(), X, Y, False, None, 0)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"learning_rat": [1]}}, 'Did you mean "learning_rate"'),
        ({"grid": {"ridge": []}}, "no values"),
        ({"grid": {"ridge": [-1]}}, "ridge must be zero or positive"),
        ({"grid": {"n_centers": [2.5]}}, "whole number"),
        ({"grid": {"optimizer": "adamm"}}, "optimizer must be one of"),
        ({"grid": {"loss": "cross_entropy"}}, "needs classes"),
        ({"grid": {"ridge": loguniform(1, 2)}}, "n_settings"),
        ({"folds": 91}, "Use fewer folds"),
        ({"folds": [(SPLIT[0], SPLIT[0])]}, "no held-out row"),
        ({"groups": np.arange(90), "folds": [SPLIT]}, "groups cannot change"),
        ({"y": Y.astype(str)}, "90 classes in 90 rows"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"y": np.where(np.arange(90) == 4, np.nan, Y)}, "NaN at row 4"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        rbfjax.sweep(**{"x": X, "y": Y} | options)


def test_a_grid_too_large_to_hold_is_refused():
    with pytest.raises(MemoryError, match="n_settings"):
        rbfjax.sweep(X, Y, dict.fromkeys(["ridge", "spread", "n_centers", "steps"], range(1, 1000)))
