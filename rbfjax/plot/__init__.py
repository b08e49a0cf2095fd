"""Plots in one style. Each takes an optional `ax` and returns its axes, which `save` writes to a file."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
