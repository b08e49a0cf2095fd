"""What the regressor and the classifier share: fitting the ensemble, and explaining it."""

import dataclasses
from abc import abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array

from rbfjax import kernels, validation
from rbfjax.estimators.base import Progress, TableEstimator
from rbfjax.estimators.calibration import Link
from rbfjax.estimators.ensemble import Ensemble, Settings, train_ensemble
from rbfjax.estimators.rows import arrange
from rbfjax.estimators.warp import standardize
from rbfjax.records import storable

# Training rows that the model keeps, to judge relevance and how far a new row lies from the data.
_LANDMARKS = 512
_CALIBRATION_ROWS = 8192
_SHUFFLED_NUMBERS = 2**22


@storable("estimators.PureForm")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PureForm:
    """A fitted estimator as a pytree. Calling it maps encoded rows to predictions or probabilities."""

    ensemble: Ensemble
    level: Any  # the targets' means, shaped like one row of y
    deviation: Any
    link: Link | None = None

    def __call__(self, x: Any) -> Array:
        """The result for a matrix of rows, or for one row given as a vector."""
        return self(x[None])[0] if x.ndim == 1 else self.finish(self.ensemble(x))

    def finish(self, outputs: Any) -> Any:
        """From the ensemble's standardized outputs to the targets' units, or to probabilities."""
        outputs = outputs.reshape(len(outputs), *self.level.shape) * self.deviation + self.level
        return outputs if self.link is None else self.link(outputs)


class HeldOut(NamedTuple):
    """A sample of rows with their out-of-fold predictions, standardized, for calibration."""

    z: np.ndarray
    y: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray


class RBFEstimator(TableEstimator):
    """An ensemble of networks of ellipsoidal units, on smoothly warped inputs. See `RBFRegressor`."""

    form_: PureForm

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

    def _settings(self) -> Settings:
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
        return Settings(counts[0], counts[1], validation.count("steps", self.steps, minimum=0), kernel)

    def _fit(
        self,
        table: Any,
        targets: np.ndarray,
        weight: np.ndarray,
        settings: Settings,
        progress: Progress | None,
    ) -> None:
        seed = self.random_state
        rng = np.random.default_rng(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed)
        used = slice(None) if weight.all() else weight > 0
        x, y = self.encoder_.transform(table, warn=False)[used], targets.reshape(len(targets), -1)[used]
        rows = arrange(x, y, weight[used], rng)
        if (settings.n_centers or 0) > rows.distinct_inputs:
            validation.warn(
                f"Using {rows.distinct_inputs} centers, not {self.n_centers}: no more rows differ."
            )
        x, y = x[rows.source], y[rows.source]
        origin, scale = standardize(x)
        level, deviation = self._standardize_targets(y)
        training = train_ensemble(x, y, rows, settings, rng, progress)

        ensemble = Ensemble(origin, scale, training.warp, training.network, training.slopes)
        self.form_ = PureForm(
            ensemble, level.reshape(targets.shape[1:]), deviation.reshape(targets.shape[1:])
        )
        self.n_members_, self.linear_share_ = training.n_members, training.linear_share
        self.landmarks_ = x[rng.choice(len(x), min(len(x), _LANDMARKS), replace=False)]
        errors = dict(zip(("training", "validation"), training.curve.T, strict=True))
        self.learning_curve_ = {"step": np.arange(len(training.curve)), **errors}
        held = np.flatnonzero(~np.isnan(training.held_out[:, 0]))
        some = rng.permutation(held)[:_CALIBRATION_ROWS]
        self._calibrate(HeldOut(x[some], y[some], training.held_out[some], rows.weight[some]))

        self.validation_score_, self.baseline_score_ = (
            self._score(y[held] * deviation + level, self.form_.finish(p[held]), rows.weight[held])
            for p in (training.held_out, training.linear_held_out)
        )
        with np.errstate(invalid="ignore"):
            predictions = self.form_.finish(training.held_out)[rows.stand_in]
        self.validation_predictions_ = np.full((len(targets), *predictions.shape[1:]), np.nan)
        self.validation_predictions_[used] = predictions

    @abstractmethod
    def _standardize_targets(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scale the targets in place, and return their means and deviations."""

    @abstractmethod
    def _calibrate(self, held_out: HeldOut) -> None:
        """Learn the uncertainty of the predictions."""

    @abstractmethod
    def _score(self, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
        """R² or accuracy."""

    @cached_property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the change in the outputs when it alone is shuffled (Jansen, 1999)."""
        ensemble, sources = self.pure_form().ensemble, self.encoder_.sources
        # The work grows with the square of the width, so very wide tables use fewer rows.
        z = self.landmarks_[: max(32, _SHUFFLED_NUMBERS // len(sources) ** 2)]
        x = ensemble.origin + z * np.nan_to_num(ensemble.scale, posinf=0)
        unit = 1.0 if self.form_.link else np.where(self.form_.deviation > 0, self.form_.deviation, 1)
        before, shuffled = self._call(x), np.roll(x, 1, axis=0)
        changed = (self._call(np.where(sources == c, shuffled, x)) for c in range(self.n_features_in_))
        effects = np.array([np.mean(((after - before) / unit) ** 2) for after in changed])
        return effects / (effects.sum() or 1)

    @property
    def centers_(self) -> pd.DataFrame:
        """The units' centers in the table's units, with a column for each encoded column."""
        ensemble = self.pure_form().ensemble
        z = ensemble.warp.inverse(np.asarray(ensemble.network.centers))
        x = ensemble.origin + z * np.nan_to_num(ensemble.scale, posinf=0)
        return pd.DataFrame(x, columns=self.encoder_.outputs)

    @property
    def spreads_(self) -> pd.DataFrame:
        """Each unit's spread along each encoded column, in the table's units, measured at its center."""
        ensemble = self.pure_form().ensemble
        warp, basis = ensemble.warp, ensemble.network.basis
        slope = warp.slope(warp.inverse(np.asarray(basis.centers))) / ensemble.scale
        with np.errstate(divide="ignore"):
            return pd.DataFrame(np.exp(basis.log_spreads) / slope, columns=self.encoder_.outputs)

    def __str__(self) -> str:
        if not hasattr(self, "form_"):
            return repr(self)
        basis, shares = self.form_.ensemble.network.basis, self.feature_importances_
        leading = ", ".join(f"{self.encoder_.names[i]} {shares[i]:.0%}" for i in np.argsort(-shares)[:5])
        lines = [
            f"{type(self).__name__}: {len(basis.centers)} {basis.kernel.name} units in {self.n_members_} "
            f"network{'s' * (self.n_members_ > 1)}, on {self.n_features_in_} columns",
            f"Out-of-fold {'accuracy' if self.form_.link else 'R²'}: {self.validation_score_:.3f} "
            f"(a linear model: {self.baseline_score_:.3f}, blended in at {self.linear_share_:.0%})",
            f"Most relevant: {leading}",
        ]
        if self.ignored_columns_:
            lines.append(f"Ignored: {', '.join(self.ignored_columns_)}")
        return "\n".join(lines)
