"""What the regressor and the classifier share: fitting the ensemble, and explaining it."""

import copy
from abc import abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from rbfjax import kernels, validation
from rbfjax._runtime.threads import cores
from rbfjax.data.clumps import near_copies
from rbfjax.data.encoding import Encoder, as_table
from rbfjax.data.folds import group_numbers
from rbfjax.estimators.base import Progress, TableEstimator, jacobians
from rbfjax.estimators.blurring import blurred
from rbfjax.estimators.categories import MOST_EFFECTS, fit_effects
from rbfjax.estimators.ensemble import MEMBER_ROWS, MergedMembers, train_ensemble
from rbfjax.estimators.group import Recipe
from rbfjax.estimators.intervals import nearest_distance
from rbfjax.estimators.latest import LaterRows, rolling_origins, time_column
from rbfjax.estimators.layers import Layers
from rbfjax.estimators.rows import Arrangement, arrange
from rbfjax.estimators.table import EncodedRows
from rbfjax.pipeline import Chain, Scaling, Skip

# Points among the rows that the model keeps, to judge relevance and how far a new row lies from the data.
_LANDMARKS = 512
_CALIBRATION_ROWS = 8192
_SHUFFLED_NUMBERS = 2**22
_MOST_SHUFFLES = 256


class CalibrationRows(NamedTuple):
    """A sample of rows with their out-of-fold predictions, standardized, for calibration."""

    z: np.ndarray
    y: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray
    rows: np.ndarray
    distances: np.ndarray  # to the nearest landmark, of some rows that made none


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
    latest_score_: float | None = None
    validation_predictions_: np.ndarray

    def __init__(
        self,
        n_centers: int | None = None,
        *,
        n_members: int | None = None,
        steps: int = 150,
        kernel: kernels.KernelLike = "inverse_quadratic",
        fine_layer: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.n_centers = n_centers
        self.n_members = n_members
        self.steps = steps
        self.kernel = kernel
        self.fine_layer = fine_layer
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
        steps, fine = validation.count("steps", self.steps, minimum=0), self.fine_layer and counts[0] is None
        return Recipe(counts[0], counts[1], steps, kernel, fine_layer=bool(fine))

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Fit an array or a data frame. `progress(done, total)` is called as each member finishes.

        A row of weight 2 counts as that row twice, and a row of weight 0 as no row. Rows with the same label
        in `groups` are held out together, so that the score and the intervals describe new groups.
        """
        recipe, table = self._settings(), as_table(X)
        groups = None if groups is None else group_numbers(groups, len(table))
        return self._fit_whole(table, y, sample_weight, (recipe, groups), progress)

    def _encoder(self, table: Any, targets: np.ndarray) -> Encoder:
        count = min(targets[0].size, MOST_EFFECTS)
        return Encoder.fit(table, targets, classes=self.labels() is not None, n_effects=count)

    def _fit(
        self, table: Any, targets: np.ndarray, weight: np.ndarray, settings: Any, progress: Progress | None
    ) -> None:
        (recipe, groups), seed, used = settings, self.random_state, np.flatnonzero(weight)
        rng = np.random.default_rng(seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed)
        x: Any = EncodedRows(self.encoder_, table, used)
        y, groups, time = (
            targets.reshape(len(targets), -1)[used],
            None if groups is None else groups[used],
            None,
        )
        if self._rows_held(table) == len(table):
            x = x[:]
            time = time_column(self.encoder_, x)
            groups = _unnamed_groups(self.encoder_, x, y) if groups is None else groups
        rows = arrange(x, y, weight[used], rng, groups)
        if (recipe.n_centers or 0) > rows.distinct_inputs:
            validation.warn(
                f"Using {rows.distinct_inputs} centers, not {self.n_centers}: no more rows differ."
            )
        y = y[rows.source]
        outputs = self._target_scaling(y)
        if self.encoder_.effect_columns:
            x, rows = x[rows.source], rows._replace(source=np.arange(len(y)))
            self.encoder_ = fit_effects(self.encoder_, x, outputs(y), rows.weight, rows.fold)
        recipe, given, link = self._link(recipe, y, outputs)
        merged = train_ensemble(
            x, given(y), rows, recipe, rng, progress, self._classes(y), self.encoder_.sources
        )

        layers = Layers(merged.network, merged.fine) if merged.fine else merged.network
        body = Skip(Chain((merged.warp, layers, *link)), merged.slopes, merged.limits)
        self.form_ = Chain((merged.inputs, body, outputs.inverse, *self._last_stages(y)), targets.ndim == 1)
        self.n_members_, self.linear_share_ = merged.n_members, merged.linear_share
        errors = dict(zip(("training", "validation"), merged.curve.T, strict=True))
        self.learning_curve_ = {"step": np.arange(len(merged.curve)), **errors}

        def standardized(found: np.ndarray) -> np.ndarray:
            return link[1](link[0](found)) if link else found

        linear, held_out = outputs(given.inverse(merged.linear_held_out)), standardized(merged.held_out)
        merged = merged._replace(
            held_out=linear if np.isnan(held_out).all() else held_out, linear_held_out=linear
        )
        predictions = self._judge(x, y, rows, merged, rng)[rows.stand_in]
        self.validation_predictions_ = np.full((len(targets), *predictions.shape[1:]), np.nan)
        self.validation_predictions_[used] = predictions

        windows = [] if time is None else list(rolling_origins(times := x[rows.source, time]))
        judged = []
        for earlier, later in windows:
            later, single = (
                rng.permutation(later)[:_LANDMARKS],
                recipe._replace(n_members=1, fine_layer=False),
            )
            past = train_ensemble(x, given(y[earlier]), rows.only(earlier), single, rng)
            predicted = standardized(past.coarse(past.inputs(new := x[rows.source[later]])))
            self.latest_score_ = self._score(y[later], outputs.inverse(predicted), rows.weight[later])
            ahead = (times[later] - times[earlier].max()) * merged.inputs.gain[time]
            judged.append((merged.inputs(new), outputs(y[later]), predicted, ahead))
        if time is not None and judged:
            end = (times.max() - merged.inputs.origin[time]) * merged.inputs.gain[time]
            self._judge_later(LaterRows(time, end, *map(np.concatenate, zip(*judged, strict=True))))

    def _judge(
        self, x: Any, y: np.ndarray, rows: Arrangement, merged: MergedMembers, rng: np.random.Generator
    ) -> np.ndarray:
        """Set the landmarks, the uncertainty and the scores, and return the held-out predictions."""
        back = self.form_.stages[2]

        def sampled(chosen: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
            some = rng.permutation(np.flatnonzero(chosen))[:count]
            return some, merged.inputs(x[rows.source[some]])

        # One fold makes no landmarks, and so shows how far from them a new row lies.
        apart, held = rows.fold == rows.fold[0], ~np.isnan(merged.held_out[:, 0])
        self.landmarks_ = blurred(sampled(~apart | apart.all(), 4 * _LANDMARKS)[1], _LANDMARKS, rng)
        distances = nearest_distance(sampled(apart, _LANDMARKS)[1], self.landmarks_)
        some, z = sampled(
            held & ~np.isnan(merged.logits.held_out[:, 0]) if merged.logits else held, _CALIBRATION_ROWS
        )
        calibration = CalibrationRows(
            z, back.inverse(y[some]), merged.held_out[some], rows.weight[some], some, distances
        )
        with np.errstate(invalid="ignore"):
            predictions = self._calibrate(calibration, merged)
        held &= ~np.isnan(predictions.reshape(len(y), -1)[:, 0] + merged.linear_held_out[:, 0])
        self.validation_score_, self.baseline_score_ = (
            self._score(y[held], p[held], rows.weight[held])
            for p in (predictions, back(merged.linear_held_out))
        )
        return predictions

    def without_code(self) -> Self:
        """The model as a file holds it: without predictions for single rows, which would disclose them."""
        model = copy.copy(self)
        if hasattr(model, "validation_predictions_"):
            del model.validation_predictions_
        return model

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

    def _classes(self, y: np.ndarray) -> np.ndarray | None:
        """Each row's class, if there are classes."""
        return None

    def _last_stages(self, y: np.ndarray) -> tuple[Any, ...]:
        """Any stages that follow the targets' own units."""
        return ()

    def _judge_later(self, later: LaterRows) -> None:
        """Learn the uncertainty of predictions beyond the last time."""

    @abstractmethod
    def _calibrate(self, held_out: CalibrationRows, merged: MergedMembers) -> np.ndarray:
        """Learn the uncertainty of the predictions, and return the model's outputs for held-out rows."""

    @abstractmethod
    def _score(self, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
        """R² or accuracy."""

    @cached_property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the change in the outputs when it alone is shuffled (Jansen, 1999)."""
        self._require_fit()
        (inputs, _, back, *_), sources = self.form_.stages, self.encoder_.sources
        # The work grows with the square of the width, so very wide tables use fewer rows.
        z = self.landmarks_[: max(32, _SHUFFLED_NUMBERS // len(sources) ** 2)]
        x, unit = (
            inputs.inverse(z),
            1.0 if self.has_probabilities() else np.where(back.gain > 0, back.gain, 1),
        )
        shuffled = np.roll(x, 1, axis=0)
        if self.n_features_in_ > _MOST_SHUFFLES:  # To first order, one pass serves all the columns.
            slopes = self.form_.evaluate(x, jacobians).reshape(*x.shape, -1) / unit
            effects = np.bincount(
                sources, np.mean((slopes * (shuffled - x)[..., None]) ** 2, axis=(0, 2)), self.n_features_in_
            )
            return effects / (effects.sum() or 1)
        before = self._outputs(x)
        changed = (self._outputs(np.where(sources == c, shuffled, x)) for c in range(self.n_features_in_))
        effects = np.array([np.mean(((after - before) / unit) ** 2) for after in changed])
        return effects / (effects.sum() or 1)

    def relevance(self) -> np.ndarray:
        return self.feature_importances_

    def curves(self) -> dict[str, Any]:
        return self.learning_curve_

    def curve_label(self) -> str:
        return "Squared error / variance"

    def out_of_fold(self) -> tuple[np.ndarray, float] | None:
        kept = hasattr(self, "validation_predictions_")
        return (self.validation_predictions_, self.baseline_score_) if kept else None

    def __str__(self) -> str:
        if not hasattr(self, "form_"):
            return repr(self)
        layers, shares = self.form_.stages[1].inner.stages[1], self.feature_importances_
        basis, measure = layers.basis, "accuracy" if self.has_probabilities() else "R²"
        leading = ", ".join(f"{self.encoder_.names[i]} {shares[i]:.0%}" for i in np.argsort(-shares)[:5])
        lines = [
            f"{type(self).__name__}: {len(basis.centers)} {basis.kernel.name} units in {self.n_members_} "
            f"network{'s' * (self.n_members_ > 1)}, on {self.n_features_in_} columns",
            f"Out-of-fold {measure}: {self.validation_score_:.3f} "
            f"(a linear model: {self.baseline_score_:.3f}, blended in at {self.linear_share_:.0%})",
            f"Most relevant: {leading}",
        ]
        if self.latest_score_ is not None:
            lines.insert(2, f"On the latest rows, from the earlier ones, {measure}: {self.latest_score_:.3f}")
        if fine := getattr(layers, "fine", None):
            lines.insert(1, f"Fine layer: {len(fine.centers):,} units")
        if self.ignored_columns_:
            lines.append(f"Ignored: {', '.join(self.ignored_columns_)}")
        return "\n".join(lines)


def _unnamed_groups(encoder: Encoder, x: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Near copies, unless a text column names them: then the user expects to meet them again."""
    clumps, most = near_copies(x, y), max(len(c.levels) + len(c.rare) for c in encoder.columns)
    return None if clumps is None or clumps.max() < 2 * most else clumps
