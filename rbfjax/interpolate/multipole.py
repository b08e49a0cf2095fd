"""Σⱼ φ(‖x − siteⱼ‖) wⱼ at many x in about linear time, by the fast multipole method.

Three programs take the weights up the tree, across to far boxes and down, and to the queries.
"""

import dataclasses
import itertools
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from rbfjax import kernels
from rbfjax._runtime.deferred import jax, jnp
from rbfjax._runtime.precision import dot, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax.interpolate import anchored
from rbfjax.interpolate.expansion import POWERS, Grade, Operators, expansion, lagrange, outer
from rbfjax.interpolate.parts import Chunked, Shared, Stride, add_rows, parts, rows
from rbfjax.interpolate.schedule import BLOCK, STRIP, Schedule, bounded, schedule


@pytree
@dataclasses.dataclass(frozen=True)
class FastSum:
    """The sums from given sites to given queries, for any weights: NumPy arrays, or traced ones."""

    operators: Operators
    schedule: Schedule
    kernel: str = dataclasses.field(metadata={"static": True})

    @classmethod
    def between(cls, kernel: kernels.Kernel, x: np.ndarray, sites: np.ndarray, grade: Grade) -> "FastSum":
        """The sum, with its tables on the default device."""
        basis = expansion(kernel, sites.shape[1], grade)
        tables = schedule(x, sites, basis, grade.leaf_size)
        operators = _on_device(kernel, sites.shape[1], grade, jax.default_device.value)
        return cls(operators, jax.device_put(tables)._replace(slots=tables.slots), kernel.name)

    @classmethod
    def among(cls, kernel: kernels.Kernel, sites: np.ndarray, grade: Grade) -> "FastSum":
        """The sum at the sites themselves, in NumPy arrays whose shapes depend only on their number."""
        basis = expansion(kernel, sites.shape[1], grade)
        return cls(basis.operators, bounded(sites, basis, grade.leaf_size), kernel.name)

    def __call__(self, weights: Any, order: int = 0) -> Any:
        """The sums for a vector of weights, or their derivatives."""
        d = self.schedule.boxes.arrays[0].shape[1]
        field = self.field(weights)
        along = cache(lambda axes: field(np.eye(d)[list(axes)]))
        found = [along(tuple(sorted(axes))) for axes in itertools.product(range(d), repeat=order)]
        return namespace(weights).stack(found, axis=1).reshape(-1, *(d,) * order)

    def field(self, weights: Any) -> Callable[[Any], Any]:
        """A function from some directions, or none, to the derivative of the sums along them all."""
        xp, operators, plan = namespace(weights), self.operators, self.schedule
        shares, numbers = parts(xp is not np), plan.strips.arrays[1]
        weights = xp.pad(weights, (1, numbers.size - len(weights) - 1))
        far = _UP.total(shares, operators[:2], plan.boxes, plan.sites, plan.families, weights)
        far = _ACROSS.total(shares, operators, plan.boxes, plan.far, plan.families, far, kernel=self.kernel)
        tables = operators.to_nodes, plan.boxes, plan.queries, plan.near, plan.strips, weights, far
        static = {"kernel": self.kernel, "dtype": operators.factors.dtype.name}
        return lambda along: xp.asarray(_AT.total(shares, *tables, along, **static)).ravel()[plan.slots]


@lru_cache(maxsize=4)
def _on_device(kernel: kernels.Kernel, d: int, grade: Grade, device: Any) -> Operators:
    return jax.device_put(expansion(kernel, d, grade).operators)


def _polynomials(first: Any, u: Any, n_nodes: int) -> tuple[Any, Any]:
    """`first` times the Lagrange polynomials in all axes but the last, and those in the last."""
    *others, last = lagrange(u, round(n_nodes ** (1 / u.shape[1])))
    return outer([first[:, None], *others]), last


def _up(part: Stride, operators: Any, boxes: Chunked, sites: Chunked, families: Chunked, weights: Any) -> Any:
    """For each box, the weights on its skeleton that stand for those of its sites."""
    to_nodes, to_children = operators

    def add_blocks(total: Any, _: Any, within: Any, numbers: Any, leaves: Any) -> Any:
        others, last = _polynomials(rows(weights, numbers), within, to_nodes.shape[1])
        return add_rows(total, leaves, dot(others, last.mT).reshape(len(leaves), -1))

    def add_children(total: Any, _: Any, parents: Any, children: Any) -> Any:
        return add_rows(total, parents, dot(rows(total, children).reshape(len(parents), -1), to_children.T))

    at_nodes = sites.fold(add_blocks, jnp.zeros((len(boxes.arrays[0]), to_nodes.shape[1])), part)
    return families.fold(add_children, dot(at_nodes, to_nodes.T), reverse=True)


