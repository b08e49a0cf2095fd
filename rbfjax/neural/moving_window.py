"""Moving windows: a network on the recent values of several signals, with no output fed back."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax._runtime.precision import namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax.data.names import column_names
from rbfjax.data.windows import lagged
from rbfjax.neural.fitting import Hidden, hold_out
from rbfjax.neural.input_compression import Indices, fit_predictor, position
from rbfjax.neural.models import Model
from rbfjax.pipeline import Chain, for_float32
from rbfjax.records import storable

# A record is cut into this many runs, of which some are held out.
BLOCKS = 40


@storable("neural.Windows")
@pytree
@dataclasses.dataclass(frozen=True)
class Windows:
    """Signals as the table of their past values, signal by signal, from the time of the longest lag on."""

    lags: Indices = dataclasses.field(metadata={"static": True})

    @property
    def width(self) -> int:
        """The number of signals."""
        return len(self.lags)

    @property
    def longest(self) -> int:
        """The longest lag."""
        return max(sum(self.lags, ()), default=0)

    def __call__(self, signals: Any, start: int | None = None) -> Any:
        start = self.longest if start is None else start
        parts = [lagged(signals[:, column], lags, start) for column, lags in enumerate(self.lags)]
        return namespace(signals).concatenate(parts, axis=1)


def check_times(*records: Any) -> None:
    """Refuse dated records that do not run forward in time, or do not start together."""
    dates = [r.index for r in records if hasattr(r, "iloc") and hasattr(r.index, "freq")]
    if not all(index.is_monotonic_increasing and index.is_unique for index in dates):
        raise ValueError("The dates must run from the oldest to the newest, each once. Sort the rows.")
    if not all(a[: len(b)].equals(b[: len(a)]) for a, b in pairwise(dates)):
        raise ValueError("The inputs and the outputs have different dates. Give them the same index.")


def as_lags(name: str, lags: Any, first: int) -> tuple[int, ...]:
    """Lags as they are listed or, given a count, that many from `first` on."""
    if not np.iterable(lags):
        return tuple(range(first, first + validation.count(name, lags, 0)))
    return tuple(sorted({validation.count(f"Each of {name}", lag, first) for lag in lags}))


def as_windows(name: str, lags: Any, names: Sequence[str] | None, n_signals: int) -> Windows:
    """The same lags for all signals or, from a mapping, each signal's own. Signals not in it are unused."""
    given = lags if isinstance(lags, Mapping) else dict.fromkeys(range(n_signals), lags)
    chosen = {position(column, names, n_signals): as_lags(name, own, 0) for column, own in given.items()}
    return Windows(tuple(chosen.get(column, ()) for column in range(n_signals)))


@storable("neural.MovingWindow")
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class MovingWindow(Model):
    """A network on the recent values of several signals."""

    windows: Windows

    @property
    def form_(self) -> Chain:  # type: ignore[override]
        return Chain((self.windows, self.chain))

    def predict(self, x: Any) -> np.ndarray:
        """The output at each time of the signals `x`; NaN at first, until the windows are full."""
        check_times(x)
        signals = self._rows(x)
        outputs = self.chain.evaluate(self.windows(signals))
        return np.concatenate([np.full((len(signals) - len(outputs), *outputs.shape[1:]), np.nan), outputs])

    def pure_form(self) -> Chain:
        """A callable pytree from signals (times, signals) to the outputs from the longest lag's time on."""
        return Chain((self.windows, for_float32(self.chain)))


def moving_window(
    u: Any,
    y: Any,
    lags: Any = 8,
    hidden: Hidden = 8,
    units: str = "tanh",
    *,
    n_components: int | None = None,
    epochs: int = 200,
    validation_fraction: float = 0.15,
    ridge: float | None = None,
    n_starts: int = 2,
    random_state: int = 0,
) -> MovingWindow:
    """Fit y[t] = f(u[t], u[t − 1], …) to signals `u` (times, signals). No output is fed back.

    `lags` is a count (0, 1, …, lags − 1), a list, or a mapping from each signal's name or position to either.
    With `n_components`, each longer window is first compressed to that many values. Rows are held out in
    runs, because neighbors in time are alike. The other settings are `input_compression`'s.
    """
    check_times(u, y)
    signals, names = validation.as_matrix(u, "u"), column_names(u)
    targets = validation.as_targets(y, len(signals))
    windows = as_windows("lags", lags, names, signals.shape[1])
    validation.count(
        f"With a lag of {windows.longest}, the number of times", len(signals), windows.longest + 2
    )
    rows = windows(signals)
    ends = np.cumsum([0, *map(len, windows.lags)]).tolist()
    validation.count("The number of lags", rows.shape[1])
    groups = tuple(
        tuple(range(a, b)) for a, b in pairwise(ends) if n_components is not None and b - a > n_components
    )
    held = hold_out(np.arange(len(rows)) // (1 + len(rows) // BLOCKS), validation_fraction, random_state)
    options: Any = {"epochs": epochs, "ridge": ridge, "n_starts": n_starts, "n_components": n_components}
    chain, training = fit_predictor(
        rows, targets[windows.longest :], held, hidden, units, random_state, groups, **options
    )
    return MovingWindow(
        "Compressed moving windows" if groups else "Moving windows", chain, training, names, windows
    )
