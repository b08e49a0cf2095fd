"""What `study` and `sweep` share: run the trials that a folder lacks, and keep each as it ends."""

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from rbfjax import validation
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.progress import Progress, reporting
from rbfjax.scale.devices import from_host, is_first_host
from rbfjax.sweeps.identity import Identity
from rbfjax.sweeps.provenance import this_run
from rbfjax.sweeps.store import FAILURE, Record, open_store

_BYTES_PER_TRIAL = 4000


def list_seeds(seeds: Any, n_settings: int, first: int = 0) -> list[int]:
    """The seeds that a count, from `first` on, or a list stands for."""
    counted = not isinstance(seeds, Sequence | np.ndarray)
    n_trials = n_settings * validation.count("seeds", seeds if counted else len(seeds))
    require_memory(
        _BYTES_PER_TRIAL * n_trials, f"Running {n_trials:,} trials", "Use fewer settings or seeds."
    )
    seeds = range(first, first + seeds) if counted else seeds
    listed = list(dict.fromkeys(validation.count("A seed", seed, minimum=0) for seed in seeds))
    if max(listed) >= 2**32:
        raise ValueError("Seeds must lie between 0 and 2**32 - 1.")
    return listed


class Ledger:
    """The finished trials. `identify(record)` is the trial that a record is of."""

    def __init__(
        self,
        records: list[Record],
        identify: Callable[[Record], Hashable],
        keep: Callable[[Record], None],
        report: Progress,
    ) -> None:
        self.records, self.keep, self._identify, self._report = records, keep, identify, report
        # What failed in an earlier run, perhaps for want of memory, gets another try.
        self._known = {identify(record): record for record in records if FAILURE not in record}
        self._done = 0

    def finish(
        self, run: Callable[[list[Any]], Iterable[Record]], trials: Sequence[Any], total: int
    ) -> list[Record]:
        """The records of these trials, of `total` in all. `run` gets those that are missing."""
        missing = [trial for trial in trials if trial not in self._known]
        self._done += len(trials) - len(missing)
        self._report(self._done, total)
        for record in run(missing):
            self.keep(record)
            self._known[self._identify(record)] = record
            self._done += 1
            self._report(self._done, total)
        return [self._known[trial] for trial in trials]


@contextmanager
def open_ledger(
    identity: Identity,
    identify: Callable[[Record], Hashable],
    progress: bool | Progress | None,
    mesh: Mesh,
    function: Any = None,
) -> Iterator[Ledger]:
    """The first host keeps the folder. The others get its records, or its refusal, so that none waits."""
    first = is_first_host(mesh)
    if not callable(progress):
        progress = first and (sys.stderr.isatty() if progress is None else progress)
    with ExitStack() as stack:
        try:
            store = stack.enter_context(open_store(identity.folder if first else None, identity.reconcile))
        except (OSError, ValueError) as error:
            from_host(str(error), mesh)
            raise
        records = from_host(store.records, mesh)
        if isinstance(records, str):
            raise ValueError(records)
        n_stored = len(records)

        def keep(record: Record) -> None:
            if len(records) == n_stored:
                record = record | {"run": this_run(function)}
                store.describe(identity.without_state())
            store.add(record)
            records.append(record)

        stack.callback(lambda: store.describe(identity.without_state()))
        yield Ledger(records, identify, keep, stack.enter_context(reporting(progress, "Trials")))


def same_on_all_hosts(value: Any, mesh: Mesh) -> None:
    """Refuse to go on where hosts would run different trials."""
    if mesh.is_multi_process and from_host(value, mesh) != value:
        raise ValueError("Every host must be given the same data and settings.")


class InPython:
    """Runs trials that cannot be compiled, one at a time on each host. A failure becomes a record."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self.first_error: Exception | None = None

    def __call__(self, run: Callable[[Any], Record], trials: Sequence[Any]) -> Iterator[tuple[Any, Record]]:
        hosts, own = (jax.process_count(), jax.process_index()) if self.mesh.is_multi_process else (1, 0)
        for start in range(0, len(trials), hosts):
            turn, record = trials[start : start + hosts], None
            try:
                record = run(turn[own]) if own < len(turn) else None
            except Exception as error:
                self.first_error = self.first_error or error
                record = {FAILURE: f"{type(error).__name__}: {error}"}
            for host, trial in enumerate(turn):
                yield trial, from_host(record, self.mesh, host)

    def tell_failures(self, records: Sequence[Record]) -> None:
        """Warn of failed trials, or raise if there are no others."""
        failures = [record[FAILURE] for record in records if FAILURE in record]
        if len(failures) == len(records):
            raise ValueError(f"Every trial failed, the first with {failures[0]}") from self.first_error
        if failures:
            validation.warn(
                f"{len(failures):,} of {len(records):,} trials failed, the first with {failures[0]}"
            )
