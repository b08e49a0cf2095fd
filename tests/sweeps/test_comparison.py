import shutil
import subprocess
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

import rbfjax
from rbfjax.sweeps import StudyResult
from rbfjax.sweeps.comparison import holm
from rbfjax.sweeps.tabular import latex_cell

METHODS = ["a_1 & co", r"$\sigma^2$", "$5 or $6", "worst"]
# Data sets × methods × seeds. Seeds differ far more than methods, so only a paired test sees the methods.
RNG = np.random.default_rng(0)
ERRORS = (
    RNG.normal(0, 0.01, (8, 4, 6)) + RNG.normal(-5, 1, (8, 1, 6)) + np.array([0, 0.001, 0.1, 0.2])[:, None]
)


def made(errors=ERRORS):
    table = pd.DataFrame(product(range(8), METHODS, range(6)), columns=["data", "method", "seed"])
    return StudyResult(table.assign(error=errors.ravel(), accuracy=-errors.ravel()), ("data", "method"), [])


def test_everything_agrees_with_scipy_and_demsar():
    found, means = made().compare("error", by="method", across="data"), ERRORS.mean(axis=2)
    low, high = stats.ttest_1samp(ERRORS, 0, axis=2).confidence_interval()
    np.testing.assert_allclose(
        found.means[["mean", "low", "high"]].T, np.reshape([means, low, high], (3, -1))
    )
    np.testing.assert_allclose(found.ranks[METHODS], stats.rankdata(means, axis=1).mean(axis=0))
    first, second = np.triu_indices(4, 1)
    p = stats.ttest_rel(ERRORS[:, first], ERRORS[:, second], axis=2).pvalue
    np.testing.assert_allclose(found.tests["p"], p.ravel())
    np.testing.assert_allclose(found.tests["p_holm"][:6], multipletests(p[0], method="holm")[1])
    np.testing.assert_allclose(found.overall["p"], stats.wilcoxon(means[:, first], means[:, second]).pvalue)
    assert found.friedman == pytest.approx(stats.friedmanchisquare(*means.T).pvalue)
    assert found.critical_difference == pytest.approx(2.569 * np.sqrt(20 / 48), rel=1e-3)  # His Table 5.
    assert found.means["tied"].tolist() == [True, True, False, False] * 8
    pd.testing.assert_series_equal(made().compare("accuracy", "method", "data").ranks, found.ranks)


def test_overlapping_splits_widen_the_test():
    found = made().where(data=0).compare("error", "method", held_out=0.2)
    d = ERRORS[0, 0] - ERRORS[0, 1]
    assert found.tests["p"][0] == pytest.approx(
        2 * stats.t.sf(abs(d.mean()) / np.sqrt((1 / 6 + 1 / 4) * d.var(ddof=1)), 5)
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9))
def test_holm_is_that_of_statsmodels(p):
    np.testing.assert_allclose(holm(p), multipletests(p, method="holm")[1])


@pytest.mark.filterwarnings("error")
def test_failures_equal_methods_and_one_seed_are_shown_for_what_they_are():
    errors = ERRORS.copy()
    errors[0, 0], errors[1, 3, 0], errors[:, 2] = np.nan, np.inf, errors[:, 1]
    found = made(errors).compare("error", "method", "data")
    assert found.means[["seeds", "failed", "rank", "tied"]].loc[[0, 1, 7]].to_numpy().tolist() == [
        [0, 6, 4, False],
        [6, 0, 1.5, True],
        [5, 1, found.means["rank"][7], False],
    ]
    assert "failed" in str(found) and found.to_latex().count("†") == 2
    single = made().where(seed=0).compare("error", "method")
    assert single.means["tied"].sum() == 1 and single.tests["p"].isna().all()
    assert "Averaged over data" in str(single) and "±" not in str(single).split("error: ")[0]


def test_the_table_has_bold_ties_true_minus_signs_and_only_marked_mathematics(tmp_path):
    found = made().where(data=[0, 1]).compare("error", "method", "data")
    text = found.to_latex(2)
    rows = text.split("\\midrule\n")[1].splitlines()[:4]
    assert [row.split(" & ")[0] for row in rows] == [r"a\_1 \& co", r"$\sigma^2$", r"\$5 or \$6", "worst"]
    assert [row.count(r"\textbf") for row in rows] == [2, 2, 0, 0]
    assert f"& $-${-ERRORS[0, 3].mean():.2f} $\\pm$" in rows[3]
    assert latex_cell(r"\input{x} 1-2") == r"\textbackslash{}input\{x\} 1-2"
    if shutil.which("pdflatex"):
        body = text + found.to_latex(transpose=True)
        source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
        (tmp_path / "a.tex").write_text(source, "utf-8")
        subprocess.run(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, check=True, input=b"")


def test_the_figures_draw_the_comparison_s_own_numbers(tmp_path):
    result = made()
    found = result.compare("error", "method", "data")
    ax = rbfjax.plot.critical_difference(found)
    bars = [tuple(line.get_xdata()) for line in ax.lines if line.get_linewidth() > 2]
    for a, b in product(found.ranks, repeat=2):
        joined = a == b or any(low <= min(a, b) and max(a, b) <= high for low, high in bars)
        assert joined == (abs(a - b) < found.critical_difference)
    rbfjax.plot.save(ax, tmp_path / "ranks.pdf")

    ax = rbfjax.plot.study_curves(result, "error", by="method", x="data")
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], ERRORS.mean(axis=2).T)
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        found.means["high"][::4].max()
    )
    result.table["curve"] = list(np.outer(ERRORS, [1, 2, 3]))
    ax = rbfjax.plot.study_curves(result.where(data=0), "curve", by="method")
    np.testing.assert_allclose(ax.lines[1].get_ydata(), ERRORS[0, 1].mean() * np.array([1, 2, 3]))
    rbfjax.plot.save(ax, tmp_path / "curves.pdf")
