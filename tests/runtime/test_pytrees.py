import dataclasses
import itertools

import jax
import numpy as np

from rbfjax import losses
from rbfjax._runtime.pytrees import pytree


def scaling_class(factor):
    @pytree
    @dataclasses.dataclass(frozen=True)
    class Scaled:
        value: np.ndarray
        name: str = dataclasses.field(default="", metadata={"static": True})

        def apply(self):
            return factor * self.value

    return Scaled


def test_no_two_losses_are_one_structure():
    class Cubed(losses.Loss):
        pass

    for a, b in itertools.combinations([*losses.LOSSES.values(), losses.quantile(0.5), Cubed()], 2):
        assert jax.tree.structure(a) != jax.tree.structure(b)


def test_jit_tells_apart_classes_with_the_same_fields():
    apply = jax.jit(lambda node: node.apply())
    assert [apply.trace(scaling_class(k)(1.0)).jaxpr.eqns[0].invars[0].val for k in range(200)] == [
        *range(200)
    ]


def test_children_have_their_names_and_static_fields_are_kept():
    node = scaling_class(2)(np.ones(2), "two")
    ((path, _),) = jax.tree.leaves_with_path(node)
    doubled = jax.tree.map(lambda leaf: 2 * leaf, node)
    assert (jax.tree_util.keystr(path), doubled.name, doubled.apply().tolist()) == (".value", "two", [4, 4])
