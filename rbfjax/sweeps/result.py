"""What a sweep found: its trials and settings as data frames, and the best model."""

import dataclasses
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from rbfjax.sweeps.schedule import SCORES, TrialPlan
from rbfjax.sweeps.store import FAILURE, Record
from rbfjax.sweeps.tabular import booktabs, latex_cell, value_text

_CURVE_POINTS = 40


@cache
def curve_steps(steps: int) -> np.ndarray:
    """The steps at which a learning curve is kept. They lie closer early on, where it changes fastest."""
    return np.unique(np.rint(steps * np.linspace(0, 1, _CURVE_POINTS) ** 2).astype(int))


def _curves(trials: pd.DataFrame) -> pd.DataFrame:
    trained = trials[trials["steps"] > 0].reindex(columns=["steps", "curve"])
    steps = [curve_steps(count) for count in trained["steps"]]
    columns = {
        "trial": np.repeat(trained.index, [len(kept) for kept in steps]),
        "step": np.concatenate([np.empty(0, int), *steps]),
        "loss": np.concatenate([np.empty(0), *trained["curve"]]),
    }
    return pd.DataFrame(columns)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class SweepResult:
    """The outcome of `sweep`.

    Attributes:
        table: A row for each trial: its settings, `fold`, `seed`, the held-out `score`, the `train_score`,
            the held-out `rmse` (for classes, of the probabilities), and whether it `diverged`.
        summary: A row for each setting, best first, with its means over folds and seeds.
        curves: The training objective, as columns `trial` (a row of `table`), `step` and `loss`.
        best: The best setting's values of the names in the grid.
        model: The best setting fitted on all the rows, or None if that was not asked for.
        metric: What a score is: "R²", "accuracy", or the name of `scoring`.
        names: The names in the grid.
    """

    table: pd.DataFrame
    summary: pd.DataFrame
    curves: pd.DataFrame
    best: dict[str, Any]
    model: Any
    metric: str
    names: tuple[str, ...]

    @classmethod
    def of(
        cls, schedule: TrialPlan, records: Sequence[Record], ranking: pd.DataFrame, model: Any
    ) -> "SweepResult":
        """Lay out the trials' records beside the settings that they belong to."""
        names = list(dict.fromkeys(name for point in schedule.grid for name in point))
        filled = [one | point for one, point in zip(schedule.settings, schedule.grid, strict=True)]
        values = pd.DataFrame(filled)[names]
        trials = pd.DataFrame(records)
        rounds = ["round", "steps"] if schedule.n_rounds > 1 else []
        table = trials[["setting"]].join(values.drop(columns=rounds, errors="ignore"), on="setting")
        table = table.join(trials[[*rounds, "fold", "seed", *SCORES, "diverged", *{FAILURE} & set(trials)]])
        summary = values.loc[ranking.index].join(ranking if rounds else ranking.drop(columns="round"))
        summary = summary.reset_index(names="setting")
        best = dict(schedule.grid[ranking.index[0]])
        return cls(table, summary, _curves(trials), best, model, schedule.metric, tuple(names))

    @property
    def best_score(self) -> float:
        """The best setting's mean held-out score. Having been chosen for it, it errs on the high side."""
        return float(self.summary["score"].iloc[0])

    @property
    def varied(self) -> list[str]:
        """The names that took more than one value."""
        return [name for name in self.names if self.summary[name].nunique(dropna=False) > 1]

    def _leaders(self, top: int | None) -> pd.DataFrame:
        """The best settings and their scores, as text."""
        rows = self.summary[:top]
        cells = rows[self.varied or list(self.names)].map(value_text)
        deviations = rows["score_sd"].map(" ± {:.4f}".format).mask(rows["score_sd"].isna(), "")
        scores = rows["score"].map("{:.4f}".format) + deviations
        cells[f"held-out {self.metric}"] = scores.mask(rows["diverged"], "diverged")
        cells[f"training {self.metric}"] = rows["train_score"].map("{:.4f}".format).mask(rows["diverged"], "")
        if "round" in rows:
            cells["round"] = rows["round"].map(str)
        return cells

    def to_latex(self, top: int | None = 10) -> str:
        """A booktabs tabular of the `top` settings: mean ± standard deviation over folds and seeds."""
        cells = self._leaders(top)
        header, *rows = ([latex_cell(cell) for cell in row] for row in [cells.columns, *cells.to_numpy()])
        return booktabs("r" * len(header), [header], rows).replace("R²", "$R^2$")

    def _edges(self) -> list[str]:
        """Numeric settings whose best value is the least or greatest of three or more."""
        numeric = self.summary[self.varied].select_dtypes("number")
        return [
            name
            for name, values in numeric.items()
            if values.nunique() > 2 and values.iloc[0] in (values.min(), values.max()) and values.iloc[0] != 0
        ]

    def __repr__(self) -> str:
        failed = self.table["diverged"].sum()
        counts = f"{_count(len(self.table), 'trial')} of {_count(len(self.summary), 'setting')}"
        best = ", ".join(f"{name}={value_text(value)}" for name, value in self.best.items())
        lines = [
            f"{counts}; {failed:,} diverged." if failed else f"{counts}.",
            self._leaders(5).to_string(index=False),
            f"Best: {best or 'the defaults'}.",
        ]
        if edges := self._edges():
            lines.append(
                f"It lies at the edge of the grid in {' and '.join(edges)}: a wider range may do better."
            )
        return "\n".join(lines)


def _count(n: int, noun: str) -> str:
    return f"1 {noun}" if n == 1 else f"{n:,} {noun}s"
