"""The two-stage fit: centers from the inputs alone, then the output weights (Moody and Darken, 1989)."""

import dataclasses
from typing import Any

import numpy as np

from rbfjax import spreads, validation
from rbfjax._runtime.precision import in_float64
from rbfjax.classic.models import RadialModel, fitted
from rbfjax.classic.orr.global_ridge import fit_ridge
from rbfjax.classic.placing import place
from rbfjax.classic.rows import TrainingSet, merge_copies, read_rows
from rbfjax.network import Network
from rbfjax.pipeline import deviations


def two_stage(
    x: Any,
    y: Any,
    n_centers: int | None = None,
    *,
    centers: Any = "kmeans",
    overlap: Any = None,
    ridge: float | None = None,
    weights: str = "solve",
    steps: int = 1000,
    learning_rate: float = 0.05,
    rescale: bool = True,
    sample_weight: Any = None,
    random_state: int = 0,
) -> RadialModel:
    """Place centers, give each a spread from its two nearest neighbors, and fit the weights.

    Args:
        x: Inputs, a sample in each row.
        y: Targets, with shape (rows,) or (rows, outputs).
        n_centers: 40 by default, or the number of distinct inputs if that is less.
        centers: "kmeans", "som" or "sample"; or an array of centers, or a model that has them.
        overlap: A spread over the distance to the neighbors. Leave-one-out chooses from a list, or None.
        ridge: The penalty on the weights; None chooses it by leave-one-out.
        weights: "solve" for least squares, or "descent" for Adam from zero on the same objective.
        steps: The steps of descent. The model keeps their losses as `learning_curve_`.
        learning_rate: Its rate.
        rescale: Measure each input in standard deviations.
        sample_weight: One weight for each row.
        random_state: The seed for placing centers.
    """
    validation.one_of("weights", weights, ("solve", "descent"))
    # Descent crawls on the ill-conditioned problems that wide units make.
    overlap = {"solve": (1, 1.5, 2, 3, 4, 6, 9), "descent": (1, 1.5)}[weights] if overlap is None else overlap
    validation.positive("overlap", overlap)
    validation.positive("learning_rate", learning_rate)
    rows = merge_copies(read_rows(x, y, sample_weight, rescale=rescale))
    placed = place(rows, centers, n_centers, 40, random_state)
    gaps = in_float64(spreads.nearest, placed / rows.scales, default=rows.standardized.std() or 1.0)
    parts = fit_ridge(rows, placed, overlap, ridge, "loo", unit=gaps[:, None])
    parts["overlap"] = parts.pop("spread")
    if weights == "descent":
        parts = {name: parts[name] for name in ("basis", "overlap", "ridge")}
        parts |= _descend(rows, parts["basis"], parts["ridge"], steps, learning_rate)
    return fitted("two_stage", rows, **parts)


def som_rbf(
    x: Any, y: Any, n_centers: int | None = None, *, rescale: bool = True, sample_weight: Any = None
) -> RadialModel:
    """`two_stage` with the prototypes of a self-organizing map, as near square as `n_centers` allows."""
    model = two_stage(x, y, n_centers, centers="som", rescale=rescale, sample_weight=sample_weight)
    return dataclasses.replace(model, method="som_rbf")


def _descend(rows: TrainingSet, basis: Any, ridge: float, steps: int, learning_rate: float) -> dict[str, Any]:
    import optax

    from rbfjax.training import train

    # The outputs share no weight, so giving each its own scale moves no minimum and lets one rate suit all.
    scales = deviations(rows.y)
    x, y, weight = rows._replace(y=rows.y / scales).padded()
    start = Network(basis, np.zeros((len(basis.centers), y.shape[1])), np.average(y, 0, weight))  # type: ignore[arg-type]
    optimizer = optax.adam(optax.cosine_decay_schedule(learning_rate, validation.count("steps", steps)))
    options = {"learn": "weights", "solve": False, "ridge": ridge, "sample_weight": weight}
    fit = in_float64(train, start, x, y, optimizer, steps, **options)
    if fit.diverged or (fit.best_step == 0 and np.ptp(y, axis=0).any()):
        raise ValueError(f"Descent diverged at learning_rate={learning_rate:g}. Lower it.")
    curve = {"step": np.arange(steps + 1), "training": fit.history}
    return {
        "weights": fit.network.weights * scales,
        "bias": fit.network.bias * scales,
        "steps": steps,
        "learning_curve_": curve,
    }
