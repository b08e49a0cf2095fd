"""Sums that skip far units, against the same functions over all units."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rbfjax
from rbfjax import local_sums, losses, reach
from rbfjax.ridge import solve_weights


def dense(network):
    return dataclasses.replace(network, basis=dataclasses.replace(network.basis, distances="exact"))


def example(seed, d=2, kernel="gaussian", rotated=True, rows=4500, spread=0.03):
    rng = np.random.default_rng(seed)
    x, spreads = rng.random((rows, d)) ** 2, spread * np.exp(rng.normal(0, 0.5, 70))
    mask = np.arange(70) != 5
    basis = rbfjax.make_basis(x[:70], spreads, kernel, rotated=rotated, mask=mask, distances="local")
    if rotated:
        basis = dataclasses.replace(basis, shear=jnp.asarray(2 * rng.normal(size=(70, d, d))))
    network = rbfjax.Network(basis, jnp.asarray(rng.normal(size=(70, 2))), jnp.ones(2))
    return network, jnp.asarray(x), jnp.asarray(np.sin(5 * x[:, [0, -1]]))


def assert_same(found, expected, share):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=share * np.abs(theirs).max())


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.sampled_from([0.003, 0.03, 3.0]))
def test_outputs_are_those_of_all_units(seed, spread):
    network, x, _ = example(seed, spread=spread)
    assert_same(network(x), dense(network)(x), 1e-5)


@pytest.mark.parametrize(("d", "kernel", "rotated"), [(3, "gaussian", True), (1, "wendland", False)])
def test_gradients_and_solves_are_those_of_all_units(d, kernel, rotated):
    with jax.enable_x64():
        network, x, y = example(0, d, kernel, rotated)
        weight, slopes = x[:, 0] + 0.1, jax.jit(jax.grad(losses.mse, argnums=(0, 1)))
        assert_same(slopes(network, x, y, weight), slopes(dense(network), x, y, weight), 1e-10)
        solved = (
            solve_weights(n.basis, x, y, sample_weight=weight, linear=True) for n in (network, dense(network))
        )
        assert_same(*solved, 1e-7)


def test_training_takes_the_same_course():
    _, x, y = example(1, rows=600)
    start = rbfjax.init(jax.random.key(0), x, y, centers=x[:20], spread=0.2, distances="local")
    local, whole = (rbfjax.train(n, x, y, optax.adam(0.01), 5) for n in (start, dense(start)))
    assert local.network.basis.distances == "local"
    np.testing.assert_allclose(local.history, whole.history, rtol=1e-2)


def test_a_row_of_nan_spoils_no_other_and_wide_kernels_are_refused():
    network, x, _ = example(0)
    found = network(x.at[7].set(np.nan))
    assert np.isnan(found[7]).all()
    assert_same(np.delete(found, 7, axis=0), np.delete(network(x), 7, axis=0), 1e-5)
    with pytest.raises(ValueError, match="dies away"):
        example(0, kernel="multiquadric")[0](x)


def test_every_transformation_gives_what_it_gives_over_all_units():
    def transformed(network, x):
        def outputs(centers, x):
            return dataclasses.replace(network, basis=dataclasses.replace(network.basis, centers=centers))(x)

        slopes = jax.grad(lambda centers, x: jnp.sum(outputs(centers, x) ** 2))
        centers, moves = network.centers, jnp.stack([network.centers, 1 - network.centers])
        forward = jax.vmap(lambda move: jax.jvp(slopes, (centers, x), (move, x))[1])(moves)
        return forward, jax.grad(lambda x: jnp.sum(slopes(centers, x) ** 2))(x)

    with jax.enable_x64():
        network, x, _ = example(2, d=1, rotated=False, rows=300)
        assert_same(*(jax.jit(transformed)(n, x) for n in (network, dense(network))), 1e-10)


def test_the_default_skips_units_only_where_few_reach_a_row(monkeypatch):
    for name, value in {"_FEWEST_UNITS": 70, "_FEWEST_ROWS": 3001, "_FEWEST_PAIRS": 0}.items():
        monkeypatch.setattr(local_sums, name, value)

    @jax.jit
    def skips(basis, x):
        return local_sums.where_it_pays(lambda: True, lambda: False, basis, x)

    @jax.jit
    def solved(basis, x, y):
        return jax.value_and_grad(lambda y: solve_weights(basis, x, y, 1.0).weights.sum())(y)

    x = np.random.default_rng(0).random((3001, 1))
    narrow, wide = (rbfjax.make_basis(x[:70], spread) for spread in (0.001, 0.1))
    assert skips(narrow, x) and not skips(wide, x)
    assert "cond" not in str(skips.trace(narrow, x[:3000]).jaxpr)
    assert_same(solved(narrow, x, x), solved(dataclasses.replace(narrow, distances="exact"), x, x), 1e-4)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.sampled_from([0.003, 0.03]))
def test_no_unit_above_rounding_error_is_skipped(seed, spread):
    network, x, _ = example(seed, spread=spread)
    rows, words = map(np.asarray, jax.jit(reach.Neighbors.of)(network.basis, x))
    listed = np.unpackbits(words.view(np.uint8), axis=2, bitorder="little")[..., :70]
    largest = np.asarray(dense(network).basis(x))[rows].max(axis=2)
    assert (largest[listed == 0] < 1.2e-7).all() and listed.mean() < 0.8
