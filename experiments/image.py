"""A photograph as a function of its pixels' places: Gaussians, fixed or learned, and a sinusoidal MLP.

python -m experiments image    (about 2 minutes)
"""

import time
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import rbfjax
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import run_trials, seed_of
from rbfjax.ridge import solve_weights

SIDE, SEEDS = 192, [0, 1, 2]
# Units along a side, and the MLP's width: each method has about 400, 1,500 and 4,000 parameters.
SIZES = {"fixed": (20, 39, 63), "learned": (8, 16, 26), "sinusoidal": (12, 26, 43)}
STEPS, MLP_STEPS, MLP_BATCH, MLP_RATE, FREQUENCY = 300, 3000, 2048, 5e-3, 30


def photograph() -> np.ndarray:
    """A square of scikit-learn's photograph of a temple, in gray from 0 to 1, at half its resolution."""
    from sklearn.datasets import load_sample_image

    square = load_sample_image("china.jpg")[: 2 * SIDE, 20 : 20 + 2 * SIDE] / 255
    return square.reshape(SIDE, 2, SIDE, 2, 3).mean(axis=(1, 3, 4))


def grid(side: int) -> np.ndarray:
    """The middles of side × side cells in [−1, 1]²."""
    return ((2 * np.mgrid[:side, :side].reshape(2, -1).T + 1) / side - 1).astype(np.float32)


def fixed(side: int, x: Any, y: Any, seed: int) -> tuple[Any, int]:
    basis = rbfjax.make_basis(grid(side), 2 / side, distances="local")
    return solve_weights(basis, x, y)(x), side**2 + 1


def learned(side: int, x: Any, y: Any, seed: int) -> tuple[Any, int]:
    start = solve_weights(rbfjax.make_basis(grid(side), 2 / side, rotated=True, distances="local"), x, y)
    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, STEPS))
    return rbfjax.train(start, x, y, optimizer, STEPS, solve=False, tolerance=0).network(x), 6 * side**2 + 1


def siren(layers: list[Any], x: Any) -> Any:
    for weights, bias in layers[:-1]:
        x = jnp.sin(FREQUENCY * (x @ weights + bias))
    return (x @ layers[-1][0] + layers[-1][1])[:, 0]


@partial(jax.jit, static_argnums=0)
def sinusoidal(width: int, x: Any, y: Any, seed: int) -> tuple[Any, int]:
    """Three layers of sines, started as in Sitzmann et al. (2020)."""
    keys, layers = jax.random.split(jax.random.key(seed), 5), list[Any]()
    for key, (inputs, outputs) in zip(keys, pairwise((2, width, width, width, 1)), strict=False):
        bound = 1 / inputs if not layers else (6 / inputs) ** 0.5 / FREQUENCY
        drawn = jax.random.uniform(key, (inputs + 1, outputs), minval=-bound, maxval=bound)
        layers.append((drawn[:-1], drawn[-1]))
    optimizer = optax.adam(optax.cosine_decay_schedule(MLP_RATE, MLP_STEPS))

    def step(state: Any, key: Any) -> Any:
        rows = jax.random.randint(key, (MLP_BATCH,), 0, len(x))
        slopes = jax.grad(lambda layers: jnp.mean((siren(layers, x[rows]) - 2 * y[rows] + 1) ** 2))(state[0])
        updates, moments = optimizer.update(slopes, state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    (layers, _), _ = jax.lax.scan(
        step, (layers, optimizer.init(layers)), jax.random.split(keys[4], MLP_STEPS)
    )
    return (siren(layers, x) + 1) / 2, sum(leaf.size for leaf in jax.tree.leaves(layers))


def run() -> Result:
    image = photograph()
    x, y = jnp.asarray(grid(SIDE)), jnp.asarray(image.ravel(), jnp.float32)
    methods: dict[str, Any] = {"fixed": fixed, "learned": learned, "sinusoidal": sinusoidal}

    def trial(key: Any, method: str, size: int) -> dict[str, Any]:
        started = time.process_time()
        values, parameters = jax.device_get(methods[method](size, x, y, seed_of(key)))
        seconds, picture = time.process_time() - started, values.reshape(SIDE, SIDE)
        psnr = -10 * np.log10(np.mean((picture - image) ** 2))
        return {"parameters": int(parameters), "psnr": psnr, "time": seconds, "picture": picture}

    numbers, seconds, pictures = {}, {}, {"photograph": image}
    for name, sizes in SIZES.items():
        seeds = SEEDS if name == "sinusoidal" else SEEDS[:1]  # The others draw nothing at random.
        table = run_trials(trial, {"method": name, "size": list(sizes)}, seeds, compile=False)
        by_size, first = table.groupby("parameters"), table[table["seed"] == SEEDS[0]]
        numbers[name] = by_size["psnr"].mean().reset_index().to_dict("records")
        seconds[name], pictures[name] = by_size["time"].max().tolist(), first["picture"].iloc[-1]
    # Text of two hexadecimal digits for each pixel keeps the result's file small.
    coded = {name: np.uint8(255 * picture.clip(0, 1)).tobytes().hex() for name, picture in pictures.items()}
    steps = {"steps": STEPS, "MLP steps": MLP_STEPS, "MLP batch": MLP_BATCH, "MLP rate": MLP_RATE}
    return Result(
        settings={"side": SIDE, "sizes": SIZES, **steps},
        seeds=SEEDS,
        numbers=numbers,
        drawing=coded,
        timings=seconds,
        data={"photograph": fingerprint(image)},
        tolerance=Tolerance(0.03),
    )
