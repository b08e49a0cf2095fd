"""Learning the centers is what lets an RBF network pronounce English (Wettschereck and Dietterich, 1991).

python -m experiments nettalk    # two to three minutes; needs the corpus, see docs/reproducing.md
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.neighbors import NearestNeighbors

import rbfjax
from experiments import datasets
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import nested, run_trials, seed_of
from experiments.word_decoding import DECODING, by_word
from rbfjax import centers, mlp
from rbfjax._runtime.padding import pad_rows, padded_size
from rbfjax.initialize import Layout
from rbfjax.network import Network
from rbfjax.training import minimize

SHUFFLE = 0
SEEDS = range(5)  # Each draws other words.
ABLATION_SEEDS = range(3)
WORDS = 1000
TUNING_WORDS = 800
WINDOW = 7
SYMBOLS = "abcdefghijklmnopqrstuvwxyz ,."

# Sizes and variances are the paper's. The rest was chosen on the first draw's 800/200 split.
FIXED: dict[str, Any] = {"n_centers": 250, "variance": 5.0}
LEARNED: dict[str, Any] = {"n_centers": 200, "variance": 4.0, "shrink": 0.5}
RIDGE = 0.02
STEPS = 120
ABLATION_STEPS = 60
LEARNING_RATE = 0.15
MLP: dict[str, Any] = {"hidden": 160, "steps": 2000, "batch_size": 128, "learning_rate": 0.03}
# This and the decoding of words were chosen by training on one draw and scoring the next's training words.
COMMITTEE: dict[str, Any] = {"n_centers": 500, "steps": 60, "mlps": 2, "mlp_share": 1 / 3}

SCORES = ("word", "letter", "phoneme", "stress")
PUBLISHED = {
    "nearest neighbor": (3.3, 53.1, 61.1, 74.0),
    "k-means centers": (3.7, 57.0, 65.6, 80.3),
    "backpropagation": (13.6, 70.6, 80.8, 81.3),
    "learned centers": (19.8, 73.8, 84.1, 82.4),
    "learned centers, error-correcting code": (19.2, 74.6, 85.3, 82.2),
}
PUBLISHED_ABLATION = {
    "nothing": 57.7,
    "feature weights": 62.4,
    "variances": 57.4,
    "centers": 72.2,
    "centers after feature weights": 62.8,
    "centers and variances": 67.5,
}

Entry = tuple[str, str, str]
Model = Callable[[np.ndarray], Any]


class Letters(NamedTuple):
    """One row for each letter of some words."""

    x: np.ndarray  # the one-hot window around it
    y: np.ndarray  # its one-hot phoneme, then its one-hot stress
    sounds: np.ndarray  # the same as two characters
    word: np.ndarray

    @property
    def letter(self) -> np.ndarray:
        """The index of the letter itself in `SYMBOLS`."""
        return self.x.reshape(len(self.x), WINDOW, -1)[:, WINDOW // 2].argmax(axis=1)

    @property
    def padded(self) -> dict[str, Any]:
        """The training arguments, with rows of weight 0 added so that draws share compiled programs."""
        size = padded_size(len(self.x), steps=8)
        weight = (np.arange(size) < len(self.x)).astype(np.float32)
        return {"x": pad_rows(self.x, size), "y": pad_rows(self.y, size), "sample_weight": weight}


def encode(entries: Sequence[Entry], corpus: Sequence[Entry]) -> Letters:
    """Encode `entries`, with one output for each phoneme and stress that the corpus uses."""
    margin = " " * (WINDOW // 2)
    windows = [sliding_window_view(list(margin + entry[0] + margin), WINDOW) for entry in entries]
    x = np.concatenate(windows)[:, :, None] == list(SYMBOLS)
    sounds = np.array([pair for entry in entries for pair in zip(*entry[1:], strict=True)])
    y = [sounds[:, k, None] == sorted(set("".join(entry[k + 1] for entry in corpus))) for k in range(2)]
    word = np.repeat(np.arange(len(entries)), [len(entry[0]) for entry in entries])
    return Letters(x.reshape(len(x), -1).astype(np.float32), np.hstack(y, dtype=np.float32), sounds, word)


def by_letter(outputs: np.ndarray, train: Letters, _test: Letters) -> np.ndarray:
    """For each letter alone, the nearest pair of phoneme and stress that was seen in training."""
    codes, rows = np.unique(train.y, axis=0, return_index=True)
    # All codes have the same length, so the nearest has the largest inner product.
    return train.sounds[rows[np.argmax(outputs @ codes.T, axis=1)]]


def score(model: Model, train: Letters, test: Letters, decode: Any = by_letter) -> dict[str, float]:
    """Percent correct."""
    right = decode(np.asarray(model(test.x)), train, test) == test.sounds
    letter = right.all(axis=1)
    word = np.bincount(test.word, weights=~letter) == 0
    return {name: 100 * hits.mean() for name, hits in zip(SCORES, (word, letter, *right.T), strict=True)}


def start(key: Array, train: Letters, points: Array, variance: float, layout: Layout = "shared") -> Network:
    """Gaussians exp(−d²/variance) at the points, with solved output weights."""
    return rbfjax.init(
        key,
        **train.padded,
        centers=points,
        spread=variance**0.5,
        layout=layout,
        ridge=RIDGE,
        distances="product",
    )


def learn(network: Network, train: Letters, *parts: str, steps: int = ABLATION_STEPS) -> Network:
    """Descend on these parts, solving for the output weights at each step."""
    return rbfjax.train(
        network,
        **train.padded,
        optimizer=optax.adam(LEARNING_RATE),
        steps=steps,
        learn=(*parts, "weights"),
        ridge=RIDGE,
    ).network


def place(rule: Callable[..., Array], key: Array, train: Letters, n_centers: int) -> Array:
    rows = train.padded
    return rule(key, rows["x"], n_centers, sample_weight=rows["sample_weight"])


def nearest_neighbor(_key: Array, train: Letters) -> Model:
    index = NearestNeighbors(n_neighbors=1).fit(train.x)
    return lambda x: train.y[index.kneighbors(x, return_distance=False)[:, 0]]


def kmeans_centers(key: Array, train: Letters) -> Model:
    points = place(centers.kmeans, key, train, FIXED["n_centers"])
    return partial(rbfjax.predict, jax.block_until_ready(start(key, train, points, FIXED["variance"])))


def learned_centers(
    key: Array, train: Letters, size: int = LEARNED["n_centers"], steps: int = STEPS
) -> Model:
    # Whole windows lie so far apart that a unit placed on one would hardly respond to the others.
    points = LEARNED["shrink"] * place(centers.sample, key, train, size)
    network = learn(start(key, train, points, LEARNED["variance"]), train, "centers", steps=steps)
    return partial(rbfjax.predict, jax.block_until_ready(network))


@jax.jit
def _fit_mlp(key: Array, x: Array, y: Array) -> mlp.MLP:
    start_key, batch_key = jax.random.split(key)

    def batch(_network: mlp.MLP, step: Array) -> Array:
        return jax.random.randint(jax.random.fold_in(batch_key, step), (MLP["batch_size"],), 0, len(x))

    def loss(network: mlp.MLP, rows: Array) -> Array:
        return optax.sigmoid_binary_cross_entropy(mlp.apply(network, x[rows]), y[rows]).mean()

    network = mlp.init(start_key, (x.shape[1], MLP["hidden"], y.shape[1]), "sigmoid", scale=0.3)
    optimizer = optax.adam(optax.cosine_decay_schedule(MLP["learning_rate"], MLP["steps"]))
    return minimize(loss, network, optimizer, MLP["steps"], prepare=batch, keep_last=True).params


def backpropagation(key: Array, train: Letters) -> Model:
    network = jax.block_until_ready(_fit_mlp(key, train.x, train.y))
    return lambda x: jax.nn.sigmoid(mlp.apply(network, jax.numpy.asarray(x)))


def committee(key: Array, train: Letters) -> Model:
    """A larger network of learned centers, averaged with MLPs, whose errors are unlike its own."""
    radial, share = (
        learned_centers(key, train, COMMITTEE["n_centers"], COMMITTEE["steps"]),
        COMMITTEE["mlp_share"],
    )
    mlps = [backpropagation(one, train) for one in jax.random.split(key, COMMITTEE["mlps"])]
    return lambda x: (1 - share) * radial(x) + share * np.mean([model(x) for model in mlps], axis=0)


METHODS: dict[str, Any] = {
    "nearest neighbor": nearest_neighbor,
    "k-means centers": kmeans_centers,
    "backpropagation": backpropagation,
    "learned centers": learned_centers,
    "committee": committee,
}


def ablation(key: Array, train: Letters) -> dict[str, Network]:
    """From one k-means start, learn different things besides the output weights."""
    points = place(centers.kmeans, key, train, FIXED["n_centers"])
    shared, per_feature, per_center = (
        start(key, train, points, FIXED["variance"], layout) for layout in ("shared", "feature", "center")
    )
    weighted = learn(per_feature, train, "spreads")
    return {
        "nothing": shared,
        "feature weights": weighted,
        "variances": learn(per_center, train, "spreads"),
        "centers": learn(shared, train, "centers"),
        "centers after feature weights": learn(weighted, train, "centers"),
        "centers and variances": learn(per_center, train, "centers", "spreads"),
    }


def by_position(values: Array, train: Letters) -> np.ndarray:
    """Average a value for each input over the symbols at each position, weighted by how often they occur."""
    return (np.ravel(values) * train.x.mean(axis=0)).reshape(WINDOW, -1).sum(axis=1)


def draw_words(corpus: Sequence[Entry], draw: int) -> tuple[list[Entry], list[Entry]]:
    """Training and test words. No word is in two draws, so tuning on one sees no draw's test words."""
    if 2 * WORDS * (draw + 1) > len(corpus):
        raise ValueError(f"The corpus has words for only {len(corpus) // (2 * WORDS)} draws.")
    order = np.random.default_rng(SHUFFLE).permutation(len(corpus))
    words = [corpus[index] for index in order[2 * WORDS * draw : 2 * WORDS * (draw + 1)]]
    return words[:WORDS], words[WORDS:]


