"""Sweeps beside a PyTorch loop, plain `vmap` and GridSearchCV; streaming beside scikit-learn.

The searches forget their compiled programs before each call, so that even their warm times include compiling.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks import Case, Job, command
from experiments.results import Unavailable

ROWS, CENTERS, STEPS, SPREAD = 768, 32, 200, 3.0
GRID: dict[str, list[Any]] = {
    "n_centers": [16, 32, 64, 128],
    "spread": [1.5, 2.5, 4.0, 6.0, 10.0],
    "ridge": [1e-6, 1e-4, 1e-2, 1e-1, 1.0],
}


def table(n: int, d: int, rng: np.random.Generator) -> dict[str, Any]:
    """Friedman's first problem, on inputs of unit variance."""
    u = rng.random((n, d), np.float32)
    y = 10 * np.sin(np.pi * u[:, 0] * u[:, 1]) + 20 * (u[:, 2] - 0.5) ** 2 + 10 * u[:, 3] + 5 * u[:, 4]
    return {"x": (u - 0.5) * np.float32(12**0.5), "y": (y + rng.standard_normal(n, np.float32) - 14.4) / 5}


def trials(count: int, rng: np.random.Generator) -> dict[str, Any]:
    return table(ROWS, 8, rng) | {"rates": np.geomspace(1e-3, 0.1, count, dtype=np.float32)}


def odd_trials(rng: np.random.Generator) -> dict[str, Any]:
    """Fewer trials, of sizes that do not fill a processor's vectors."""
    return trials(96, rng) | table(1200, 5, rng) | {"centers": 24}


def trial(key: Any, rate: Any, x: Any, y: Any) -> Any:
    """Adam on the centers, spreads and weights together, as the peers do it."""
    import optax

    import rbfjax

    start = rbfjax.init(key, x, y, CENTERS, centers="sample", spread=SPREAD, ridge=1.0, distances="product")
    return rbfjax.train(start, x, y, optax.adam(rate), STEPS, solve=False).loss


def mapped(x: Any, y: Any, rates: Any) -> Job:
    from rbfjax.sweeps import map_trials

    return lambda: map_trials(trial, range(len(rates)), rates, shared=(x, y))


def swept(x: Any, y: Any, rates: Any, centers: int = CENTERS) -> Job:
    from rbfjax import sweep

    grid = {"learning_rate": rates, "n_centers": centers, "steps": STEPS, "spread": SPREAD, "ridge": 1.0}
    x, y = np.concatenate([x, x[:64] + 0.01]), np.concatenate([y, y[:64]])
    split = np.arange(len(x) - 64), np.arange(len(x) - 64, len(x))
    return lambda: sweep(x, y, grid | {"solve": False}, folds=[split], refit=False)


def _loss(exp: Any, params: Any, x: Any, y: Any) -> Any:
    """The network as one would write it by hand, in either JAX or PyTorch."""
    centers, log_spreads, weights, bias = params
    r2 = (x * x).sum(1)[:, None] - 2 * x @ centers.T + (centers * centers).sum(1)
    return ((exp(-r2 * exp(-2 * log_spreads)) @ weights + bias - y) ** 2).mean()


def _starts(x: Any, count: int, size: int = CENTERS) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    centers = x[[rng.choice(len(x), size, replace=False) for _ in range(count)]]
    spreads, weights = np.full((count, size), np.log(SPREAD)), rng.normal(0, 0.1, (count, size))
    return [a.astype(np.float32) for a in (centers, spreads, weights, np.zeros(count))]


def plain_vmap(x: Any, y: Any, rates: Any, centers: int = CENTERS) -> Job:
    import jax
    import optax

    def fit(params: Any, rate: Any, x: Any, y: Any) -> Any:
        optimizer = optax.adam(rate)

        def step(carry: Any, _: None) -> Any:
            loss, gradient = jax.value_and_grad(partial(_loss, jax.numpy.exp))(carry[0], x, y)
            updates, state = optimizer.update(gradient, carry[1])
            return (optax.apply_updates(carry[0], updates), state), loss

        return jax.lax.scan(step, (params, optimizer.init(params)), length=STEPS)[1][-1]

    return partial(jax.jit(jax.vmap(fit, (0, 0, None, None))), _starts(x, len(rates), centers), rates, x, y)


def torch_loop(x: Any, y: Any, rates: Any) -> Job:
    import torch

    tensor = partial(torch.tensor, device="cuda" if torch.cuda.is_available() else "cpu")
    starts = _starts(x, len(rates))
    x, y = tensor(x), tensor(y)
    norms = (x * x).sum(1, keepdim=True)

    def fit(index: int) -> float:
        params = [tensor(start[index], requires_grad=True) for start in starts]
        centers, log_spreads, weights, bias = params
        optimizer = torch.optim.Adam(params, float(rates[index]), fused=True)
        for _ in range(STEPS):
            optimizer.zero_grad()
            # Each operation has a fixed cost here, so this takes as few as it can.
            r2 = torch.addmm(norms + (centers * centers).sum(1), x, centers.T, alpha=-2)
            outputs = torch.addmv(bias, torch.exp(r2 * -torch.exp(-2 * log_spreads)), weights)
            (loss := torch.nn.functional.mse_loss(outputs, y)).backward()
            optimizer.step()
        return loss.item()

    return lambda: [fit(index) for index in range(len(rates))]


