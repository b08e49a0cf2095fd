"""The classical designs beside pyGRNN, MiniSom, scikit-learn, and MATLAB's algorithm written in NumPy."""

import contextlib
import io
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks import Case, Job, command

SPREAD = 1.0
MAP = (10, 10)


def table(n: int, d: int, rng: np.random.Generator) -> dict[str, Any]:
    x = rng.normal(size=(n, d))
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, -1] / 2 + 0.1 * rng.normal(size=n)
    return {"x": x, "y": y, "new": rng.normal(size=(n, d))}


def csv(n: int, d: int, rng: np.random.Generator) -> dict[str, Any]:
    data, names = table(n, d, rng), [f"x{k}" for k in range(d)]
    np.savetxt(
        "data.csv", np.c_[data["x"], data["y"]], delimiter=",", header=",".join([*names, "y"]), comments=""
    )
    Path("peer.py").write_text(
        "import pickle, pandas, pyGRNN\n"
        "table = pandas.read_csv('data.csv')\n"
        "pickle.dump(pyGRNN.GRNN().fit(table.drop(columns='y'), table['y']), open('model.pickle', 'wb'))\n"
    )
    return {}


def grnn_function(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> Job:
    import jax

    from rbfjax.classic import newgrnn

    function, rows = jax.device_put((newgrnn(x, y, SPREAD).pure_form(), new))
    return lambda: function(rows)


def grnn_predict(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> Job:
    from rbfjax.estimators import GRNN

    return partial(GRNN(SPREAD).fit(x, y).predict, new)


def pygrnn_predict(x: np.ndarray, y: np.ndarray, new: np.ndarray) -> Job:
    from pyGRNN import GRNN

    return partial(GRNN(sigma=SPREAD / 2**0.5, calibration="None").fit(x, y).predict, new)


def grnn_tune(x: np.ndarray, y: np.ndarray, **_: Any) -> Job:
    from rbfjax.estimators import GRNN

    return lambda: GRNN().fit(x, y)


def pygrnn_tune(x: np.ndarray, y: np.ndarray, **_: Any) -> Job:
    from pyGRNN import GRNN

    def job() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            GRNN().fit(x, y)

    return job


def pygrnn_script(**_: Any) -> Job:
    import pyGRNN  # noqa: F401  The harness skips a peer that is not installed.

    return command(sys.executable, "peer.py")()


def grow(size: int, x: np.ndarray, y: np.ndarray, **_: Any) -> Job:
    from rbfjax.classic import newrb

    return lambda: newrb(x, y, 0, SPREAD, size)


def numpy_grow(size: int, x: np.ndarray, y: np.ndarray, **_: Any) -> Job:
    from scipy.spatial.distance import cdist

    def job() -> None:
        units = np.exp(-np.log(2) * cdist(x, x, "sqeuclidean") / SPREAD**2)
        left, chosen = units.copy(), []  # type: ignore[var-annotated]
        for _ in range(size):
            merit = (left @ y) ** 2 / np.einsum("ij,ij->i", left, left).clip(1e-300)
            merit[chosen] = -1
            chosen.append(merit.argmax())
            best = left[chosen[-1]] / np.linalg.norm(left[chosen[-1]])
            left -= np.outer(left @ best, best)
            np.linalg.lstsq(np.column_stack([units[chosen].T, np.ones(len(x))]), y)

    return job


def clusters(n: int, rng: np.random.Generator) -> dict[str, Any]:
    return {"x": 3 * rng.normal(size=(10, 8))[rng.integers(10, size=n)] + rng.normal(size=(n, 8))}


def map_inputs(n: int, rng: np.random.Generator) -> dict[str, Any]:
    """Rows on which our map is checked to quantize at least as well as MiniSom's."""
    inputs = clusters(n, rng)
    with contextlib.suppress(ModuleNotFoundError):
        theirs, ours = (job(**inputs)().quantization_error(inputs["x"]) for job in (minisom_train, map_train))
        if ours > theirs:
            raise RuntimeError(
                f"The maps are not comparable: errors of {ours:.4g} and MiniSom's {theirs:.4g}."
            )
    return inputs


def map_train(x: np.ndarray) -> Job:
    from rbfjax.classic import newsom

    return lambda: newsom(x, MAP)


def minisom_train(x: np.ndarray) -> Job:
    from minisom import MiniSom

    def job() -> Any:
        som = MiniSom(*MAP, x.shape[1], topology="hexagonal", random_seed=0)
        som.pca_weights_init(x)
        som.train(x, max(len(x), 10_000), random_order=True)
        return som

    return job


def ridge_search(x: np.ndarray, y: np.ndarray, **_: Any) -> Job:
    from rbfjax.classic import global_ridge

    return lambda: global_ridge(x, y, centers=x[:256], spread=[1, 2, 4, 8], rescale=False)


def sklearn_search(x: np.ndarray, y: np.ndarray, **_: Any) -> Job:
    from sklearn.linear_model import RidgeCV
    from sklearn.metrics.pairwise import rbf_kernel

    return lambda: [
        RidgeCV(np.logspace(-8, 6, 57)).fit(rbf_kernel(x, x[:256], s**-2), y) for s in (1, 2, 4, 8)
    ]


def cases() -> list[Case]:
    door, predicting, tuning = "front door", {"pyGRNN": pygrnn_predict}, {"pyGRNN": pygrnn_tune}
    fit = command(
        "rbfjax", "fit", "data.csv", "--target", "y", "--method", "grnn", "--holdout", "0", "--out", "m.rbf"
    )

    def rows(feature: str, interface: str, size: str, n: int, d: int, *contest: Any) -> Case:
        return Case(feature, interface, size, f"{n:,} × {d}", partial(table, n, d), *contest)

    def growing(size: str, n: int, units: int, target: float | None) -> Case:
        contest: Any = partial(grow, units), {"NumPy": partial(numpy_grow, units)}, target
        return Case("newrb", door, size, f"{units} of {n:,} × 4", partial(table, n, 4), *contest)

    def mapping(size: str, n: int) -> Case:
        contest = map_train, {"MiniSom": minisom_train}, 10
        return Case(
            "Self-organizing map", door, size, f"{n:,} × 8, 100 units", partial(map_inputs, n), *contest
        )

    return [
        rows("GRNN predict", door, "small", 300, 8, grnn_predict, predicting),
        rows("GRNN predict", door, "usual", 10_000, 8, grnn_predict, predicting, 10),
        rows("GRNN predict", "function", "usual", 10_000, 8, grnn_function, predicting, 10),
        rows("GRNN predict", door, "large", 100_000, 8, grnn_predict),
        rows("GRNN tuning", door, "small", 200, 4, grnn_tune, tuning, 20),
        rows("GRNN tuning", door, "usual", 1000, 8, grnn_tune, tuning, 20),
        rows("GRNN tuning", door, "large", 10_000, 8, grnn_tune),
        Case(
            "GRNN tuning",
            "command line",
            "small",
            "500 × 4",
            partial(csv, 500, 4),
            fit,
            {"pyGRNN": pygrnn_script},
        ),
        growing("small", 300, 30, None),
        growing("usual", 5000, 200, 20),
        mapping("usual", 10_000),
        mapping("large", 100_000),
        rows("Ridge path", door, "usual", 5000, 4, ridge_search, {"scikit-learn": sklearn_search}, 2),
    ]
