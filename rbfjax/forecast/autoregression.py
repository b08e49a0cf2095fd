"""Networks on the lags of one series: its table of windows, errors on held-out rows, and simulated paths."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from rbfjax._runtime.deferred import jax
from rbfjax._runtime.padding import call_padded, pad_rows, padded_size
from rbfjax._runtime.precision import dot
from rbfjax._runtime.pytrees import pytree
from rbfjax.data.windows import lagged
from rbfjax.forecast import committee
from rbfjax.forecast.committee import Architecture, Committee
from rbfjax.pipeline import by_deviation
from rbfjax.records import storable

FOLDS = 5


@storable("forecast.Inputs")
class Inputs(NamedTuple):
    """How a series becomes the networks' inputs: standardized lags, then standardized regressors."""

    lags: tuple[int, ...]
    center: float
    scale: float
    varying: np.ndarray  # marks the regressors that are not constant; the others are left out
    regressor_centers: np.ndarray
    regressor_scales: np.ndarray

    @classmethod
    def measure(cls, values: np.ndarray, regressors: np.ndarray, lags: tuple[int, ...] = ()) -> "Inputs":
        """Take means and sample deviations from the training data."""
        (center, scale), *others = map(_mean_and_deviation, [values, *regressors.T])
        centers, scales = np.reshape(others, (-1, 2)).T
        return cls(lags, center, scale or 1.0, scales > 0, centers[scales > 0], scales[scales > 0])

    def standard(self, values: Any) -> Any:
        """Values on the networks' scale."""
        return (values - self.center) / self.scale

    def standard_regressors(self, regressors: np.ndarray) -> np.ndarray:
        """The varying regressors on the networks' scale."""
        return (regressors[:, self.varying] - self.regressor_centers) / self.regressor_scales

    def table(self, values: np.ndarray, regressors: np.ndarray, dtype: Any = np.float32) -> tuple[Any, ...]:
        """The inputs, targets and times of the windows that have no gap."""
        z, start = self.standard(values), max(self.lags)
        x = np.hstack([lagged(z, self.lags), self.standard_regressors(regressors)[start:]])
        whole = ~np.isnan(x).any(axis=1) & ~np.isnan(z[start:])
        return x[whole].astype(dtype), z[start:][whole].astype(dtype), start + np.flatnonzero(whole)


def _mean_and_deviation(values: np.ndarray) -> tuple[float, float]:
    """Of the known values, with the divisor n − 1 as in R."""
    known = values[~np.isnan(values), None]
    if len(known) < 2:
        return float(known.sum()), 0.0
    scaling = by_deviation(known)
    return scaling.origin.item(), scaling.scale.item() * (len(known) / (len(known) - 1)) ** 0.5


@storable("forecast.LinearLags")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class LinearLags:
    """A network with no hidden units. NumPy evaluates it, so a model without units compiles nothing."""

    weights: Any
    bias: Any

    def __call__(self, x: Any) -> Any:
        return dot(x, self.weights) + self.bias

    def simulate(self, lags: np.ndarray, past: np.ndarray, regressors: np.ndarray, errors: np.ndarray) -> Any:
        """As `committee.simulate`."""
        values = np.vstack([np.tile(past[:, None], len(errors)), errors.T])
        values[len(past) :] += (regressors @ self.weights[len(lags) :] + self.bias)[:, None]
        for t in range(len(past), len(values)):
            values[t] += self.weights[: len(lags)] @ values[t - lags]
        return values[len(past) :].T


def blocks(n_rows: int, members: int) -> np.ndarray:
    """The rows that each member must not see (members, rows). Neighbors are alike, so folds are unbroken."""
    folds = min(FOLDS, n_rows)
    return np.arange(members)[:, None] % folds == np.arange(n_rows) * folds // n_rows


def fit_members(
    seed: tuple[int, int],
    x: np.ndarray,
    y: np.ndarray,
    hidden: np.ndarray,
    decay: float,
    shape: Architecture,
    rows: int,
) -> tuple[Any, np.ndarray]:
    """Train each member without its `hidden` rows, padded to `rows`. Returns NumPy networks and outputs."""
    weights = np.zeros((len(hidden), rows), np.float32)
    weights[:, : len(y)] = ~hidden
    key = np.random.SeedSequence(seed).generate_state(2)
    with jax.enable_x64(False):  # Optax's line search fails on float32 in 64-bit mode.
        trained = committee.train(
            key, pad_rows(x, rows), pad_rows(y, rows), weights, np.float32(decay), shape
        )
    networks, outputs = jax.tree.map(np.asarray, trained)
    return networks, outputs[:, : len(y)]


@storable("forecast.Autoregression")
@dataclasses.dataclass(frozen=True)
class Autoregression:
    """Fitted networks, and what is known of their errors on the scale of the values that they model.

    Attributes:
        inputs: The lags and scalings.
        ensemble: The networks.
        size: The hidden units of each.
        decay: The weight decay with which they were trained.
        errors: One-step errors on rows that the networks making them were not fitted to.
        sigma: The scale of future errors.
        freedom: Degrees of freedom, which set how far a path's own scale may be from `sigma`.
    """

    inputs: Inputs
    ensemble: Committee | LinearLags
    size: int
    decay: float
    errors: np.ndarray
    sigma: float
    freedom: float

    @property
    def error(self) -> float:
        """The root mean square of the held-out errors."""
        return float(np.sqrt(np.mean(self.errors**2)))

    @property
    def idle(self) -> bool:
        """Whether the output is always 0, as where a smoother leaves nothing to predict."""
        return isinstance(self.ensemble, LinearLags) and not self.ensemble.weights.any()

    def fitted(self, values: np.ndarray, regressors: np.ndarray) -> np.ndarray:
        """One-step predictions, NaN where a window or its target has a gap."""
        x, _, times = self.inputs.table(values, regressors)
        fitted = np.full(len(values), np.nan)
        fitted[times] = (
            self.ensemble(x) if isinstance(self.ensemble, LinearLags) else call_padded(self.ensemble, x)
        )
        return self.inputs.center + self.inputs.scale * fitted

    def draw(self, rng: np.random.Generator, kind: str, n_paths: int, steps: int) -> np.ndarray:
        """Errors for simulated paths. Each path has its own scale, because `sigma` is only an estimate."""
        scales = self.sigma * np.sqrt(self.freedom / rng.chisquare(self.freedom, (n_paths, 1)))
        if kind == "normal":
            return scales * rng.standard_normal((steps, n_paths)).T
        centered = self.errors - self.errors.mean()
        return scales * rng.choice(centered / (centered.std() or 1.0), (steps, n_paths)).T

    def simulate(self, past: np.ndarray, regressors: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The paths (paths, steps) that follow `past`, which has no gaps, under these errors."""
        if self.idle:
            return errors
        inputs, steps = self.inputs, errors.shape[1]
        size, memory = padded_size(steps, steps=4), padded_size(max(inputs.lags), smallest=32)
        window = np.concatenate([np.zeros(memory), inputs.standard(past)])[-memory:]
        ahead = np.nan_to_num(inputs.standard_regressors(regressors))
        if isinstance(self.ensemble, LinearLags):
            paths = self.ensemble.simulate(np.array(inputs.lags), window, ahead, errors / inputs.scale)
            return inputs.center + inputs.scale * paths
        arrays = window, pad_rows(ahead, size), pad_rows(errors.T / inputs.scale, size).T
        paths = committee.simulate(self.ensemble, np.array(inputs.lags, np.int32), *map(np.float32, arrays))
        return inputs.center + inputs.scale * np.asarray(paths, float)[:, :steps]
