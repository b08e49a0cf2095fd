"""Dense BFGS as an Optax optimizer."""

from __future__ import annotations

from typing import Any, NamedTuple

from rbfjax._runtime.deferred import Array, ArrayLike, jnp, optax
from rbfjax._runtime.precision import dot

# Past this many weights the dense matrix costs more than the network does.
DENSE_WEIGHTS = 400


class _Curvature(NamedTuple):
    inverse: Array  # of the Hessian
    position: Array
    gradient: Array
    age: Array  # steps since the inverse was last I


def _scale_by_bfgs(scale: ArrayLike) -> optax.GradientTransformation:
    """H ← (I - ρsyᵀ) H (I - ρysᵀ) + ρssᵀ with ρ = 1/sᵀy, restarted from I where sᵀy ≤ 0 or H is stale."""

    def init(params: Any) -> _Curvature:
        return _Curvature(jnp.eye(params.size, dtype=params.dtype), params, 0 * params, jnp.int32(0))

    def update(gradient: Any, state: Any, params: Any = None) -> tuple[Array, _Curvature]:
        gradient = scale * gradient
        s, y = params - state.position, gradient - state.gradient
        curvature, pulled = jnp.sum(s * y), dot(state.inverse, y)
        half = (s * (1 + jnp.sum(y * pulled) / curvature) / 2 - pulled) / curvature
        updated = state.inverse + jnp.outer(half, s) + jnp.outer(s, half)
        keep = (curvature > 1e-12) & (state.age < 2 * s.size)
        inverse = jnp.where(keep, updated, jnp.eye(s.size, dtype=s.dtype))
        return dot(inverse, gradient), _Curvature(inverse, params, gradient, (state.age + 1) * keep)

    return optax.GradientTransformation(init, update)


def bfgs(n_weights: int, scale: ArrayLike = 1.0) -> optax.GradientTransformation:
    """BFGS with backtracking (Nash, 1990) for a flat vector of weights, or L-BFGS for a long one.

    The steps are those for `scale` times the objective: with the number of rows, a mean descends as its sum.
    """
    direction = _scale_by_bfgs(scale) if n_weights <= DENSE_WEIGHTS else optax.scale_by_lbfgs(memory_size=20)
    search = optax.scale_by_backtracking_linesearch(
        12, decrease_factor=0.2, increase_factor=1e9, store_grad=True
    )
    return optax.chain(direction, optax.scale(-1.0), search)
