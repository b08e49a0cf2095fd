"""What the trainer can learn of a user's own loss or penalty, from calling it."""

import dataclasses
from typing import Any

from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax.batches import Rows
from rbfjax.network import Network, predict
from rbfjax.objective import Probe, TargetStatistics, rise, typical_size
from rbfjax.ridge import column_statistics

_SAMPLE_ROWS = 1024


def needs_weights(penalty: Any, network: Network) -> bool:
    """Whether a penalty depends on more than the network's basis."""
    try:
        penalty(Probe(None).within(network))
    except Exception:  # If it is faulty, the real call will say so.
        return True
    return False


def gauged(
    function: Any, network: Network, rows: Rows, targets: TargetStatistics, *, moves_bias: bool
) -> tuple[Network, Array, Array]:
    """A start, `Loss.scale` and `Loss.unit` for a function with a loss's signature, from a sample of rows.

    An output is in the targets' units if moving both together changes nothing. Any other, such as a log
    rate, is measured by its own variation, or by 1 if it has none, and starts from the bias that suits it.
    """
    x, y, weight = jax.lax.stop_gradient([a[:: -(-len(a) // _SAMPLE_ROWS)] for a in rows])
    fixed, weight = jax.lax.stop_gradient(network), jnp.where(jnp.any(weight > 0), weight, 1)
    size, zeros = typical_size(targets.deviation), jnp.zeros(network.weights[0].size, x.dtype)

    def moved(network: Network, step: Array) -> Network:
        step = step.reshape(network.weights.shape[1:])
        return dataclasses.replace(network, bias=step if network.bias is None else network.bias + step)

    @jax.jit
    def loss_at(step: Array, shift: Any = 0) -> Array:
        return function(moved(fixed, step), x, y + shift, weight, 0.0)

    by_output, by_target = jax.grad(loss_at, (0, 1))(zeros, jnp.full_like(y[0], size))
    located = jnp.any(abs(by_output[:, None] + by_target.ravel()) < 1e-3 * abs(by_output[:, None]), axis=1)
    own = column_statistics(predict(fixed, x).reshape(len(x), -1), weight)[1]
    scale = jnp.where(located, size, jnp.where(own > 1e-3, own, 1))

    def search(offset: Array, length: Array) -> tuple[Array, None]:
        moves = jnp.diag(jnp.where(located, 0, length * scale))
        trials = offset + jnp.concatenate([zeros[None], moves, -moves])
        return trials[jnp.nanargmin(jax.lax.map(loss_at, trials))], None

    offset = zeros
    if moves_bias and network.bias is not None:
        offset = jax.lax.scan(search, zeros, 2 ** jnp.linspace(5, -6, 34, dtype=x.dtype))[0]
        network = moved(network, offset)
    # Alternating signs also move outputs that count only by their differences, such as logits.
    signs = jnp.where(jnp.arange(len(scale)) % 2, -1, 1)
    return network, scale, rise(lambda step: loss_at(offset + step), signs * scale)
