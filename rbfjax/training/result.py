"""What training gives back, and all that it needs to go on from there."""

import dataclasses
from collections.abc import Callable
from dataclasses import field
from typing import Any, NamedTuple

from rbfjax import records
from rbfjax._runtime.deferred import Array
from rbfjax._runtime.optimizers import StaticOptimizer
from rbfjax._runtime.pytrees import pytree
from rbfjax.network import Network
from rbfjax.objective import Loss
from rbfjax.training.loop import Stop

_STATIC = {"static": True}


@records.storable("training.Plan")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """The settings of `train`. The static ones shape the compiled program."""

    loss: Loss | None = None
    penalty: Any = None
    ridge: Any = None
    key: Any = None  # its data
    patience: Any = None
    goal: Any = None
    tolerance: Any = None
    function: Callable[..., Array] | None = field(
        default=None, metadata=_STATIC
    )  # a loss of the user's own, around `loss` or alone
    optimizer: StaticOptimizer | None = field(default=None, metadata=_STATIC)  # None for the default
    learn: tuple[str, ...] = field(default=("centers", "spreads", "weights"), metadata=_STATIC)
    solve: bool | None = field(default=None, metadata=_STATIC)
    batch_size: Any = field(default=None, metadata=_STATIC)
    record_paths: bool = field(default=False, metadata=_STATIC)
    missing: tuple[str, ...] = field(
        default=(), metadata=_STATIC
    )  # the arguments whose code was left behind in saving

    def without_code(self) -> "Plan":
        """The plan as a file can hold it."""
        own_loss = self.function is not None or type(self.loss) not in records.NAMES
        code = {"loss": own_loss, "batch_size": callable(self.batch_size)}
        code |= {"penalty": self.penalty is not None, "optimizer": self.optimizer is not None}
        missing = tuple(name for name in code if code[name] or name in self.missing)
        return dataclasses.replace(self, function=None, missing=missing, **dict.fromkeys(missing))  # type: ignore[arg-type]

    def __reduce__(self) -> Any:
        return Plan, tuple(records.fields(self).values())


@records.storable("training.Checkpoint")
class Checkpoint(NamedTuple):
    """A descent's settings, and the arrays of its coordinates, its optimizer and its best step."""

    plan: Plan
    arrays: list[Array]

    def __repr__(self) -> str:
        return f"Checkpoint of {len(self.arrays)} arrays, from which train goes on"

    def __str__(self) -> str:
        return repr(self)


@records.storable("training.Fit")
class Fit(NamedTuple):
    """The result of `train`. Step k is the state after k updates; histories are NaN after the last step.

    Attributes:
        network: The network at the best step. If training diverged, its weights are NaN.
        loss: That network's objective on all the training rows, ridge and penalty included.
        stop: Why training ended, as a `Stop`.
        steps: How many updates were taken.
        best_step: The step of `network`.
        history: The objective at each step, on that step's batch.
        validation_history: The loss on the validation rows at each step, without ridge or penalty.
        center_paths: The centers at each step, with shape (steps + 1, centers, features).
        checkpoint: What `train` needs to go on from here.
    """

    network: Network
    loss: Array
    stop: Array
    steps: Array
    best_step: Array
    history: Array
    validation_history: Array | None
    center_paths: Array | None
    checkpoint: Checkpoint | None = None

    @property
    def diverged(self) -> Array:
        """Whether training diverged."""
        return self.stop == Stop.DIVERGED

    @property
    def reason(self) -> str:
        """Why training ended, in words."""
        return Stop(int(self.stop)).reason
