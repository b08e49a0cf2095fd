"""Probabilistic PCA as the front end of an RBF classifier, for inputs with very many columns."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax.classic.models import RadialClassifier, RadialModel, fitted, one_hot, summary
from rbfjax.classic.orr.global_ridge import fit_ridge
from rbfjax.classic.placing import place
from rbfjax.classic.rows import merge_copies, read_rows
from rbfjax.fitted import Fitted
from rbfjax.mlp import MLP
from rbfjax.pipeline import Chain, Scaling
from rbfjax.records import storable

_COMPONENTS = (2, 5, 10, 20, 40, 80)
_CENTERS = 512


@storable("classic.LatentModel")
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LatentModel(Fitted):
    """A model of the latent variables (x − mean) · projection."""

    mean: np.ndarray
    projection: np.ndarray
    noise_variance: float
    latent: RadialModel
    columns: tuple[str, ...] | None

    @property
    def n_components(self) -> int:
        """The number of latent variables."""
        return self.projection.shape[1]

    def transform(self, x: Any) -> np.ndarray:
        """The posterior mean of each row's latent variables."""
        return (self._rows(x) - self.mean) @ self.projection

    @cached_property
    def form_(self) -> Chain:  # type: ignore[override]
        scaling = Scaling(self.mean, np.linalg.norm(self.projection, axis=1), np.zeros_like(self.mean))
        layer: Any = (scaling.scale[:, None] * self.projection,), (np.zeros(self.n_components),)
        return Chain((scaling, MLP(layer[0], layer[1], activations=("linear",)), self.latent.network))

    def pure_form(self) -> Chain:
        """The model as a callable pytree, as `RadialModel.pure_form` gives it."""
        rows = self.mean + self.latent.centers @ np.linalg.pinv(self.projection)
        return self._checked_in_float32(super().pure_form(), rows)

    def __repr__(self) -> str:
        title = f"ppca_rbf: {len(self.mean):,} inputs, {self.n_components} components"
        return summary(f"{title}, {len(self.latent.centers):,} centers", self.latent.details)


def ppca_rbf(
    x: Any,
    y: Any,
    n_components: Any = None,
    *,
    n_centers: int | None = None,
    spread: Any = None,
    rescale: bool = True,
    random_state: int = 0,
) -> RadialClassifier:
    """Classify by `global_ridge` on the latent variables of probabilistic PCA (Tipping and Bishop, 1999).

    With variances λ along the principal axes and a noise variance σ², the mean of those left out, a row's
    latent variables are its principal components times √(λ − σ²) / λ.

    Args:
        x: Inputs, a sample in each row.
        y: A label for each row.
        n_components: A number, or a list for leave-one-out to choose from; by default from 2 to 80.
        n_centers: By default every distinct input is a center, up to 512 of them.
        spread: As in `global_ridge`, in the latent variables.
        rescale: Standardize the inputs first. Pixels, which share a unit, do not need it.
        random_state: The seed for the principal axes and the centers.
    """
    from sklearn.decomposition import PCA

    classes, indicators = one_hot(y)
    rows = read_rows(x, indicators, rescale=rescale)
    inputs = rows.standardized
    n, d = inputs.shape
    if not inputs.any():
        raise ValueError("All the rows of x are equal, so there are no principal axes.")
    wanted = [
        validation.count("n_components", q)
        for q in np.ravel(_COMPONENTS if n_components is None else n_components).tolist()
    ]
    most = min(n - 1, d)
    if n_components is not None and max(wanted) > most:
        raise ValueError(f"{n} rows of {d} inputs have at most {most} components, not {max(wanted)}.")
    pca = PCA(min(max(wanted), most), random_state=random_state).fit(inputs)
    merged = merge_copies(rows._replace(x=inputs))
    total = inputs.var(axis=0, ddof=1).sum()

    def fit(q: int) -> LatentModel:
        variances = pca.explained_variance_[:q]
        # scikit-learn's own noise variance leaves out the d − n axes that have no variance.
        noise = max(total - variances.sum(), 0) / max(d - q, 1)
        projection = (
            pca.components_[:q].T * np.sqrt((variances - noise).clip(0)) / variances.clip(1e-12 * total)
        )
        latent = merged._replace(x=merged.x @ projection, scales=np.ones((1, 1)), columns=None)
        centers = place(latent, "kmeans", n_centers, _CENTERS, random_state)
        model = fitted("global_ridge", latent, **fit_ridge(latent, centers, spread, None, "loo"))
        return LatentModel(rows.x.mean(axis=0), projection / rows.scales.T, float(noise), model, rows.columns)

    models = map(fit, sorted({min(q, most) for q in wanted}))
    return RadialClassifier(min(models, key=lambda model: model.latent.score), classes)
