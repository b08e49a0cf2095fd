"""The one rule that tells classification from regression."""

from typing import Any

import numpy as np
import pandas as pd

from rbfjax.data.frames import to_pandas
from rbfjax.validation import warn

MAX_CLASSES = 10  # Distinct whole numbers up to which a target is taken for class labels.
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


def holds_classes(y: Any, name: str = "y", option: str = 'task="{}"') -> bool:
    """Whether a target holds anything but numbers, or a few whole ones that recur, be they 1 or 1.0.

    `option` is how the user would overrule the choice.

    >>> holds_classes([0.0, 1.0] * 3), holds_classes([0.0, 0.5] * 3), holds_classes(["a", "b"])
    (True, False, True)
    """
    y = to_pandas(y)
    values = np.asarray(y)
    kind = pd.api.types.infer_dtype(values.ravel())
    if kind not in (*_NUMBERS, "complex", "empty") or getattr(y, "dtype", None) == "category":
        return True
    if kind not in _NUMBERS or values.size != len(values):
        return False
    distinct = pd.unique(values.ravel())
    count = len(distinct)
    if not 2 <= count <= 5 * MAX_CLASSES or pd.isna(distinct).any() or not all(map(_is_whole, distinct)):
        return False
    if count > min(MAX_CLASSES, len(values) / 3):
        if count <= len(values) / 10:
            warn(f"If the {count} values of {name} are class labels, give {option.format('classification')}.")
        return False
    if count > 2:
        remedy = f"If they are counts or ratings, give {option.format('regression')}."
        warn(f"{name} has only {count} whole values, which are taken for classes. {remedy}")
    return True


def _is_whole(value: Any) -> bool:
    return float(value).is_integer()
