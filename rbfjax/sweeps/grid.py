"""The settings that a grid stands for, and what each value is called in tables and folders."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count, product
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax._runtime.memory import require_memory
from rbfjax.kernels import Kernel
from rbfjax.sweeps.provenance import fingerprint

Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]
Point = dict[str, Any]
Check = Callable[[str, Any], Any]

_BYTES_PER_SETTING = 10_000
_LONGEST_LABEL = 60


@dataclasses.dataclass(frozen=True, eq=False)
class Choice:
    """A value under a label, because the user named it or because it is no number or text."""

    label: str
    value: Any

    def __hash__(self) -> int:
        return hash(self.label)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Choice) and self.label == other.label and self.value is other.value


def is_plain(value: Any) -> bool:
    """Whether a table's cell, and JSON, can hold the value itself."""
    return isinstance(value, bool | int | float | str | None)


def labels(point: Point) -> Point:
    """A point as tables and folders show it."""
    return {name: one.label if isinstance(one, Choice) else one for name, one in point.items()}


def values(point: Point) -> Point:
    """A point as a trial takes it."""
    return {name: one.value if isinstance(one, Choice) else one for name, one in point.items()}


def own_label(value: Any) -> str | None:
    """What a value calls itself, if that is short and the same in every process.

    >>> own_label(("centers", "weights")), own_label(functools.partial(round, ndigits=2)), own_label(object())
    ('centers+weights', 'round(ndigits=2)', None)
    """
    if isinstance(value, tuple | list) and value and all(isinstance(item, str) for item in value):
        return "+".join(value)
    if isinstance(value, functools.partial):
        given = [*map(repr, value.args), *(f"{name}={one!r}" for name, one in value.keywords.items())]
        text = f"{getattr(value.func, '__name__', '<')}({', '.join(given)})"
    else:
        text = value.name if isinstance(value, Kernel) else getattr(value, "__name__", None) or repr(value)
    return None if len(text) > _LONGEST_LABEL or "<" in text or "\n" in text else text


class _Labeler:
    """Gives each of a setting's values a label of its own, throughout a grid."""

    def __init__(self) -> None:
        self.taken: dict[str, dict[str, Choice]] = defaultdict(dict)

    def __call__(self, name: str, value: Any, label: str | None = None) -> Any:
        taken = self.taken[name]
        if label is not None:
            first = taken.setdefault(label, Choice(label, value))
            if first.value is not value and fingerprint(first.value) != fingerprint(value):
                raise ValueError(f'Two values of "{name}" are both called "{label}". Rename one.')
            return first
        if is_plain(value):
            return value
        if known := [one for one in taken.values() if one.value is value]:
            return known[0]
        own = own_label(value)
        numbered = (f"{own or name} {number}" for number in count(2 if own else 1))
        return self(
            name, value, own if own and own not in taken else next(n for n in numbered if n not in taken)
        )


def expand(grid: Grid, check: Check, n_settings: int | None = None, random_state: int = 0) -> list[Point]:
    """Every combination of the grid's values, or `n_settings` random ones. A list of grids is their union.

    `check(name, value)` refuses a value or gives it in its standard form. It may give a `Choice`.
    """
    parts = [grid] if isinstance(grid, Mapping) else grid
    if not isinstance(parts, Sequence) or not parts or not all(isinstance(part, Mapping) for part in parts):
        raise ValueError('grid must be a dict such as {"n_centers": [16, 32]}, or a list of such dicts.')
    labeled, rng = _Labeler(), np.random.default_rng(random_state)

    def choice(name: str, value: Any, label: str | None = None) -> Any:
        value = check(name, value.item() if isinstance(value, np.generic) else value)
        if isinstance(value, Choice):
            value, label = value.value, label or value.label
        return labeled(name, value, label)

    def axis(name: str, given: Any) -> Any:
        if hasattr(given, "rvs"):
            return given
        if isinstance(given, Mapping):
            found = [choice(name, value, str(label)) for label, value in given.items()]
        else:
            found = [choice(name, value) for value in _listed(given)]
        if not found:
            raise ValueError(f'The grid has no values for "{name}".')
        return list(dict.fromkeys(found))

    def draw(name: str, given: Any) -> Any:
        if isinstance(given, list):
            return given[rng.integers(len(given))]
        return choice(name, given.rvs(random_state=rng))

    axes = [{name: axis(name, given) for name, given in part.items()} for part in parts]
    drawn = [name for part in axes for name, given in part.items() if not isinstance(given, list)]
    if drawn and n_settings is None:
        raise ValueError(f'"{drawn[0]}" is a distribution. Give n_settings, or a list of its values.')

    # Counted in floats, which cannot overflow.
    size = np.inf if drawn else sum(np.prod([*map(len, part.values())], dtype=float) for part in axes)
    wanted = size if n_settings is None else min(size, validation.count("n_settings", n_settings))
    require_memory(
        _BYTES_PER_SETTING * wanted, f"A grid of {wanted:,.0f} settings", "Draw a few with n_settings."
    )
    if wanted == size:
        points = [dict(zip(part, row, strict=True)) for part in axes for row in product(*part.values())]
        return list({frozenset(point.items()): point for point in points}.values())
    found: dict[frozenset[Any], Point] = {}
    # A distribution over whole numbers may have fewer values than are wanted.
    for _ in range(100 * int(wanted)):
        point = {name: draw(name, given) for name, given in axes[rng.integers(len(axes))].items()}
        found[frozenset(point.items())] = point
        if len(found) == wanted:
            break
    return list(found.values())


def _listed(given: Any) -> Sequence[Any]:
    """A setting's values. A named tuple, such as an optimizer, is one value, and so is a matrix."""
    if isinstance(given, set | frozenset):
        return sorted(given, key=repr)
    if type(given) in (list, tuple, range, type({}.keys()), type({}.values())):
        return list(given)
    if getattr(given, "ndim", 2) < 2:
        return np.atleast_1d(given).tolist()
    return [given]
