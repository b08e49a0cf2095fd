"""A Gaussian process between warps of its inputs and its output, all learned together.

Output warps are from Snelson et al. (2004), and input warps from Snoek et al. (2014). Rows and targets come
standardized, in float64.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from rbfjax import kernels
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, jax, jnp, optax
from rbfjax._runtime.padding import pad_rows, padded_size
from rbfjax._runtime.precision import dot, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax.batches import Rows
from rbfjax.posterior.conditioning import Posterior, condition
from rbfjax.posterior.learning import least_noise
from rbfjax.posterior.likelihood import Evidence, cholesky, evidence
from rbfjax.posterior.prior import SummedPrior
from rbfjax.records import storable
from rbfjax.training.bfgs import bfgs
from rbfjax.training.loop import Stepper, first_iterate


@storable("posterior.Arcsinh")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Arcsinh:
    """z ↦ (asinh(bend · cosh(skew) · z + sinh(skew)) − skew) / bend, which has slope 1 at 0.

    A small bend leaves it straight. A large skew makes it a logarithm, but one that takes every number.
    """

    bend: Any
    skew: Any

    def _argument(self, z: Any) -> Any:
        xp = namespace(z, self.skew)
        return self.bend * xp.cosh(self.skew) * z + xp.sinh(self.skew)

    def __call__(self, z: Any) -> Array:
        return (jnp.arcsinh(self._argument(z)) - self.skew) / self.bend

    def inverse(self, u: Any) -> Array:
        """The z that maps to u."""
        return (jnp.sinh(self.bend * u + self.skew) - jnp.sinh(self.skew)) / (self.bend * jnp.cosh(self.skew))

    def slope(self, z: np.ndarray) -> np.ndarray:
        """The derivative at z."""
        return np.cosh(self.skew) / np.hypot(1, self._argument(z))


@storable("posterior.WarpedPosterior")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class WarpedPosterior:
    """output(y) is a Gaussian process of inputs(x). Calling it gives the median of y."""

    inputs: Arcsinh
    posterior: Posterior
    output: Arcsinh

    def __call__(self, x: Array) -> Array:
        return self.output.inverse(self.posterior(self.inputs(x)))

    def moments(self, x: Array) -> tuple[Array, Array, Array]:
        """The median, the function's variance and the noise's, once the warp is undone."""
        u, prior = self.inputs(x), self.posterior.prior
        mean, variances = self.posterior(u), (self.posterior.variance(u), prior.amplitude * prior.noise)
        return self.output.inverse(mean), self.unwarped(mean, variances[0]), self.unwarped(mean, variances[1])

    def unwarped(self, mean: Array, variance: Array) -> Array:
        """The variance of a normal distribution whose central 68% is as wide as that of y."""
        bend, skew = self.output.bend, self.output.skew
        return (jnp.cosh(bend * mean + skew) * jnp.sinh(bend * variance**0.5) / (bend * jnp.cosh(skew))) ** 2


@storable("posterior.Hypothesis")
class Hypothesis(NamedTuple):
    """A sum of two functions between warps, in coordinates whose prior is normal with a deviation of 1."""

    point: Any  # 8 numbers, and then 5 for each feature
    center: Any  # of the prior
    scales: Any  # (2, 1): the two metrics at the point 0
    noisy: Any
    warped: Any  # whether the output is

    @property
    def penalty(self) -> Any:
        """Minus the logarithm of the prior."""
        return ((self.point - self.center) ** 2).sum() / 2

    def model(self, weight: Array) -> tuple[Arcsinh, SummedPrior, Arcsinh]:
        """The warp of the inputs, the prior of rows with these weights, and the warp of the output."""
        smoothness, (noise, balance, bend, skew) = self.point[:4], self.point[4:8]
        features = self.point[8:].reshape(-1, 5).T
        metric = self.scales * jnp.exp(features[0] + 2 * features[1:3])
        kernel = jax.tree.map(lambda _: 4 * smoothness - np.array([0.0, 1, 3, 5]), kernels.mixture)
        noise = least_noise(weight, len(weight)) + jnp.where(self.noisy, jnp.exp(3 * noise - 5), 0)
        shares = jax.nn.sigmoid((3 * balance + 1) * np.array([1.0, -1]))
        inputs = Arcsinh(0.3 * jnp.exp(0.7 * features[3]), 0.7 * features[4])
        output = Arcsinh(jnp.where(self.warped, 0.3 * jnp.exp(bend), 1e-9), self.warped * skew)
        return inputs, SummedPrior(metric, kernel, 1.0, noise, shares=shares), output


class Design(NamedTuple):
    """Rows and one target, padded so that many sizes share a compiled program."""

    x: Any
    y: Any
    weight: Any  # with a mean of 1, but for the padding
    brackets: Any  # (rows, 2): the next lower and the next higher target

    @staticmethod
    def shape(x: np.ndarray) -> tuple[int, int]:
        """The shape that `x` is padded to."""
        n, d = x.shape
        return padded_size(n, smallest=32, steps=2 if n <= 1024 else 8), padded_size(d, smallest=4, steps=2)

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> "Design":
        """The design of standardized rows and targets."""
        (n, d), (values, places) = cls.shape(x), np.unique(y, return_inverse=True)
        # The margin keeps a secant across nearly equal targets from being all rounding.
        brackets = values.take(np.column_stack([places - 1, places + 1]), mode="clip") + np.array(
            [-1e-4, 1e-4]
        )
        x, weight = np.pad(x, ((0, 0), (0, d - x.shape[1]))), np.pad(weight / weight.mean(), (0, n - len(x)))
        return cls(pad_rows(x, n), pad_rows(y, n), weight, pad_rows(brackets, n))

    def log_posterior(self, hypothesis: Hypothesis, found: Evidence, output: Arcsinh) -> Array:
        """The log likelihood of the targets before their warp, plus the log prior.

        The warp's slopes are secants. With tangents, a spike on tied targets would gain without end.
        """
        used, slopes = self.weight > 0, (jnp.diff(output(self.brackets)) / jnp.diff(self.brackets))[:, 0]
        jacobian = jnp.mean(jnp.log(slopes), where=used) * found.freedom
        value = found.log_likelihood(found.amplitude) + jacobian - hypothesis.penalty
        return jnp.where(jnp.isfinite(value), value, -jnp.inf)


@jit
def improve(start: Hypothesis, root: Any, design: Design, steps: Any) -> tuple[Hypothesis, Any]:
    """A more probable hypothesis, by BFGS, and a root of the inverse Hessian for the next call to start with.

    `root` is None where there are too many features to keep one.
    """
    x, y, weight, _ = design

    def moved(step: Array) -> Hypothesis:
        return start._replace(point=start.point + (step if root is None else dot(root, step)))

    def objective(step: Array) -> Array:
        inputs, prior, output = moved(step).model(weight)
        found = evidence(prior, Rows(inputs(x), output(y)[:, None], weight))
        return -design.log_posterior(moved(step), found, output) / jnp.sum(weight > 0)

    optimizer, zero = bfgs(len(start.point), 5.0), jnp.zeros_like(start.point)
    first = first_iterate(zero, optimizer, (zero,), zero.dtype)
    end = Stepper(objective, optimizer, steps, patience=2).stretch(first, steps + 1, 1)[0]
    root_after = None if root is None else dot(root, cholesky(optax.tree.get(end.optimizer, "inverse")))
    return moved(end.best.kept[0]), root_after


class Assessment(NamedTuple):
    """A hypothesis conditioned on rows, and how well it explains them."""

    model: WarpedPosterior
    log_posterior: Any
    errors: Any  # by leave-one-out; 0 in the padding
    variances: Any  # that it expects of those errors


@jit
def assess(hypothesis: Hypothesis, design: Design) -> Assessment:
    """Condition on the rows, with the most likely amplitude."""
    (x, y, weight, _), (inputs, prior, output) = design, hypothesis.model(design.weight)
    posterior = condition(prior, inputs(x), output(y), weight)
    found = posterior.evidence()
    posterior = dataclasses.replace(posterior, prior=dataclasses.replace(prior, amplitude=found.amplitude))
    model, (mean, variance) = WarpedPosterior(inputs, posterior, output), posterior.leave_one_out()
    errors = jnp.where(weight > 0, y - output.inverse(mean), 0)
    return Assessment(
        model, design.log_posterior(hypothesis, found, output), errors, model.unwarped(mean, variance)
    )
