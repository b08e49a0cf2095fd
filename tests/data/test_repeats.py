import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbfjax.data import folds
from rbfjax.data.repeats import copy_groups, distinct, means
from rbfjax.estimators import RBFRegressor
from rbfjax.estimators.rows import arrange

seeds = st.integers(0, 2**16)
TABLES = {
    "measured": lambda rng: (rng.normal(size=(50, 3)), rng.normal(size=(50, 1))),
    "one column": lambda rng: (rng.normal(size=(50, 1)), rng.integers(0, 2, (50, 1))),
    "questionnaire": lambda rng: (rng.integers(1, 6, (80, 12)), rng.integers(0, 2, (80, 1))),
    "grid": lambda rng: (np.indices((7, 7)).reshape(2, -1).T, rng.normal(size=(49, 1))),
    "cells": lambda rng: (rng.integers(0, 2, (200, 5)), rng.integers(0, 2, (200, 1))),
}


@given(seeds, st.integers(1, 40), st.sampled_from([1.0, 1e300]))
def test_distinct_rows_are_those_of_a_dictionary(seed, n, unit):
    x = np.random.default_rng(seed).choice([-0.0, 0.0, 1.0, unit], (n, 3))
    seen = {}
    expected = [seen.setdefault(tuple(row), len(seen)) for row in x]
    first, sets = distinct(x)
    assert sets.tolist() == expected
    assert first.tolist() == [expected.index(number) for number in range(len(seen))]


def test_means_are_weighted_and_exact_where_rows_agree():
    found = means(np.array([0, 1, 0, 1, 0]), np.c_[[0.1, 1, 0.1, 5, 0.1]], np.array([1, 3, 1, 1, 1.0]))
    assert found.tolist() == [[0.1], [2.0]]


@pytest.mark.parametrize("kind", TABLES)
@given(seeds, st.integers(2, 10))
def test_a_table_written_several_times_has_the_folds_of_the_table(kind, seed, times):
    x, y = TABLES[kind](np.random.default_rng(seed))
    groups = copy_groups(np.tile(x, (times, 1)), np.tile(y, (times, 1)))
    assert sorted(np.bincount(groups)) == sorted(times * np.bincount(copy_groups(x, y)))
    once, often = (arrange(x, y, np.full(len(x), w), np.random.default_rng(0)) for w in (1.0, times))
    np.testing.assert_array_equal(once.source, often.source)
    np.testing.assert_array_equal(once.fold, often.fold)


@pytest.mark.parametrize("d", [1, 3])
def test_near_copies_with_uneven_weights_share_a_fold(d):
    rng = np.random.default_rng(0)
    x = np.repeat(rng.normal(size=(300, d)), 5, axis=0)
    y = np.repeat(rng.normal(0, 2, (300, 1)), 5, axis=0) + rng.normal(0, 0.01, (1500, 1))
    np.testing.assert_array_equal(copy_groups(x, y), np.arange(1500) // 5)
    rows = arrange(x, y, rng.integers(1, 9, 1500), rng)
    assert not np.ptp(rows.fold[rows.stand_in].reshape(300, 5), axis=1).any()


def test_noisy_observations_of_the_same_levels_are_held_out_one_by_one():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 40, 400)
    y = rng.normal(size=40)[level] + rng.normal(0, 0.2, 400)
    assert copy_groups(np.eye(40)[level], y).max() == 399


@given(seeds)
def test_a_users_groups_are_never_parted_whatever_the_order_of_the_rows(seed):
    rng = np.random.default_rng(seed)
    (x, y), groups, order = TABLES["cells"](rng), rng.integers(0, 20, 200), rng.permutation(200)
    rows, shuffled = (
        arrange(x[o], y[o], np.ones(200), np.random.default_rng(0), groups[o]) for o in (slice(None), order)
    )
    np.testing.assert_array_equal(rows.fold[rows.stand_in][order], shuffled.fold[shuffled.stand_in])
    for fold in (
        rows.fold[rows.stand_in],
        folds.hold_out(groups, None, 0.3, 0),
        folds.deal(groups, y[:, 0], 0),
    ):
        assert len(set(zip(groups, fold, strict=True))) == len(set(groups))


def test_heavy_rows_of_noise_are_not_learned_by_heart():
    x, y = TABLES["measured"](np.random.default_rng(0))
    assert RBFRegressor().fit(x, y[:, 0], np.full(50, 10)).validation_score_ < 0.3
