import itertools
import json
import subprocess
import sys

import jax
import numpy as np
import pytest
from scipy.signal import find_peaks

from experiments import learned_centers, nettalk, results, word_decoding, xor

CORPUS = [("cat", "k@t", ">1<"), ("at", "@t", "1<"), ("ax", "@X", "1<")]


def test_nettalk_windows_are_centered_and_stop_at_the_word():
    letters = nettalk.encode(CORPUS[:2], CORPUS)
    symbols = np.array(list(nettalk.SYMBOLS))[letters.x.reshape(5, 7, 29).argmax(axis=2)]
    assert ["".join(row) for row in symbols] == ["   cat ", "  cat  ", " cat   ", "   at  ", "  at   "]
    assert letters.y.shape == (5, 4 + 3) and (letters.y.sum(axis=1) == 2).all()
    assert letters.padded["sample_weight"].sum() == 5


def test_nettalk_decodes_only_to_pairs_seen_in_training():
    train, test = nettalk.encode(CORPUS[:1], CORPUS), nettalk.encode(CORPUS[1:], CORPUS)
    # Even perfect outputs cannot give "X", which training never showed; its stress is still right.
    scores = nettalk.score(lambda x: test.y, train, test)
    assert scores == {"word": 50, "letter": 75, "phoneme": 75, "stress": 100}


def test_decoding_by_word_finds_the_best_pattern_and_mends_a_doubtful_stress():
    patterns, rng = word_decoding.StressPatterns([">1<", "1<0", ">0>1"] * 5), np.random.default_rng(0)
    letters = [dict(zip("01<", rng.normal(size=3), strict=True)) for _ in range(3)]

    def total(word):
        evidence = sum(patterns.evidence(word[:i])[s] for i, s in enumerate(word + "."))
        return sum(map(dict.get, letters, word)) + word_decoding.DECODING["weight"] * evidence

    assert patterns.best(letters) == max(map("".join, itertools.product("01<", repeat=3)), key=total)

    corpus = [("aa", "@@", "10")] * 9
    train = nettalk.encode(corpus, corpus)
    outputs = np.tile([[1, 0.1, 0.9], [1, 0.45, 0.55]], (9, 1))
    assert nettalk.score(lambda x: outputs, train, train)["letter"] == 50
    assert nettalk.score(lambda x: outputs, train, train, word_decoding.by_word)["letter"] == 100


def test_two_gaussians_give_the_textbook_hidden_space():
    expected = np.exp(-np.array([[0, 2], [1, 1], [1, 1], [2, 0]]))
    np.testing.assert_allclose(xor.two_gaussians(xor.X), expected, rtol=1e-6)


def test_splits_are_disjoint_and_scaled_by_the_training_rows_alone():
    x = jax.numpy.arange(50.0)[:, None] ** 2
    data = learned_centers.split(jax.random.key(0), x, x)
    assert [len(rows[0]) for rows in data] == [30, 10, 10]
    assert len(np.unique(np.concatenate([rows[0] for rows in data]))) == 50
    assert (data.train[0].mean(), data.train[1].std()) == pytest.approx((0, 1), abs=1e-5)


def small_run(name, folder, *changes):
    """The numbers of an experiment that is run by its command, which must leave the project as it was."""
    kept = [results.RESULTS / f"{name}.json", *results.ROOT.glob("docs/*.md")]
    before = [path.read_bytes() for path in kept]
    command = [
        sys.executable,
        "-m",
        "experiments",
        name,
        "--out",
        folder,
        *(f"--set={one}" for one in changes),
    ]
    subprocess.run(command, cwd=results.ROOT, check=True)
    assert before == [path.read_bytes() for path in kept]
    assert all((folder / f"{name}.{suffix}").stat().st_size for suffix in ("pdf", "tex"))
    return json.loads((folder / f"{name}.json").read_text("utf-8"))["numbers"]


def test_xor_is_solved_by_two_gaussians_and_never_by_a_perceptron(tmp_path):
    solved = {name: one["percent_solved"] for name, one in small_run("xor", tmp_path, "seeds=6").items()}
    assert (solved["perceptron"], solved["2 fixed Gaussians"], solved["2 learned centers"]) == (0, 100, 100)


def test_learned_centers_beat_fixed_ones(tmp_path):
    changes = "seeds=2", "sizes=4,8", "data=digits", "steps=40", "mlp.steps=100", "picture.splits=2"
    errors = small_run("learned_centers", tmp_path, *changes)["digits"]
    assert np.less(errors["learned"], 0.7 * np.minimum(errors["k-means"], errors["random"])).all()


def test_sunspots_get_the_published_networks_and_a_cycle(tmp_path):
    numbers = small_run("sunspots", tmp_path, "seeds=1", "test_years=10")
    assert [one["model"] for one in numbers.values()] == ["NNAR(10,6)", "NNAR(9,5)"]
    for one in results.read("sunspots", tmp_path)["drawing"].values():
        peaks = find_peaks(one["mean"], prominence=np.ptp(one["mean"]) / 4)[0]
        assert len(peaks) >= 2 and all(9 <= gap <= 13 for gap in np.diff(peaks))


def test_committed_results_bear_out_their_claims():
    solved = {name: scores["percent_solved"] for name, scores in results.read("xor")["numbers"].items()}
    assert (solved["perceptron"], solved["2 fixed Gaussians"]) == (0, 100)
    for data, errors in results.read("learned_centers")["numbers"].items():
        better = np.less(errors["learned"], errors["k-means"])
        assert better.all() if data in ("digits", "concrete") else better[0]
    numbers = results.read("nettalk")["numbers"]
    for name, published in numbers["published"]["learned centers"].items():
        assert np.mean([draw[name] for draw in numbers["test"]["learned centers"]]) > published
    spots = results.read("weight_elimination")["numbers"]["sunspots"]
    tested = np.array([run["arv"][1:3] for run in spots["paper"]])
    assert (abs(tested.mean(axis=0) - spots["published"]["arv"][1:3]) < tested.std(axis=0, ddof=1)).all()