def method_trial(corpus: Sequence[Entry], key: Array, method: Callable[..., Model]) -> dict[str, float]:
    """A method's test scores on one draw, and the processor's seconds for its fit."""
    train, test = (encode(words, corpus) for words in draw_words(corpus, seed_of(key)))
    began = time.process_time()
    model = method(key, train)
    seconds, together = time.process_time() - began, score(model, train, test, by_word)
    return score(model, train, test) | {"by word": together["letter"], "seconds": seconds}


def ablation_trial(corpus: Sequence[Entry], key: Array) -> dict[str, Any]:
    """Each ablation's percent of validation letters, and what was learned at each position of the window."""
    words, _ = draw_words(corpus, seed_of(key))
    train, held_out = encode(words[:TUNING_WORDS], corpus), encode(words[TUNING_WORDS:], corpus)
    networks = ablation(key, train)
    profiles = {
        "feature weight": FIXED["variance"] / networks["feature weights"].spreads ** 2,
        "center deviation": networks["centers"].centers.std(axis=0),
        "k-means deviation": networks["nothing"].centers.std(axis=0),
    }
    scores = {name: score(network, train, held_out)["letter"] for name, network in networks.items()}
    return scores | {name: by_position(values, train) for name, values in profiles.items()}


def run() -> Result:
    corpus = datasets.nettalk()
    tested = run_trials(partial(method_trial, corpus), {"method": METHODS}, SEEDS)
    profiles = (
        run_trials(partial(ablation_trial, corpus), {}, ABLATION_SEEDS).drop(columns="seed").to_dict("list")
    )
    validation = {name: profiles.pop(name) for name in PUBLISHED_ABLATION}
    return Result(
        settings={
            "words": WORDS,
            "tuning_words": TUNING_WORDS,
            "window": WINDOW,
            "fixed": FIXED,
            "learned": LEARNED,
            "training": {"ridge": RIDGE, "steps": STEPS, "learning_rate": LEARNING_RATE},
            "ablation": {"draws": len(ABLATION_SEEDS), "steps": ABLATION_STEPS},
            "mlp": MLP,
            "committee": COMMITTEE,
            "decoding": DECODING,
        },
        seeds=list(SEEDS),
        numbers={
            "test": nested(tested, [*SCORES, "by word"], "method"),
            "ablation": validation,
            "published": {name: dict(zip(SCORES, row, strict=True)) for name, row in PUBLISHED.items()},
            "published_ablation": PUBLISHED_ABLATION,
        },
        drawing=profiles,
        timings={"fit": nested(tested, "seconds", "method")},
        data={"nettalk": fingerprint(list("\n".join(map(" ".join, corpus)).encode()))},
        tolerance=Tolerance(relative=0, absolute=2.5),
    )
