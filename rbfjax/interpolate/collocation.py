"""Linear boundary value problems by collocation (Kansa, 1990), with the values at the nodes as unknowns."""

from typing import Any

import numpy as np

from rbfjax import kernels, validation
from rbfjax._runtime import factoring
from rbfjax._runtime.deferred import Array, jax
from rbfjax.interpolate.characteristics import require_posed
from rbfjax.interpolate.checks import listing
from rbfjax.interpolate.differentiation import (
    Function,
    Operator,
    along,
    check_operator,
    laplacian,
    retraced,
    space,
    weights,
)
from rbfjax.interpolate.field import double_precision
from rbfjax.interpolate.interpolator import RBFInterpolator
from rbfjax.interpolate.neighbors import kd_tree, nearest
from rbfjax.interpolate.nodes import Nodes, thinned

# A number, one number for each node, or a JAX function of one point.
Data = Any


def collocate(
    operator: Operator,
    source: Data,
    nodes: Nodes,
    *,
    dirichlet: Data = None,
    neumann: Data = None,
    neumann_where: Data = None,
    robin: Data = 0.0,
    neighbors: int | None = None,
    kernel: kernels.KernelLike = "quintic",
    epsilon: float | None = None,
    degree: int | None = None,
) -> RBFInterpolator:
    """Solve operator(u, x) = source inside, and on the boundary u = dirichlet or ∂u/∂n + robin·u = neumann.

    Source and boundary data are numbers, JAX functions of a point, or arrays over `nodes.points`
    and `nodes.boundary` respectively. With both conditions, `neumann_where` says where the second holds.
    With `neighbors` the system is sparse. The other settings are those of `differentiation_matrix`.

    Returns:
        The solution as an interpolator, whose `y` holds `nodes.points` and whose `d` holds u at them.
    """
    from scipy import sparse

    with double_precision():
        interior = validation.as_matrix(nodes.interior, "nodes.interior")
        boundary = validation.as_matrix(nodes.boundary, "nodes.boundary", n_features=interior.shape[1])
        points = np.concatenate([interior, boundary])
        problem = space(points, neighbors, kernel, epsilon, degree)
        operator = retraced(operator)
        if (order := check_operator(operator, problem)) > 2:
            raise ValueError(f"The operator has order {order}, which one boundary condition does not settle.")
        if operator is not laplacian:
            require_posed(operator, interior, boundary, nodes.normals)
        flux = _flux_rows(boundary, dirichlet, neumann, neumann_where)
        if neumann is None and (callable(robin) or np.any(robin)):
            raise ValueError("robin=a gives the condition ∂u/∂n + a u = neumann, so it needs neumann= too.")
        inner, blocks, rhs = np.arange(len(interior)), [], []
        if flux.any():
            normals = _normals(nodes.normals, interior, boundary, flux)
            ghosts, kept = _ghosts(points, boundary[flux], normals)
            inner = np.concatenate([inner, len(interior) + np.flatnonzero(flux)[kept]])
            problem = space(np.concatenate([points, ghosts]), neighbors, kernel, epsilon, problem.degree)
            rows = boundary[flux], normals, _sampled("robin", robin, boundary, flux)
            blocks.append(weights(_flux, problem, neighbors, *rows))
            rhs.append(_sampled("neumann", neumann, boundary, flux))
        if not flux.all():
            fixed = sparse.eye_array(len(boundary), len(problem.sites), k=len(interior), format="csr")[~flux]
            blocks.append(fixed if neighbors else fixed.toarray())
            rhs.append(_sampled("dirichlet", dirichlet, boundary, ~flux))
        blocks.append(weights(operator, problem, neighbors, points[inner]))
        rhs.append(_sampled("source", source, points, inner))
        values = _solve(sparse.vstack(blocks) if neighbors else np.concatenate(blocks), np.concatenate(rhs))
    return RBFInterpolator(points, values[: len(points)], neighbors, 0, kernel, epsilon, problem.degree)


