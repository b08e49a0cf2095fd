"""Nodes for differential equations: Halton points inside a domain, and even points on its boundary."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rbfjax import validation
from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax.interpolate.field import double_precision
from rbfjax.interpolate.neighbors import kd_tree
from rbfjax.records import storable

Inside = Callable[[np.ndarray], np.ndarray]


@storable("interpolate.Nodes")
class Nodes(NamedTuple):
    """Points inside a domain, points on its boundary, and the outward unit normal at each of those."""

    interior: np.ndarray
    boundary: np.ndarray
    normals: np.ndarray

    @property
    def points(self) -> np.ndarray:
        """The interior points, then the boundary's."""
        return np.concatenate([self.interior, self.boundary])


def halton(n: int, dimensions: int = 2) -> np.ndarray:
    """The first n points of Halton's sequence in the unit cube, without the origin.

    >>> halton(3).round(3).tolist()
    [[0.5, 0.333], [0.25, 0.667], [0.75, 0.111]]
    """
    from scipy.stats import qmc

    sequence = qmc.Halton(validation.count("dimensions", dimensions), scramble=False)
    return sequence.random(validation.count("n", n, 0) + 1)[1:]


def polygon_nodes(vertices: Any, n: int, *, holes: Sequence[Any] = ()) -> Nodes:
    """`n` nodes inside a polygon with these corners, less any holes, and nodes as dense along its edges."""
    starts, edges, area = [], [], 0.0
    for index, ring in enumerate((vertices, *holes)):
        corners = validation.as_matrix(ring, "A hole" if index else "vertices", n_features=2)
        offsets = corners - corners[:1]
        signed = np.sum(offsets[:-1, 0] * offsets[1:, 1] - offsets[:-1, 1] * offsets[1:, 0]) / 2
        if signed == 0:
            raise ValueError("A polygon needs three or more corners that enclose an area, listed in order.")
        # With the outline counterclockwise and holes clockwise, the domain is on the left of every edge.
        corners = corners if (signed > 0) == (index == 0) else corners[::-1]
        starts.append(corners)
        edges.append(np.roll(corners, -1, axis=0) - corners)
        area += -abs(signed) if index else abs(signed)
    start, edge = np.concatenate(starts), np.concatenate(edges)

    def inside(x: np.ndarray) -> np.ndarray:
        winding = np.zeros(len(x), int)
        for a, (dx, dy) in zip(start, edge, strict=True):
            left = dx * (x[:, 1] - a[1]) - dy * (x[:, 0] - a[0])
            crossed = (a[1] <= x[:, 1]) != (a[1] + dy <= x[:, 1])
            winding += np.where(crossed & (left * dy > 0), 1 if dy > 0 else -1, 0)
        if ((winding < 0) | (winding > 1)).any() or area <= 0:
            raise ValueError("The edges cross, or a hole is not inside. List each ring's corners in order.")
        return winding == 1

    spacing = np.sqrt(abs(area) / validation.count("n", n))
    boundary, normals = [], []
    for ring_start, ring_edge in zip(starts, edges, strict=True):
        lengths = np.linalg.norm(ring_edge, axis=1)
        ends = np.cumsum(lengths)
        count = max(4, round(ends[-1] / spacing))
        along = (np.arange(count) + 0.5) * ends[-1] / count
        which = np.searchsorted(ends, along)
        tangents = ring_edge[which] / lengths[which, None]
        boundary.append(ring_start[which] + (along - (ends - lengths)[which])[:, None] * tangents)
        normals.append(tangents[:, ::-1] * [1, -1])
    box = np.array([start.min(axis=0), start.max(axis=0)])
    return _filled(inside, box, n, spacing, np.concatenate(boundary), np.concatenate(normals))


def implicit_nodes(level: Callable[[Array], Array], low: Any, high: Any, n: int) -> Nodes:
    """`n` nodes where `level(x) < 0` in the box from `low` to `high`, and nodes as dense on the boundary.

    `level` is a JAX function of one point, in any dimension. Where the domain reaches the box, the box is
    its boundary.
    """
    box = validation.as_matrix([np.ravel(low), np.ravel(high)], "The box")
    validation.positive("high − low", box[1] - box[0])
    d = box.shape[1]

    def distance(x: Array) -> Array:
        """The signed distance to the boundary, to first order."""
        value, slope = jax.value_and_grad(lambda x: jnp.reshape(level(x), ()))(x)
        steepness = jax.lax.stop_gradient(jnp.maximum(jnp.linalg.norm(jnp.nan_to_num(slope)), 1e-150))
        return jnp.maximum(value / steepness, jnp.maximum(box[0] - x, x - box[1]).max())

    with double_precision():
        measure = jax.jit(jax.vmap(jax.value_and_grad(distance)))

        def inside(x: np.ndarray) -> np.ndarray:
            return np.asarray(jax.jit(jax.vmap(level))(x)).ravel() < 0

        share = inside(_spread(box, 2**14)).mean()
        if share < 1e-3:
            raise ValueError(
                "level(x) is negative in almost none of the box. Check its sign, or shrink the box."
            )
        spacing = (share * np.prod(box[1] - box[0]) / validation.count("n", n)) ** (1 / d)
        # Newton's method takes a dense sample of points near the boundary onto it.
        x = _spread(box, int(min(16 * n / share, 2**24)))
        x = x[abs(np.asarray(measure(x)[0])) < spacing]
        for _ in range(12):
            gap, slope = map(np.asarray, measure(x))
            normals = slope / np.linalg.norm(slope, axis=1, keepdims=True)
            x = x - gap[:, None] * normals
        landed = np.flatnonzero((abs(gap) < 1e-9 * spacing) & np.isfinite(normals).all(axis=1))
        if not len(landed):
            raise ValueError("No boundary was found. level(x) must pass through 0 with a slope.")
        chosen = landed[thinned(x[landed], 0.75 * spacing)]
        return _filled(inside, box, n, spacing, x[chosen], normals[chosen])


def _spread(box: np.ndarray, n: int) -> np.ndarray:
    """About evenly spaced points in a box."""
    return box[0] + halton(n, box.shape[1]) * (box[1] - box[0])


def thinned(x: np.ndarray, spacing: float) -> np.ndarray:
    """A mask of the points that are at least `spacing` from all that are kept before them."""
    tree, kept = kd_tree(x), np.ones(len(x), bool)
    for row in range(len(x)):
        if kept[row]:
            kept[tree.query_ball_point(x[row], spacing)] = False
            kept[row] = True
    return kept


def _filled(
    inside: Inside, box: np.ndarray, n: int, spacing: float, boundary: np.ndarray, normals: np.ndarray
) -> Nodes:
    """The boundary with the first n Halton points that lie inside it and do not crowd it."""
    tree, count = kd_tree(boundary), 2 * n
    while count < 10_000 * n and count < 2**26:
        x = _spread(box, count)
        x = x[inside(x)]
        x = x[tree.query(x, distance_upper_bound=spacing)[0] > 0.6 * spacing]
        if len(x) >= n:
            return Nodes(x[:n], boundary, normals)
        count *= 4
    raise ValueError(f"The domain is too thin for {n} evenly spaced nodes. Ask for more, or rescale an axis.")
