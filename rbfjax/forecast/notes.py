"""What a forecaster tells its user about the series: refusals, and notes that are given as warnings."""

from contextvars import ContextVar
from numbers import Real
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax.forecast.series import Series

# `fit_many` turns this off in its threads, and sums the notes up in one warning.
ANNOUNCING = ContextVar("announcing", default=True)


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


def outlier_notes(series: Series, marked: np.ndarray) -> tuple[str, ...]:
    """Name the last few of the values that are marked as outliers."""
    if not len(places := np.flatnonzero(marked)):
        return ()
    named = ", ".join(f"{series.values[at]:g} at {series.place(at)}" for at in places[-5:])
    named = f"{len(places)} values, the last of them {named}" if len(places) > 5 else named
    return (
        f"Treated as outliers and left out: {named}. To keep them, give outliers=False or --no-outliers.",
    )


def announce(model: Any) -> Any:
    """Give a model's notes as warnings at the user's call, and return it."""
    for note in model.notes if ANNOUNCING.get() else ():
        validation.warn(note)
    return model
