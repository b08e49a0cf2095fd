"""A series' seasons: those that are stated, those of its dates, and those that its spectrum shows."""

import numpy as np

from rbfjax.forecast.series import Series

SHORT = 12  # Up to this many steps, a single season goes to the Kalman filter.
_MOST_SEASONS = 3
# Of periods that the data cannot tell apart, these are the likely ones.
_USUAL = (4, 5, 6, 7, 12, 24, 48, 52, 60, 96, 120, 144, 168, 288, 336, 365, 672, 1008, 1440, 2016, 10080)
_DAYS = (24, 48, 96, 144, 288, 1440)
_HARMONICS = 40
_CLEAR_PEAK = 5.0


def find_periods(series: Series) -> tuple[float, ...]:
    """The seasons that the series is long enough to show, from the shortest.

    A season that was stated is kept, and a stated period of 1 means none.
    """
    count = int(series.known.sum())
    periods = [period for period in series.seasons if period > 1 and count >= period + 4]
    if series.stated == (1,):
        return ()
    dated = series.calendar.periods if series.calendar else ()
    further = [period for period in dated if count >= 1.5 * period] if series.season > 1 else []
    if not dated[1:] and series.season == 1:
        periods = spectral_periods(series.values, [])
    elif not dated[1:] and series.season not in (4, 12, *_DAYS) and count >= 20 * series.season:
        further = [period for period in spectral_periods(series.values, periods) if period > series.season]
    if not dated[1:]:  # Backtests drop a week that is not there, so every day of steps brings one.
        further += [7 * period for period in periods if period in _DAYS and count >= 14 * period]
    for period in further:
        if all(abs(period / other - 1) > 0.02 for other in periods):
            periods.append(period)
    # A longer season holds the pattern of the short ones that divide it.
    return tuple(sorted(periods)[-max(_MOST_SEASONS, len(series.seasons)) :])


def whole_steps(periods: tuple[float, ...]) -> tuple[int, ...]:
    """Periods in whole steps. A year of hours becomes whole days, so that it keeps the time of day."""
    unit = round(periods[0]) if periods else 1
    whole = (
        unit * round(m / unit) if abs(m / unit - round(m / unit)) < 0.001 * m / unit else m for m in periods
    )
    return tuple(sorted({round(period) for period in whole} - {1}))


def spectral_periods(values: np.ndarray, known: list[float]) -> list[float]:
    """Periods, besides the `known`, that come round thrice and stand out of the periodogram."""
    n, present = len(values), np.flatnonzero(~np.isnan(values))
    if len(present) < 36:
        return []
    power, excess = _periodogram(np.interp(np.arange(n), present, values[present]))
    periods, orders = np.arange(2, min(n // 3, 20_000) + 1), np.arange(1, _HARMONICS + 1)
    bins = np.rint(2 * (len(power) - 1) * orders / periods[:, None]).astype(int)
    bins[bins >= len(power)] = 0
    # Noise scores below 0, so a multiple of the true period pays for its empty harmonics.
    score = np.log1p(excess) ** 2 - 1.5
    score[0], power[0] = -1.5, 0
    found: list[float] = []
    for _ in range(2):
        for period in known + found:
            nearest = np.arange(len(power)) / (2 * (len(power) - 1)) * period
            score[np.abs(nearest - np.maximum(np.rint(nearest), 1)) * n / period < 2.5] = -0.1
        totals = np.cumsum(score[bins], axis=1).max(axis=1)
        # A changing season has side peaks, so a second one must be a usual period or hold the first.
        allowed = np.isin(periods, _USUAL) | (periods % round((known + found + [1])[0]) == 0)
        totals[~allowed] = 0
        if totals.max() < _CLEAR_PEAK + np.log(n):
            break
        best, usual = periods[np.argmax(totals)], np.isin(periods, _USUAL)
        near = allowed & (np.abs(periods - best) <= best**2 / n / 2)
        found.append(
            int(periods[np.argmax(near * (power * (score > 0))[bins].sum(axis=1) * (1 + 0.2 * usual))])
        )
    # A week of hours brings its day, if that harmonic stands far above its neighbors.
    for period in found[: not known]:
        parts = [part for part in _USUAL if 2 < period / part < _HARMONICS and period % part == 0]
        peaks = power[bins[int(period) - 2]]
        clear = [m for m in parts if peaks[(k := int(period // m) - 1)] > 5 * max(peaks[k - 1], peaks[k + 1])]
        found += [m for m in clear if power[bins[m - 2, 0]] > peaks.max() / 10][-1:]
    return found


def _periodogram(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The power at finely spaced frequencies from 0 to ½, and its ratio to the noise around each."""
    n, times = len(values), np.linspace(-1, 1, len(values))
    rest = values - values.mean()
    rest = (rest - times * (rest @ times) / (times @ times)) / (np.abs(values).max() or 1)
    power = np.abs(np.fft.rfft(rest * np.hanning(n), 8 * n)) ** 2
    coarse, reach = power[::8], min(12, n // 4)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(coarse, reach, "reflect"), 2 * reach + 1)
    noise = np.interp(
        np.arange(len(power)) / 8, np.arange(len(coarse)), np.median(around, axis=1) / np.log(2)
    )
    # A wandering level has power that falls as 1/f², and is no season however far it stands out.
    wander = np.arange(len(power)) / 8
    floor = (
        np.median(coarse[1 : 2 * reach] * np.arange(1, 2 * reach) ** 2)
        / np.log(2)
        / np.maximum(wander, 1) ** 2
    )
    return power, power / (np.maximum(noise, floor * (wander < reach)) + 1e-6 * power.max() + 1e-20)
