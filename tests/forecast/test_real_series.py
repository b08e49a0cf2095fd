"""Growth, bounds, outliers, intermittent demand and skew: each against the law that made the series."""

import numpy as np
import pandas as pd
import pytest

import rbfjax
from rbfjax import forecast

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
MONTHS = pd.date_range("2018-01", periods=72, freq="MS")


def seasonal_sales(n=72, seed=1):
    t = np.arange(n)
    return (100 + 2 * t) * (1 + 0.3 * np.sin(np.pi * t / 6)) * np.random.default_rng(seed).normal(1, 0.03, n)


@pytest.mark.parametrize(("rate", "n"), [(1.1, 40), (1.3, 25), (1.03, 120)])
def test_noisy_growth_is_followed(rate, n):
    y = 100 * rate ** np.arange(n + 18) * np.random.default_rng(0).normal(1, 0.05, n + 18)
    for ahead in (forecast.fit(y[:n]).forecast(18), forecast.fit_many([y[:n], 2 * y[:n]]).forecast(18)[0]):
        assert ahead.mean[-1] == pytest.approx(100 * rate ** (n + 17), rel=0.1)
        assert forecast.coverage(y[n:], *ahead.interval(0.95)) > 0.8


def test_growth_that_has_slowed_is_damped():
    cases = 1e5 / (1 + np.exp((45 - np.arange(60)) / 4)) * np.random.default_rng(0).normal(1, 0.03, 60)
    assert forecast.fit(cases).predict(20).max() < 2e5


def test_a_falling_stock_stops_at_zero_and_a_profit_can_be_told_to_go_on():
    stock = np.rint(900 - 8.8 * np.arange(100))
    with pytest.warns(UserWarning, match="bounds=None"):
        assert forecast.fit(stock).predict(12)[-1] == 0
    profit = 500 - 8 * np.arange(60) + np.random.default_rng(0).normal(0, 5, 60)
    with pytest.warns(UserWarning, match="series have notes.*bounds=None"):
        forecast.fit_many([profit, stock]).forecast(12)
    ahead = forecast.fit(profit, bounds=None).forecast(12)
    assert ahead.mean[-1] == pytest.approx(-68, abs=6) and not ahead.notes


def test_given_bounds_hold_and_bad_ones_are_refused():
    share = 40 + np.arange(55) + np.random.default_rng(0).normal(0, 1, 55)
    ahead = forecast.fit(share, bounds=(0, 100)).forecast(20)
    assert ahead.paths.max() == ahead.mean[-1] == 100
    for bounds, cause in [((0, 90), "outside the bounds"), ((5, 1), "greater"), (3, "pair"), ("no", "pair")]:
        with pytest.raises(ValueError, match=cause):
            forecast.fit(share, bounds=bounds)


@pytest.mark.parametrize(
    ("places", "change"),
    [
        ([52], lambda y: 10 * y),
        ([59], lambda y: 10 * y),
        ([59], lambda y: 0.4 * y),
        ([50], lambda y: 0 * y),
        ([40], lambda y: -999),
        ([3, 4, 5, 20, 33, 47, 58, 59], lambda y: 9999),
        ([44, 45, 46, 47], lambda y: 0.3 * y),
    ],
)
def test_outliers_are_found_named_and_discounted(places, change):
    y = seasonal_sales()
    spoiled = pd.Series(y[:60].copy(), MONTHS[:60])
    spoiled.iloc[places] = change(y[places])
    with pytest.warns(UserWarning, match=f"outliers.* at {MONTHS[places[-1]]:%Y-%m-%d}"):
        model = forecast.fit(spoiled)
    assert list(model.outliers) == places and forecast.smape(y[60:], model.predict(12)) < 4
    assert forecast.smape(y[60:], forecast.fit(y[:60], 12).apply(spoiled.to_numpy()).predict(12)) < 4


def test_a_shock_of_eight_months_is_forecast_as_a_gap_would_be():
    y, shock = seasonal_sales(60), np.arange(60) // 8 == 5
    shocked, gapped = (forecast.fit(y * np.where(shock, factor, 1), 12) for factor in (0.2, np.nan))
    np.testing.assert_allclose(shocked.predict(12), gapped.predict(12))


def test_an_outlier_is_found_among_few_values():
    assert list(forecast.fit([5, 6, 5, 6, 600, 5, 6, 5, 6, 5]).outliers) == [4]
    assert list(forecast.fit(seasonal_sales(26) * np.where(np.arange(26) == 20, 10, 1), 12).outliers) == [20]


def test_a_new_level_a_yearly_spike_and_a_promotion_are_no_outliers():
    y, t = seasonal_sales(60), np.arange(60)
    promoted = np.isin(t, [7, 26, 51])
    assert not forecast.fit(y * np.where(t > 55, 2, 1), 12).outliers.size
    assert not forecast.fit(y * np.where(t % 12 == 11, 5, 1), 12).outliers.size
    assert not forecast.fit(y + 400 * promoted, 12, xreg=promoted).outliers.size


@pytest.mark.parametrize("seed", range(4))
def test_intermittent_demand_gets_its_rate_and_paths_of_real_sales(seed):
    rng = np.random.default_rng(seed)
    y = pd.Series(rng.poisson(5, 300) * (rng.random(300) < 0.2), pd.date_range("2020", periods=300))
    ahead = forecast.fit(y).forecast(28)
    np.testing.assert_allclose(ahead.mean, y.mean(), rtol=0.1)
    assert ahead.paths.mean() == pytest.approx(y.mean(), rel=0.1)
    assert set(ahead.paths.ravel()) <= set(y) and not ahead.median.any()


def test_intermittent_demand_follows_a_clear_change():
    rng = np.random.default_rng(0)
    y = rng.poisson(5, 500) * (rng.random(500) < np.where(np.arange(500) < 300, 0.1, 0.6))
    assert forecast.fit(y).predict(10).mean() == pytest.approx(3, rel=0.25)


def test_the_mean_and_the_median_of_skewed_values_are_told_apart():
    draws = np.random.default_rng(1).lognormal(np.log(140), 0.57, (20, 400))
    assert forecast.fit_many(draws, share=False).predict(6).mean() == pytest.approx(165, rel=0.04)
    ahead = forecast.fit_many(draws, share=False, boxcox=0).forecast(6)
    assert (ahead.mean.mean(), ahead.median.mean()) == pytest.approx((165, 140), rel=0.04)


@pytest.mark.parametrize("period", [1, 12, (4, 12)])
def test_apply_never_looks_ahead(period, tmp_path):
    y = seasonal_sales(96)
    other = np.r_[y[:60], y[60:] * np.random.default_rng(0).uniform(0.3, 3, 36)]
    other[[70, 80]] = -999, 1e5
    rbfjax.save(tmp_path / "m.rbf", forecast.fit(y[:55], period))
    model = rbfjax.load(tmp_path / "m.rbf")
    np.testing.assert_allclose(model.apply(other).fitted[:61], model.apply(y).fitted[:61], rtol=1e-6)
    assert model.apply(y).fitted[60] == pytest.approx(model.apply(y[:60]).predict(1)[0], rel=1e-5)
