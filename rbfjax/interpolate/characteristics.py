"""Whether one condition at each boundary node suits an equation, by Fichera's (1960) rule."""

from functools import partial
from typing import Any

import numpy as np

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax.interpolate.differentiation import Operator

_ROUNDING = 1e-9
_REMEDY = "Step in time with differentiation_matrix"


@partial(jit, static_argnums=0)
def _coefficients(operator: Operator, x: Array) -> tuple[Array, Array]:
    """Those of the first derivatives (points, d), and of the second (points, d, d)."""

    def at(x: Array) -> tuple[Array, Array]:
        # The operator is linear, so on a polynomial about x its gradient is the coefficients.
        def applied(b: Array, a: Array) -> Array:
            return jnp.sum(operator(lambda p: jnp.sum((p - x) * (b + jnp.sum(a * (p - x), axis=1) / 2)), x))

        return jax.grad(applied, (0, 1))(jnp.zeros_like(x), jnp.zeros((len(x), len(x))))

    return jax.vmap(at)(x)


def require_posed(operator: Operator, interior: np.ndarray, boundary: np.ndarray, normals: Any) -> None:
    """Refuse waves, and transport or diffusion in time with conditions at both ends of its course."""
    inside = interior[:: -(-len(interior) // 64)]
    first, second = map(np.nan_to_num, _coefficients(operator, np.concatenate([boundary, inside])))
    low, high = np.linalg.eigvalsh(second[len(boundary) :])[:, [0, -1]].T
    definite = low * high / np.maximum(low**2 + high**2, np.finfo(float).tiny)
    if np.median(definite) < -_ROUNDING:
        raise ValueError(f"This is a wave equation, which boundary values do not settle. {_REMEDY}.")
    if np.median(definite) > _ROUNDING or np.shape(normals) != boundary.shape:
        return
    first, second = first[: len(boundary)], second[: len(boundary)]
    across = np.einsum("ni,nij,nj->n", normals, second, normals)
    flow = np.sum(first * normals, axis=1)[abs(across) <= _ROUNDING * abs(second).max()]
    if min(flow.max(initial=0), -flow.min(initial=0)) > _ROUNDING * abs(first).max():
        raise ValueError(
            "This equation carries its values from one side to the other, so conditions on both are too "
            f"many. {_REMEDY}, or move the nodes where it ends from nodes.boundary to nodes.interior."
        )
