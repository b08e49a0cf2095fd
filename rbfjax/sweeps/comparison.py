"""Compare methods over seeds and data sets, as Demšar (2006) recommends."""

import dataclasses
import re
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from rbfjax import validation
from rbfjax.sweeps.tabular import booktabs, latex_cell, true_minus

_LOSSES = re.compile(r"error|loss|mse|mae|brier|crps|second|time", re.IGNORECASE)
_GAINS = re.compile(
    r"score|accura|precision|recall|correct|right|solved|reward|speed|likelihood"
    r"|(?<![a-z])(acc|auc|auroc|f1|r2|r²|psnr|ssim)(?![a-z])",
    re.IGNORECASE,
)
_PAIR = ["first", "second", "difference", "p", "p_holm"]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """The outcome of `StudyResult.compare`. Print it for a table.

    Attributes:
        means: A row for each data set and method: the `mean` over seeds, its t interval from `low` to
            `high`, the number of `seeds`, how many others `failed`, the `rank` (1 is best), and whether it
            is `tied` with the best, that is, the best or not significantly worse.
        ranks: Each method's mean rank over the data sets, best first.
        tests: For each data set and pair of methods, the mean `difference` of `first` minus `second`,
            the `p` of a t test paired by seed, and `p_holm`, corrected for that data set's pairs.
        overall: The same for each pair over all data sets, by Wilcoxon's signed-rank test on their means.
        friedman: The p of Friedman's test that all methods rank alike; NaN for under three methods.
        critical_difference: Mean ranks this far apart differ significantly, by Nemenyi's test.
    """

    means: pd.DataFrame
    ranks: pd.Series
    tests: pd.DataFrame
    overall: pd.DataFrame
    friedman: float
    critical_difference: float
    result: str
    by: str
    across: str | None
    caption: str

    def _cells(self, digits: int | None) -> tuple[list[str], list[list[tuple[str, bool]]]]:
        """The header, and a row for each method of texts and whether they are bold."""
        means = self.means
        methods = list(dict.fromkeys(means[self.by]))
        columns, header = [[(str(method), False) for method in methods]], [self.by]
        for name, rows in means.groupby(self.across, sort=False) if self.across else [(self.result, means)]:
            rows = rows.set_index(self.by).loc[methods]
            rows["half"] = rows["high"] - rows["mean"]
            places = _places(rows) if digits is None else digits
            header.append(str(name))
            columns.append([(_cell(row, places), row.tied) for row in rows.itertuples()])
        if len(columns) > 2:
            header.append("mean rank")
            columns.append([(f"{self.ranks[method]:.2f}", False) for method in methods])
        return header, [list(row) for row in zip(*columns, strict=True)]

    def to_latex(self, digits: int | None = None, *, transpose: bool = False) -> str:
        """A booktabs tabular with a row for each method, in which the best and its ties are bold.

        By default the `digits` after the point are as many as the intervals warrant. Names stay text, apart
        from mathematics between dollar signs.
        """
        header, rows = self._cells(digits)
        cells = [list(map(latex_cell, header))]
        cells += [[latex_cell(text, bold=bold) for text, bold in row] for row in rows]
        if transpose:
            cells = [list(column) for column in zip(*cells, strict=True)]
            cells[0][0] = latex_cell(self.across or "")
        comment = f"{self.caption} Bold: the best, and those not significantly worse."
        return booktabs("l" + "r" * (len(cells[0]) - 1), cells[:1], cells[1:], comment=comment)

    def __repr__(self) -> str:
        header, rows = self._cells(None)
        cells = [[text + ("*" if bold else " ") for text, bold in row] for row in rows]
        table = pd.DataFrame(cells, columns=header).to_string(index=False)
        return f"{table}\n{self.caption}\n* The best, and those not significantly worse."


def _places(rows: pd.DataFrame) -> int:
    """Decimals that give the typical interval two digits, or else the typical mean three."""
    for sizes, digits in ((rows["half"], 2), (rows["mean"].abs(), 3)):
        if (sizes > 0).any():
            return max(0, digits - 1 - int(np.floor(np.log10(sizes[sizes > 0].median()))))
    return 0


def _cell(row: Any, places: int) -> str:
    if not row.seeds:
        return "failed" if row.failed else "–"
    style = f"z.{places}f" if places < 7 and abs(row.mean) < 1e7 else ".2e"
    interval = f" ± {row.half:{style}}" if row.seeds > 1 else ""
    return true_minus(f"{row.mean:{style}}{interval}") + ("†" if row.failed else "")


def holm(p: Any) -> np.ndarray:
    """Correct p values for their number (Holm, 1979). NaN marks a test that was not made.

    >>> holm([0.01, 0.04, 0.03])
    array([0.03, 0.06, 0.06])
    """
    p = np.asarray(p, float)
    order = np.argsort(p)
    factors = np.count_nonzero(~np.isnan(p)) - np.arange(len(p))
    return np.minimum(np.maximum.accumulate(factors * p[order]), 1)[np.argsort(order)]


def standard_error(samples: pd.DataFrame, held_out: float | None = None) -> pd.Series:
    """Of each column's mean. Splits of the same rows overlap, which leaves less to gain from many."""
    return samples.std() * np.sqrt(1 / samples.count() + (held_out / (1 - held_out) if held_out else 0))


def half_width(samples: pd.DataFrame, level: float, held_out: float | None = None) -> pd.Series:
    """Half of Student's interval for each column's mean."""
    from scipy import stats

    return stats.t.ppf((1 + level) / 2, samples.count() - 1) * standard_error(samples, held_out)


