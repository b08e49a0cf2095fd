"""One trial of a sweep, as a pure function."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rbfjax import kernels
from rbfjax._runtime.precision import dot
from rbfjax.basis import cancellation
from rbfjax.centers import kmeans
from rbfjax.initialize import init
from rbfjax.network import Network, predict
from rbfjax.pipeline import Shares
from rbfjax.ridge import basis_moments, solve_network
from rbfjax.sweeps.settings import OPTIMIZERS, Settings
from rbfjax.training import Fit, train
from rbfjax.training.loop import all_finite


class Part(NamedTuple):
    """Standardized rows. Classes are one-hot, and padding has weight 0."""

    x: Any
    y: Any
    weight: Any


class Numbers(NamedTuple):
    """The settings that are traced, and so never cause a compilation."""

    n_centers: Any
    spread: Any
    overlap: Any
    ridge: Any  # a vector: untrained networks that differ only in this are solved together
    learning_rate: Any
    steps: Any

    @classmethod
    def of(cls, settings: Settings, ridges: Any, steps: int, n_rows: int) -> "Numbers":
        """The numbers among the settings, for a trial of this many steps and rows."""
        return cls(
            n_centers=min(settings.n_centers, n_rows),
            spread=settings.spread or 1.0,
            overlap=settings.overlap or (1.0 if settings.normalized else 2.0),
            ridge=ridges,
            learning_rate=settings.learning_rate,
            steps=steps,
        )


class Outcome(NamedTuple):
    """A trial's network, and its errors on the training rows and then the held-out ones."""

    network: Network
    squared_errors: Array  # (2, outputs)
    accuracies: Array | None  # (2,)
    history: Array | None
    diverged: Array
    cancelled: Array  # The spreads were too narrow for distances by product: repeat it with `exact`.


@dataclasses.dataclass(frozen=True)
class Placing:
    """k-means for any number of centers up to `size`. Trials that differ in other ways share the result."""

    size: int

    def __call__(self, key: Array, n_centers: Array, x: Array, weight: Array) -> Array:
        """`size` centers, of which the first `n_centers` count."""
        mask = (jnp.arange(self.size) < n_centers).astype(x.dtype)
        return kmeans(key, x, self.size, sample_weight=weight, mask=mask)


@dataclasses.dataclass(frozen=True)
class Program:
    """The trials that share one compiled program.

    In `structure`, `n_centers` and `steps` are the most of any trial, and the other numbers mean nothing.
    """

    structure: Settings
    classification: bool
    same_size: bool
    same_steps: bool
    n_ridges: int = 1
    exact: bool = False
    long: bool = False  # Worth a check for Ctrl-C at every step.

    def __call__(
        self, key: Array, centers: Array, numbers: Numbers, fitted: Part, held_out: Part, limit: Array
    ) -> Outcome:
        """Fit from these centers and score, once for each ridge: that is the outcome's first axis."""
        s = self.structure
        # Checking at every step, as "auto" distances do, would take as long as a small step itself.
        product = not self.exact and kernels.get(s.kernel).smooth and centers.shape[1] > 2
        start = init(
            key,
            fitted.x,
            fitted.y,
            kernel=s.kernel,
            centers=centers,
            spread="nearest" if s.spread is None else numbers.spread,
            overlap=numbers.overlap,
            layout=s.layout,
            normalized=s.normalized,
            linear=s.linear,
            ridge=numbers.ridge[0],
            sample_weight=fitted.weight,
            n_active=None if self.same_size else numbers.n_centers,
            distances="product" if product else "exact",
        )

        def judge(network: Network, history: Array | None) -> Outcome:
            errors, accuracies = self._score(network, fitted, held_out)
            diverged = ~all_finite((network, errors))
            worst = jnp.maximum(
                cancellation(start.basis), jnp.where(diverged, 0, cancellation(network.basis))
            )
            cancelled = product & (worst > jnp.finfo(worst.dtype).eps ** -0.5)
            return Outcome(network, errors, accuracies, history, diverged, cancelled)

        if s.steps:
            fit = self._train(key, start, numbers, fitted, limit)
            return jax.tree.map(lambda a: a[None], judge(fit.network, fit.history))

        # The Gram matrix and the units' outputs serve every ridge. XLA drops the solve in `init`.
        sums = basis_moments(start.basis, *fitted, start.origin)
        solve = partial(
            solve_network, start.basis, sums, output_shape=fitted.y.shape[1:], origin=start.origin
        )
        solved = jax.lax.map(solve, numbers.ridge)
        return jax.vmap(lambda network: judge(dataclasses.replace(network, basis=start.basis), None))(solved)

    def _train(self, key: Array, start: Network, numbers: Numbers, fitted: Part, limit: Array) -> Fit:
        s = self.structure
        optimizer = OPTIMIZERS[s.optimizer](numbers.learning_rate)
        if self.long:
            # `stop_after` is taken by the trial's own steps, so past the limit it ends by diverging.
            optimizer = optax.chain(
                optimizer, optax.scale_by_schedule(lambda n: jnp.where(n < limit, 1, jnp.nan))
            )
        return train(
            start,
            fitted.x,
            fitted.y,
            optimizer,
            s.steps,
            stop_after=None if self.same_steps and not self.long else numbers.steps,
            loss=s.loss,
            solve=s.solve,
            ridge=numbers.ridge[0],
            sample_weight=fitted.weight,
            batch_size=s.batch_size,
            key=key,
        )

    def _score(self, network: Network, fitted: Part, held_out: Part) -> tuple[Array, Array | None]:
        x, y, weight = (jnp.concatenate(pair) for pair in zip(fitted, held_out, strict=True))
        first = jnp.arange(len(x)) < len(fitted.x)
        shares = jnp.stack([first, ~first]) * weight
        shares /= jnp.sum(shares, axis=1, keepdims=True)
        outputs = predict(network, x)
        accuracies = None
        if self.classification:
            right = jnp.argmax(outputs, axis=1) == jnp.argmax(y, axis=1)
            accuracies = dot(shares, right.astype(x.dtype))
            outputs = Shares(self.structure.loss == "cross_entropy")(outputs)
        return dot(shares, (outputs - y).reshape(len(x), -1) ** 2), accuracies
