"""Sums over only the units that reach each row. The loops are as long as those need."""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

from rbfjax import reach
from rbfjax._runtime import xla
from rbfjax._runtime.deferred import Array, custom_rules, jax, jnp
from rbfjax._runtime.operations import Operation, replaced
from rbfjax._runtime.precision import dot, is_numpy
from rbfjax.basis import Basis, whitening
from rbfjax.kernels import KERNELS, Kernel
from rbfjax.reach import Neighbors, take

T = TypeVar("T")

# The units that each block takes in one step of a sum, and of the products.
_UNITS, _PAIRED = 16, 48
# Below these units, rows and their product, sorting and compiling cost more than skipping can save.
_FEWEST_UNITS, _FEWEST_ROWS, _FEWEST_PAIRS = 1024, 2**13, 2**26
_MOST_FEATURES, _LARGEST_SHARE = 3, 0.15


def where_it_pays(local: Callable[[], T], whole: Callable[[], T], basis: Basis, x: Array) -> T:
    """`local()` if the basis asks for it, or leaves the choice and few units reach a row; else `whole()`."""
    if basis.distances == "local":
        return local()
    (n, d), m = x.shape, len(basis.centers)
    large = m >= _FEWEST_UNITS and n >= _FEWEST_ROWS and n * m >= _FEWEST_PAIRS and d <= _MOST_FEATURES
    if not large or basis.distances != "auto" or basis.normalized or is_numpy():
        return whole()
    built_in, one_device = (
        KERNELS.get(basis.kernel.name) is basis.kernel,
        jax.sharding.get_abstract_mesh().empty,
    )
    if not (built_in and one_device and reach.radius(basis.kernel, x.dtype)):
        return whole()
    return jax.lax.cond(
        xla.for_all_trials(reach.share(_in_type_of(x, basis), x) < _LARGEST_SHARE), local, whole
    )


@dataclasses.dataclass(frozen=True, eq=False)
class _Sum(Operation):
    """A function of one block of rows and some units, summed over all that meet.

    The arrays are `Neighbors.words` and then the function's. Each of those, and each result, has either a
    row for each unit or axes of batches and blocks. The last unit fills up the steps, and adds nothing.
    """

    function: Callable[..., list[Array]]
    by_unit: tuple[bool, ...]
    results_by_unit: tuple[bool, ...]

    def run(self, *operands: Array) -> list[Array]:
        words, *arrays = operands
        size, kinds = len(arrays[0]), self.results_by_unit

        def batch(totals: list[Any], own: tuple[Array, dict[int, Array]]) -> tuple[list[Any], list[Any]]:
            count, step = reach.steps(own[0], _UNITS, size - 1)

            def results(units: Array) -> list[Array]:
                taken = (own[1][k] if k in own[1] else take(array, units) for k, array in enumerate(arrays))
                return jax.vmap(self.function)(*taken)

            def add(index: Array, sums: list[Array]) -> list[Array]:
                found = zip(sums, results(units := step(index)), kinds, strict=True)
                return [total.at[units].add(a) if by_unit else total + a for total, a, by_unit in found]

            like = zip(totals, jax.eval_shape(results, jnp.zeros((len(own[0]), _UNITS), int)), strict=True)
            sums = jax.lax.fori_loop(0, count, add, [jnp.zeros_like(a) if t is None else t for t, a in like])
            return _only(sums, kinds, True), _only(sums, kinds, False)

        one = [a[:_UNITS] if by_unit else a[0, 0] for a, by_unit in zip(arrays, self.by_unit, strict=True)]
        zeros = [jnp.zeros((size, *a.shape[1:]), a.dtype) for a in jax.eval_shape(self.function, *one)]
        blocks = {k: array for k, array in enumerate(arrays) if not self.by_unit[k]}
        totals, sums = jax.lax.scan(batch, _only(zeros, kinds, True), (words, blocks))
        return [a if b is None else b for a, b in zip(totals, sums, strict=True)]

    def tangents(self, arrays: Sequence[Array], changes: dict[int, Array]) -> list[Array]:
        places, n = [place - 1 for place in changes], len(self.by_unit)

        def changed(*given: Array) -> list[Array]:
            return jax.jvp(self._of(given[:n], places), [given[k] for k in places], list(given[n:]))[1]

        by_unit = self.by_unit + tuple(self.by_unit[k] for k in places)
        return _Sum(changed, by_unit, self.results_by_unit)(*arrays, *changes.values())

    def transposed(self, arrays: Sequence[Array], linear: list[int], cotangents: list[Array]) -> list[Array]:
        places, n = [place - 1 for place in linear], len(self.by_unit)

        def pulled(*given: Array) -> list[Array]:
            return list(jax.vjp(self._of(given[:n], places), *(given[k] for k in places))[1](list(given[n:])))

        results_by_unit = tuple(self.by_unit[k] for k in places)
        return _Sum(pulled, self.by_unit + self.results_by_unit, results_by_unit)(*arrays, *cotangents)

    def _of(self, given: Sequence[Array], places: list[int]) -> Callable[..., list[Array]]:
        """The function of only the arguments at these places."""
        return lambda *some: self.function(*replaced(given, dict(zip(places, some, strict=True))))


