"""A fitted forecaster: a transform, an optional smoother, and networks on what the smoother leaves."""

import dataclasses
from contextvars import ContextVar
from numbers import Real
from typing import Any, Self

import numpy as np

from rbfjax import validation
from rbfjax.forecast import boxcox
from rbfjax.forecast.autoregression import Autoregression
from rbfjax.forecast.ensemble import Ensemble
from rbfjax.forecast.order import fill_gaps
from rbfjax.forecast.result import Forecast
from rbfjax.forecast.series import Series, read_series
from rbfjax.forecast.smoother import Smoother, smooth
from rbfjax.records import storable

# With λ < 0 a finite error can send a path to infinity. It stops this many ranges above the largest value.
_CEILING = 100
# Paths may stray this many times as far as the point forecast. Logarithms would let one outlier inflate them.
_SLACK = 10
# `fit_many` turns this off in its threads, and sums the notes up in one warning.
ANNOUNCING = ContextVar("announcing", default=True)


@storable("forecast.Forecaster")
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Forecaster:
    """A model of one series, from `fit` or `nnar`.

    Attributes:
        method: Its name, as in "NNAR(10,6)".
        series: The values that forecasts continue.
        boxcox: The λ of its transform, or None.
        smoother: Its level, trend and season; None where the networks model the values themselves.
        autoregression: Its networks.
        notes: What had to be changed or left out. The fit also gives each note as a warning.
        random_state: The seed of the fit, and by default of the paths.
    """

    method: str
    series: Series
    boxcox: float | None
    smoother: Smoother | None
    autoregression: Autoregression
    notes: tuple[str, ...]
    random_state: int

    @property
    def lags(self) -> tuple[int, ...]:
        """The lags that the networks take as inputs."""
        return self.autoregression.inputs.lags

    @property
    def size(self) -> int:
        """The number of hidden units in each network."""
        return self.autoregression.size

    @property
    def period(self) -> int:
        """The number of steps in a season."""
        return self.series.period

    @property
    def usual_horizon(self) -> int:
        """Two seasons, or 10 steps without a season."""
        return 2 * self.period if self.period > 1 else 10

    @property
    def fitted(self) -> Any:
        """The one-step prediction of each value; NaN where the value or one of its lags is missing."""
        modeled = self._modeled()
        misses = modeled - self.autoregression.fitted(modeled, self.series.regressors)
        if self.smoother:
            # Where the networks lack a window, the smoother's own prediction stands.
            misses = np.where(np.isnan(misses), modeled, misses) * self.smoother.unsettled
        return self.series.dated(self._restore(boxcox.transform(self.series.values, self.boxcox) - misses))

    @property
    def residuals(self) -> Any:
        """The values less their one-step predictions, in the series' own units."""
        return self.series.values - self.fitted

    def forecast(
        self,
        horizon: int | None = None,
        xreg: Any = None,
        *,
        n_paths: int = 1000,
        errors: Any = "normal",
        random_state: int | None = None,
    ) -> Forecast:
        """Continue the series.

        Args:
            horizon: The number of steps. The default is the future rows of `xreg`, two seasons, or 10.
            xreg: The regressors for each step, if the model has any.
            n_paths: How many futures to simulate for the intervals.
            errors: "normal", "bootstrap" to resample the held-out errors, or your own errors on the
                transformed scale, with shape (paths, horizon).
            random_state: The seed of the paths; by default that of the fit.
        """
        if horizon is None:
            horizon = self.usual_horizon if xreg is None else self.series.steps_in(xreg)
        horizon, n_paths = validation.count("horizon", horizon), validation.count("n_paths", n_paths)
        if isinstance(errors, str):
            validation.one_of("errors", errors, ("normal", "bootstrap"))
        else:
            errors = validation.as_matrix(errors, "errors", n_features=horizon)
        validation.require_memory(96 * n_paths * horizon, "Simulating the paths", "Lower horizon or n_paths.")
        seed = validation.count(
            "random_state", self.random_state if random_state is None else random_state, 0
        )
        # Steps start after the last known value, so that missing values at the end widen the intervals.
        regressors = np.vstack([self.series.regressors, self.series.future_regressors(xreg, horizon)])
        regressors = regressors[self._end() :]
        free = self._continue(regressors, np.zeros((1, len(regressors))))[0, -horizon:]
        point = self._rein_in(free)
        if ANNOUNCING.get() and (held := self._restore(point) != self._restore(free)).any():
            validation.warn(
                f"From step {held.argmax() + 1} the trend would run far outside the data, and is held back."
            )

        def paths() -> np.ndarray:
            rng, steps = np.random.default_rng(seed), len(regressors)
            if isinstance(errors, str):
                z = self._continue(regressors, self.autoregression.draw(rng, errors, n_paths, steps), rng)
                return self._restore(self._rein_in(z[:, -horizon:] + (point - free), _SLACK))
            z = self._continue(regressors, np.pad(errors, ((0, 0), (steps - horizon, 0))))
            return self._restore(z[:, -horizon:] + (point - free))

        return Forecast(self.series, self._restore(point), paths)

    def predict(self, horizon: int | None = None, xreg: Any = None) -> Any:
        """The point forecast alone."""
        return self.forecast(horizon, xreg).mean

    def apply(self, y: Any, xreg: Any = None) -> Self:
        """The same networks, lags and transform on another series, with no training."""
        series = read_series(y, self.series.season, xreg, like=self.series)
        check_domain(series, self.boxcox)
        if not self.smoother and len(series) <= max(self.lags):
            raise ValueError(
                f"The model's lags need at least {max(self.lags) + 1} values, not {len(series)}."
            )
        smoother = smooth(series, [self.boxcox]) if self.smoother else None
        model = dataclasses.replace(self, series=series, smoother=smoother, notes=data_notes(series))
        return announce(model)

    def pure_form(self) -> Ensemble:
        """The networks as a callable pytree, from standardized lags and regressors to the next value."""
        return self.autoregression.ensemble

    def _modeled(self) -> np.ndarray:
        """The series that the networks see."""
        return self.smoother.errors if self.smoother else boxcox.transform(self.series.values, self.boxcox)

    def _end(self) -> int:
        return (
            self.smoother.end if self.smoother else int(np.flatnonzero(~np.isnan(self.series.values))[-1]) + 1
        )

    def _continue(self, regressors: np.ndarray, errors: np.ndarray, rng: Any = None) -> np.ndarray:
        """Paths on the transformed scale, from the last known value on."""
        past = self._modeled()[: self._end()]
        past = np.nan_to_num(past) if self.smoother else fill_gaps(past, self.period)
        paths = self.autoregression.simulate(past, regressors, errors)
        return self.smoother.extend(regressors, paths, rng) if self.smoother else paths

    def _rein_in(self, z: np.ndarray, slack: float = 1) -> np.ndarray:
        """Keep a noisy trend within one range of the data or, if further, within twice its mean pace."""
        if not self.smoother or self.smoother.exact or self.series.regressors.size:
            return z
        ranges = slack * np.maximum(2 * np.arange(1, z.shape[-1] + 1) / len(self.series), 1)
        return z.clip(*boxcox.reach(self.series.values, self.boxcox, ranges))

    def _restore(self, z: np.ndarray) -> np.ndarray:
        """Undo the transform, and keep a series that was never negative from becoming so."""
        y = boxcox.inverse(z, self.boxcox)
        low, high = np.nanmin(self.series.values), np.nanmax(self.series.values)
        # Without a transform, NNAR is left as the textbook has it, and an exact line may cross zero.
        free = self.boxcox is None and (not self.smoother or self.smoother.exact)
        unbounded = self.boxcox is not None and self.boxcox < 0
        return y.clip(
            -np.inf if free or low < 0 else 0, high + _CEILING * (high - low) if unbounded else np.inf
        )

    def __repr__(self) -> str:
        return f"<{self.method} on {len(self.series)} values>"

    def __str__(self) -> str:
        networks, share = self.autoregression, float(self.autoregression.ensemble.share)
        held_out = f"{networks.error:.4g}" + ("" if self.boxcox is None else " on the transformed scale")
        names = self.series.regressor_names or range(self.series.regressors.shape[1])
        lines = {
            "Transform": "none" if self.boxcox is None else f"Box-Cox, λ = {self.boxcox:.3g}",
            **(self.smoother.describe() if self.smoother else {"Trend": "none", "Season": "by lags alone"}),
            "Regressors": ", ".join(map(str, names)) or "none",
            "Networks": f"{self.size} hidden units on lags {', '.join(map(str, self.lags))}",
            "Shrinkage": f"weight decay {networks.decay:g}; {share:.0%} of the output kept",
            "Held-out error": held_out,
            **({"Notes": " ".join(self.notes)} if self.notes else {}),
        }
        title = f"{self.method} on {len(self.series)} values with period {self.series.season:.4g}"
        return "\n".join([title, *(f"  {name}: {text}" for name, text in lines.items())])


