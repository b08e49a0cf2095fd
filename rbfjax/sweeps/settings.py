"""What a sweep can vary, and the list of settings that a grid stands for."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import Any, NamedTuple, get_args

import numpy as np
import optax

from rbfjax import kernels, validation
from rbfjax._runtime.memory import require_memory
from rbfjax.initialize import Layout
from rbfjax.ridge import DEFAULT_RIDGE

Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]

OPTIMIZERS: dict[str, Callable[[Any], optax.GradientTransformation]] = {
    "adam": optax.adam,
    "adamw": optax.adamw,
    "adagrad": optax.adagrad,
    "rmsprop": optax.rmsprop,
    "sgd": optax.sgd,
    "momentum": lambda rate: optax.sgd(rate, momentum=0.9),
    "lbfgs": lambda _: optax.lbfgs(),  # Its line search finds the rate.
}
TRAINING_STEPS = 100
_BYTES_PER_SETTING = 10_000
DEFAULT_GRID = {"n_centers": [16, 32, 64], "ridge": [1e-4, 1e-2, 1.0], "steps": [0, 30], "layout": "feature"}


class Settings(NamedTuple):
    """One point of a sweep. The names are those of `rbfjax.init` and `rbfjax.train`."""

    n_centers: int = 64
    spread: float | None = None  # in standard deviations; None for the nearest-centers rule
    overlap: float | None = None
    ridge: float = DEFAULT_RIDGE
    kernel: str = "gaussian"
    layout: Layout = "center"
    normalized: bool = False
    linear: bool = False
    steps: int = 0
    learning_rate: float = 0.05
    optimizer: str = "adam"
    loss: str = "mse"
    solve: bool | None = None
    batch_size: int | None = None
    precision: str | None = None

    def in_use(self) -> dict[str, Any]:
        """The settings by name, without those of training if there is none."""
        return {name: value for name, value in self._asdict().items() if self.steps or name not in _TRAINING}


# Naming any of these asks for training.
_TRAINING = {"learning_rate", "optimizer", "loss", "solve", "batch_size"}
_COUNTS = {"n_centers": 1, "steps": 0, "batch_size": 1}
_CHOICES: dict[str, Any] = {
    "layout": get_args(Layout),
    "normalized": (False, True),
    "linear": (False, True),
    "solve": (False, True),
    "optimizer": OPTIMIZERS,
    "loss": ("mse", "huber", "cross_entropy"),
    "precision": ("float32", "float64"),
}


def _checked(name: str, value: Any) -> Any:
    """A setting's value as a plain Python one."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None and Settings._field_defaults[name] is None:
        return None
    if name in _COUNTS:
        whole = isinstance(value, float) and value.is_integer()
        return validation.count(name, int(value) if whole else value, _COUNTS[name])
    if name in _CHOICES:
        validation.one_of(name, value, _CHOICES[name])
        return value if isinstance(value, str) else bool(value)
    if name == "kernel":
        kernel = kernels.get(value)
        described = kernels.describe(kernel)
        if described is None or described != kernels.describe(kernels.get(described[0])):
            raise ValueError("A sweep takes kernels by name. Name your own with rbfjax.kernels.register.")
        return described[0]
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"{name} must be a number, not {value!r}.")
    validation.positive(name, value, zero=name == "ridge")
    return float(value)


def _axis(name: str, values: Any) -> Any:
    """A distribution as it is; anything else as a list of distinct, checked values."""
    if name not in Settings._fields:
        close = difflib.get_close_matches(str(name), Settings._fields, n=1)
        advice = f'Did you mean "{close[0]}"?' if close else f"It takes {', '.join(Settings._fields)}."
        if name in ("seed", "seeds", "random_state", "fold", "folds"):
            advice = "Seeds and folds are options of the sweep itself: seeds= and folds=."
        raise ValueError(f'A sweep has no setting "{name}". {advice}')
    if hasattr(values, "rvs"):
        return values
    values = values.tolist() if hasattr(values, "tolist") else values
    values = values if isinstance(values, list | tuple | range) else [values]
    if not values:
        raise ValueError(f'The grid has no values for "{name}".')
    return list(dict.fromkeys(_checked(name, value) for value in values))


def expand(grid: Grid, n_settings: int | None, random_state: int) -> list[dict[str, Any]]:
    """Every combination of the grid's values, or `n_settings` random ones. A list of grids is their union."""
    parts = [grid] if isinstance(grid, Mapping) else grid
    if not isinstance(parts, Sequence) or not parts or not all(isinstance(part, Mapping) for part in parts):
        raise ValueError('grid must be a dict such as {"n_centers": [16, 32]}, or a list of such dicts.')
    axes = [{name: _axis(name, values) for name, values in part.items()} for part in parts]
    drawn = [name for part in axes for name, values in part.items() if not isinstance(values, list)]
    if drawn and n_settings is None:
        raise ValueError(f'"{drawn[0]}" is a distribution. Give n_settings, or a list of its values.')

    # Counted in floats, which cannot overflow.
    size = np.inf if drawn else sum(np.prod([*map(len, part.values())], dtype=float) for part in axes)
    wanted = size if n_settings is None else min(size, validation.count("n_settings", n_settings))
    require_memory(
        _BYTES_PER_SETTING * wanted, f"A sweep of {wanted:,.0f} settings", "Draw a few with n_settings."
    )
    if wanted == size:
        points = [dict(zip(part, values, strict=True)) for part in axes for values in product(*part.values())]
        return list({frozenset(point.items()): point for point in points}.values())
    rng, found = np.random.default_rng(random_state), dict[frozenset[Any], dict[str, Any]]()
    # A distribution over whole numbers may have fewer values than are wanted.
    for _ in range(100 * int(wanted)):
        point = {name: _draw(name, values, rng) for name, values in axes[rng.integers(len(axes))].items()}
        found[frozenset(point.items())] = point
        if len(found) == wanted:
            break
    return list(found.values())


def _draw(name: str, values: Any, rng: np.random.Generator) -> Any:
    if isinstance(values, list):
        return values[rng.integers(len(values))]
    value = values.rvs(random_state=rng)
    return _checked(name, round(value) if name in _COUNTS else value)


def complete(point: dict[str, Any], classification: bool) -> Settings:
    """A point of the grid with the defaults filled in."""
    steps = TRAINING_STEPS if _TRAINING & point.keys() else 0
    settings = Settings(steps=steps)._replace(**point)
    if settings.loss == "cross_entropy" and not (classification and settings.steps):
        raise ValueError('loss="cross_entropy" needs classes to predict, and at least one step of training.')
    if settings.solve and settings.loss != "mse":
        raise ValueError('Weights can be solved only for loss="mse". Leave out solve.')
    return settings
