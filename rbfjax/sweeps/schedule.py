"""Which trials a sweep runs, in which rounds, and how they are ranked."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rbfjax.sweeps.store import Record

SCORES = ["score", "train_score", "rmse"]
# The fold of the last fit, which holds no rows out.
ALL_ROWS = -1
# Each round of halving keeps one setting in this many, and gives it this many times the effort.
_FACTOR = 3
_FEWEST_STEPS = 10


class Trial(NamedTuple):
    """One fit: the index of its settings, its steps, the index of its fold, and its seed."""

    setting: int
    steps: int
    fold: int
    seed: int

    @classmethod
    def of(cls, record: Record) -> "Trial":
        """The trial that a record is of."""
        return cls(*(record[name] for name in cls._fields))


class TrialPlan(NamedTuple):
    """A sweep apart from its data, in values that JSON can hold."""

    grid: list[dict[str, Any]]  # each setting's values of the names that the user gave
    settings: list[dict[str, Any]]  # the same with all defaults
    seeds: list[int]
    n_folds: int
    n_rounds: int
    metric: str

    def _repeats(self, divisor: int) -> list[tuple[int, int]]:
        """A round's folds and seeds: all of them if it saves effort on steps, and else a share."""
        repeats = [(fold, seed) for seed in self.seeds for fold in range(self.n_folds)]
        trained = any(one["steps"] for one in self.settings)
        return repeats if trained else repeats[: math.ceil(len(repeats) / divisor)]

    def follow(self, finish: Callable[[list[Trial], int], list[Record]]) -> list[Record]:
        """The records of every round. `finish(trials, total)` gives those of one."""
        sizes = [math.ceil(len(self.settings) / _FACTOR**number) for number in range(self.n_rounds)]
        divisors = [_FACTOR**number for number in reversed(range(self.n_rounds))]
        total = sum(size * len(self._repeats(d)) for size, d in zip(sizes, divisors, strict=True))
        records: list[Record] = []
        for number, (size, divisor) in enumerate(zip(sizes, divisors, strict=True)):
            chosen = sorted(rank(records).index[:size]) if records else range(size)
            trials = [
                Trial(int(index), math.ceil(self.settings[index]["steps"] / divisor), fold, seed)
                for index in chosen
                for fold, seed in self._repeats(divisor)
            ]
            records += [record | {"round": number} for record in finish(trials, total)]
        return records


def halving_rounds(settings: Sequence[dict[str, Any]], n_repeats: int) -> int:
    """As many rounds as leave the last two settings or more, and the first a few steps or a fold."""
    steps = max(one["steps"] for one in settings)
    effort = steps / _FEWEST_STEPS if steps else 2 * n_repeats - 1
    rounds = 1
    while _FACTOR**rounds <= min(effort, len(settings) / 2):
        rounds += 1
    return rounds


def rank(records: Sequence[Record], ruled_out: Sequence[int] = ()) -> pd.DataFrame:
    """Each setting's means over its last round, best first. One diverged trial rules a setting out."""
    trials = pd.DataFrame(records, columns=["setting", "round", *SCORES, "diverged"])
    last_round = trials.groupby("setting")["round"].transform("max")
    latest = trials[trials["round"] == last_round].groupby("setting")
    ranking = latest[SCORES].mean()
    ranking.insert(1, "score_sd", latest["score"].std())
    diverged = latest["diverged"].any() | ranking.index.isin(ruled_out)
    ranking[diverged] = np.nan
    ranking = ranking.assign(trials=latest.size(), diverged=diverged, round=latest["round"].max())
    # Equal accuracies must tie, whatever their rounding, for the probabilities to decide.
    order = ranking.assign(score=ranking["score"].map("{:.7g}".format).astype(float))
    order = order.sort_values(["diverged", "round", "score", "rmse"], ascending=[True, False, False, True])
    return ranking.loc[order.index]
