"""Values that the past should not teach: codes for "missing", slips, and shocks that came and went."""

import re
from statistics import NormalDist

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rbfjax.forecast.series import Series

_DEVIATIONS = 8.0  # How far a value must lie from every explanation.
_FEWEST = 8  # Fewer values say too little of what is usual.
_NINES = re.compile(r"-?9{2,}(\.9+)?")


def find_outliers(series: Series, periods: tuple[float, ...]) -> np.ndarray:
    """Mark values far from their neighbors and from their season, with and without logarithms.

    A change that lasts to the end is a new level and no outlier, unless only the last value shows it.
    """
    codes = _sentinels(series.values)
    values = np.where(codes | ~series.known, np.nan, series.values)
    known = values[~np.isnan(values)]
    if len(known) < _FEWEST or is_sparse(known):
        return codes
    scores = weaker = _departures(values, series, periods)
    if (usual := known[known > 0]).size > 0.9 * len(known):
        logs = _departures(np.log(np.maximum(values, usual.min() / 10)), series, periods)
        weaker, scores = np.take_along_axis(
            np.array([scores, logs]), np.argsort(np.abs([scores, logs]), axis=0), 0
        )
    signs = np.sign(scores) * ((np.abs(scores) > _DEVIATIONS) & (weaker * np.sign(scores) > _DEVIATIONS / 2))
    for period in periods[-1:] if signs.any() else ():
        # What comes back in the longest season, give or take a step in a long one, belongs to the season.
        slack = int(period > 20)
        lags = [round(k * period) + d for k in (-1, 1) for d in range(-slack, slack + 1)]
        padded, reach = np.pad(signs, max(lags)), max(lags)
        signs = signs * ~np.any([padded[reach + lag :][: len(signs)] == signs for lag in lags], axis=0)
    ending = np.flatnonzero(~np.isnan(values))[::-1]
    run = int(np.argmin(np.r_[scores[ending] * np.sign(scores[ending[0]]) > _DEVIATIONS / 2, False]))
    signs[ending[: run * (run > 1)]] = 0
    return codes | (signs != 0)


def is_sparse(values: np.ndarray) -> bool:
    """Whether so many of the values are 0 that the others are events, and not a level."""
    known = values[~np.isnan(values)]
    return bool(known.min() >= 0 and known.max() > 0 and np.mean(known == 0) > 0.25)


def _sentinels(values: np.ndarray) -> np.ndarray:
    """Mark codes such as -999 that lie far outside the other values, however often they occur."""
    marked = np.zeros(len(values), bool)
    for extreme in (np.nanmin(values), np.nanmax(values)):
        others = values[~np.isnan(values) & (values != extreme) & ~marked]
        if len(others) > 3 and _NINES.fullmatch(f"{extreme:.12g}") and np.ptp(others) > 0:
            beyond = max(others.min() - extreme, extreme - others.max())
            marked |= (values == extreme) & (extreme < 0 <= others.min() or beyond > 2 * np.ptp(others))
    return marked


def _departures(z: np.ndarray, series: Series, periods: tuple[float, ...]) -> np.ndarray:
    """How many deviations each value lies from a running median, before and after the season is removed."""
    times = np.arange(len(z))
    if series.regressors.size:
        changes = np.nan_to_num(np.diff(np.column_stack([series.regressors + 0 * z[:, None], z]), axis=0))
        z = z - series.regressors @ np.linalg.lstsq(changes[:, :-1], changes[:, -1])[0]
    usable = [round(period) for period in periods if len(z) >= 3 * period] or [round(m) for m in periods[:1]]
    period = usable[-1] if usable and len(z) >= usable[-1] + 4 else 1
    z = z - times * np.nan_to_num(_median(z[period:] - z[:-period])) / period
    adjusted, plain = z, z - _running_median(z, max(2 * period if period < 20 else period, 12))
    if period > 1:
        phases = (series.calendar.on_the_clock(times) if series.calendar else times) % period
        cycles = np.full((len(z) // period + 2, period), np.nan)
        cycles[times // period, phases] = plain
        # Of two values that disagree, the one nearer its neighbors is taken for the season.
        cycles[-1, (~np.isnan(cycles)).sum(axis=0) == 2] = 0
        adjusted = z - _median(cycles.T)[phases]
    # A median of few seasons fits some of them exactly, so changes from one season to the next measure noise.
    noise = max(_size(np.diff(adjusted)), _size(plain[period:] - plain[:-period], 0.6)) / np.sqrt(2)
    noise = max(noise, _grain(z, series.values))
    scores = np.zeros(len(z))
    for width in (5, min(max(2 * min(usable, default=1), 12), len(z) // 2)):
        rest = adjusted - _running_median(adjusted, width)
        sizes = np.minimum(np.abs(rest), 2 * np.sign(rest) * plain) / (max(noise, _size(rest)) or 1)
        scores = np.where(sizes > np.abs(scores), np.sign(rest) * sizes, scores)
    # Nothing beyond either end shows that its value was a slip, so its jump must dwarf the next ones.
    for inward in (known := np.flatnonzero(~np.isnan(adjusted)))[:8], known[:-9:-1]:
        jumps = np.abs(np.diff(adjusted[inward]))
        if jumps[0] <= 4 * np.sort(jumps[1:])[-2]:
            scores[inward[0]] = np.clip(scores[inward[0]], -_DEVIATIONS, _DEVIATIONS)
    return scores


def _grain(z: np.ndarray, values: np.ndarray) -> float:
    """Noise below a thousandth of the range, or below the rounding of whole numbers, cannot be seen."""
    low, high = _middle(z)
    whole = np.nanmax(np.abs(values - np.rint(values))) == 0
    rounding = whole * 0.3 / max(_middle(values)[1] - _middle(values)[0], 1)
    return max(max(1e-3, rounding) * (high - low), 1e-9 * abs(high))


def _middle(values: np.ndarray) -> np.ndarray:
    """The first and the last decile."""
    known = np.sort(values[~np.isnan(values)])
    return known[[len(known) // 10, -1 - len(known) // 10]]


def _size(errors: np.ndarray, share: float = 0.75) -> float:
    """The standard deviation of normal errors, from the size that this share of them stay below."""
    known = np.sort(np.abs(errors[~np.isnan(errors)]))
    return (
        float(known[int(share * len(known))] / NormalDist().inv_cdf((1 + share) / 2)) if len(known) else 0.0
    )


def _median(rows: np.ndarray) -> np.ndarray:
    """The median of the known values along the last axis; `np.nanmedian` is slow on many short rows."""
    ordered, counts = np.sort(rows, axis=-1), (~np.isnan(rows)).sum(axis=-1, keepdims=True)
    middle = np.concatenate([(counts - 1) // 2, counts // 2], axis=-1)
    return np.take_along_axis(ordered, middle, axis=-1).mean(axis=-1)


def _running_median(z: np.ndarray, width: int) -> np.ndarray:
    """The median around each time, held level at the ends. Wide windows are taken at intervals."""
    width = min(width | 1, len(z))
    starts = np.unique(np.r_[np.arange(0, len(z) - width, max(width // 12, 1)), len(z) - width])
    medians = _median(sliding_window_view(z, width)[starts])
    found = ~np.isnan(medians)
    return np.interp(np.arange(len(z)), starts[found] + width // 2, medians[found])
