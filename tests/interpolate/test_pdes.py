"""Nodes, differentiation matrices and collocation, against closed forms and manufactured solutions."""

import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.path import Path
from scipy.linalg import expm
from scipy.spatial import KDTree

from rbfjax.interpolate import (
    Nodes,
    along,
    collocate,
    differentiation_matrix,
    halton,
    implicit_nodes,
    laplacian,
    polygon_nodes,
)
from rbfjax.interpolate.collocation import _normals

pytestmark = pytest.mark.filterwarnings("error")

L_SHAPE = [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]
HOLE = [(0.3, 0.3), (0.7, 0.3), (0.7, 0.7), (0.3, 0.7)]
INTERVAL = Nodes(np.linspace(0, 1, 30)[1:-1, None], np.array([[0.0], [1.0]]), np.array([[-1.0], [1.0]]))


def exact(x):
    return np.sin(2 * x[:, 0]) * np.exp(x[:, 1] / 2)


def slope(x):
    return np.c_[2 * np.cos(2 * x[:, 0]) * np.exp(x[:, 1] / 2), exact(x) / 2]


@pytest.mark.parametrize("outline", [L_SHAPE, L_SHAPE[::-1], [*L_SHAPE, L_SHAPE[0]]])
def test_polygon_nodes(outline):
    def inside(x):
        return Path(L_SHAPE).contains_points(x) & ~Path(HOLE).contains_points(x)

    interior, boundary, normals = polygon_nodes(outline, 300, holes=[HOLE])
    assert interior.shape == (300, 2) and inside(interior).all()
    assert inside(boundary - 1e-6 * normals).all() and not inside(boundary + 1e-6 * normals).any()
    assert len(boundary) == pytest.approx(9.6 / np.sqrt(2.84 / 300), abs=2)


@pytest.mark.parametrize("corners", [[(0, 0), (1, 1)], [(0, 0), (2, 2), (2, 0), (0, 1)]])
def test_a_polygon_must_enclose_a_domain(corners):
    with pytest.raises(ValueError, match="in order"):
        polygon_nodes(corners, 50)


@pytest.mark.parametrize("d", [2, 3])
def test_implicit_nodes_on_half_a_ball(d):
    interior, boundary, normals = implicit_nodes(lambda x: x @ x - 1, [0] + [-1.1] * (d - 1), [1.1] * d, 200)
    assert len(interior) == 200 and (np.linalg.norm(interior, axis=1) < 1).all()
    cut = abs(boundary[:, 0]) < 1e-9
    np.testing.assert_allclose(normals, np.where(cut[:, None], -np.eye(d)[0], boundary), atol=1e-8)
    gaps = KDTree(boundary).query(boundary, 2)[0][:, 1]
    assert 0.2 < cut.mean() < 0.5 and gaps.max() < 2 * gaps.min()


def test_three_neighbors_give_the_classical_stencil():
    matrix = differentiation_matrix(laplacian, np.arange(6) / 10, neighbors=3)
    np.testing.assert_allclose(matrix.toarray()[2], [0, 100, -200, 100, 0, 0], atol=1e-9)


@pytest.mark.parametrize("options", [{"neighbors": 30}, {"kernel": "gaussian", "epsilon": 3, "degree": -1}])
def test_differentiation_at_other_points(options):
    sites, x = halton(150), 0.2 + 0.6 * halton(160)[150:]
    matrix = differentiation_matrix(laplacian, sites, x, **options)
    np.testing.assert_allclose(matrix @ exact(sites), -3.75 * exact(x), atol=0.02)


def test_convergence_with_mixed_conditions():
    errors = []
    for n in (100, 400):
        nodes = polygon_nodes(L_SHAPE, n)
        x, edge = nodes.points, nodes.boundary
        solution = collocate(
            laplacian,
            -3.75 * exact(x),
            nodes,
            dirichlet=exact(edge),
            neumann=(slope(edge) * nodes.normals).sum(axis=1),
            neumann_where=edge[:, 1] == 0,
            neighbors=30,
        )
        between = polygon_nodes(L_SHAPE, 600).interior[450:]
        errors.append(np.std(solution(between) - exact(between)))
    # Half the spacing: an order above 3.
    assert errors[1] < min(errors[0] / 8, 1e-4)


def test_a_dense_system_with_variable_coefficients_and_robin_conditions():
    def transport(u, x):
        return -(1 + x[0]) * laplacian(u, x) + along(u, x, [2.0]) + u(x)

    solution = collocate(
        transport, lambda x: (2 - x[0]) * jnp.exp(x[0]), INTERVAL, neumann=[0, 2 * np.e], robin=1
    )
    np.testing.assert_allclose(solution([0.31, 0.77]), np.exp([0.31, 0.77]), atol=1e-4)


