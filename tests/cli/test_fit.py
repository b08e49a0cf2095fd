"""`fit`, and then `predict` and `inspect` on what it saved."""

import contextlib
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rbfjax
from rbfjax.cli import main
from rbfjax.cli.methods import METHODS, find_method

QUICK = "--set n_centers=8 --set n_members=2 --set steps=30"


def run(command):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        assert main(command.split()) == 0, err.getvalue()
    out.flush()
    return out.buffer.getvalue().decode(), err.getvalue()


def table(command):
    return pd.read_csv(io.StringIO(run(command)[0]), dtype={"id": str})


def score(printed, row):
    return float(next(line for line in printed.splitlines() if row in line)[29:].split()[1])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": [f"{index:04}" for index in range(200)], "a": rng.uniform(-2, 2, 200)})
    frame["site"] = rng.choice(["north", "south"], 200)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 200), "D")
    frame["y"] = frame["a"] ** 2 + (frame["site"] == "north") + rng.normal(0, 0.1, 200)
    frame["size"] = np.where(frame["y"] > 1.5, "large", "small")
    frame.loc[7, "a"] = frame.loc[9, "y"] = np.nan
    with contextlib.chdir(tmp_path_factory.mktemp("commands")):
        frame.to_csv("data.csv", index=False)
        frame[["a", "y", "size"]].dropna().to_csv("plain.csv", index=False)
        yield frame


@pytest.fixture(scope="module")
def regression(data):
    return run(f"fit data.csv --target y --drop size --out y.rbf --plot y.png {QUICK}")


def test_fit_says_what_it_chose_and_beats_its_baselines(regression):
    printed, notes = regression
    assert 'Regression of "y" from 3 inputs, on 199 rows' in printed
    assert score(printed, "this model") > 0.9 > 0.3 > score(printed, "linear model")
    assert abs(score(printed, "the mean")) < 0.05
    assert '"id" looks like an identifier' in notes and "line 11" in notes
    assert Path("y.png").read_bytes().startswith(b"\x89PNG")


def test_predict_keeps_the_rows_and_equals_the_loaded_model(data, regression):
    result = table("predict y.rbf data.csv --interval 0.95 --interval 50")
    assert list(result) == [*data, "prediction", "lower_95", "upper_95", "lower_50", "upper_50"]
    assert result["id"].tolist() == data["id"].tolist()
    np.testing.assert_allclose(result["prediction"], rbfjax.load("y.rbf").predict(data), rtol=1e-12)
    assert (np.diff(result[["lower_95", "lower_50", "prediction", "upper_50", "upper_95"]]) > 0).all()


def test_a_file_saved_another_way_gives_the_same_predictions(data, regression):
    other = data[["day", "a"]].assign(site=data["site"].str.title()).rename(columns=str.upper)
    other.to_csv("other.csv", sep=";", decimal=",", date_format="%d.%m.%Y", encoding="utf-8-sig", index=False)
    expected = table("predict y.rbf data.csv")["prediction"]
    np.testing.assert_array_equal(table("predict y.rbf other.csv")["prediction"], expected)


def test_a_new_process_predicts_the_same_bytes(regression):
    command = "predict y.rbf data.csv --interval 0.9"
    done = subprocess.run([sys.executable, "-m", "rbfjax", *command.split()], capture_output=True, check=True)
    assert done.stdout.decode() == run(command)[0]


def test_unseen_categories_are_reported_and_no_rows_give_no_rows(data, regression):
    data[:1].assign(site="east").to_csv("new.csv", index=False)
    assert '"site" (east)' in run("predict y.rbf new.csv")[1]
    data[:0].to_csv("new.csv", index=False)
    assert table("predict y.rbf new.csv --interval 0.9").shape == (0, 9)


