"""Forecasting: the textbook `nnar`, the recommended `fit`, its batched form `fit_many`, and backtests."""

from rbfjax.forecast.automatic import fit
from rbfjax.forecast.boxcox import guerrero
from rbfjax.forecast.model import Forecaster
from rbfjax.forecast.result import Forecast
from rbfjax.forecast.textbook import nnar

__all__ = ["Forecast", "Forecaster", "fit", "guerrero", "nnar"]
