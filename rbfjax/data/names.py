"""The one way to match columns by name."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from rbfjax.data.frames import to_pandas


def listing(items: Iterable[object], limit: int = 5) -> str:
    """The first few items in quotation marks, for a message."""
    quoted = [f'"{item}"' for item in items]
    return ", ".join(quoted[:limit]) + (f" and {len(quoted) - limit} more" if len(quoted) > limit else "")


def match(wanted: Iterable[str], present: Collection[str], *, any_case: bool = False) -> dict[str, str]:
    """For each wanted name that is present, its spelling there. No two get the same one.

    >>> match(["T", "t", "Depth"], ["t", "depth "], any_case=True)
    {'t': 't', 'Depth': 'depth '}
    """

    def key(name: str) -> str:
        plain = unicodedata.normalize("NFC", name).strip().removeprefix("# ")  # NumPy's header is a comment.
        return plain.casefold() if any_case else plain

    wanted = list(dict.fromkeys(wanted))
    found = {name: name for name in wanted if name in present}
    if asked := [name for name in wanted if name not in found]:
        free = [name for name in present if name not in found]
        spellings = {key(name): name for name in free}
        askers, offers = Counter(map(key, asked)), Counter(map(key, free))
        found |= {name: spellings[key(name)] for name in asked if askers[key(name)] == offers[key(name)] == 1}
    return found


def find(wanted: Sequence[str], present: Collection[str], owner: object, what: str = "column") -> list[str]:
    """The spellings in a file of names that a user has typed, in any letter case."""
    found = match(wanted, present, any_case=True)
    if absent := [name for name in wanted if name not in found]:
        close = difflib.get_close_matches(absent[0], list(present), n=1)
        advice = f'Did you mean "{close[0]}"?' if close else f"Its {what}s are {listing(present, 30)}."
        raise ValueError(f'{owner} has no {what} "{absent[0]}". {advice}')
    return [found[name] for name in wanted]


def column_names(x: Any) -> tuple[str, ...] | None:
    """A data frame's column names as text; None for an array, or for columns that are only numbered."""
    labels = list(getattr(to_pandas(x), "columns", ()))
    if labels == list(range(len(labels))):
        return None
    names = tuple(map(str, labels))
    if len(set(names)) == len(names):
        return names
    if all(isinstance(label, str) for label in labels):
        raise ValueError(
            f'Two columns are named "{Counter(names).most_common(1)[0][0]}". Rename or drop one.'
        )
    return None


def select_columns(
    x: Any, columns: Sequence[str] | None, name: str = "x", *, optional: Collection[str] = ()
) -> Any:
    """A data frame's columns, or one of its rows, in the order of fitting. An `optional` one may be NaN.

    Columns go by position only if one of the two tables has no names. Arrays pass through.
    """
    x = to_pandas(x)
    if not hasattr(x, "iloc") or (x.ndim == 1 and set(columns or ()).isdisjoint(x.index)):
        return x
    names = column_names(x) if x.ndim == 2 else tuple(map(str, x.index))
    numbers = tuple(map(str, range(x.shape[-1])))
    present, wanted = names or numbers, tuple(columns or numbers)
    if present == wanted:
        return x
    found = match(wanted, dict.fromkeys(present))
    if absent := [column for column in wanted if column not in found and column not in optional]:
        if names is None or not columns:
            return x
        raise ValueError(f"{name} lacks the columns {absent}, which the model was fitted on.")
    axis = x.ndim - 1
    chosen = x.set_axis(present, axis=axis).reindex([found.get(n, n) for n in wanted], axis=axis)
    return chosen.set_axis(wanted if columns else range(len(wanted)), axis=axis)
