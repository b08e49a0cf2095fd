"""A user's series and regressors, checked once and laid on a regular grid."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from rbfjax import validation
from rbfjax.data.frames import to_pandas
from rbfjax.data.names import column_names, select_columns
from rbfjax.records import storable

if TYPE_CHECKING:
    from rbfjax.data.calendar import Calendar

FEWEST_VALUES = 3
_EXTREME = 1e60  # Powers of values beyond this, or of its inverse, overflow.


@storable("forecast.Series")
@dataclasses.dataclass(frozen=True)
class Series:
    """Evenly spaced values with NaN in their gaps.

    Attributes:
        values: Shape (times,).
        season: The steps in a season, which need not be whole; 1 for none.
        regressors: Shape (times, regressors), with no columns if there are none.
        regressor_names: Their names, if they came with any.
        calendar: The dates, if the series came with any.
        name: The series' own name.
        stated: The periods that the user gave, from the shortest, which is `season`.
    """

    values: np.ndarray
    season: float
    regressors: np.ndarray
    regressor_names: tuple[str, ...] | None = None
    calendar: "Calendar | None" = None
    name: str | None = None
    stated: tuple[float, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    @property
    def period(self) -> int:
        """The season as a whole number of steps."""
        return round(self.season)

    @property
    def seasons(self) -> tuple[float, ...]:
        """The stated periods, or else the usual one of the dates."""
        return self.stated or (self.season,)

    @property
    def known(self) -> np.ndarray:
        """Marks the times that have a value and all their regressors."""
        return ~np.isnan(self.values) & ~np.isnan(self.regressors).any(axis=1)

    def without(self, places: np.ndarray) -> "Series":
        """The series with gaps at these positions, or where they are marked."""
        values = self.values.copy()
        values[places] = np.nan
        return dataclasses.replace(self, values=values)

    def place(self, at: int) -> str:
        """A position as a message names it."""
        return str(self.times(at, at + 1)[0]).removesuffix(" 00:00:00") if self.calendar else f"row {at}"

    def head(self, n: int) -> "Series":
        """The first n times."""
        return dataclasses.replace(self, values=self.values[:n], regressors=self.regressors[:n])

    def times(self, start: int, stop: int) -> Any:
        """The dates of a range of positions, or the positions themselves if there are no dates."""
        positions = np.arange(start, stop)
        return self.calendar.at(positions) if self.calendar else positions

    def dated(self, values: np.ndarray, start: int = 0) -> Any:
        """Values from position `start` on: a pandas series if there are dates, and otherwise as they are."""
        if self.calendar is None:
            return values
        import pandas as pd

        return pd.Series(values, self.times(start, start + len(values)), name=self.name)

    def refuse(self, bad: np.ndarray, remedy: str) -> None:
        """Raise an error that names the first value marked `bad`, if there is one."""
        if bad.any():
            at = int(np.argmax(bad))
            raise ValueError(f"The series holds {self.values[at]:g} at {self.place(at)}, {remedy}")

    def steps_in(self, xreg: Any) -> int:
        """How many rows of the regressors lie ahead: all, unless their dates say otherwise."""
        xreg = _as_table(xreg)
        if self.calendar and (dates := _dates_of(xreg)) is not None:
            return max(int(self.times(len(self), len(self) + len(xreg)).isin(dates).sum()), 1)
        return len(xreg)

    def future_regressors(self, xreg: Any, horizon: int) -> np.ndarray:
        """The regressors for each step ahead, matched by name and, where both have dates, by date."""
        width = self.regressors.shape[1]
        if xreg is None:
            if width:
                wanted = list(self.regressor_names) if self.regressor_names else f"{width} columns"
                raise ValueError(f"The model has regressors ({wanted}). Give their future values as xreg.")
            return np.empty((horizon, 0))
        if not width:
            raise ValueError("The model was fitted without regressors. Leave xreg out, or fit with it.")
        xreg = _as_table(xreg)
        if self.calendar and (dates := _dates_of(xreg)) is not None:
            ahead = self.times(len(self), len(self) + horizon)
            if not (found := ahead.isin(dates)).all():
                raise ValueError(f"xreg has no row for {ahead[~found][0]}. Give one for each date ahead.")
            xreg = xreg.set_axis(dates).loc[ahead]
        rows = validation.as_matrix(xreg, "xreg", n_features=width, columns=self.regressor_names)
        if len(rows) != horizon:
            raise ValueError(
                f"xreg has {len(rows)} rows, but the horizon is {horizon}. Give one for each step."
            )
        return rows


def read_series(y: Any, period: Any = None, xreg: Any = None, like: Series | None = None) -> Series:
    """Check a series and its regressors. With `like`, they must have the regressors of that series."""
    if isinstance(y, Series):
        return y
    stated = [] if period is None else list(period) if np.ndim(period) == 1 else [period]
    for one in stated:
        validation.positive("period", one)
    stated = sorted({float(one) for one in stated if one > 1}) or [1.0] * bool(stated)
    period = stated[0] if stated else None
    y = indexed(y)
    if hasattr(y, "columns"):
        if y.shape[1] != 1:
            raise ValueError(
                f"y has the columns {list(y.columns)}, but a series is one column of values, with its "
                "dates beside it or as the index. For several, use fit_many."
            )
        y = y.iloc[:, 0]
    if getattr(getattr(y, "dtype", None), "kind", None) == "M":
        raise ValueError("y holds dates, not values. Make them the index, as in table.set_index(date).")
    values = validation.as_numbers(y.astype("Float64") if _is_pandas(y) and y.dtype == object else y, "y")
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise ValueError(f"y has shape {values.shape}, but a series has one axis. For several, use fit_many.")
    values = values.ravel()
    if (known := int((~np.isnan(values)).sum())) < FEWEST_VALUES:
        raise ValueError(
            f"The series is too short: it has {known} values, and needs at least {FEWEST_VALUES}."
        )

    dates, xreg = _dates_of(y), _as_table(xreg)
    if dates is None and _is_pandas(y) and _is_pandas(xreg) and _same_labels(y.index, xreg.index):
        xreg = xreg.reindex(y.index)
    if dates is not None and (own := _dates_of(xreg)) is not None and not own.equals(dates):
        if not dates.isin(own).any():
            raise ValueError("xreg and y have no date in common. Give them the same index.")
        xreg = xreg.set_axis(own).reindex(dates)
    xreg = select_columns(xreg, like.regressor_names if like else None, "xreg")
    regressors = np.empty((len(values), 0)) if xreg is None else validation.as_numbers(xreg, "xreg")
    regressors = regressors[:, None] if regressors.ndim == 1 else regressors
    if regressors.ndim != 2 or len(regressors) != len(values):
        raise ValueError(
            f"xreg has shape {regressors.shape}, but needs a row for each of {len(values)} values."
        )
    if like and regressors.shape[1] != like.regressors.shape[1]:
        raise ValueError(f"The model takes {like.regressors.shape[1]} regressors, not {regressors.shape[1]}.")
    validation.finite("xreg", np.where(np.isnan(regressors), 0, regressors))

    calendar, positions, season = _place(y, dates, period) if _is_pandas(y) else (None, None, period or 1)
    if like and like.calendar and calendar and calendar.period != like.calendar.period:
        raise ValueError("These dates are spaced unlike the model's. Resample them, or fit a new model.")
    if positions is not None:
        grid = np.full((positions.max() + 1, 1 + regressors.shape[1]), np.nan)
        grid[positions] = np.column_stack([values, regressors])
        values, regressors = grid[:, 0], grid[:, 1:]
    season = max(float(season), 1.0)
    names = like.regressor_names if like else column_names(xreg)
    name = getattr(y, "name", None)
    seasons = tuple(max(calendar.open_steps(one), 1.0) if calendar else one for one in stated)
    series = Series(values, season, regressors, names, calendar, None if name is None else str(name), seasons)
    series.refuse(np.isinf(values), "which is infinite. Correct it, or mark it as missing with NaN.")
    sizes = np.abs(values)
    unwieldy = (sizes > _EXTREME) | ((sizes > 0) & (np.nanmax(sizes) < 1 / _EXTREME))
    series.refuse(unwieldy, "which is too extreme to compute with. Change the series' units.")
    return series


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


def indexed(data: Any) -> Any:
    """Any library's frame or series as one of pandas. Columns that tell the time become the index."""
    if not (_is_pandas(data := to_pandas(data)) and data.ndim == 2):
        return data
    from rbfjax.data.times import with_times

    return with_times(data)


