"""Several probable hypotheses about a function, found on few rows and finished on many.

Each maximizes the posterior under a prior whose center is drawn from the prior, so that they differ wherever
the rows leave room for doubt (randomized maximum likelihood: Oliver, He and Reynolds, 1996).
"""

from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.special import logit

from rbfjax.posterior.assessment import Assessment, Design
from rbfjax.posterior.hypothesis import Hypothesis

MOST_LEARNED = 1024
"""The rows that a search finishes on."""

# It starts on those of these samples that are much smaller.
_SAMPLES = 96, 240
_STEPS, _LATER_STEPS, _ROUNDS, _FIRST_RADIUS = 24, 5, 4, 1.2
# The gain in log posterior that is not worth another step, and the same when the search is over samples.
_NO_GAIN, _LITTLE_GAIN = 0.1, 3.0
# The first hypotheses have the prior as it is, and decide whether there is noise.
_PILOTS = 2
# With fewer rows for each feature, some direction fits any values.
_ROWS_FOR_RIDGE = 5
# Noise that is more than this share of the leave-one-out variance is not in doubt.
_PLAIN_NOISE = 0.8

_loss = attrgetter("loss")


def _step(gradient: np.ndarray, jacobian: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
    """The Newton step, damped until it is no longer than `radius`, and the gain that it promises."""
    is_wide = len(jacobian) < len(gradient)
    gram = jacobian @ jacobian.T if is_wide else jacobian.T @ jacobian
    # A damping that rounding loses would leave the matrix singular.
    damping = 1 + np.finfo(float).eps * len(gram) * gram.trace()
    while True:
        damped = gram + damping * np.eye(len(gram))
        if is_wide:  # Woodbury's identity.
            step = (jacobian.T @ np.linalg.solve(damped, jacobian @ gradient) - gradient) / damping
        else:
            step = -np.linalg.solve(damped, gradient)
        if not (length := np.linalg.norm(step)) > radius:
            return step, -gradient @ step - (length**2 + np.sum((jacobian @ step) ** 2)) / 2
        damping *= max(2, length / radius) ** 1.3


def improve(best: Assessment, steps: int, enough: float) -> Assessment:
    """A more probable hypothesis, by Newton's method in a trust region, until a step gains under `enough`."""
    radius = _FIRST_RADIUS
    for _ in range(steps):
        step, promised = _step(*best.derivatives, radius)
        if not promised > _NO_GAIN:
            break
        trial = Assessment(replace(best.hypothesis, point=best.hypothesis.point + step), best.design)
        gain, length = best.loss - trial.loss, float(np.linalg.norm(step))
        best = trial if gain > 0 else best
        if not gain > 0.2 * promised:
            radius = length / 2
        elif max(gain, promised) < enough:
            break
        elif gain > 0.7 * promised:
            radius = max(radius, 2 * length)
    return best


def _order(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random rows, each followed by its nearest neighbor, so that the first few show all scales."""
    shuffled = rng.permutation(len(x))[:MOST_LEARNED]
    pairs = np.column_stack([shuffled, KDTree(x).query(x[shuffled], 2)[1][:, 1]]).ravel()
    return pairs[np.sort(np.unique(pairs, return_index=True)[1])][:MOST_LEARNED]


def _without_noise(found: list[Assessment]) -> list[Assessment]:
    return [Assessment(replace(one.hypothesis, noisy=False), one.design) for one in found]


def _seems_noisy(noisy: list[Assessment], exact: list[Assessment]) -> bool:
    """A narrow function can mimic noise, so noise is favored if it explains the errors of many rows."""
    best = min(noisy, key=_loss)
    favor = 4 * logit(best.noise_share) + 2 * np.log(len(best.design.y) / 25)
    return best.loss - favor < min(map(_loss, exact))


def _caught_up(noisy: list[Assessment], exact: bool | None) -> list[Assessment]:
    """What a sample takes for noise may be detail that all rows resolve. Go on until it is gone, or stays."""
    for _ in range(_ROUNDS):
        if exact is not False and not _seems_noisy(noisy, others := _without_noise(noisy)):
            return others
        before, noisy = min(map(_loss, noisy)), [improve(one, _LATER_STEPS, _LITTLE_GAIN) for one in noisy]
        if before - min(map(_loss, noisy)) < _LATER_STEPS * _LITTLE_GAIN:
            break
    return _settled(noisy, exact, 2 * _LATER_STEPS, _LITTLE_GAIN)


def _settled(noisy: list[Assessment], exact: bool | None, steps: int, enough: float) -> list[Assessment]:
    """The hypotheses as they are, or improved without their noise."""
    if exact is False or (exact is None and min(noisy, key=_loss).noise_share > _PLAIN_NOISE):
        return noisy
    others = [improve(one, steps, enough) for one in _without_noise(noisy)]
    return noisy if exact is None and _seems_noisy(noisy, others) else others


def search(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, count: int, exact: bool | None, seed: Any
) -> list[Hypothesis]:
    """`count` hypotheses about standardized rows and one target, with noise unless it is `exact`."""
    rng = np.random.default_rng(seed)
    order = _order(x, rng)
    sizes = [n for n in _SAMPLES if 1.7 * n <= len(order)] + [len(order)]
    first, *later = (Design.of(x[order[:n]], y[order[:n]], weight[order[:n]]) for n in sizes)
    enough = _LITTLE_GAIN if later else _NO_GAIN

    def started(number: int, noisy: bool = True) -> Assessment:
        drawn = rng if number >= _PILOTS else None
        ridge = (
            number % 4 in (1, 2) and len(first.x) >= _ROWS_FOR_RIDGE * np.ptp(x, axis=0).astype(bool).sum()
        )
        start = Hypothesis.first(x, warped=number % 2 == 0, ridge=ridge, rng=drawn)
        return improve(Assessment(replace(start, noisy=noisy), first), _STEPS, enough)

    def finished(found: Assessment) -> Assessment:
        for design in later:  # On 500 rows, a gain of 50 shrinks the errors by a tenth.
            found = improve(
                Assessment(found.hypothesis, design), _LATER_STEPS, min(len(design.x) ** 2 / 5000, 50)
            )
        return found

    # Noise comes first, even for exact values, because it smooths the way.
    pilots = [finished(one) for one in sorted(map(started, range(_PILOTS)), key=_loss)[:count]]
    if later:
        pilots = _caught_up(pilots, exact)
    else:
        pilots = _settled([improve(one, _STEPS, enough) for one in pilots], exact, _STEPS, enough)
    found = [one.hypothesis for one in pilots]
    return found + [finished(started(number, found[0].noisy)).hypothesis for number in range(_PILOTS, count)]