def _normals(given: Any, interior: np.ndarray, boundary: np.ndarray, flux: np.ndarray) -> np.ndarray:
    """The unit normals at the boundary nodes marked by `flux`."""
    normals = validation.as_matrix(given, "nodes.normals", n_features=boundary.shape[1])
    validation.same_rows("nodes.normals", normals.shape, len(boundary))
    normals, edge = normals[flux], boundary[flux]
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    validation.positive("The length of each normal", lengths)
    near = interior[nearest(kd_tree(interior), edge, min(8, len(interior)))]
    if (inward := (np.einsum("nkd,nd->nk", near - edge[:, None], normals) > 0).all(axis=1)).any():
        validation.warn(
            f"Normals must point out of the domain, but rows {listing(np.flatnonzero(flux)[inward])} of "
            "nodes.normals point at the nearest interior nodes. Reverse them, or use more nodes there."
        )
    return normals / lengths


def _ghosts(points: np.ndarray, edge: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A node outside each point of `edge` where there is room, and a mask of those points.

    Each adds the unknown that lets the equation hold on the boundary as well. Without them a Neumann
    condition is one-sided, and its error can grow as nodes are added (Flyer et al., 2016).
    """
    tree = kd_tree(points)
    gap = np.median(tree.query(edge, [2, 3])[0])
    ghosts = edge + gap * normals
    kept = tree.query(ghosts)[0] > gap / 2
    kept[kept] = thinned(ghosts[kept], gap / 3)
    return ghosts[kept], kept


def _flux(u: Function, x: Array, normal: Array, robin: Array) -> Array:
    return along(u, x, normal) + robin * u(x)


def _flux_rows(boundary: np.ndarray, dirichlet: Data, neumann: Data, where: Data) -> np.ndarray:
    """Which boundary nodes carry the Neumann condition."""
    both = dirichlet is not None and neumann is not None
    if (dirichlet is None and neumann is None) or both != (where is not None) or not len(boundary):
        raise ValueError("Give boundary nodes with dirichlet=, or neumann=, or both and neumann_where=.")
    return (
        _sampled("neumann_where", where, boundary) != 0 if both else np.full(len(boundary), dirichlet is None)
    )


def _sampled(name: str, data: Data, x: np.ndarray, wanted: Any = slice(None)) -> np.ndarray:
    """Finite values of the data at the wanted rows of x."""
    values = np.squeeze(jax.jit(jax.vmap(data))(x) if callable(data) else data)
    if np.shape(values) not in ((), (len(x),)):
        raise ValueError(
            f"{name} must be a number, {len(x)} numbers, or a function from a point to a number."
        )
    values = np.broadcast_to(values, len(x))[wanted]
    return validation.as_targets(values, len(values), name)


def _solve(matrix: Any, rhs: np.ndarray) -> np.ndarray:
    """Solve with rows of equal size, refusing a problem that has no unique solution."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    sizes = abs(matrix).sum(axis=1)
    scale = 1 / np.where(sizes > 0, sizes, np.inf)
    matrix, rhs = sparse.diags_array(scale) @ matrix, scale * rhs
    if abs(matrix.sum(axis=1)).max() < 1e-11:
        raise ValueError(
            "Any constant can be added to the solution. Fix u somewhere: give dirichlet=, and leave one "
            "boundary node out of neumann_where=."
        )
    # The response to a random right-hand side estimates the size of the inverse.
    both = np.stack([rhs, np.random.default_rng(0).uniform(-1, 1, len(rhs))], axis=1)
    try:
        solved = (
            splu(matrix.tocsc()).solve(both) if sparse.issparse(matrix) else factoring.solve(matrix, both)
        )
    except (RuntimeError, np.linalg.LinAlgError):
        solved = np.full_like(both, np.inf)
    if not abs(solved[:, 1]).max() < 1e11 or abs(matrix @ solved[:, 0] - rhs).max() > 1e-5 * abs(rhs).max():
        raise ValueError(
            "The collocation system is singular. Check that the solution is unique, and that the operator "
            "vanishes at no node; with a kernel that has a width, raise epsilon."
        )
    return solved[:, 0]
