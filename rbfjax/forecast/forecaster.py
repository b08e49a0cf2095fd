"""A fitted forecaster: a transform, an optional smoother, and networks on what the smoother leaves."""

import dataclasses
from typing import Any, Self

import numpy as np

from rbfjax import validation
from rbfjax._runtime.memory import require_memory
from rbfjax.fitted import Fitted
from rbfjax.forecast import boxcox, linearize
from rbfjax.forecast.adjustment import Adjustment
from rbfjax.forecast.autoregression import Autoregression
from rbfjax.forecast.blend import ModelBlend
from rbfjax.forecast.demand import draw_sales
from rbfjax.forecast.limits import read_bounds
from rbfjax.forecast.notes import announce, check_domain, data_notes, outlier_notes
from rbfjax.forecast.order import fill_gaps
from rbfjax.forecast.outliers import find_outliers
from rbfjax.forecast.report import report
from rbfjax.forecast.result import Forecast
from rbfjax.forecast.series import Series, read_series
from rbfjax.forecast.smoother import StructuralSmoother
from rbfjax.records import storable

Smoother = StructuralSmoother | ModelBlend

# With λ < 0 a finite error can send a path to infinity. It stops this many ranges above the largest value.
_CEILING = 100
_DEVIATION = 1.15  # The standard deviation of errors over the scale of their Student's t.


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
        bounds: The least and the greatest possible value.
        bounded: Whether those are "auto" or "given". None for a model whose point forecast is noise-free.
        outliers: The positions of the values that are left out; None if none were looked for.
        sizes: The sizes of past sales, if demand is intermittent.
        gain: The share of the smoother's held-out error that the networks remove.
        adjustment: What backtests add to the forecast and its intervals.
        applied: The one-step predictions, where `apply` found outliers that they could not have known of.
    """

    method: str
    series: Series
    boxcox: float | None
    smoother: Smoother | None
    autoregression: Autoregression
    notes: tuple[str, ...]
    random_state: int
    bounds: tuple[float, float] = (-np.inf, np.inf)
    bounded: str | None = None
    outliers: np.ndarray | None = None
    sizes: np.ndarray | None = None
    gain: float = 0.0
    adjustment: Adjustment | None = None
    applied: np.ndarray | None = None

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
    def periods(self) -> tuple[float, ...]:
        """The seasons that the smoother weighed: stated, or found from the dates or the data."""
        return self.smoother.periods if self.smoother else ()

    @property
    def cleaned(self) -> Series:
        """The series with gaps in place of its outliers."""
        return self.series if self.outliers is None else self.series.without(self.outliers)

    @property
    def fitted(self) -> Any:
        """The one-step prediction of each value; NaN where the value or one of its lags is missing."""
        if self.applied is not None:
            return self.series.dated(self.applied)
        z, smoother = boxcox.transform(self.cleaned.values, self.boxcox), self.smoother
        modeled = smoother.errors if smoother else z
        misses = modeled
        if not self.autoregression.idle:
            misses = modeled - self.autoregression.fitted(modeled, self.series.regressors)
        if smoother:
            # Where the networks lack a window, the smoother's own prediction stands.
            misses = np.where(np.isnan(misses), modeled, misses) * smoother.unsettled
        return self.series.dated(boxcox.expectation(z - misses, self.deviation(), self.boxcox, self.limits()))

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
        regressors = regressors[self.end() :]
        steps, limits = len(regressors), self.limits()
        z = self._continue(regressors, np.zeros((1, steps)))[0]
        point = boxcox.expectation(z, self.deviation(), self.boxcox, limits)[-horizon:]
        free = boxcox.inverse(z[-horizon:], self.boxcox)
        middle = free.clip(*limits)
        if self.sizes is not None:
            chance = np.minimum(point / self.sizes.mean(), 1).clip(0.5)
            middle = np.quantile(self.sizes, 1 - 0.5 / chance) * (chance > 0.5)
            middle *= np.maximum(point / self.sizes.mean(), 1)

        def paths() -> np.ndarray:
            rng = np.random.default_rng(seed)
            if not isinstance(errors, str):
                drawn = self._continue(regressors, np.pad(errors, ((0, 0), (steps - horizon, 0))))
            elif self.sizes is not None:
                return draw_sales(rng, point, self.sizes, n_paths).clip(*limits)
            else:
                shocks = self.autoregression.draw(rng, errors, n_paths, steps)
                # A collection's backtests have measured the doubt between models along with the errors.
                drawn = self._continue(regressors, shocks, None if self.adjustment else rng)
                drawn = z + (drawn - z) * self._stretch(steps)
            return boxcox.inverse(drawn[:, -horizon:], self.boxcox).clip(*limits)

        return announce(Forecast(self.series, point, middle, paths, self._floor_notes(free)))

    def predict(self, horizon: int | None = None, xreg: Any = None) -> Any:
        """The point forecast alone."""
        return self.forecast(horizon, xreg).mean

    def apply(self, y: Any, xreg: Any = None) -> Self:
        """The same networks, weights and transform on another series, with no training and no look ahead."""
        series = read_series(y, self.series.seasons, xreg, like=self.series)
        if not self.smoother and len(series) <= max(self.lags):
            raise ValueError(
                f"The model's lags need at least {max(self.lags) + 1} values, not {len(series)}."
            )
        if self.outliers is None:
            return announce(self._moved(series, None))
        # An outlier shows only in what follows it, so one-step predictions leave out just those of the fit.
        old = self.outliers[self.outliers < len(series)]
        old = old[series.values[old] == self.series.values[old]]
        marked = find_outliers(series, self.periods)
        marked[old] = True
        model = self._moved(series, np.flatnonzero(marked))
        if marked.sum() > len(old):
            undefined = marked & (series.values <= 0) & (self.boxcox is not None)
            before = self._moved(series, np.union1d(old, np.flatnonzero(undefined)))
            applied = np.asarray(dataclasses.replace(before, bounds=model.bounds).fitted)
            model = dataclasses.replace(model, applied=applied)
        return announce(dataclasses.replace(model, notes=model.notes + outlier_notes(series, marked)))

    def pure_form(self, horizon: int | None = None) -> Any:
        """The forecast as a callable pytree, for `jax.jit`, `vmap` and `grad`.

        With a `horizon`, `form(xreg, errors)` gives that many steps in the series' units, and both arguments
        may be left out. Without, `form(rows)` gives the next value from the values at `lags` and the next
        regressors, all transformed and standardized by `autoregression.inputs`.
        """
        if horizon is not None:
            return linearize.path(self, validation.count("horizon", horizon))
        return linearize.step(self) if self.smoother else self.autoregression.ensemble

    def end(self) -> int:
        """The position after the last known value."""
        if self.smoother:
            return self.smoother.end
        return int(np.flatnonzero(~np.isnan(self.cleaned.values))[-1]) + 1

    def past(self) -> np.ndarray:
        """What the networks have seen up to the last known value, without gaps."""
        if self.smoother:
            return np.nan_to_num(self.smoother.errors[: self.end()])
        return fill_gaps(boxcox.transform(self.cleaned.values, self.boxcox)[: self.end()], self.period)

    def baseline(self, regressors: np.ndarray, rng: Any = None, n_paths: int = 1) -> np.ndarray:
        """The smoother's forecast from the last known value on, with the shared network's correction."""
        assert self.smoother
        means = self.smoother.expect(regressors, rng, n_paths)
        return means + self.adjustment.shift(len(regressors)) if self.adjustment else means

    def deviation(self) -> float:
        """The standard deviation of a value about its level, over which the point forecast is a mean."""
        if not self.bounded:
            return 0.0
        # One wild error must not multiply every forecast.
        return min(
            _DEVIATION * self.autoregression.sigma, 2 * float(np.median(np.abs(self.autoregression.errors)))
        )

    def limits(self) -> tuple[float, float]:
        """The least and the greatest forecast. Under a transform, a positive series stays so."""
        low, high = np.nanmin(values := self.cleaned.values), np.nanmax(values)
        least, greatest = self.bounds
        if self.boxcox is not None and low >= 0 and self.bounded != "given":
            least = 0.0
        if self.boxcox is not None and self.boxcox < 0:
            greatest = min(greatest, high + _CEILING * (high - low))
        return least, greatest

    def _floor_notes(self, free: np.ndarray) -> tuple[str, ...]:
        """What to say if this forecast falls through a floor of 0 that was only inferred."""
        values = self.cleaned.values
        if self.bounded != "auto" or self.limits()[0] or np.nanmin(values) == 0 or free.min() >= 0:
            return ()
        return (
            f"From step {np.argmax(free < 0) + 1} the trend falls below 0. The series was never negative, so "
            "the forecast stops at 0. If it can be negative, give bounds=None or --bounds none.",
        )

    def _moved(self, series: Series, outliers: np.ndarray | None) -> Self:
        moved = dataclasses.replace(self, series=series, outliers=outliers, notes=data_notes(series))
        clean = moved.cleaned
        check_domain(clean, self.boxcox)
        bounds = read_bounds(clean, self.bounds) if self.bounded == "given" else self.bounds
        bounds = (-np.inf, bounds[1]) if np.nanmin(clean.values) < bounds[0] else bounds
        smoother = self.smoother and self.smoother.refilter(clean)
        adjustment = self.adjustment and self.adjustment.without_shift()
        return dataclasses.replace(
            moved, smoother=smoother, bounds=bounds, adjustment=adjustment, applied=None
        )

    def _continue(self, regressors: np.ndarray, errors: np.ndarray, rng: Any = None) -> np.ndarray:
        """Paths on the transformed scale, from the last known value on."""
        paths = self.autoregression.simulate(self.past(), regressors, errors)
        if not self.smoother:
            return paths
        # A smoother is linear, so each error adds the same response to the steps that follow it.
        n_paths, steps = paths.shape
        spectrum = np.fft.rfft(paths, 2 * steps) * np.fft.rfft(self.smoother.response(steps), 2 * steps)
        return self.baseline(regressors, rng, n_paths) + np.fft.irfft(spectrum)[:, :steps]

    def _stretch(self, steps: int) -> np.ndarray:
        own = self.smoother.stretch(steps) if self.smoother else np.ones(steps)
        return own * self.adjustment.stretch(steps) if self.adjustment else own

    def __repr__(self) -> str:
        return f"<{self.method} on {len(self.series)} values>"

    def __str__(self) -> str:
        return report(self)
