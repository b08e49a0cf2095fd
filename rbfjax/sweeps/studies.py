"""`study`: any trial function, over methods, data sets, settings and seeds."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
import pandas as pd

from rbfjax import validation
from rbfjax._runtime.precision import is_x64
from rbfjax._runtime.progress import Progress
from rbfjax.files import PathLike
from rbfjax.scale.devices import Devices, make_mesh
from rbfjax.sweeps import tracing
from rbfjax.sweeps.comparison import Comparison, compare
from rbfjax.sweeps.engine import InPython, list_seeds, open_ledger, same_on_all_hosts
from rbfjax.sweeps.grid import Grid, Point, expand, is_plain, labels, values
from rbfjax.sweeps.identity import Identity
from rbfjax.sweeps.mapping import iterate_trials
from rbfjax.sweeps.store import FAILURE, Record


class Job(NamedTuple):
    """One trial: the labels of its settings as JSON, and its seed."""

    settings: str
    seed: int

    @classmethod
    def of(cls, record: Record) -> "Job":
        """The trial that a record is of."""
        return cls(json.dumps(record["settings"], sort_keys=True), record["seed"])


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class StudyResult:
    """The outcome of `study`.

    Attributes:
        table: A row for each trial: its settings, `seed` and results. If any trial raised an exception,
            the column `failure` holds it, and that trial's results are NaN.
        names: The names in the grid.
        runs: For each call that added trials: its `date`, `versions`, `device` and the trial's `code`.
    """

    table: pd.DataFrame
    names: tuple[str, ...]
    runs: list[dict[str, Any]]

    @classmethod
    def of(cls, records: Sequence[Record], history: Sequence[Record]) -> "StudyResult":
        """Lay out records. `history` is all that the folder holds."""
        settings = pd.DataFrame([record["settings"] for record in records], dtype=object)
        # Where a setting has gaps or mixes kinds, 1 must not become 1.0, nor None NaN.
        settings = settings.apply(lambda c: c.infer_objects() if c.notna().all() else c)
        results = pd.DataFrame(
            {name: np.array(a) if isinstance(a, list) else a for name, a in record.get("results", {}).items()}
            for record in records
        )
        table = settings.assign(seed=[record["seed"] for record in records])
        table = table.join(results.rename(columns={name: f"{name}_result" for name in (*table, FAILURE)}))
        if any(FAILURE in record for record in records):
            table[FAILURE] = [record.get(FAILURE) for record in records]
        return cls(table, tuple(settings), [record["run"] for record in history if "run" in record])

    def where(self, **settings: Any) -> "StudyResult":
        """The trials with these values of settings, or with any in a list of them."""
        table = self.table
        for name, wanted in settings.items():
            validation.one_of("A setting", name, (*self.names, "seed"))
            table = table[table[name].isin(wanted if isinstance(wanted, list | range) else [wanted])]
        if table.empty:
            raise ValueError(f"No trial has {settings}.")
        return dataclasses.replace(self, table=table)

    def compare(
        self,
        result: str,
        by: str | Sequence[str],
        across: str | Sequence[str] | None = None,
        *,
        best: Literal["lowest", "highest"] | None = None,
        level: float = 0.95,
        held_out: float | None = None,
    ) -> Comparison:
        """Means with intervals, ranks, and paired tests corrected for their number.

        Args:
            result: What to compare, such as "error".
            by: The settings that tell the methods apart.
            across: The settings that tell the data sets apart. Any other settings are averaged over.
            best: By default the highest if the name speaks of accuracy, a score, R² or the like.
            level: The confidence of the intervals, and 1 − the significance level of the tests.
            held_out: The share of rows held out, if each seed splits the same rows anew. Such seeds are
                not independent, and this widens intervals and tests for it (Nadeau and Bengio, 2003).
        """
        return compare(self.table, self.names, result, by, across, best, level, held_out)

    def __repr__(self) -> str:
        failed = self.table[FAILURE].notna().sum() if FAILURE in self.table else 0
        heading = f"A study of {len(self.table):,} trials" + (
            f", of which {failed:,} failed" if failed else ""
        )
        scalars = [name for name in self.table if not any(map(np.ndim, self.table[name]))]
        return f"{heading}:\n{self.table[scalars]!r}"


def study(
    trial: Callable[..., Mapping[str, Any]],
    grid: Grid | None = None,
    *,
    seeds: int | Sequence[int] = 1,
    n_settings: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    compile: bool = True,
    progress: bool | Progress | None = None,
    devices: Devices = None,
) -> StudyResult:
    """Run `trial(key, **settings)` for every combination of settings and every seed.

    Args:
        trial: Returns a dict of numbers, text or arrays. Its key is `jax.random.key(seed)` whatever the
            settings, so that methods meet the same splits.
        grid: For each setting, a value, a list of values, a dict of named values or a `scipy.stats`
            distribution. A list of grids is their union.
        seeds: How many seeds, counting from 0, or a list of them.
        n_settings: Draw this many settings at random.
        out: A folder that keeps each finished trial. A later call runs only those that it lacks.
        force: Go on with a folder although the trial, or something that it reads, has changed.
        compile: False runs every trial as plain Python. By default only those that need it do.
        progress: Whether to show a bar (by default, on a terminal), or a function of (done, total).
        devices: The devices to spread trials over. The default is all, on all hosts.

    >>> study(lambda key, a: {"square": a**2}, {"a": [2.0, 3.0]}).table
         a  seed  square
    0  2.0     0     4.0
    1  3.0     0     9.0
    """
    listed = expand({} if grid is None else grid, _checked, n_settings)
    for names in {tuple(point) for point in listed}:
        _check_signature(trial, names)
    points = {json.dumps(labels(point), sort_keys=True): point for point in listed}
    jobs = [Job(*pair) for pair in product(points, list_seeds(seeds, len(points)))]
    mesh = make_mesh(devices)
    same_on_all_hosts([list(job) for job in jobs], mesh)
    in_python = InPython(mesh)

    def call(job: Job) -> Record:
        return {"results": _stored(trial(jax.random.key(job.seed), **values(points[job.settings])))}

    def outcomes(missing: list[Job]) -> Iterator[tuple[Job, Record]]:
        groups = tracing.programs(trial, missing, lambda job: points[job.settings])
        for program, members in groups if compile else [(None, missing)]:
            done = 0
            for job, results in _mapped(program, members, points, devices) if program else ():
                done += 1
                yield job, {"results": _stored(results)}
            yield from in_python(call, members[done:])

    def run(missing: list[Job]) -> Iterator[Record]:
        for job, outcome in outcomes(missing):
            yield {"settings": labels(points[job.settings]), "seed": job.seed} | outcome

    objects = {"trial": trial, "JAX's 64-bit mode": is_x64()}
    identity = Identity(out, {"kind": "study"}, objects, listed, force)
    with open_ledger(identity, Job.of, progress, mesh, trial) as ledger:
        records = ledger.finish(run, jobs, len(jobs))
    in_python.tell_failures(records)
    return StudyResult.of(records, ledger.records)


def _checked(name: str, value: Any) -> Any:
    if name in ("seed", FAILURE):
        raise ValueError(f'"{name}" is a column of every study. Rename the setting; seeds= gives the seeds.')
    return value


def _check_signature(trial: Any, names: Sequence[str]) -> None:
    try:
        inspect.signature(trial).bind(None, **dict.fromkeys(names))
    except TypeError as error:
        call = ", ".join(["key", *(f"{name}=…" for name in names)])
        raise TypeError(f"A study calls trial({call}), but: {error}.") from None


def _mapped(
    program: tracing.Compiled, jobs: Sequence[Job], points: dict[str, Point], devices: Devices
) -> Iterator[tuple[Job, dict[str, Any]]]:
    """The jobs' results in order, up to the first that fails. Run alone, that one will say why."""
    given = [values(points[job.settings]) for job in jobs]
    numbers = {name: np.array([one[name] for one in given], float) for name in program.numbers}
    with suppress(Exception):
        for index, results in iterate_trials(
            program.function, [j.seed for j in jobs], numbers, devices=devices
        ):
            yield jobs[index], {name: results[name] for name in program.results}


def _stored(results: Any) -> dict[str, Any]:
    """A trial's results as JSON holds them."""
    if not isinstance(results, Mapping):
        raise TypeError(f'A trial returns a dict such as {{"error": 0.1}}, not a {type(results).__name__}.')
    stored = {}
    for name, value in results.items():
        if not is_plain(value) and np.asarray(value).dtype.kind in "OcmMS":
            raise TypeError(
                f'A result is a number, text or an array, but "{name}" is a {type(value).__name__}.'
            )
        stored[str(name)] = np.asarray(value).tolist()
    return stored
