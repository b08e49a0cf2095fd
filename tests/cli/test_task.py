import numpy as np
import pandas as pd
import pytest

from rbfjax.cli import scores
from rbfjax.cli.task import read_task

ROWS = 60
STEPS = np.arange(ROWS)


@pytest.fixture
def read(tmp_path):
    def read(columns, **options):
        pd.DataFrame(columns | {"x": STEPS, "y": np.sin(STEPS)} | columns).to_csv(
            tmp_path / "data.csv", index=False
        )
        return read_task(tmp_path / "data.csv", options.pop("targets", ["y"]), **options)

    return read


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("y", "task", "classification"),
    [
        (STEPS / 7, "auto", False),
        (STEPS, "auto", False),
        (STEPS % 3 / 2, "auto", False),
        (STEPS * 0 + 7, "auto", False),
        (STEPS % 2, "auto", True),
        (STEPS % 10, "auto", True),
        (np.where(STEPS % 2, "yes", "no"), "auto", True),
        (STEPS % 2, "regression", False),
        (STEPS % 15, "classification", True),
    ],
)
def test_the_task_follows_the_target_unless_given(read, y, task, classification):
    found = read({"y": y}, task=task)
    assert found.classification is classification
    assert str(found).startswith("Classification" if classification else "Regression")
    np.testing.assert_array_equal(found.y, y)


def test_rows_without_a_target_are_left_out_and_reported(read):
    with pytest.warns(UserWarning, match="2 of 60 rows have no target.*line 5"):
        task = read({"y": np.where(np.isin(STEPS, [3, 9]), np.nan, STEPS)})
    np.testing.assert_array_equal(task.x["x"], task.y)
    assert len(task.y) == 58


@pytest.mark.parametrize(
    "column",
    [
        {"customer_id": 7 * STEPS},
        {"OrderID": STEPS},
        {"": STEPS},
        {"__index_level_0__": STEPS},
        {"name": [f"item {step}" for step in STEPS]},
        {"id": [f"A{step}" if step % 9 == 0 else step for step in STEPS]},
    ],
)
def test_identifiers_are_left_out_and_reported(read, column):
    with pytest.warns(UserWarning, match="identifier"):
        assert list(read(column).x) == ["x"]


@pytest.mark.filterwarnings("error")
def test_measurements_and_kept_columns_are_not_identifiers(read):
    columns = {"humid": STEPS, "index": STEPS + 0.5, "store_id": STEPS % 4, "id": STEPS}
    assert list(read(columns, keep=["id"]).x) == [*columns, "x"]


def test_a_rare_spelling_joins_the_usual_one_but_short_codes_do_not(read):
    cities, genes = ["BERN", "Bern.", *["Bern", "Basel"] * 29], ["aa", *["AA"] * 59]
    with pytest.warns(UserWarning, match='"BERN" as "Bern"'):
        x = read({"city": cities, "gene": genes}).x
    assert (set(x["city"]), set(x["gene"])) == ({"Bern", "Basel"}, {"aa", "AA"})


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "labels",
    [("01", "02"), ("+1", "-1"), ("1.0", "0.0"), ("1.1", "1.10"), ("NA", "EU"), ("1" * 19, "1" * 18 + "2")],
)
def test_classes_are_predicted_as_they_are_written(read, labels):
    assert set(map(str, read({"y": labels * 30}, task="classification").y)) == set(labels)


def test_one_class_may_be_written_with_and_without_a_point(read):
    assert set(read({"y": ["1", "1.0", "0"] * 20}).y) == {0, 1}


def test_options_name_columns(read):
    task = read(
        {"a": STEPS, "b": STEPS, "zip": STEPS % 3, "w": STEPS}, drop=["a,B"], text=["zip"], weight="w"
    )
    assert task.notes["inputs"] == {"x": "number", "zip": "text"}
    np.testing.assert_array_equal(task.sample_weight, STEPS)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"price": STEPS}, {"targets": ["prise"]}, 'Did you mean "price"'),
        ({"y": [*STEPS[1:], "6O"]}, {}, 'line 61: column "y" holds "6O"'),
        ({"y": [f"item {step}" for step in STEPS]}, {}, "neither classes nor numbers"),
        ({"y": "same"}, {}, "two classes"),
        ({"y": np.nan}, {}, "at least 2 rows"),
        ({"w": 1 - STEPS}, {"weight": "w"}, "line 4.*negative"),
        ({}, {"drop": ["x"]}, "no column left"),
    ],
)
def test_tasks_that_make_no_sense_are_refused(read, columns, options, message):
    with pytest.raises(ValueError, match=message):
        read(columns, **options)


def test_copies_of_a_row_are_held_out_together(read):
    task = read({"x": STEPS // 3, "y": np.sin(STEPS // 3)})
    fitted, held = scores.split(task, 0.25, seed=0)
    assert len(held) == 15
    assert not set(task.y[fitted]) & set(task.y[held])


def test_rows_without_weight_are_not_held_out(read):
    assert (scores.split(read({"w": STEPS % 2}, weight="w"), 0.5, seed=0)[1] % 2).all()


def test_a_model_worse_than_a_constant_is_called_so(read):
    task = read({})
    with pytest.warns(UserWarning, match="worse than a constant"):
        scores.describe(task, scores.HeldOutRows(STEPS, -task.y, ""), None)


def test_scores_agree_with_scikit_learn(read):
    from sklearn import metrics

    task = read({"w": STEPS + 1}, weight="w")
    rows, predicted = STEPS[::2], 0.5 * task.y[::2]
    pair, weight = (task.y[rows], predicted), task.sample_weight[rows]
    line = scores.describe(task, scores.HeldOutRows(rows, predicted, ""), None)[1]
    assert f"{metrics.r2_score(*pair, sample_weight=weight):.3f}" in line
    assert f"{metrics.root_mean_squared_error(*pair, sample_weight=weight):.4g}" in line
