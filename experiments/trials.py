"""How experiments run their trials: as a study in which none may fail."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import pandas as pd
from jax import Array

import rbfjax


def run_trials(trial: Callable[..., Any], grid: Any, seeds: Iterable[int], **options: Any) -> pd.DataFrame:
    """The table of `rbfjax.study`."""
    table = rbfjax.study(trial, grid, seeds=list(seeds), **options).table
    if "failure" in table:
        raise RuntimeError(f"A trial failed with {table['failure'].dropna().iloc[0]}")
    return table


def seed_of(key: Array) -> int:
    """The seed that a trial's key was made from, for whatever takes a `random_state`."""
    return int(jax.random.key_data(key)[-1])


def nested(table: pd.DataFrame, columns: str | list[str], *settings: str) -> Any:
    """Dicts by each of the settings in turn, around the list of one column's values or rows of several."""
    if not settings:
        return table[columns].tolist() if isinstance(columns, str) else table[columns].to_dict("records")
    groups = table.groupby(settings[0], sort=False)
    return {value: nested(rows, columns, *settings[1:]) for value, rows in groups}
