"""Weight elimination: a penalty that counts weights, and the deletion of those that it silences."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from rbfjax import mlp, validation
from rbfjax._runtime.compiling import quick_jit
from rbfjax._runtime.interrupts import interruptibly
from rbfjax._runtime.precision import dot
from rbfjax.data.names import column_names
from rbfjax.mlp import MLP
from rbfjax.neural.fitting import Hidden, count_weights, error_unit, layer_sizes, new_mlp, take_rows
from rbfjax.neural.models import Model, Training, describe
from rbfjax.pipeline import Chain, by_deviation
from rbfjax.records import storable
from rbfjax.training import Damping, Stop
from rbfjax.training.marquardt import check_size
from rbfjax.training.supervised import Examples, fit_rows, mean_error

_STEPS_PER_STAGE = 30


def _roots(network: MLP, w0: ArrayLike) -> list[Array]:
    return [weights / jnp.sqrt(w0**2 + weights**2) for weights in network.weights]


def elimination_penalty(network: MLP, w0: ArrayLike = 1.0) -> Array:
    """Σ (w/w₀)² / (1 + (w/w₀)²): about the number of weights above w₀ (Weigend et al., 1990)."""
    return sum((jnp.sum(roots**2) for roots in _roots(network, w0)), jnp.zeros(()))


def delete_dead(network: MLP, threshold: ArrayLike) -> MLP:
    """Zero the weights below `threshold`, and all those of a unit that is left without inputs or outputs."""
    weights, biases = [jnp.where(jnp.abs(w) < threshold, 0, w) for w in network.weights], list(network.biases)
    for layer, name in enumerate(network.activations[:-1]):
        # A unit without inputs gives a constant, which the next layer's biases take over.
        constant = jnp.all(weights[layer] == 0, axis=0)
        biases[layer + 1] += dot(constant * mlp.ACTIVATIONS[name](biases[layer]), weights[layer + 1])
        weights[layer + 1] *= ~constant[:, None]
    for layer in reversed(range(len(weights) - 1)):
        weights[layer] *= jnp.any(weights[layer + 1] != 0, axis=1)
    return dataclasses.replace(network, weights=tuple(weights), biases=tuple(biases))


@quick_jit
def _stages(
    start: MLP, rows: Examples, penalties: Array, w0: Array, decay: Array, threshold: Array, stop_after: Array
) -> tuple[MLP, Array]:
    """The network and its mean squared error after each penalty in turn."""

    def stage(network: MLP, penalty: Array) -> tuple[MLP, tuple[MLP, Array]]:
        def masked(new: MLP) -> MLP:
            alive = [w * (old != 0) for w, old in zip(new.weights, network.weights, strict=True)]
            return dataclasses.replace(new, weights=tuple(alive))

        def roots(new: MLP) -> list[Array]:
            parts = *_roots(new, w0), *(jnp.sqrt(decay) * weights for weights in new.weights)
            return [jnp.sqrt(penalty) * part for part in parts]

        options: Any = {"build": masked, "penalties": roots, "tolerance": 1e-6, "stop_after": stop_after}
        trained = fit_rows(mlp.apply, network, rows, _STEPS_PER_STAGE, Damping(), **options).params
        # Nothing is small for a reason until the penalty has begun.
        pruned = delete_dead(trained, threshold * (penalty > 0))
        return pruned, (pruned, mean_error(mlp.apply, pruned, rows))

    return jax.lax.scan(stage, start, penalties)[1]


@storable("neural.Deletion")
class Deletion(NamedTuple):
    """At which stage and penalty something went.

    `place` is (layer, from, to) for the `kind` "weight", (layer, unit) for "unit" and (column,) for "input".
    Layers count from 0, and units keep the numbers that they had in the whole network.
    """

    stage: int
    penalty: float
    kind: str
    place: tuple[int, ...]


def _deletions(path: MLP, penalties: np.ndarray) -> list[Deletion]:
    found = []
    for layer, weights in enumerate(path.weights):
        dead = np.asarray(weights) == 0
        nodes = ("unit", (layer - 1,)) if layer else ("input", ())
        for (kind, prefix), gone in [(("weight", (layer,)), dead), (nodes, dead.all(axis=2))]:
            for place in np.argwhere(gone[-1]).tolist():
                stage = int(gone[:, *place].argmax())
                found.append(Deletion(stage, float(penalties[stage]), kind, (*prefix, *place)))
    return sorted(found, key=lambda deletion: deletion.stage)


def _compact(network: MLP) -> MLP:
    """The same function without its dead hidden units."""
    kept = [slice(None), *(np.any(weights, axis=1) for weights in network.weights[1:]), slice(None)]
    weights = tuple(w[kept[layer]][:, kept[layer + 1]] for layer, w in enumerate(network.weights))
    biases = tuple(bias[kept[layer + 1]] for layer, bias in enumerate(network.biases))
    return MLP(weights, biases, None, network.activations)


@storable("neural.Pruned")
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Pruned(Model):
    """A network after weight elimination. The epochs of its `training` are the stages.

    Attributes:
        penalties: λ at each stage.
        path: The whole network at each stage: an MLP whose arrays have the stage as their first axis.
        deletions: What went when, to the last stage. The model is that of `training.best_epoch`.
    """

    penalties: np.ndarray
    path: MLP
    deletions: list[Deletion]

    @property
    def inputs(self) -> list[Any]:
        """The names or positions of the inputs that are still used."""
        used = np.flatnonzero(self.network.weights[0].any(axis=1)).tolist()
        return used if self.columns is None else [self.columns[column] for column in used]

    def __repr__(self) -> str:
        stage, left = self.training.best_epoch, sum(map(np.count_nonzero, self.network.weights))
        return (
            f"{self.title}: {describe(self.network)}; {left} of {sum(w[0].size for w in self.path.weights)} "
            f"connections are left, from the inputs {self.inputs}.\n"
            f"Kept stage {stage}: penalty {self.penalties[stage]:.3g}, loss {self.training.loss:.4g}."
        )


def weight_elimination(
    x: Any,
    y: Any,
    hidden: Hidden = 10,
    activation: str = "tanh",
    *,
    w0: float = 0.25,
    decay: float = 0.5,
    threshold: float = 0.02,
    penalties: Any = None,
    goal: float | None = None,
    n_starts: int = 3,
    random_state: int = 0,
) -> Pruned:
    """Fit an MLP on standardized data while λ · `elimination_penalty` rises, and delete what dies.

    Args:
        x: Inputs, with shape (rows, features), or a data frame of numbers.
        y: Targets, with shape (rows,) or (rows, outputs).
        hidden: The size of the hidden layer, or of each, to begin with.
        activation: The hidden units, as in `newff`.
        w0: The size from which a weight counts as one.
        decay: Adds λ · decay · Σ w². The penalty alone is flat for large weights, and cannot shrink them.
        threshold: After each stage, weights below this are deleted for good.
        penalties: λ for each stage. The default is 0, and then from 10⁻⁶ to 0.03, or further for few rows.
        goal: Keep the smallest network whose mean squared error is at most this. Without a goal, keep the
            one with the least Bayesian information criterion.
        n_starts: Follow the stages from this many starts.
        random_state: Seeds the starts.
    """
    rows = validation.as_matrix(x)
    targets = validation.as_targets(y, len(rows))
    columns = targets.reshape(len(rows), -1)
    schedule = _schedule(columns.size) if penalties is None else np.ravel(penalties) * 1.0
    validation.count("The number of penalties", len(schedule))
    validation.count("random_state", random_state, 0)
    validation.positive("w0", w0)
    for name, value in {
        "decay": decay,
        "threshold": threshold,
        "penalties": schedule,
        "goal": goal or 0,
    }.items():
        validation.positive(name, value, zero=True)
    sizes = layer_sizes(rows.shape[1], hidden, columns.shape[1])
    check_size(count_weights(sizes))
    inputs, outputs = by_deviation(rows), by_deviation(columns)
    data = take_rows(inputs(rows), outputs(columns), np.ones(len(rows)), np.ones(len(rows), bool))

    def follow(start: int) -> tuple[tuple[float, ...], int, MLP, np.ndarray]:
        new = new_mlp(random_state, start, sizes, activation)
        # Standardized inputs span about twice the range that the start is laid out for.
        new = dataclasses.replace(new, weights=(new.weights[0] / 2, *new.weights[1:]))
        path, errors = interruptibly(_stages, new, data, schedule, float(w0), float(decay), float(threshold))
        ranks: list[tuple[float, ...]]
        size: Any = sum(np.count_nonzero(w, axis=(1, 2)) + w.any(axis=1).sum(axis=1) for w in path.weights)
        errors = errors * error_unit(outputs)
        if goal is None:
            ranks = list(
                zip(_information(errors / error_unit(outputs), size, columns.size), size, strict=True)
            )
        else:
            ranks = list(zip(np.maximum(errors, goal), size, errors, strict=True))
        return min(ranks), ranks.index(min(ranks)), path, errors

    _, stage, path, errors = min(
        map(follow, range(validation.count("n_starts", n_starts))), key=lambda f: f[0]
    )
    if goal is not None and errors[stage] > goal:
        validation.warn(f"No stage reached the goal; the least error was {errors[stage]:.4g}.")
    network = _compact(jax.tree.map(lambda stacked: stacked[stage], path))
    chain = Chain((inputs, network, outputs.inverse), targets.ndim == 1)
    training = Training(Stop.STEPS, stage, errors)
    names = column_names(x)
    return Pruned("Weight elimination", chain, training, names, schedule, path, _deletions(path, schedule))


def _schedule(n: int) -> np.ndarray:
    """Penalties that rise until a weight costs twice what BIC charges for it, so that noise is let go."""
    usual = np.geomspace(1e-6, 0.03, 40)
    further = usual[-1] * (usual[1] / usual[0]) ** np.arange(20)
    return np.r_[0, usual, further[1:][further[:-1] < 2 * np.log(n) / n]]


def _information(errors: np.ndarray, size: np.ndarray, n: int) -> np.ndarray:
    """BIC, corrected so that as many weights as targets are never chosen (McQuarrie, 1999)."""
    spare = n - size - 2
    return np.where(spare > 0, np.log(errors + 1e-12) + size * np.log(n) / np.maximum(spare, 1), np.inf)