def _paired(samples: pd.DataFrame, held_out: float | None = None, *, by_ranks: bool = False) -> pd.DataFrame:
    """A test of each pair of columns, on the rows that both have."""
    from scipy import stats

    pairs = pd.DataFrame(list(combinations(samples, 2)), columns=_PAIR[:2], dtype=object)
    differences = pd.DataFrame(samples[pairs["first"]].to_numpy() - samples[pairs["second"]].to_numpy())
    differ, tested = (differences.abs() > 0).any(), differences.count() > 1
    if by_ranks:
        p: Any = [stats.wilcoxon(d.dropna()).pvalue if differ[i] else 1.0 for i, d in differences.items()]
    else:
        statistic = differences.mean() / standard_error(differences, held_out)
        p = 2 * stats.t.sf(statistic.abs(), differences.count() - 1)
    p = np.where(tested, np.where(differ, p, 1.0), np.nan)
    return pairs.assign(difference=differences.mean(), p=p, p_holm=holm(p))


def joined(table: pd.DataFrame, names: str | Sequence[str], known: Sequence[str]) -> pd.Series:
    """A label for each row, from one setting or several."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names or [""]:
        validation.one_of("A setting to group by", name, known)
    if len(names) == 1:
        return table[names[0]].astype(object).map(lambda value: "none" if pd.isna(value) else value)

    def label(row: pd.Series) -> str:
        return ", ".join(v if isinstance(v, str) else f"{name}={v}" for name, v in row.dropna().items())

    return table[names].astype(object).apply(label, axis=1).rename(", ".join(names))


def others_varied(table: pd.DataFrame, names: Sequence[str], *used: Any) -> list[str]:
    """The settings that take several values, apart from those used."""
    taken = {name for one in used for name in ([one] if isinstance(one, str) else one or ())}
    return [name for name in names if name not in taken and table[name].nunique(dropna=False) > 1]


def compare(
    table: pd.DataFrame,
    names: Sequence[str],
    result: str,
    by: str | Sequence[str],
    across: str | Sequence[str] | None,
    best: str | None,
    level: float,
    held_out: float | None,
) -> Comparison:
    """`StudyResult.compare`, for a table with the settings `names`, a `seed` and the `result`."""
    from scipy import stats

    validation.one_of("The result to compare", result, [n for n in table if n not in (*names, "seed")])
    if not all(np.ndim(value) == 0 and not isinstance(value, str) for value in table[result]):
        raise ValueError(f'"{result}" is not one number for each trial, so it cannot be ranked.')
    best = best or ("highest" if _GAINS.search(result) and not _LOSSES.search(result) else "lowest")
    validation.one_of("best", best, ("lowest", "highest"))
    if not 0 < level < 1 or not 0 <= (held_out or 0) < 1:
        raise ValueError("level and held_out are shares between 0 and 1, such as 0.95 and 0.2.")
    methods = joined(table, by, names)
    sets = pd.Series("", table.index) if across is None else joined(table, across, names)
    if methods.name == sets.name:
        raise ValueError("by and across must name different settings.")
    values = table[result].astype(float).replace([np.inf, -np.inf], np.nan)
    trials = pd.DataFrame({"value": values, "lost": values.isna(), "method": methods, "seed": table["seed"]})
    order = pd.Index(methods.unique(), dtype=object)

    means, tests = {}, {}
    for name, rows in trials.groupby(sets, sort=False):
        cells = rows.groupby(["seed", "method"], sort=False)
        lost = cells["lost"].any()
        samples = cells["value"].mean().mask(lost).unstack(sort=False).reindex(columns=order)
        mean, half = samples.mean(), half_width(samples, level, held_out)
        failed = lost.groupby("method", sort=False).sum().reindex(order, fill_value=0)
        rank = mean.rank(ascending=best == "lowest", na_option="bottom")
        tests[name] = pairs = _paired(samples, held_out)
        close = pairs[(pairs["p_holm"] >= 1 - level) & pairs[_PAIR[:2]].isin([rank.idxmin()]).any(axis=1)]
        tied = mean.notna() & ((rank == rank.min()) | order.isin([*close["first"], *close["second"]]))
        columns = {"mean": mean, "low": mean - half, "high": mean + half, "seeds": samples.count()}
        means[name] = pd.DataFrame(columns | {"failed": failed, "rank": rank, "tied": tied})

    ranks, averages = (pd.DataFrame([one[part] for one in means.values()]) for part in ("rank", "mean"))
    n, k = ranks.shape
    testable = n > 1 and k > 2 and (ranks.nunique(axis=1) > 1).any()
    spread = stats.studentized_range.ppf(level, k, np.inf) if k > 1 else np.nan
    all_means = pd.concat(means, names=[sets.name, methods.name]).droplevel([] if across else 0)
    all_tests = pd.concat(tests, names=[sets.name, None]).droplevel(1)

    caption = f"{result}: mean over seeds ± {100 * level:g}% interval; the {best} is best."
    if averaged := others_varied(table, names, by, across):
        caption += f" Averaged over {' and '.join(averaged)}."
    if (all_means["failed"] > 0).any():
        caption += " † Without the seeds that failed."
    return Comparison(
        means=all_means.reset_index(),
        ranks=ranks.mean().sort_values(kind="stable").rename("mean rank").rename_axis(methods.name),
        tests=all_tests.reset_index(drop=across is None),
        overall=_paired(averages, by_ranks=True),
        friedman=float(stats.friedmanchisquare(*ranks.T.to_numpy()).pvalue) if testable else np.nan,
        critical_difference=float(spread * np.sqrt(k * (k + 1) / (12 * n))),
        result=result,
        by=str(methods.name),
        across=None if across is None else str(sets.name),
        caption=caption,
    )