def _place(y: Any, dates: Any, period: float | None) -> tuple[Any, np.ndarray | None, float]:
    """The calendar of a pandas series, its rows' positions, and its season."""
    from rbfjax.data.calendar import read_calendar
    from rbfjax.data.times import named_steps

    if dates is not None:
        calendar, positions = read_calendar(dates)
        return calendar, positions, calendar.open_steps(period) if period else calendar.period
    if steps := named_steps(y.index):
        return None, steps[0], period or steps[1]
    if period is None:
        _refuse_hidden_dates(y.index)
    if (
        y.index.dtype.kind == "i"
        and y.index.is_monotonic_decreasing
        and 1000 <= y.index[-1] < y.index[0] < 2200
    ):
        validation.warn(
            "The index runs backward, and counts as row numbers. If it holds years, give it a name."
        )
    return None, None, period or 1


def _refuse_hidden_dates(index: Any) -> None:
    """Refuse an index of several levels, or of text that always holds a year and something more."""
    if index.nlevels > 1:
        raise ValueError(
            f"The index has the levels {list(index.names)}, so the season is unknown. Name them, as in year "
            "and month, or give period. For several series, unstack them and use fit_many."
        )
    if index.inferred_type == "string" and index.str.contains(r"(?<!\d)[12]\d{3}(?!\d)").all():
        raise ValueError(
            f"The index holds dates in an unknown form, such as {index[0]!r}. Convert them with "
            "pandas.to_datetime, or give period to take the rows in their order."
        )


def _same_labels(index: Any, other: Any) -> bool:
    return index.is_unique and len(index) == len(other) and set(index) == set(other)


def _dates_of(data: Any) -> Any:
    if not _is_pandas(data):
        return None
    from rbfjax.data.dates import DateError
    from rbfjax.data.times import as_times

    try:
        return as_times(data.index)
    except DateError as error:
        remedy = "Convert the index with pandas.to_datetime" + (" and dayfirst." if error.ambiguous else ".")
        raise ValueError(f"{error} {remedy}") from None


def _as_table(xreg: Any) -> Any:
    """Regressors in a form whose names and dates can be matched. A month's number stays one of them."""
    if not (isinstance(xreg := to_pandas(xreg), dict) or _is_pandas(xreg)):
        return xreg
    import pandas as pd

    from rbfjax.data.times import holds_dates

    xreg = pd.DataFrame(xreg)
    dates = [name for name, column in xreg.items() if holds_dates(column)]
    return xreg.set_index(dates[0]) if len(dates) == 1 else xreg
