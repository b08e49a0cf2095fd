"""Learned centers need far fewer units than random or k-means ones, on real data.

python -m experiments learned_centers    # about a minute

Each seed splits the rows 60/20/20. The validation rows choose the overlap and ridge of the fixed networks and
the stopping step of the trained ones; the test rows are only scored.
"""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

import rbfjax
from experiments import datasets
from experiments.results import Result, Tolerance, fingerprint
from rbfjax import centers, losses, mlp, spreads
from rbfjax.network import Network
from rbfjax.ridge import solve_weights
from rbfjax.sweeps import map_trials
from rbfjax.training import minimize

SEEDS = range(5)
SIZES = (4, 8, 16, 32, 64)
OVERLAPS = (1.0, 2.0, 4.0, 8.0)
RIDGES = (1e-4, 1e-2)
STEPS = 150
LEARNING_RATE = 0.1
MLP_STEPS = 1000
MLP_LEARNING_RATE = 0.02
MLP_DECAY = 0.05
PICTURE: dict[str, Any] = {
    "inputs": ["long", "lat"],
    "target": "depth",
    "n_centers": 8,
    "steps": 150,
    "ridge": 0.01,
}

Rows = tuple[Array, Array]


class Split(NamedTuple):
    train: Rows
    validation: Rows
    test: Rows


