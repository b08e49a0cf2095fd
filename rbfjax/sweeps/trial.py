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
from rbfjax._runtime.precision import dot
from rbfjax.basis import cancellation
from rbfjax.centers import kmeans, sample
from rbfjax.initialize import init
from rbfjax.network import Network, predict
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

    def __call__(
        self, key: Array, centers: Array, numbers: Numbers, fitted: Part, held_out: Part, limit: Array
    ) -> Outcome:
        """Fit from these centers and score, once for each ridge: that is the outcome's first axis."""
        s, validation = unwrapped(self.structure), None
        x, y, weight, lot = fitted
        if s.validation_data is not None:
            validation = x, y, weight * (lot < numbers.validation_data)
            weight = weight - validation[2]
        ridge = None if s.ridge is None else numbers.ridge[0]
        # Checking at every step, as "auto" distances do, would take as long as a small step itself.
        product = not self.exact and kernels.get(s.kernel).smooth and centers.shape[1] > 2
        product = product and s.distances == "auto"
        start = init(
            key,
            x,
            y,
            kernel=s.kernel,
            centers=centers,
            spread=next(one for one in (numbers.spread, s.spread, "nearest") if one is not None),
            neighbors=s.neighbors,
            bias=s.bias,
            loss=s.loss,
            overlap=numbers.overlap,
            layout=s.layout,
            normalized=s.normalized,
            linear=s.linear,
            ridge=ridge,
            sample_weight=weight,
            n_active=None if self.same_size else numbers.n_centers,
            distances="product" if product or s.distances == "product" else "exact",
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
            rows = {"x": x, "y": y, "sample_weight": weight, "validation_data": validation}
            fit = self._train(start, numbers, limit, key=key, ridge=ridge, **rows)
            return jax.tree.map(lambda a: a[None], judge(fit.network, fit.history))
        if not only_solves(s):
            return jax.tree.map(lambda a: a[None], judge(start, None))

        # The Gram matrix and the units' outputs serve every ridge. XLA drops the solve in `init`.
        sums = basis_moments(start.basis, x, y, weight, start.origin)
        solve = partial(
            solve_network, start.basis, sums, output_shape=y.shape[1:], origin=start.origin, bias=s.bias
        )
        solved = jax.lax.map(solve, numbers.ridge)
        return jax.vmap(lambda network: judge(dataclasses.replace(network, basis=start.basis), None))(solved)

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
            loss=s.loss,
            solve=s.solve,
            learn=s.learn,
            penalty=s.penalty,
            batch_size=s.batch_size,
            patience=numbers.patience,
            goal=numbers.goal,
            tolerance=numbers.tolerance,
            **given,
        )

    def _score(self, network: Network, fitted: Part, held_out: Part) -> tuple[Array, Array | None]:
        x, y, weight = (jnp.concatenate(pair) for pair in zip(fitted[:3], held_out[:3], strict=True))
        first = jnp.arange(len(x)) < len(fitted.x)
        shares = jnp.stack([first, ~first]) * weight
        shares /= jnp.sum(shares, axis=1, keepdims=True)
        outputs = predict(network, x)
        accuracies, loss = None, own_loss(self.structure) or losses.mse
        if self.classification:
            right = jnp.argmax(outputs, axis=1) == jnp.argmax(y, axis=1)
            accuracies = dot(shares, right.astype(x.dtype))
            outputs = Shares(isinstance(loss, losses.CrossEntropy))(outputs)
        else:
            outputs = Response(loss)(outputs)
        return dot(shares, (outputs - y.reshape(len(x), -1)) ** 2), accuracies