def test_an_ambiguous_date_is_read_in_the_stated_order(data, regression, capsys):
    row = data[:1].assign(day=pd.Timestamp("2024-02-03"))
    row.to_csv("new.csv", index=False, date_format="%d/%m/%Y")
    expected = rbfjax.load("y.rbf").predict(row)
    np.testing.assert_allclose(table("--day-first predict y.rbf new.csv")["prediction"], expected, rtol=1e-12)
    assert main(["predict", "y.rbf", "new.csv"]) == 1
    assert "--day-first" in capsys.readouterr().err


def test_inspect_repeats_the_score_and_writes_the_centers(regression):
    printed, _ = run("inspect y.rbf --centers centers.csv")
    assert "RBFRegressor" in printed and "site (text)" in printed
    assert score(printed, "this model") == score(regression[0], "this model")
    written = pd.read_csv("centers.csv", parse_dates=["day"])
    written["day"] = (written["day"] - pd.Timestamp(0)) / pd.Timedelta(days=1)
    np.testing.assert_allclose(written, rbfjax.load("y.rbf").centers_)


def test_classification_gives_labels_and_probabilities(data):
    printed, _ = run(f"fit data.csv --target size --drop y --out size.rbf --holdout 0.3 {QUICK}")
    assert "Classification into 2 classes" in printed and "on 60 rows (set aside" in printed
    assert score(printed, "this model") > 0.85 > score(printed, "commonest class")
    result = table("predict size.rbf data.csv --probabilities")
    np.testing.assert_allclose(result["probability_large"] + result["probability_small"], 1)
    assert ((result["prediction"] == "large") == (result["probability_large"] > 0.5)).all()


def test_several_targets_get_a_column_each(data):
    run(f"fit plain.csv --target y,a --out both.rbf {QUICK}")
    result = table("predict both.rbf plain.csv --interval 0.9")
    assert list(result)[3:] == [
        f"{kind}_{name}" for kind in ("prediction", "lower_90", "upper_90") for name in "ya"
    ]
    means = result.groupby("size")[["y", "prediction_y"]].mean()
    np.testing.assert_allclose(means["prediction_y"], means["y"], atol=0.3)


def test_a_model_from_python_reads_each_column_as_it_was_fitted(data):
    x = data[["id", "a"]].assign(north=data["site"] == "north", code=pd.Categorical(data.index % 2))
    with pytest.warns(UserWarning, match="id"):
        model = rbfjax.estimators.RBFRegressor(8, n_members=2, steps=30).fit(
            x.assign(id="row " + x["id"]), data["y"].fillna(0)
        )
    rbfjax.save("python.rbf", model)
    x.drop(columns="id").to_csv("new.csv", index=False)
    np.testing.assert_allclose(
        table("predict python.rbf new.csv")["prediction"], model.predict(x), rtol=1e-12
    )


def test_another_method_is_scored_on_rows_set_aside_and_predicts_by_name(data):
    printed, _ = run("fit plain.csv --target y --drop size --method newgrnn --set spread=0.2 --out grnn.rbf")
    assert "set aside" in printed and score(printed, "this model") > 0.6
    plain = pd.read_csv("plain.csv")
    expected = rbfjax.classic.newgrnn(plain[["a"]], plain["y"], spread=0.2).predict(plain[["a"]])
    np.testing.assert_allclose(table("predict grnn.rbf plain.csv")["prediction"], expected, rtol=1e-9)


def test_every_method_can_be_found():
    for name, method in METHODS.items():
        assert all(callable(find_method(name, bool(index))) for index, path in enumerate(method) if path)


@pytest.mark.parametrize("options", ["", "--holdout 0.3"])
def test_groups_are_held_out_whole_and_row_numbers_are_left_out(tmp_path, options):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(300), 3)
    frame = pd.DataFrame({"case": range(900), "patient": patient, "a": rng.normal(size=300)[patient]})
    frame.assign(y=np.where(patient < 150, "ill", "well")).to_csv(tmp_path / "visits.csv", index=False)
    printed, notes = run(f"fit {tmp_path}/visits.csv --target y --group patient {options} {QUICK}")
    assert "from 1 input" in printed
    assert '"case" numbers rows' in notes
    assert score(printed, "this model") < 0.65
