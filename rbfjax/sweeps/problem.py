"""A sweep's data: checked once, and then encoded and scaled inside each fold."""

import dataclasses
import hashlib
import json
import warnings
from contextlib import suppress
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from rbfjax import validation
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.padding import pad_rows
from rbfjax.data.encoding import Encoder
from rbfjax.data.repeats import copy_groups, distinct
from rbfjax.data.task import holds_classes
from rbfjax.network import Network
from rbfjax.pipeline import Chain, Scaling, Shares, by_deviation, deviations
from rbfjax.sweeps.model import SweptModel, as_columns
from rbfjax.sweeps.settings import Settings
from rbfjax.sweeps.splits import Split, make_splits
from rbfjax.sweeps.store import Record
from rbfjax.sweeps.trial import Outcome, Part

# How many copies of the data exist while a fold runs.
_COPIES = 6


class Fold(NamedTuple):
    """A fold's rows as its trials take them, and what was learned from its training rows to make them so."""

    fitted: Part
    held_out: Part
    n_fitted: int
    encoder: Encoder
    inputs: Scaling
    outputs: Scaling


def _fingerprint(splits: list[Split]) -> str:
    digest = hashlib.sha256()
    for rows in chain.from_iterable(splits):
        digest.update(np.append(rows, -1).astype("<i8").tobytes())
    return digest.hexdigest()


