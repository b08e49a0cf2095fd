"""Importing is most of a small job. These savings affect the whole process, so the library makes none."""

import atexit
import gc
import importlib
import sys
from types import ModuleType
from typing import Any


class Deferred(ModuleType):
    """Stands in `sys.modules` for a module until something in it is used.

    `importlib.util.LazyLoader` does not serve: a second ``import`` statement is enough to trigger it.
    """

    def __getattr__(self, name: str) -> Any:
        if name == "__file__":  # `inspect` asks every module for this.
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def shorten() -> None:
    """Save about a second of each command that uses an estimator."""
    # The collector would search the libraries for garbage as they load, and again at exit.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # The estimators and scikit-learn import these, but few commands use them.
    for name in ("scipy.stats", "scipy.optimize"):
        sys.modules.setdefault(name, Deferred(name))
