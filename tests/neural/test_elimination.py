import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbfjax import mlp
from rbfjax.mlp import MLP
from rbfjax.neural import elimination_penalty, weight_elimination
from rbfjax.neural.weight_elimination import delete_dead

X = np.random.default_rng(0).uniform(-1, 1, (200, 3))
TRUTH = np.tanh(2 * X[:, 0] + X[:, 1]) - np.tanh(X[:, 0] - 2 * X[:, 1] + 0.5)
Y = TRUTH + 0.05 * np.random.default_rng(1).normal(size=200)


@pytest.fixture(scope="module")
def model():
    return weight_elimination(pd.DataFrame(X, columns=["a", "b", "noise"]), Y, 5)


def test_the_teachers_size_and_inputs_are_found(model):
    assert model.inputs == ["a", "b"]
    assert model.network.weights[0].shape == (3, 2)
    predicted = model.predict(X * [1, 1, 100])
    np.testing.assert_allclose(predicted, TRUTH, atol=0.1)
    np.testing.assert_allclose(model.training.loss, np.mean((predicted - Y) ** 2))


def test_the_record_matches_the_path_and_nothing_comes_back(model):
    for layer, weights in enumerate(model.path.weights):
        expected = np.zeros(weights.shape, bool)
        for stage, _, kind, place in model.deletions:
            if kind == "weight" and place[0] == layer:
                expected[stage:, *place[1:]] = True
        np.testing.assert_array_equal(weights == 0, expected)
    gone = [deletion for deletion in model.deletions if deletion.stage <= model.training.best_epoch]
    assert [deletion.place for deletion in gone if deletion.kind == "input"] == [(2,)]
    assert sum(deletion.kind == "unit" for deletion in gone) == 3


def test_a_goal_is_met_or_its_miss_is_told():
    assert weight_elimination(X, Y, 5, goal=0.01, n_starts=1).training.loss <= 0.01
    with pytest.warns(UserWarning, match="No stage reached"):
        weight_elimination(X, Y, 5, goal=1e-9, n_starts=1)


def test_a_constant_target_needs_no_unit():
    model = weight_elimination(X, np.full(200, 7.0), 5, n_starts=1)
    assert model.inputs == []
    assert (model.predict(X) == 7).all()


def test_the_penalty_is_weigends():
    network = MLP((np.array([[0.0, 2.0, 1e6]]),), (np.ones(3),), None, ("linear",))
    np.testing.assert_allclose(elimination_penalty(network, 2.0), 1.5, rtol=1e-6)


@jax.jit
def before_and_after(network):
    pruned = delete_dead(network, 0.0)
    return mlp.apply(network, X), mlp.apply(pruned, X), pruned.weights


@given(st.integers(0, 10_000))
def test_deleting_dead_units_keeps_the_function(seed):
    rng, shapes = np.random.default_rng(seed), [(3, 4), (4, 4), (4, 1)]
    weights = tuple(rng.normal(size=shape) * (rng.random(shape) < 0.4) for shape in shapes)
    biases = tuple(rng.normal(size=shape[1]) for shape in shapes)
    before, after, left = jax.device_get(
        before_and_after(MLP(weights, biases, None, ("sigmoid", "tanh", "linear")))
    )
    np.testing.assert_allclose(after, before, atol=1e-5)
    for layer in 0, 1:
        np.testing.assert_array_equal(left[layer].any(axis=0), left[layer + 1].any(axis=1))


def test_a_few_rows_of_noise_keep_no_input():
    rng = np.random.default_rng(1)
    for _ in range(4):
        assert weight_elimination(rng.uniform(-1, 1, (64, 2)), rng.normal(size=64), 3).inputs == []
