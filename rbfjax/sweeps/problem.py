"""A sweep's data: checked once, and then encoded and scaled inside each fold."""

import hashlib
import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from rbfjax import losses, validation
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.padding import pad_rows
from rbfjax.basis import Basis
from rbfjax.data.encoding import Encoder
from rbfjax.data.folds import deal
from rbfjax.data.repeats import copy_groups, distinct
from rbfjax.data.task import holds_classes
from rbfjax.network import Network
from rbfjax.pipeline import Chain, Response, Scaling, Shares, by_deviation, deviations
from rbfjax.sweeps.grid import labels
from rbfjax.sweeps.model import SweptModel, as_columns
from rbfjax.sweeps.settings import Settings, own_loss, placeable
from rbfjax.sweeps.splits import Split, make_splits
from rbfjax.sweeps.store import Record
from rbfjax.sweeps.trial import Part

# How many copies of the data exist while a fold runs.
_COPIES = 6
DIVERGED: Record = dict.fromkeys(["score", "train_score", "rmse"], np.nan) | {"diverged": True}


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
        self,
        x: Any,
        y: Any,
        sample_weight: Any,
        task: str,
        folds: Any,
        groups: Any,
        random_state: int,
        scoring: Any,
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
        self.given_weight = weight = validation.as_weights(sample_weight, n)
        self.rows = np.flatnonzero(weight)
        self.weight = weight / weight[self.rows].mean()
        self._encoder = Encoder.fit(self.take(self.rows))
        self.n_features = len(self._encoder.outputs)
        require_memory(
            8 * _COPIES * n * (self.n_features + self.targets(self.rows[:1]).size),
            f"Sweeping {n:,} rows of {self.n_features:,} encoded columns",
            "Sweep a sample of the rows, and fit the best settings on all with rbfjax.scale.",
        )
        self.given_groups = None
        if groups is not None:
            validation.same_rows("groups", np.shape(groups), n)
            self.given_groups = pd.factorize(np.ravel(groups), use_na_sentinel=False)[0]
        self.splits = self._splits(folds, self.given_groups, random_state)
        self._scorer = None
        if scoring is not None:
            from rbfjax.sweeps.scoring import Scorer  # scikit-learn takes a second to import.

            self._scorer = Scorer.of(scoring, self.labels(self.rows))
        self._dealing = (folds, random_state) if groups is None and isinstance(folds, Real) else None

    def resume_folds(self, stored: dict[str, Any]) -> None:
        """Take the folds of a stored sweep from version 0.1, which joined only exact copies, or no rows."""
        if self._dealing is None or "folds" not in stored or stored["folds"] == _fingerprint(self.splits):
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

    @cached_property
    def _groups(self) -> np.ndarray:
        """A number for each row. Rows with the same one are never parted."""
        if self.given_groups is not None:
            return self.given_groups
        groups, rows = np.zeros(len(self.y), int), self.rows
        groups[rows] = copy_groups(self._encoder.transform(self.take(rows), warn=False), self.y[rows])
        return groups

    def _splits(self, folds: Any, groups: Any, random_state: int) -> list[Split]:
        if groups is not None and not isinstance(folds, Real) and not hasattr(folds, "get_n_splits"):
            raise ValueError("groups cannot change folds that are given as lists of rows. Drop one.")
        if isinstance(folds, Real):
            rows = self.rows
            groups = (self._groups if groups is None else groups)[rows]
            dealt = make_splits(folds, None, self.y[rows], self.classification, groups, random_state)
            splits = [(rows[fitted], rows[held]) for fitted, held in dealt]
        else:
            counts = self.weight > 0
            given = make_splits(folds, self.x, self.y, self.classification, groups, random_state)
            splits = [(fitted[counts[fitted]], held[counts[held]]) for fitted, held in given]
        if not all(len(fitted) and len(held) for fitted, held in splits):
            raise ValueError("A fold has no rows to fit, or none to hold out. Use more rows or other folds.")
        return splits

    def take(self, rows: np.ndarray) -> Any:
        """These rows of the inputs, as they were given."""
        return self.x.iloc[rows] if isinstance(self.x, pd.DataFrame) else self.x[rows]

    def _numbers(self) -> np.ndarray:
        """The inputs and targets as one matrix, to compare rows by. No trial sees it."""
        return np.column_stack([self._encoder.transform(self.x, warn=False), self.y])

    def fingerprints(self) -> dict[str, str]:
        """Hashes of the data and of the folds. Stored sweeps hold them, so their definitions are fixed."""
        names = [self._encoder.outputs, [] if self.classes is None else list(map(str, self.classes))]
        data = hashlib.sha256(json.dumps(names).encode())
        data.update(np.column_stack([self._numbers(), self.weight]).astype("<f8").tobytes())
        return {"data": data.hexdigest(), "folds": _fingerprint(self.splits)}

    @property
    def metric(self) -> str:
        """The name of the score."""
        return self._scorer.name if self._scorer else "R²" if self.classes is None else "accuracy"

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """These rows of the targets, as they were given."""
        return self.y[rows] if self.classes is None else self.classes[self.y[rows]]

    def targets(self, rows: np.ndarray) -> np.ndarray:
        """These rows of the targets, with classes one-hot."""
        return (
            self.y[rows] if self.classes is None else 1.0 * (self.y[rows, None] == range(len(self.classes)))
        )

    def fold(
        self, fitted: np.ndarray, held: np.ndarray, size: int, scale_targets: bool, validates: bool
    ) -> Fold:
        """Encode and scale by the `fitted` rows alone, and pad them to `size`: folds share one shape."""
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Said once, for all the rows.
            encoder = Encoder.fit(self.take(fitted))
        x, x_held = (encoder.transform(self.take(rows), warn=False) for rows in (fitted, held))
        y, y_held = self.targets(fitted), self.targets(held)
        inputs, columns = by_deviation(x, two_valued=True).in_place(x), y.reshape(len(y), -1)
        outputs = Scaling.of(np.zeros(columns.shape[1]), np.ones(columns.shape[1]))
        if self.classes is None and scale_targets:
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
        training = part(x, outputs(y), fitted, size)
        if validates:
            places = deal(self._groups[fitted], None, 0)
            training = training._replace(lot=pad_rows(places / (places.max() + 1), size))
        return Fold(training, held_out, len(fitted), encoder, inputs, outputs)

    @cached_property
    def _deviations(self) -> np.ndarray:
        return deviations(self.y.reshape(len(self.y), -1)[self.rows].astype(float), self.weight[self.rows])

    def scores(self, errors: np.ndarray, accuracies: Any, model: Callable[[], Any], split: Split) -> Record:
        """A trial's scores, from each output's RMSE and the accuracy, on the training and held-out rows."""
        if self._scorer:
            fitted = model()
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Categories that training did not see")  # Usual in a fold.
                scores: Any = [
                    self._scorer(fitted, self.take(r), self.labels(r), self.weight[r]) for r in split
                ]
        else:
            unexplained = 0 if self.classification else ((errors / self._deviations) ** 2).mean(axis=1)
            scores = np.minimum(accuracies if self.classification else 1 - unexplained, 1).tolist()
        rmse = float(np.hypot.reduce(errors[1]) / np.sqrt(errors[1].size))
        record = {"score": scores[1], "train_score": scores[0], "rmse": rmse, "diverged": False}
        return record if np.isfinite(scores[1]) else DIVERGED

    def model(self, network: Network, fold: Fold, settings: Settings) -> SweptModel:
        """The front door to a trial's network, without its padding."""
        # A fold whose rows lack a category has fewer columns, and was padded with zeros.
        m, d, old = placeable(settings, fold.n_fitted), fold.inputs.width, network.basis
        centers, log_spreads = jax.tree.map(lambda a: np.array(a[:m, :d]), (old.centers, old.log_spreads))
        shear: Any = None if old.shear is None else np.array(old.shear[:m, :d, :d])
        basis = Basis(centers, log_spreads, shear, kernel=old.kernel, normalized=old.normalized)
        tail = jax.tree.map(lambda a: a[:d], (network.linear, network.origin))
        network = Network(basis, np.array(network.weights[:m]), network.bias, *tail)  # type: ignore[arg-type]
        loss, vector = own_loss(settings) or losses.mse, False
        last: tuple[Any, ...] = (fold.outputs.inverse,)
        if self.classification:
            last = (Shares(isinstance(loss, losses.CrossEntropy)),)
        elif type(loss).predicted is not losses.Loss.predicted:
            last, vector = (Response(loss), *last), self.y.ndim == 1
        form = Chain((fold.inputs, network, *last), vector)
        return SweptModel(fold.encoder, form, self.classes, labels(settings.in_use()))
