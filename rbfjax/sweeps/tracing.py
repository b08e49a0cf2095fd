"""Find out which of a user's trials can be compiled, and which of their numbers can be arguments."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jax.extend.core import Literal

from rbfjax.sweeps.grid import Point, values
from rbfjax.sweeps.programs import grouped
from rbfjax.sweeps.provenance import fingerprint

# Whole numbers are traced as floats, so that `10 ** -k` and `n * n` mean what they do in Python.
_LARGEST_EXACT = 2**24


class Compiled(NamedTuple):
    """`function(key, numbers)`, the names of those numbers, and of its results in the trial's order."""

    function: Callable[[Array, dict[str, Array]], dict[str, Array]]
    numbers: Collection[str]
    results: list[str]


def _is_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) <= _LARGEST_EXACT)


def _constants(traced: Any) -> str:
    """A hash of the values that Python computed while a program was traced."""
    program = traced.jaxpr
    atoms = [*program.jaxpr.outvars, *(atom for step in program.jaxpr.eqns for atom in step.invars)]
    held = [*program.consts, *(atom.val for atom in atoms if isinstance(atom, Literal))]
    return fingerprint([value if isinstance(value, Array) else np.asarray(value) for value in held])


def _compiled(trial: Callable[..., Any], point: Point, numbers: Collection[str]) -> Compiled | None:
    """The trial as a function of its key and these numbers; None unless that is pure and traceable."""
    results: list[str] = []

    def trace() -> tuple[Any, str]:
        @jax.jit
        def function(key: Array, traced: dict[str, Array]) -> dict[str, Array]:
            found = trial(key, **values(point) | traced)
            if not isinstance(found, Mapping) or not any(
                isinstance(a, jax.core.Tracer) for a in found.values()
            ):
                raise TypeError("There is nothing to compile.")
            results[:] = found
            return {name: jax.numpy.asarray(value) for name, value in found.items()}

        number = jax.ShapeDtypeStruct((), jax.dtypes.canonicalize_dtype(float))
        return function, _constants(function.trace(jax.random.key(0), dict.fromkeys(numbers, number)))

    try:
        (function, first), (_, second) = trace(), trace()
    except Exception:  # If the trial is faulty, running it in Python will say so.
        return None
    # A program would freeze a clock or NumPy's random numbers, and give every trial the first one's.
    return Compiled(function, numbers, results) if first == second else None


def _most_numbers(trial: Callable[..., Any], point: Point, names: list[str]) -> Compiled | None:
    """The trial with as many of these numbers as arguments as it can take. Sizes, for one, it cannot."""
    if (best := _compiled(trial, point, names)) or not names:
        return best
    floats = [name for name in names if type(values(point)[name]) is float]
    best = (_compiled(trial, point, floats) if 0 < len(floats) < len(names) else None) or _compiled(
        trial, point, []
    )
    for name in names:
        if best and name not in best.numbers and len(best.numbers) + 1 < len(names):
            best = _compiled(trial, point, [*best.numbers, name]) or best
    return best


def programs(
    trial: Callable[..., Any], jobs: Sequence[Any], point_of: Callable[[Any], Point]
) -> Iterator[tuple[Compiled | None, list[Any]]]:
    """The jobs in groups that share a program, or None for those that are to run in Python."""

    def apart_from(numbers: Callable[[str, Any], bool]) -> Callable[[Any], Any]:
        def structure(job: Any) -> Any:
            point = point_of(job)
            given = values(point)
            return frozenset((name, ... if numbers(name, given[name]) else point[name]) for name in point)

        return structure

    for alike in grouped(jobs, apart_from(lambda name, value: _is_number(value))).values():
        first = point_of(alike[0])
        varied = [name for name in first if len({point_of(job)[name] for job in alike}) > 1]
        best = _most_numbers(trial, first, varied) if len(alike) > 1 else None
        if best is None:
            yield None, alike
            continue
        traced = best.numbers
        for members in grouped(alike, apart_from(lambda name, value, traced=traced: name in traced)).values():  # type: ignore[misc]
            if len(members) == 1:  # `init` and `train` keep their own programs, which other trials reuse.
                yield None, members
            else:
                yield (
                    best if members[0] is alike[0] else _compiled(trial, point_of(members[0]), traced),
                    members,
                )
