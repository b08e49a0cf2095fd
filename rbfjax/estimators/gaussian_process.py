"""The estimator for few or exact values."""

import copy
import dataclasses
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit
from sklearn.base import RegressorMixin

from rbfjax import validation
from rbfjax._runtime.deferred import jax
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.precision import is_x64
from rbfjax._runtime.threads import one_blas_thread
from rbfjax.estimators.base import TableEstimator
from rbfjax.fitted import HiddenUnits
from rbfjax.pipeline import Chain, Scaling, by_deviation, for_float32
from rbfjax.posterior.hypothesis import Hypothesis
from rbfjax.posterior.searching import MOST_LEARNED, search
from rbfjax.posterior.surrogate import Uncertainty, combine
from rbfjax.records import storable

MOST_ROWS = 10_000
# `partial_fit` learns afresh once the rows have grown by this factor, or one lies so many deviations off.
_GROWTH, _SURPRISE = 1.25, 4.0


@storable("estimators.GaussianProcess")
class GaussianProcess(RegressorMixin, TableEstimator):
    """A surrogate for few or exact values, with a standard deviation. It holds its rows, up to 10,000.

    It is a mean of Gaussian processes, each of which learns its spreads, its smoothness, and warps of the
    inputs and the output by marginal likelihood. Several targets are fitted one by one.

    Args:
        exact: True to pass through the values, False if they are noisy. By default the likelihood decides.
        n_members: The processes to average. By default 16 up to 125 rows, falling to one beyond 353.
        random_state: The seed for where the members start.

    Attributes:
        exact_: Whether each target was taken as exact.

    >>> x = np.linspace(0, 3, 8)[:, None]
    >>> mean, sd = GaussianProcess().fit(x, np.sin(x[:, 0])).predict([[np.pi / 2], [3]], return_std=True)
    >>> mean.round(3).tolist(), bool(sd[1] < 1e-4)
    ([1.0, 0.141], True)
    """

    rows_: np.ndarray
    targets_: np.ndarray
    weights_: np.ndarray
    hypotheses_: list[list[Hypothesis]]
    n_learned_: int  # the rows that the hypotheses have seen
    has_intervals = True

    def __init__(
        self, exact: bool | None = None, *, n_members: int | None = None, random_state: int = 0
    ) -> None:
        self.exact = exact
        self.n_members = n_members
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _settings(self) -> None:
        if self.exact not in (None, True, False):
            raise ValueError(f"exact must be True, False or None, not {self.exact!r}.")
        if self.n_members is not None:
            validation.count("n_members", self.n_members)

    def _read_targets(self, y: Any, n_rows: int) -> np.ndarray:
        return validation.as_targets(y, n_rows)

    def _fit(self, table: Any, targets: np.ndarray, weight: np.ndarray, settings: Any, progress: Any) -> None:
        self._hold(self.encoder_.transform(table, warn=False), targets, weight)
        self._learn(progress)

    def _hold(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> None:
        """Keep each different row once, in an order of their own. A copy would pass for proof of no noise."""
        both, sets = np.unique(np.column_stack([x, y])[weight > 0] + 0, axis=0, return_inverse=True)
        if len(both) > MOST_ROWS:
            raise ValueError(
                f"GaussianProcess takes up to {MOST_ROWS:,} different rows, not {len(both):,}, as its time "
                "is cubic in them. Use RBFRegressor, or PartitionOfUnity in a few dimensions."
            )
        if len(both) < 2:
            raise ValueError("GaussianProcess needs two different rows, but this is only 1 sample.")
        self.rows_, self.targets_ = both[:, : x.shape[1]], both[:, x.shape[1] :].reshape(-1, *y.shape[1:])
        self.weights_ = np.bincount(sets.ravel(), weight[weight > 0])
        if self.exact and len(np.unique(self.rows_, axis=0)) < len(both):
            raise ValueError("Some rows have equal inputs but different targets. Leave out exact=True.")
        (n, d), count = self.rows_.shape, self._n_members() * y[0].size
        numbers = n * (2 * count + 1) * (n + 6 * d) + 120 * min(n, MOST_LEARNED) * d
        require_memory(8 * numbers, f"A Gaussian process on {n:,} rows", "Use fewer rows, or RBFRegressor.")

    def _n_members(self) -> int:
        return self.n_members or int(np.clip((500 / len(self.rows_)) ** 2, 1, 16))

    def _learn(self, progress: Any = None) -> None:
        y = self.targets_.reshape(len(self.rows_), -1)
        inputs, outputs = by_deviation(self.rows_, two_valued=True), by_deviation(y)
        self.hypotheses_, self.n_learned_, weight = [], len(y), self.weights_ / self.weights_.mean()
        for target in outputs(y).T:
            exact = None if self.exact is None else bool(self.exact)
            with np.errstate(all="ignore"):  # A step that overflows is rejected.
                found = search(
                    inputs(self.rows_), target, weight, self._n_members(), exact, self.random_state
                )
            self.hypotheses_.append(found)
            if progress:
                progress(len(self.hypotheses_), y.shape[1])
        self._condition(inputs, outputs.inverse)

    def _condition(self, inputs: Scaling, back: Scaling) -> None:
        y = back.inverse(self.targets_.reshape(len(self.rows_), -1))
        surrogate = combine(self.hypotheses_, inputs(self.rows_), y, self.weights_ / self.weights_.mean())
        self.form_ = Chain((inputs, surrogate, back), vector=self.targets_.ndim == 1)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, and condition on all of them exactly. The columns are read as in the first fit.

        The hyperparameters are learned afresh when the rows have grown by a quarter since they last were,
        or when a new target lies more than four standard deviations from its prediction.
        """
        if not hasattr(self, "form_"):
            return self.fit(X, y, sample_weight)
        self._settings()
        x = self._rows(X)
        y, weight = self._read_targets(y, len(x)), validation.as_weights(sample_weight, len(x))
        if y[0].size != self.targets_[0].size:
            raise ValueError(f"y has {y[0].size} targets, but the model has {self.targets_[0].size}.")
        y, grown = y.reshape(-1, *self.targets_.shape[1:]), copy.copy(self)
        pairs = (self.rows_, x), (self.targets_, y), (self.weights_, weight)
        grown._hold(*map(np.concatenate, pairs))
        surprise = abs(y - self._outputs(x)) > _SURPRISE * self._deviation(noisy=True).evaluate(x)
        unseen = (x != self.rows_[0])[:, self.form_.stages[0].gain == 0]
        with one_blas_thread():
            if len(grown.rows_) >= _GROWTH * self.n_learned_ or surprise[weight > 0].any() or unseen.any():
                grown._learn()
            else:
                grown._condition(*self.form_.stages[::2])
        self.__dict__.update(vars(grown))
        return self

    def _deviation(self, *, noisy: bool) -> Chain:
        inputs, surrogate, back = self.form_.stages
        back = dataclasses.replace(back, level=0 * back.level)
        return Chain((inputs, Uncertainty(surrogate, np.float64(noisy)), back), self.form_.vector)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictions, and with `return_std` also the function's standard deviation, without noise."""
        x = self._rows(X)
        return (
            (self._outputs(x), self._deviation(noisy=False).evaluate(x)) if return_std else self._outputs(x)
        )

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of intervals that hold this share of new targets, with their noise."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, as in 0.95, not {level}.")
        x = self._rows(X)
        mean, deviation = self._outputs(x), self._deviation(noisy=True).evaluate(x)
        half = stdtrit(len(self.rows_) - 1, (1 + level) / 2) * deviation
        return mean - half, mean + half

    def pure_form(self) -> Chain:
        """The predictions as a callable pytree, for `jax.jit`, `vmap` and `grad`, on rows from `encode`.

        Exact values need `jax.enable_x64()`. Outside it, a warning says when float32 falls short.
        """
        return self._checked_in_float32(super().pure_form(), self.rows_)

    def pure_std(self) -> Chain:
        """The function's standard deviation as a callable pytree, like `pure_form`, in 64-bit mode."""
        self._require_fit()
        if not is_x64():
            raise ValueError(
                "A variance cancels in float32. Call and use pure_std inside `with jax.enable_x64():`."
            )
        return for_float32(self._deviation(noisy=False), encoded=True)

    def encode(self, X: Any) -> np.ndarray:
        """A table as the numbers that the pure forms take: text as indicators, dates as days, gaps filled."""
        with jax.enable_x64():
            return super().encode(X)

    @property
    def exact_(self) -> Any:
        self._require_fit()
        exact = np.array([not own[0].noisy for own in self.hypotheses_])
        return bool(exact[0]) if self.form_.vector else exact

    def hidden_units(self) -> HiddenUnits:
        """The rows, with the spreads of the larger function in the member of most weight."""
        self._require_fit()
        inputs, surrogate, _ = self.form_.stages
        prior = self.hypotheses_[0][surrogate.shares[:, 0].argmax()].prior()
        slopes = (
            inputs.gain * prior.inputs.slope(inputs(self.rows_)) * prior.metrics[prior.shares.argmax(), :-1]
        )
        with np.errstate(divide="ignore"):
            return HiddenUnits(self.rows_, 1 / slopes)

    def __str__(self) -> str:
        if not hasattr(self, "form_"):
            return repr(self)
        kinds = " or ".join(sorted({"exact" if exact else "noisy" for exact in np.ravel(self.exact_)}))
        return f"GaussianProcess: {len(self.rows_):,} rows of {self.n_features_in_} columns, taken as {kinds}"
