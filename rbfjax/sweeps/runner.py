"""Run a sweep's trials: fold by fold, each program's trials together, on shared k-means centers."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from rbfjax._runtime.compiling import quick_jit, quick_options
from rbfjax._runtime.padding import pad_rows, padded_size
from rbfjax._runtime.precision import in_numpy
from rbfjax._runtime.threads import in_threads
from rbfjax.centers import SEEDING_ROWS, lloyd, seeded, seeding_draws
from rbfjax.scale.devices import Devices, make_mesh, on_cpu
from rbfjax.sweeps.grid import Choice
from rbfjax.sweeps.mapping import iterate_trials
from rbfjax.sweeps.model import SweptModel, as_columns
from rbfjax.sweeps.problem import DIVERGED, Fold, SweepData
from rbfjax.sweeps.programs import COMPILING, family, grouped, placings, plan, work
from rbfjax.sweeps.result import curve_steps
from rbfjax.sweeps.schedule import ALL_ROWS, Trial, TrialPlan
from rbfjax.sweeps.settings import Settings, standardizes_targets
from rbfjax.sweeps.store import Record
from rbfjax.sweeps.trial import Numbers, Outcome, Part, Placing, Program

# The centers for each seed, number of centers and rule.
Start = tuple[int, int, Any]
Centers = dict[Start, np.ndarray]


class Runner:
    """A sweep's programs, and what its trials share."""

    def __init__(
        self,
        problem: SweepData,
        settings: list[Settings],
        schedule: TrialPlan,
        refit: bool,
        devices: Devices,
        limit: jax.Array,
    ) -> None:
        self.problem, self._limit = problem, limit
        self.settings, self._scales = settings, list(map(standardizes_targets, settings))
        self._validates = any(one.validation_data for one in settings)
        self._iterate = partial(iterate_trials, devices=devices)
        repeats = len(schedule.seeds) * schedule.n_folds

        # Folds that are padded to all the rows share two programs with the last fit.
        self.n_rows = max(len(fitted) for fitted, _ in problem.splits)
        padding = len(problem.rows) - self.n_rows, problem.n_features
        waste = repeats * sum(work(one, one.n_centers, padding) for one in set(map(family, self.settings)))
        if refit and waste < 2 * COMPILING:
            self.n_rows = len(problem.rows)

        shape = self.n_rows, problem.n_features
        mesh = make_mesh(devices)
        on_host, halving = mesh.size == 1 and on_cpu(mesh), schedule.n_rounds > 1
        self.programs = plan(self.settings, repeats, shape, problem.classification, halving, on_host)
        self.placings, small = placings(self.settings, repeats, shape)
        self._places_in_numpy = on_host and small and len(problem.rows) <= SEEDING_ROWS

    def run(self, trials: Sequence[Trial]) -> Iterator[Record]:
        """Each trial's scores, as it finishes."""
        for (number, scales), members in grouped(trials, lambda t: (t.fold, self._scales[t.setting])).items():
            split = self.problem.splits[number]
            fold = self.problem.fold(split[0], split[1], self.n_rows, scales, self._validates)
            for trial, outcome in self._fit(members, fold):
                record = trial._asdict() | DIVERGED
                if not outcome.diverged:
                    errors = np.sqrt(outcome.squared_errors.astype(float)) * fold.outputs.scale
                    model = partial(self.problem.model, outcome.network, fold, self.settings[trial.setting])
                    record |= self.problem.scores(errors, outcome.accuracies, model, split)
                if outcome.history is not None:
                    record["curve"] = outcome.history[curve_steps(trial.steps)].tolist()
                yield record

    def refit(self, setting: int, seed: int) -> SweptModel | None:
        """The model of a setting on all the rows, or None if it diverges."""
        settings = self.settings[setting]
        rows = self.problem.rows
        fold = self.problem.fold(rows, rows[:1], len(rows), self._scales[setting], self._validates)
        [(_, outcome)] = self._fit([Trial(setting, settings.steps, ALL_ROWS, seed)], fold)
        return None if outcome.diverged else self.problem.model(outcome.network, fold, settings)

    def _fit(self, trials: Sequence[Trial], fold: Fold) -> Iterator[tuple[Trial, Outcome]]:
        centers = self._place(trials, fold)
        for program, members in grouped(trials, lambda trial: self.programs[trial.setting]).items():
            again = []
            for trial, outcome in self._map(program, members, fold, centers):
                if outcome.cancelled:
                    again.append(trial)
                else:
                    yield trial, outcome
            if again:
                yield from self._map(dataclasses.replace(program, exact=True), again, fold, centers)

    def _start(self, trial: Trial) -> Start:
        return trial.seed, self.settings[trial.setting].n_centers, self.settings[trial.setting].centers

    def _place(self, trials: Sequence[Trial], fold: Fold) -> Centers:
        """k-means once for each seed and number of centers, which is most of a trial without training."""
        shared = fold.fitted.x.astype(np.float32), fold.fitted.weight.astype(np.float32)
        found: Centers = {}
        starts = dict.fromkeys(map(self._start, trials))
        if self._places_in_numpy:
            found |= _kmeans_in_numpy([start for start in starts if start[2] == "kmeans"], fold)
        left = (start for start in starts if start not in found)
        for (rule, size), members in grouped(left, lambda start: (start[2], self.placings[start[1]])).items():
            if isinstance(rule, Choice):
                given = fold.inputs(fold.encoder.transform(as_columns(rule.value), warn=False))
                given = np.pad(given, [(0, 0), (0, shared[0].shape[1] - given.shape[1])])
                found |= dict.fromkeys(members, given)
                continue
            placing = Placing(rule, min(size, len(fold.fitted.x)))
            seeds, counts = np.array([start[:2] for start in members]).T
            placed = self._iterate(
                placing, seeds, counts, shared=shared, x64=False, compiler_options=quick_options()
            )
            for index, centers in placed:
                found[members[index]] = centers[: counts[index]]
        return found

    def _map(
        self, program: Program, trials: Sequence[Trial], fold: Fold, centers: Centers
    ) -> Iterator[tuple[Trial, Outcome]]:
        dtype = np.dtype(program.structure.precision)
        size = program.n_ridges
        families = grouped(trials, lambda trial: (family(self.settings[trial.setting]), trial.seed)).values()
        calls = [members[i : i + size] for members in families for i in range(0, len(members), size)]

        def arguments(call: list[Trial]) -> tuple[np.ndarray, Numbers]:
            first, ridges = call[0], [self.settings[trial.setting].ridge or 0.0 for trial in call]
            placed = centers[self._start(first)].astype(dtype)
            if not program.in_numpy:
                placed, ridges = pad_rows(placed, program.structure.n_centers), (ridges * size)[:size]
            return placed, Numbers.of(
                self.settings[first.setting], np.array(ridges), first.steps, fold.n_fitted
            )

        results: Iterator[tuple[int, Outcome]]
        if program.in_numpy:
            rows = _unpadded(fold), fold.held_out, None
            results = enumerate(
                in_threads(lambda call: in_numpy(program, None, *arguments(call), *rows), calls)
            )
        else:
            results = self._iterate(
                program,
                [call[0].seed for call in calls],
                *jax.tree.map(lambda *values: np.array(values, dtype), *map(arguments, calls)),
                shared=(*jax.tree.map(lambda a: a.astype(dtype), (fold.fitted, fold.held_out)), self._limit),
                x64=dtype == np.float64,
                compiler_options=None if program.structure.steps else quick_options(),
            )
        for index, outcomes in results:
            for position, trial in enumerate(calls[index]):
                yield trial, jax.tree.map(itemgetter(position), outcomes)


def _unpadded(fold: Fold) -> Part:
    return jax.tree.map(lambda a: a[: fold.n_fitted], fold.fitted)


@partial(quick_jit, static_argnames="n_centers", compiler_options={"xla_backend_optimization_level": 0})
def _draws(seed: jax.Array, n_centers: int) -> jax.Array:
    return seeding_draws(jax.random.key(seed), n_centers)


def _kmeans_in_numpy(starts: list[Start], fold: Fold) -> Centers:
    """`centers.kmeans` without its program. A seed's smaller starts are the first centers of its largest."""
    rows = _unpadded(fold)
    x, weight = np.asfortranarray(rows.x, np.float32), rows.weight.astype(np.float32)
    first, starts = {}, sorted(starts, key=itemgetter(1), reverse=True)  # The longest jobs go first.
    for seed, members in grouped(starts, itemgetter(0)).items():
        most = min(max(start[1] for start in members), len(x))
        draws = np.asarray(_draws(np.uint32(seed), padded_size(most, smallest=1024)))
        first[seed] = in_numpy(seeded, draws[:most], x, weight)
    moved = in_threads(lambda start: in_numpy(lloyd, first[start[0]][: start[1]], x, weight), starts)
    return dict(zip(starts, moved, strict=True))
