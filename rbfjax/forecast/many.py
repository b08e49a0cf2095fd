"""Many series at once. Each has its own model, and all share one network."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax._runtime.threads import cores, in_threads
from rbfjax.fitted import Fitted
from rbfjax.forecast.automatic import fit
from rbfjax.forecast.forecaster import Forecaster
from rbfjax.forecast.notes import ANNOUNCING
from rbfjax.forecast.result import LEVELS, Forecast, bounds, columns
from rbfjax.forecast.series import indexed, read_series
from rbfjax.forecast.shared import share_network
from rbfjax.records import storable

# Beyond this, threads only wait for the interpreter.
_MOST_THREADS = 8


def fit_many(
    series: Any,
    period: Any = None,
    *,
    xreg: Any = None,
    share: bool = True,
    method: Callable[..., Forecaster] = fit,
    **options: Any,
) -> "Forecasters":
    """`fit` for each of many series, and one RBF network that they share.

    A series that cannot be fitted is named in a warning and in `failures`, and its forecasts are NaN.

    Args:
        series: A list of series of any lengths, a dictionary of them, or a data frame with one a column,
            and its dates in the index or in another column.
        period: One period or one tuple of periods for all, or a list or dictionary with one for each.
            By default from the dates or the data.
        xreg: A list or dictionary with each series' regressors.
        share: Whether the series learn from each other: a shared network corrects their forecasts as far as
            backtests favor, and those calibrate the intervals. False gives the results of separate fits.
        method: `fit`, or `nnar`, which compiles a program for each shape of network.
        options: Passed to `method`, as `boxcox` and `random_state` are.
    """
    series = indexed(series)
    named = dict(series.items() if hasattr(series, "items") else enumerate(series))
    if not named or (hasattr(series, "columns") and len(named) < series.shape[1]):
        raise ValueError("fit_many needs at least one series, each under a name of its own.")
    names = tuple(name if isinstance(name, str | int | np.integer) else str(name) for name in named)
    if hasattr(period, "keys") and (lacking := [name for name in named if name not in period]):
        raise ValueError(f"period has no entry for the series {lacking[0]!r}. Give one for each.")
    separate = np.iterable(period) and not isinstance(period, tuple)
    periods = _each(period, named, "period") if separate else [period] * len(named)
    jobs = list(zip(named.values(), periods, _each(xreg, named, "xreg"), strict=True))
    read = _attempt(lambda job: read_series(*job), jobs)

    # Series of one period and length share their Kalman gains, so they are fitted one after another.
    order = sorted(range(len(read)), key=lambda i: (getattr(read[i], "season", 0), len(read[i])))
    threads = (
        1 if method is fit else _MOST_THREADS
    )  # Its many small steps would only wait for the interpreter.
    fitted = _attempt(lambda one: method(one, **options), [read[i] for i in order], threads)
    results = [fitted[place] for place in np.argsort(order)]
    failures = _report(names, results, "fitted")
    models = tuple(None if isinstance(result, str) else result for result in results)
    _sum_up_notes(names, models)
    if not share:
        return Forecasters(names, models, failures)
    shared, gain = share_network(models, options.get("random_state", 0))
    return Forecasters(names, tuple(shared), failures, gain)


@storable("forecast.Forecasters")
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Forecasters(Fitted):
    """One model for each series. Index it by position, or by name if the series had names.

    Attributes:
        names: The series' names, or their positions.
        models: Their models, with None for a failure.
        failures: The reason for each failure, by name.
        gain: The share of the backtests' absolute error that the shared network removes; None without one.
    """

    names: tuple[Any, ...]
    models: tuple[Forecaster | None, ...]
    failures: dict[Any, str]
    gain: float | None = None

    forecasts = True

    @property
    def columns(self) -> tuple[str, ...] | None:  # type: ignore[override]
        """The regressors' names, as the first series has them."""
        return next(filter(None, self)).columns

    @property
    def n_features_in_(self) -> int:
        """The number of regressors of the first series."""
        return next(filter(None, self)).n_features_in_

    def hidden_units(self) -> None:
        """None: the networks' inputs are lags, not columns."""

    def predict(self, horizon: int, xreg: Any = None) -> np.ndarray:
        """The point forecasts alone, with shape (series, steps)."""
        return self.forecast(horizon, xreg).mean

    def pure_form(self, horizon: int | None = None) -> dict[Any, Any]:
        """The pure form of each series that has a model, by name."""
        return {name: one.pure_form(horizon) for name, one in zip(self.names, self, strict=True) if one}

    def __len__(self) -> int:
        return len(self.models)

    def __iter__(self) -> Iterator[Forecaster | None]:
        return iter(self.models)

    def __getitem__(self, name: Any) -> Forecaster | None:
        return self.models[_position(self.names, name)]

    def forecast(self, horizon: int, xreg: Any = None, **options: Any) -> "Forecasts":
        """Continue each series. `xreg` is a list or dictionary; `options` are as in `Forecaster.forecast`."""
        horizon = validation.count("horizon", horizon)
        ahead = _each(xreg, dict.fromkeys(self.names), "xreg")
        jobs = [(model, x) if model else None for model, x in zip(self.models, ahead, strict=True)]
        results = _attempt(lambda job: job and job[0].forecast(horizon, job[1], **options), jobs)
        failures = self.failures | _report(self.names, results, "forecast")
        results = [None if isinstance(result, str) else result for result in results]
        _sum_up_notes(self.names, results)
        return Forecasts(self.names, tuple(results), failures)

    def __repr__(self) -> str:
        return f"<Forecasters of {len(self)} series, {len(self.failures)} of them failed>"

    def __str__(self) -> str:
        shown = [f"{name}: {self[name] or self.failures[name]}" for name in self.names[:3]]
        more = [f"and {len(self) - 3} more"] if len(self) > 3 else []
        shared = "The series share no network."
        if self.gain is not None:
            effect = (
                f"lowers their errors by {self.gain:.1%}" if self.gain else "adds nothing, and is not used"
            )
            shared = f"In backtests beside the smoothers alone, a shared RBF network {effect}."
        return "\n".join([repr(self).strip("<>"), shared, *shown, *more])


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Forecasts:
    """The results of `Forecast` with a first axis over the series. Rows of failed series are NaN."""

    names: tuple[Any, ...]
    forecasts: tuple[Forecast | None, ...]
    failures: dict[Any, str]
    _ends: dict[float, np.ndarray] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.forecasts)

    def __iter__(self) -> Iterator[Forecast | None]:
        return iter(self.forecasts)

    def __getitem__(self, name: Any) -> Forecast | None:
        return self.forecasts[_position(self.names, name)]

    @cached_property
    def mean(self) -> np.ndarray:
        """The point forecasts, with shape (series, steps)."""
        return self._stack(lambda one: one.point)

    @cached_property
    def median(self) -> np.ndarray:
        """The medians, with shape (series, steps)."""
        return self._stack(lambda one: one.middle)

    @cached_property
    def paths(self) -> np.ndarray:
        """Simulated futures, with shape (series, paths, steps). Intervals do not need them all at once."""
        return self._stack(lambda one: one.simulate())

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends, each with shape (series, steps)."""
        lower, upper = self._bounds([level])[0].copy()
        return lower, upper

    def to_frame(self, levels: Sequence[float] = LEVELS) -> Any:
        """A long data frame of the series that have forecasts, indexed by name and by date or position."""
        import pandas as pd

        kept = [i for i, one in enumerate(self) if one]
        named = columns(self.mean, self._bounds(levels), levels)
        first, *rest = (pd.Index(one.index) for one in self if one)
        names = pd.Index([self.names[i] for i in kept], name="series").repeat(self.mean.shape[1])
        index = pd.MultiIndex.from_arrays([names, first.append(rest)])
        return pd.DataFrame({name: values[kept].ravel() for name, values in named.items()}, index)

    def _bounds(self, levels: Sequence[float]) -> np.ndarray:
        """Shape (levels, 2, series, steps). One pass over the paths also serves the usual levels."""
        if not set(levels) <= set(self._ends):
            wanted = sorted({*levels, *LEVELS})
            ends = self._stack(lambda one: bounds(one.point, one.simulate(), wanted))
            self._ends.update(zip(wanted, np.moveaxis(ends, 0, 2), strict=True))
        return np.array([self._ends[level] for level in levels])

    def _stack(self, part: Callable[[Forecast], np.ndarray]) -> np.ndarray:
        parts = _map(lambda one: one and part(one), self.forecasts)
        blank = np.full_like(next(p for p in parts if p is not None), np.nan)
        return np.array([blank if p is None else p for p in parts])

    def __repr__(self) -> str:
        return f"<Forecasts of {len(self)} series, {self.mean.shape[1]} steps each>"


def _position(names: tuple[Any, ...], name: Any) -> Any:
    """Where the series of this name is. A number is a position, unless the names are other numbers."""
    if name in names:
        return names.index(name)
    if isinstance(name, str) or any(not isinstance(own, str) and own != i for i, own in enumerate(names)):
        raise KeyError(f"No series is named {name!r}.")
    return name


def _each(values: Any, named: Mapping[Any, Any], what: str) -> list[Any]:
    """One value for each series, from a dictionary by name or a list in order."""
    if values is None:
        return [None] * len(named)
    if hasattr(values, "keys") and not hasattr(values, "columns"):
        return [values.get(name) for name in named]
    if hasattr(values, "columns") or len(values) != len(named):
        raise ValueError(
            f"{what} must be a list or dictionary with an entry for each of {len(named)} series."
        )
    return list(values)


def _map(function: Callable[[Any], Any], items: Sequence[Any], threads: int = _MOST_THREADS) -> list[Any]:
    return list(in_threads(function, items, min(cores(), threads)))


def _attempt(function: Callable[[Any], Any], items: Sequence[Any], threads: int = _MOST_THREADS) -> list[Any]:
    """Each item's result, or the message of its error. A message from an earlier stage is passed on."""

    def guarded(item: Any) -> Any:
        ANNOUNCING.set(False)  # for this worker thread alone
        try:
            return item if isinstance(item, str) else function(item)
        except ValueError as error:
            return str(error)

    return _map(guarded, items, threads)


def _sum_up_notes(names: Sequence[Any], results: Sequence[Any]) -> None:
    """Give one warning for the notes of many models or forecasts."""
    if noted := [(name, one.notes) for name, one in zip(names, results, strict=True) if one and one.notes]:
        name, notes = noted[0]
        validation.warn(f"{len(noted)} series have notes, such as {name!r}: {' '.join(notes)}")


def _report(names: Sequence[Any], results: Sequence[Any], verb: str) -> dict[Any, str]:
    """Warn of the failures and return them, or raise if there is nothing else."""
    failures = {name: result for name, result in zip(names, results, strict=True) if isinstance(result, str)}
    reasons = " ".join(f"Series {name!r}: {reason}" for name, reason in list(failures.items())[:5])
    if all(result is None or isinstance(result, str) for result in results):
        raise ValueError(f"No series could be {verb}. {reasons}")
    if failures:
        validation.warn(f"{len(failures)} of {len(names)} series could not be {verb}. {reasons}")
    return failures
