"""Categories that were typed in more than one way, such as "Bern", "BERN" and "Bern."."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from rbfjax.validation import warn

RARE = 5  # A spelling is a slip if another is this many times as frequent.


def unify(labels: pd.Series) -> pd.Series:
    """Replace each rare spelling by the usual one. Short codes stay, since Aa and aa can differ."""
    counts = labels.value_counts()
    usual = _by_key(counts.index)
    slips = {
        label: first
        for key, (first, *others) in usual.items()
        for label in others
        if len(key) > 2 and RARE * counts[label] <= counts[first]
    }
    return _replace(labels, slips)


def conform(labels: pd.Series, known: Iterable[str]) -> pd.Series:
    """Replace a label that the model does not know by the one known label that it resembles."""
    spellings = _by_key(known)
    if "NA" not in spellings["na"]:  # A few rows may not show that it marks a gap.
        labels = labels.mask(labels == "NA")
    similar = {label: spellings[_key(label)] for label in labels.dropna().unique()}
    return _replace(labels, {new: old[0] for new, old in similar.items() if len(old) == 1 and old != [new]})


def _key(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def _by_key(labels: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for label in labels:
        groups[_key(label)].append(label)
    return groups


def _replace(labels: pd.Series, changes: dict[str, str]) -> pd.Series:
    if not changes:
        return labels
    shown = ", ".join(f'"{old}" as "{new}"' for old, new in list(changes.items())[:5])
    warn(f'In column "{labels.name}", reading {shown}{" and more" if len(changes) > 5 else ""}.')
    return labels.map(changes).fillna(labels)
