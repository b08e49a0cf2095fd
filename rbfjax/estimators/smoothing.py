"""What the GRNN and the PNN share: a unit on every row, with spreads chosen by leave-one-out."""

from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax._runtime.precision import in_float64
from rbfjax.classic import tuning
from rbfjax.classic.rows import gaussians
from rbfjax.classic.smoother import Smoother, suits_float32
from rbfjax.data.names import match
from rbfjax.data.repeats import copy_groups
from rbfjax.estimators.base import TableEstimator
from rbfjax.pipeline import Chain

_SHOWN = 10


class SmoothingEstimator(TableEstimator):
    """A kernel-weighted mean of the training targets. See `GRNN`."""

    def __init__(
        self,
        spread: Any = None,
        *,
        per_feature: bool = True,
        steps: int = tuning.STEPS,
        random_state: int = 0,
    ) -> None:
        self.spread = spread
        self.per_feature = per_feature
        self.steps = steps
        self.random_state = random_state

    def _settings(self) -> Any:
        validation.count("steps", self.steps, minimum=0)

    def _given_spreads(self) -> np.ndarray:
        """`spread` for each encoded column, as a row. A dict or a series is matched to columns by name."""
        spread = self.spread
        if hasattr(spread, "keys") and hasattr(self, "feature_names_in_"):
            given = {str(name): value for name, value in spread.items()}
            found = match(self.feature_names_in_, given)
            spread = [given[found[name]] for name in self.feature_names_in_ if name in found]
        if np.shape(spread) not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"spread needs one number, or one for each of the {self.n_features_in_} columns."
            )
        validation.positive("spread", spread)
        return np.full((1, self.n_features_in_), spread, float)[:, self.encoder_.sources]

    def _mass(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight

    def _scored(self, y: np.ndarray) -> np.ndarray:
        return y

    def _fit(self, table: Any, targets: np.ndarray, weight: np.ndarray, settings: Any, progress: Any) -> None:
        x, y = self.encoder_.transform(table, warn=False)[weight > 0], targets[weight > 0]
        mass = self._mass(y, weight[weight > 0])
        if self.spread is None:
            spreads = tuning.tune_spreads(
                x,
                self._scored(y.reshape(len(y), -1)),
                mass,
                per_feature=bool(self.per_feature),
                steps=self.steps,
                random_state=self.random_state,
            )
        else:
            spreads = self._given_spreads()
        self.form_ = Chain(
            (Smoother(gaussians(x, spreads), y, mass / mass.mean(), suits_float32(x, spreads)),)
        )

    @property
    def _mean(self) -> Any:
        self._require_fit()
        return self.form_.stages[0]

    def _left_out(self) -> tuple[np.ndarray, np.ndarray]:
        """The training rows' leave-one-out means, and the groups that were left out together."""
        form = self._mean
        groups = copy_groups(form.basis.centers, form.weights.reshape(len(form.mass), -1))
        if groups.max() == 0:
            raise ValueError("Leaving one out takes at least two different rows.")
        return in_float64(tuning.left_out_means, form, groups).reshape(form.weights.shape), groups

    @property
    def spread_(self) -> np.ndarray:
        """The spread along each encoded column, in the table's units."""
        return np.exp(self._mean.basis.log_spreads[0])

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the mean squared distance between rows, measured in spreads."""
        shares = np.bincount(
            self.encoder_.sources, self._mean.basis.centers.var(axis=0) / self.spread_**2, self.n_features_in_
        )
        return shares / (shares.sum() or 1)

    def relevance(self) -> np.ndarray:
        return self.feature_importances_

    def __str__(self) -> str:
        if not hasattr(self, "form_"):
            return repr(self)
        pairs = [f"{name} {s:.3g}" for name, s in zip(self.encoder_.outputs, self.spread_, strict=True)]
        shown = pairs if len(pairs) <= _SHOWN else [*pairs[:_SHOWN], "…"]
        origin = "chosen by leave-one-out" if self.spread is None else "as given"
        return (
            f"{type(self).__name__}: {len(self._mean.mass):,} rows of {self.n_features_in_} columns\n"
            f"Spreads, {origin}: {', '.join(shown)}"
        )
