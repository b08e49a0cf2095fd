"""Forecasting: the textbook `nnar`, the recommended `fit`, `fit_many` for collections, and backtests."""

from rbfjax.forecast.automatic import fit
from rbfjax.forecast.backtesting import Backtest, backtest
from rbfjax.forecast.boxcox import guerrero
from rbfjax.forecast.forecaster import Forecaster
from rbfjax.forecast.many import Forecasters, Forecasts, fit_many
from rbfjax.forecast.nnetar import nnar
from rbfjax.forecast.result import Forecast
from rbfjax.forecast.scores import coverage, mase, smape

__all__ = [
    "Backtest",
    "Forecast",
    "Forecaster",
    "Forecasters",
    "Forecasts",
    "backtest",
    "coverage",
    "fit",
    "fit_many",
    "guerrero",
    "mase",
    "nnar",
    "smape",
]
