"""From the classes in version 1 of the model format to today's.

A migration is registered under a class's name in the file. It takes that class's stored fields, which are
already migrated, and returns what stands for it now, usually through `records.build`. A class that only
gained fields with defaults needs none.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rbfjax.pipeline import Chain, Link, Scaling, Shares, Skip, Warp
from rbfjax.records import build, declared, lookup

Migration = Callable[..., Any]

FROM_VERSION_1: dict[str, Migration] = {
    "estimators.Link": Link,
    "estimators.Warp": Warp,
    "neural.Chain": Chain,
    "neural.Scaling": Scaling,
}


def migrates(name: str) -> Callable[[Migration], Migration]:
    """Register a function as the migration of the class that version 1 stores under `name`."""
    return lambda migration: FROM_VERSION_1.setdefault(name, migration)


def _standardizing(origin: Any, scale: Any) -> Scaling:
    """Version 1 gave a constant column an infinite scale."""
    return Scaling.of(np.atleast_1d(origin), np.nan_to_num(np.atleast_1d(scale), posinf=0))


@migrates("estimators.Ensemble")
def _ensemble(origin: Any, scale: Any, warp: Warp, network: Any, slopes: Any) -> Chain:
    return Chain((_standardizing(origin, scale), Skip(Chain((warp, network)), slopes)))


@migrates("estimators.PureForm")
def _pure_form(ensemble: Chain, level: Any, deviation: Any, link: Link | None) -> Chain:
    back = _standardizing(level, deviation).inverse
    return Chain((*ensemble.stages, back, *([link] if link else [])), np.ndim(level) == 0)


def _with_attributes(name: str, fields: dict[str, Any]) -> Any:
    """Version 1 stored all that an object had, so also what its user had added."""
    cls = lookup(name)
    added = {key: fields.pop(key) for key in fields.keys() - declared(cls)}
    instance = build(name, **fields)
    vars(instance).update({key: value for key, value in added.items() if not hasattr(cls, key)})
    return instance


def _estimator(name: str, n_features_in_: Any = None, feature_names_in_: Any = None, **fields: Any) -> Any:
    """The names and the count of the inputs now come from the encoder."""
    if "form_" in fields and not isinstance(fields["form_"], Chain):
        fields["form_"] = Chain((fields["form_"],))
    return _with_attributes(name, fields)


for _name in "RBFRegressor", "RBFClassifier", "GRNN", "PNN":
    FROM_VERSION_1[f"estimators.{_name}"] = partial(_estimator, f"estimators.{_name}")


def _interpolator(name: str, _columns: Any, **fields: Any) -> Any:
    return _with_attributes(name, {"columns": _columns, "tolerance": 0.0, **fields})


for _name in "RBFInterpolator", "PartitionOfUnity", "RationalInterpolator":
    FROM_VERSION_1[f"interpolate.{_name}"] = partial(_interpolator, f"interpolate.{_name}")


@migrates("sweeps.Scaled")
def _scaled(network: Any, origin: Any, scale: Any, level: Any, deviation: Any, link: str | None) -> Chain:
    last = Shares(link == "cross_entropy") if link else _standardizing(level, deviation).inverse
    return Chain((_standardizing(origin, scale), network, last))


@migrates("sweeps.SweptModel")
def _swept_model(form: Chain, **fields: Any) -> Any:
    return build("sweeps.SweptModel", form_=form, **fields)


@migrates("forecast.Smoother")
def _smoother(exact: bool, **fields: Any) -> tuple[Any, bool]:
    return build("forecast.Smoother", **fields), exact


@migrates("forecast.Forecaster")
def _forecaster(smoother: tuple[Any, bool] | None, **fields: Any) -> Any:
    """Version 1 kept a positive series positive, unless it was nearly exact and had no transform."""
    if smoother and not smoother[1] and fields["boxcox"] is None and np.nanmin(fields["series"].values) >= 0:
        fields["bounds"] = (0.0, np.inf)
    return build("forecast.Forecaster", smoother=smoother and smoother[0], **fields)


@migrates("forecast.Calendar")
def _calendar(unit: str, first: int, step: int, day: int, **labels: Any) -> Any:
    """Version 1 counted whole months and weekdays, and ran steps shorter than a day in UTC."""
    from rbfjax.data.calendar import DAY, MONTH, WEEKDAYS, Calendar

    if unit == "month":
        return Calendar("month start", first * MONTH + (day - 1) * DAY, step * MONTH, **labels)
    if unit == "weekday":
        return Calendar("clock", first * DAY, step * DAY, days=WEEKDAYS, **labels)
    if unit == "time":  # The clock's ruler starts on the first Monday of 1970.
        unit, first = ("utc", first) if step < DAY else ("clock", first - 4 * DAY)
    return Calendar(unit, first, step, **labels)
