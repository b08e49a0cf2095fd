"""Time one case: every contender in a fresh process, on the same inputs."""

import contextlib
import multiprocessing
import os
import pickle
import resource
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from experiments.results import Unavailable

INTERFACES = ("function", "front door", "command line")
SIZES = ("small", "usual", "large")
OURS = "rbfjax"
SEED = 0
WARM_SECONDS = 1.0
WARM_CALLS = 30
SLOW_SECONDS = 8.0

Job = Callable[[], Any]
Contender = Callable[..., Job]


@dataclass(frozen=True)
class Case:
    """One row of the speed table.

    A contender takes the inputs as keywords, imports what it needs, and returns the job to be timed.

    Attributes:
        feature: What is timed. With `interface` and `size` it identifies the row.
        interface: One of `INTERFACES`.
        size: One of `SIZES`; large is ten times usual.
        shape: The size in words, such as "10,000 × 8".
        inputs: Makes the contenders' keywords from a seeded generator. It may write files into the
            current folder, which is temporary and is the contenders' too.
        ours: The rbfjax contender.
        peers: The other contenders, by name.
        target: The warm speed-up that is aimed for, over the fastest peer or over each peer named.
        operations: The floating-point operations in the job's matrix products, where their rate is reported.
    """

    feature: str
    interface: str
    size: str
    shape: str
    inputs: Callable[[np.random.Generator], dict[str, Any]]
    ours: Contender
    peers: dict[str, Contender] = field(default_factory=dict)
    target: float | dict[str, float] | None = None
    operations: int | None = None

    def __post_init__(self) -> None:
        if self.interface not in INTERFACES or self.size not in SIZES:
            raise ValueError(f"{self.feature}: interface must be in {INTERFACES} and size in {SIZES}.")

    @property
    def key(self) -> tuple[str, str, str]:
        return self.feature, self.interface, self.size

    @property
    def contenders(self) -> dict[str, Contender]:
        return {OURS: self.ours, **self.peers}


@dataclass(frozen=True)
class SelfTimed:
    """Returned by a job that ran elsewhere, as in R, so that its warm time leaves out the start-up."""

    seconds: float


@dataclass(frozen=True)
class Sampled:
    """The job of a contender that has watched its own process. Its samples are kept, and nothing is timed."""

    samples: list[dict[str, float]]

    def __call__(self) -> list[dict[str, float]]:
        return self.samples


def command(program: str, *arguments: str) -> Contender:
    """Make a contender of a command line. Programs of this environment come before those on the PATH."""

    def contender(**_inputs: Any) -> Job:
        path = shutil.which(program, path=sysconfig.get_path("scripts")) or shutil.which(program)
        if path is None:
            raise Unavailable(f"{program} is not installed")

        def job() -> None:
            done = subprocess.run([path, *arguments], capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"{program} failed: {done.stderr}")

        return job

    return contender


def measure(module: str, index: int) -> dict[str, dict[str, Any]]:
    """Measure each contender of `module.cases()[index]`, or say why a peer was skipped."""
    case = import_module(module).cases()[index]
    measured = {}
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.chdir(folder):
            Path("inputs.pickle").write_bytes(pickle.dumps(case.inputs(np.random.default_rng(SEED))))
        for name in case.contenders:
            try:
                timing = _time_contender, module, index, name, folder, tempfile.mkdtemp(dir=folder)
                measured[name] = in_fresh_process(*timing)
                if name == OURS and case.peers:
                    measured[name]["again"] = in_fresh_process(*timing, True)["cold"]
            except (ModuleNotFoundError, Unavailable, MemoryError, BrokenProcessPool) as reason:
                if name == OURS:
                    raise
                measured[name] = {"skipped": str(reason)}
    return measured


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a process that has imported and compiled nothing."""
    # A spawned process inherits its parent's peak memory. One forked from the empty server does not.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def _time_contender(
    module: str, index: int, name: str, folder: str, cache: str, once: bool = False
) -> dict[str, Any]:
    contender = import_module(module).cases()[index].contenders[name]
    os.chdir(folder)
    # An empty cache makes the first call cold, for the command line and torch.compile too.
    os.environ["XDG_CACHE_HOME"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    inputs = pickle.loads(Path("inputs.pickle").read_bytes())

    start = time.perf_counter()
    job = contender(**inputs)
    if isinstance(job, Sampled):
        return {"samples": job()}
    first = _seconds(job)
    cold = time.perf_counter() - start
    if once:
        return {"cold": cold}

    # A peer that takes this long has nothing left to warm up, unless it compiles.
    compiles = "jax" in sys.modules or "torch._inductor.compile_fx" in sys.modules or name == OURS
    warm = [first] if first > SLOW_SECONDS and not compiles else []
    deadline = time.perf_counter() + (0 if warm else WARM_SECONDS)
    while not warm or (len(warm) < WARM_CALLS and time.perf_counter() < deadline):
        warm.append(_seconds(job))
    return {"cold": cold, "warm": min(warm), "peak_mb": peak_megabytes()}


def _seconds(job: Job) -> float:
    start = time.perf_counter()
    output = job()
    if isinstance(output, SelfTimed):
        return output.seconds
    if jax := sys.modules.get("jax"):
        jax.block_until_ready(output)
    return time.perf_counter() - start


def peak_megabytes() -> float:
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6
