"""Points that lie among the rows but are none of them, for a model to keep in their place."""

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from rbfjax.data.repeats import distinct


def blurred(x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """For each of the first `count` different rows, a mean of it and its two nearest others.

    The weights are random, so that no mean falls on a row of a grid, and the means cannot be solved for rows.
    """
    x = x[distinct(x)[0]].astype(float)
    centered, size = x - x.mean(axis=0), min(3, len(x))
    squares = euclidean_distances(centered[:count], centered, squared=True)
    nearest = [np.arange(len(squares))]
    for _ in range(size - 1):
        squares[nearest[0], nearest[-1]] = np.inf
        nearest.append(squares.argmin(axis=1))
    shares = rng.uniform(1, 2, (size, len(squares), 1)) * np.array([2, 1, 1])[:size, None, None]
    return (shares * x[np.array(nearest)]).sum(axis=0) / shares.sum(axis=0)
