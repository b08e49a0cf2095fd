"""What fitting returns: a chain, the names of its inputs, and a record of its training."""

import dataclasses
from typing import Any

import numpy as np
import optax

from rbfjax.fitted import Fitted, Probabilistic
from rbfjax.mlp import MLP
from rbfjax.network import Network
from rbfjax.pipeline import Chain, Shares
from rbfjax.records import storable
from rbfjax.training import Stop


@storable("neural.Training")
@dataclasses.dataclass(frozen=True)
class Training:
    """How training went. Epoch k is the state after k updates.

    Squared errors are in the targets' units, and the training loss includes any penalty. Several targets
    count alike, as if each were as wide as the widest.

    Attributes:
        stop: Why training ended.
        best_epoch: The epoch whose weights were kept.
        history: The loss on the training rows at each epoch.
        validation_history: The loss on the held-out rows at each epoch, or None if there were none.
        ridge: The penalty that was given or chosen.
    """

    stop: Stop
    best_epoch: int
    history: np.ndarray
    validation_history: np.ndarray | None = None
    ridge: float = 0.0

    @property
    def epochs(self) -> int:
        """How many updates were taken."""
        return len(self.history) - 1

    @property
    def reason(self) -> str:
        """Why training ended, in words."""
        return self.stop.reason

    @property
    def loss(self) -> float:
        """The kept weights' loss on the training rows."""
        return float(self.history[self.best_epoch])

    @property
    def score(self) -> float:
        """The kept weights' loss on the held-out rows, or else on the training rows."""
        return (
            self.loss if self.validation_history is None else float(self.validation_history[self.best_epoch])
        )

    def __str__(self) -> str:
        held = "no rows held out" if self.validation_history is None else f"validation loss {self.score:.4g}"
        return (
            f"Training {self.reason}, after {self.epochs} epochs.\n"
            f"Kept epoch {self.best_epoch}: loss {self.loss:.4g}, {held}, ridge {self.ridge:.3g}."
        )


def describe(network: MLP | Network) -> str:
    """A network's layers and size, as in "2-5-1 tanh network, 21 weights"."""
    if isinstance(network, Network):
        sizes, kind = [*network.centers.shape[::-1], network.weights.shape[1]], "RBF"
    else:
        sizes = [len(network.weights[0]), *map(len, network.biases)]
        kind = "/".join(dict.fromkeys(network.activations[:-1] or network.activations))
    return f"{'-'.join(map(str, sizes))} {kind} network, {optax.tree.size(network):,} weights"


@storable("neural.Model")
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Model(Fitted):
    """A fitted network.

    Attributes:
        title: What kind of model this is.
        chain: The scalings and networks, from the inputs to the outputs.
        training: How training went.
        columns: The inputs' names, if they came in a data frame.
    """

    title: str
    chain: Chain
    training: Training
    columns: tuple[str, ...] | None

    @property
    def network(self) -> Any:
        """The last MLP or RBF network of the chain. It works on scaled values."""
        return next(stage for stage in self.chain.stages[::-1] if isinstance(stage, MLP | Network))

    @property
    def form_(self) -> Chain:  # type: ignore[override]
        return self.chain

    def pure_form(self) -> Any:
        """The model as a callable pytree in the data's own units, for `jit`, `vmap` and `grad`."""
        form, inputs = super().pure_form(), self.chain.stages[0]
        if form is self.chain:
            return form
        # A column lies so far from 0 that `jit` may round its values before the form sees them.
        return self._checked_in_float32(form, inputs.inverse(np.linspace(-1, 1, 16)[:, None]))

    def curves(self) -> dict[str, Any]:
        return {"training": self.training.history, "validation": self.training.validation_history}

    def __repr__(self) -> str:
        return f"{self.title}: {describe(self.network)}.\n{self.training}"


@storable("neural.Classifier")
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Classifier(Model, Probabilistic):
    """A fitted network with one output for each of `classes_`. Its pure form gives the logits."""

    classes_: np.ndarray

    def _outputs(self, rows: np.ndarray) -> np.ndarray:
        return Shares(logits=True)(super()._outputs(rows))
