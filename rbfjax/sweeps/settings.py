"""What a sweep of networks can vary: the arguments of `init` and `train`."""

import difflib
import inspect
from collections.abc import Callable, Mapping
from functools import cache
from numbers import Real
from typing import Any, NamedTuple, get_args

import numpy as np
import optax

from rbfjax import kernels, losses, validation
from rbfjax.basis import Distances
from rbfjax.initialize import Layout
from rbfjax.ridge import DEFAULT_RIDGE
from rbfjax.sweeps import grid as grids
from rbfjax.sweeps.grid import Choice, Grid, Point
from rbfjax.training.coordinates import learned_parts

TRAINING_STEPS = 100
DEFAULT_GRID = {"n_centers": [16, 32, 64], "ridge": [1e-4, 1e-2, 1.0], "steps": [0, 30], "layout": "feature"}


class Settings(NamedTuple):
    """One point of a sweep. The names are those of `rbfjax.init` and `rbfjax.train`."""

    n_centers: int = 64
    spread: Any = None  # in standard deviations, or a rule; None for "nearest"
    overlap: float | None = None
    ridge: float | None = DEFAULT_RIDGE
    kernel: Any = "gaussian"
    layout: Layout = "center"
    normalized: bool = False
    linear: bool = False
    steps: int = 0
    learning_rate: Any = 0.05
    optimizer: Any = "adam"
    loss: Any = "mse"
    solve: bool | None = None
    batch_size: Any = None
    precision: str | None = None
    centers: Any = "kmeans"
    neighbors: int = 2
    bias: bool = True
    distances: Distances = "auto"
    learn: Any = None
    penalty: Any = None
    validation_data: float | None = None  # the share of a fold's training rows
    patience: int | None = None
    goal: float | None = None
    tolerance: float | None = None

    def in_use(self) -> dict[str, Any]:
        """The settings by name, without those of training if there is none."""
        unused = () if self.steps else _TRAINING if self.loss == "mse" else _TRAINING - {"loss"}
        return {name: value for name, value in self._asdict().items() if name not in unused}


# Naming any of these asks for training.
_TRAINING = {"learning_rate", "optimizer", "loss", "solve", "batch_size", "learn", "penalty"}
_TRAINING |= {"validation_data", "patience", "goal", "tolerance"}
_CAPS = {"n_active": "n_centers", "stop_after": "steps"}
_COUNTS = {"n_centers": 1, "steps": 0, "batch_size": 1, "neighbors": 1, "patience": 1}
_COUNTS |= {"n_active": 1, "stop_after": 0}
_CHOICES: dict[str, Any] = dict.fromkeys(["normalized", "linear", "solve", "bias"], (False, True)) | {
    "layout": get_args(Layout),
    "distances": get_args(Distances),
    "precision": ("float32", "float64"),
    "loss": losses.LOSSES,
    "centers": ("kmeans", "sample"),
}
_FUNCTIONS = ("learning_rate", "optimizer", "loss", "batch_size", "penalty")
_OWN_OPTIONS = {"seed": "seeds", "key": "seeds", "random_state": "seeds", "fold": "folds", "score": "scoring"}
_OWN_OPTIONS |= {name: name for name in ("seeds", "folds", "sample_weight", "progress", "scoring")}


def unwrapped(settings: Settings) -> Settings:
    """The settings as `init` and `train` take them."""
    return Settings(**grids.values(settings._asdict()))


def make_optimizer(optimizer: Any, rate: Any) -> optax.GradientTransformation:
    """An optimizer as it is, or else one made from a learning rate by a function or its name in Optax."""
    if isinstance(optimizer, optax.GradientTransformation):
        return optimizer
    if optimizer == "lbfgs" or optimizer is optax.lbfgs:
        return optax.lbfgs()  # Its line search finds the rate.
    if optimizer == "momentum":
        return optax.sgd(rate, momentum=0.9)
    return (optimizer if callable(optimizer) else getattr(optax, optimizer))(rate)


@cache
def _optimizers() -> list[str]:
    public = inspect.getmembers(optax, inspect.isfunction)
    takes_rate = (n for n, f in public if list(inspect.signature(f).parameters)[:1] == ["learning_rate"])
    return ["momentum", *(name for name in takes_rate if not name.startswith("scale_by"))]


@cache
def _learned(*parts: str) -> Choice:
    """The same object each time, so that its programs are reused."""
    return Choice("+".join(parts), learned_parts(parts, None))


def refuse_unknown(name: str, known: Any, owner: str = "A sweep") -> None:
    """Say what was probably meant."""
    if name not in known:
        close = difflib.get_close_matches(str(name), known, n=1)
        advice = f'Did you mean "{close[0]}"?' if close else f"It takes {', '.join(known)}."
        if name in _OWN_OPTIONS:
            advice = f"That is an option of the sweep itself: {_OWN_OPTIONS[name]}=."
        raise ValueError(f'{owner} has no setting "{name}". {advice}')


