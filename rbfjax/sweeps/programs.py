"""Choose the few programs that serve all of a sweep's settings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from rbfjax.kernels import KERNELS
from rbfjax.sweeps.settings import Settings, only_solves
from rbfjax.sweeps.trial import Numbers, Program

# Costs are rough counts of a CPU's arithmetic operations. They decide how trials run, never a result.
COMPILING = 4e10
_LONG = COMPILING / 8
_KERNEL = 30
_KMEANS_PASSES = 30  # Fifteen iterations, each of which also searches for the nearest center.

_RIDGES_AT_ONCE = 8
_IN_PYTHON = 2e7  # What the interpreter adds to a solve or a k-means in NumPy.


def grouped(items: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    """The items that share each key, in order."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def buckets(counts: Counter[int], cost: Callable[[int], float]) -> dict[int, int]:
    """For each number of centers, the size that it is padded to.

    A size gets a program of its own only when padding it would waste more than compiling one, and it is at
    most two thirds of the size above. `counts` says how often each size runs, and `cost` what one run takes.
    """
    padded = {}
    bucket, waste = max(counts), 0.0
    for size in sorted(counts, reverse=True):
        waste += counts[size] * (cost(bucket) - cost(size))
        if waste > COMPILING and 3 * size <= 2 * bucket:
            bucket, waste = size, 0.0
        padded[size] = bucket
    return padded


def work(settings: Settings, n_centers: int, shape: tuple[int, int], repeats: int = 1) -> float:
    """The cost of trials on data of this shape: distances, kernels and Gram matrices."""
    n, d = shape
    solves_each_step = settings.solve is not False
    solved_rows = n * (1 + settings.steps if solves_each_step else 1)
    gradient_rows = settings.steps * (
        min(n, settings.batch_size) if isinstance(settings.batch_size, int) else n
    )
    units = (2 * d + _KERNEL) * (solved_rows + 3 * gradient_rows)
    return repeats * n_centers * (units + 2 * n_centers * solved_rows)


def _structure(settings: Settings) -> Settings:
    """The settings without their numbers, and without those of training if there is none."""
    used = settings.in_use()
    blank: dict[str, Any] = {name: 0 for name in Numbers._fields if isinstance(used.get(name), int | float)}
    blank |= {"overlap": 0, "centers": "kmeans"}  # Centers are placed beforehand.
    blank["steps"] = min(settings.steps, 1)
    # A single solve is cheap, and a small ridge needs the digits.
    blank["precision"] = settings.precision or ("float32" if settings.steps else "float64")
    return Settings(**used | blank)


def family(settings: Settings) -> Settings:
    """What settings must have in common to be solved from one Gram matrix."""
    return settings._replace(ridge=0) if only_solves(settings) else settings


def _suits_numpy(structure: Settings) -> bool:
    """Whether NumPy has all that these trials need, with their distances as one product."""
    plain = not structure.normalized and structure.layout != "rotated" and structure.precision == "float64"
    smooth = structure.kernel in KERNELS and KERNELS[structure.kernel].smooth
    return only_solves(structure) and plain and smooth and structure.distances in ("auto", "product")


def plan(
    settings: Sequence[Settings],
    repeats: int,
    shape: tuple[int, int],
    classification: bool,
    halving: bool,
    on_host: bool = False,
) -> list[Program]:
    """The program of each setting, when each runs `repeats` times on data of this shape.

    With `on_host`, solves that cost less than compiling them would are left to NumPy.
    """
    programs: dict[Settings, Program] = {}
    for structure, members in grouped(settings, _structure).items():
        steps = {one.steps for one in members}
        same_steps = steps == {0} or (len(steps) == 1 and not halving)
        longest = structure._replace(steps=max(steps))
        families = grouped(members, family).values()
        n_ridges = _RIDGES_AT_ONCE if only_solves(structure) and len(families) < len(members) else 1
        cost = partial(work, longest, shape=shape, repeats=repeats)
        total = sum(cost(ones[0].n_centers) + repeats * _IN_PYTHON for ones in families)
        if on_host and _suits_numpy(structure) and total < COMPILING:
            programs |= dict.fromkeys(
                members, Program(structure, classification, True, True, len(members), in_numpy=True)
            )
            continue
        padded = buckets(Counter(ones[0].n_centers for ones in families), cost)
        sharing = Counter(padded.values())
        for one in members:
            size = padded[one.n_centers]
            sized = longest._replace(n_centers=size)
            long = bool(sized.steps) and work(sized, size, shape) > _LONG
            programs[one] = Program(
                sized, classification, sharing[size] == 1, same_steps, n_ridges, long=long
            )
    return [programs[one] for one in settings]


def placings(
    settings: Sequence[Settings], repeats: int, shape: tuple[int, int]
) -> tuple[dict[int, int], bool]:
    """For each number of centers, the size of the program that places them; and whether NumPy is quicker."""
    (n, d), sizes = shape, {one.n_centers for one in settings}
    per_center = repeats * _KMEANS_PASSES * n * (d + _KERNEL)
    small = sum(size * per_center + 5 * repeats * _IN_PYTHON for size in sizes) < COMPILING
    return buckets(Counter(sizes), lambda size: size * per_center), small
