"""Run a sweep's trials: fold by fold, each program's trials together, and none of them twice."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from rbfjax.padding import pad_rows
from rbfjax.scale.devices import Devices
from rbfjax.sweeps.mapping import iterate_trials
from rbfjax.sweeps.model import SweptModel
from rbfjax.sweeps.problem import Fold, Problem
from rbfjax.sweeps.programs import COMPILING, placings, plan, work
from rbfjax.sweeps.result import curve_steps
from rbfjax.sweeps.settings import Settings
from rbfjax.sweeps.store import Record
from rbfjax.sweeps.trial import Numbers, Outcome, Program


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


class Runner:
    """A sweep's programs and what its trials share."""

    def __init__(
        self,
        problem: Problem,
        settings: Sequence[Settings],
        n_seeds: int,
        *,
        halving: bool,
        refit: bool,
        devices: Devices,
    ) -> None:
        self.problem, self.settings, self.devices = problem, settings, devices
        repeats, n, d = n_seeds * len(problem.splits), len(problem.rows), problem.n_features
        self.rows = max(len(fitted) for fitted, _ in problem.splits)
        # Folds that are padded to all the rows share their programs with the last fit.
        if (
            refit
            and repeats * sum(work(s, s.n_centers, (n - self.rows, d)) for s in settings) < 2 * COMPILING
        ):
            self.rows = n
        self.programs = plan(settings, repeats, (self.rows, d), problem.classes is not None, halving)
        self.placings = placings(settings, repeats, (self.rows, d))

    def run(self, trials: Sequence[Trial]) -> Iterator[Record]:
        """Each trial's scores, as it finishes."""
        for number, members in _grouped(trials, lambda trial: trial.fold).items():
            fold = self.problem.fold(*self.problem.splits[number], self.rows)
            for trial, outcome in self._fit(members, fold):
                yield (
                    trial._asdict()
                    | self.problem.scores(outcome, fold)
                    | _curve(outcome.history, trial.steps)
                )

    def refit(self, setting: int, seed: int) -> SweptModel | None:
        """The model of a setting on all the rows, or None if it diverges."""
        rows, settings = self.problem.rows, self.settings[setting]
        fold = self.problem.fold(rows, rows[:1], len(rows))
        [(_, outcome)] = self._fit([Trial(setting, settings.steps, -1, seed)], fold)
        return None if outcome.diverged else self.problem.model(outcome.network, fold, settings)

    def _numbers(self, trial: Trial, fold: Fold) -> Numbers:
        settings = self.settings[trial.setting]
        return Numbers.of(
            settings._replace(steps=trial.steps, n_centers=min(settings.n_centers, fold.n_fitted))
        )

    def _centers(self, trials: Sequence[Trial], fold: Fold) -> dict[tuple[int, int], np.ndarray]:
        """k-means once for each seed and number of centers, which is most of a trial without training."""
        wanted = dict.fromkeys((trial.seed, self.settings[trial.setting].n_centers) for trial in trials)
        found, shared = {}, (fold.fitted.x.astype(np.float32), fold.fitted.weight.astype(np.float32))
        for placing, pairs in _grouped(list(wanted), lambda pair: self.placings[pair[1]]).items():
            seeds, counts = np.array(pairs).T
            for index, centers in iterate_trials(
                placing, seeds, counts, shared=shared, devices=self.devices, x64=False
            ):
                found[pairs[index]] = centers[: counts[index]]
        return found

    def _fit(self, trials: Sequence[Trial], fold: Fold) -> Iterator[tuple[Trial, Outcome]]:
        centers = self._centers(trials, fold)

        def mapped(program: Program, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Outcome]]:
            size, dtype = program.structure.n_centers, np.dtype(program.structure.precision)
            starts = [pad_rows(centers[t.seed, self.settings[t.setting].n_centers], size) for t in trials]
            numbers = Numbers(*np.array([self._numbers(trial, fold) for trial in trials], dtype).T)
            shared = jax.tree.map(lambda a: a.astype(dtype), (fold.fitted, fold.held_out))
            seeds = [trial.seed for trial in trials]
            options = {"shared": shared, "devices": self.devices, "x64": dtype == np.float64}
            for index, outcome in iterate_trials(program, seeds, np.array(starts, dtype), numbers, **options):
                yield trials[index], outcome

        for program, members in _grouped(trials, lambda trial: self.programs[trial.setting]).items():
            again = []
            for trial, outcome in mapped(program, members):
                if outcome.cancelled:
                    again.append(trial)
                else:
                    yield trial, outcome
            if again:
                yield from mapped(dataclasses.replace(program, exact=True), again)


def _grouped(items: Sequence[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _curve(history: np.ndarray | None, steps: int) -> Record:
    return {} if history is None else {"curve": history[curve_steps(steps)].tolist()}