def check_domain(series: Series, power: float | None) -> None:
    """Refuse a λ that is no number, or a series that its transform cannot take."""
    if power is None:
        return
    if isinstance(power, bool) or not isinstance(power, Real) or not np.isfinite(power):
        raise ValueError(f'boxcox must be a number, "auto" or None, not {power!r}.')
    remedy = (
        f"but Box-Cox with λ = {power:g} needs positive values. Use a positive λ or none, or add a constant."
    )
    series.refuse((series.values <= 0) & (power <= 0), remedy)


def data_notes(series: Series) -> tuple[str, ...]:
    """What a user should know about the gaps in a series."""
    missing = np.isnan(series.values)
    notes = []
    if missing.any():
        notes.append(f"{missing.sum()} of the {len(series)} values are missing, and are treated as gaps.")
    if missing[-1]:
        notes.append("The last value is missing: the model fills it in, and the intervals widen to match.")
    if (lacking := np.isnan(series.regressors[~missing]).any(axis=1).sum()) > 0:
        notes.append(f"{lacking} rows lack a regressor, and are left out of the fit.")
    return tuple(notes)


def announce(model: Any) -> Any:
    """Give a model's notes as warnings at the user's call, and return it."""
    for note in model.notes if ANNOUNCING.get() else ():
        validation.warn(note)
    return model