def _checked(name: str, value: Any) -> Any:
    """A setting's value, as a plain Python one where it can be."""
    refuse_unknown(name, [*Settings._fields, *_CAPS])
    if value is None and (name == "ridge" or Settings._field_defaults.get(name) is None):
        return None
    if name == "learn":
        return _learned(*(value.split("+") if isinstance(value, str) else value))
    if name == "kernel":
        kernel = kernels.get(value)
        return kernel.name if isinstance(value, str) or kernels.KERNELS.get(kernel.name) is kernel else value
    if name == "loss" and callable(value):
        return next((known for known, loss in losses.LOSSES.items() if loss is value), value)
    if name in _FUNCTIONS and (callable(value) or isinstance(value, optax.GradientTransformation)):
        return value
    if name in ("centers", "spread") and np.ndim(value):
        return value
    if name == "spread" and value in ("nearest", "largest"):
        return value
    if name == "penalty":
        raise ValueError(f"penalty must be a function of the network, not {value!r}.")
    if name in _CHOICES or name == "optimizer":
        validation.one_of(name, value, _CHOICES.get(name) or _optimizers())
        return value if isinstance(value, str) else bool(value)
    if name in _COUNTS:
        whole = isinstance(value, float) and value.is_integer()
        return validation.count(name, int(value) if whole else value, _COUNTS[name])
    if name == "validation_data" and not (isinstance(value, float) and 0 < value < 1):
        raise ValueError("In a sweep, validation_data is a share of each fold's training rows, such as 0.2.")
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"{name} must be a number, not {value!r}.")
    if name != "goal":
        validation.positive(name, value, zero=name in ("ridge", "tolerance"))
    return float(value)


class _Rounded(NamedTuple):
    """A distribution's draws as whole numbers."""

    draw: Callable[..., float]

    def rvs(self, **options: Any) -> int:
        return round(self.draw(**options))


def expand(grid: Grid, n_settings: int | None, random_state: int) -> list[Point]:
    """The grid's points, with checked values."""

    def read(name: str, given: Any) -> Any:
        if name in _COUNTS and hasattr(given, "rvs"):
            return _Rounded(given.rvs)
        one_set = name == "learn" and isinstance(given, tuple) and all(isinstance(p, str) for p in given)
        return [given] if one_set else given

    parts: Any = grid if isinstance(grid, list | tuple) else [grid]
    parts = [{n: read(n, given) for n, given in p.items()} if isinstance(p, Mapping) else p for p in parts]
    return grids.expand(parts, _checked, n_settings, random_state)


def complete(point: Point, classification: bool) -> Settings:
    """A point of the grid with the defaults filled in."""
    given = {name: one if grids.is_plain(one) else point[name] for name, one in grids.values(point).items()}
    caps = {_CAPS[name]: cap for name in _CAPS if (cap := given.pop(name, None)) is not None}
    settings = Settings(steps=TRAINING_STEPS if _TRAINING & given.keys() or "steps" in caps else 0)
    settings = settings._replace(**given)
    settings = settings._replace(**{name: min(cap, getattr(settings, name)) for name, cap in caps.items()})
    if given.get("ridge") is None:
        settings = settings._replace(ridge=DEFAULT_RIDGE if settings.loss == "mse" else None)
    if isinstance(settings.centers, Choice):
        settings = settings._replace(n_centers=len(settings.centers.value))
    if isinstance(settings.kernel, str) and settings.kernel not in kernels.KERNELS:
        # The name may be given to another function later, which must not get this one's programs.
        settings = settings._replace(kernel=Choice(settings.kernel, kernels.get(settings.kernel)))
    if isinstance(own_loss(settings), losses.CrossEntropy) and not classification:
        raise ValueError('loss="cross_entropy" needs classes to predict.')
    if isinstance(unwrapped(settings).optimizer, optax.GradientTransformation) and "learning_rate" in given:
        raise ValueError(
            "An optimizer has its own learning rate. To vary it, give optax.adam, not optax.adam(…)."
        )
    return settings


def own_loss(settings: Settings) -> losses.Loss | None:
    """The `Loss` of the settings, unless that is a function with none inside."""
    return losses.get(unwrapped(settings).loss)[0]


def standardizes_targets(settings: Settings) -> bool:
    """Whether the loss is known to allow any origin and unit. Others get the targets as they are."""
    loss = own_loss(settings)
    return isinstance(loss, losses.Squared | losses.Quantile | losses.Gaussian) or loss is losses.huber


def placeable(settings: Settings, n_rows: int) -> int:
    """The number of centers: at most one a row, unless they are given."""
    return min(settings.n_centers, n_rows) if isinstance(settings.centers, str) else settings.n_centers


def only_solves(settings: Settings) -> bool:
    """Whether a trial is one least-squares solve, whose Gram matrix then serves every ridge."""
    return not settings.steps and settings.loss == "mse"
