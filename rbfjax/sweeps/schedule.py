"""Which trials a sweep runs, in which rounds, and how they are ranked."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rbfjax.sweeps.settings import Settings
from rbfjax.sweeps.store import Description, Record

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

    def take_over(self, stored: Description, records: list[Record]) -> tuple[Description, list[Record]]:
        """A folder's description and records, with the settings numbered as in this plan.

        Those that the plan lacks follow its own, as the description's `earlier`, and keep their trials.
        """
        # Folders of earlier releases lack the settings that came later.
        defaults = {name: Settings._field_defaults[name] for name in self.settings[0]}

        def texts(grid: list[dict[str, Any]], settings: list[dict[str, Any]]) -> list[str]:
            whole = (defaults | one | point for point, one in zip(grid, settings, strict=True))
            return [json.dumps(one, sort_keys=True) for one in whole]

        free = defaultdict(list)
        for index, text in enumerate(texts(self.grid, self.settings)):
            free[text].append(index)
        listed, left = stored.get("settings", []), stored.get("earlier", [])
        numbers, earlier = [], list[dict[str, Any]]()
        for text in texts(stored.get("grid", []) + left, listed + left):
            numbers.append(free[text].pop(0) if free[text] else len(self.grid) + len(earlier))
            if numbers[-1] >= len(self.grid):
                earlier.append(json.loads(text))
        if numbers != list(range(len(numbers))):
            records = [record | {"setting": numbers[record["setting"]]} for record in records]
        return self._asdict() | {"earlier": earlier}, records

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