class SweepData:
    """Inputs, targets, weights and folds. Rows of weight 0 are in no fold."""

    def __init__(
        self, x: Any, y: Any, sample_weight: Any, task: str, folds: Any, groups: Any, random_state: int
    ) -> None:
        validation.one_of("task", task, ("auto", "regression", "classification"))
        self.x = as_columns(x)
        n = len(self.x)
        validation.same_rows("y", np.shape(y), n)
        self.classification = task == "classification" or (task == "auto" and holds_classes(y))
        self.classes: np.ndarray | None = None
        if self.classification:
            self.classes, self.y = validation.as_labels(y, n)
            validation.enough_of_each(self.classes, n)
        else:
            self.y = validation.as_targets(y, n)
        weight = validation.as_weights(sample_weight, n)
        self.rows = np.flatnonzero(weight)
        self.weight = weight / weight[self.rows].mean()
        self._encoder = Encoder.fit(self._take(self.rows))
        self.n_features = len(self._encoder.outputs)
        require_memory(
            8 * _COPIES * n * (self.n_features + self._targets(self.rows[:1]).size),
            f"Sweeping {n:,} rows of {self.n_features:,} encoded columns",
            "Sweep a sample of the rows, and fit the best settings on all with rbfjax.scale.",
        )
        self.splits = self._splits(folds, groups, random_state)
        self._dealing = (folds, random_state) if groups is None and isinstance(folds, Real) else None

    def resume_folds(self, stored: dict[str, Any]) -> None:
        """Take the folds of a stored sweep from version 0.1, which joined only exact copies, or no rows."""
        if self._dealing is None or not stored or stored["folds"] == _fingerprint(self.splits):
            return
        folds, random_state = self._dealing
        exact = np.zeros(len(self.y), int)
        exact[self.rows] = distinct(self._numbers()[self.rows])[1]
        for groups in (np.arange(len(self.y)), exact):
            with suppress(ValueError):
                if _fingerprint(splits := self._splits(folds, groups, random_state)) == stored["folds"]:
                    self.splits = splits
                    break
        else:
            return
        validation.warn("This folder's folds treat repeated rows as version 0.1 did. Prefer a new folder.")

    def _splits(self, folds: Any, groups: Any, random_state: int) -> list[Split]:
        if groups is not None:
            if not isinstance(folds, Real) and not hasattr(folds, "get_n_splits"):
                raise ValueError("groups cannot change folds that are given as lists of rows. Drop one.")
            validation.same_rows("groups", np.shape(groups), len(self.y))
            groups = pd.factorize(np.ravel(groups), use_na_sentinel=False)[0]
        if isinstance(folds, Real):
            rows = self.rows
            if groups is None:
                groups = copy_groups(self._encoder.transform(self._take(rows), warn=False), self.y[rows])
            else:
                groups = groups[rows]
            dealt = make_splits(folds, None, self.y[rows], self.classification, groups, random_state)
            splits = [(rows[fitted], rows[held]) for fitted, held in dealt]
        else:
            counts = self.weight > 0
            given = make_splits(folds, self.x, self.y, self.classification, groups, random_state)
            splits = [(fitted[counts[fitted]], held[counts[held]]) for fitted, held in given]
        if not all(len(fitted) and len(held) for fitted, held in splits):
            raise ValueError("A fold has no rows to fit, or none to hold out. Use more rows or other folds.")
        return splits

    def _take(self, rows: np.ndarray) -> Any:
        return self.x.iloc[rows] if isinstance(self.x, pd.DataFrame) else self.x[rows]

    def _numbers(self) -> np.ndarray:
        """The inputs and targets as one matrix, to compare rows by. No trial sees it."""
        return np.column_stack([self._encoder.transform(self.x, warn=False), self.y])

    def fingerprints(self) -> dict[str, str]:
        """Hashes of the data and of the folds. Stored sweeps hold them, so their definitions are fixed."""
        labels = [self._encoder.outputs, [] if self.classes is None else list(map(str, self.classes))]
        data = hashlib.sha256(json.dumps(labels).encode())
        data.update(np.column_stack([self._numbers(), self.weight]).astype("<f8").tobytes())
        return {"data": data.hexdigest(), "folds": _fingerprint(self.splits)}

    @property
    def metric(self) -> str:
        """The name of the score."""
        return "R²" if self.classes is None else "accuracy"

    def _targets(self, rows: np.ndarray) -> np.ndarray:
        return (
            self.y[rows] if self.classes is None else 1.0 * (self.y[rows, None] == range(len(self.classes)))
        )

    def fold(self, fitted: np.ndarray, held: np.ndarray, size: int) -> Fold:
        """Encode and scale by the `fitted` rows alone, and pad them to `size`: folds share one shape."""
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Said once, for all the rows.
            encoder = Encoder.fit(self._take(fitted))
        x, x_held = (encoder.transform(self._take(rows), warn=False) for rows in (fitted, held))
        y, y_held = self._targets(fitted), self._targets(held)
        inputs, columns = by_deviation(x, two_valued=True).in_place(x), y.reshape(len(y), -1)
        outputs = Scaling.of(np.zeros(columns.shape[1]), np.ones(columns.shape[1]))
        if self.classes is None:
            outputs = by_deviation(columns, two_valued=True)
            # A target that is constant in these rows may still vary in the held-out ones.
            outputs = Scaling.of(outputs.origin, np.where(outputs.gain > 0, outputs.scale, 1))

        def part(x: np.ndarray, y: np.ndarray, rows: np.ndarray, size: int) -> Part:
            x = np.pad(x, [(0, 0), (0, max(0, self.n_features - x.shape[1]))])
            return Part(
                pad_rows(x, size), pad_rows(y, size), np.pad(self.weight[rows], (0, size - len(rows)))
            )

        n_held = max(len(rows) for _, rows in self.splits)
        held_out = part(inputs(x_held), outputs(y_held), held, n_held)
        return Fold(part(x, outputs(y), fitted, size), held_out, len(fitted), encoder, inputs, outputs)

    @cached_property
    def _deviations(self) -> np.ndarray:
        return deviations(self.y.reshape(len(self.y), -1)[self.rows].astype(float), self.weight[self.rows])

    def scores(self, outcome: Outcome, fold: Fold) -> Record:
        """A trial's scores in the targets' units; NaN if it diverged."""
        if outcome.diverged:
            return dict.fromkeys(["score", "train_score", "rmse"], np.nan) | {"diverged": True}
        errors = np.sqrt(outcome.squared_errors.astype(float)) * fold.outputs.scale
        scores: Any = (
            outcome.accuracies if self.classification else 1 - ((errors / self._deviations) ** 2).mean(axis=1)
        )
        train_score, score = np.minimum(scores, 1).tolist()
        rmse = float(np.hypot.reduce(errors[1]) / np.sqrt(errors[1].size))
        return {"score": score, "train_score": train_score, "rmse": rmse, "diverged": False}

    def model(self, network: Network, fold: Fold, settings: Settings) -> SweptModel:
        """The front door to a trial's network, without its padding."""
        n_centers = min(settings.n_centers, fold.n_fitted)
        basis = dataclasses.replace(network.basis, mask=None, distances="auto")
        parts = {"centers": basis.centers, "log_spreads": basis.log_spreads, "shear": basis.shear}
        parts, weights = jax.tree.map(lambda a: np.array(a[:n_centers]), (parts, network.weights))
        basis = dataclasses.replace(basis, **parts)  # type: ignore[arg-type]
        network = dataclasses.replace(network, basis=basis, weights=weights)
        last = Shares(settings.loss == "cross_entropy") if self.classification else fold.outputs.inverse
        return SweptModel(fold.encoder, Chain((fold.inputs, network, last)), self.classes, settings.in_use())
