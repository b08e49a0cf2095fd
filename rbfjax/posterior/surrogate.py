"""A weighted mean of warped Gaussian processes, with the deviation of their mixture."""

import dataclasses
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax._runtime.precision import as_float, dot
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.threads import in_threads
from rbfjax.posterior.warped import Design, Hypothesis, WarpedPosterior, assess
from rbfjax.records import storable

# Hyperparameters have seen the rows that leave-one-out leaves out, so new rows lie further off than those do.
_OPTIMISM = 4 / 3


@storable("posterior.Surrogate")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Surrogate:
    """A stage from standardized rows to standardized outputs.

    Attributes:
        members: The processes, stacked along a first axis. Each has one output.
        shares: The weight of each member in each output, (members, outputs).
        widening: For each output, the factor on its deviation that leave-one-out calls for.
    """

    members: WarpedPosterior
    shares: Any
    widening: Any

    def __call__(self, z: Any) -> Array:
        return _mean(self, z)

    def padded(self, z: Any) -> Array:
        """The rows as the members take them."""
        return jnp.pad(as_float(z), ((0, 0), (0, self.members.inputs.bend.shape[1] - z.shape[1])))


@storable("posterior.Uncertainty")
@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class Uncertainty:
    """A stage that gives a surrogate's standard deviation: of the function, or of a `noisy` measurement."""

    surrogate: Surrogate
    noisy: Any

    def __call__(self, z: Any) -> Array:
        return _deviation(self.surrogate, z, self.noisy)


@jit
def _mean(surrogate: Surrogate, z: Any) -> Array:
    z = surrogate.padded(z)
    return dot(jax.lax.map(lambda member: member(z), surrogate.members).T, surrogate.shares)


@jit
def _deviation(surrogate: Surrogate, z: Any, noisy: Any) -> Array:
    z, shares = surrogate.padded(z), surrogate.shares
    means, variances, noises = (a.T for a in jax.lax.map(lambda member: member.moments(z), surrogate.members))
    between = jnp.sum(shares * (means[:, :, None] - dot(means, shares)[:, None]) ** 2, axis=1)
    variance = _OPTIMISM**2 * (dot(variances, shares) + between) + noisy * dot(noises, shares)
    return surrogate.widening * jnp.sqrt(variance + jnp.finfo(variance.dtype).tiny ** 0.5)


def combine(
    hypotheses: list[list[Hypothesis]], x: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> Surrogate:
    """Condition each output's hypotheses on the rows, and weigh them by their leave-one-out precision."""
    models, shares, widening = [], [], []
    for own, target in zip(hypotheses, y.T, strict=True):
        design = Design.of(x, target, weight)
        found = list(in_threads(lambda one, design=design: jax.device_get(assess(one, design)), own))  # type: ignore[misc]
        errors, variances = np.array([(one.errors, one.variances) for one in found]).transpose(1, 0, 2)[
            ..., : len(x)
        ]
        precision = 1 / (errors**2 @ design.weight[: len(x)] + np.finfo(float).eps ** 2)
        share = precision / precision.sum()
        scores = abs(share @ errors) / np.sqrt(share @ (variances + (errors - share @ errors) ** 2))
        models += [one.model for one in found]
        shares.append(share)
        widening.append(max(1, np.quantile(scores, 0.95) / 1.96))
    members = jax.tree.map(lambda *leaves: np.stack(leaves), *models)
    return Surrogate(members, block_diag(*shares).T, np.array(widening, float))
