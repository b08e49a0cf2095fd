"""Regression on tables."""

from __future__ import annotations

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from rbfjax import kernels, losses, validation
from rbfjax._runtime.deferred import optax
from rbfjax.estimators.ensemble import MergedMembers
from rbfjax.estimators.group import Recipe
from rbfjax.estimators.intervals import fit_aging, fit_error_bars
from rbfjax.estimators.latest import LaterRows
from rbfjax.estimators.predictors import IntervalModel
from rbfjax.estimators.rbf import CalibrationRows, RBFEstimator
from rbfjax.pipeline import Floor, Response, Scaling, by_deviation
from rbfjax.records import NAMES, storable


@storable("estimators.RBFRegressor")
class RBFRegressor(RegressorMixin, RBFEstimator, IntervalModel):
    """A smooth model of a table that needs no tuning: an ensemble of networks of ellipsoidal units.

    Args:
        n_centers: The units in each network. By default they are added, 64 at a time, while they help.
        n_members: The networks to average, by default from 2 to 6. One, with a few centers, can be read.
        steps: The most Adam steps for each group of units. Held-out rows usually stop them sooner.
        kernel: A kernel that decays with distance, by name or as a function of r².
        loss: What the networks minimize, as `rbfjax.train` takes it: "huber" to withstand outliers,
            `losses.quantile(0.9)`, "poisson" for counts, "gaussian" for uneven noise, or your own `Loss`.
        optimizer: An Optax optimizer for the centers and spreads. The default is Adam with a cosine decay.
        ridge: The penalty on the units' weights. By default it follows the noise.
        fine_layer: Whether to add up to a unit for each row where held-out rows show that it pays. It needs
            squared error, and no `n_centers` or `ridge`.
        random_state: The seed for the folds and for where the centers start.

    Attributes:
        validation_score_: R² on rows that were held out of the member that predicts them.
        latest_score_: R² on the latest fifth of a table with a time column, from a fit to the rest; or None.
        baseline_score_: The leave-one-out R² of ridge regression, on the same rows.
        validation_predictions_: The predictions behind `validation_score_`; NaN for rows never held out.
            A saved model leaves them out.
        learning_curve_: The first member's "training" and "validation" errors at each "step", as shares
            of the target's variance.
        linear_share_: The weight of ridge regression in the final blend.

    >>> x = np.linspace(0, 3, 60)[:, None]
    >>> model = RBFRegressor().fit(x, np.sin(x[:, 0]))
    >>> round(float(model.predict([[np.pi / 2]])[0]), 2)
    1.0
    """

    def __init__(
        self,
        n_centers: int | None = None,
        *,
        n_members: int | None = None,
        steps: int = 150,
        kernel: kernels.KernelLike = "inverse_quadratic",
        loss: losses.LossLike = "mse",
        optimizer: optax.GradientTransformation | None = None,
        ridge: float | None = None,
        fine_layer: bool = True,
        random_state: int | None = 0,
    ) -> None:
        super().__init__(
            n_centers,
            n_members=n_members,
            steps=steps,
            kernel=kernel,
            fine_layer=fine_layer,
            random_state=random_state,
        )
        self.loss = loss
        self.optimizer = optimizer
        self.ridge = ridge

    def without_code(self) -> Self:
        """The model as a file can hold it. Predicting needs neither the optimizer nor a loss of your own."""
        model, loss = super().without_code(), losses.get(self.loss)[0]
        model.optimizer = None
        if not isinstance(self.loss, str):
            model.loss = loss if type(loss) in NAMES else "your own, which a file cannot hold"  # type: ignore[assignment]
        return model

    def _settings(self) -> Recipe:
        loss, function = losses.get(self.loss)
        if function or loss is None or isinstance(loss, losses.CrossEntropy):
            raise ValueError("loss must be a regression loss, by name or as a subclass of losses.Loss.")
        if not isinstance(self.optimizer, optax.GradientTransformation | None):
            raise ValueError(
                f"optimizer must be one of Optax's, such as optax.adam(0.03), not {self.optimizer!r}."
            )
        validation.if_known(validation.positive, "ridge", self.ridge, zero=True)
        recipe = super()._settings()
        fine = recipe.fine_layer and loss.quadratic and self.ridge is None
        return recipe._replace(loss=loss, optimizer=self.optimizer, ridge=self.ridge, fine_layer=fine)

    def _link(
        self, recipe: Recipe, y: np.ndarray, outputs: Scaling
    ) -> tuple[Recipe, Scaling, tuple[Any, ...]]:
        loss = recipe.loss
        if loss.quadratic:
            return recipe, outputs, ()
        loss.check(y)
        # The targets keep their units, which a loss's fields may be in, and their level where it counts.
        idle = isinstance(loss, losses.Huber | losses.Quantile | losses.Gaussian)
        given = Scaling.of(idle * np.median(y, axis=0), np.ones(y.shape[1]))
        if isinstance(loss, losses.Huber) and loss.delta is None:
            typical = np.median(abs(given(y)), axis=0)
            loss = losses.Huber(np.float32(np.where(typical > 0, typical, outputs.scale) / 4))
        transforms = type(loss).predicted is not losses.Loss.predicted
        standardized = Scaling(outputs.origin - given.origin, outputs.gain, outputs.level)
        return recipe._replace(loss=loss), given, (Response(loss if transforms else losses.mse), standardized)

    def curve_label(self) -> str:
        return super().curve_label() if len(self.form_.stages[1].inner.stages) == 2 else "Loss"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read_targets(self, y: Any, n_rows: int) -> np.ndarray:
        return validation.as_targets(y, n_rows)

    def _target_scaling(self, y: np.ndarray) -> Scaling:
        return by_deviation(y)

    def _calibrate(self, held_out: CalibrationRows, merged: MergedMembers) -> np.ndarray:
        z, y, predicted, weight, _, distances = held_out
        self.error_bars_ = fit_error_bars(merged.warp.apply_in_bulk(z), predicted, y, weight, distances)
        return self.form_[2:](merged.held_out)

    def _last_stages(self, y: np.ndarray) -> tuple[Any, ...]:
        # Amounts that cannot be negative crowd toward 0. Others only happen to be positive.
        least, mean, middle = y.min(axis=0), y.mean(axis=0), np.median(y, axis=0)
        amounts = (
            (least >= 0)
            & (least < mean / 2)
            & ((mean - middle > 0.05 * np.abs(y - middle).mean(axis=0)) | (np.mean(y == 0, axis=0) > 0.05))
        )
        return (Floor(amounts * np.where(least > 0, least, mean / 1000)),) if amounts.any() else ()

    def _judge_later(self, later: LaterRows) -> None:
        half = self._half_width(later.z, later.predicted, 0.9)
        aging = fit_aging(later.column, later.end, later.ahead, later.y - later.predicted, half)
        self.error_bars_ = dataclasses.replace(self.error_bars_, aging=aging)

    def _score(self, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
        errors = weight @ (y - predicted.reshape(y.shape)) ** 2
        variation = weight @ (y - np.average(y, axis=0, weights=weight)) ** 2
        return float(np.mean(1 - errors / np.where(variation > 0, variation, np.inf)))
