"""What the regressor and the classifier share: fitting the ensemble, and explaining it."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rbfjax import kernels, validation
from rbfjax._runtime.threads import cores
from rbfjax.estimators.base import Progress, TableEstimator
from rbfjax.estimators.ensemble import MEMBER_ROWS, train_ensemble
from rbfjax.estimators.group import Recipe
from rbfjax.estimators.rows import arrange
from rbfjax.estimators.table import EncodedRows
from rbfjax.pipeline import Chain, Scaling, Skip

# Training rows that the model keeps, to judge relevance and how far a new row lies from the data.
_LANDMARKS = 512
_CALIBRATION_ROWS = 8192
_SHUFFLED_NUMBERS = 2**22


class CalibrationRows(NamedTuple):
    """A sample of rows with their out-of-fold predictions, standardized, for calibration."""

    z: np.ndarray
    y: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray


class RBFEstimator(TableEstimator):
    """An ensemble of networks of ellipsoidal units, on smoothly warped inputs. See `RBFRegressor`.

    `form_` standardizes the rows to z, computes network(warp(z)) + z · slopes, and restores the targets'
    units. A classifier's ends with a link.
    """

    n_members_: int
    linear_share_: float
    landmarks_: np.ndarray
    learning_curve_: dict[str, np.ndarray]
    validation_score_: float
    baseline_score_: float
    validation_predictions_: np.ndarray

    def __init__(
        self,
        n_centers: int | None = None,
        *,
        n_members: int | None = None,
        steps: int = 150,
        kernel: kernels.KernelLike = "inverse_quadratic",
        random_state: int | None = 0,
    ) -> None:
        self.n_centers = n_centers
        self.n_members = n_members
        self.steps = steps
        self.kernel = kernel
        self.random_state = random_state

    def _settings(self) -> Recipe:
        counts = [
            None if value is None else validation.count(name, value)
            for name, value in [("n_centers", self.n_centers), ("n_members", self.n_members)]
        ]
        kernel = kernels.get(self.kernel)
        if kernel.name in kernels.KERNELS and (kernel.degree >= 0 or not kernel.smooth):
            usable = [name for name, k in kernels.KERNELS.items() if k.degree < 0 and k.smooth]
            raise ValueError(
                f"The {kernel.name} kernel grows with distance. Use one of: {', '.join(usable)}."
            )
        return Recipe(counts[0], counts[1], validation.count("steps", self.steps, minimum=0), kernel)

    def _fit(
        self,
        table: Any,
        targets: np.ndarray,
        weight: np.ndarray,
        settings: Recipe,
        progress: Progress | None,
    ) -> None:
        seed = self.random_state
        rng = np.random.default_rng(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed)
        used = np.flatnonzero(weight)
        x: Any = EncodedRows(self.encoder_, table, used)
        x, y = x if self._rows_held(table) < len(table) else x[:], targets.reshape(len(targets), -1)[used]
        rows = arrange(x, y, weight[used], rng)
        if (settings.n_centers or 0) > rows.distinct_inputs:
            validation.warn(
                f"Using {rows.distinct_inputs} centers, not {self.n_centers}: no more rows differ."
            )
        y = y[rows.source]
        outputs = self._target_scaling(y)
        settings, given, link = self._link(settings, y, outputs)
        training = train_ensemble(x, given(y), rows, settings, rng, progress)

        inputs, y = training.inputs, outputs(y)
        body = Skip(Chain((training.warp, training.network, *link)), training.slopes)
        self.form_ = Chain((inputs, body, outputs.inverse), vector=targets.ndim == 1)
        linear, held_out = training.linear_held_out, training.held_out
        if link:
            linear, held_out = outputs(given.inverse(linear)), link[1](link[0](held_out))
        held_out = linear if np.isnan(held_out).all() else held_out
        self.n_members_, self.linear_share_ = training.n_members, training.linear_share
        self.landmarks_ = inputs(x[rows.source[rng.choice(len(y), min(len(y), _LANDMARKS), replace=False)]])
        errors = dict(zip(("training", "validation"), training.curve.T, strict=True))
        self.learning_curve_ = {"step": np.arange(len(training.curve)), **errors}
        held = np.flatnonzero(~np.isnan(held_out[:, 0]))
        some = rng.permutation(held)[:_CALIBRATION_ROWS]
        self._calibrate(
            CalibrationRows(inputs(x[rows.source[some]]), y[some], held_out[some], rows.weight[some])
        )

        self.validation_score_, self.baseline_score_ = (
            self._score(outputs.inverse(y[held]), self.form_[2:](p[held]), rows.weight[held])
            for p in (held_out, linear)
        )
        with np.errstate(invalid="ignore"):
            predictions = self.form_[2:](held_out)[rows.stand_in]
        self.validation_predictions_ = np.full((len(targets), *predictions.shape[1:]), np.nan)
        self.validation_predictions_[used] = predictions

    def _rows_held(self, table: Any) -> int:
        return min(len(table), MEMBER_ROWS * cores()) if isinstance(table, np.ndarray) else len(table)

    def _link(
        self, recipe: Recipe, y: np.ndarray, outputs: Scaling
    ) -> tuple[Recipe, Scaling, tuple[Any, ...]]:
        """The recipe, the targets' scaling for it, and any stages from outputs to standardized targets."""
        return recipe, outputs, ()

    @abstractmethod
    def _target_scaling(self, y: np.ndarray) -> Scaling:
        """The scaling of the targets to those that the networks are fitted to."""

    @abstractmethod
    def _calibrate(self, held_out: CalibrationRows) -> None:
        """Learn the uncertainty of the predictions."""

    @abstractmethod
    def _score(self, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
        """R² or accuracy."""

    @cached_property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the change in the outputs when it alone is shuffled (Jansen, 1999)."""
        self._require_fit()
        (inputs, _, back, *link), sources = self.form_.stages, self.encoder_.sources
        # The work grows with the square of the width, so very wide tables use fewer rows.
        z = self.landmarks_[: max(32, _SHUFFLED_NUMBERS // len(sources) ** 2)]
        x, unit = inputs.inverse(z), 1.0 if link else np.where(back.gain > 0, back.gain, 1)
        before, shuffled = self._outputs(x), np.roll(x, 1, axis=0)
        changed = (self._outputs(np.where(sources == c, shuffled, x)) for c in range(self.n_features_in_))
        effects = np.array([np.mean(((after - before) / unit) ** 2) for after in changed])
        return effects / (effects.sum() or 1)

    def relevance(self) -> np.ndarray:
        return self.feature_importances_

    def curves(self) -> dict[str, Any]:
        return self.learning_curve_

    def curve_label(self) -> str:
        return "Squared error / variance"

    def out_of_fold(self) -> tuple[np.ndarray, float]:
        return self.validation_predictions_, self.baseline_score_

    def __str__(self) -> str:
        if not hasattr(self, "form_"):
            return repr(self)
        basis, shares = self.form_.stages[1].inner.stages[1].basis, self.feature_importances_
        leading = ", ".join(f"{self.encoder_.names[i]} {shares[i]:.0%}" for i in np.argsort(-shares)[:5])
        lines = [
            f"{type(self).__name__}: {len(basis.centers)} {basis.kernel.name} units in {self.n_members_} "
            f"network{'s' * (self.n_members_ > 1)}, on {self.n_features_in_} columns",
            f"Out-of-fold {'accuracy' if self.has_probabilities() else 'R²'}: {self.validation_score_:.3f} "
            f"(a linear model: {self.baseline_score_:.3f}, blended in at {self.linear_share_:.0%})",
            f"Most relevant: {leading}",
        ]
        if self.ignored_columns_:
            lines.append(f"Ignored: {', '.join(self.ignored_columns_)}")
        return "\n".join(lines)
