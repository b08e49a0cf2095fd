"""One trial of a sweep, as a pure function."""

import dataclasses
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rbfjax import kernels, losses
from rbfjax._runtime.precision import dot, namespace
from rbfjax._runtime.primitives import scan
from rbfjax.basis import Basis, cancellation
from rbfjax.centers import kmeans, sample
from rbfjax.initialize import basis_on, init
from rbfjax.network import Network
from rbfjax.pipeline import Response, Shares
from rbfjax.ridge import basis_moments, solve_network
from rbfjax.sweeps.settings import Settings, make_optimizer, only_solves, own_loss, placeable, unwrapped
from rbfjax.training import Fit, train
from rbfjax.training.loop import all_finite


class Part(NamedTuple):
    """Standardized rows. Classes are one-hot, and padding has weight 0."""

    x: Any
    y: Any
    weight: Any
    lot: Any = None  # between 0 and 1; the rows below a share are that share's validation rows


class Numbers(NamedTuple):
    """The settings that are traced, and so never cause a compilation. None where a setting is no number."""

    n_centers: Any
    spread: Any
    overlap: Any
    ridge: Any  # a vector: untrained networks that differ only in this are solved together
    learning_rate: Any
    steps: Any
    validation_data: Any
    patience: Any
    goal: Any
    tolerance: Any

    @classmethod
    def of(cls, settings: Settings, ridges: Any, steps: int, n_rows: int) -> "Numbers":
        """The numbers among the settings, for a trial of this many steps and rows."""
        given = {name: value for name, value in settings.in_use().items() if isinstance(value, Real)}
        return cls(*map(given.get, cls._fields))._replace(
            n_centers=placeable(settings, n_rows),
            overlap=settings.overlap or (1.0 if settings.normalized or settings.spread == "largest" else 2.0),
            ridge=None if settings.ridge is None else ridges,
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
    """Places any number of centers up to `size`. Trials that differ in other ways share the result."""

    rule: str
    size: int

    def __call__(self, key: Array, n_centers: Array, x: Array, weight: Array) -> Array:
        """`size` centers, of which the first `n_centers` count."""
        if self.rule == "sample":
            return sample(key, x, self.size, sample_weight=weight)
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
    in_numpy: bool = False  # Not compiled, so it takes any number of centers and ridges, and needs no key.

    def __call__(
        self, key: Any, centers: Array, numbers: Numbers, fitted: Part, held_out: Part, limit: Array
    ) -> Outcome:
        """Fit from these centers and score, once for each ridge: that is the outcome's first axis."""
        s, validation = unwrapped(self.structure), None
        x, y, weight, lot = fitted
        if s.validation_data is not None:
            validation = x, y, weight * (lot < numbers.validation_data)
            weight = weight - validation[2]
        # Checking at every step, as "auto" distances do, would take as long as a small step itself.
        product = not self.exact and kernels.get(s.kernel).smooth and centers.shape[1] > 2
        product = product and s.distances == "auto"
        shape: Any = {
            "spread": next(one for one in (numbers.spread, s.spread, "nearest") if one is not None),
            "overlap": numbers.overlap,
            "neighbors": s.neighbors,
            "layout": s.layout,
            "kernel": s.kernel,
            "normalized": s.normalized,
            "distances": "product" if product or s.distances == "product" else "exact",
        }
        history, xp = None, namespace(x)
        if only_solves(s):
            mask = None if self.same_size else xp.arange(len(centers)) < numbers.n_centers
            basis = basis_on(centers, x, weight, mask=mask, **shape)
            networks, together = self._solve(basis, numbers.ridge, fitted)
            errors, accuracies = self._score(together, len(numbers.ridge), fitted, held_out)
            diverged, worst = ~xp.isfinite(errors).all(axis=(1, 2)), cancellation(basis)
        else:
            ridge = None if s.ridge is None else numbers.ridge[0]
            given: Any = {"x": x, "y": y, "key": key, "sample_weight": weight, "ridge": ridge, "loss": s.loss}
            size: Any = {"centers": centers, "n_active": None if self.same_size else numbers.n_centers}
            network = start = init(bias=s.bias, linear=s.linear, **size, **given, **shape)
            if s.steps:
                fit = self._train(start, numbers, limit, validation_data=validation, **given)
                network, history = fit.network, fit.history[None]
            networks = jax.tree.map(lambda a: a[None], network)
            errors, accuracies = self._score(network, 1, fitted, held_out)
            diverged = ~all_finite((network, errors))[None]
            worst = jnp.maximum(
                cancellation(start.basis), jnp.where(diverged, 0, cancellation(network.basis))
            )
        cancelled = xp.broadcast_to(product & (worst > xp.finfo(worst.dtype).eps ** -0.5), diverged.shape)
        return Outcome(networks, errors, accuracies, history, diverged, cancelled)

    def _solve(self, basis: Basis, ridges: Array, fitted: Part) -> tuple[Network, Network]:
        """From one Gram matrix, each ridge's network, stacked; and one that has the outputs of them all."""
        (x, y, weight, _), s = fitted, self.structure
        origin = dot(weight, x) / weight.sum() if s.linear else None
        sums = basis_moments(basis, x, y, weight, origin)
        solve = partial(solve_network, basis, sums, output_shape=y.shape[1:], origin=origin, bias=s.bias)
        solved = scan(lambda _, ridge: (None, solve(ridge)), None, ridges)[1]
        weights, linear = jax.tree.map(
            lambda a: a.swapaxes(0, 1).reshape(a.shape[1], -1), (solved.weights, solved.linear)
        )
        return solved, Network(basis, weights, solved.bias.ravel() if s.bias else None, linear, origin)

    def _train(self, start: Network, numbers: Numbers, limit: Array, **given: Any) -> Fit:
        s = unwrapped(self.structure)
        rate = s.learning_rate if numbers.learning_rate is None else numbers.learning_rate
        optimizer = make_optimizer(s.optimizer, rate)
        if self.long:
            # `stop_after` is taken by the trial's own steps, so past the limit it ends by diverging.
            optimizer = optax.chain(
                optimizer, optax.scale_by_schedule(lambda n: jnp.where(n < limit, 1, jnp.nan))
            )
        return train(
            start,
            optimizer=optimizer,
            steps=s.steps,
            stop_after=None if self.same_steps and not self.long else numbers.steps,
            solve=s.solve,
            learn=s.learn,
            penalty=s.penalty,
            batch_size=s.batch_size,
            patience=numbers.patience,
            goal=numbers.goal,
            tolerance=numbers.tolerance,
            **given,
        )

    def _score(
        self, network: Network, count: int, fitted: Part, held_out: Part
    ) -> tuple[Array, Array | None]:
        """The errors and accuracies of `count` networks, whose outputs stand side by side in this one's."""
        xp = namespace(fitted.x)
        x, y, weight = (xp.concatenate(pair) for pair in zip(fitted[:3], held_out[:3], strict=True))
        first = xp.arange(len(x)) < len(fitted.x)
        shares = xp.stack([first, ~first]) * weight
        shares /= shares.sum(axis=1, keepdims=True)
        outputs, y = network(x).reshape(len(x), count, -1), y.reshape(len(x), 1, -1)
        accuracies, loss = None, own_loss(self.structure) or losses.mse
        if self.classification:
            right = outputs.argmax(axis=2) == y.argmax(axis=2)
            accuracies = dot(shares, right.astype(x.dtype)).T
            outputs = Shares(isinstance(loss, losses.CrossEntropy))(outputs)
        else:
            outputs = Response(loss)(outputs.reshape(len(x) * count, -1)).reshape(len(x), count, -1)
        squares = dot(shares, ((outputs - y) ** 2).reshape(len(x), -1))
        return squares.reshape(2, count, -1).swapaxes(0, 1), accuracies