def torch_compiled(x: Any, y: Any, rates: Any, device: str = "cuda") -> Job:
    """All trials at once under torch.compile, which is the peer to beat on a GPU."""
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        raise Unavailable("timed on a GPU only")
    tensor = partial(torch.tensor, device=device)
    starts, x, y, rates = _starts(x, len(rates)), tensor(x), tensor(y), tensor(rates)
    losses = torch.compile(torch.vmap(partial(_loss, torch.exp), (0, None, None)))

    def fit() -> Any:
        # One optimizer has one rate, so each trial's parameters are measured in units of its own.
        units = [rates.reshape(-1, *[1] * (start.ndim - 1)) for start in starts]
        scaled = [(tensor(start) / unit).requires_grad_() for start, unit in zip(starts, units, strict=True)]
        optimizer = torch.optim.Adam(scaled, 1.0, fused=True)
        for _ in range(STEPS):
            optimizer.zero_grad()
            (loss := losses([a * unit for a, unit in zip(scaled, units, strict=True)], x, y)).sum().backward()
            optimizer.step()
        return loss.detach().cpu()

    return fit


def search(x: Any, y: Any) -> Job:
    import jax

    from rbfjax import sweep

    jax.config.update("jax_enable_compilation_cache", False)

    def job() -> float:
        jax.clear_caches()
        return sweep(x, y, GRID, folds=5).best_score

    return job


def grid_search(x: Any, y: Any, folds: Any = 5, scoring: str = "r2", n_jobs: int = -1) -> Job:
    """The same search by scikit-learn, on all cores."""
    from multiprocessing.util import Finalize

    from joblib.externals.loky import get_reusable_executor
    from sklearn.cluster import KMeans
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    # A process waits for its children before it ends, and idle workers would stay for minutes.
    if n_jobs != 1:
        Finalize(None, lambda: get_reusable_executor(reuse=True).shutdown(), exitpriority=100)
    gaussian = FunctionTransformer(lambda distances, spread: np.exp(-((distances / spread) ** 2)))
    model = make_pipeline(StandardScaler(), KMeans(random_state=0), gaussian, Ridge())
    settings = {
        "kmeans__n_clusters": GRID["n_centers"],
        "functiontransformer__kw_args": [{"spread": spread} for spread in GRID["spread"]],
        "ridge__alpha": GRID["ridge"],
    }
    return lambda: (
        GridSearchCV(model, settings, cv=folds, scoring=scoring, n_jobs=n_jobs)
        .fit(x.astype(float), y)
        .best_score_
    )


_SCRIPT = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})
import numpy as np
from experiments.benchmarks.sweeps import grid_search
data = np.loadtxt("data.csv", delimiter=",", skiprows=1)
grid_search(data[:, :-1], data[:, -1])()
"""


def csv(n: int, rng: np.random.Generator) -> dict[str, Any]:
    np.savetxt(
        "data.csv",
        np.column_stack([*table(n, 8, rng).values()]),
        "%.5f",
        ",",
        header="a,b,c,d,e,f,g,h,y",
        comments="",
    )
    return {}


def on_disk(n: int, rng: np.random.Generator) -> dict[str, Any]:
    for name, values in table(n, 16, rng).items():
        np.save(f"{name}.npy", values)
    return {}


def streamed() -> Job:
    import jax

    from rbfjax import scale

    x, y = (np.load(name, mmap_mode="r") for name in ("x.npy", "y.npy"))
    return lambda: scale.predict(scale.init(jax.random.key(0), x, y, 128, spread=6.0), x)


def minibatch_kmeans() -> Job:
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.linear_model import Ridge
    from sklearn.metrics.pairwise import rbf_kernel

    x, y = (np.load(name, mmap_mode="r") for name in ("x.npy", "y.npy"))

    def job() -> Any:
        hidden = rbf_kernel(x, MiniBatchKMeans(128, random_state=0).fit(x).cluster_centers_, gamma=1 / 36)
        return Ridge(1e-4).fit(hidden, y).predict(hidden)

    return job


def cases() -> list[Case]:
    peers = {"PyTorch loop": torch_loop, "plain vmap": plain_vmap, "torch.compile": torch_compiled}
    targets = {"PyTorch loop": 15.0, "plain vmap": 4.0, "torch.compile": 2.0}
    shape = f"trials of {ROWS} × 8, {CENTERS} centers, {STEPS} steps"
    adam = partial(Case, "Sweep of Adam trials", peers=peers)
    grid = partial(Case, "Search of 100 settings, with compiling", "front door", ours=search)
    stream = partial(
        Case, "Streamed fit and predict", "function", ours=streamed, peers={"scikit-learn": minibatch_kmeans}
    )
    searchers = {"GridSearchCV": grid_search}
    flags = [f"--grid={name}={','.join(map(str, values))}" for name, values in GRID.items()]
    return [
        adam("function", "small", f"16 {shape}", partial(trials, 16), mapped),
        adam("front door", "usual", f"256 {shape}", partial(trials, 256), swept, target=targets),
        Case(
            "Sweep of Adam trials, odd sizes",
            "front door",
            "usual",
            f"96 trials of 1,200 × 5, 24 centers, {STEPS} steps",
            odd_trials,
            swept,
            {"plain vmap": plain_vmap},
            target=4.0,
        ),
        grid("small", "500 × 8, 5 folds", partial(table, 500, 8), peers=searchers),
        grid("usual", "5,000 × 8, 5 folds", partial(table, 5000, 8), peers=searchers, target=10),
        Case(
            "Search of 100 settings",
            "command line",
            "small",
            "500 × 8, 5 folds",
            partial(csv, 500),
            command("rbfjax", "sweep", "data.csv", "--target=y", *flags),
            {"GridSearchCV": command(sys.executable, "-c", _SCRIPT)},
        ),
        stream("usual", "100,000 × 16, 128 centers", partial(on_disk, 100_000)),
        stream("large", "1,000,000 × 16, 128 centers", partial(on_disk, 1_000_000)),
    ]
