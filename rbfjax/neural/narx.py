"""Recurrent networks whose outputs are fed back: y[t] = f(y[t − 1], …, u[t], u[t − 1], …), known as NARX."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rbfjax import validation
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.padding import pad_rows, padded_size
from rbfjax._runtime.precision import fresh_views, in_float64
from rbfjax._runtime.pytrees import pytree
from rbfjax.data.names import column_names, select_columns
from rbfjax.data.windows import lagged
from rbfjax.neural.fitting import Hidden, choose_ridge, error_unit, fit, hold_out, new_predictor
from rbfjax.neural.input_compression import PATIENCE
from rbfjax.neural.models import Model, Training
from rbfjax.neural.moving_window import BLOCKS, Windows, as_lags, as_windows, check_times
from rbfjax.pipeline import Chain, Scaling, by_range, for_float32
from rbfjax.records import storable
from rbfjax.training.supervised import apply

# The scaled outputs lie in [−1, 1] in training.
_UNSTABLE = 100


@storable("neural.Feedback")
@pytree
@dataclasses.dataclass(frozen=True)
class Feedback:
    """A network whose first inputs are its own outputs at these lags."""

    network: Any
    lags: tuple[int, ...] = dataclasses.field(metadata={"static": True})

    def __call__(self, rows: tuple[Array, ...]) -> Array:
        """Roll out from (past, drive) or (past, drive, measured), each with shape (runs, times, columns).

        `past` holds the outputs before the run, and `drive` the inputs' windows at each time. Wherever
        `measured` is not NaN, it is fed back in place of the network's output.
        """

        def advance(past: Array, now: list[Array]) -> tuple[Array, Array]:
            recent = [past[:, -lag] for lag in self.lags]
            output = apply(self.network, jnp.concatenate([*recent, now[0]], axis=1))
            fed = output if len(now) == 1 else jnp.where(jnp.isnan(now[1]), output, now[1])
            return jnp.concatenate([past[:, 1:], fed[:, None]], axis=1), output

        return jax.lax.scan(advance, rows[0], [part.swapaxes(0, 1) for part in rows[1:]])[1].swapaxes(0, 1)


def _simulate(
    inputs: Chain, outputs: Scaling, back: Scaling, windows: Windows, loop: Feedback, u: Array, y: Array
) -> Array:
    first = max(windows.longest, *loop.lags)
    y = outputs(jnp.asarray(y).reshape(len(y), -1))
    y = jnp.pad(y, ((0, len(u) - len(y)), (0, 0)), constant_values=jnp.nan)
    drive = windows(inputs(np.reshape(u, (len(u), -1))), first)
    return back(loop((y[None, :first], drive[None], y[None, first:]))[0])


_call = jit(lambda function, u, y: function(u, y))


@storable("neural.Recurrent")
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Recurrent(Model):
    """A fitted NARX network. Its `chain` holds the inputs' scaling, the network, and the outputs' scaling."""

    windows: Windows
    output_lags: tuple[int, ...]
    output_columns: tuple[str, ...] | None

    @property
    def warmup(self) -> int:
        """How many measured outputs a run starts from: the longest lag."""
        return max(self.windows.longest, *self.output_lags)

    def pure_form(self) -> Any:
        """A callable pytree: `f(u, y)` is `predict(u, y)[warmup:]`, with a column for each output."""
        _, network, back = fresh_views(self.chain.stages)
        loop = Feedback(network, self.output_lags)
        return jax.tree_util.Partial(
            _simulate, for_float32(self.chain[:1]), back.inverse, back, self.windows, loop
        )

    def hidden_units(self) -> None:
        return None  # They lie among the lags, not the inputs.

    def predict(self, x: Any, y: Any = None) -> np.ndarray:
        """The output at each time of the inputs `x`, given the measured outputs `y` from the same first time.

        Each value is one step ahead of what is known. Where `y` is NaN or has ended, the network's own
        output is fed back instead. The first `warmup` times have no prediction, and are NaN.
        """
        check_times(x, y)
        u = validation.as_matrix(x, "u", n_features=self.windows.width, columns=self.columns)
        back, first = self.chain.stages[-1], self.warmup
        known = validation.as_numbers(select_columns([] if y is None else y, self.output_columns), "y")
        if not first <= len(np.atleast_1d(known)) <= len(u):
            raise ValueError(
                f"y must hold the measured outputs for at least the first {first} and at most all {len(u)} "
                "times of u, as in model.predict(u, y)."
            )
        gaps = np.isnan(known)
        gaps[:first] = False
        filled = validation.as_matrix(
            np.where(gaps, 0, known).reshape(len(known), -1), "y", n_features=back.width
        )
        size = padded_size(len(u), smallest=first + 1)
        measured = np.full((size, back.width), np.nan)
        measured[: len(known)] = np.where(gaps.reshape(filled.shape), np.nan, filled)
        run = in_float64(_call, self.pure_form(), pad_rows(u, size), measured)[: len(u) - first]
        if not (np.abs(back.inverse(run)) < _UNSTABLE).all():
            validation.warn("The outputs ran far outside those seen in training: the run is unstable.")
        run = np.concatenate([np.full((first, run.shape[1]), np.nan), run])
        return run[:, 0] if self.chain.vector else run

    def simulate(self, u: Any, y: Any) -> np.ndarray:
        """A free run, which starts from the first `warmup` values of `y` and ignores the rest."""
        return self.predict(u, y[: self.warmup] if np.ndim(y) else y)


def narx(
    u: Any,
    y: Any,
    output_lags: Any = 2,
    input_lags: Any = 3,
    hidden: Hidden = 8,
    units: str = "rbf",
    *,
    horizon: int = 50,
    epochs: int = 200,
    validation_fraction: float = 0.15,
    ridge: float | None = None,
    n_starts: int = 2,
    random_state: int = 0,
) -> Recurrent:
    """Fit a network with its outputs fed back (Narendra and Parthasarathy, 1990), beside a linear term.

    It is trained one step ahead, and then through free runs of `horizon` steps. One step ahead alone, noise
    in the measured outputs biases the dynamics.

    Args:
        u: The inputs, with shape (times,) or (times, signals), or a data frame.
        y: The outputs, with shape (times,) or (times, outputs).
        output_lags: A count (1, …, output_lags) or a list.
        input_lags: A count (0, …, input_lags − 1), a list, or a mapping from each signal to either.
        hidden: The number of units.
        units: "rbf", "sigmoid", "tanh" or "relu".
        horizon: The length of the free runs, cut to an eighth of the record; 1 trains one step ahead only.
        epochs, validation_fraction, ridge, n_starts, random_state: As in `input_compression`.
    """
    check_times(u, y)
    signals, names = validation.as_matrix(u, "u"), column_names(u)
    targets = validation.as_targets(y, len(signals))
    windows = as_windows("input_lags", input_lags, names, signals.shape[1])
    lags = as_lags("output_lags", output_lags, 1)
    if not lags:
        raise ValueError("output_lags names no lag. For a model without feedback, use moving_window.")
    first = max(windows.longest, *lags)
    columns = targets.reshape(len(targets), -1)
    validation.count(f"With a lag of {first}, the number of times", len(signals), first + 2)
    inputs, outputs = by_range(signals), by_range(columns)
    drive = windows(inputs(signals), first)
    columns = outputs(columns)
    table, ahead = np.hstack([lagged(columns, lags, first), drive]), columns[first:]

    horizon = min(validation.count("horizon", horizon), max(len(ahead) // 8, 1))
    block = horizon if horizon > 1 else 1 + len(ahead) // BLOCKS
    held = hold_out(np.arange(len(ahead)) // block, validation_fraction, random_state)
    # The last run steps back to end with the record.
    times = np.minimum(np.arange(0, len(ahead), horizon), len(ahead) - horizon)[:, None] + np.arange(horizon)
    runs = columns[first + times[:, :1] + np.arange(-max(lags), 0)], drive[times]

    def new(start: int) -> Any:
        return new_predictor(random_state, start, table[~held], ahead[~held], hidden, units)

    def train(ridge: float) -> tuple[Any, Training]:
        run = partial(fit, epochs=epochs, ridge=ridge, unit=error_unit(outputs), patience=PATIENCE)

        def closed(start: int) -> Feedback:
            return Feedback(run(lambda _: new(start), table, ahead, held)[0], lags)

        if horizon == 1:
            return run(new, table, ahead, held, n_starts=n_starts)
        loop, training = run(closed, runs, ahead[times], held[times[:, -1]], n_starts=n_starts)
        return loop.network, training

    network, training = choose_ridge(train, ridge, held)
    title = "NARX trained " + ("one step ahead" if horizon == 1 else f"on free runs of {horizon} steps")
    chain = Chain((inputs, network, outputs.inverse), targets.ndim == 1)
    return Recurrent(title, chain, training, names, windows, lags, column_names(y))
