"""The polynomial tail, in a basis that suits the sites. Arrays are NumPy's or JAX's, perhaps batched."""

import dataclasses
import itertools
import math
from collections import Counter
from typing import Any

import numpy as np

from rbfjax._runtime.precision import dot, namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax.records import storable

# A polynomial that stays this small on the sites, scaled to [−1, 1], is not determined by them.
# Points on a line that were written with six digits still count as a line.
FLAT = 1e-5
_ROUNDING = 1e-13


def product(a: Any, b: Any) -> Any:
    """`a @ b`. With one column it is written as a sum, which XLA fuses with the making of `a`."""
    if b.shape[-1] != 1 or namespace(a, b) is np:
        return dot(a, b)
    return (a * b.mT).sum(axis=-1, keepdims=True)


def count_monomials(n_features: int, degree: int) -> int:
    """How many monomials there are up to a total degree, which is −1 for none."""
    return math.comb(n_features + degree, n_features) if degree >= 0 else 0


def monomials(u: Any, degree: int) -> Any:
    """The monomials in order of degree. Square roots of the multinomial coefficients favor no direction."""
    xp = namespace(u)
    powers: dict[tuple[int, ...], Any] = {(): xp.ones_like(u[..., 0])}
    columns = list(powers.values())
    for order in range(1, degree + 1):
        for axes in itertools.combinations_with_replacement(range(u.shape[-1]), order):
            powers[axes] = power = powers[axes[:-1]] * u[..., axes[-1]]
            columns.append(power if axes[0] == axes[-1] else math.sqrt(_orderings(axes)) * power)
    return xp.stack(columns, axis=-1) if degree >= 0 else u[..., :0]


def _orderings(axes: tuple[int, ...]) -> int:
    return math.factorial(len(axes)) // math.prod(map(math.factorial, Counter(axes).values()))


@storable("interpolate.Tail")
@pytree
@dataclasses.dataclass(frozen=True)
class Tail:
    """The basis monomials((x − origin) / scale) · mix. A column of zeros in `mix` is a term left out."""

    origin: Any
    scale: Any
    mix: Any
    degree: int = dataclasses.field(metadata={"static": True})

    def __call__(self, x: Any) -> Any:
        terms = monomials((x - self.origin) / self.scale, self.degree)
        return terms if self.mix is None else product(terms, self.mix)

    @property
    def rank(self) -> Any:
        """How many terms the sites determine."""
        if self.mix is None:
            return count_monomials(self.origin.shape[-1], self.degree)
        return self.mix.any(axis=-2).sum(axis=-1)


def box_tail(sites: Any, degree: int) -> Tail:
    """Every monomial, with the sites' bounding box mapped to [−1, 1]."""
    xp = namespace(sites)
    low, high = sites.min(axis=-2, keepdims=True), sites.max(axis=-2, keepdims=True)
    origin, half = (low + high) / 2, (high - low) / 2
    widest = half.max(axis=-1, keepdims=True)
    # Stretching an axis that varies only by rounding would make a dimension out of noise.
    stretched = xp.where(half > _ROUNDING * (abs(origin) + widest), half, widest)
    return Tail(origin, xp.where(stretched > 0, stretched, 1), None, degree)


def choose_tail(sites: Any, degree: int) -> Tail:
    """The polynomials that the sites determine, preferring low degrees.

    On a line or a plane they are the polynomials along it, so that the tail is level across it.
    """
    xp = namespace(sites)
    tail = box_tail(sites, degree)
    if degree < 1 or (xp is np and _clearly_independent(tail(sites))):
        return tail
    linear = _orthonormal(dataclasses.replace(tail, degree=1), sites)
    flat = (linear.rank <= sites.shape[-1])[..., None, None]
    # "Across" means at right angles only if all axes have one scale.
    scale = xp.where(flat, tail.scale.max(axis=-1, keepdims=True), tail.scale)
    return _orthonormal(dataclasses.replace(tail, scale=scale), sites)


def _clearly_independent(terms: np.ndarray) -> bool:
    return bool(np.linalg.eigvalsh(terms.mT @ terms)[..., 0].min(initial=np.inf) > terms.shape[-2] * FLAT**2)


def _orthonormal(tail: Tail, sites: Any) -> Tail:
    """Gram–Schmidt on the sites, a degree at a time, leaving out what is flat."""
    xp, (n, d) = namespace(sites), sites.shape[-2:]
    terms = tail(sites) / math.sqrt(n)
    r = terms.shape[-1]
    identity = xp.broadcast_to(xp.eye(r, dtype=terms.dtype), (*terms.shape[:-2], r, r))
    mix = identity[..., :1]
    for order in range(1, tail.degree + 1):
        block = identity[..., count_monomials(d, order - 1) : count_monomials(d, order)]
        block = block - product(mix, product(product(terms, mix).mT, product(terms, block)))
        _, sizes, directions = xp.linalg.svd(product(terms, block), full_matrices=False)
        stretch = xp.where(sizes > FLAT, 1 / xp.maximum(sizes, FLAT), 0)
        mix = xp.concatenate([mix, product(block, directions.mT) * stretch[..., None, :]], axis=-1)
    return dataclasses.replace(tail, mix=mix)
