"""Simulated processes, and the linear model that nonlinear ones must beat."""

import numpy as np

from rbfjax.data.windows import lagged


def random_steps(rng: np.random.Generator, n: int, low: float, high: float) -> np.ndarray:
    """A signal that holds random levels for 3 to 25 samples each."""
    return np.repeat(rng.uniform(low, high, n), rng.integers(3, 26, n))[:n]


def cascaded_tanks(inflow: np.ndarray, valve: np.ndarray) -> np.ndarray:
    """The lower level of two tanks in series that drain by Torricelli's law, the lower through a valve."""
    upper = lower = 1.0
    levels = np.empty(len(inflow))
    for t, (fed, opening) in enumerate(zip(inflow, valve, strict=True)):
        levels[t] = lower
        for _ in range(10):
            between = upper**0.5
            upper = max(upper + 0.07 * (fed - between), 0.0)
            lower = max(lower + 0.07 * (between - opening * lower**0.5), 0.0)
    return levels


def arx_free_run(
    u: np.ndarray, y: np.ndarray, n_train: int, output_lags: list[int], input_lags: list[int]
) -> np.ndarray:
    """Fit a linear ARX model by least squares on the first `n_train` times, and run it freely after them."""
    first = max(*output_lags, *input_lags)
    drive = np.column_stack([lagged(u, input_lags, first), np.ones(len(u) - first)])
    table = np.hstack([lagged(y, output_lags, first), drive])[: n_train - first]
    feedback, gains = np.split(np.linalg.lstsq(table, y[first:n_train])[0], [len(output_lags)])
    run = y.copy()
    for t in range(n_train, len(y)):
        run[t] = run[t - np.array(output_lags)] @ feedback + drive[t - first] @ gains
    return run[n_train:]
