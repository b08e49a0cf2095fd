"""What the forecasting experiments share: the linear rival, and forecasts from every test origin."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rbfjax.data.windows import lagged
from rbfjax.forecast.boxcox import inverse, transform
from rbfjax.forecast.order import choose_order


@dataclass(frozen=True)
class Linear:
    """A least-squares autoregression, with the parts of `forecast.Forecaster` that the experiments use."""

    coefficients: np.ndarray  # the constant, then one for each lag
    boxcox: float | None
    y: np.ndarray

    @property
    def lags(self) -> range:
        return range(1, len(self.coefficients))

    @property
    def fitted(self) -> np.ndarray:
        z = self.coefficients[0] + lagged(transform(self.y, self.boxcox), self.lags) @ self.coefficients[1:]
        return np.concatenate([np.full(len(self.lags), np.nan), inverse(z, self.boxcox)])

    def apply(self, y: np.ndarray) -> "Linear":
        return replace(self, y=y)

    def predict(self, horizon: int) -> np.ndarray:
        z = list(transform(self.y, self.boxcox))
        for _ in range(horizon):
            z.append(self.coefficients @ [1, *(z[-lag] for lag in self.lags)])
        return inverse(np.array(z[-horizon:]), self.boxcox)


def linear(y: np.ndarray, p: int | None = None, boxcox: float | None = None, random_state: int = 0) -> Linear:
    """Fit AR(p), by default with NNAR's order. It draws nothing, and takes a seed only as its rivals do."""
    z = transform(y, boxcox)
    x = lagged(z, range(1, (p or choose_order(z, 1)) + 1))
    return Linear(np.linalg.lstsq(np.column_stack([np.ones(len(x)), x]), z[-len(x) :])[0], boxcox, y)


def from_each_origin(model: Any, y: np.ndarray, start: int, horizon: int) -> np.ndarray:
    """Forecasts (origins, steps) of y[start:], each from the true values before it and with no refitting."""
    return np.array([model.apply(y[:end]).predict(horizon) for end in range(start, len(y) - horizon + 1)])


def rmse(model: Any, y: np.ndarray, start: int, horizon: int) -> float:
    """The root mean square error of the forecasts that look exactly `horizon` steps ahead."""
    errors = from_each_origin(model, y, start, horizon)[:, -1] - y[start + horizon - 1 :]
    return float(np.sqrt(np.mean(errors**2)))


def quietly() -> Any:
    """Hide the notes on gaps and network sizes, which the experiments bring about on purpose."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)
