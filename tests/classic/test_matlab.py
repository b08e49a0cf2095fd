import warnings

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from experiments.problems import DEMO_X, DEMO_Y
from rbfjax.classic import newgrnn, newpnn, newrb, newrbe, radbas
from rbfjax.classic.matlab import conventions

WAVE = np.linspace(0, 1, 30)
# The spread at which MATLAB's unit is exp(−r² / 2).
UNIT_NORMAL = np.sqrt(2 * np.log(2))
ignore_spread = pytest.mark.filterwarnings("ignore:spread=")


def units(x, centers, spread):
    return 0.5 ** (cdist(x, centers, "sqeuclidean") / spread**2)


def brute_newrb(x, y, spread, size):
    """Orthogonalize every candidate and refit at each step."""
    phi = units(x, x, spread)
    left, chosen, errors = phi.copy(), [], [y.var(axis=0).mean()]
    for _ in range(size):
        with np.errstate(all="ignore"):
            ratios = (left.T @ y) ** 2 / np.outer((left**2).sum(0), (y**2).sum(0))
        merit = (np.nan_to_num(ratios) ** 2).sum(1)
        merit[chosen] = -1
        chosen.append(merit.argmax())
        best = left[:, chosen[-1]].copy()
        left -= np.outer(best, best @ left / (best @ best))
        a = np.column_stack([phi[:, chosen], np.ones(len(x))])
        errors.append(np.mean((a @ np.linalg.lstsq(a, y)[0] - y) ** 2))
    return chosen, errors


def test_a_unit_is_one_half_at_its_spread():
    model = newrbe([0.0, 3.0], [1.0, 2.0], spread=3)
    assert 3 / np.exp(model.network.basis.log_spreads.item()) == pytest.approx(0.8326, abs=1e-4)
    assert radbas(0.8326) == pytest.approx(0.5, abs=1e-4)
    assert jax.grad(radbas)(1.0) == pytest.approx(-2 / np.e)
    assert radbas(np.uint8(16)) < 1e-100


@ignore_spread
@pytest.mark.parametrize(
    ("spread", "indices", "last"),
    [(1, [0, 1, 2, 3, 20, 4], 0.00046188007), (0.01, [0, 5, 4, 1, 10, 6, 9, 15, 11, 3, 16], 0.017666143)],
)
def test_the_21_point_example(spread, indices, last):
    model = newrb(DEMO_X, DEMO_Y, 0.02, spread)
    assert model.indices.tolist() == indices
    assert model.errors[0] == pytest.approx(0.176192, abs=1e-6)  # As MATLAB prints it.
    assert model.errors[-1] == pytest.approx(last, rel=1e-6)
    np.testing.assert_array_equal(model.centers.ravel(), DEMO_X[indices])


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), outputs=st.integers(1, 2), spread=st.floats(0.7, 6))
def test_newrb_equals_brute_force(seed, outputs, spread):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(30, 2)), 1 + rng.normal(size=(30, outputs)) * [1, 50][:outputs]
    model, (chosen, errors) = newrb(x, y, 0, spread, 12), brute_newrb(x, y, spread, 12)
    assert model.indices.tolist() == chosen
    np.testing.assert_allclose(model.errors, errors, rtol=1e-6)


def test_goal_zero_takes_every_point_and_any_other_at_least_two():
    x = np.linspace(-1.5, 1.5, 301)
    model = newrb(x, x**2 - 2)
    assert len(model.centers) == len(model.errors) - 1 == 301
    assert model.errors[0] == pytest.approx(0.456005, abs=1e-6)
    assert model.errors[50] < 1e-14
    assert len(newrb(DEMO_X, DEMO_Y, goal=10).centers) == 2


def test_division_gives_matlabs_published_basic_solutions():
    np.testing.assert_allclose(conventions.divide(np.array([[2.0, 1]]), np.ones((1, 1))).ravel(), [0.5, 0])
    a = np.array([[108.0, 67, 38, 86, 70], [137, 96, 52, 122, 85], [109, 84, 44, 106, 65]])
    np.testing.assert_allclose(
        conventions.divide(a, np.c_[[5.0, 3, 5]]).ravel(), [0.044, 0, 0, -0.0097, 0], atol=5e-5
    )


def test_newrbe_is_basic_without_a_tie_and_of_least_norm_with_one():
    rng = np.random.default_rng(0)
    x, y, new = rng.normal(size=(12, 2)), rng.normal(size=12), rng.normal(size=(5, 2))
    a = np.column_stack([units(x, x, 1), np.ones(12)])
    kept = scipy.linalg.qr(a, pivoting=True)[2][:12]
    expected = np.column_stack([units(new, x, 1), np.ones(5)])[:, kept] @ np.linalg.solve(a[:, kept], y)
    np.testing.assert_allclose(newrbe(x, y).predict(new), expected, rtol=1e-8)
    assert newrbe([1, 2, 3], [2, 4.1, 5.9]).predict(1.5) == pytest.approx(2.7808052)
    np.testing.assert_allclose(newrbe([1, 2, 3], [7, 7, 7]).predict([1.5, 40]), 7, rtol=1e-12)