def _across(
    part: Stride,
    operators: Operators,
    boxes: Chunked,
    far: Chunked,
    families: Chunked,
    weights: Any,
    *,
    kernel: str,
) -> Any:
    """For each box, the field of all that is far from it or from its ancestors, on its skeleton."""
    _, to_children, quadratics, factors = operators
    rank, halves = weights.shape[1], boxes.arrays[1][:, None]
    logarithms = jnp.log(jnp.where(halves > 0, halves, 1))
    weights = jnp.hstack([weights, logarithms * dot(weights, quadratics)]).astype(factors.dtype)

    def add_far(total: Any, _: Any, left: Any, right: Any, to: Any, source: Any) -> Any:
        return add_rows(
            total, to, dot(dot(rows(weights, source), rows(factors, left).T), rows(factors, right))
        )

    def add_parents(total: Any, _: Any, parents: Any, children: Any) -> Any:
        return add_rows(total, children.ravel(), dot(rows(total, parents), to_children).reshape(-1, rank))

    values = far.fold(add_far, jnp.zeros_like(weights), part)
    values = (values[:, :rank] + dot(values[:, rank:], quadratics.T)) * halves ** POWERS[kernel]
    return families.fold(add_parents, values)


def _along(function: Callable[[Any], Any], directions: Any, x: Any) -> Any:
    """The derivative of a function of points (blocks, dimensions, points) along each direction in turn."""
    if not len(directions):
        return function(x)
    step = jnp.broadcast_to(directions[0, :, None].astype(x.dtype), x.shape)
    return jax.jvp(partial(_along, function, directions[1:]), (x,), (step,))[1]


def _at(
    part: Stride,
    to_nodes: Any,
    boxes: Chunked,
    queries: Chunked,
    near: Chunked,
    strips: Chunked,
    weights: Any,
    far: Any,
    directions: Any,
    *,
    kernel: str,
    dtype: str,
) -> Any:
    """The sums at the queries: the far field interpolated, and the near sites one by one."""
    profile: Any = kernels.get(kernel) if len(directions) else anchored.vectorized(kernels.get(kernel))
    at_nodes, (points, numbers) = dot(far, to_nodes), strips.arrays
    weights = rows(weights.astype(dtype), numbers)

    def chunk(sums: Any, number: Any, x: Any, leaves: Any, first: Any, length: Any) -> Any:
        center, half = (rows(array, leaves) for array in boxes.arrays)

        def far_field(x: Any) -> Any:
            within = (x - center[..., None]) / half[:, None, None]
            others, last = _polynomials(jnp.ones_like(x[:, 0]), within, to_nodes.shape[1])
            return (others * dot(rows(at_nodes, leaves).reshape(len(x), -1, last.shape[1]), last)).sum(axis=1)

        # Measuring from one of its own points keeps a block's precision, however small it is.
        origin = x[..., :1] if dtype == "float32" else 0
        local = (x - origin).astype(dtype)

        def add_strip(step: Any, total: Any) -> Any:
            strip = rows(near.arrays[0], jnp.where(step < length, first + step, 0))
            sites, own = (rows(points, strip) - origin).astype(dtype), rows(weights, strip)

            # Written out site by site, this is one vectorized loop over the queries.
            def near_field(x: Any) -> Any:
                gaps = ([x[:, k] - sites[:, k, j, None] for k in range(x.shape[1])] for j in range(STRIP))
                return sum(profile(sum(g * g for g in gap)) * own[:, j, None] for j, gap in enumerate(gaps))

            return total + _along(near_field, directions, local)

        total = jax.lax.fori_loop(np.int32(0), length[0], add_strip, jnp.zeros((len(x), BLOCK), dtype))
        return jax.lax.dynamic_update_index_in_dim(sums, total + _along(far_field, directions, x), number, 0)

    return queries.fold(chunk, jnp.zeros((*queries.arrays[1].shape, BLOCK)), part)


_UP, _ACROSS, _AT = Shared(_up), Shared(_across, "kernel"), Shared(_at, "kernel", "dtype")