def test_diffusion_decays_at_the_right_rate():
    x = np.linspace(0, 1, 30)
    matrix = differentiation_matrix(laplacian, x, neighbors=11)[1:-1, 1:-1].toarray()
    start = np.sin(np.pi * x[1:-1])
    np.testing.assert_allclose(expm(0.1 * matrix) @ start, np.exp(-0.1 * np.pi**2) * start, atol=1e-5)


@pytest.mark.parametrize(
    ("operator", "options", "message"),
    [
        (lambda u, x: laplacian(u, x) + u(x) ** 2, {"dirichlet": 0}, "linear in u"),
        (lambda u, x: laplacian(u, x) - 1, {"dirichlet": 0}, "linear in u"),
        (laplacian, {"dirichlet": 0, "kernel": "thin_plate"}, "no derivatives of order 2"),
        (laplacian, {"dirichlet": 0, "kernel": "gaussian"}, "needs epsilon"),
        (laplacian, {"dirichlet": 0, "degree": 1}, "order 2 needs"),
        (laplacian, {"neumann": 0}, "Any constant"),
        (laplacian, {"dirichlet": 0, "neumann": 0}, "neumann_where"),
        (laplacian, {"dirichlet": [0, 1, 2]}, "2 numbers"),
        (laplacian, {"dirichlet": [0, np.nan]}, "dirichlet holds NaN"),
        (laplacian, {"neumann": 1, "robin": [-2, -2]}, "singular"),
    ],
)
def test_an_ill_posed_problem_is_refused(operator, options, message):
    with pytest.raises(ValueError, match=message):
        collocate(operator, 1.0, INTERVAL, **options)


def test_an_operator_sees_the_present_value_of_a_variable():
    def scaled(u, x):
        return factor * u(x)

    factor = 1.0
    first = differentiation_matrix(scaled, [0, 1, 2])
    factor = 3.0
    np.testing.assert_allclose(
        [3 * first, differentiation_matrix(scaled, [0, 1, 2])], [3 * np.eye(3)] * 2, atol=1e-12
    )


def test_too_wide_a_kernel_is_reported():
    with pytest.warns(UserWarning, match="too wide"):
        differentiation_matrix(laplacian, halton(150), halton(10), kernel="gaussian", epsilon=0.05, degree=-1)


def test_degenerate_nodes_are_named():
    with pytest.raises(ValueError, match="Nodes 2 and 40 are the same"):
        differentiation_matrix(laplacian, halton(40)[np.r_[:40, 2]])
    with pytest.warns(UserWarning, match="too few lines"):
        differentiation_matrix(laplacian, np.mgrid[:20, :2].reshape(2, -1).T, neighbors=12)


def test_normals_of_the_users_own():
    def read(normals):
        return _normals(normals, INTERVAL.interior, INTERVAL.boundary, np.array([False, True]))

    assert read([0.0, 3.0]).tolist() == [[1]]
    with pytest.warns(UserWarning, match="rows 1 of nodes.normals point at"):
        read([1.0, -1.0])
    with pytest.raises(ValueError, match=r"nodes\.normals has shape"):
        read([1.0])


def test_robin_is_not_ignored():
    with pytest.raises(ValueError, match="needs neumann"):
        collocate(laplacian, 1.0, INTERVAL, dirichlet=0, robin=2)


def transport(u, x):
    return along(u, x, [1.0, 0.5])


def second(u, x, direction):
    return along(lambda p: along(u, p, direction), x, direction)


def heat(u, x):
    return along(u, x, [0.0, 1.0]) - 0.1 * second(u, x, [1.0, 0.0])


SQUARE = polygon_nodes([(0, 0), (1, 0), (1, 1), (0, 1)], 200)


@pytest.mark.parametrize(
    ("operator", "exact", "starts"),
    [
        (transport, lambda x: jnp.sin(x[0] - 2 * x[1]), SQUARE.boundary.min(axis=1) == 0),
        (heat, lambda x: jnp.exp(-0.9 * x[1]) * jnp.sin(3 * x[0]), SQUARE.boundary[:, 1] < 1),
    ],
)
def test_an_evolution_takes_conditions_only_where_it_starts(operator, exact, starts):
    with pytest.raises(ValueError, match="conditions on both are too many"):
        collocate(operator, 0.0, SQUARE, dirichlet=0.0)
    interior = np.concatenate([SQUARE.interior, SQUARE.boundary[~starts]])
    nodes = Nodes(interior, SQUARE.boundary[starts], SQUARE.normals[starts])
    solution = collocate(operator, 0.0, nodes, dirichlet=exact)
    np.testing.assert_allclose(solution(SQUARE.interior), exact(SQUARE.interior.T), atol=2e-3)


def test_waves_are_refused():
    with pytest.raises(ValueError, match="wave equation"):
        collocate(lambda u, x: second(u, x, [0.0, 1.0]) - second(u, x, [0.6, 0.0]), 0.0, SQUARE, dirichlet=1)
