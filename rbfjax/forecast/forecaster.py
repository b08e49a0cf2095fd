"""A fitted forecaster: a transform, an optional smoother, and networks on what the smoother leaves."""

import dataclasses
from typing import Any, Self

import numpy as np

from rbfjax import validation
from rbfjax._runtime.memory import require_memory
from rbfjax.fitted import Fitted
from rbfjax.forecast import boxcox
from rbfjax.forecast.autoregression import Autoregression
from rbfjax.forecast.notes import ANNOUNCING, announce, check_domain, data_notes
from rbfjax.forecast.order import fill_gaps
from rbfjax.forecast.pure import ForecastPath, SmoothedStep
from rbfjax.forecast.result import Forecast
from rbfjax.forecast.series import Series, read_series
from rbfjax.forecast.smoother import StructuralSmoother, smooth
from rbfjax.records import storable

# With λ < 0 a finite error can send a path to infinity. It stops this many ranges above the largest value.
_CEILING = 100
# Paths may stray this many times as far as the point forecast. Logarithms would let one outlier inflate them.
_SLACK = 10


@storable("forecast.Forecaster")
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Forecaster(Fitted):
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
    smoother: StructuralSmoother | None
    autoregression: Autoregression
    notes: tuple[str, ...]
    random_state: int

    forecasts = True

    @property
    def columns(self) -> tuple[str, ...] | None:  # type: ignore[override]
        """The regressors' names."""
        return self.series.regressor_names

    @property
    def n_features_in_(self) -> int:
        """The number of regressors."""
        return self.series.regressors.shape[1]

    def hidden_units(self) -> None:
        """None: the networks' inputs are lags, not columns."""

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
        require_memory(96 * n_paths * horizon, "Simulating the paths", "Lower horizon or n_paths.")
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

    def pure_form(self, horizon: int | None = None) -> Any:
        """The forecast as a callable pytree, for `jax.jit`, `vmap` and `grad`.

        With a `horizon`, `form(xreg, errors)` gives that many steps in the series' units, and both arguments
        may be left out. Without, `form(rows)` gives the next value from the values at `lags` and the next
        regressors, all transformed and standardized by `autoregression.inputs`.
        """
        if horizon is not None:
            return self._path(validation.count("horizon", horizon))
        networks, inputs = self.autoregression.ensemble, self.autoregression.inputs
        if not self.smoother:
            return networks
        baseline, effects, _ = self._linear_part(1)
        slopes, moved = self.smoother.influence(self.series, self.lags)
        mixing = np.eye(len(slopes) + len(effects))
        mixing[: len(slopes), : len(slopes)] = moved
        values = fill_gaps(boxcox.transform(self.series.values, self.boxcox)[: self._end()], self.period)
        row, errors = (
            np.r_[self._window(z)[-np.array(self.lags)], 0 * effects] for z in (values, self._past())
        )
        slopes = np.r_[slopes, effects / inputs.scale]
        return SmoothedStep(networks, row, inputs.standard(baseline[0]), slopes, errors, mixing)

    def _path(self, horizon: int) -> ForecastPath:
        inputs, given = self.autoregression.inputs, self.series.regressors[self._end() :]
        baseline, effects, response = self._linear_part(len(given) + horizon)
        if not self.series.regressors.size:
            free = self._continue(np.empty((len(baseline), 0)), np.zeros((1, len(baseline))))[0, -horizon:]
            baseline[-horizon:] += self._rein_in(free) - free
        chosen = np.eye(len(inputs.varying))[:, inputs.varying]
        lagged = np.array(self.lags), self._window(self._past()), inputs.scale
        regressors = given, chosen @ inputs.regressor_centers, chosen / inputs.regressor_scales, effects
        networks = self.autoregression.ensemble
        return ForecastPath(networks, *lagged, *regressors, baseline, response, self._bounds(), self.boxcox)

    def _linear_part(self, steps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The path if the networks gave 0, each standardized regressor's effect, and an output's response."""
        inputs, smoother = self.autoregression.inputs, self.smoother
        if not smoother:
            return np.full(steps, inputs.center), np.zeros(inputs.varying.sum()), np.ones(1)
        usual = np.zeros((steps, len(inputs.varying)))
        usual[:, inputs.varying] = inputs.regressor_centers
        baseline, pushed = smoother.extend(usual, np.eye(2, steps, -1))
        moves = np.eye(len(inputs.varying))[inputs.varying] * inputs.regressor_scales[:, None]
        moved = [smoother.extend(usual[:1] + move, np.zeros((1, 1))).item() for move in moves]
        return baseline, np.array(moved) - baseline[0], pushed - baseline

    def _window(self, past: np.ndarray) -> np.ndarray:
        """The last values as far back as the lags reach, standardized."""
        return np.r_[np.zeros(max(self.lags)), self.autoregression.inputs.standard(past)][-max(self.lags) :]

    def _past(self) -> np.ndarray:
        """What the networks have seen up to the last known value, without gaps."""
        past = self._modeled()[: self._end()]
        return np.nan_to_num(past) if self.smoother else fill_gaps(past, self.period)

    def _modeled(self) -> np.ndarray:
        """The series that the networks see."""
        return self.smoother.errors if self.smoother else boxcox.transform(self.series.values, self.boxcox)

    def _end(self) -> int:
        return (
            self.smoother.end if self.smoother else int(np.flatnonzero(~np.isnan(self.series.values))[-1]) + 1
        )

    def _continue(self, regressors: np.ndarray, errors: np.ndarray, rng: Any = None) -> np.ndarray:
        """Paths on the transformed scale, from the last known value on."""
        paths = self.autoregression.simulate(self._past(), regressors, errors)
        return self.smoother.extend(regressors, paths, rng) if self.smoother else paths

    def _rein_in(self, z: np.ndarray, slack: float = 1) -> np.ndarray:
        """Keep a noisy trend within one range of the data or, if further, within twice its mean pace."""
        if not self.smoother or self.smoother.exact or self.series.regressors.size:
            return z
        ranges = slack * np.maximum(2 * np.arange(1, z.shape[-1] + 1) / len(self.series), 1)
        return z.clip(*boxcox.reach(self.series.values, self.boxcox, ranges))

    def _restore(self, z: np.ndarray) -> np.ndarray:
        return boxcox.inverse(z, self.boxcox).clip(*self._bounds())

    def _bounds(self) -> tuple[float, float]:
        """The least and the greatest forecast. A series that was never negative does not become so."""
        low, high = np.nanmin(self.series.values), np.nanmax(self.series.values)
        # Without a transform, NNAR is left as the textbook has it, and an exact line may cross zero.
        free = self.boxcox is None and (not self.smoother or self.smoother.exact)
        unbounded = self.boxcox is not None and self.boxcox < 0
        return -np.inf if free or low < 0 else 0.0, high + _CEILING * (high - low) if unbounded else np.inf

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