@pytest.mark.parametrize("design", [newrbe, newgrnn, lambda x, y, s: newrb(x, y, 1e-6, s)])
@pytest.mark.parametrize(("spread", "word"), [(8.3, "wide"), (83, "wide"), (8e-4, "narrow")])
def test_a_misfit_spread_is_named(design, spread, word):
    with pytest.warns(UserWarning, match=f"too {word}.*try") as caught:
        design(WAVE, np.sin(6 * WAVE), spread)
    assert caught[0].filename == __file__


def test_an_ill_conditioned_but_accurate_fit_is_not_warned_of():
    with warnings.catch_warnings(action="error"):
        model = newrbe(WAVE, np.sin(6 * WAVE), 0.8326)
    np.testing.assert_allclose(model.predict(WAVE[:-1] + 0.01), np.sin(6 * WAVE[:-1] + 0.06), atol=1e-5)


def test_repeated_inputs_get_one_center():
    with pytest.warns(UserWarning, match="Rows 1 and 2"):
        assert newrbe([0, 1, 1, 2, 3], [0, 1, 3, 4, 9]).predict(1) == pytest.approx(2)
    with pytest.warns(UserWarning, match="only 3 distinct"):
        model = newrb([0, 1, 2] * 10, [1, 5, 2] * 10, max_neurons=10)
    np.testing.assert_allclose(model.predict([0, 1, 2]), [1, 5, 2])


@ignore_spread
@pytest.mark.parametrize(
    ("sigma", "query", "expected"),
    [(1, 0, 15.035986), (0.1, 6, 30), (0.1, 100, 30), (0.001, 0.4, 10), (0.001, 0.5, 15), (1e6, 0, 20)],
)
def test_newgrnn_smooths_and_survives_underflow(sigma, query, expected):
    assert newgrnn([0, 1, 2], [10, 20, 30], sigma * UNIT_NORMAL).predict(query) == pytest.approx(expected)


def test_newgrnn_equals_its_definition():
    rng = np.random.default_rng(0)
    x, y, w, new = (
        rng.normal(size=(300, 6)),
        rng.normal(size=(300, 2)),
        rng.random(300),
        rng.normal(size=(30, 6)),
    )
    phi = units(new, x, 1.5) * w
    expected = phi @ y / phi.sum(1, keepdims=True)
    np.testing.assert_allclose(newgrnn(x, y, 1.5, sample_weight=w).predict(new), expected, atol=1e-12)


def test_newpnn_priors_and_far_queries():
    x, y = [0] * 9 + [1], ["a"] * 9 + ["b"]
    for priors, expected in [("observed", 0.9), ("equal", 0.5), ({"b": 3, "a": 1}, 0.25)]:
        model = newpnn(x, y, UNIT_NORMAL, priors=priors)
        np.testing.assert_allclose(model.predict_proba(0.5), [[expected, 1 - expected]])
        assert model.predict(100).tolist() == ["b"]
    with pytest.raises(ValueError, match="each of the classes"):
        newpnn(x, y, priors={"a": 1})


def test_newpnn_takes_labels_or_indicators():
    x, y = [[0, 0], [1, 1], [0, 3], [1, 4], [3, 1], [4, 1], [4, 3]], np.array([1, 1, 2, 2, 3, 3, 3])
    assert newpnn(x, y).predict([[1, 4], [0, 1], [5, 2]]).tolist() == [2, 1, 3]
    assert newpnn(x, np.eye(3)[y - 1]).predict([[1, 4], [0, 1], [5, 2]]).tolist() == [1, 0, 2]


@pytest.mark.parametrize("design", [newrbe, newgrnn, newrb])
def test_distances_are_raw_unless_rescaled(design):
    x = np.random.default_rng(0).random((30, 2))
    y, factors = np.sin(3 * x).sum(1), np.array([1e-3, 1e4])
    with pytest.warns(UserWarning) as caught:
        design(x * factors, y)
    assert any("rescale=True" in str(warning.message) for warning in caught)
    scaled = design(x * factors, y, rescale=True).predict(x / 2 * factors)
    np.testing.assert_allclose(scaled, design(x, y, rescale=True).predict(x / 2), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: newrb(DEMO_X[None], DEMO_Y[None]), "Rows are samples"),
        (lambda: newrbe(np.ones((2, 9)), np.ones((1, 9))), "Rows are samples"),
        (lambda: newgrnn(WAVE, WAVE, 0), "spread must be positive"),
        (lambda: newpnn(WAVE, WAVE > 0.5, -1), "spread must be positive"),
        (lambda: newrb(WAVE, WAVE, goal=-1), "goal"),
        (lambda: newrb(WAVE, WAVE, max_neurons=0), "max_neurons"),
        (lambda: newpnn([0, 1], pd.Series(["a", None])), "missing|row 1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("design", [newrbe, newrb])
def test_a_job_too_big_is_refused_before_it_allocates(design):
    with pytest.raises(MemoryError, match="GB"):
        design(np.arange(500_000), np.zeros(500_000))
