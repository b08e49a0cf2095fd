"""The core: the forward pass, the loss with its gradient, the two-stage fit and default training.

Every contender computes a Gaussian network in float32. The code was tuned on other sizes than these.
"""

from functools import partial
from typing import Any

import numpy as np

from experiments.benchmarks import Case, Job

JOINT_STEPS = 2000
SQUARE = 2048


def network_inputs(n: int, d: int, m: int, rng: np.random.Generator, outputs: int = 1) -> dict[str, Any]:
    x = rng.normal(size=(n, d))
    arrays = {
        "x": x,
        "y": np.sin(x[:, :outputs]).squeeze(),
        "centers": rng.normal(size=(m, d)),
        "spreads": np.sqrt(d) * rng.uniform(0.5, 1.5, m),
        "weights": rng.normal(size=(m, outputs)).squeeze(),
    }
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def ours(gradient: bool, x: Any, y: Any, centers: Any, spreads: Any, weights: Any) -> Job:
    import jax

    import rbfjax

    basis = rbfjax.Basis(centers, np.log(spreads)[:, None])
    network, x, y = jax.device_put((rbfjax.Network(basis, weights), x, y))
    if gradient:
        return partial(jax.jit(jax.value_and_grad(rbfjax.losses.mse)), network, x, y)
    return partial(rbfjax.predict, network, x)


def _dense(xp: Any, params: Any, x: Any) -> Any:
    """The network as one would first write it, for any array library."""
    centers, log_spreads, weights = params
    r2 = (x * x).sum(1)[:, None] - 2 * x @ centers.T + (centers * centers).sum(1)
    return xp.exp(-r2 * xp.exp(-2 * log_spreads)) @ weights


def _dense_loss(xp: Any, params: Any, x: Any, y: Any) -> Any:
    return ((_dense(xp, params, x) - y) ** 2).mean()


def plain_jax(gradient: bool, x: Any, y: Any, centers: Any, spreads: Any, weights: Any) -> Job:
    import jax

    params, x, y = jax.device_put(((centers, np.log(spreads), weights), x, y))
    if gradient:
        return partial(jax.jit(jax.value_and_grad(partial(_dense_loss, jax.numpy))), params, x, y)
    return partial(jax.jit(partial(_dense, jax.numpy)), params, x)


def torch_compile(gradient: bool, x: Any, y: Any, centers: Any, spreads: Any, weights: Any) -> Job:
    import torch

    tensor = partial(torch.tensor, device="cuda" if torch.cuda.is_available() else "cpu")
    params = [tensor(a, requires_grad=gradient) for a in (centers, np.log(spreads), weights)]
    x, y = tensor(x), tensor(y)
    if gradient:
        loss = torch.compile(partial(_dense_loss, torch))
        return lambda: [slope.cpu() for slope in torch.autograd.grad(loss(params, x, y), params)]
    predict = torch.compile(partial(_dense, torch))
    return lambda: predict(params, x).cpu()


def rbf_kernel(x: Any, y: Any, centers: Any, spreads: Any, weights: Any) -> Job:
    """scikit-learn's kernel has one width for all centers, which is a little less work."""
    from sklearn.metrics import pairwise

    return lambda: pairwise.rbf_kernel(x, centers, gamma=float(spreads[0]) ** -2) @ weights


def product_inputs(rng: np.random.Generator) -> dict[str, Any]:
    return {"a": rng.normal(size=(SQUARE, SQUARE)).astype(np.float32)}


def xla_product(a: Any) -> Job:
    import jax

    from rbfjax._runtime.precision import dot

    return partial(jax.jit(dot), *jax.device_put((a, a.T.copy())))


def numpy_product(a: Any) -> Job:
    return partial(np.matmul, a, a.T.copy())


def table_inputs(package: str, item: str, target: str, rng: np.random.Generator) -> dict[str, Any]:
    """The standardized numeric columns of a real table."""
    from experiments import datasets

    frame = datasets.r_table(package, item).select_dtypes("number").dropna()
    frame = ((frame - frame.mean()) / frame.std()).astype(np.float32)
    return {"x": frame.drop(columns=target).to_numpy(), "y": frame[target].to_numpy()}


def two_stage(x: Any, y: Any) -> Job:
    import jax

    import rbfjax

    return partial(rbfjax.init, jax.random.key(0), x, y)


def kmeans_ridge(x: Any, y: Any) -> Job:
    from sklearn.cluster import KMeans
    from sklearn.linear_model import Ridge
    from sklearn.metrics import pairwise

    def fit() -> Any:
        centers = KMeans(64, max_iter=15, random_state=0).fit(x).cluster_centers_
        return Ridge(1e-2).fit(pairwise.rbf_kernel(x, centers), y)

    return fit