def _only(arrays: list[Array], kinds: Sequence[bool], wanted: bool) -> list[Any]:
    return [array if kind == wanted else None for array, kind in zip(arrays, kinds, strict=True)]


@custom_rules("custom_jvp")
def _whitened(centers: Array, matrices: Array, x: Array) -> list[Array]:
    """For each axis, the scaled offsets (units, rows) from the centers to a block (features, rows)."""
    gaps = [axis - centers[:, k, None] for k, axis in enumerate(x)]
    terms = ((matrices[:, i, k, None] * gaps[k] for k in range(i + 1)) for i in range(len(x)))
    return [reduce(operator.add, row) for row in terms]


@_whitened.defjvp
def _(primals: Any, tangents: Any) -> tuple[list[Array], list[Array]]:
    """As a matrix product the gradient is quicker. It cancels no more than the coordinates are rounded."""
    origin = jax.lax.stop_gradient(primals[2][:, :1])

    def product(centers: Array, matrices: Array, x: Array) -> list[Array]:
        matrices = jnp.tril(matrices)
        shifts = jnp.sum(matrices * (origin.T - centers)[:, None], axis=2, keepdims=True)
        powers = jnp.concatenate([x - origin, jnp.ones_like(x[:1])])
        return [dot(row, powers) for row in jnp.concatenate([matrices, shifts], axis=2).swapaxes(0, 1)]

    return _whitened(*primals), jax.jvp(product, primals, tangents)[1]


def _units(kernel: Kernel, centers: Array, matrices: Array, x: Array) -> Array:
    return kernel(reduce(operator.add, (gap**2 for gap in _whitened(centers, matrices, x))))


def _in_type_of(x: Array, basis: Basis) -> Basis:
    return jax.tree.map(lambda a: jnp.asarray(a, x.dtype), dataclasses.replace(basis, anchor=None))


def _by_unit(basis: Basis, *more: Array) -> list[Array]:
    """The centers, their whitening matrices and more, with units of zeros at the end."""
    m, d = basis.centers.shape
    shear = jnp.zeros((m, d, d), basis.centers.dtype) if basis.shear is None else basis.shear
    arrays = basis.centers, whitening(dataclasses.replace(basis, shear=shear)), *more
    return [jnp.pad(a, [(0, _UNITS)] + [(0, 0)] * (a.ndim - 1)) for a in arrays]


def weighted_units(basis: Basis, x: Array, weights: Array) -> Array:
    """units · weights on any number of rows."""
    x = x.astype(jnp.result_type(x, weights))
    if not len(x):
        return jnp.zeros((0, *weights.shape[1:]), x.dtype)
    basis, columns = _in_type_of(x, basis), weights.reshape(len(weights), -1).astype(x.dtype)
    rows, words = Neighbors.of(basis, x)

    def block(centers: Array, matrices: Array, weights: Array, x: Array) -> list[Array]:
        return [dot(weights.T, _units(basis.kernel, centers, matrices, x))]

    (sums,) = _Sum(block, (True, True, True, False), (False,))(
        words, *_by_unit(basis, columns), take(x, rows).mT
    )
    places = jnp.zeros(len(x), jnp.int32).at[rows.ravel()[: len(x)]].set(jnp.arange(len(x), dtype=jnp.int32))
    return take(sums.mT.reshape(rows.size, -1), places).reshape(len(x), *weights.shape[1:])


def products(basis: Basis, x: Array, weight: Array, columns: Array) -> tuple[Array, Array]:
    """ZᵀWZ and ZᵀW · columns, for the units' outputs Z and the rows' weights W. It has no reverse mode."""
    basis, m = _in_type_of(x, basis), len(basis.centers)
    neighbors, parts = Neighbors.of(basis, x), _by_unit(basis)
    real = (jnp.arange(neighbors.rows.size) < len(x)).reshape(neighbors.rows.shape)

    def batch(totals: Any, own: tuple[Neighbors, Array]) -> tuple[Any, None]:
        (rows, words), real = own
        blocks, shares, targets = (
            take(x, rows).mT,
            jnp.where(real, take(weight, rows), 0),
            take(columns, rows),
        )
        count, step = reach.steps(words, _PAIRED, m)

        def outputs(index: Array) -> tuple[Array, Array]:
            units = step(index)
            centers, matrices = (take(array, units) for array in parts)
            return units, jax.vmap(partial(_units, basis.kernel))(centers, matrices, blocks)

        def add(index: Array, totals: Any) -> Any:
            units, values = outputs(index)
            values *= shares[:, None]

            def pair(other: Array, half: Array) -> Array:
                partners, theirs = outputs(other)
                found = dot(values, theirs.mT) / (1 + (other == index)).astype(x.dtype)
                return half.at[units[:, :, None], partners[:, None]].add(found, mode="drop")

            half = jax.lax.fori_loop(0, index + 1, pair, totals[0])
            return half, totals[1].at[units].add(dot(values, targets), mode="drop")

        return jax.lax.fori_loop(0, count, add, totals), None

    zeros = jnp.zeros((m, m), x.dtype), jnp.zeros((m, columns.shape[1]), x.dtype)
    (half, cross), _ = jax.lax.scan(batch, zeros, (neighbors, real))
    return half + half.T, cross
