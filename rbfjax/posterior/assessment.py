"""How well a hypothesis explains rows, with the gradient and the curvature of that in closed form.

The gradient is ½ tr((K⁻¹ − ααᵀ) ∂K), with α = K⁻¹y, and the curvature is the average information
½ (∂K α)ᵀ K⁻¹ (∂K α) of Gilmour, Thompson and Cullis (1995). Neither needs ∂K as a matrix.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rbfjax._runtime.factoring import lower_gram, on_default_device
from rbfjax._runtime.precision import dot, namespace
from rbfjax._runtime.tiling import map_rows
from rbfjax.posterior.hypothesis import WARP_DOUBT, Hypothesis
from rbfjax.posterior.warped import FEW_ROWS, WarpedPosterior


class Design(NamedTuple):
    """Standardized rows and one target."""

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    brackets: np.ndarray  # (2, rows): the next lower and the next higher target

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> "Design":
        """The design of these rows."""
        values, places = np.unique(y, return_inverse=True)
        # The margin keeps a secant across nearly equal targets from being all rounding.
        margin = np.array([[-1e-4], [1e-4]])
        return cls(x, y, weight, values.take([places - 1, places + 1], mode="clip") + margin)


def _sums(u: Any, found: WarpedPosterior, alpha: Any, moments: Any) -> Any:
    """For each row and function: φ α, (K⁻¹ ∘ φ) 1 / 2, φ′ moments, and Σⱼ (K⁻¹ ∘ φ′)ᵢⱼ (uᵢ − uⱼ)."""
    xp, inverse = namespace(u), lower_gram(found.root)

    def strip(numbers: Any) -> Any:
        own, sums = inverse[numbers], []
        for value, slope, factor in found.prior.parts(found.units, u[numbers]):
            both, trace = own * slope, xp.vecdot(own, value) / 2
            pull = u[numbers] * both.sum(axis=1, keepdims=True) - dot(both, u)
            sums.append(
                xp.column_stack([dot(value, alpha), trace, factor * dot(slope, moments), factor * pull])
            )
        return xp.stack(sums, axis=1)

    return map_rows(strip, xp.arange(len(u)), len(u))


_sum_over_pairs = on_default_device(_sums, FEW_ROWS)


class Assessment:
    """A hypothesis conditioned on rows. Its `loss` is minus the log posterior, up to a constant.

    The output warp's slopes are secants. With tangents, a spike on tied targets would gain without end.
    """

    def __init__(self, hypothesis: Hypothesis, design: Design) -> None:
        self.hypothesis, self.design = hypothesis, design
        self.posterior = found = hypothesis.condition(design.x, design.y, design.weight)
        self._rises = np.diff(found.prior.output.tangents(design.brackets), axis=1)[:, 0]
        slopes = self._rises[0] / (design.brackets[1] - design.brackets[0])
        loss = np.log(found.amplitude**0.5 / (found.root.diagonal() * slopes)).sum()
        loss += ((hypothesis.point - hypothesis.center) ** 2).sum() / 2
        self.loss = float(loss) if np.isfinite(loss) else np.inf

    @cached_property
    def noise_share(self) -> float:
        """The part of the leave-one-out variance that is noise."""
        return self.posterior.prior.noise * np.mean(self.posterior.precisions() / self.design.weight)

    def _changes(self, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """∂K α and below it ½ tr(K⁻¹ ∂K), by the variances and by the features, for `Hypothesis.chain`."""
        x, prior, (n, d) = self.design.x, self.posterior.prior, self.design.x.shape
        # Coordinates a that move by b change r² by 2 metric² (aᵢ − aⱼ)(bᵢ − bⱼ). A feature's metric, bend
        # and skew move its own coordinate, and its part in the direction moves the ridge.
        u, moves = prior.coordinates(x), np.zeros((4, n, d + 1))
        moves[:3, :, :d], moves[0, :, d], moves[3, :, :d] = prior.inputs.tangents(x), u[:, d], x
        moved = np.append(np.tile(np.arange(d + 1), 3), np.full(d + 1, d))
        a, b = u[:, moved], np.hstack(list(moves))
        sums = _sum_over_pairs(
            u, self.posterior, alpha, alpha[:, None] * np.hstack([np.ones((n, 1)), b, a * b])
        )
        ends = np.cumsum([1, 1, 1, len(moved), len(moved)])
        of_alpha, traces, of_one, of_b, of_ab, pulls = np.split(sums.swapaxes(0, 1), ends, axis=2)

        changes = b * (a * of_one - of_b[..., moved]) - a * of_b + of_ab  # The first b are u itself.
        features = np.concatenate([changes, (pulls[..., moved] * b).sum(axis=1, keepdims=True)], axis=1)
        features *= 2 * prior.shares[:, None, None] * prior.metrics[:, None, moved] ** 2
        noise = np.append(prior.noise / self.design.weight * alpha, n * self.noise_share / 2)
        functions = prior.shares * np.hstack([of_alpha[..., 0], traces.sum(axis=1)]).T
        return np.column_stack([noise, functions]), features.reshape(-1, n + 1, 4, d + 1).swapaxes(1, 2)

    @cached_property
    def derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The loss's gradient, and a matrix J such that I + JᵀJ is about its Hessian."""
        found, hypothesis, n = self.posterior, self.hypothesis, len(self.design.y)
        alpha = found.weights[:, 0] / found.amplitude**0.5
        # The warp moves the targets, as measured against the geometric mean of its slopes.
        targets = found.prior.output.tangents(self.design.y) / found.amplitude**0.5
        scores = (self._rises[1:] / self._rises[0]).T
        moves = targets[1:].T - targets[0, :, None] * scores.mean(axis=0)
        columns = hypothesis.chain(np.vstack([-2 * moves, [0, 0]]), *self._changes(alpha))
        gradient = columns[n] - alpha @ columns[:n] / 2 + hypothesis.point - hypothesis.center

        whitened, along = found.root @ columns[:n] / 2**0.5, found.root @ targets[0] / n**0.5
        whitened -= np.outer(along, along @ whitened)  # The amplitude takes up a change along the targets.
        of_slopes = np.zeros((2, len(gradient)))
        of_slopes[:, :2] = np.linalg.qr(scores - scores.mean(axis=0)).R * WARP_DOUBT * hypothesis.warped
        return gradient, np.vstack([whitened, of_slopes])
