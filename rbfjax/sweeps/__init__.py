"""Sweeps over settings, and the engine that maps any pure trial function."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