def split(key: Array, x: Array, y: Array) -> Split:
    """Split at random. A regression table is standardized by its training rows; pixels share one scale."""
    parts = jnp.split(jax.random.permutation(key, len(x)), [len(x) * 3 // 5, len(x) * 4 // 5])
    if y.shape[1] == 1:
        x, y = ((a - a[parts[0]].mean(axis=0)) / a[parts[0]].std(axis=0) for a in (x, y))
    else:
        x -= x[parts[0]].mean(axis=0)
    return Split(*((x[rows], y[rows]) for rows in parts))


def error(outputs: Array, y: Array) -> Array:
    """The percent misclassified, or the RMSE in percent of the training targets' standard deviation."""
    if y.shape[1] == 1:
        return 100 * jnp.sqrt(jnp.mean((outputs - y) ** 2))
    return 100 * jnp.mean(outputs.argmax(axis=1) != y.argmax(axis=1))


def two_stage(points: Array, mask: Array, data: Split) -> tuple[Network, Array]:
    """Fixed centers, with the overlap and ridge that do best on the validation rows; and that ridge."""
    gaps = spreads.nearest(points, mask=mask)

    def fit(choice: Array) -> Network:
        basis = rbfjax.make_basis(points, choice[0] * gaps, mask=mask, distances="product")
        return solve_weights(basis, *data.train, choice[1])

    choices = jnp.array(list(product(OVERLAPS, RIDGES)))
    networks = jax.lax.map(fit, choices)
    best = jnp.nanargmin(jax.lax.map(lambda network: losses.mse(network, *data.validation), networks))
    return jax.tree.map(lambda stacked: stacked[best], networks), choices[best, 1]


def ellipsoids(network: Network) -> Network:
    """The same network, with a spread for each center and feature."""
    log_spreads = jnp.broadcast_to(network.basis.log_spreads, network.centers.shape)
    return replace(network, basis=replace(network.basis, log_spreads=log_spreads))


def mlp_outputs(key: Array, mask: Array, data: Split) -> Array:
    """Train one layer of tanh units, on cross-entropy for classes, and give its outputs on the test rows."""
    x, y = data.train
    errors = losses.mse.row_errors if y.shape[1] == 1 else losses.cross_entropy.row_errors

    def outputs(network: mlp.MLP, x: Array) -> Array:
        return mlp.apply(
            replace(network, weights=(network.weights[0], network.weights[1] * mask[:, None])), x
        )

    def loss(rows: Rows, network: mlp.MLP) -> Array:
        return errors(outputs(network, rows[0]), rows[1]).mean()

    start = mlp.init(key, (x.shape[1], len(mask), y.shape[1]), scale=x.shape[1] ** -0.5)
    optimizer = optax.adamw(MLP_LEARNING_RATE, weight_decay=MLP_DECAY)
    best = minimize(
        partial(loss, data.train), start, optimizer, MLP_STEPS, score=partial(loss, data.validation)
    )
    return outputs(best.params, data.test[0])


def trial(key: Array, n_units: Array, x: Array, y: Array) -> dict[str, Array]:
    """Every method's test error. Units beyond `n_units` are masked, so that all sizes share one program."""
    split_key, key = jax.random.split(key)
    data = split(split_key, x, y)
    size = max(SIZES)
    mask = (jnp.arange(size) < n_units).astype(x.dtype)

    def test_error(network: Network) -> Array:
        return error(rbfjax.predict(network, data.test[0]), data.test[1])

    def trained_error(network: Network, ridge: Array, *parts: str) -> Array:
        optimizer = optax.adam(LEARNING_RATE)
        learn = (*parts, "weights")
        fit = rbfjax.train(
            network, *data.train, optimizer, STEPS, learn=learn, ridge=ridge, validation_data=data.validation
        )
        return test_error(fit.network)

    def with_fixed_centers(points: Array) -> tuple[Any, Array, Array]:
        network, ridge = two_stage(points, mask, data)
        return (network, ridge), test_error(network), trained_error(network, ridge, "spreads")

    placed = centers.sample(key, data.train[0], size), centers.kmeans(key, data.train[0], size, mask=mask)
    starts, fixed, spreads_learned = jax.lax.map(with_fixed_centers, jnp.stack(placed))
    start, ridge = jax.tree.map(lambda stacked: stacked[1], starts)
    return {
        "random": fixed[0],
        "random, spreads learned": spreads_learned[0],
        "k-means": fixed[1],
        "k-means, spreads learned": spreads_learned[1],
        "learned": trained_error(start, ridge, "centers"),
        "learned, spreads learned": trained_error(start, ridge, "centers", "spreads"),
        "learned, ellipsoids learned": trained_error(ellipsoids(start), ridge, "centers", "spreads"),
        "MLP": error(mlp_outputs(key, mask, data), data.test[1]),
    }


def moving_centers(x: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    """Follow a few centers on a map, from their k-means places to their learned ones."""
    start = rbfjax.init(
        jax.random.key(SEEDS[0]), x, y, PICTURE["n_centers"], overlap=1.0, ridge=PICTURE["ridge"]
    )
    fit = rbfjax.train(start, x, y, steps=PICTURE["steps"], ridge=PICTURE["ridge"], record_paths=True)
    stages = {"k-means": start, "learned": fit.network}
    return {
        "x": x,
        "y": y,
        "paths": np.asarray(fit.center_paths)[: int(fit.best_step) + 1].round(2),
        "spreads": {name: np.ravel(network.spreads) for name, network in stages.items()},
        "rmse": {name: np.sqrt(rbfjax.losses.mse(network, x, y)) for name, network in stages.items()},
    }


def run() -> Result:
    pixels, labels = datasets.digits()
    # A repeated row could fall on both sides of a split.
    concrete = datasets.r_table("modeldata", "concrete").drop_duplicates().to_numpy(float)
    tasks = {"digits": (pixels, np.eye(10)[labels]), "concrete": (concrete[:, :-1], concrete[:, -1:])}
    sizes, seeds = np.array(list(product(SIZES, SEEDS))).T

    by_seed, means = {}, {}
    for name, rows in tasks.items():
        print(f"  {name}: {len(SIZES)} sizes × {len(SEEDS)} seeds", flush=True)
        errors = map_trials(trial, seeds, sizes, shared=rows)
        by_seed[name] = {method: values.reshape(len(SIZES), -1) for method, values in errors.items()}
        means[name] = {method: values.mean(axis=1) for method, values in by_seed[name].items()}

    quakes = datasets.r_table("datasets", "quakes")
    tasks["quakes"] = quakes[PICTURE["inputs"]].to_numpy(float), quakes[PICTURE["target"]].to_numpy(float)
    return Result(
        settings={
            "sizes": SIZES,
            "fixed": {"overlaps": OVERLAPS, "ridges": RIDGES},
            "trained": {"steps": STEPS, "learning_rate": LEARNING_RATE},
            "mlp": {"steps": MLP_STEPS, "learning_rate": MLP_LEARNING_RATE, "weight_decay": MLP_DECAY},
            "picture": PICTURE,
        },
        seeds=list(SEEDS),
        # Another processor's rounding can move one seed's error on concrete by a quarter, but not the mean.
        numbers=means,
        drawing={"errors": by_seed, "map": moving_centers(*tasks["quakes"])},
        data={name: fingerprint(*rows) for name, rows in tasks.items()},
        tolerance=Tolerance(relative=0.1, absolute=0.5),
    )