def _train(x: Any, y: Any, rate: float, **options: Any) -> Job:
    import optax

    import rbfjax

    return partial(rbfjax.train, two_stage(x, y)(), x, y, optax.adam(rate), JOINT_STEPS, **options)


def training_inputs(package: str, item: str, target: str, rng: np.random.Generator) -> dict[str, Any]:
    """A table, and the lowest loss that joint descent reaches on it at the better of two rates."""
    table = table_inputs(package, item, target, rng)
    goal, rate = min((float(_train(**table, rate=rate, solve=False)().loss), rate) for rate in (0.05, 0.01))
    return table | {"goal": goal, "rate": rate}


def default_training(x: Any, y: Any, goal: float, rate: float) -> Job:
    train = _train(x, y, 0.05, goal=goal)

    def reach() -> None:
        if not train().loss <= goal * (1 + 1e-6):
            raise RuntimeError("Default training did not reach the loss of joint descent.")

    return reach


def joint_training(x: Any, y: Any, goal: float, rate: float) -> Job:
    return _train(x, y, rate, solve=False)


def _network_cases(gradient: bool) -> list[Case]:
    peers: dict[str, Any] = {"plain JAX": partial(plain_jax, gradient)}
    peers |= {} if gradient else {"scikit-learn": rbf_kernel}
    compiled = peers | {"torch.compile": partial(torch_compile, gradient)}
    narrow, wide = (15, 5) if gradient else (6, 3)
    feature = "Loss and gradient" if gradient else "predict"
    return [
        Case(
            feature + note,
            "function",
            size,
            f"{n:,} × {d}, {m:,} centers",
            partial(network_inputs, n, d, m, outputs=outputs),
            partial(ours, gradient),
            compiled if size == "usual" else {} if gradient and size == "large" else peers,
            {"plain JAX": target},
            operations=(4 if gradient else 2) * n * m * (d + 2) if (size, outputs) == ("usual", 1) else None,
        )
        for note, size, n, d, m, outputs, target in [
            ("", "small", 200, 8, 32, 1, 1),
            ("", "usual", 70_001, 11, 411, 1, narrow),
            ("", "large", 700_001, 11, 411, 1, narrow),
            (", 3 features", "usual", 150_001, 3, 213, 1, narrow),
            (", 100 features", "usual", 25_013, 100, 611, 1, wide),
            (", 4 outputs", "usual", 90_007, 6, 277, 4, narrow),
        ]
    ]


def image_inputs(rng: np.random.Generator) -> dict[str, Any]:
    x = np.mgrid[:512, :512].reshape(2, -1).T / 512
    arrays = {"x": x, "centers": rng.random((5000, 2)), "shear": 0.3 * rng.normal(size=(5000, 2, 2))}
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def image_step(distances: Any, x: Any, centers: Any, shear: Any) -> Job:
    """Rotated Gaussians whose spreads are their mean spacing."""
    import jax

    import rbfjax

    basis = rbfjax.Basis(
        centers, np.full_like(centers, -np.log(len(centers)) / 2), shear, distances=distances
    )
    arguments = jax.device_put((rbfjax.Network(basis, centers[:, 0]), x, np.sin(20 * x).prod(axis=1)))
    return partial(jax.jit(jax.value_and_grad(rbfjax.losses.mse)), *arguments)


def cases() -> list[Case]:
    found = _network_cases(gradient=False) + _network_cases(gradient=True)
    row = "function", "usual", f"{SQUARE:,} × {SQUARE:,}"
    peers = {"NumPy": numpy_product}
    found.append(Case("Matrix product", *row, product_inputs, xla_product, peers, operations=2 * SQUARE**3))
    image = "function", "usual", "512 × 512 pixels, 5,000 rotated units", image_inputs
    dense: dict[str, Any] = {"all units, by product": partial(image_step, "product")}
    found.append(Case("Local loss and gradient", *image, partial(image_step, "auto"), dense))
    for size, shape, table in [
        ("small", "1,030 × 8", ("modeldata", "concrete", "compressive_strength")),
        ("usual", "6,259 × 6", ("Ecdat", "Computers", "price")),
        ("large", "53,940 × 6", ("ggplot2", "diamonds", "price")),
    ]:
        row = "function", size, f"{shape}, 64 centers"
        found.append(
            Case("init", *row, partial(table_inputs, *table), two_stage, {"scikit-learn": kmeans_ridge})
        )
        joint = {f"{JOINT_STEPS:,} joint Adam steps": joint_training}
        found.append(
            Case("train to a loss", *row, partial(training_inputs, *table), default_training, joint, 10)
        )
    return found
