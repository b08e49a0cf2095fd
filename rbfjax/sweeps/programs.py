"""Choose the few programs that serve all of a sweep's settings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from rbfjax.sweeps.settings import Settings
from rbfjax.sweeps.trial import Numbers, Placing, Program

# Roughly the arithmetic that a CPU does in the time that it takes to compile one program.
COMPILING = 4e10


def buckets(counts: Counter[int], cost: Callable[[int], float]) -> dict[int, int]:
    """For each number of centers, the size that it is padded to.

    A size gets a program of its own only when padding it would waste more than compiling one, and it is at
    most two thirds of the size above. `counts` says how often each size runs, and `cost` what one run takes.
    """
    padded, bucket, waste = {}, max(counts), 0.0
    for size in sorted(counts, reverse=True):
        waste += counts[size] * (cost(bucket) - cost(size))
        if waste > COMPILING and 3 * size <= 2 * bucket:
            bucket, waste = size, 0.0
        padded[size] = bucket
    return padded


def work(settings: Settings, n_centers: int, shape: tuple[int, int]) -> float:
    """Roughly the arithmetic of a trial on data of this shape: distances, exponentials and Gram matrices."""
    n, d = shape
    solves = 1 + settings.steps * (settings.solve is not False and settings.loss == "mse")
    gradients = 3 * settings.steps * min(n, settings.batch_size or n)
    return n_centers * ((2 * d + 30) * (gradients + n * solves) + 2 * n * n_centers * solves)


def _structure(settings: Settings) -> Settings:
    """The settings without their numbers, and without those of training if there is none."""
    # A single solve is cheap, and a small ridge needs the digits.
    precision = settings.precision or ("float32" if settings.steps else "float64")
    blank = dict.fromkeys(Numbers._fields, 0) | {
        "spread": settings.spread and 1.0,
        "steps": min(settings.steps, 1),
    }
    return Settings(**settings.in_use())._replace(precision=precision, **blank)  # type: ignore[arg-type]


def plan(
    settings: Sequence[Settings], repeats: int, shape: tuple[int, int], classification: bool, halving: bool
) -> list[Program]:
    """The program of each setting, when each runs `repeats` times on data of this shape."""
    groups: dict[Settings, list[int]] = defaultdict(list)
    for index, one in enumerate(settings):
        groups[_structure(one)].append(index)
    programs = {}
    for structure, members in groups.items():
        steps = {settings[index].steps for index in members}
        structure = structure._replace(steps=max(steps))
        counts = Counter(settings[index].n_centers for index in members)
        padded = buckets(counts, lambda m, structure=structure: repeats * work(structure, m, shape))  # type: ignore[misc]
        same_steps = len(steps) == 1 and not (halving and structure.steps)
        for index in members:
            size = padded[settings[index].n_centers]
            same_size = [*padded.values()].count(size) == 1
            programs[index] = Program(
                structure._replace(n_centers=size), classification, same_size, same_steps
            )
    return [programs[index] for index in range(len(settings))]


def placings(settings: Sequence[Settings], repeats: int, shape: tuple[int, int]) -> dict[int, Placing]:
    """The k-means program for each number of centers."""
    n, d = shape
    padded = buckets(
        Counter({one.n_centers for one in settings}), lambda m: 15 * repeats * n * m * (2 * d + 60)
    )
    return {n_centers: Placing(size) for n_centers, size in padded.items()}
