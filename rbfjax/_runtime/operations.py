"""Loops whose length depends on the data, with derivatives of every order in both modes.

JAX cannot transpose such a loop. A `custom_vjp` would allow no forward mode, and no Hessian.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

from rbfjax._runtime.deferred import jax, jnp


class Operation(ABC):
    """A function from arrays to a list of arrays. Its derivatives are written with other operations."""

    @abstractmethod
    def run(self, *arrays: Any) -> list[Any]:
        """The results."""

    @abstractmethod
    def tangents(self, arrays: Sequence[Any], changes: dict[int, Any]) -> list[Any]:
        """The results' changes, for changes of the arrays at some places."""

    @abstractmethod
    def transposed(self, arrays: Sequence[Any], linear: list[int], cotangents: list[Any]) -> list[Any]:
        """The cotangents of the arrays at the places in which it is linear. Those arrays are zeros here."""

    def __call__(self, *arrays: Any) -> list[Any]:
        return _primitive().bind(*arrays, operation=self, program=jax.make_jaxpr(self.run)(*arrays))


@cache
def _primitive() -> Any:
    core = importlib.import_module("jax.extend.core")
    ad, batching, mlir = (
        importlib.import_module(f"jax.interpreters.{n}") for n in ("ad", "batching", "mlir")
    )

    def run(*arrays: Any, program: Any, **_: Any) -> list[Any]:
        return core.jaxpr_as_fun(program)(*arrays)

    def jvp(arrays: Any, changes: Any, **settings: Any) -> tuple[list[Any], list[Any]]:
        moving = {place: change for place, change in enumerate(changes) if type(change) is not ad.Zero}
        return primitive.bind(*arrays, **settings), settings["operation"].tangents(arrays, moving)

    def transpose(cotangents: Any, *arrays: Any, operation: Operation, **_: Any) -> list[Any]:
        linear = [place for place, array in enumerate(arrays) if ad.is_undefined_primal(array)]
        known = [ad.zeros_like_aval(a.aval) if place in linear else a for place, a in enumerate(arrays)]
        found = operation.transposed(known, linear, list(map(ad.instantiate_zeros, cotangents)))
        return [found[linear.index(place)] if place in linear else None for place in range(len(arrays))]

    def one_by_one(arrays: Any, axes: Any, **settings: Any) -> tuple[list[Any], list[int]]:
        mapped = {
            place: jnp.moveaxis(arrays[place], axis, 0) for place, axis in enumerate(axes) if axis is not None
        }
        results = jax.lax.map(lambda one: primitive.bind(*replaced(arrays, one), **settings), mapped)
        return results, [0] * len(results)

    primitive = core.Primitive("operation")
    primitive.multiple_results = True
    primitive.def_impl(run)
    primitive.def_abstract_eval(lambda *_, program, **__: program.out_avals)
    mlir.register_lowering(primitive, mlir.lower_fun(run))
    ad.primitive_jvps[primitive], ad.primitive_transposes[primitive] = jvp, transpose
    batching.primitive_batchers[primitive] = one_by_one
    return primitive


def replaced(arrays: Sequence[Any], others: dict[int, Any]) -> list[Any]:
    """The arrays, with others at some places."""
    return [others.get(place, array) for place, array in enumerate(arrays)]
