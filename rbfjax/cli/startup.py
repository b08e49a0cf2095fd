"""Importing is most of a small job. These savings affect the whole process, so the library makes none."""

import atexit
import gc
import sys

from rbfjax._runtime.modules import Deferred


def shorten() -> None:
    """Save about a second of each command that uses an estimator."""
    # The collector would search the libraries for garbage as they load, and again at exit.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # The estimators and scikit-learn import these, but few commands use them.
    for name in ("scipy.stats", "scipy.optimize"):
        sys.modules.setdefault(name, Deferred(name))
