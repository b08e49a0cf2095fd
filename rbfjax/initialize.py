"""New networks: the two-stage fit to data, and a random layer that needs none."""

from functools import partial
from typing import Any, Literal

from rbfjax import kernels, losses, spreads, validation
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, ArrayLike, Tracer, chex, jax, jnp
from rbfjax._runtime.precision import as_float, dot, namespace, stop_gradient
from rbfjax.basis import Basis, Distances, as_rows, make_basis
from rbfjax.batches import Rows
from rbfjax.centers import kmeans, sample
from rbfjax.network import Network
from rbfjax.objective import row_weights
from rbfjax.reweighting import Reweighting
from rbfjax.ridge import column_statistics

Layout = Literal["shared", "center", "feature", "center_feature", "rotated"]

# Whether a layout's spreads differ between centers, and between features.
_LAYOUTS = {
    "shared": (False, False),
    "center": (True, False),
    "feature": (False, True),
    "center_feature": (True, True),
    "rotated": (True, True),
}


def _lay_out(spread: Array, basis: Basis, layout: str) -> Array:
    """Give spreads the layout's shape, taking their geometric mean where centers must share."""
    per_center, per_feature = _LAYOUTS[layout]
    xp, (m, d) = namespace(spread), basis.centers.shape
    if not per_center and len(spread) > 1:
        spread = xp.exp(xp.average(xp.log(spread), axis=0, weights=basis.mask, keepdims=True))
    return xp.broadcast_to(spread, (m if per_center else 1, d if per_feature else spread.shape[1]))


def basis_on(
    centers: Array,
    x: Array,
    weight: Array,
    spread: Any,
    overlap: Any,
    neighbors: int,
    layout: str,
    **options: Any,
) -> Basis:
    """The basis that `init` puts on these centers. The `options` are those of `make_basis`."""
    if isinstance(spread, str):
        radius = namespace(x).linalg.norm(column_statistics(stop_gradient(x), weight)[1])
        rule = (
            partial(spreads.nearest, neighbors=neighbors) if spread == "nearest" else spreads.largest_distance
        )
        spread = overlap * rule(centers, mask=options["mask"], default=radius + (radius == 0))
    given = make_basis(centers, spread, **options)
    return make_basis(centers, _lay_out(given.spreads, given, layout), rotated=layout == "rotated", **options)


@partial(jit, static_argnames=("n_centers", "rules", "layout", "neighbors", "shape", "bias", "linear"))
def _init(
    key: Array,
    x: Array,
    y: Array,
    loss: losses.Loss,
    kernel: kernels.Kernel,
    numbers: dict[str, Array],
    *,
    n_centers: int,
    rules: tuple[str | None, str | None],
    layout: str,
    neighbors: int,
    shape: tuple[bool, Distances],
    bias: bool,
    linear: bool,
) -> Network:
    x = as_rows(x)
    weight, (normalized, distances) = row_weights(x, numbers["sample_weight"]), shape
    n_active = numbers["n_active"]
    mask = None if n_active is None else (jnp.arange(n_centers) < n_active).astype(x.dtype)

    if rules[0] == "kmeans":
        centers = kmeans(key, x, n_centers, sample_weight=weight, mask=mask)
    elif rules[0] == "sample":
        centers = sample(key, x, n_centers, sample_weight=weight)
    else:
        centers = as_rows(numbers["centers"]).astype(x.dtype)
        chex.assert_shape(centers, (None, x.shape[1]), custom_message="Centers need x's number of columns")

    spread, options = (
        rules[1] or numbers["spread"],
        {"kernel": kernel, "normalized": normalized, "mask": mask},
    )
    basis = basis_on(
        centers, x, weight, spread, numbers["overlap"], neighbors, layout, distances=distances, **options
    )
    y = as_float(y).astype(x.dtype)
    n_outputs = loss.outputs_for(y[0].size)
    zeros = jnp.zeros(y.shape[1:] if n_outputs == y[0].size else n_outputs, x.dtype)
    tail = (jnp.zeros_like(zeros, shape=(x.shape[1], *zeros.shape)), dot(weight, x) / jnp.sum(weight))
    weights = jnp.zeros_like(zeros, shape=(n_centers, *zeros.shape))
    blank = Network(basis, weights, zeros if bias else None, *(tail if linear else ()))
    rows, solver = Rows(x, y, weight), Reweighting.of(loss, y, weight, numbers["ridge"])
    network = solver.started(blank, rows)
    solver = solver.calibrated(network, rows, fixed_basis=True) if numbers["ridge"] is None else solver
    return network if loss.quadratic else solver.settled(network, rows)


