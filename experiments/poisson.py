"""Collocation converges on a non-convex domain, and a sparse Laplacian steps the heat equation.

python -m experiments poisson    (about 40 seconds)
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from experiments.results import Result, Tolerance
from experiments.trials import nested, run_trials
from rbfjax.interpolate import collocate, differentiation_matrix, laplacian, polygon_nodes

L_SHAPE = [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]
SIZES = (250, 500, 1000, 2000, 4000, 8000)
METHODS: dict[str, dict[str, Any]] = {
    "15 neighbors, degree 2": {"neighbors": 15, "degree": 2},
    "35 neighbors, degree 4": {"neighbors": 35, "degree": 4},
    "60 neighbors, degree 6": {"neighbors": 60, "degree": 6},
    "dense, degree 4": {"degree": 4},
}
DENSE_LIMIT = 2000
DIFFUSION_NODES, STEP, STEPS = 2000, 2.5e-4, 400
MODES = [(1, 1, 1.0), (2, 3, 0.8), (4, 1, 0.5)]


def exact(points: np.ndarray) -> np.ndarray:
    return np.sin(3 * points[:, 0]) * np.cos(2 * points[:, 1])


def exact_gradient(points: np.ndarray) -> np.ndarray:
    x, y = points.T
    return np.column_stack([3 * np.cos(3 * x) * np.cos(2 * y), -2 * np.sin(3 * x) * np.sin(2 * y)])


def poisson_error(n: int, options: dict[str, Any]) -> float:
    """Solve Δu = −13 u*, with u*'s flux on the two edges of the notch and its values on the others."""
    nodes = polygon_nodes(L_SHAPE, n)
    solution = collocate(
        laplacian,
        -13 * exact(nodes.points),
        nodes,
        dirichlet=exact(nodes.boundary),
        neumann=np.sum(exact_gradient(nodes.boundary) * nodes.normals, axis=1),
        neumann_where=nodes.boundary.min(axis=1) > 0.999999,
        **options,
    )
    return float(np.sqrt(np.mean((solution.d - exact(nodes.points)) ** 2)))


def heat(points: np.ndarray, time: float) -> np.ndarray:
    """Decaying modes, which vanish on every edge of the L."""
    x, y = np.pi * points.T
    terms = [
        a * np.exp(-(j**2 + k**2) * np.pi**2 * time) * np.sin(j * x) * np.sin(k * y) for j, k, a in MODES
    ]
    return np.sum(terms, axis=0)


def diffuse() -> tuple[np.ndarray, np.ndarray]:
    """The interior nodes, and u on them after each step of Crank and Nicolson's method."""
    nodes, n = polygon_nodes(L_SHAPE, DIFFUSION_NODES), DIFFUSION_NODES
    half = STEP / 2 * differentiation_matrix(laplacian, nodes.points, nodes.interior, neighbors=35)[:, :n]
    implicit = splu((sparse.eye_array(n) - half).tocsc())
    states = [heat(nodes.interior, 0)]
    for _ in range(STEPS):
        states.append(implicit.solve(states[-1] + half @ states[-1]))
    return nodes.interior, np.array(states)


def run() -> Result:
    grids = [
        {"method": [name], "n": [n for n in SIZES if "neighbors" in options or n <= DENSE_LIMIT]}
        for name, options in METHODS.items()
    ]
    table = run_trials(
        lambda key, method, n: {"error": poisson_error(n, METHODS[method])}, grids, [0], compile=False
    )
    errors = nested(table, "error", "method")
    x, states = diffuse()
    times = STEP * np.arange(STEPS + 1)
    truth = np.array([heat(x, time) for time in times])
    relative = np.linalg.norm(states - truth, axis=1) / np.linalg.norm(truth, axis=1)
    shown = polygon_nodes(L_SHAPE, SIZES[0])
    return Result(
        settings={
            "domain": L_SHAPE,
            "sizes": SIZES,
            "methods": METHODS,
            "nodes": DIFFUSION_NODES,
            "step": STEP,
        },
        seeds=[],
        numbers={"errors": errors, "largest diffusion error": relative.max()},
        drawing={
            "interior": shown.interior.round(3).T,
            "boundary": shown.boundary.round(3).T,
            "x": x.round(3).T,
            "states": {f"{times[step]:g}": states[step].round(3) for step in (0, 60)},
            "times": times[4::4],
            "relative": relative[4::4],
        },
        tolerance=Tolerance(0.1, 1e-8),
    )
