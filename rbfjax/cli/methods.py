"""The methods that ``rbfjax fit --method`` reaches, and how each is called."""

from __future__ import annotations

import ast
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from rbfjax.cli.task import Task


class Fitters(NamedTuple):
    """Where to find the method for each task, as ``"module:name"``.

    A class is an estimator: ``cls(**settings).fit(frame, y)``. A function takes a frame of numbers without
    gaps, and returns a model with `predict`: ``function(frame, y, **settings)``.
    """

    regression: str | None = None
    classification: str | None = None


METHODS = {
    "rbf": Fitters("rbfjax.estimators:RBFRegressor", "rbfjax.estimators:RBFClassifier"),
    "mlp": Fitters("rbfjax.neural:newff", "rbfjax.neural:patternnet"),
    "gp": Fitters(regression="rbfjax.estimators:GaussianProcess"),
    "grnn": Fitters(regression="rbfjax.estimators:GRNN"),
    "pnn": Fitters(classification="rbfjax.estimators:PNN"),
    "newrb": Fitters(regression="rbfjax.classic:newrb"),
    "newrbe": Fitters(regression="rbfjax.classic:newrbe"),
    "newgrnn": Fitters(regression="rbfjax.classic:newgrnn"),
    "newpnn": Fitters(classification="rbfjax.classic:newpnn"),
    "ridge": Fitters(regression="rbfjax.classic:global_ridge"),
    "local-ridge": Fitters(regression="rbfjax.classic:local_ridge"),
    "forward": Fitters(regression="rbfjax.classic:forward_selection"),
    "tree": Fitters(regression="rbfjax.classic:tree_rbf"),
    "two-stage": Fitters(regression="rbfjax.classic:two_stage"),
    "som": Fitters(regression="rbfjax.classic:som_rbf"),
    "ppca": Fitters(classification="rbfjax.classic:ppca_rbf"),
}


def parse_settings(assignments: Sequence[str]) -> dict[str, Any]:
    """Read ``name=value`` pairs. A value is a Python literal, or else a word.

    >>> parse_settings(["n-centers=8", "kernel=matern32", "spread=none"])
    {'n_centers': 8, 'kernel': 'matern32', 'spread': None}
    """
    settings = {}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ValueError(f'--set takes NAME=VALUE, as in --set n_centers=32, not "{assignment}".')
        try:
            value = ast.literal_eval(text.title() if text in ("true", "false", "none") else text)
        except (SyntaxError, ValueError):
            value = text
        settings[name.replace("-", "_")] = value
    return settings


def find_method(name: str, classification: bool) -> Callable[..., Any]:
    """The class or function that serves a task."""
    if name not in METHODS:
        raise ValueError(f'There is no method "{name}". Choose from {", ".join(METHODS)}.')
    goal = "classification" if classification else "regression"
    if (path := getattr(METHODS[name], goal)) is None:
        suitable = ", ".join(other for other, method in METHODS.items() if getattr(method, goal))
        raise ValueError(f"{name} does not do {goal}. Change --task, or choose from {suitable}.")
    return pkgutil.resolve_name(path)


def fit_method(
    method: Callable[..., Any], task: Task, settings: dict[str, Any], seed: int, advance: Callable[..., None]
) -> Any:
    """Fit one model. `advance` is given fractions of the work that add up to 1 at most."""
    is_estimator = inspect.isclass(method)
    signature = inspect.signature(method).parameters
    known = [name for name in signature if name not in ("x", "y", "sample_weight")]
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in signature.values())
    if not takes_any and (unknown := [name for name in settings if name not in known]):
        raise ValueError(f'{method.__name__} has no setting "{unknown[0]}". It has {", ".join(known)}.')
    if "random_state" in known:
        settings = {"random_state": seed} | settings
    fit = method(**settings).fit if is_estimator else method
    accepted = inspect.signature(fit).parameters
    options = {} if is_estimator else dict(settings)
    if task.sample_weight is not None:
        if "sample_weight" not in accepted:
            raise ValueError(f"{method.__name__} takes no weights. Leave out --weight.")
        options["sample_weight"] = task.sample_weight
    if task.groups is not None and "groups" in accepted:
        options["groups"] = task.groups
    if "progress" in accepted:
        reached = [0.0]

        def progress(done: int, total: int) -> None:
            reached.append(done / total)
            advance(reached[-1] - reached[-2])

        options["progress"] = progress
    if not is_estimator:
        _require_numbers(method.__name__, task)
    return fit(task.x, task.y, **options)


def _require_numbers(name: str, task: Task) -> None:
    for column, kind in task.notes["inputs"].items():
        if kind != "number":
            raise ValueError(
                f'{name} takes only numbers, unlike "{column}". Use --drop, or another --method.'
            )
        task.table.numbers(column, complete=True)
