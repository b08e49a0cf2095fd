"""Fit the warp that evens out skewed columns."""

import numpy as np

from rbfjax.pipeline import Warp, smooth_rank

_KNOTS = 16
_SAMPLE_ROWS = 4096
# Correlations between a column and its ranks at which it is warped fully, and not at all.
_BENT_TO_STRAIGHT = (0.92, 0.98)


def fit_warp(z: np.ndarray) -> Warp:
    """Put each column's knots on its quantiles, and bend it as far as it differs from its ranks."""
    sample = np.sort(z[:: -(-len(z) // _SAMPLE_ROWS)], axis=0)
    knots = sample[((np.arange(_KNOTS) + 0.5) / _KNOTS * len(sample)).astype(int)]
    strength, gain, widths = np.zeros(z.shape[1]), np.zeros(z.shape[1]), np.ones_like(knots)
    for index in np.flatnonzero((np.diff(sample, axis=0) > 0).sum(axis=0) > 1):
        column, own = sample[:, index], knots[:, index]
        distinct = np.unique([column[0], *own, column[-1]])
        # One wild value can squeeze all the knots together, so the least width follows their range.
        least = 1e-3 * min(np.ptp(own) or 1, 1)
        widths[:, index] = 0.75 * np.clip(np.interp(own, distinct, np.gradient(distinct)), least, 1)
        ranks = smooth_rank(column[:, None], own[:, None], widths[:, [index]])[:, 0]
        strength[index] = np.interp(np.corrcoef(column, ranks)[0, 1], _BENT_TO_STRAIGHT, (1, 0))
        gain[index] = 0.5 / ranks.std()
    bent, places = np.flatnonzero(strength), np.arange(z.shape[1])
    places[bent] = z.shape[1] + np.arange(len(bent))
    return Warp(strength[bent], gain[bent], knots.take(bent, 1), widths.take(bent, 1), bent, places)
