"""First guesses at latent inputs. From random ones, a curved set of rows is usually learned with folds."""

import numpy as np

from rbfjax import validation
from rbfjax.pipeline import by_deviation

_LANDMARKS = 500
_NEIGHBORS = 8


def principal_axes(x: np.ndarray, n_components: int) -> np.ndarray:
    """The leading principal axes, as the columns of a matrix."""
    centered = x - x.mean(axis=0)
    axes = np.linalg.svd(centered, full_matrices=False)[2][:n_components].T
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])])


def _unrolled(x: np.ndarray, n_components: int) -> np.ndarray:
    """Isomap (Tenenbaum et al., 2000) on landmarks. For one component the graph is a tree, to cut loops."""
    from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
    from scipy.spatial import KDTree
    from scipy.spatial.distance import pdist, squareform

    landmarks = x[np.unique(np.linspace(0, len(x) - 1, _LANDMARKS).astype(int))]
    distances = squareform(pdist(landmarks) + 1e-6)  # To a graph, a distance of 0 is no edge.
    graph = minimum_spanning_tree(distances).toarray()
    if n_components > 1:
        graph = np.where(distances.argsort(axis=1).argsort(axis=1) <= _NEIGHBORS, distances, graph)
    squares = shortest_path(graph, directed=False) ** 2
    squares -= squares.mean(axis=1, keepdims=True)
    return (squares @ principal_axes(squares, n_components))[KDTree(landmarks).query(x)[1]]


def first_guesses(x: np.ndarray, n_components: int) -> list[np.ndarray]:
    """Standardized coordinates for the rows: their principal components, and the set unrolled."""
    if validation.count("n_components", n_components) >= min(x.shape):
        raise ValueError(f"n_components must be below the {len(x)} rows and the {x.shape[1]} columns.")
    guesses = x @ principal_axes(x, n_components), _unrolled(x, n_components)
    # Where the rows span fewer dimensions, the last components are only rounding errors.
    guesses = tuple(z * (z.std(axis=0) > 1e-9 * z.std(axis=0).max()) for z in guesses)
    return [by_deviation(z)(z) for z in guesses]


def linear_map(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The matrix that maps `x` to `y` best."""
    return np.linalg.lstsq(x, y, rcond=1e-6)[0]
