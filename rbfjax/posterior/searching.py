"""Several probable hypotheses about a function, found on few rows and finished on many.

Each maximizes the posterior under a prior whose center is drawn from the prior, so that they differ wherever
the rows leave room for doubt (randomized maximum likelihood: Oliver, He and Reynolds, 1996).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from rbfjax._runtime.deferred import jax
from rbfjax._runtime.threads import in_threads
from rbfjax.posterior.warped import Design, Hypothesis, assess, improve
from rbfjax.training.bfgs import DENSE_WEIGHTS

# The rows that a search starts on, and the most that it finishes on.
_FIRST_ROWS, _MOST_ROWS = 128, 1024
_FIRST_STEPS, _STEPS_WITHOUT_NOISE, _LEAST_STEPS = 40, 20, 6
# The first hypotheses have the prior as it is, and decide whether there is noise.
_PILOTS = 2
# Values are exact unless noise makes them more probable by this much, in logarithms.
_DOUBT_OF_NOISE = 2.0


class _Lead(NamedTuple):
    hypothesis: Hypothesis
    root: Any
    log_posterior: float = -np.inf
    error: float = np.inf


def _order(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random rows, each followed by its nearest neighbor, so that the first few show all scales."""
    shuffled = rng.permutation(len(x))[:_MOST_ROWS]
    pairs = np.column_stack([shuffled, KDTree(x).query(x[shuffled], 2)[1][:, 1]]).ravel()
    return pairs[np.sort(np.unique(pairs, return_index=True)[1])]


def _start(number: int, x: np.ndarray, rng: np.random.Generator) -> _Lead:
    """The hypothesis that a search starts from. Every other one warps the output."""
    n, varying = len(x), np.ptp(x, axis=0) > 0
    d, center = max(1, varying.sum()), np.zeros(8 + 5 * Design.shape(x)[1])
    if number >= _PILOTS:
        drawn = np.concatenate([np.ones(8), np.repeat(varying, 5)])
        center[: len(drawn)] = drawn * rng.normal(size=len(drawn))
    # One function is as wide as the data. The other is narrower, where rows are dense enough to show it.
    scales = np.array([[1], [max(1, n ** (1 / d) / 3)]]) / np.sqrt(2 * d)
    point = np.where(np.arange(len(center)) < 5, 0, center / 2)
    hypothesis = Hypothesis(point, center, scales, np.True_, np.bool_(number % 2 == 0))
    return _Lead(hypothesis, np.eye(len(point)) if len(point) <= DENSE_WEIGHTS else None)


def _seems_noisy(noisy: list[_Lead], exact: list[_Lead]) -> bool:
    best = [max(lead.log_posterior for lead in leads) for leads in (noisy, exact)]
    return best[0] > best[1] + _DOUBT_OF_NOISE


def search(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, count: int, exact: bool | None, seed: Any
) -> list[Hypothesis]:
    """`count` hypotheses about standardized rows and one target, with noise unless it is `exact`."""
    rng = np.random.default_rng(seed)
    order = _order(x, rng) if len(x) > _FIRST_ROWS else np.arange(len(x))
    few, many = (Design.of(x[order[:n]], y[order[:n]], weight[order[:n]]) for n in (_FIRST_ROWS, _MOST_ROWS))

    def advanced(lead: _Lead, design: Design, steps: int, noisy: bool, judged: bool = True) -> _Lead:
        start = lead.hypothesis._replace(noisy=np.bool_(noisy))
        hypothesis, root = jax.device_get(improve(start, lead.root, design, np.int32(steps)))
        if not judged:
            return _Lead(hypothesis, root)
        _, log_posterior, errors, _ = assess(hypothesis, many)
        return _Lead(hypothesis, root, float(log_posterior), float(many.weight @ np.asarray(errors) ** 2))

    def each(step: Callable[[Any], Any], leads: list[_Lead]) -> list[Any]:
        return list(in_threads(step, leads))

    def pilot(lead: _Lead) -> tuple[_Lead, _Lead]:
        """With noise first, which smooths the way, and then without it."""
        first = advanced(lead, few, _FIRST_STEPS, True)
        return first, first if exact is False else advanced(first, few, _STEPS_WITHOUT_NOISE, False)

    def finished(lead: _Lead, judged: bool = True) -> _Lead:
        steps = max(_LEAST_STEPS, 3072 // len(many.x))
        return advanced(lead, many, steps, lead.hypothesis.noisy, judged)

    starts = [_start(number, x, rng) for number in range(max(count, _PILOTS))]
    kinds = [
        sorted(leads, key=lambda lead: lead.error)[:count]
        for leads in zip(*each(pilot, starts[:_PILOTS]), strict=True)
    ]
    noisy = _seems_noisy(*kinds) if exact is None else not exact
    is_sample = len(x) > _FIRST_ROWS
    if is_sample and noisy and exact is None:
        # What a sample takes for noise may be detail that all the rows resolve.
        both = each(finished, kinds[0] + kinds[1])
        kinds = [both[: len(both) // 2], both[len(both) // 2 :]]
        noisy = _seems_noisy(*kinds)
    elif is_sample:
        kinds[not noisy] = each(lambda lead: finished(lead, judged=False), kinds[not noisy])

    def follower(lead: _Lead) -> _Lead:
        lead = advanced(lead, few, _FIRST_STEPS + _STEPS_WITHOUT_NOISE, noisy, judged=False)
        return finished(lead, judged=False) if is_sample else lead

    return [lead.hypothesis for lead in kinds[not noisy] + each(follower, starts[_PILOTS:])]
