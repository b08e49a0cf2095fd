"""Learned centers need far fewer parameters than random or k-means ones, on real data.

python -m experiments learned_centers    # about a minute

Each seed splits the rows 60/20/20. The validation rows choose the overlap and ridge of the fixed networks and
the stopping step of the trained ones; the test rows are only scored. All methods minimize the same loss.
"""

from collections.abc import Callable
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
from experiments.trials import nested, run_trials
from rbfjax import centers, losses, mlp
from rbfjax.network import Network
from rbfjax.training import minimize

SEEDS = range(5)
SIZES = (4, 8, 16, 32, 64)
OVERLAPS = (1.0, 2.0, 4.0, 8.0)
RIDGES = (1e-4, 1e-2)
STEPS = 150
LEARNING_RATE = 0.1
MLP: dict[str, Any] = {"steps": 1000, "learning_rate": 0.02, "weight_decay": 0.05}
PICTURE: dict[str, Any] = {"n_centers": 8, "steps": 150, "ridge": 0.01, "training_rows": 700, "splits": 10}

Rows = tuple[Any, Any]


def _digits() -> Rows:
    pixels, labels = datasets.digits()
    return pixels, np.eye(10)[labels]


def _numbers(item: str, target: str, *unused: str) -> Rows:
    # A repeated row could fall on both sides of a split.
    table = datasets.r_table("modeldata", item).drop(columns=list(unused)).drop_duplicates()
    y = table.pop(target).to_numpy()[:, None]
    return table.to_numpy(float), 1.0 * (y == np.unique(y) if y.dtype == object else y)


DATA: dict[str, Callable[[], Rows]] = {
    "digits": _digits,
    "concrete": partial(_numbers, "concrete", "compressive_strength"),
    "cells": partial(_numbers, "cells", "class", "case"),
    "houses": partial(_numbers, "Sacramento", "price", "city", "zip", "type"),
}


class Split(NamedTuple):
    train: Rows
    validation: Rows
    test: Rows


