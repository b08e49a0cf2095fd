"""Levenberg–Marquardt: the time to bring a tanh network to a given error.

In the function's cases every contender starts from the same weights, once for each of three starts, and the
time is their sum. SciPy computes in double precision, and the others in single. PyTorch's trainer runs with
its own damping and with ours. In the front door's cases, newff draws its own starts, and all
compute in double precision.
"""

import contextlib
from functools import partial
from typing import Any

import numpy as np

from experiments.benchmarks import Case, Job

GOAL = 0.005  # The noise's variance is 0.0025, and the targets' about 1.
MAX_STEPS = 1000
Layers = list[np.ndarray]  # hidden weights, hidden biases, output weights, output bias


def problem(n: int, features: int, hidden: int, n_starts: int, rng: np.random.Generator) -> dict[str, Any]:
    """Friedman's first function, cut to the features at hand, and starts after Nguyen and Widrow."""
    x = rng.uniform(-1, 1, (n, features))
    y = np.sin(np.pi * x[:, 0] * x[:, 1]) + 0.05 * rng.normal(size=n)
    if features >= 5:
        y += 2 * x[:, 2] ** 2 + x[:, 3] + 0.5 * x[:, 4]

    def start() -> Layers:
        length, weights = 1.4 * hidden ** (1 / features), rng.uniform(-1, 1, (features, hidden))
        weights *= length / np.linalg.norm(weights, axis=0)
        biases = length * np.linspace(-1, 1, hidden) * np.sign(weights[0])
        return [weights, biases, rng.uniform(-1, 1, (hidden, 1)) * (3 / hidden) ** 0.5, np.zeros(1)]

    return {"x": x, "y": y, "starts": [start() for _ in range(n_starts)]}


def _check(error: float) -> float:
    if not error <= GOAL:
        raise RuntimeError(f"The error stopped at {error:.4g}, above the goal.")
    return error


def ours(x: np.ndarray, y: np.ndarray, starts: list[Layers]) -> Job:
    from rbfjax.mlp import MLP
    from rbfjax.training import levenberg_marquardt

    models = [MLP((a, c), (b, d), None, ("tanh", "linear")) for a, b, c, d in starts]  # type: ignore[arg-type]
    return lambda: [_check(float(levenberg_marquardt(m, x, y, MAX_STEPS, goal=GOAL).loss)) for m in models]


def front_door(x: np.ndarray, y: np.ndarray, starts: list[Layers]) -> Job:
    from rbfjax.neural import newff

    fit = partial(newff, x, y, len(starts[0][1]), goal=GOAL, validation_fraction=0)
    return lambda: [_check(fit(random_state=seed).training.loss) for seed in range(len(starts))]


def scipy_least_squares(method: str, x: np.ndarray, y: np.ndarray, starts: list[Layers]) -> Job:
    from scipy.optimize import least_squares

    rows, hidden = np.column_stack([x, np.ones(len(x))]), len(starts[0][1])
    split = rows.shape[1] * hidden

    def residuals(p: np.ndarray) -> np.ndarray:
        errors = np.tanh(rows @ p[:split].reshape(-1, hidden)) @ p[split:-1] + p[-1] - y
        if np.mean(errors**2) <= GOAL:
            raise StopIteration
        return errors

    def jacobian(p: np.ndarray) -> np.ndarray:
        units = np.tanh(rows @ p[:split].reshape(-1, hidden))
        first = rows[:, :, None] * ((1 - units**2) * p[split:-1])[:, None, :]
        return np.column_stack([first.reshape(len(x), -1), units, rows[:, -1]])

    def fit(layers: Layers) -> float:
        start = np.concatenate(layers, axis=None)
        with contextlib.suppress(StopIteration):
            found = least_squares(residuals, start, jacobian, method=method, x_scale=1.0)
            return _check(2 * found.cost / len(x))
        return GOAL

    return lambda: [fit(layers) for layers in starts]


def torch_lm(
    schedule: tuple[float, ...], dtype: str, x: np.ndarray, y: np.ndarray, starts: list[Layers]
) -> Job:
    import torch
    import torch_levenberg_marquardt as tlm

    tensor = partial(torch.tensor, dtype=getattr(torch, dtype))
    inputs, targets = tensor(x), tensor(y[:, None])

    def fit(layers: Layers) -> float:
        shape = layers[0].shape
        model = torch.nn.Sequential(torch.nn.Linear(*shape), torch.nn.Tanh(), torch.nn.Linear(shape[1], 1))
        for parameter, values in zip(model.parameters(), layers, strict=True):
            parameter.data = tensor(values.T).contiguous()
        damping = tlm.damping.StandardDampingStrategy(*schedule)
        trainer = tlm.training.LevenbergMarquardtModule(
            model, damping_strategy=damping, solve_method="cholesky"
        )
        for _ in range(MAX_STEPS):
            if (error := float(trainer.training_step(inputs, targets)[1])) <= GOAL:
                break
        return _check(error)

    return lambda: [fit(layers) for layers in starts]


def _torch_peers(dtype: str) -> dict[str, Any]:
    return {
        "torch-levenberg-marquardt": partial(torch_lm, (), dtype),
        "torch-levenberg-marquardt with our damping": partial(torch_lm, (0.1, 1 / 3, 2.0), dtype),
    }


def cases() -> list[Case]:
    scipy = {f"SciPy {method}": partial(scipy_least_squares, method) for method in ("trf", "lm")}
    found = []
    for size, n, features, hidden in [
        ("small", 200, 2, 10),
        ("usual", 2000, 8, 20),
        ("large", 20_000, 8, 20),
    ]:
        shape = f"{n:,} rows, {(features + 2) * hidden + 1} weights"
        inputs = partial(problem, n, features, hidden, 3)
        slow = {} if size == "large" else scipy
        target = dict.fromkeys([*scipy, "torch-levenberg-marquardt"], 3.0) if size == "usual" else None
        found.append(
            Case(
                "Levenberg–Marquardt",
                "function",
                size,
                shape,
                inputs,
                ours,
                slow | _torch_peers("float32"),
                target,
            )
        )
        if size != "large":
            found.append(
                Case("newff", "front door", size, shape, inputs, front_door, slow | _torch_peers("float64"))
            )
    return found