def init(
    key: Array,
    x: ArrayLike,
    y: ArrayLike,
    n_centers: int = 64,
    kernel: kernels.KernelLike = "gaussian",
    *,
    centers: Literal["kmeans", "sample"] | ArrayLike = "kmeans",
    spread: Literal["nearest", "largest"] | ArrayLike = "nearest",
    layout: Layout = "center",
    neighbors: int = 2,
    overlap: ArrayLike | None = None,
    normalized: bool = False,
    bias: bool = True,
    linear: bool = False,
    loss: losses.LossLike = "mse",
    ridge: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_active: ArrayLike | None = None,
    distances: Distances = "auto",
) -> Network:
    """Fit a network in two stages (Moody and Darken, 1989), as a model or as a start for `train`.

    Args:
        key: A JAX random key.
        x: Inputs, with shape (rows, features), or (rows,) for one feature.
        y: Targets, with shape (rows,) or (rows, outputs). For classes, pass one-hot rows, or
            indices with the loss "cross_entropy".
        n_centers: The number of units; reduced, with a warning, to the number of rows.
        kernel: A built-in or registered name, a function of r², or a callable pytree with parameters.
        centers: "kmeans", "sample" for random rows, or the centers themselves.
        spread: "nearest" for the distance to the `neighbors` nearest centers, "largest" for the largest
            distance between centers over the root of their number, or values as `make_basis` takes them.
        layout: Which spreads can differ: "shared" (none), "center", "feature", "center_feature", or
            "rotated" for ellipsoids with free axes.
        neighbors: How many centers the "nearest" rule looks at.
        overlap: Multiplies a rule's spreads. The default is 2 for "nearest", and 1 for "largest" or
            when the output is normalized.
        normalized: Divide the units by their sum.
        bias: Add a constant.
        linear: Add a linear function of the inputs.
        loss: What the weights minimize, as in `train`. It also sets the outputs, such as log rates.
        ridge: The penalty on the weights, as in `losses`. By default 1e-4 for squared error; other losses
            choose it from the noise.
        sample_weight: One weight for each row.
        n_active: Use only this many centers and mask the others. It may be traced, unlike `n_centers`.
        distances: See `Basis`.
    """
    center_rule, spread_rule = (rule if isinstance(rule, str) else None for rule in (centers, spread))
    validation.one_of("centers", center_rule or "kmeans", ("kmeans", "sample"))
    validation.one_of("spread", spread_rule or "nearest", ("nearest", "largest"))
    validation.one_of("layout", layout, _LAYOUTS)
    x, y, sample_weight = validation.training_data(x, y, sample_weight)
    validation.if_known(validation.positive, "ridge", ridge, zero=True)
    validation.if_known(validation.positive, "spread", None if spread_rule else spread)
    loss = losses.get(loss)[0] or losses.mse
    if not isinstance(y, Tracer):
        loss.check(y)
    if center_rule is None:
        n_centers = len(jnp.asarray(centers))
    elif n_centers > len(x):
        validation.warn(f"{len(x)} rows cannot place {n_centers} centers; using {len(x)}.")
        n_centers = len(x)
    if overlap is None:
        overlap = 2.0 if spread_rule == "nearest" and not normalized else 1.0
    numbers = {
        "centers": None if center_rule else jnp.asarray(centers),
        "spread": None if spread_rule else jnp.asarray(spread),
        "overlap": overlap,
        "ridge": ridge,
        "sample_weight": sample_weight,
        "n_active": n_active,
    }
    return _init(
        key,
        x,
        loss.as_targets(y),
        loss,
        kernels.get(kernel),
        numbers,
        n_centers=n_centers,
        rules=(center_rule, spread_rule),
        layout=layout,
        neighbors=neighbors,
        shape=(normalized, distances),
        bias=bias,
        linear=linear,
    )


def layer(
    key: Array,
    n_features: int,
    n_centers: int,
    n_outputs: int | None = None,
    kernel: kernels.KernelLike = "gaussian",
    *,
    layout: Layout = "center",
    normalized: bool = False,
    dtype: Any = float,
) -> Network:
    """A random network that needs no data, for inputs of about unit variance such as another layer's outputs.

    Centers are standard normal, and spreads start equal, at their typical `spreads.nearest` times 2. Without
    `n_outputs` the network gives one number for each input, and no axis of outputs.

    >>> layer(jax.random.key(0), 3, 16, 2)(jnp.zeros((5, 7, 3))).shape
    (5, 7, 2)
    """
    validation.one_of("layout", layout, _LAYOUTS)
    m, d = validation.count("n_centers", n_centers), validation.count("n_features", n_features)
    outputs = () if n_outputs is None else (validation.count("n_outputs", n_outputs),)
    centers, weights = (
        jax.random.normal(key, (m, *shape), jnp.float32).astype(dtype)
        for key, shape in zip(jax.random.split(key), [(d,), outputs], strict=True)
    )
    build = partial(make_basis, centers, kernel=kernel, normalized=normalized)
    given = build((1 if normalized else 2) * spreads.nearest(centers, default=d**0.5))
    spread = _lay_out(_lay_out(given.spreads, given, "shared"), given, layout)
    return Network(
        build(spread, rotated=layout == "rotated"), weights / m**0.5, jnp.zeros(outputs, weights.dtype)
    )