def split(key: Array, x: Array, y: Array, *, pixels: bool = False) -> Split:
    """Split at random, and standardize by the training rows. Pixels keep their common scale."""
    parts = jnp.split(jax.random.permutation(key, len(x)), [len(x) * 3 // 5, len(x) * 4 // 5])
    x = (x - x[parts[0]].mean(axis=0)) / (1 if pixels else x[parts[0]].std(axis=0))
    if y.shape[1] == 1:
        y = (y - y[parts[0]].mean()) / y[parts[0]].std()
    return Split(*((x[rows], y[rows]) for rows in parts))


def error(outputs: Array, y: Array) -> Array:
    """The percent misclassified, or the RMSE in percent of the training targets' standard deviation."""
    if y.shape[1] == 1:
        return 100 * jnp.sqrt(jnp.mean((outputs - y) ** 2))
    return 100 * jnp.mean(outputs.argmax(axis=1) != y.argmax(axis=1))


def two_stage(
    key: Array, points: Array, units: Array, rows: Split, loss: losses.Loss
) -> tuple[Network, Array]:
    """Fixed centers, with the overlap and ridge that do best on the validation rows; and that ridge."""
    fixed: dict[str, Any] = {"centers": points, "n_active": units, "loss": loss, "distances": "product"}
    choices = jnp.array(list(product(OVERLAPS, RIDGES)))
    networks = jax.lax.map(
        lambda c: rbfjax.init(key, *rows.train, overlap=c[0], ridge=c[1], **fixed), choices
    )
    best = jnp.nanargmin(jax.lax.map(lambda network: loss(network, *rows.validation), networks))
    return jax.tree.map(lambda stacked: stacked[best], networks), choices[best, 1]


def mlp_outputs(key: Array, mask: Array, rows: Split, loss: losses.Loss) -> Array:
    """Train one layer of tanh units, and give its outputs on the test rows."""
    x, y = rows.train

    def outputs(network: mlp.MLP, x: Array) -> Array:
        masked = replace(network, weights=(network.weights[0], network.weights[1] * mask[:, None]))
        return mlp.apply(masked, x)

    def objective(rows: Rows, network: mlp.MLP) -> Array:
        return loss.row_errors(outputs(network, rows[0]), rows[1]).mean()

    start = mlp.init(key, (x.shape[1], len(mask), y.shape[1]), scale=x.shape[1] ** -0.5)
    optimizer = optax.adamw(MLP["learning_rate"], weight_decay=MLP["weight_decay"])
    score = partial(objective, rows.validation)
    best = minimize(partial(objective, rows.train), start, optimizer, MLP["steps"], score=score)
    return outputs(best.params, rows.test[0])


def trial(tables: dict[str, Rows], key: Array, data: str, units: Array) -> dict[str, Array]:
    """Every method's test error. The units beyond `units` are masked, so that all sizes share one program."""
    split_key, key = jax.random.split(key)
    rows = split(split_key, *map(jnp.asarray, tables[data]), pixels=data == "digits")
    (x, y), size = rows.train, max(SIZES)
    loss = losses.mse if y.shape[1] == 1 else losses.cross_entropy
    mask = (jnp.arange(size) < units).astype(x.dtype)

    placed = jnp.stack([centers.sample(key, x, size), centers.kmeans(key, x, size, mask=mask)])
    fixed = jax.lax.map(lambda points: two_stage(key, points, units, rows, loss), placed)
    (random, _), (start, ridge) = (jax.tree.map(lambda both, i=i: both[i], fixed) for i in range(2))
    options: dict[str, Any] = {"loss": loss, "ridge": ridge, "validation_data": rows.validation}
    train = partial(rbfjax.train, start, x, y, optax.adam(LEARNING_RATE), STEPS, **options)
    outputs = {
        "random": random(rows.test[0]),
        "k-means": start(rows.test[0]),
        "learned": train(learn=("centers", "weights")).network(rows.test[0]),
        "learned, with spreads": train().network(rows.test[0]),
        "MLP": mlp_outputs(key, mask, rows, loss),
    }
    return {method: error(found, rows.test[1]) for method, found in outputs.items()}


def moving_centers(x: np.ndarray, y: np.ndarray, key: Array) -> dict[str, Any]:
    """Follow a few centers on a map, from their k-means places to their learned ones. All keep one spread."""
    parts = jnp.split(jax.random.permutation(key, len(x)), [PICTURE["training_rows"]])
    training, held_out = ((jnp.asarray(x)[rows], jnp.asarray(y)[rows]) for rows in parts)
    ridge = PICTURE["ridge"]
    start = rbfjax.init(key, *training, PICTURE["n_centers"], layout="shared", overlap=1.0, ridge=ridge)
    fit = rbfjax.train(
        start, *training, steps=PICTURE["steps"], learn=("centers", "weights"), ridge=ridge, record_paths=True
    )
    networks = {"k-means": start, "learned": fit.network}
    rmse = {name: jnp.sqrt(losses.mse(network, *held_out)) for name, network in networks.items()}
    return rmse | {"paths": fit.center_paths, "best_step": fit.best_step}


def run() -> Result:
    tables = {name: load() for name, load in DATA.items()}
    table = run_trials(partial(trial, tables), {"data": list(tables), "units": SIZES}, SEEDS)
    methods = list(table.columns.drop(["data", "units", "seed"]))
    errors = {
        data: {method: list(nested(rows, method, "units").values()) for method in methods}
        for data, rows in table.groupby("data", sort=False)
    }
    # A radial unit has a center and a spread where a tanh unit has weights and a bias.
    parameters = {
        data: np.multiply(SIZES, x.shape[1] + 1 + y.shape[1]) + y.shape[1] for data, (x, y) in tables.items()
    }

    quakes = datasets.r_table("datasets", "quakes")
    x, y = tables["quakes"] = quakes[["long", "lat"]].to_numpy(float), quakes["depth"].to_numpy(float)
    maps = run_trials(partial(moving_centers, x, y), {}, range(PICTURE["splits"]))
    first = maps.iloc[0]
    picture = {"x": x, "y": y, "paths": first["paths"][: first["best_step"] + 1].round(2)}
    return Result(
        settings={
            "sizes": SIZES,
            "parameters": parameters,
            "fixed": {"overlaps": OVERLAPS, "ridges": RIDGES},
            "trained": {"steps": STEPS, "learning_rate": LEARNING_RATE},
            "mlp": MLP,
            "picture": PICTURE,
        },
        seeds=list(SEEDS),
        # Another processor's rounding can move one seed's error on concrete by a quarter, but not the mean.
        numbers={
            data: {method: np.mean(e, axis=1) for method, e in one.items()} for data, one in errors.items()
        },
        drawing={"errors": errors, "map": picture | {"rmse": maps[["k-means", "learned"]].to_dict("list")}},
        data={name: fingerprint(*rows) for name, rows in tables.items()},
        tolerance=Tolerance(relative=0.1, absolute=0.5),
    )
