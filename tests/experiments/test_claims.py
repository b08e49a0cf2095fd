import jax
import numpy as np
import pytest

from experiments import learned_centers, nettalk, results, xor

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


def test_two_gaussians_give_the_textbook_hidden_space():
    expected = np.exp(-np.array([[0, 2], [1, 1], [1, 1], [2, 0]]))
    np.testing.assert_allclose(xor.two_gaussians(xor.X), expected, rtol=1e-6)


def test_splits_are_disjoint_and_scaled_by_the_training_rows_alone():
    x = jax.numpy.arange(50.0)[:, None] ** 2
    data = learned_centers.split(jax.random.key(0), x, x)
    assert [len(rows[0]) for rows in data] == [30, 10, 10]
    assert len(np.unique(np.concatenate([rows[0] for rows in data]))) == 50
    assert (data.train[0].mean(), data.train[1].std()) == pytest.approx((0, 1), abs=1e-5)


def test_committed_results_bear_out_their_claims():
    solved = {name: scores["percent_solved"] for name, scores in results.read("xor")["numbers"].items()}
    assert (solved["perceptron"], solved["2 fixed Gaussians"]) == (0, 100)
    for errors in results.read("learned_centers")["numbers"].values():
        assert np.less(errors["learned"], errors["k-means"]).all()
    numbers = results.read("nettalk")["numbers"]
    for name, published in numbers["published"]["learned centers"].items():
        assert np.mean([draw[name] for draw in numbers["test"]["learned centers"]]) > published
