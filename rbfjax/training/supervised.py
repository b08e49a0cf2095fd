"""Fit any pytree to rows of data, by Levenberg–Marquardt or by an Optax optimizer."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from rbfjax import losses, validation
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, flatten_util, jax, jnp, optax
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.precision import as_float
from rbfjax._runtime.threads import solving_often
from rbfjax._runtime.tiling import sum_rows
from rbfjax.basis import as_rows
from rbfjax.mlp import MLP
from rbfjax.network import Network, forward
from rbfjax.objective import row_weights
from rbfjax.reweighting import target_statistics
from rbfjax.training.coordinates import PARTS, coordinates, learned_parts
from rbfjax.training.loop import Descent, Stop, minimize
from rbfjax.training.marquardt import Damping, check_size, gauss_newton, marquardt
from rbfjax.training.result import Fit

Outputs = Callable[[Any, Any], Array]
Examples = tuple[Any, Array, Array]  # inputs (an array, or a pytree of them), targets, weights

# What a ridge shrinks in an MLP or an RBF network.
WEIGHTS = ("weights", "linear", "skip")


def apply(model: Any, x: Array) -> Array:
    """The outputs of an MLP, an RBF network or a callable pytree, on one tile of rows."""
    return forward(model, x) if isinstance(model, Network) else model(x)


def leaves_named(tree: Any, names: Collection[str]) -> list[Array]:
    """The arrays of a pytree that lie under an attribute with one of these names."""
    paths = jax.tree.leaves_with_path(tree)
    return [leaf for path, leaf in paths if any(getattr(key, "name", None) in names for key in path)]


def mean_error(
    outputs: Outputs, model: Any, rows: Examples, errors: Outputs = losses.mse.row_errors
) -> Array:
    """The weighted mean over rows of `errors(outputs(model, x), y)`, a tile at a time."""
    x, y, weight = rows

    def tile(model: Any, rows: tuple[Any, Array], weight: Array) -> Array:
        return jnp.sum(weight * errors(outputs(model, rows[0]), rows[1]))

    width = y[0].size + sum(sum(leaf.shape) for leaf in jax.tree.leaves(model))
    return sum_rows(tile, model, (x, y), weight, width) / jnp.sum(weight)


def fit_rows(
    outputs: Outputs,
    params: Any,
    rows: Examples,
    steps: int,
    optimizer: optax.GradientTransformation | Damping,
    *,
    build: Callable[[Any], Any] = lambda params: params,
    errors: Outputs = losses.mse.row_errors,
    penalties: Callable[[Any], list[Array]] = lambda _: [],
    held_out: Examples | None = None,
    **stopping: Any,
) -> Descent:
    """Minimize `mean_error` plus the sum of the squared `penalties`. Call it inside `jit`.

    Args:
        outputs: `outputs(model, x)` for some rows. It must close over no traced value.
        params: The pytree to start from.
        rows: The inputs, the targets and the rows' weights.
        steps: The most updates to take.
        optimizer: An Optax optimizer, or a `Damping` for Levenberg–Marquardt, which needs squared errors.
        build: Makes the model from the parameters. The result holds the best model.
        errors: Each row's error, as in `losses`.
        penalties: `penalties(model)` gives arrays in which each entry depends on one parameter.
        held_out: Rows whose error picks the best step.
        stopping: `goal`, `patience` and `tolerance`, as `minimize` takes them.
    """
    start, unravel = flatten_util.ravel_pytree(params)
    # L-BFGS keeps ten steps and ten gradients, beside a line search's copies.
    require_memory(32 * start.nbytes, f"Training {start.size:,} weights", "Use fewer units.", on_device=True)

    def model_at(vector: Array) -> Any:
        return build(unravel(vector))

    def objective(vector: Array) -> Array:
        model = model_at(vector)
        return mean_error(outputs, model, rows, errors) + optax.tree.norm(penalties(model), squared=True)

    def quadratic(vector: Array) -> tuple[Array, Array]:
        x, y, weight = rows
        share = weight / (jnp.sum(weight) * y[0].size)
        matrix, gradient = gauss_newton(lambda at, x: outputs(build(at), x), unravel(vector), x, y, share)
        # The penalties' own Gauss–Newton matrix is diagonal, so its product with ones gives it whole.
        values, forth = jax.linearize(lambda vector: penalties(model_at(vector)), vector)
        back = jax.linear_transpose(forth, vector)
        return matrix + jnp.diag(back(forth(jnp.ones_like(vector)))[0]), gradient + back(values)[0]

    def score(vector: Array) -> Array:
        assert held_out is not None
        return mean_error(outputs, model_at(vector), held_out, errors)

    if isinstance(optimizer, Damping):
        optimizer = marquardt(quadratic, optimizer)
    descent = minimize(objective, start, optimizer, steps, score=held_out and score, **stopping)
    return descent._replace(params=model_at(descent.params))


@partial(jit, static_argnames=("steps", "outputs", "learn"))
def _levenberg_marquardt(
    model: Any,
    data: Any,
    held_out: Any,
    ridge: Array | None,
    damping: Damping,
    stopping: dict[str, Any],
    *,
    steps: int,
    outputs: Outputs,
    learn: tuple[str, ...],
) -> Fit:
    def as_floats(x: Array, y: Array, sample_weight: Array | None) -> Examples:
        x = as_rows(x) if isinstance(model, MLP | Network) else as_float(x)
        x = x.astype(dtype)
        return x, as_float(y).astype(dtype), row_weights(x, sample_weight)

    dtype = jnp.result_type(as_float(data[0]), *jax.tree.leaves(model))
    model = jax.tree.map(lambda a: jnp.asarray(a, dtype), model)
    x, y, weight = rows = as_floats(*data)
    params, build = model, lambda params: params
    if isinstance(model, Network):
        y_scale = losses.mse.scale(target_statistics(y, weight))
        frame = coordinates(model, learn, x, weight, y_scale)
        params, build = frame.start(), frame.to_network

    def penalties(model: Any) -> list[Array]:
        if ridge is None:
            return []
        is_ours = isinstance(model, MLP | Network)
        weights = leaves_named(model, WEIGHTS) if is_ours else jax.tree.leaves(model)
        return [jnp.sqrt(ridge / (jnp.sum(weight) * y[0].size)) * leaf for leaf in weights]

    held = None if held_out is None else as_floats(*held_out)
    found = fit_rows(
        outputs, params, rows, steps, damping, build=build, penalties=penalties, held_out=held, **stopping
    )
    diverged = found.stop == Stop.DIVERGED
    best, loss = jax.tree.map(
        lambda a: jnp.where(diverged, jnp.nan, a), (found.params, found.history[found.best_step])
    )
    return Fit(best, loss, found.stop, found.steps, found.best_step, found.history, found.scores, None)


def levenberg_marquardt(
    model: Any,
    x: ArrayLike,
    y: ArrayLike,
    steps: int = 1000,
    *,
    goal: ArrayLike = 0.0,
    validation_data: tuple[ArrayLike, ...] | None = None,
    patience: ArrayLike = 6,
    tolerance: ArrayLike = 0.0,
    ridge: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    learn: str | Collection[str] = ("centers", "spreads", "weights"),
    outputs: Outputs = apply,
    damping: Damping = Damping(),  # noqa: B008
) -> Fit:
    """Minimize the mean squared error (Hagan and Menhaj, 1994), and return the best step.

    The objective never rises. Memory grows with the square of the weights, and not with rows × weights.
    If the objective is not finite at the start, the fit has diverged, and its loss and weights are NaN.

    Args:
        model: An RBF network, an MLP, or any pytree of floats for which `outputs` is given.
        x: Inputs, a sample in each row.
        y: Targets, with shape (rows,) or (rows, outputs).
        steps: The most steps (epochs) to take. Rejected tries do not count.
        goal: Stop when the objective is at most this.
        validation_data: `(x, y)` or `(x, y, sample_weight)`, whose error picks the best step.
        patience: Stop after this many steps without a new best.
        tolerance: Stop when a step lowers the objective by at most this share of it.
        ridge: The penalty on the weights, as in `losses`; for a pytree of your own, on all its arrays.
        sample_weight: One weight for each row.
        learn: For an RBF network, which of "centers", "spreads" and "weights" change.
        outputs: `outputs(model, x)` gives the outputs for some rows, each from its own row alone.
        damping: The schedule of μ.

    >>> x = jnp.linspace(0, 1, 20)
    >>> decay = lambda p, x: p["size"] * jnp.exp(-p["rate"] * x)
    >>> start = {"size": 1.0, "rate": 1.0}
    >>> fit = levenberg_marquardt(start, x, 2 * jnp.exp(-3 * x), goal=1e-10, outputs=decay)
    >>> round(float(fit.network["rate"]), 3), fit.reason
    (3.0, 'reached the goal')
    """
    learn = learned_parts(learn, model)
    data = validation.training_data(x, y, sample_weight)
    held_out = None if validation_data is None else validation.training_data(*validation_data)
    for name, value in {"goal": goal, "tolerance": tolerance, "ridge": ridge}.items():
        validation.if_known(validation.positive, name, value, zero=True)
    validation.if_known(validation.positive, "patience", patience)
    damping.check()
    names = [name for part in learn for name in PARTS[part]]
    learned = leaves_named(model, names) if isinstance(model, Network) else jax.tree.leaves(model)
    n_weights = sum(map(jnp.size, learned))
    check_size(n_weights)
    stopping = {"goal": goal, "patience": patience, "tolerance": tolerance}
    steps = validation.count("steps", steps, minimum=0)
    run = partial(_levenberg_marquardt, model, data, held_out, ridge, damping, stopping)
    return solving_often(n_weights, partial(run, steps=steps, outputs=outputs, learn=learn))
