"""Levenberg–Marquardt as an Optax optimizer, and the Gauss–Newton matrix that it steps with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from rbfjax import validation
from rbfjax._runtime.deferred import Array, ArrayLike, jax, jax_linalg, jnp, optax
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.precision import dot
from rbfjax._runtime.tiling import fold_rows
from rbfjax.training.loop import select

MAX_WEIGHTS = 10_000
_LEAST_DAMPING, _MOST_DAMPING = 1e-30, 1e10


class Damping(NamedTuple):
    """μ at the start, and the factors applied to it after an accepted and after a rejected step.

    MATLAB's schedule is `Damping(1e-3, 0.1, 10)`. Its bold first steps saturate units, and the gentler one
    here (Transtrum and Sethna, 2012) usually needs far fewer steps.
    """

    start: ArrayLike = 0.1
    decrease: ArrayLike = 1 / 3
    increase: ArrayLike = 2.0

    def check(self) -> None:
        """Refuse a schedule under which a rejected step would be tried again without end."""
        bounds = {"start": self.start, "decrease": self.decrease, "increase − 1.1": self.increase - 1.1}
        for name, value in bounds.items():
            validation.if_known(validation.positive, f"The damping's {name}", value)


class _State(NamedTuple):
    damping: Array
    value: Array  # `minimize` reads it, and so records the very loss that was accepted.
    grad: Array  # Stays zero. It spares `minimize` a gradient that the Jacobian gives for nothing.


class _Trial(NamedTuple):
    mu: Array
    last: Array  # whether this is the last sweep of μ
    step: Array
    value: Array


def check_size(n_weights: int, itemsize: int = 8) -> None:
    """Refuse, before anything is allocated, a model whose Gauss–Newton matrix is too large."""
    job, n_bytes = f"Levenberg–Marquardt on {n_weights:,} weights", 4 * itemsize * n_weights**2
    advice = 'Use fewer units, or L-BFGS, which needs little memory, as in newff(x, y, optimizer="lbfgs").'
    if n_weights > MAX_WEIGHTS:
        raise ValueError(
            f"{job} needs {n_bytes / 1e9:,.1f} GB; the limit is {MAX_WEIGHTS:,} weights. {advice}"
        )
    require_memory(n_bytes, job, advice, on_device=True)


def gauss_newton(
    outputs: Callable[[Any, Any], Array], params: Any, x: Any, y: Array, weight: Array
) -> tuple[Array, Array]:
    """Σᵢ weightᵢ JᵢᵀJᵢ and Σᵢ weightᵢ Jᵢᵀeᵢ, for row i's errors eᵢ and their Jacobian Jᵢ.

    Only one tile of J exists at a time.
    """

    def row_errors(params: Any, x: Any, y: Array, root: Array) -> tuple[Array, Array]:
        errors = root * (outputs(params, jax.tree.map(lambda a: a[None], x)).ravel() - y.ravel())
        return errors, errors

    n_weights, n_outputs = optax.tree.size(params), y[0].size
    jacobian = (jax.jacrev if n_outputs <= n_weights else jax.jacfwd)(row_errors, has_aux=True)

    def tile(rows: tuple[Any, Array], weight: Array) -> Array:
        # Rows go last, where they vectorize, and the errors ride along as one more weight.
        blocks = jax.vmap(jacobian, (None, 0, 0, 0), -1)(params, *rows, jnp.sqrt(weight))
        flat = [jnp.moveaxis(block, 0, -2).reshape(-1, rows[1].size) for block in jax.tree.leaves(blocks)]
        stacked = jnp.concatenate(flat)
        return dot(stacked, stacked.T)

    products = fold_rows(tile, (x, y), weight, n_weights * n_outputs)
    return products[:-1, :-1], products[-1, :-1]


def marquardt(
    quadratic: Callable[[Array], tuple[Array, Array]], damping: Damping
) -> optax.GradientTransformationExtraArgs:
    """Steps Δ = −(H + μ h I)⁻¹ g on a vector, where H, g = `quadratic(vector)` and h is H's mean diagonal.

    A step that lowers the objective is taken, and μ falls. Otherwise μ rises and the step is tried again.
    If no μ helps, the update is zero. The factor h makes μ independent of the objective's units.
    """

    def init(vector: Array) -> _State:
        start = jnp.minimum(damping.start, _MOST_DAMPING).astype(vector.dtype)
        return _State(start, jnp.full_like(start, jnp.inf), jnp.zeros_like(vector))

    def update(
        _gradient: Array,
        state: _State,
        vector: Array,
        *,
        value: Array,
        value_fn: Callable[..., Array],
        **_: Any,
    ) -> tuple[Array, _State]:
        matrix, gradient = quadratic(vector)
        identity = jnp.mean(jnp.diag(matrix)) * jnp.eye(len(vector), dtype=vector.dtype)

        def attempt(trial: _Trial) -> _Trial:
            factor = jax.lax.linalg.cholesky(matrix + trial.mu * identity, symmetrize_input=False)
            step = -jax_linalg.cho_solve((factor, True), gradient)
            reached = value_fn(vector + step)
            # A failed factorization gives NaN, and so is one more rejected step.
            accepted = (reached < value) & jnp.all(jnp.isfinite(vector + step))
            mu = trial.mu * jnp.where(
                accepted, damping.decrease, jnp.where(trial.last, 100, damping.increase)
            )
            # Parameters in very different units may need less damping, not more: sweep once from the least.
            again = (mu > _MOST_DAMPING) & ~trial.last
            mu = jnp.maximum(jnp.where(again, 0, mu), _LEAST_DAMPING).astype(vector.dtype)
            return _Trial(mu, trial.last | again, *select(accepted, (step, reached), (trial.step, value)))

        def rejected(trial: _Trial) -> Array:
            return (trial.value == value) & (trial.mu <= _MOST_DAMPING)

        first = _Trial(state.damping, jnp.bool(False), jnp.zeros_like(vector), value)
        trial = jax.lax.while_loop(rejected, attempt, first)
        return trial.step, _State(trial.mu, trial.value, state.grad)

    return optax.GradientTransformationExtraArgs(init, update)  # type: ignore[arg-type]
